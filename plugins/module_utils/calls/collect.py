"""Sends a run's record, output and flight recorders, and the driver logs that were written during it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..system import files, sending
from ..workspace import flights, outputs
from ..workspace.attempts import Attempt

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Emit, Visit


def send(visit: Visit, request: requests.Collect, emit: Emit[answers.FilePart]) -> answers.Untimely:
    place = Attempt(visit.root, request["run"], request["attempt"])
    tops = [(place.path(name), name) for name in ("job.json", "record.json", "profiles", "output")]
    tops = [(path, name) for path, name in tops if not sending.is_empty_folder(path)]
    record, driver_logs = place.record(), visit.config["driver_logs"]
    tops += [(place.path(name), name) for name in (flights.transcripts(place, record) if record else [])]
    if record and driver_logs:
        for name in files.names_in(driver_logs):
            path = os.path.join(driver_logs, name)
            usable = os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK)
            if usable and record["created"] - 1 <= os.path.getmtime(path) <= record.get("ended", float("inf")) + 1:
                tops.append((path, f"tpu_logs/{name}"))
    named, ended = outputs.named(place)
    untimely = outputs.untimely(named, record["created"] if record else 0, ended)
    named = [(path, f"workdir/{name}") for path, name in named]
    sending.send(emit, tops + named, request["known"], until={name: ended for _, name in named})
    return untimely
