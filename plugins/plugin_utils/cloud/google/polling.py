"""Waits for a change in the cloud."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Protocol

from ....module_utils.diagnosis import text
from ...model.cloud import WAITING
from ...model.errors import Exit, PodplayError
from ...output import report
from . import failures

_REMINDER = 300.0
_OUTAGE = 600.0
_LONG = 900.0  # beyond a usual creation, so it is a wait in the queue for capacity


class Operations(Protocol):
    def finished(self, operation: str) -> bool: ...


class Poller:
    """Paces a wait that may last hours, reports its state, and rides out an outage of the API."""

    def __init__(self, name: str, limit: float | None = None) -> None:
        self._name = name
        self._limit = limit
        self._began = self._reported = self._answered = time.monotonic()
        self._pause = 0.2
        self._state = self._warning = ""

    def pause(self, state: str) -> None:
        now = time.monotonic()
        waited = text.age(now - self._began)
        if state == WAITING and not self._warning:  # now, since Ctrl-C leaves no time to say it
            self._warning = (
                f"{self._name} bills once it has its VMs, whether or not you wait. "
                f"`podplay down --pod {self._name}` ends it."
            )
            report.say(self._warning)
        if self._limit is not None and now - self._began > self._limit:
            still = f"{self._name} is still {state} after {waited}. Repeat the command to keep waiting."
            raise PodplayError(f"{still}\n{self._warning}".rstrip(), Exit.NOT_STARTED)
        if state != self._state or now - self._reported > _REMINDER:
            report.say(f"{self._name} is {state}" + (f", after {waited}." if now - self._began > 10 else "."))
            self._state, self._reported = state, now
        report.send(waiting=f"{self._name} is {state} ({waited})")
        left = float("inf") if self._limit is None else self._began + self._limit - now
        time.sleep(min(self._pause, left + 0.01))
        self._pause = min(20.0 if now - self._began < _LONG else 60.0, self._pause * 1.4)

    @contextlib.contextmanager
    def asking(self) -> Iterator[None]:
        try:
            yield
            self._answered = time.monotonic()
        except failures.TransientError:
            if time.monotonic() - self._answered > _OUTAGE:
                raise
            self.pause("in an unknown state, as the API does not answer")

    def for_operation(self, api: Operations, operation: str, state: str) -> None:
        while True:
            with self.asking():
                if api.finished(operation):
                    return
                self.pause(state)
