"""Brings back a run's logs, records and output."""

from __future__ import annotations

import os
from typing import NotRequired

from ...module_utils.diagnosis import text
from ..backends.factory import Attached, attach
from ..backends.workers import stored_state
from ..launch import follow, sweeps
from ..model.errors import Exit, PodplayError
from ..model.target import OfRun, Target
from ..model.values import parse_ranges
from ..output import report
from ..store.repository import RunRepository


class Collected(OfRun):
    path: str
    missing: NotRequired[list[int]]


def collect(target: Target, store: RunRepository) -> Collected:
    with attach(target, store) as attached:
        if sweeps.is_meant(attached):
            return _of_sweep(attached)
        run, path = attached.run, os.path.relpath(attached.folder())
        if target.check_mode:
            report.say(f"The run {run.id} would be collected into {path}.")
            return {"changed": False, "run": run.id, "path": path}
        fetched = follow.collect(attached, _chosen(attached))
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
            report.say(f"Collected the run {run.id} from the store, for {text.workers(stored)}.")
        report.output(path)
    if fetched.problem and (refusals := fetched.problem.refusals):
        raise PodplayError(f"The copy of the run is incomplete or stale.\n{text.fold(refusals)}", Exit.FAILED)
    return {"changed": fetched.changed, "run": run.id, "path": path, "missing": missing}


def _chosen(attached: Attached) -> set[int]:
    """Returns the workers that --worker names and the run had. A trial may have had only one worker."""
    asked = set(parse_ranges(attached.target.settings.worker, attached.run.job["worker_count"]))
    return asked & {worker["worker"] for worker in attached.run.status()["workers"]}


def _of_sweep(attached: Attached) -> Collected:
    """Collects each trial into its own folder. A trial that cannot be collected does not stop the others."""
    sweep, path = attached.run.whole_id, os.path.relpath(attached.folder().parent.parent)
    runs = sweeps.trials(attached)
    if attached.target.check_mode:
        report.say(f"The {text.counted(len(runs), 'trial')} of the sweep {sweep} would be collected into {path}.")
        return {"changed": False, "run": sweep, "path": path}
    trials, problems, changed, missing = [], [], False, set[int]()
    for run in runs:
        trial = attached._replace(run=stored_state.with_ended_records(run, attached.store))
        if run.status()["state"] == "queued":
            continue
        fetched = follow.collect(trial, _chosen(trial))
        follow.settle(trial)
        changed, missing = changed or fetched.changed, missing | set(fetched.missing)
        if fetched.problem and (fetched.problem.refusals or not fetched.workers):
            problems.append((run.id, fetched.problem))
        else:
            trials.append({"run": run.id, "path": os.path.relpath(trial.folder()), "missing": sorted(fetched.missing)})
    if attached.target.settings.json:
        report.result({"run": sweep, "path": path, "missing": sorted(missing), "trials": trials})
    else:
        queued = len(runs) - len(trials) - len(problems)
        waiting = f" {queued} {'is' if queued == 1 else 'are'} still queued." if queued else ""
        report.say(f"Collected {len(trials)} of the {text.counted(len(runs), 'trial')} of the sweep {sweep}.{waiting}")
        for each in trials:
            report.output(str(each["path"]))
    if problems:
        name, first = problems[0]
        raise PodplayError(
            f"{len(problems)} of the trials could not be collected in full, such as {name}.\n{first}", first.code
        )
    return {"changed": changed, "run": sweep, "path": path, "missing": sorted(missing)}
