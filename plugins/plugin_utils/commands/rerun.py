"""Plans a new run with an earlier one's snapshot and packages, and its arguments or new ones."""

from __future__ import annotations

import json

from ...module_utils.diagnosis import status
from ...module_utils.protocol.job import Job
from .. import home
from ..backends.factory import Attached, attach, backend_for
from ..launch import plan, sweeps
from ..launch.sequence import Launch
from ..model import metrics
from ..model.errors import PodplayError
from ..model.run import Run
from ..model.settings import Settings
from ..model.target import Result, Target
from ..output import report, tables
from ..source import project
from ..store import history


def recall(launch: Launch) -> Result:
    with attach(launch.target, launch.store, any_pod=True) as attached:
        target, place = attached.target, attached.backend.place()
        run = attached.run if target.settings.run or attached.run.damaged else _of_this_project(attached)
        trials = _trials(attached._replace(run=run))
    earlier = run.job.copy()
    earlier.pop("trial", None)
    if run.damaged:
        raise PodplayError(f"The job.json of the run {run.id} cannot be read, so it cannot be repeated.")
    if earlier["platform"] != place.platform:
        raise PodplayError(f"The run {run.id} has packages for {earlier['platform']} workers. Use `podplay run`.")
    job: Job = _with_flags({**earlier, **plan.identity(place, target.settings)}, target.settings)
    job["labels"] = {**earlier["labels"], **job["labels"]}
    if target.settings.rerun_args is None:
        job["name"] = job["name"] or earlier["name"]
    else:  # another experiment, which does not take the name over
        job = _with_new_arguments(job, target)
    target.secrets(job)
    if trials:
        job["queue"], trials = (
            True,
            trials if target.settings.rerun_args is None else [status.arguments_of(job["entry"])],
        )
    launch.store.fetch_code(earlier)
    launch.progress.plan = plan.Plan(job, trials=trials)
    if target is not launch.target:  # the run has chosen the pod, which later steps learn from the open connections
        launch.target, launch.backend = target, backend_for(target, launch.store)
        launch.workers()
    called = f" ({earlier['name']})" if earlier["name"] else ""
    line = status.command_line(job["entry"]["name"], status.arguments_of(job["entry"]))
    if trials:
        count = f"{len(trials)} trial{'s' if len(trials) > 1 else ''}"
        report.say(f"Repeating {count} of the sweep {run.whole_id}{called}, of {tables.project(job['code'])}.")
    else:
        report.say(f"Repeating the run {run.id}{called}, of {tables.project(job['code'])}: {line}")
    return {"changed": False}


def _trials(attached: Attached) -> list[list[str]]:
    """Returns each trial's arguments if a sweep is repeated, and otherwise an empty list."""
    run, settings = attached.run, attached.target.settings
    if not sweeps.is_meant(attached):
        if settings.failed:
            raise PodplayError(f"{settings.called('failed')} is for a sweep, and {run.id} is one run. Drop it.")
        # One that had a single task of the pod is a sweep of one again.
        return [status.arguments_of(run.job["entry"])] if "trial" in run.job and run.job["trial"]["shares"] else []
    if settings.rerun_args is not None:
        raise PodplayError(f"A sweep's trials have their own arguments. Name one of them, such as {run.id}.")
    chosen = sweeps.trials(attached) if run.job["pod"] == attached.backend.place().name else _elsewhere(attached)
    if settings.failed:
        chosen = [each for each in chosen if each.status()["state"] != "succeeded" and not each.is_live()]
    if not chosen:
        raise PodplayError(f"No trial of the sweep {run.whole_id} has failed.")
    return [status.arguments_of(each.job["entry"]) for each in chosen]


def _elsewhere(attached: Attached) -> list[Run]:
    """Returns the trials of a sweep that ran on another pod, as the store has them."""
    store, sweep = attached.store, attached.run.whole_id
    known = (history.one(store, name) for name in sorted(store.runs()) if name.startswith(f"{sweep}-"))
    return [Run(job, told=status) for job, status in known]


def _of_this_project(attached: Attached) -> Run:
    """Returns the user's latest run of this project, or else, with a warning, their latest of any project."""
    is_here = project.matcher(attached.target.settings.repo)
    if not is_here or is_here(attached.run.job["code"]):
        return attached.run
    for run in attached.backend.history().runs:
        if run.job["owner"] == home.owner() and is_here(run.job["code"]):
            return run
    report.warn(
        f"You have no run of this project on {attached.run.job['pod']}, so your latest run of any project is repeated."
    )
    return attached.run


def _with_flags(job: Job, settings: Settings) -> Job:
    """Adds the command's flags to what the earlier run had."""
    if settings.expand:
        kept = status.arguments_of(job["entry"]) if settings.rerun_args is None else []
        plan.check_placeholders([*kept, *job["env"].values()], expand=True)
        job = {**job, "expand": True}
    if settings.output:
        job = {**job, "output": list(dict.fromkeys([*job["output"], *map(plan.output_path, settings.output)]))}
    job = {**job, "discard": [*job["discard"], *settings.discard]}
    job["metrics"] = metrics.goals(settings.metric) or job["metrics"]
    job["stop_on_nan"] |= settings.stop_on_nan
    return {**job, "compile_cache": 0} if settings.no_compile_cache else job


def _with_new_arguments(job: Job, target: Target) -> Job:
    gathered = target.secrets()
    args = target.settings.but(gathered.settings).rerun_args or []
    plan.check_text(target.settings.rerun_args or [], {})
    plan.warn_of_credentials(target.settings.but({"script_args": args, "command": None}), {}, gathered)
    plan.check_placeholders(args, job["expand"])
    entry = status.with_arguments(job["entry"], args)
    recorded = json.dumps([entry, job["packages"], job["image"]])
    markers = {*job["withheld"], *gathered.secrets["texts"]}
    return {**job, "entry": entry, "withheld": sorted(marker for marker in markers if marker in recorded)}
