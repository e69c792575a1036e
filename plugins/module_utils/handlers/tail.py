"""Streams a run's logs and record to the controller."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..protocol import wire
from ..protocol.states import LIVE_STATES
from ..supervisor import liveness
from ..system import files
from ..workspace.attempts import Attempt
from . import stop_run

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .context import Context, Emit


_POLL = 0.1


def stream(context: Context, request: requests.Tail, emit: Emit[answers.TailPart]) -> answers.TailEnd | None:
    """Emits each log from its offset on, and if it follows, the record whenever it changes. Returns the last record."""
    attempt = Attempt(context.root, request["run"], request["attempt"])
    offsets, last, only = request["offsets"], request["last"], request["only"]
    if request["on_disconnect"]:
        stop_run.tie(context, attempt, request["on_disconnect"])
    sent = None
    while True:
        record = liveness.QueuePositions(context.claim_folder, context.config).added(liveness.current_record(attempt))
        if record != sent and request["follow"]:
            emit({"record": record}, b"")
            sent = record
        for name in files.names_in(attempt.folder):
            if name.startswith("worker-") and (only is None or name in only):
                if name not in offsets:
                    offsets[name] = 0 if last is None else files.start_of_last_lines(attempt.path(name), last)
                    emit({"log": name, "offset": offsets[name]}, b"")
                if not _send_news(context, emit, attempt, name, offsets):
                    return None
        if not request["follow"] or not (record["state"] in LIVE_STATES if record else attempt.alive()):
            return {"record": liveness.worker_status(attempt, record)}
        if context.interrupted(_POLL * (5 if record and record["state"] == "queued" else 1)):
            return None


def _send_news(
    context: Context, emit: Emit[answers.TailPart], attempt: Attempt, name: str, offsets: dict[str, int]
) -> bool:
    size = os.path.getsize(attempt.path(name))
    if size > offsets[name]:
        with open(attempt.path(name), "rb") as file:
            file.seek(offsets[name])
            while chunk := file.read(min(wire.CHUNK, size - offsets[name])):
                emit({"log": name, "offset": offsets[name]}, chunk)
                offsets[name] += len(chunk)
                if context.interrupted(0):
                    return False
    return True
