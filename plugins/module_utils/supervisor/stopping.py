"""Stops a run from outside its supervisor, and ends the processes that a dead supervisor has left."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING

from ..protocol.states import LIVE_STATES, USUAL_GRACE
from ..system import daemon_control, files, procs
from ..system.files import WorkerError
from ..workspace import attempts
from ..workspace.attempts import Attempt
from . import liveness
from .liveness import current_record

if TYPE_CHECKING:
    from ..protocol.record import Stop

_OVERDUE = 10.0  # after the grace, for a supervisor to finish by itself
_COPYING = 3600.0


def _with_grace(attempt: Attempt, reason: Stop) -> Stop:
    if reason.get("grace") is not None:
        return reason
    job = attempt.job()
    return {**reason, "grace": job["limits"].get("grace", USUAL_GRACE) if job and "limits" in job else USUAL_GRACE}


def _ends_after_copying(attempt: Attempt) -> bool:
    """Waits for an attempt whose tasks have ended while its files are being set aside. Returns whether it then ended."""
    from ..workspace import outputs

    deadline, waited = time.monotonic() + _COPYING, False
    while time.monotonic() < deadline and (record := attempt.record()) and record["state"] not in LIVE_STATES:
        noted = outputs.note(attempt)
        if not noted or noted.get("set_aside") or liveness.is_frozen(attempt, record):
            break
        waited = True
        if attempt.ends_within(1):
            return True
    return waited and attempt.ends_within(_OVERDUE)


def stop(attempt: Attempt, reason: Stop, wait: bool) -> bool:
    """Stops a run, and if asked waits until its processes are gone. Returns whether it had any."""
    reason = _with_grace(attempt, reason)
    alive = attempt.tell({"stop": reason}) or attempt.is_held()
    if alive and reason["kind"] == "cancel":  # the daemon may hold it with no supervisor, or be about to restart it
        daemon_control.wake(attempt.root, {"run": attempt.run, "stop": reason})
    if alive and not attempt.ends_within(0.05):
        liveness.wake(attempt)
    if not wait:
        return alive
    if not attempt.ends_within((reason["grace"] or 0) + _OVERDUE) and not _ends_after_copying(attempt):
        _stop_by_force(attempt, reason)
    killed = finalize(attempt)
    if survivors := _marked(attempt) if os.path.exists(attempt.unfinished) else []:
        raise _undying(survivors)
    return alive or bool(killed)


def stop_runs(root: str, name: str, reason: Stop, wait: bool) -> bool:
    """Stops the latest attempt of a run, or of every trial of a sweep. Returns whether any had processes."""
    runs = attempts.meant(root, name)
    for run in runs if reason["kind"] == "cancel" else []:
        with contextlib.suppress(OSError):  # before we look, so that no later attempt can miss it
            files.write_json(os.path.join(root, "runs", run, attempts.CANCELLATION), reason)
    latest = list(filter(None, (attempts.latest(root, run) for run in runs)))
    # Every trial is told before any is waited for, or the next trial would start meanwhile.
    had = (
        [each.tell({"stop": _with_grace(each, reason)}) or each.is_held() for each in latest] if len(latest) > 1 else []
    )
    return any([*had, *(stop(attempt, reason, wait) for attempt in latest)])


def _stop_by_force(attempt: Attempt, reason: Stop) -> None:
    if survivors := liveness.end_frozen(attempt):
        raise _undying(survivors)
    if attempt.alive():
        raise WorkerError(
            f"Its supervisor does not answer and cannot be found. Kill the process that has {attempt.control} open."
        )
    record = attempt.record()
    if record and record["state"] in LIVE_STATES:
        stop: Stop = record["stop"] or {"worker": None, "time": time.time(), **reason}
        attempt.save({**attempts.ended({**record, "stop": stop}, stop["kind"]), "ended": time.time()})


def _undying(pids: list[int]) -> WorkerError:
    listed = ", ".join(map(str, pids[:8]))
    return WorkerError(
        f"SIGKILL does not end pid {listed}, which can happen when a device or a mount hangs. Restart the worker."
    )


def _marked(attempt: Attempt) -> list[int]:
    return [pid for pid, mark in procs.marks().items() if mark == attempt.output]


def _set_aside(attempt: Attempt) -> bool:
    from ..workspace import outputs  # here, as a launch seldom finds a dead run

    return outputs.try_to_set_aside(attempt)


def finalize(attempt: Attempt, held: bool = False) -> list[int]:
    """Ends what a run left behind when its supervisor and guard both died, and closes its record.

    With `held`, only the caller keeps the attempt alive. Returns the pids that were left.
    """
    if not os.path.exists(attempt.unfinished) or (not held and attempt.alive()):
        return []
    record = attempt.record() if held else current_record(attempt)
    if record and record.get("containers"):
        from ..system import containers

        containers.remove(record["containers"])
    pids = _marked(attempt)
    if not procs.kill_all(lambda: _marked(attempt)):
        if record:
            attempt.save(record)
        if _set_aside(attempt):
            files.remove(attempt.unfinished)
    return pids


def sweep(root: str, owner: str | None) -> list[int]:
    """Finalizes the owner's dead runs, or everyone's if `owner` is None. The files of every dead run are set aside."""
    ended = []
    for name in attempts.markers(root, "unfinished"):
        attempt = attempts.marked_by(root, name)
        if owner is None or ((job := attempt.job()) and job["owner"] == owner):
            ended += finalize(attempt)
        elif not attempt.alive():
            _set_aside(attempt)
    return ended
