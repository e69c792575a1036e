"""Holds a Job's pods back until all are set up with the same packages, and then keeps them in step.

Kubernetes starts each pod when it can, and gives the others their whole grace after one has failed.

The leader sends each client a random challenge. The client answers with its number, the digest of its packages and a
challenge of its own, signed with the run's key. Once every number has answered, the leader signs those challenges.
After that the links carry lines of JSON: the first reason to stop, and the questions that `agree` settles.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import os
import select
import selectors
import socket
import struct
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..system.files import WorkerError
from ..system.link import Link

if TYPE_CHECKING:
    from ..protocol.record import Stop

T = TypeVar("T")
U = TypeVar("U")

_CHALLENGE, _SIGNATURE = 16, 32  # their sizes
_GREETING = struct.Struct(f"!I32s{_CHALLENGE}s")
_TIMEOUT = 10.0  # seconds for a client to answer


def _receive(link: socket.socket, size: int) -> bytes:
    """Reads exactly `size` bytes, and none that follow them."""
    data = b""
    while len(data) < size:
        if not (more := link.recv(size - len(data))):
            raise ConnectionResetError
        data += more
    return data


class _Client:
    def __init__(self) -> None:
        self.challenge, self.answer = os.urandom(_CHALLENGE), b""
        self.deadline = time.monotonic() + _TIMEOUT
        self.worker: int | None = None  # once it is authenticated


class Barrier:
    def __init__(self, worker: int, count: int, leader: str, address: str, port: int, key: str) -> None:
        self._worker, self._count, self._leader, self._address, self._port = worker, count, leader, address, port
        self._key = key.encode()
        self._links: dict[Link, int] = {}  # with the worker at the other end
        self._values: dict[int, Any] = {}  # for `agree`, by the worker that sent them
        self._is_broken = False
        self.stop: Stop | None = None  # the first reason to stop, of which the others have been told

    def meet(self, state: str) -> None:
        digest = hashlib.sha256(state.encode()).digest()
        if self._worker:
            self._join(digest)
            return
        family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
        clients: dict[socket.socket, _Client] = {}
        try:
            with socket.create_server((self._address, self._port), family=family, backlog=1024) as listener:
                self._gather(listener, clients, digest)
            for link, client in list(clients.items()):
                if client.worker:
                    self._links[Link(link)] = client.worker
                    del clients[link]
                    with contextlib.suppress(OSError):
                        link.sendall(self._sign(_GREETING.unpack_from(client.answer)[2]))
        finally:
            for link in clients:
                link.close()

    def _sign(self, message: bytes) -> bytes:
        return hmac.digest(self._key, message, "sha256")

    def _gather(self, listener: socket.socket, clients: dict[socket.socket, _Client], digest: bytes) -> None:
        """Returns when all the other pods are connected clients."""
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            while len({client.worker for client in clients.values() if client.worker}) < self._count - 1:
                ready = {key.fileobj for key, _ in selector.select(1)}
                for link, client in list(clients.items()):
                    is_late = time.monotonic() > client.deadline
                    if (link in ready and not self._hear(link, client, digest)) or (is_late and not client.worker):
                        selector.unregister(link)
                        del clients[link]
                        link.close()
                if listener in ready:
                    with contextlib.suppress(OSError):
                        link = listener.accept()[0]
                        clients[link] = _Client()
                        selector.register(link, selectors.EVENT_READ)
                        link.sendall(clients[link].challenge)

    def _hear(self, link: socket.socket, client: _Client, digest: bytes) -> bool:
        """Reads what a client has sent, and returns whether to keep the client."""
        data = b""
        with contextlib.suppress(OSError):
            data = link.recv(1024)
        client.answer += data
        if not data or len(client.answer) < _GREETING.size + _SIGNATURE:
            return bool(data)
        greeting, signature = client.answer[: _GREETING.size], client.answer[_GREETING.size :]
        worker, packages, _ = _GREETING.unpack(greeting)
        if not hmac.compare_digest(signature, self._sign(client.challenge + greeting)) or not 0 < worker < self._count:
            return False
        if packages != digest:
            raise WorkerError("The pods installed different packages. Commit a uv.lock.")
        client.worker = worker
        return True

    def _join(self, digest: bytes) -> None:
        while True:  # the leader's name resolves only once its pod runs
            with contextlib.suppress(OSError), socket.create_connection((self._leader, self._port), 5) as link:
                challenge = os.urandom(_CHALLENGE)
                greeting = _GREETING.pack(self._worker, digest, challenge)
                link.sendall(greeting + self._sign(_receive(link, _CHALLENGE) + greeting))
                link.settimeout(None)
                if hmac.compare_digest(_receive(link, _SIGNATURE), self._sign(challenge)):
                    self._links = {Link(link.dup()): 0}
                    return
            time.sleep(0.5)

    def _send(self, message: dict[str, Any]) -> None:
        for link in self._links:
            link.send(message)

    def announce(self, stop: Stop) -> None:
        """Tells the other pods to stop, unless they have been told. The leader passes it on."""
        if not self.stop:
            self.stop = stop
            self._send({"stop": stop})

    def listen(self, timeout: float = 0) -> Stop | None:
        """Takes in what has arrived, and returns the reason to stop. A pod that has gone is one."""
        for link in select.select(list(self._links), [], [], timeout)[0]:
            for message in link.read():
                if "stop" in message:
                    self.announce(message["stop"])
                elif "gone" in message:
                    self._is_broken = True
                else:
                    self._values[self._links[link]] = message["value"]
            if not link.open:
                self._is_broken = True
                self.announce({"kind": "lost", "worker": self._links.pop(link)})
                self._send({"gone": True})
                link.close()
        return self.stop

    def agree(self, value: T, decide: Callable[[dict[int, T]], U], go_on: Callable[[], bool]) -> U | None:
        """Waits for every pod's value, and returns to all what the leader's `decide` makes of them.

        Returns None if a pod has gone, or when `go_on` says no.
        """
        if self._worker:
            self._send({"value": value})
        while len(self._values) < (1 if self._worker else self._count - 1):
            if self._is_broken or not go_on():
                return None
            self.listen(0.2)
        values, self._values = self._values, {}
        decided: U = values[0] if self._worker else decide({0: value, **values})
        if not self._worker:
            self._send({"value": decided})
        return decided
