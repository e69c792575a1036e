"""The agent's way to its worker's steward. A launch opens one on each worker, offers its runs to all, and confirms."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from ..judging import text
from ..outliving import notes
from ..system import forks, network
from ..system.files import Refusal
from . import links

if TYPE_CHECKING:
    from ..calls.visit import Visit
    from ..protocol import tickets

_ANSWER_LIMIT = 60.0


@contextlib.contextmanager
def _within(folder: str) -> Iterator[None]:
    """The path of a socket has to be short."""
    before = os.open(".", os.O_RDONLY)
    try:
        os.chdir(folder)
        yield
    finally:
        os.fchdir(before)
        os.close(before)


def _start(visit: Visit, name: str, address: str, port: int) -> None:
    from .steward import Steward

    with socket.socket(socket.AF_UNIX) as door, network.bound(address, port) as listener:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name)
        door.bind(name)
        door.listen(128)
        listener.listen(1024)
        endpoint: tickets.Endpoint = {"address": address, "port": listener.getsockname()[1], "token": ""}
        forks.detach(
            lambda: Steward(visit.root, visit.claim_folder, endpoint, door, listener).run(),
            visit.path("stewards", "steward.log"),
            [door.fileno(), listener.fileno()],
        )


def open_steward(visit: Visit, request: tickets.OpenSteward) -> tickets.Endpoint:
    """Starts one unless one of this version is there. It stays while we are connected, or while it has runs."""
    address, port = network.address(visit.config["address"]), request["port"]
    name = f"{zlib.crc32(os.fsencode(f'{__file__} {visit.claim_folder} {address} {port}')):08x}"
    os.makedirs(visit.path("stewards"), 0o700, exist_ok=True)
    with _within(visit.path("stewards")), open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(3):  # one that is just leaving closes the door on us
            link = links.Link(socket.socket(socket.AF_UNIX))
            link.connection.settimeout(_ANSWER_LIMIT)
            if link.connection.connect_ex(name):
                _start(visit, name, address, port)
            elif endpoint := link.one():
                visit.steward = link.connection
                return cast("tickets.Endpoint", endpoint)
            link.close()
    raise Refusal(f"podplay's steward does not answer. See {visit.path('stewards', 'steward.log')}.")


def _ask(visit: Visit, question: dict[str, Any], claim: int | None = None) -> None:
    if visit.steward is None:
        raise Refusal("The connection dropped during the start. Run again.")
    link = links.Link(visit.steward)
    link.connection.settimeout(_ANSWER_LIMIT)
    if claim is not None:
        socket.send_fds(link.connection, [b" "], [claim])
    link.send(question)
    if (answer := link.one()) is None or answer:
        raise Refusal(answer or f"podplay's steward does not answer. See {visit.path('stewards', 'steward.log')}.")


def _leave(visit: Visit) -> None:
    if visit.steward:
        visit.steward.close()
        visit.steward = None


def offer(visit: Visit, request: tickets.Offer) -> None:
    """Worker 0 is asked first. All undo it unless that one hears `confirm` before its connection ends."""
    claim = visit.held_claim() if request["claimed"] else None
    question = {"offer": request, "config": visit.config, "environ": dict(os.environ), "slot": claim and claim.slot}
    try:
        _ask(visit, question, claim.fd if claim else None)
    finally:
        visit.let_go()
    if request["job"]["attempt"] > 1 and (url := request["ticket"]["notify"]):
        notes.replace_lost_url(url)
    if request["ticket"]["worker"]:
        _leave(visit)


def confirm(visit: Visit, request: tickets.Confirm) -> None:
    stewards = request["stewards"]
    try:
        if silent := [n for n, word in enumerate(links.ask_all(stewards, "word", "")) if word is None]:
            first = stewards[silent[0]]
            raise Refusal(f"It cannot reach {text.workers(silent)}, as at {first['address']}, port {first['port']}.")
        _ask(visit, {"confirm": True})
    finally:
        _leave(visit)
