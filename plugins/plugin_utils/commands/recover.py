"""Checks a run once, and recovers it if it was preempted."""

from __future__ import annotations

from ...module_utils.diagnosis import restarts, text
from ...module_utils.diagnosis.explanation import explain
from ...module_utils.diagnosis.status import Status
from ..backends.factory import Attached, attach
from ..launch import follow, recovery, sweeps, unattended
from ..model.errors import Exit, PodplayError
from ..model.target import OfRun, Target, WithStatus
from ..output import report
from ..store.repository import RunRepository


class Recovered(OfRun, WithStatus):
    pass


def recover(target: Target, store: RunRepository) -> Recovered:
    if target.cluster:
        target.pod()  # which says what a cluster has instead
    with attach(target, store) as attached:
        if reconciled := unattended.tick(attached):
            (changed, summary), status = reconciled, follow.settle(attached)
        else:
            changed, status, summary = _check_and_repair(attached)
    report.say(f"The run {status['run']} {summary}.")
    if target.settings.json:
        report.result(status)
    return {"changed": changed, "run": status["run"], "status": status}


def _check_and_repair(attached: Attached) -> tuple[bool, Status, str]:
    target, run = attached.target, attached.run
    if (holders := run.records.keys() - run.stored) and not target.check_mode:
        follow.collect(attached, holders)  # what is not here when the pod goes is lost
    status = follow.settle(attached)
    interrupted = run.job["attempt"] > 1 and status["cause"] and status["cause"]["kind"] == "undone"
    if status["state"] != "preempted" and not interrupted:
        if any(worker["state"] == "unreachable" for worker in status["workers"]) and not run.settled:
            raise PodplayError(
                f"Workers of the run {run.id} cannot be reached, but nothing shows a preemption. Nothing was changed.",
                Exit.UNREACHABLE,
            )
        return False, status, f"needs no recovery: its state is {status['state']}"
    if "trial" in run.job and (run.job["trial"]["shares"] or sweeps.is_meant(attached)):
        raise PodplayError(
            f"`recover` brings back one run that has the whole pod. To finish the sweep, bring a pod up and run "
            f"`podplay rerun {run.whole_id} --failed`.",
            Exit.PREEMPTED,
        )
    allowed = run.job["recover"] if target.settings.recover is None else target.settings.recover
    used = restarts.recoveries_used(run.job)
    if allowed is not None and used >= allowed:
        raise PodplayError(
            f"The run {run.id} has used its {text.counted(allowed, 'recovery', 'recoveries')}. "
            "--recover N allows more.",
            Exit.PREEMPTED,
        )
    if target.check_mode:
        return True, status, "was preempted, and would be recovered"
    if not (recovered := recovery.bring_back(attached, status, allowed or used + 1, patient=False)):
        return False, status, "is being recovered by another process"
    if recovered.failed:
        raise PodplayError(explain(recovered.failed), Exit.PREEMPTED)
    latest = recovered.attached.again().run
    return True, latest.status(), f"is now on attempt {latest.job['attempt']}"
