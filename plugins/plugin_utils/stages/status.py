"""Says how a run stands, or lists the pod's runs."""

from __future__ import annotations

import json

from ...module_utils.protocol.wire import Json
from .. import runs
from ..context import Context
from ..model.errors import Exit, PodplayError
from ..output import report, tables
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


def print_status(context: Context, status: Json) -> None:
    report.output(json.dumps(status, indent=2) if context.settings.json else tables.status(status))  # type: ignore[arg-type]


def print_history(context: Context, statuses: list[Json]) -> None:
    report.output(json.dumps(statuses, indent=2) if context.settings.json else tables.runs(statuses))  # type: ignore[arg-type]


def _history(context: Context) -> Json:
    found, replies = runs.history(context)
    statuses = [run.status() for run in found]
    print_history(context, statuses)
    replies.all(Exit.UNREACHABLE)
    return {"runs": statuses}
