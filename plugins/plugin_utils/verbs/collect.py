"""Brings back a run's logs, records and output."""

from __future__ import annotations

import os
from typing import NotRequired

from ...module_utils.judging import text
from ..backends.choice import attach
from ..launch import follow
from ..model.choosing import parse_ranges
from ..model.errors import Exit, PodplayError
from ..model.results import OfRun
from ..model.target import Target
from ..output import report
from ..store.seam import RunStore


class Collected(OfRun):
    path: str
    missing: NotRequired[list[int]]


def collect(target: Target, store: RunStore) -> Collected:
    with attach(target, store) as attached:
        run, path = attached.run, os.path.relpath(attached.folder())
        if target.pretend:
            report.say(f"The run {run.id} would be collected into {path}.")
            return {"changed": False, "run": run.id, "path": path}
        fetched = follow.collect(attached, set(parse_ranges(target.settings.worker, run.job["worker_count"])))
        if fetched.problem and not fetched.workers:
            raise fetched.problem
        follow.settle(attached)
    missing = sorted(fetched.missing)
    if target.settings.json:
        report.result({"run": run.id, "path": path, "missing": missing})
    else:
        if live := fetched.workers - run.stored:
            report.say(f"Collected the run {run.id} from {text.workers(live)}.")
        if stored := fetched.workers & run.stored:
            report.say(f"Collected the run {run.id} of {text.workers(stored)} from the store.")
        report.output(path)
    if fetched.problem and (refusals := fetched.problem.refusals):
        raise PodplayError(f"The copy of the run is incomplete or stale.\n{text.fold(refusals)}", Exit.FAILED)
    return {"changed": fetched.changed, "run": run.id, "path": path, "missing": missing}
