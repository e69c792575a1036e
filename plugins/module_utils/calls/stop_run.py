"""Stops a run, or wakes its frozen supervisor so that it can stop by itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..supervisor import frozen, stopping
from ..workspace import attempts

if TYPE_CHECKING:
    from ..protocol import requests
    from .visit import Visit


def stop(visit: Visit, request: requests.StopRun) -> bool:
    return stopping.stop_runs(visit.root, request["run"], request["reason"], request["wait"])


def wake(visit: Visit, request: requests.OfRun) -> None:
    if attempt := attempts.latest(visit.root, request["run"]):
        frozen.wake(attempt)
