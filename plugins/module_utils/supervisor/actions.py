"""What a supervisor can decide to do."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Union

if TYPE_CHECKING:
    from typing import TypedDict

    from ..protocol import record
    from ..protocol.flight import Hang
    from ..protocol.messages import PeerMessage

    class Change(TypedDict, total=False):
        """The keys of a record that are decided here."""

        state: str
        started: float
        linked: bool
        stop: record.Stop | None
        shutdown: int | None
        ended: float
        hang: Hang | None
        hung: float


class Start(NamedTuple):
    tasks: list[int]


class DumpStacks(NamedTuple):
    tasks: list[int]


class Look(NamedTuple):
    """At the tasks' flight recorders. What they say comes back as Seen."""


class Condemn(NamedTuple):
    """Notes why an independent task is being ended."""

    task: int
    hang: Hang


class Signal(NamedTuple):
    """TERM, or KILL."""

    tasks: list[int]
    kill: bool


class Dismiss(NamedTuple):
    """Lets the TERM that deaf tasks have had take effect."""

    tasks: list[int]


class Sweep(NamedTuple):
    """TERM, or KILL, for what the tasks left running."""

    kill: bool


class Send(NamedTuple):
    """To every worker that this one has a link with."""

    message: PeerMessage


class Unlink(NamedTuple):
    """From one worker, or with None from all."""

    worker: int | None


class Note(NamedTuple):
    """Into the record."""

    fields: Change


Action = Union[Start, DumpStacks, Look, Condemn, Signal, Dismiss, Sweep, Send, Unlink, Note]
