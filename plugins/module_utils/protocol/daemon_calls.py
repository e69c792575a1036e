"""All that a daemon can be asked by another. A call names a step of a submission, and carries nothing to execute."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Generic

from .calls import Answer, Request
from .shapes import NUMBER, fits
from .states import STOP_SHAPE

if TYPE_CHECKING:
    from . import answers, requests, submit


class DaemonCall(Generic[Request, Answer]):
    """A call's name and types, with the shapes that its request and its answer must have."""

    def __init__(self, name: str, request: object, answer: object = None) -> None:
        self.name, self.request, self.answer = name, request, answer
        BY_NAME[name] = self

    def __call__(self, args: Request) -> Question[Answer]:
        return Question(self, args)


class Question(Generic[Answer]):
    """A call with its arguments."""

    def __init__(self, call: DaemonCall[Any, Answer], args: object) -> None:
        self.call, self.args = call, args


def _is_run(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w.-]*", name))  # it names a folder


def _each(shape: object) -> object:
    """Returns the shape of a dict whose values all have this shape."""
    return lambda value: isinstance(value, dict) and fits(list(value.values()), [shape])


BY_NAME: dict[str, DaemonCall[Any, Any]] = {}
RESTART = {"attempt": int, "restarted": int, "created": NUMBER, "earlier": [{"lasted": NUMBER, "restarted": bool}]}
_OF_RUN = {"run": _is_run}
_PREPARE = {**_OF_RUN, "task": (int, None), "coordinator": ([(str, int)], None)}
_VERDICT = {"state": str, "cause": (dict, None), "ended": (NUMBER, None)}
_CLOSE = {
    **_OF_RUN,
    "stop": (STOP_SHAPE, None),
    "why": (str, None),
    "given_to": (int, None),
    "verdict": (_VERDICT, None),
}
_CHECKED = {
    "resolution": (str, None),
    "installed": [str],
    "chips": (dict, None),
    "coordinator": _PREPARE["coordinator"],
}
_RECORD = {"worker": int, "state": str, "stop": (STOP_SHAPE, None), "tasks": [dict]}
_FOUND = {**_OF_RUN, "attempt": int, "job": (dict, None), "record": (_RECORD, None)}

# The steps of an attempt, in their order.
BEGIN: DaemonCall[submit.Begin, bool] = DaemonCall("begin", {**_OF_RUN, "restart": RESTART}, bool)  # has the claim
INSTALL: DaemonCall[requests.OfRun, list[int]] = DaemonCall("install", _OF_RUN, [int])  # its tasks, if it has the claim
PREFLIGHT: DaemonCall[requests.OfRun, answers.PreflightResult] = DaemonCall("preflight", _OF_RUN, _CHECKED)
PREPARE: DaemonCall[submit.Prepare, bool] = DaemonCall("prepare", _PREPARE, bool)  # whether it reached worker 0
GO: DaemonCall[submit.Go, None] = DaemonCall("go", {**_OF_RUN, "attempt": int, "linked": bool})
AWAIT_END: DaemonCall[submit.AwaitEnd, answers.FoundRun | None] = DaemonCall(
    "await_end", {**_OF_RUN, "attempt": (int, None)}, (_FOUND, None)
)
CLOSE: DaemonCall[list[submit.Close], None] = DaemonCall("close", [_CLOSE])

# To worker 0. The connection of an ATTACH goes on as the link between two supervisors.
ATTACH: DaemonCall[submit.Attach, None] = DaemonCall("attach", {**_OF_RUN, "worker": int})
OUTCOMES: DaemonCall[dict[str, list[str]], dict[str, submit.Outcome]] = DaemonCall(
    "outcomes", _each([_is_run]), _each({"has_turn": bool, "closed": [_CLOSE]})
)

# From any worker to any other. The answer to PACK is the bytes of the pack that has this SHA-256, and no message.
PACK: DaemonCall[str, None] = DaemonCall("pack", str)
OWES_NOTICE: DaemonCall[submit.OwesNotice, bool] = DaemonCall("owes_notice", {"sent": bool}, bool)
RECORDS: DaemonCall[requests.Nothing, list[answers.FoundRun]] = DaemonCall("records", {}, [_FOUND])
