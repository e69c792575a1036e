"""The workers of a pod that has just booted find each other through the store.

Worker 0 calls, and each answers with the call's id, so that nothing from an earlier boot is taken for an answer.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypedDict, TypeVar, cast

from ..judging import text
from ..outliving.seam import read_json, write_json
from ..system.files import Refusal
from .post import Post

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.tickets import Endpoint

T = TypeVar("T")
_LONGEST_PAUSE = 3.0


class Answer(TypedDict):
    nonce: str
    instance: str
    busy: bool  # somebody else has begun to use it
    stewards: dict[str, Endpoint]  # by order


class Plan(TypedDict):
    answers: list[Answer]
    jobs: list[tuple[str, list[Job]]]  # of each order, in the order of the queue


class Meeting:
    def __init__(self, post: Post, worker: int, count: int, patience: float) -> None:
        self._post, self._worker, self._count = post, worker, count
        self._deadline = time.monotonic() + patience
        self.nonce = self._call = os.urandom(8).hex()

    def _name(self, *parts: str) -> str:
        return self._post.name("meeting", *parts)

    def _until(self, look: Callable[[], T | None], awaited: Callable[[], str]) -> T:
        pause = 0.1
        while (found := look()) is None:
            if time.monotonic() > self._deadline:
                raise Refusal(f"No word came from {awaited()} within podplay_unattended_patience.")
            time.sleep(pause)
            pause = min(_LONGEST_PAUSE, pause * 1.3)
        return found

    def _hear_all(self, topic: str) -> None:
        missing = set(range(1, self._count))

        def look() -> bool | None:
            missing.difference_update(map(int, self._post.objects.list(self._name(self._call, topic, ""))))
            return None if missing else True

        self._until(look, lambda: text.workers(missing))

    def call(self, own: Answer) -> list[Answer]:
        objects = self._post.objects
        write_json(objects, self._name("call"), {"id": self._call})
        self._hear_all("here")
        names = [self._name(self._call, "here", str(number)) for number in range(1, self._count)]
        with ThreadPoolExecutor(16) as pool:
            return [own, *cast("list[Answer]", list(pool.map(lambda name: read_json(objects, name), names)))]

    def announce(self, plan: Plan) -> None:
        """Returns once all have followed it."""
        write_json(self._post.objects, self._name(self._call, "plan"), plan)
        self._hear_all("done")

    def adjourn(self) -> None:
        """Also clears away what earlier ones have left."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self._post.objects.delete, map(self._name, self._post.objects.list(self._name("")))))

    def answer(self, own: Answer) -> Plan:
        objects = self._post.objects

        def look() -> Plan | None:
            if not (call := read_json(objects, self._name("call"))):
                return None
            if call["id"] != self._call:
                self._call = call["id"]
                write_json(objects, self._name(self._call, "here", str(self._worker)), own)
            plan = cast("Plan | None", read_json(objects, self._name(self._call, "plan")))
            return plan if plan and plan["answers"][self._worker]["nonce"] == self.nonce else None

        return self._until(look, lambda: "worker 0")

    def done(self) -> None:
        self._post.objects.write(self._name(self._call, "done", str(self._worker)), b"")
