"""The steps of a launch: prepare, start and follow."""

from __future__ import annotations

import contextlib
from typing import NotRequired

from ...module_utils.diagnosis import restarts, text
from ...module_utils.diagnosis.explanation import explain
from .. import home
from ..backends.factory import Attached
from ..launch import claim, plan, submit, sweeps, unattended
from ..launch import follow as following
from ..launch.sequence import Launch
from ..model.errors import Exit, PodplayError
from ..model.run import Run
from ..model.target import OfRun, Result, Verdict
from ..output import report
from ..output.tables import PlacedTask


class Planned(Result):
    tasks: NotRequired[list[PlacedTask]]


class Started(OfRun):
    detached: bool
    follow: bool  # whether `podplay_result` is still to come


def prepare(launch: Launch, starts_next: bool = False) -> Planned:
    job, target = launch.validate(), launch.target
    # A cluster has nothing to set up, so in check mode too its manifests are all there is to show.
    if target.settings.dry_run or (target.check_mode and target.cluster):
        tasks = launch.dry_run()
        if not target.settings.json:
            launch.announce()
            for each in submit.jobs(job, launch.plan(starting=True).trials):
                plan.say_what_would_run(each)
        unattended.dry_run(job, target)
        return {"changed": False, "tasks": tasks, "finished": True}
    launch.announce()
    if starts_next:
        launch.expect_start()
    if inspected := launch.claim():
        claim.require_admitted(job, inspected, starts_now=not launch.progress.queued)
        if (most := inspected[min(inspected)]["rules"]["policy"].get("max_run_time")) and not job["limits"]["timeout"]:
            report.say(f"The pod's policy ends a run after {text.age(most)}.")
    return {"changed": False, "finished": False}


def start(launch: Launch) -> Started:
    settings = launch.target.settings
    if launch.progress.inspected is None and prepare(launch, starts_next=True)["finished"]:
        return {"changed": False, "run": "", "detached": True, "follow": True, "finished": True}
    job = launch.job()
    if launch.target.check_mode:
        launch.install_packages()
        report.say(f"start: would run {job['entry']['name']}")
        return {"changed": True, "run": "", "detached": True, "follow": True, "finished": True}
    state = launch.start()
    if job["recover"]:
        _explain_recovery(job["run"], settings.detach and not job.get("unattended"))
    if settings.detach and settings.json:
        report.result({"run": job["run"], "state": state, "commit": job["code"]["commit"]})
    elif settings.detach:
        report.output(job["run"])
    return {
        "changed": True,
        "run": job["run"],
        "detached": settings.detach,
        "follow": not settings.detach,
        "finished": settings.detach,
    }


def _explain_recovery(run: str, detached: bool) -> None:
    report.say(
        "A preemption takes the workers' disks with it. Keep checkpoints in a bucket: with --store, in PODPLAY_CHECKPOINTS."
    )
    if detached:
        report.say(
            f"Nothing watches a detached run. Have cron or AWX run `podplay recover {run}` every few minutes, "
            f"with the same inventory and PODPLAY_HOME={home.path()}."
        )


def follow(launch: Launch) -> Verdict:
    """Shows the run that was just started, recovers it as often as allowed, collects it and returns its verdict."""
    deletion = launch.progress.down_after
    last = submit.jobs(launch.job(), launch.plan(starting=True).trials)[-1]
    attached = Attached(launch.target, launch.store, launch.backend, Run(last))
    run = attached.run.whole_id

    def recover(attached: Attached, ended: following.Ended) -> following.NextAttempt | None:
        job, cause = attached.run.job, ended.status["cause"]
        if job["unattended"] or not (cause and ended.status["state"] == "preempted" and restarts.may_recover(job)):
            return None
        from ..launch import recovery

        by_the_pod = deletion.by_the_pod
        report.say(explain({**ended.status, "cause": {**cause, "remedy": "Recovering it."}}, ended.shown))
        try:
            recovered = recovery.bring_back(
                attached, ended.status, job["recover"] or 0, patient=True, moved=deletion.follow
            )
        except PodplayError as error:
            if error.code == Exit.CANCELLED:  # which has said what is left of the pod
                deletion.owed = None
            raise
        if recovered and not recovered.failed:
            deletion.by_the_pod = by_the_pod
            deletion.promise(recovered.attached.target, run)
        return recovered

    with contextlib.closing(launch.backend):
        deletion.promise(attached.target, run)
        if "trial" in last:
            attached, verdict, ended = sweeps.wait(attached)
        else:
            attached, ended = following.watch(attached, shown=True, recover=recover)
            verdict = following.conclude(ended, attached.folder(), launch.target.settings.json)
        if attached.run.job["unattended"]:  # it may be on another pod by now
            deletion.promise(attached.target, run)
        verdict["changed"] |= deletion.carry_out(attached, ended)
    return verdict
