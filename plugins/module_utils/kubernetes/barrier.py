"""Holds a Job's pods back until all are set up with the same packages, and then carries word of a failure.

Kubernetes starts each pod when it can, and gives the others their whole grace after one has failed.
"""

from __future__ import annotations

import contextlib
import hashlib
import select
import socket
import time
from collections.abc import Callable

from ..system.files import Refusal


class Barrier:
    def __init__(self, worker: int, count: int, leader: str, address: str, port: int) -> None:
        self._worker, self._count, self._leader, self._address, self._port = worker, count, leader, address, port
        self._links: list[socket.socket] = []
        self.all_told = False  # of a failure

    def meet(self, state: str) -> None:
        digest = hashlib.sha256(state.encode()).digest()
        if self._worker:
            self._join(digest)
            return
        family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
        with socket.create_server((self._address, self._port), family=family, backlog=1024) as listener:
            while len(self._links) < self._count - 1:
                link = listener.accept()[0]
                link.settimeout(10)
                with contextlib.suppress(OSError):
                    greeting = link.makefile("rb").read(7 + len(digest))
                    if greeting.startswith(b"podplay"):
                        if greeting[7:] != digest:
                            raise Refusal("The pods installed different packages. Commit a uv.lock.")
                        self._links.append(link)
        self._tell(b"G")

    def _join(self, digest: bytes) -> None:
        while True:  # the leader's name resolves only once its pod runs
            with contextlib.suppress(OSError):
                link = socket.create_connection((self._leader, self._port), 5)
                link.sendall(b"podplay" + digest)
                link.settimeout(None)
                if link.recv(1) == b"G":
                    self._links = [link]
                    return
            time.sleep(0.5)

    def _tell(self, word: bytes) -> None:
        for link in self._links:
            with contextlib.suppress(OSError):
                link.sendall(word)

    def announce_failure(self) -> None:
        self._tell(b"F")
        self.all_told |= bool(self._links) or not self._worker

    def outlast_the_others(self, go_on: Callable[[], bool]) -> None:
        """All word passes through the first pod, so it stays for as long as another may fail."""
        while not self._worker and self._links and not self.all_told and go_on():
            select.select(self._links, [], [], 0.5)
            self.another_failed()

    def another_failed(self) -> bool:
        for link in select.select(self._links, [], [], 0)[0]:
            word = b""
            with contextlib.suppress(OSError):
                word = link.recv(1)
            if word == b"F":
                self.announce_failure()
                return True
            self._links.remove(link)
        return False
