"""What a controller and the tasks of an interactive session say to each other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict

from .requests import OfAttempt

if TYPE_CHECKING:
    from .job import Code

# `attach` follows the latest cell, whoever has sent it. `skip` stands for a cell that is for other workers.
Kind = Literal["attach", "run", "skip", "reload", "complete", "inspect", "end"]


class Cell(TypedDict):
    kind: Kind
    id: str  # a task starts a cell once, however often it is asked to
    client: str
    code: str
    interrupts: int  # how often the user has pressed Ctrl-C in it
    wants_output: bool  # for `attach`: that of a cell that has already ended


class Ask(OfAttempt):
    cell: Cell
    seen: dict[str, int]  # by task: how many of the cell's events the controller has


class Event(TypedDict, total=False):
    """A piece of a cell's output."""

    stream: str  # stdout or stderr
    text: str  # of a stream, or an error's traceback
    display: dict[str, Any]  # by MIME type
    metadata: dict[str, Any]
    is_result: bool
    clear: bool  # whether to wait for more output before clearing
    error: str
    value: str
    word: str  # that `matches` complete
    matches: list[str]
    about: str


class Events(TypedDict):
    task: int
    events: list[Event]
    seen: int
    state: Literal["running", "done", "taken"]  # taken: another client has attached, and the cell was not started


class Borrow(OfAttempt):
    code: Code
