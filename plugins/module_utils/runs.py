"""Questions and orders about the runs that a worker knows."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from . import evidence, frozen, procs, records
from .protocol.states import LIVE_STATES, USUAL_GRACE
from .protocol.wire import Json
from .records import Attempt
from .system import files
from .system.files import Refusal

if TYPE_CHECKING:
    from .agent import Agent

_OVERDUE = 10.0  # after the grace, for a supervisor to finish by itself


def latest_attempt(agent: Agent, run: str) -> Attempt | None:
    numbers = [name.partition("attempt-")[2] for name in files.names_in(agent.path("runs", run))]
    known = [int(number) for number in numbers if number.isdigit()]
    return Attempt(agent.root, run, max(known)) if known else None


def current_record(attempt: Attempt) -> Json | None:
    """The record, corrected if it claims a life that its supervisor no longer has."""
    alive = attempt.alive()  # asked first: a supervisor writes its last record and then leaves
    record = attempt.record()
    if record is None:
        return None
    if alive:
        record = record if record["state"] in LIVE_STATES else {**record, "state": "stopping"}
        return {**record, "frozen": True} if frozen.is_frozen(attempt, record) else record
    if record["state"] in LIVE_STATES:
        return records.ended(record, "lost" if record["boot"] == procs.boot_id() else "reboot")
    return record


def find(agent: Agent, run: str | None, owner: str | None, history: bool) -> list[Json]:
    """One run, or with `history` everyone's, or the owner's latest with any later ones whose owner cannot be read."""
    found = []
    for name in [run] if run else reversed(files.names_in(agent.path("runs"))):
        attempt = latest_attempt(agent, name)
        if attempt is None:
            continue
        job = attempt.job()
        blank = not job and attempt.is_blank()
        if not (run or history or (job["owner"] == owner if job else not blank)):
            continue
        record = evidence.with_evidence(attempt, current_record(attempt))
        found.append({"run": name, "attempt": attempt.number, "job": job, "record": record, "blank": blank})
        if job and not history:
            break
    return found


def wake(agent: Agent, run: str) -> None:
    if attempt := latest_attempt(agent, run):
        frozen.wake(attempt)


def stop(agent: Agent, run: str, reason: Json, wait: bool) -> bool:
    """Stops a run, and if asked waits until its processes are gone. Returns whether it had any."""
    attempt = latest_attempt(agent, run)
    if attempt is None:
        return False
    if reason["grace"] is None:
        reason["grace"] = (attempt.job() or {}).get("limits", {}).get("grace", USUAL_GRACE)
    if alive := attempt.tell({"stop": reason}):
        frozen.wake(attempt)
    if not wait:
        return alive
    if not attempt.ends_within(reason["grace"] + _OVERDUE):
        _stop_by_force(attempt, reason)
    buried = bury(attempt)
    if survivors := _marked(attempt) if os.path.exists(attempt.unfinished) else []:
        raise _undying(survivors)
    return alive or bool(buried)


def _stop_by_force(attempt: Attempt, reason: Json) -> None:
    if survivors := frozen.end(attempt):
        raise _undying(survivors)
    if attempt.alive():
        raise Refusal(f"Its supervisor does not answer and cannot be found. End what has {attempt.control} open.")
    record = attempt.record()
    if record and record["state"] in LIVE_STATES:
        stop = record["stop"] or {"worker": None, "time": time.time(), **reason}
        attempt.save({**records.ended({**record, "stop": stop}, stop["kind"]), "ended": time.time()})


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
        from . import containers

        containers.remove(record["containers"])
    pids = _marked(attempt)
    if not procs.kill_all(lambda: _marked(attempt)):
        if record:
            attempt.save(record)
        files.remove(attempt.unfinished)
    return pids


def sweep(agent: Agent, owner: str | None) -> list[int]:
    """Buries the owner's dead runs, or with None everyone's."""
    ended = []
    for name in files.names_in(agent.path("unfinished")):
        run, _, number = name.rpartition(".")
        attempt = Attempt(agent.root, run, int(number))
        if owner is None or (attempt.job() or {}).get("owner") == owner:
            ended += bury(attempt)
    return ended
