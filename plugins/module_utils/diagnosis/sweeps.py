"""Derives a sweep's status from those of its trials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..protocol.metrics import Metric
from ..protocol.states import LIVE_STATES
from . import metrics, text
from .status import Status, SweepStatus, differing_arguments, distinct


def tally(trials: Sequence[Status]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(each["state"] for each in trials).most_common())


def _state(states: set[str]) -> str:
    if states & set(LIVE_STATES):
        return "queued" if states == {"queued"} else "running"
    return next((state for state in ("failed", "preempted", "lost", "cancelled") if state in states), "succeeded")


def main_metric(trial: Status) -> Metric | None:
    return trial.get("metrics", {}).get(trial.get("main_metric", ""))


def _score(trial: Status) -> float | None:
    """Returns a trial's best value, negated if higher is better. One that has failed or met a NaN has no score."""
    metric = main_metric(trial)
    has_nan = any(each["nan"] for each in trial.get("metrics", {}).values())
    if not metric or metric["best"] is None or has_nan or trial["state"] == "failed":
        return None
    return -metric["best"] if metric["goal"] == "max" else metric["best"]


def ranked(trials: Sequence[Status]) -> list[Status]:
    """Returns the trials with the best first, and those that have no score last."""
    return sorted(trials, key=lambda trial: (_score(trial) is None, _score(trial) or 0.0))


def best(trials: Sequence[Status]) -> Status | None:
    return next((trial for trial in ranked(trials) if _score(trial) is not None), None)


def about_the_best(trials: Sequence[Status]) -> str:
    if not ((trial := best(trials)) and (metric := main_metric(trial))):
        return ""
    args = differing_arguments([each["args"] for each in trials])[trials.index(trial)]
    result = f"{trial['main_metric']} {metrics.number(metric['best'])}"
    so_far = " so far" if any(each["state"] in LIVE_STATES for each in trials) else ""
    return text.harmless(
        f"The best trial{so_far} is {trial['run']}, with {result}" + (f": {args[:300]}" if args else ".")
    )


def status(trials: Sequence[Status]) -> SweepStatus:
    first, state = trials[0], _state({each["state"] for each in trials})
    whole: SweepStatus = {
        "run": first["sweep"],
        "sweep": first["sweep"],
        "state": state,
        "commit": first["commit"],
        "pod": first["pod"],
        "owner": first["owner"],
        "entry": first["entry"],
        "name": first["name"],
        "created": min(each["created"] for each in trials),
        "ended": None if state in LIVE_STATES else max(each["ended"] or 0 for each in trials) or None,
        "cause": next((each["cause"] for each in trials if each["state"] == state), None),
        "trials": list(trials),
        "best": trial["run"] if (trial := best(trials)) else None,
    }
    if undelivered := distinct(notice for each in trials for notice in each.get("undelivered", [])):
        whole["undelivered"] = undelivered
    return whole
