"""Lists the runs that this machine or the store remembers. It needs no pod, and asks one only about its queue."""

from __future__ import annotations

import contextlib
import math

from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.states import LIVE_STATES, STATE_AFTER
from ..backends.factory import backend_for
from ..model import metrics
from ..model.errors import Exit, PodplayError
from ..model.pod import PRACTICE_POD
from ..model.settings import Settings
from ..model.target import Runs, Target, pod_if_there
from ..output import report, tables
from ..source import project
from ..store import history
from ..store.repository import RunRepository

_STATES = ("succeeded", *dict.fromkeys(STATE_AFTER.values()), history.UNKNOWN, *LIVE_STATES)


def runs(target: Target, store: RunRepository) -> Runs:
    settings = target.settings
    states = _states(settings)
    store.use_group_vars()
    is_here = None if settings.all_projects else project.matcher(settings.repo)
    shown, is_of_others = list[history.StoredRun](), False
    for each in history.launched(store, *settings.span()):
        # A run whose end is unknown or a loss may turn out to be in another state.
        if len(shown) == settings.runs_last and not (settings.sort or states & {history.UNKNOWN, "lost"}):
            break
        if _fits(each, target, states):
            is_ours = not is_here or is_here(each.job["code"])
            shown += [each] if is_ours else []
            is_of_others |= not is_ours
    shown = history.with_live_states(store, shown)
    for pod in sorted(history.pods_with_queues(store, (each.job["run"] for each in shown))):
        now = _of_the_queue(target, store, pod)
        shown = [each._replace(status=now.get(each.job["run"], each.status)) for each in shown]
    shown = [each for each in shown if not states or each.status["state"] in {*states, *settings.runs_state}]
    shown = (_best_first(shown, settings.sort) if settings.sort else shown)[: settings.runs_last]
    statuses = [each.status for each in shown]
    projects = None if is_here else [tables.project(each.job["code"]) for each in shown]
    report.json_or_text(settings.json, statuses, tables.runs(statuses, projects))
    if not settings.json:
        if is_of_others and not shown and settings.runs_last != 0:
            report.say("No run belongs to this project. `podplay runs --all-projects` lists the others.")
        if unseen := [each for each in statuses if each["state"] == history.UNKNOWN]:
            asking = f"podplay status {unseen[0]['run']}{' --local' if unseen[0]['pod'] == PRACTICE_POD else ''}"
            who = "neither the store nor this machine has" if store.remote() else "this machine has not"
            report.say(f"The state `unknown` means that {who} seen the run end. `{asking}` asks its pod.")
    if (remote := store.remote()) and remote.failures:
        raise PodplayError(f"Runs may be missing, as {remote.address} could not be read.", Exit.UNREACHABLE)
    return {"changed": False, "runs": statuses}


def _best_first(runs: list[history.StoredRun], given: str) -> list[history.StoredRun]:
    """Sorts runs by their best values of a metric. NAME:min or NAME:max overrides the runs' own goal."""
    ((name, goal),) = metrics.goals([given]).items()
    found = {each.job["run"]: metric for each in runs if (metric := each.status.get("metrics", {}).get(name))}
    if runs and not found:
        others = sorted({other for each in runs for other in each.status.get("metrics", {})})
        raise PodplayError(f"None of these runs has the metric {name}. They have: {', '.join(others) or 'none'}.")
    sign = -1 if (goal if ":" in given or not found else next(iter(found.values()))["goal"]) == "max" else 1
    scores = {run: sign * each["best"] for run, each in found.items() if each["best"] is not None and not each["nan"]}
    return sorted(runs, key=lambda each: scores.get(each.job["run"], math.inf))


def _fits(run: history.StoredRun, target: Target, states: set[str]) -> bool:
    owner = run.job["owner"]
    return (
        (not states or run.status["state"] in states)
        and target.settings.runs_owner in (None, owner, owner.partition("@")[0])
        and target.name in (None, run.job["pod"])
    )


def on_the_pod(target: Target, store: RunRepository) -> Runs:
    """Returns the runs of a pod for the modules, as its workers and the store know them."""
    with contextlib.closing(backend_for(target, store)) as backend:
        found, problem = backend.history()
    if problem:  # a run that seems to be missing might be started twice
        raise problem
    history.note_ends(store, statuses := [run.status() for run in found])
    return {"changed": False, "runs": statuses}


def _of_the_queue(target: Target, store: RunRepository, pod: str) -> dict[str, Status]:
    """Returns the statuses of a pod's runs by id, or none unless every worker answers."""
    try:
        target = target.other(pod, afresh=bool(target.cloud and target.cloud["cached"]))
        if not (target.cluster or pod_if_there(target)):
            return {}
        with contextlib.closing(backend_for(target, store)) as backend:
            found, problem = backend.history()
        if problem:
            raise problem
    except PodplayError as error:
        report.warn(f"The queue of {pod} could not be read. {error}")
        return {}
    statuses = [run.status() for run in found if run.reached()]
    history.note_ends(store, statuses)
    return {each["run"]: each for each in statuses}


def _states(settings: Settings) -> set[str]:
    """Returns the stored states that --state selects. Any run whose end has not been seen may be live."""
    if wrong := [state for state in settings.runs_state if state not in _STATES]:
        raise PodplayError(f"{settings.called('runs_state')} takes {', '.join(_STATES)}, not {wrong[0]!r}.")
    return {history.UNKNOWN if state in LIVE_STATES else state for state in settings.runs_state}
