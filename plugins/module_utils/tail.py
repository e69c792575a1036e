"""Streams a run's logs and record to the controller."""

from __future__ import annotations

import os

from . import evidence, runs
from .agent import Agent
from .protocol import wire
from .protocol.states import LIVE_STATES
from .protocol.wire import Json
from .records import Attempt
from .system import files

_POLL = 0.1


def start_of_last_lines(path: str, count: int) -> int:
    """The offset at which a file's last `count` lines begin."""
    with open(path, "rb") as file:
        position = size = file.seek(0, os.SEEK_END)
        if count == 0:
            return size
        while position:
            start = max(0, position - wire.CHUNK)
            file.seek(start)
            block = file.read(min(position, size - 1) - start)  # the file's last newline starts no line
            at = len(block)
            while (at := block.rfind(b"\n", 0, at)) >= 0:
                count -= 1
                if count == 0:
                    return start + at + 1
            position = start
    return 0


def stream(
    agent: Agent,
    run: str,
    attempt: int,
    offsets: dict[str, int],
    last: int | None,
    follow: bool,
    only: list[str] | None,
) -> Json | None:
    """Emits each log from its offset on, and the record whenever it changes. Returns the last record."""
    place = Attempt(agent.root, run, attempt)
    sent = None
    while True:
        record = runs.current_record(place)
        if record != sent:
            agent.emit({"record": record})
            sent = record
        for name in files.names_in(place.folder):
            if name.startswith("worker-") and (only is None or name in only):
                if name not in offsets:
                    offsets[name] = 0 if last is None else start_of_last_lines(place.path(name), last)
                    agent.emit({"log": name, "offset": offsets[name]})
                if not _send_news(agent, place, name, offsets):
                    return None
        if not follow or not (record["state"] in LIVE_STATES if record else place.alive()):
            return {"record": evidence.with_evidence(place, record)}
        if agent.interrupted(_POLL):
            return None


def _send_news(agent: Agent, place: Attempt, name: str, offsets: dict[str, int]) -> bool:
    size = os.path.getsize(place.path(name))
    if size > offsets[name]:
        with open(place.path(name), "rb") as file:
            file.seek(offsets[name])
            while chunk := file.read(min(wire.CHUNK, size - offsets[name])):
                agent.emit({"log": name, "offset": offsets[name]}, chunk)
                offsets[name] += len(chunk)
                if agent.interrupted(0):
                    return False
    return True
