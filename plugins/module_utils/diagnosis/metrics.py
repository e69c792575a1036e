"""Joins what the workers and the attempts of a run have seen of its metrics, and puts that in words. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from . import text

if TYPE_CHECKING:
    from ..protocol.metrics import Metric, NotFinite
    from ..protocol.record import Record

    Point = tuple[int, float]

MOST_POINTS = 48


def best_of(goal: str, points: Iterable[Point]) -> Point | None:
    return (max if goal == "max" else min)(points, key=lambda point: point[1], default=None)


def halved(goal: str, curve: Sequence[Point]) -> list[Point]:
    return [point for at in range(0, len(curve), 2) if (point := best_of(goal, curve[at : at + 2]))]


def furthest(seen: Sequence[Metric]) -> Metric:
    """Returns the metric of the worker or source that has come furthest, so that a value which all workers print counts once."""
    chosen = max(seen, key=lambda each: (each["step"] is not None, each["end"], -each["worker"]))
    return {**chosen, "nan": chosen["nan"] or next((each["nan"] for each in seen if each["nan"]), None)}


def _after(earlier: Metric, later: Metric) -> Metric:
    """Returns a metric over two attempts. The steps that the later one has redone replace the old ones."""
    has_steps = later["step"] is not None
    shift, goal = 0 if has_steps else earlier["end"], later["goal"]
    kept = [(x, value) for x, value in earlier["curve"] if x < later["first"] + shift]
    curve = kept + [(x + shift, value) for x, value in later["curve"]]
    best, nan = best_of(goal, curve), earlier["nan"]
    return {
        **later,
        "best": best[1] if best else None,
        "best_step": best[0] if best and has_steps else None,
        "nan": nan if nan and nan["step"] is not None and nan["step"] < later["first"] else later["nan"],
        "first": min(earlier["first"], later["first"] + shift),
        "end": later["end"] + shift,
        "curve": halved(goal, curve) if len(curve) > MOST_POINTS else curve,
    }


def joined(earlier: Mapping[str, Metric], records: Iterable[Record]) -> dict[str, Metric]:
    seen: dict[str, list[Metric]] = {}
    for record in records:
        for name, metric in record.get("metrics", {}).items():
            seen.setdefault(name, []).append(metric)
    now = {name: furthest(each) for name, each in seen.items()}
    return {**earlier, **{name: _after(earlier[name], each) if name in earlier else each for name, each in now.items()}}


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}"


def last_value(metric: Metric) -> str:
    return number(metric["last"]) if metric["last"] is not None or not metric["nan"] else metric["nan"]["value"]


def _at(step: int | None) -> str:
    return "" if step is None else f" at step {step:,}"


def not_finite(name: str, nan: NotFinite) -> str:
    return f"The metric {name} became {'NaN' if nan['value'] == 'nan' else 'infinite'}{_at(nan['step'])}."


def line(name: str, metric: Metric) -> str:
    is_last_best = metric["best"] in (None, metric["last"])
    best = "" if is_last_best else f" (best {number(metric['best'])}{_at(metric['best_step'])})"
    step = metric["nan"]["step"] if metric["last"] is None and metric["nan"] else metric["step"]
    return text.harmless(f"{name}: {last_value(metric)}{_at(step)}{best}")


def missing(names: Sequence[str], records: Iterable[Record]) -> str:
    """Returns the warning about named metrics that no worker has seen."""
    others = list(dict.fromkeys(name for record in records for name in record.get("other_metrics", [])))
    hint = (
        f"These metrics did appear: {', '.join(others)}."
        if others
        else "No other metric has appeared either. Print a line like `step 10 loss 0.3`."
    )
    return text.harmless(f"No value of {' or '.join(names)} has appeared in the logs or the event files. {hint}")
