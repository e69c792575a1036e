"""Treats a sweep as one thing, though each of its trials is a run."""

from __future__ import annotations

import os
import time

from ...module_utils.diagnosis import sweeps
from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.states import LIVE_STATES
from ..backends.factory import Attached
from ..cloud import preemption
from ..model import naming
from ..model.errors import Exit, PodplayError, exit_code
from ..model.run import Run
from ..model.target import Verdict
from ..output import report, tables
from . import follow


def is_meant(attached: Attached) -> bool:
    """Returns whether the user meant a whole sweep. A sweep's id or name finds its last trial, as does "the latest run"."""
    return "trial" in attached.run.job and not naming.is_trial(attached.target.settings.run or "")


def trials(attached: Attached) -> list[Run]:
    """Returns the sweep's trials in order, with their current state."""
    runs, problem = attached.backend.history()
    found = [run for run in runs if run.sweep == attached.run.whole_id]
    if not found:
        raise problem or PodplayError(f"The pod no longer has the sweep {attached.run.whole_id}.")
    return sorted(found, key=lambda run: run.id)


def wait(attached: Attached) -> tuple[Attached, Verdict, follow.Ended]:
    """Collects each trial as it ends."""
    settings, sweep = attached.target.settings, attached.run.whole_id
    deadline = time.monotonic() + settings.wait_timeout if settings.wait_timeout is not None else None
    runs, ends = trials(attached), []
    for number, run in enumerate(runs):
        left = deadline and max(0.0, deadline - time.monotonic())
        try:
            attached, ended = follow.watch(attached._replace(run=run), shown=False, timeout=left, part_of=sweep)
        except PodplayError as error:
            if error.code != Exit.STILL_RUNNING:
                raise
            if settings.json:
                report.result(sweeps.status([each.status() for each in trials(attached)]))
            raise PodplayError(f"The sweep {sweep} has not ended yet, and goes on.", error.code) from None
        runs[number] = attached.run
        ends.append(ended)
        report.say(f"Trial {len(ends)} of {len(runs)}: {ends[-1].status['state']}")
    statuses = [ended.status for ended in ends]
    whole = sweeps.status(statuses)
    worst = next(status for status in statuses if status["state"] == whole["state"] or whole["state"] in LIVE_STATES)
    logs = f"\nLogs: {os.path.relpath(attached.folder().parent.parent)}/{sweep}-*"
    message = tables.sweep_table(runs, statuses) + logs
    if settings.json:
        report.result(whole)
    changed = any(ended.changed for ended in ends)
    verdict = follow.declare(whole, exit_code(worst), message, changed)
    return attached, verdict, follow.Ended(worst, all(ended.collected for ended in ends), changed)


def statuses(attached: Attached) -> tuple[list[Run], list[Status]]:
    """Returns the trials and their statuses. The cloud is asked once for all the trials that were lost with one pod."""
    runs, reasons = trials(attached), dict[str, str | None]()
    for run in runs:
        if (cloud := run.job["cloud"]) and (status := run.status())["state"] == "lost":
            if (pod := str(cloud["nodes"])) not in reasons:
                reasons[pod] = preemption.reason(run.job)
            if reason := reasons[pod]:
                run.settled = preemption.preempted(run.job, status, reason)
    return runs, [run.status() for run in runs]
