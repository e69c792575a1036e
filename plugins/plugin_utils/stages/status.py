"""Says how a run stands, or lists the pod's runs."""

from __future__ import annotations

import json
import time

from ...module_utils.protocol.wire import Json
from .. import runs
from ..context import Context
from ..model import text, verdict
from ..model.errors import Exit, PodplayError
from ..output import report
from ..transport.fleet import unreachable_text
from . import attach


def show(context: Context) -> Json:
    if context.settings.all:
        return _history(context)
    run = runs.locate(context)
    status = attach.settle(context, run)
    print_status(context, status)
    if run.frozen:
        report.warn(runs.frozen_text(run))
    # The exit code is about the asking, not about the run: `wait` gives that.
    if status["state"] != "preempted" and any(worker["state"] == "unreachable" for worker in status["workers"]):
        raise PodplayError(unreachable_text(run.unreachable), Exit.UNREACHABLE)
    return {"status": status}


def _lasted(status: Json) -> str:
    end = status["ended"] or (time.time() if status["state"] in runs.LIVE else None)
    return text.age(end - status["created"]) if end and status["created"] else ""


def _summary(statuses: list[Json]) -> str:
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


def print_status(context: Context, status: Json) -> None:
    report.output(json.dumps(status, indent=2) if context.settings.json else _render(status))


def print_history(context: Context, statuses: list[Json]) -> None:
    report.output(json.dumps(statuses, indent=2) if context.settings.json else _summary(statuses))


def _render(status: Json) -> str:
    rows = []
    for worker in status["workers"]:
        processes = text.ranges(task["process"] for task in worker["tasks"] if task["process"] is not None)
        rows.append((worker["worker"], worker["state"], worker["exit_code"], processes))
    parts = [_summary([status]), text.table(("WORKER", "STATE", "EXIT", "JAX PROCESS"), rows)]
    if any(len(worker["tasks"]) > 1 for worker in status["workers"]):
        tasks = [(t["task"], w["worker"], t["exit_code"], t["log"]) for w in status["workers"] for t in w["tasks"]]
        parts.append(text.table(("TASK", "WORKER", "EXIT", "LOG"), tasks))
    return "\n\n".join(parts + ([verdict.explain(status)] if status["cause"] else []))


def _history(context: Context) -> Json:
    found, replies = runs.history(context)
    statuses = [run.status() for run in found]
    print_history(context, statuses)
    replies.all(Exit.UNREACHABLE)
    return {"runs": statuses}
