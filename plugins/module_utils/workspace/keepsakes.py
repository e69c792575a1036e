"""What is kept of an attempt beside its logs, be it collected or sent to a store."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

from ..protocol.states import LIVE_STATES
from ..system import files, sending
from . import flights, outputs
from .attempts import Attempt

if TYPE_CHECKING:
    from ..protocol.record import Record

_OWN = ("job.json", "record.json", "profiles", "output")


def began(record: Record) -> float:
    """While it was queued, the worker was other runs'."""
    return record.get("turn", record["created"])


def tops(attempt: Attempt, driver_logs: str | None, with_flights: bool = False) -> list[tuple[str, str, float]]:
    """Each path with its name, and the time after which a change to it is not this attempt's.

    The flight recorders of an attempt that has ended always come.
    """
    found = [(attempt.path(name), name, math.inf) for name in _OWN if not sending.is_empty_folder(attempt.path(name))]
    record = attempt.record()
    if record and (with_flights or record["state"] not in LIVE_STATES):
        found += [(attempt.path(name), name, math.inf) for name in flights.transcripts(attempt, record)]
    if record and record["tasks"] and driver_logs:
        for name in files.names_in(driver_logs):
            path = os.path.join(driver_logs, name)
            usable = os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK)
            if usable and began(record) - 1 <= os.path.getmtime(path) <= record.get("ended", math.inf) + 1:
                found.append((path, f"tpu_logs/{name}", math.inf))
    named, ended = outputs.named(attempt)
    return found + [(path, f"workdir/{name}", ended) for path, name in named]
