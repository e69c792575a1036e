"""Sends a run's record, output and flight recorders, and the driver logs that were written during it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..system import sending
from ..workspace import keepsakes, outputs
from ..workspace.attempts import Attempt

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Emit, Visit


def send(visit: Visit, request: requests.Collect, emit: Emit[answers.FilePart]) -> answers.Untimely:
    place = Attempt(visit.root, request["run"], request["attempt"])
    record, tops = place.record(), keepsakes.tops(place, visit.config["driver_logs"], with_flights=True)
    named, ended = outputs.named(place)
    untimely = outputs.untimely(named, keepsakes.began(record) if record else 0, ended)
    until = {name: until for _, name, until in tops}
    sending.send(emit, [(path, name) for path, name, _ in tops], request["known"], until=until)
    return untimely
