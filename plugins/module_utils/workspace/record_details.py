"""Adds to an attempt's record its progress and, if it ended badly, excerpts of its logs and flight recorders."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from ..diagnosis import goodput
from ..job_hooks import _podplay_stack_location as stack_location
from ..protocol.states import LIVE_STATES
from ..system import files
from . import flight_recorder
from .attempts import Attempt

if TYPE_CHECKING:
    from ..protocol.flight import Progress, Sighting
    from ..protocol.record import Advance, Record

_PROBLEM = "metrics-problem"
_EXCERPT = 16384


def note_problem(attempt: Attempt, problem: str | None) -> None:
    with contextlib.suppress(OSError):
        files.write_json(attempt.path(_PROBLEM), {"text": problem}) if problem else os.unlink(attempt.path(_PROBLEM))


def _last_output(attempt: Attempt, record: Record) -> float | None:
    times = []
    for task in record["tasks"]:
        with contextlib.suppress(OSError):
            if (log := os.stat(attempt.path(task["log"]))).st_size:
                times.append(log.st_mtime)
    return max(times, default=None)


def _uncounted(tasks: Mapping[int, Progress]) -> str | None:
    if names := sorted({name for task in tasks.values() for name in task["instead"]}):
        return f"The program that --step-program names has not run. These programs have run: {', '.join(names)}."
    return None


def progress(attempt: Attempt, record: Record, tasks: Mapping[int, Progress]) -> Advance:
    live, printed = record["state"] in LIVE_STATES, _last_output(attempt, record)
    signs = [record["created"], printed or 0.0, *(task["seen"] for task in tasks.values())]
    seen = time.time() if live else record.get("ended", max(signs))
    counted = [task for task in tasks.values() if task["step"] and not task["blind"]]
    rates = [each for task in counted if (each := goodput.mean_step_rate(task)) is not None]
    behind = min(counted, key=lambda task: task["steps"], default=None)
    problems = [(files.read_json(attempt.path(_PROBLEM)) or {}).get("text"), _uncounted(tasks)]
    return {
        "seen": seen,
        "step_program": behind["step"] if behind else None,
        "steps": behind["steps"] if behind else None,
        "steps_per_second": min(rates, default=None),
        "last_output": printed,
        "tallies": goodput.tallies(record, tasks, seen),
        "problem": " ".join(filter(None, problems)) or None,
    }


def with_progress(attempt: Attempt, record: Record | None) -> Record | None:
    if record is None or "advance" in record:
        return record
    return {**record, "advance": progress(attempt, record, flight_recorder.progress(attempt, record))}


def _read(path: str, start: int, end: int) -> str:
    try:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(max(0, end - start)).decode(errors="replace")
    except OSError:
        return ""


def with_evidence(attempt: Attempt, record: Record | None) -> Record | None:
    """Adds what each task printed and dispatched last to the record of a run that ended badly."""
    if record and record["state"] in ("failed", "lost", "preempted"):
        for task in record["tasks"]:
            log = attempt.path(task["log"])
            size = os.path.getsize(log) if os.path.exists(log) else 0
            end = task.get("failed_offset", size)
            task["excerpt"] = _read(log, max(0, end - _EXCERPT), end)
            if "stack_offset" in task:
                task["stack"] = _read(log, task["stack_offset"], task["stack_offset"] + 4 * _EXCERPT)
                task["where"] = stack_location.place(stack_location.dumped(task["stack"]))
            # What a task runs in answer to our TERM is no evidence.
            until = record["stop"].get("time", math.inf) if record["stop"] else math.inf
            if found := flight_recorder.sighting(attempt, task["task"], until):
                task["flight"] = cast("Sighting", {**found[0], **task.get("stance", {})})
    return record
