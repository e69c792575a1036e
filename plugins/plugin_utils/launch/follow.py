"""Stays with a run until it has ended, collects it and gives its verdict."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...module_utils.judging import text
from ...module_utils.judging.explanation import explain
from ...module_utils.judging.status import Status
from ...module_utils.system import files
from ..backends.choice import Attached
from ..backends.seam import Fetched, Watching
from ..model.errors import Exit, PodplayError, exit_code
from ..model.results import Verdict
from ..output import report
from ..output.lines import Screen
from ..providers import fate
from ..store import copies, history
from ..store.seam import keep_end


class Ended(NamedTuple):
    status: Status
    collected: bool  # all of it
    changed: bool = False
    shown: Sequence[str] = ()  # the job's last lines on the screen


def watch(attached: Attached, shown: bool) -> Ended:
    target, _, backend, run = attached
    settings = target.settings
    report.send(run=run.id, tethered=settings.cancel_on_abort)
    # With --json, standard output is for the JSON alone.
    screen = Screen(report.say if settings.json else report.output, live=True) if shown else None
    folder, tethered = copies.made(attached.folder()), settings.cancel_on_abort
    watching = Watching(screen, folder, follow=True, timeout=settings.wait_timeout, tethered=tethered)
    streamed = backend.stream(run, watching)
    if streamed.timed_out:
        if settings.json:
            report.result(run.status())
        raise PodplayError(f"The run {run.id} has not ended yet, and goes on.", Exit.STILL_RUNNING)
    gathered = collect(attached) if streamed.reached else streamed
    whole = len(streamed.workers & gathered.workers) == run.job["worker_count"]
    return Ended(
        settle(attached, settings.preemption_wait), whole, gathered.changed, screen.latest_lines() if screen else ()
    )


def collect(attached: Attached, workers: set[int] | None = None) -> Fetched:
    fetched = attached.backend.collect(attached.run, copies.made(attached.folder()), workers)
    if fetched.problem:
        report.warn(f"Only part of the run was collected.\n{fetched.problem}")
    if fetched.workers and attached.run.job.get("output") and not attached.run.is_live():
        _warn_of_unmatched(attached)
    return fetched


def _warn_of_unmatched(attached: Attached) -> None:
    within = f"{glob.escape(str(attached.folder()))}/worker-*/workdir"
    for pattern in attached.run.job["output"]:
        if not any(glob.glob(f"{within}/{each}", recursive=True) for each in (pattern, glob.escape(pattern))):
            report.warn(f"No worker has {pattern}, which --output names, as the run {attached.run.id} left it.")


def settle(attached: Attached, patience: float = 0) -> Status:
    """The run's status, with the cloud's opinion heard, and written down if it is final."""
    run = attached.run
    status = run.status()
    if run.job["cloud"] and not run.settled:
        status = fate.review(run.job, status, patience)
    try:
        keep_end(attached.store, run, status)
        if run.told:
            history.note_ends(attached.store, [status])
        if (folder := attached.folder()).is_dir():
            files.write_json(str(folder / "status.json"), status, 0o666)
    except OSError as error:
        report.warn(f"The run's status could not be saved on this machine: {error.strerror}.")
    return status


def conclude(ended: Ended, folder: Path, as_json: bool) -> Verdict:
    status = ended.status
    logs = f"\nLogs: {os.path.relpath(folder)}" if folder.is_dir() and any(folder.iterdir()) else ""
    code, message = exit_code(status), explain(status, ended.shown) + logs
    if as_json:
        report.result(status)
    if not (code and report.send(error=text.harmless(message), exit=int(code))):
        report.say(message)
    return {
        "changed": ended.changed,
        "run": status["run"],
        "status": status,
        "exit_code": int(code),
        "report": explain(status) + logs,
        "finished": True,
    }
