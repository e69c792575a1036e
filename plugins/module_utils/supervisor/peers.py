"""The links between a run's supervisors: a star with worker 0 in the middle. The daemons make them, and hand them over."""

from __future__ import annotations

import selectors
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, cast

from ..protocol.shapes import NUMBER, fits
from ..protocol.states import STOP_SHAPE
from ..system.link import Link

if TYPE_CHECKING:
    from ..protocol.messages import PeerMessage

_SHAPES = {"stop": {**STOP_SHAPE, "grace": NUMBER}, "beat": NUMBER, "seen": dict, "hung": dict, "nan": str}


def is_sound(message: Mapping[str, object]) -> bool:
    """Returns whether a message from another supervisor, or on the control FIFO, is well formed."""
    return all(fits(message[key], shape) for key, shape in _SHAPES.items() if key in message)


class Peers:
    """Calls `deliver(worker, message)` for each message, and with None when a worker is gone."""

    def __init__(self, selector: selectors.BaseSelector, deliver: Callable[[int, PeerMessage | None], None]) -> None:
        self._selector, self._deliver = selector, deliver
        self._links: dict[int, Link] = {}

    def add(self, worker: int, link: Link) -> None:
        self.unlink(worker)
        link.connection.setblocking(False)
        self._links[worker] = link
        self._selector.register(link, selectors.EVENT_READ, lambda: self._read(worker, link))

    def send(self, message: PeerMessage) -> None:
        for link in self._links.values():
            link.send(message)

    def unlink(self, worker: int | None) -> None:
        """Closes the link to a worker, or with None to all."""
        for number in [number for number in self._links if worker in (None, number)]:
            self._selector.unregister(link := self._links.pop(number))
            link.close()

    def _read(self, worker: int, link: Link) -> None:
        for message in link.read():
            if is_sound(message):
                self._deliver(worker, cast("PeerMessage", message))
        if not link.open and self._links.get(worker) is link:
            self.unlink(worker)
            self._deliver(worker, None)
