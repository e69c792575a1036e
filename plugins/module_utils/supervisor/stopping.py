"""Stops a run from outside its supervisor, and ends what a dead one has left."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ..protocol.states import LIVE_STATES, USUAL_GRACE
from ..system import files, procs
from ..system.files import Refusal
from ..workspace import attempts
from ..workspace.attempts import Attempt
from . import frozen
from .liveness import current_record

if TYPE_CHECKING:
    from ..protocol.record import Stop

_OVERDUE = 10.0  # after the grace, for a supervisor to finish by itself


def stop(attempt: Attempt, reason: Stop, wait: bool) -> bool:
    """Stops a run, and if asked waits until its processes are gone. Returns whether it had any."""
    grace = reason.get("grace")
    if grace is None:
        job = attempt.job()
        grace = job["limits"].get("grace", USUAL_GRACE) if job and "limits" in job else USUAL_GRACE
    reason = {**reason, "grace": grace}
    if alive := attempt.tell({"stop": reason}):
        frozen.wake(attempt)
    if not wait:
        return alive
    if not attempt.ends_within(grace + _OVERDUE):
        _stop_by_force(attempt, reason)
    buried = bury(attempt)
    if survivors := _marked(attempt) if os.path.exists(attempt.unfinished) else []:
        raise _undying(survivors)
    return alive or bool(buried)


def _stop_by_force(attempt: Attempt, reason: Stop) -> None:
    if survivors := frozen.end(attempt):
        raise _undying(survivors)
    if attempt.alive():
        raise Refusal(f"Its supervisor does not answer and cannot be found. End what has {attempt.control} open.")
    record = attempt.record()
    if record and record["state"] in LIVE_STATES:
        stop: Stop = record["stop"] or {"worker": None, "time": time.time(), **reason}
        attempt.save({**attempts.ended({**record, "stop": stop}, stop["kind"]), "ended": time.time()})


def _undying(pids: list[int]) -> Refusal:
    listed = ", ".join(map(str, pids[:8]))
    return Refusal(f"KILL does not end pid {listed}, as when a device or a mount hangs. Restart the worker.")


def _marked(attempt: Attempt) -> list[int]:
    return [pid for pid, mark in procs.marks().items() if mark == attempt.output]


def bury(attempt: Attempt) -> list[int]:
    """Ends what a run left behind when its supervisor and guard both died, and closes its record."""
    if not os.path.exists(attempt.unfinished) or attempt.alive():
        return []
    record = current_record(attempt)
    if record and record.get("containers"):
        from ..system import containers

        containers.remove(record["containers"])
    pids = _marked(attempt)
    if not procs.kill_all(lambda: _marked(attempt)):
        if record:
            attempt.save(record)
        files.remove(attempt.unfinished)
    return pids


def sweep(root: str, owner: str | None) -> list[int]:
    """Buries the owner's dead runs, or with None everyone's."""
    ended = []
    for name in files.names_in(os.path.join(root, "unfinished")):
        run, _, number = name.rpartition(".")
        attempt = Attempt(root, run, int(number))
        if owner is None or ((job := attempt.job()) and job["owner"] == owner):
            ended += bury(attempt)
    return ended
