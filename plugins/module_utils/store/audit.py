"""The audit trail in a store: who made, drained, cancelled and deleted what. Each event is an object that is written once."""

from __future__ import annotations

import os
import time
from collections.abc import Container
from typing import TYPE_CHECKING, Literal, TypedDict, cast

from ..protocol.job import POD_FACTS_SHAPE
from ..protocol.shapes import NUMBER, fits
from ..system import pools
from . import layout
from .interface import ObjectStore, read_json

if TYPE_CHECKING:
    from ..protocol.job import PodFacts

Action = Literal["made", "deleted", "drained", "undrained", "cancelled"]
_TEXT = (str, None)
_SHAPE = {
    "time": lambda when: fits(when, NUMBER) and 0 < when < 1e10,
    **dict.fromkeys(("action", "by", "pod"), str),
    **dict.fromkeys(("run", "owner", "reason", "state"), _TEXT),
    "facts": (POD_FACTS_SHAPE, None),
}


class Details(TypedDict, total=False):
    run: str
    owner: str  # of that run
    reason: str
    facts: PodFacts  # of a pod that is made or deleted
    state: str  # of a pod that is deleted


class Event(Details):
    time: float
    action: Action
    by: str
    pod: str


def new(action: Action, by: str, pod: str, details: Details) -> tuple[str, Event]:
    """Returns an event of this moment, and the name of its object."""
    event: Event = {"time": time.time(), "action": action, "by": by, "pod": pod, **details}
    return f"{layout.AUDIT}{layout.first_id(event['time'])}-{os.urandom(4).hex()}.{action}.json", event


def since(objects: ObjectStore, when: float, actions: Container[str] | None = None) -> dict[str, Event]:
    """Returns the valid events from a time on, by name. Only those of the given actions are read."""
    listed = objects.list(layout.AUDIT, deep=False, start=layout.first_id(when))
    names = [name for name in listed if actions is None or name.removesuffix(".json").rpartition(".")[2] in actions]
    found = pools.each(lambda name: read_json(objects, layout.AUDIT + name), names, 32)
    return {name: cast(Event, event) for name, event in found.items() if fits(event, _SHAPE)}
