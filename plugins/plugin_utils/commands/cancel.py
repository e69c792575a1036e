"""Ends a run on request."""

from __future__ import annotations

import os

from ...module_utils.diagnosis.status import Status
from ...module_utils.diagnosis.sweeps import status as sweep_status
from ...module_utils.diagnosis.sweeps import tally
from ...module_utils.protocol.states import LIVE_STATES
from .. import home
from ..backends import select_run
from ..backends.factory import Attached, attach
from ..backends.interface import Watching
from ..launch import follow, sweeps, unattended
from ..model.errors import Exit, PodplayError
from ..model.run import Run
from ..model.target import Target, WithStatus
from ..output import report
from ..store import history, log_dir
from ..store.repository import RunRepository


def cancel(target: Target, store: RunRepository) -> WithStatus:
    with attach(target, store) as attached:
        run, before = attached.run, attached.run.status()
        if earlier := select_run.passed_over(attached):
            raise PodplayError(_which(run, earlier))
        if before["owner"] != home.owner() and not target.settings.force:
            whose = (
                "may be anyone's, as its job.json cannot be read" if run.damaged else f"belongs to {before['owner']}"
            )
            raise PodplayError(f"The run {run.id} {whose}. To end it anyway, add --force.", Exit.NOT_STARTED)
        if sweeps.is_meant(attached):
            return _cancel_sweep(attached)
        run.require_own("cancel")
        if target.check_mode:
            report.say(f"The run {run.id} is {before['state']}. A dry run cancels nothing.")
            return {"changed": run.is_live(), "status": before}
        if known := store.load(run.id):
            store.save(run.id, {"cancelled": True})  # also keeps `recover` from bringing it back
        try:
            changed, problem = attached.backend.stop(run)
            if changed:
                store.add_event("cancelled", run.job["pod"], run.job["store"], run=run.id, owner=run.job["owner"])
            ended = attached.again()
            _fetch_logs(ended)
            status = follow.settle(ended)
        finally:
            was_unattended = unattended.cancel([run])
    if was_unattended and status["state"] == "preempted":
        if target.settings.json:
            report.result(status)
        report.say(
            f"The run {run.id} was waiting for its pod to be recreated. It is cancelled, and does not come back."
        )
        return {"changed": not known.get("cancelled"), "status": status}
    if problem and status["state"] == "cancelled":  # on the workers that answered
        status = {**status, "state": "stopping", "cause": None, "ended": None}
    if target.settings.json:
        report.result(status)
    if problem:
        raise PodplayError(f"The run {run.id} may still have processes.\n{problem}", problem.code)
    if status["state"] in LIVE_STATES:
        raise PodplayError(
            f"The run {run.id} is still {status['state']}. Run `podplay cancel {run.id}` again.", Exit.FAILED
        )
    report.stage_done("cancel", run.job["worker_count"], f"the run {run.id} {_how_it_ended(run, status, changed)}")
    if any(ended.folder().glob("*.log")):
        report.say(f"Logs: {os.path.relpath(ended.folder())}")
    return {"changed": changed, "status": status}


def _which(latest: Run, earlier: Run) -> str:
    first, last = earlier.whole_id, latest.whole_id
    lines = [f"Name the run to cancel. `podplay cancel {first}` ends the one that is {earlier.status()['state']}."]
    if latest.is_live():
        lines.append(f"`podplay cancel {last}` ends your latest run, which comes after it.")
    return "\n".join([*lines, "`podplay status --all` lists them all."])


def _cancel_sweep(attached: Attached) -> WithStatus:
    target, store, backend, last = attached
    sweep, (runs, before) = last.whole_id, sweeps.statuses(attached)
    for run in runs:
        run.require_own("cancel")
    live = [run.id for run in runs if run.is_live()]
    if target.check_mode:
        report.say(f"The sweep {sweep} has {tally(before)}. A dry run cancels nothing.")
        return {"changed": bool(live), "status": sweep_status(before)}
    unfinished = [run.id for run in runs if run.status()["state"] not in ("succeeded", "failed")]
    store.save_all({run: {"cancelled": True} for run in unfinished if store.load(run)})
    try:
        changed, problem = backend.stop(Run({**last.job, "run": sweep}, logins=last.logins))
    finally:
        unattended.cancel(runs)
    if changed:
        store.add_event("cancelled", last.job["pod"], last.job["store"], run=sweep, owner=last.job["owner"])
    runs, after = sweeps.statuses(attached)
    for run in runs:
        if run.id in live and any("started" in record for record in run.reached().values()):
            _fetch_logs(attached._replace(run=run))
    history.note_ends(store, after)
    if target.settings.json:
        report.result(sweep_status(after))
    if problem:
        raise PodplayError(f"The sweep {sweep} may still have processes.\n{problem}", problem.code)
    if any(run.is_live() for run in runs):
        raise PodplayError(f"The sweep {sweep} has {tally(after)}. Run `podplay cancel {sweep}` again.", Exit.FAILED)
    report.stage_done("cancel", last.job["worker_count"], f"the sweep {sweep} is over: {tally(after)}")
    return {"changed": changed, "status": sweep_status(after)}


def _fetch_logs(attached: Attached) -> None:
    """Fetches the logs from the workers that have a record of the run. A cluster's were saved when its pods were deleted."""
    if not (reached := set(attached.run.reached())):
        return
    try:
        fetched = attached.backend.stream(
            attached.run, Watching(folder=log_dir.made(attached.folder()), workers=reached)
        )
        problem: Exception | None = fetched.problem
    except (PodplayError, OSError) as error:
        problem = error
    if problem:
        report.warn(f"Not all logs were fetched. `podplay collect {attached.run.id}` tries again.\n{problem}")


def _how_it_ended(run: Run, status: Status, changed: bool) -> str:
    if changed and status["state"] == "cancelled":
        return "is cancelled"
    ended = f"had already ended ({status['state']})"
    if changed:
        ended += "; its remaining processes were killed"
    if status["state"] == "preempted" and run.job["cloud"]:
        ended += " and will not be recovered; `podplay ls` shows whether a new pod is billing"
    return ended
