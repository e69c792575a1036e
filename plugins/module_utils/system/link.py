"""A connection that carries lines of JSON, between any two of podplay's processes on a pod."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from collections.abc import Mapping

from ..protocol.wire import Json, parse

_PROBES = 6


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.open = True
        self.passed: list[int] = []  # the descriptors that have come with messages
        self._buffer = b""

    @classmethod
    def pair(cls) -> tuple[Link, Link]:
        ours, theirs = socket.socketpair()
        return cls(ours), cls(theirs)

    def fileno(self) -> int:
        return self.connection.fileno()

    def send(self, message: Mapping[str, object], fd: int | None = None) -> None:
        """Sends a message, and on a local socket a descriptor with it. If that fails, the next read finds the link closed."""
        try:
            if fd is not None:
                socket.send_fds(self.connection, [b" "], [fd])
            self.connection.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            self.shut_down()

    def _fill(self) -> None:
        try:
            data, passed, _, _ = socket.recv_fds(self.connection, 1 << 20, 1)
        except BlockingIOError:
            return
        except OSError:
            data, passed = b"", []
        for fd in passed:
            os.set_inheritable(fd, False)
        self.open, self._buffer, self.passed = bool(data), self._buffer + data, self.passed + passed

    def read(self) -> list[Json]:
        """Reads once, and returns the messages that are complete."""
        self._fill()
        *lines, self._buffer = self._buffer.split(b"\n")
        return [message for message in map(parse, lines) if message is not None]

    def receive(self, timeout: float | None, longest: float = float("inf")) -> Json | None:
        """Waits for the next message. Returns None if the link ends first, or the message is late, too long or malformed."""
        deadline = time.monotonic() + (timeout or 0)
        while b"\n" not in self._buffer:
            left = None if timeout is None else deadline - time.monotonic()
            if not self.open or len(self._buffer) > longest or (left is not None and left <= 0):
                return None
            self.connection.settimeout(left)
            self._fill()
        line, _, self._buffer = self._buffer.partition(b"\n")
        return parse(line)

    def keep_alive(self, timeout: float) -> None:
        """Has the kernel end a TCP connection once the far host has been silent for `timeout` seconds."""
        pause = min(3600, max(1, round(timeout / _PROBES)))
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in {"KEEPIDLE": pause, "KEEPINTVL": pause, "USER_TIMEOUT": 1000 * pause * _PROBES}.items():
            if hasattr(socket, f"TCP_{name}"):
                self.connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, f"TCP_{name}"), value)

    def shut_down(self) -> None:
        """Ends the connection for both sides, and wakes a thread that waits on it."""
        with contextlib.suppress(OSError):  # the far end has reset it
            self.connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.open = False
        self.connection.close()
