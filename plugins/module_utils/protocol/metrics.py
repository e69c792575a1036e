"""What a record and a status say of a metric, such as the loss. JSON has no NaN, so a value that is not finite is None."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from .shapes import NUMBER, fits

if TYPE_CHECKING:
    from typing import NotRequired

DEFAULT = {"loss": "min"}  # for a run that names none
FOLDER = (
    "metrics"  # in an attempt's folder. Each file in it has pairs of float64, a step and a value, with rising steps
)
EVENT_FILE = "tfevents"  # by this in its name TensorBoard knows one


class NotFinite(TypedDict):
    value: str  # nan, inf or -inf
    step: int | None


class Metric(TypedDict):
    goal: str  # min or max
    last: float | None
    best: float | None
    step: int | None  # of the last value. None: the job prints none, so its values are counted from 1
    best_step: int | None
    nan: NotFinite | None  # the first value that was not finite
    first: int  # the step or the count of its first value
    end: int  # and of its last
    curve: list[tuple[int, float]]  # the best value of each of a few dozen stretches
    epochs: NotRequired[tuple[int, int] | None]  # if steps begin anew in each: the first epoch, and the steps of one
    # Where all the values of its latest attempt are.
    attempt: int
    worker: int
    file: str


_SHAPE = {
    "goal": str,
    **dict.fromkeys(("last", "best"), (NUMBER, None)),
    **dict.fromkeys(("step", "best_step"), (int, None)),
    **dict.fromkeys(("first", "end", "attempt", "worker"), int),
    "nan": ({"value": str, "step": (int, None)}, None),
    "curve": [lambda point: fits(point, [NUMBER]) and len(point) == 2],
    "epochs": (lambda pair: fits(pair, [int]) and len(pair) == 2, None),
    "file": lambda name: isinstance(name, str) and name.replace("-", "").isalnum(),
}


def are_metrics(value: object) -> bool:
    return value is None or (isinstance(value, dict) and fits(list(value.values()), [_SHAPE]))
