"""Reads the tasks' flight recorders from an attempt's folder, while the run lives and after it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..boot import _podplay_flight as flight

if TYPE_CHECKING:
    from ..protocol.flight import Progress
    from ..protocol.record import Record
    from .attempts import Attempt


def path(attempt: Attempt, task: int) -> str:
    return attempt.path(f"flight-{task}")


def progress(attempt: Attempt, record: Record) -> dict[int, Progress]:
    """By task. One that has not opened a backend of JAX is left out."""
    found: dict[int, Progress] = {}
    for task in record["tasks"]:
        data = flight.load(path(attempt, task["task"]))
        if not (data and (said := flight.summary(data))):
            continue
        over = task["exit_code"] is not None or record["state"] not in ("running", "stopping")
        now = said["seen"] if over else time.time()
        compiling_since = flight.HEAD.unpack_from(data)[1]
        doing = "paused" if "paused" in task else "compiling" if compiling_since else said["doing"]
        compiling = said["compiling"] + (max(0, now - max(compiling_since, said["seen"])) if compiling_since else 0)
        found[task["task"]] = {
            "ready": said["ready"],
            "first": said["first"],
            "seen": said["seen"],
            "programs": said["programs"],
            "step": said["step"],
            "steps": said["steps"],
            "first_step": said["first_step"],
            "last_step": said["last_step"],
            "doing": "ended" if over else doing,
            "compiling": compiling,
            "compiling_before_steps": said["compiling_before_steps"] if said["steps"] else compiling,
            "saving": said["saving"],
            "paused": task.get("paused_for", 0) + max(0, now - task.get("paused_at", now)),
            "hung": record.get("hung", 0),
            "memory": said["memory"],
            "blind": said["blind"],
        }
    return found
