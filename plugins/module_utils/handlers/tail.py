"""Streams a run's logs and record to the controller."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING

from ..protocol import wire
from ..protocol.metrics import EVENT_FILE
from ..protocol.states import LIVE_STATES
from ..supervisor import liveness
from ..system import file_stream, files
from ..workspace.attempts import Attempt
from . import stop_run

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .context import Context, Emit


_POLL = 0.1
_FILES_EVERY = 5.0
_LARGEST, _LARGEST_EVENT_FILE, _MOST_FILES = 1 << 20, 100 << 20, 200


class _GrowingFiles:
    """Sends the small files and the event files of a live run's output, with a twentieth of the time at most."""

    def __init__(self, attempt: Attempt, known: dict[str, list[int]], emit: Emit[answers.TailPart]) -> None:
        self._attempt, self._known, self._emit = attempt, known, emit
        self._sent: set[str] = set()
        self._due = time.monotonic() + _FILES_EVERY

    def send(self, is_last: bool) -> None:
        if not (self._sent if is_last else time.monotonic() > self._due):
            return
        from ..workspace import outputs, trees

        began = time.monotonic()
        listed = {**dict(trees.walk([(self._attempt.output, "output")])), **outputs.listing(self._attempt)[0]}
        for name in self._sent - listed.keys():  # as of a checkpoint that has been replaced
            self._emit({"file": {"kind": "gone", "name": name}}, b"")
        self._sent &= listed.keys()
        small = [
            (EVENT_FILE not in name, name, path, [found[0], found[1] // 1000])
            for name, (path, found) in listed.items()
            if found and found[0] <= (_LARGEST_EVENT_FILE if EVENT_FILE in name else _LARGEST)
            if not (is_last or name.startswith("tpu_logs/"))
        ]
        for _, name, path, signature in sorted(small)[:_MOST_FILES]:
            with contextlib.suppress(files.WorkerError):  # the collection says what cannot be read
                file_stream.send_each(lambda part, data: self._emit({"file": part}, data), [(path, name)], self._known)
            self._known[name] = signature
            self._sent.add(name)
        self._due = began + max(_FILES_EVERY, 20 * (time.monotonic() - began))


def stream(context: Context, request: requests.Tail, emit: Emit[answers.TailPart]) -> answers.TailEnd | None:
    """Emits each log from its offset on, and if it follows, the record whenever it changes. Returns the last record."""
    attempt = Attempt(context.root, request["run"], request["attempt"])
    offsets, last, only = request["offsets"], request["last"], request["only"]
    if request["on_disconnect"]:
        stop_run.tie(context, attempt, request["on_disconnect"])
    sent, growing = None, None if request["files"] is None else _GrowingFiles(attempt, request["files"], emit)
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
        is_last = not request["follow"] or not (record["state"] in LIVE_STATES if record else attempt.alive())
        if growing and (is_last or (record and record["state"] == "running")):
            growing.send(is_last)
        if is_last:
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
