"""Reads one task's flight recorder for the supervisor, and asks for its stack when it has fallen silent."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

from ..boot import _podplay_flight as flight
from ..boot import _podplay_whereabouts as whereabouts
from ..system import procs
from ..workspace import flights

if TYPE_CHECKING:
    from ..protocol.flight import Sighting
    from ..workspace.attempts import Attempt

_SILENCE = 10.0


class Lookout:
    def __init__(self, attempt: Attempt, task: int, hang_timeout: float | None, contained: bool) -> None:
        self._attempt, self._task, self._contained = attempt, task, contained
        self._path = flights.path(attempt, task)
        self._patience = min(_SILENCE, (hang_timeout or 3 * _SILENCE) / 3)
        self._sign: object = None
        self._sign_at = 0.0
        self._asked = False

    def look(self, now: float, running: bool) -> Sighting | None:
        if not (found := flights.sighting(self._attempt, self._task)):
            return None
        seen, said = found
        if not (running and flight.is_in_use(self._path)):
            return {**seen, "doing": "ended", "waiting": False, "entering": None}
        if (sign := (said["seen"], seen["active"])) != self._sign:
            self._sign, self._sign_at, self._asked = sign, now, False
        if seen["doing"] or seen["blind"] or now - self._sign_at <= self._patience:
            return seen
        # Its recorder's thread does not get the GIL, so what that said last is out of date.
        stack = self._stack(said)
        return {
            **seen,
            "doing": "saving" if whereabouts.is_saving(stack) else None,
            "waiting": whereabouts.is_in_jax(stack),
            "entering": None,
            "where": whereabouts.place(stack),
        }

    def _stack(self, said: dict[str, Any]) -> list[tuple[str, int, str]]:
        """Empty until the answer has come. In a container, a signal could not be aimed at our own thread."""
        if self._contained or not (said["signal"] and said["watcher"]):
            return []
        with contextlib.suppress(OSError):
            if self._asked:
                with open(self._path + ".stack", errors="replace") as file:
                    return whereabouts.dumped(file.read(1 << 20), said["thread"])
            self._asked = True
            os.truncate(self._path + ".stack", 0)
            if said["pid"] in procs.descendants() and os.path.exists(f"/proc/{said['pid']}/task/{said['watcher']}"):
                os.kill(said["watcher"], said["signal"])  # to that thread, so that no call of the script's is cut short
        return []
