"""The workers of a pod that has just booted find each other through the store.

Worker 0 calls, and each answers with the call's id, so that nothing from an earlier boot is taken for an answer. An
answer holds the daemons' tokens. So it travels over the pod's own network, and the store gets only its checksum.
"""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict, TypeVar, cast

from ..diagnosis import text
from ..store.interface import read_json, write_json
from ..system import backoff, network, pools
from ..system.files import WorkerError
from ..system.link import Link
from . import checksums
from .state_store import StateStore

if TYPE_CHECKING:
    from ..protocol.submit import Endpoint, Restart

T = TypeVar("T")
_LONGEST_PAUSE = 3.0
_CONNECT_TIMEOUT = 5.0
_LONGEST_ANSWER = 1 << 20


class Answer(TypedDict):
    nonce: str
    instance: str
    busy: bool  # somebody else has begun to use it
    daemons: dict[str, Endpoint]  # by the launch's id


class Plan(TypedDict):
    nodes: dict[str, str]  # what tells this pod from the last
    runs: list[tuple[str, list[tuple[str, Restart]]]]  # by launch, each with its next attempt, as they are to queue


class Rendezvous:
    def __init__(self, state_store: StateStore, worker: int, count: int, timeout: float) -> None:
        self._state_store, self._worker, self._count = state_store, worker, count
        self._deadline = time.monotonic() + timeout
        self.nonce = self._call = os.urandom(8).hex()

    def _name(self, *parts: str) -> str:
        return self._state_store.name("meeting", *parts)

    def _require_time(self, awaited: str) -> None:
        if time.monotonic() > self._deadline:
            raise WorkerError(f"No answer came from {awaited} within podplay_unattended_patience.")

    def _until(self, look: Callable[[], T | None], awaited: Callable[[], str]) -> T:
        pauses = backoff.pauses(0.1, _LONGEST_PAUSE, 1.3)
        while (found := look()) is None:
            self._require_time(awaited())
            time.sleep(next(pauses))
        return found

    def _await_all_done(self) -> None:
        missing = set(range(1, self._count))

        def look() -> bool | None:
            missing.difference_update(map(int, self._state_store.objects.list(self._name(self._call, "done", ""))))
            return None if missing else True

        self._until(look, lambda: text.workers(missing))

    def _admit(self, listener: socket.socket, callers: dict[int, tuple[Link, Answer]]) -> None:
        """Takes one connection, and keeps it if the store has the checksum of the answer that it brings."""
        with contextlib.suppress(OSError):
            link = Link(listener.accept()[0])
            message = link.receive(_CONNECT_TIMEOUT, _LONGEST_ANSWER)
            if message and (worker := message.get("worker", 0)) in range(1, self._count):
                stored = self._state_store.objects.read(self._name(self._call, "here", str(worker)))
                if stored and stored.data.decode(errors="replace") == checksums.digest(message.get("answer")):
                    callers[worker] = link, message["answer"]
                    return
            link.close()

    def call(self, own: Answer, address: str, port: int) -> list[Answer]:
        """Gathers every worker's answer, and gives each the whole list. `port` is one that a firewall leaves open."""
        callers: dict[int, tuple[Link, Answer]] = {}
        with network.listening(address, network.ports_from(port)) as listener:
            listener.settimeout(_LONGEST_PAUSE)
            call = {"id": self._call, "address": address, "port": listener.getsockname()[1]}
            write_json(self._state_store.objects, self._name("call"), call)
            while missing := set(range(1, self._count)) - callers.keys():
                self._require_time(text.workers(missing))
                self._admit(listener, callers)
        answers = [own, *(callers[number][1] for number in sorted(callers))]
        for link, _ in callers.values():
            link.send({"answers": answers})
            link.close()
        return answers

    def announce(self, plan: Plan) -> None:
        """Publishes the plan, and returns once all workers have followed it."""
        write_json(self._state_store.objects, self._name(self._call, "plan"), plan)
        self._await_all_done()

    def clean_up(self) -> None:
        """Deletes the objects of this rendezvous, and those that earlier ones have left."""
        objects = self._state_store.objects
        pools.each(objects.delete, [self._name(name) for name in objects.list(self._name(""))], 16)

    def answer(self, own: Answer) -> tuple[list[Answer], Plan]:
        """Answers worker 0's call. Returns everybody's answers, and the plan that it has made of them."""
        objects = self._state_store.objects

        def exchange() -> list[Answer] | None:
            if not (call := read_json(objects, self._name("call"))):
                return None
            if call["id"] != self._call:
                self._call = call["id"]
                objects.write(self._name(self._call, "here", str(self._worker)), checksums.digest(own).encode())
            with (
                contextlib.suppress(OSError),
                socket.create_connection((call["address"], call["port"]), _CONNECT_TIMEOUT) as sock,
            ):
                link = Link(sock)
                link.send({"worker": self._worker, "answer": own})
                reply = link.receive(max(1.0, self._deadline - time.monotonic()))
                return cast("list[Answer] | None", (reply or {}).get("answers"))
            return None

        answers = self._until(exchange, lambda: "worker 0")
        plan = self._until(lambda: read_json(objects, self._name(self._call, "plan")), lambda: "worker 0")
        return answers, cast(Plan, plan)

    def done(self) -> None:
        self._state_store.objects.write(self._name(self._call, "done", str(self._worker)), b"")
