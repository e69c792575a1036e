"""The channel among daemons. A call is one TCP connection: the daemon's token, a request and its answer.

So neither side keeps any state that a restart could lose, and every call can be repeated.
"""

from __future__ import annotations

import contextlib
import socket
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, cast

from ..diagnosis import text
from ..protocol import daemon_calls
from ..protocol.shapes import fits
from ..protocol.states import STOP_SHAPE
from ..system import backoff, files, pools
from ..system.files import WorkerError
from ..system.link import Link
from .sequence import Halt

if TYPE_CHECKING:
    from ..protocol.calls import Answer
    from ..protocol.daemon_calls import Question
    from ..protocol.submit import Endpoint
    from ..protocol.wire import Json
    from .submissions import Submission

TIMEOUT = 5.0  # to connect, to show the token, or to answer what takes no work
_LONGEST_GREETING = 1000
_REFUSAL = {"error": str, "stop": (STOP_SHAPE, None)}


def answer_of(work: Callable[[], object]) -> Json:
    """Does the work of a call, and returns its result or its refusal as a message."""
    try:
        return {"done": work()}
    except Halt as halt:
        return {"error": str(halt), "stop": halt.stop}
    except (WorkerError, OSError) as error:
        return {"error": files.describe(error)}


def receive(link: Link, token: str) -> Json | None:
    """Returns the request on a new connection, if its sender knows the token and it is well formed."""
    given = (link.receive(TIMEOUT, _LONGEST_GREETING) or {}).get("token")
    # Every character is compared, so the time taken says nothing about the token. hmac would slow every launch.
    if not isinstance(given, str) or len(given) != len(token) or sum(a != b for a, b in zip(given, token)):
        return None
    request = link.receive(TIMEOUT)
    if request is None or not fits(request, {"call": str, "submission": str}):
        return None
    link.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    call = daemon_calls.BY_NAME.get(request["call"])
    return request if call and fits(request.get("args"), call.request) else None


def dial(daemon: Endpoint, question: Question[Answer], submission: str) -> Link | None:
    """Connects to a daemon and asks it. Returns None if it cannot be reached."""
    try:
        # As bytes, which spares the import of a codec.
        link = Link(socket.create_connection((daemon["address"].encode(), daemon["port"]), TIMEOUT))  # type: ignore[arg-type]
        link.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError:
        return None
    link.send({"token": daemon["token"]})
    link.send({"call": question.call.name, "submission": submission, "args": question.args})
    return link


class Channel:
    """Calls the daemons of one submission. `silent_since` is shared, so that a dead worker is waited for only once."""

    def __init__(self, submission: Submission, silent_since: dict[str, float]) -> None:
        self._submission, self._timeout, self._silent_since = submission.name, submission.timeout, silent_since
        self.daemons = submission.spec["daemons"]
        self.everyone = range(len(self.daemons))

    def dial(self, question: Question[Answer], worker: int) -> Link | None:
        return dial(self.daemons[worker], question, self._submission)

    def _replies(self, question: Question[Answer], workers: list[int], timeout: float | None) -> dict[int, Json]:
        links = pools.each(lambda worker: self.dial(question, worker), workers, 64)
        replies, began = {}, time.monotonic()
        for worker, link in links.items():
            reply = None
            if link:
                with contextlib.closing(link), contextlib.suppress(OSError):
                    link.keep_alive(self._timeout)
                    reply = link.receive(timeout and max(0.1, began + timeout - time.monotonic()))
            if reply and fits(reply, {"done": question.call.answer} if "done" in reply else _REFUSAL):
                replies[worker] = reply
                self._silent_since.pop(self.daemons[worker]["token"], None)
            else:
                self._silent_since.setdefault(self.daemons[worker]["token"], time.monotonic())
        return replies

    def is_lost(self, worker: int) -> bool:
        """Returns whether a worker has been silent for longer than a reboot may take."""
        return time.monotonic() - self._silent_since.get(self.daemons[worker]["token"], float("inf")) > self._timeout

    def ask(
        self,
        question: Question[Answer],
        workers: Iterable[int] | None = None,
        timeout: float | None = TIMEOUT,
        persist: Callable[[], bool] = lambda: False,
    ) -> dict[int, Answer]:
        """Returns the answers of the workers that give one, and raises Halt if any refuses.

        While `persist` holds, silent workers are asked again until they are lost.
        """
        missing, pauses = list(self.everyone if workers is None else workers), backoff.pauses(0.2, 3.0)
        answers: dict[int, Answer] = {}
        while True:
            replies = self._replies(question, missing, timeout)
            if refusals := {number: reply["error"] for number, reply in replies.items() if "done" not in reply}:
                stop = next(filter(None, (replies[number].get("stop") for number in refusals)), None)
                raise Halt(text.fold(refusals), min(refusals), stop)
            answers.update({number: cast("Answer", reply["done"]) for number, reply in replies.items()})
            missing = [number for number in missing if number not in answers]
            if all(map(self.is_lost, missing)) or not persist():
                return answers
            time.sleep(next(pauses))
