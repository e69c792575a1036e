"""Runs and tasks as tables. These return text and print nothing."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TypedDict

from ...module_utils.protocol.states import LIVE_STATES
from ..model import text
from ..model.status import Status
from .explanation import explain


class PlacedTask(TypedDict):
    worker: int
    task: int
    env: dict[str, str]


def tasks(placed: Sequence[PlacedTask]) -> str:
    rows = [(task["worker"], task["task"], " ".join(map("=".join, task["env"].items()))) for task in placed]
    return text.table(("WORKER", "TASK", "VARIABLES"), rows)


def runs(statuses: Sequence[Status]) -> str:
    rows = [
        (
            each["run"],
            each["state"],
            _lasted(each),
            each["owner"],
            each["commit"][:12],
            " ".join(each["entry"].split())[:60],
        )
        for each in statuses
    ]
    return text.table(("RUN", "STATE", "TIME", "OWNER", "COMMIT", "ENTRY"), rows)


def status(status: Status) -> str:
    rows = []
    for worker in status["workers"]:
        processes = text.ranges(task["process"] for task in worker["tasks"] if task["process"] is not None)
        rows.append((worker["worker"], worker["state"], worker["exit_code"], processes))
    parts = [runs([status]), text.table(("WORKER", "STATE", "EXIT", "JAX PROCESS"), rows)]
    if any(len(worker["tasks"]) > 1 for worker in status["workers"]):
        each = [(t["task"], w["worker"], t["exit_code"], t["log"]) for w in status["workers"] for t in w["tasks"]]
        parts.append(text.table(("TASK", "WORKER", "EXIT", "LOG"), each))
    return "\n\n".join(parts + ([explain(status)] if status["cause"] else []))


def _lasted(status: Status) -> str:
    end = status["ended"] or (time.time() if status["state"] in LIVE_STATES else None)
    return text.age(end - status["created"]) if end and status["created"] else ""
