"""Follows a run until it has ended, collects it and gives its verdict."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...module_utils.diagnosis import restarts, text
from ...module_utils.diagnosis.explanation import explain, of_attempt
from ...module_utils.diagnosis.status import Status, SweepStatus
from ...module_utils.system import files
from ..backends.factory import Attached
from ..backends.interface import Fetched, Watching
from ..cloud import preemption
from ..model.errors import Exit, PodplayError, exit_code
from ..model.target import Verdict
from ..output import report, tables
from ..output.lines import LogPrinter
from ..store import history, log_dir
from ..store.repository import keep_end
from . import unattended

_FOREIGN_POLL = 2.0


class Ended(NamedTuple):
    status: Status
    collected: bool  # all of it
    changed: bool = False
    shown: Sequence[str] = ()  # the job's last lines on the screen


class NextAttempt(NamedTuple):
    attached: Attached
    failed: Status | None = None  # if it was the last allowed one, and lost its pod before it could start


def watch(
    attached: Attached,
    shown: bool,
    timeout: float | None = None,
    part_of: str | None = None,
    recover: Callable[[Attached, Ended], NextAttempt | None] = lambda *_: None,
) -> tuple[Attached, Ended]:
    """Follows a run from attempt to attempt. Returns the last, and how it ended.

    The pod restarts a run, the reconciler brings an unattended one back, and `recover` may bring back any other.
    `timeout` is in place of the setting, for a trial that is `part_of` a sweep.
    """
    settings = attached.target.settings
    timeout = timeout if part_of else settings.wait_timeout
    deadline = None if timeout is None else time.monotonic() + timeout
    if part_of and unattended.may_be_unattended(attached.run.job):  # an earlier trial may have seen the pod replaced
        attached = attached.again()
    while True:
        report.send(run=part_of or attached.run.id, cancel_on_abort=settings.cancel_on_abort)
        # With --json, standard output is for the JSON alone.
        screen = LogPrinter(report.say if settings.json else report.output, live=True) if shown else None
        attached = _await_foreign(attached, deadline, part_of)
        streamed = _stream(attached, screen, deadline, part_of)
        if following := restart_of(attached):
            attached = following
            continue
        ended = _finish(attached, streamed, screen)
        if following := unattended.next_attempt(attached, ended.status, deadline):
            attached = following
        elif recovered := recover(attached, ended):
            attached = recovered.attached
            if recovered.failed:
                return attached, Ended(recovered.failed, collected=False)
        else:
            return attached, ended


def _still_running(attached: Attached, part_of: str | None) -> PodplayError:
    if attached.target.settings.json and not part_of:
        report.result(attached.run.status())
    return PodplayError(f"The run {attached.run.id} has not ended yet, and goes on.", Exit.STILL_RUNNING)


def _await_foreign(attached: Attached, deadline: float | None, part_of: str | None) -> Attached:
    """Waits for the end of another Unix user's run by asking its store, as its workers tell this login nothing."""
    while attached.run.foreign and attached.run.is_live():
        if deadline is not None and time.monotonic() > deadline:
            raise _still_running(attached, part_of)
        time.sleep(_FOREIGN_POLL)
        attached = attached.again()
    return attached


def _stream(attached: Attached, screen: LogPrinter | None, deadline: float | None, part_of: str | None) -> Fetched:
    left = None if deadline is None else max(0.0, deadline - time.monotonic())
    folder, cancel_on_abort = log_dir.made(attached.folder()), attached.target.settings.cancel_on_abort
    watching = Watching(screen, folder, follow=True, timeout=left, cancel_on_abort=cancel_on_abort)
    if (streamed := attached.backend.stream(attached.run, watching)).timed_out:
        raise _still_running(attached, part_of)
    return streamed


def _finish(attached: Attached, streamed: Fetched, screen: LogPrinter | None) -> Ended:
    gathered = collect(attached) if streamed.reached else streamed
    status = settle(attached, attached.target.settings.preemption_wait)
    whole = streamed.workers & gathered.workers >= {worker["worker"] for worker in status["workers"]}
    return Ended(status, whole, gathered.changed, screen.latest_lines() if screen else ())


def restart_of(attached: Attached) -> Attached | None:
    """If the pod has restarted the run, says so and returns the next attempt."""
    run = attached.run
    if not run.is_restarted():
        return None
    latest = attached.backend.observe(run.id)
    if latest.job["attempt"] <= run.job["attempt"]:  # the workers that have it cannot be reached
        return None
    job = latest.at(run.job["attempt"] + 1).job
    with contextlib.suppress(OSError):
        attached.store.save(run.id, {"job": latest.job})
    last = job["earlier"][-1]  # one that Kueue has preempted uses up no restart
    report.say(of_attempt(last) + (f"\nRestart {job['restarted']} of {job['restarts']}." if last["restarted"] else ""))
    return attached._replace(run=dataclasses.replace(run, job=job, records={}, unreachable={}, settled=None))


def collect(attached: Attached, workers: set[int] | None = None) -> Fetched:
    """Collects the run's attempt, and the earlier attempts that ended in a restart."""
    for each in restarts.in_place(attached.run.job):
        earlier = attached._replace(run=attached.run.at(each["attempt"]))
        if not (earlier.folder() / "status.json").exists():
            fetched = _collect(earlier, workers)
            if not (fetched.missing or workers) and earlier.run.reached():
                _save(earlier, earlier.run.status())
    return _collect(attached, workers)


def _collect(attached: Attached, workers: set[int] | None) -> Fetched:
    fetched = attached.backend.collect(attached.run, log_dir.made(attached.folder()), workers)
    if fetched.problem:
        report.warn(f"Only part of the run was collected.\n{fetched.problem}")
    if fetched.workers and attached.run.job.get("output") and not attached.run.is_live():
        _warn_of_unmatched(attached)
    return fetched


def _save(attached: Attached, status: Status) -> None:
    if (folder := attached.folder()).is_dir():
        files.write_json(str(folder / "status.json"), status, 0o666)


def _warn_of_unmatched(attached: Attached) -> None:
    within = f"{glob.escape(str(attached.folder()))}/worker-*/workdir"
    for pattern in attached.run.job["output"]:
        if not any(glob.glob(f"{within}/{each}", recursive=True) for each in (pattern, glob.escape(pattern))):
            report.warn(f"No worker has {pattern} from the run {attached.run.id}, although --output names it.")


def settle(attached: Attached, preemption_wait: float = 0, spared: bool = False) -> Status:
    """Returns the run's status, and saves it if final. Asks the cloud about preemption, unless `spared` rules that out."""
    run = attached.run
    status = run.status()
    if run.job["cloud"] and not (run.settled or spared):
        status = preemption.review(run.job, status, preemption_wait)
    try:
        keep_end(attached.store, run, status)
        if run.told:
            history.note_ends(attached.store, [status])
        _save(attached, status)
    except OSError as error:
        report.warn(f"The run's status could not be saved on this machine: {error.strerror}.")
    return status


def where_logs_are(folder: Path) -> str:
    return f"\nLogs: {os.path.relpath(folder)}" if folder.is_dir() and any(folder.iterdir()) else ""


def conclude(ended: Ended, folder: Path, as_json: bool) -> Verdict:
    status, logs = ended.status, where_logs_are(folder)
    if as_json:
        report.result(status)
    for warning in status["progress"]["warnings"] if status["progress"] else ():
        report.warn(warning)
    if spent := tables.time_bar_at_the_end(status):
        report.say(spent)
    verdict = declare(status, exit_code(status), explain(status, ended.shown) + logs, ended.changed)
    return {**verdict, "report": explain(status) + logs}


def declare(status: Status | SweepStatus, code: Exit, message: str, changed: bool) -> Verdict:
    """Tells the user how a run or a sweep has ended."""
    if not (code and report.send(error=text.harmless(message), exit=int(code))):
        report.say(message)
    return {
        "changed": changed,
        "run": status["run"],
        "status": status,
        "exit_code": int(code),
        "report": message,
        "finished": True,
    }
