"""Questions and orders about the runs that a worker knows."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from . import evidence, files, procs, records
from .files import Refusal
from .records import Attempt
from .wire import Json

if TYPE_CHECKING:
    from .agent import Agent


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
        return record if record["state"] in records.LIVE_STATES else {**record, "state": "stopping"}
    if record["state"] in records.LIVE_STATES:
        return records.ended(record, "lost" if record["boot"] == procs.boot_id() else "reboot")
    return record


def find(agent: Agent, run: str | None, owner: str | None, history: bool) -> list[Json]:
    """One run, or the owner's latest, or with `history` everyone's."""
    found = []
    for name in [run] if run else reversed(files.names_in(agent.path("runs"))):
        attempt = latest_attempt(agent, name)
        if attempt is None:
            continue
        job = attempt.job()
        if not (run or history or (job and job["owner"] == owner)):
            continue
        record = evidence.with_evidence(attempt, current_record(attempt))
        found.append({"run": name, "attempt": attempt.number, "job": job, "record": record})
        if not history:
            break
    return found


def stop(agent: Agent, run: str, reason: Json, wait: bool) -> None:
    """Stops a run, and if asked waits until its processes are gone."""
    attempt = latest_attempt(agent, run)
    if attempt is None:
        return
    if reason["grace"] is None:
        reason["grace"] = (attempt.job() or {}).get("limits", {}).get("grace", 0)
    attempt.tell({"stop": reason})
    if not wait:
        return
    deadline = time.monotonic() + reason["grace"] + 60
    while attempt.alive():
        if time.monotonic() > deadline:
            raise Refusal(f"The supervisor of {run} does not answer. `podplay free --force` ends what is left.")
        time.sleep(0.05)
    bury(attempt)


def bury(attempt: Attempt) -> list[int]:
    """Ends what a run left behind when its supervisor and guard both died, and closes its record."""
    if not os.path.exists(attempt.unfinished) or attempt.alive():
        return []

    def marked() -> list[int]:
        return [pid for pid, mark in procs.marks().items() if mark == attempt.output]

    record = current_record(attempt)
    if record and record.get("containers"):
        from . import containers

        containers.remove(record["containers"])
    pids = marked()
    if not procs.kill_all(marked):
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
