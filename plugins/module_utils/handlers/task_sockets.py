"""Talks in JSON lines to the Unix sockets on which tasks listen, for the debugger and for sessions."""

from __future__ import annotations

import contextlib
import json
import select
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..job_hooks._podplay_debugger import address

if TYPE_CHECKING:
    from .context import Context


def connect(path: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(5)
    try:
        with address(path) as short:
            connection.connect(short)
    except OSError:
        connection.close()
        return None
    return connection


def connect_all(stack: contextlib.ExitStack, paths: dict[int, str]) -> dict[int, socket.socket]:
    """Returns a connection for each task that listens. They close with the stack."""
    return {task: stack.enter_context(each) for task, path in paths.items() if (each := connect(path))}


def send(connection: socket.socket, message: object) -> None:
    with contextlib.suppress(OSError):
        connection.sendall(json.dumps(message).encode() + b"\n")


def lines(connections: dict[int, socket.socket], context: Context) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its task, until all have closed or the controller speaks."""
    tasks = {connection: task for task, connection in connections.items()}
    unread = dict.fromkeys(tasks, b"")
    while unread and not context.interrupted(0):
        for connection in select.select(list(unread), [], [], 0.05)[0]:
            data = b""
            with contextlib.suppress(OSError):
                data = connection.recv(1 << 20)
            *whole, unread[connection] = (unread[connection] + data).split(b"\n")
            yield from ((tasks[connection], line) for line in whole)
            if not data:
                del unread[connection]
