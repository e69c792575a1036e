"""Reads the tasks' flight recorders from an attempt's folder, while the run lives and after it."""

from __future__ import annotations

import contextlib
import math
import time
from typing import TYPE_CHECKING, Any, cast

from ..job_hooks import _podplay_flight as flight

if TYPE_CHECKING:
    from ..protocol.flight import Call, Progress, Sighting
    from ..protocol.record import Record
    from .attempts import Attempt

_RUNS = 48  # more than a process gets ahead of its chips
_FIRSTS = 16
_FIRSTS_KEPT = 60.0  # seconds, in which the supervisors compare them many times


def path(attempt: Attempt, task: int) -> str:
    return attempt.path(f"flight-{task}")


def progress(attempt: Attempt, record: Record) -> dict[int, Progress]:
    """Returns the progress of each task, except those that have not opened a backend of JAX."""
    found: dict[int, Progress] = {}
    for task in record["tasks"]:
        data = flight.load(path(attempt, task["task"]))
        if not (data and (summary := flight.summary(data))):
            continue
        over = task["exit_code"] is not None or record["state"] not in ("running", "stopping")
        now = summary["seen"] if over else time.time()
        compiling_since = flight.HEAD.unpack_from(data)[1]
        doing = "paused" if "paused" in task else "compiling" if compiling_since else summary["doing"]
        compiling = summary["compiling"] + (
            max(0, now - max(compiling_since, summary["seen"])) if compiling_since else 0
        )
        found[task["task"]] = {
            **cast("Progress", summary),
            "doing": "ended" if over else doing,
            "compiling": compiling,
            "compiling_before_steps": summary["compiling_before_steps"] if summary["first_loop"] else compiling,
            "waited_since_step": summary["waited_since_step"] + compiling - summary["compiling"],
        }
    return found


def sighting(attempt: Attempt, task: int, until: float = math.inf) -> tuple[Sighting, dict[str, Any]] | None:
    """Returns a task's sighting, without the programs dispatched after `until`, and the summary that it is made from."""
    data = flight.load(path(attempt, task))
    if not (data and (summary := flight.summary(data))):
        return None
    active, compiling_since, stirred = flight.HEAD.unpack_from(data)
    ring = [entry for entry in flight.ring(data, flight.SHARED) if entry[1] <= until]
    runs = [entry for at, entry in enumerate(ring) if not at or entry[2] != ring[at - 1][2]][-_RUNS:]
    all_firsts = [entry for entry in flight.entries(data, flight.FIRSTS) if entry[1] <= until]
    firsts = [entry for entry in all_firsts[-_FIRSTS:] if entry[1] > active - _FIRSTS_KEPT]
    left_out = all_firsts[: len(all_firsts) - len(firsts)]
    calls = list(dict.fromkeys(call for _, _, call in firsts + runs))
    seen: Sighting = {
        "task": task,
        "processes": summary["processes"],
        "round": summary["round"],
        "count": ring[-1][0] if ring else 0,
        "calls": [cast("Call", flight.decode(call)) for call in calls],
        "runs": [(number, calls.index(call)) for number, _, call in runs],
        "firsts": [(number, calls.index(call)) for number, _, call in firsts],
        "firsts_since": left_out[-1][0] + 1 if left_out else 1,
        "entering": summary["entering"] and summary["entering"][:48] if active < summary["seen"] <= until else None,
        "active": active,
        "stirred": stirred,
        "steps": summary["steps"],
        "doing": "compiling" if compiling_since else summary["doing"] if summary["seen"] <= until else None,
        "waiting": summary["waiting"],
        "where": summary["where"],
        "threads": summary["threads"],
        "load": None,
        "watched": summary["watched"],
        "outside": summary["outside"],
        "haunt": summary["haunt"],
        "watched_ages": summary["watched_ages"],
        "outside_ages": summary["outside_ages"],
        "blind": summary["blind"],
    }
    return seen, summary


def transcripts(attempt: Attempt, record: Record) -> list[str]:
    """Writes each task's ring buffers out as readable text, where they have changed. Returns the files' names."""
    names = []
    for task in record["tasks"]:
        if data := flight.load(path(attempt, task["task"])):
            name, wanted = f"flight-{task['task']}.txt", _transcript(data).encode()
            with contextlib.suppress(OSError), open(attempt.path(name), "a+b") as file:
                file.seek(0)
                if file.read() != wanted:
                    file.truncate(0)
                    file.write(wanted)
                names.append(name)
    return names


def _transcript(data: bytes) -> str:
    entries = [(date, f"{number:>9}", call) for number, date, call in flight.ring(data, flight.SHARED)]
    entries += [(date, f"{'local':>9}", call) for _, date, call in flight.ring(data, flight.LOCAL)]
    rows = [f"{'dispatched (UTC)':<26}  {'program':>9}  name, line and shapes"]
    for date, number, encoded in sorted(entries):
        call = flight.decode(encoded)
        when = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(date))}.{int(date % 1 * 1e6):06}"
        rows.append("  ".join(filter(None, [when, number, call["name"], call["line"], call["shapes"]])))
    return "\n".join([*rows, ""])
