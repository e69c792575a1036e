"""Talks in JSON lines to the Unix sockets on which tasks listen, for the debugger and for sessions."""

from __future__ import annotations

import contextlib
import select
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..job_hooks._podplay_debugger import address
from ..system.link import Link

if TYPE_CHECKING:
    from .context import Context


def connect(path: str) -> Link | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(5)
    try:
        with address(path) as short:
            connection.connect(short)
    except OSError:
        connection.close()
        return None
    return Link(connection)


def connect_all(stack: contextlib.ExitStack, paths: dict[int, str]) -> dict[int, Link]:
    """Returns a link to each task that listens. They close with the stack."""
    links = ((task, connect(path)) for task, path in paths.items())
    return {task: stack.enter_context(contextlib.closing(link)) for task, link in links if link}


def messages(links: dict[int, Link], context: Context) -> Iterator[tuple[int, Any]]:
    """Yields each message with its task, until all have closed or the controller speaks."""
    while (tasks := {link: task for task, link in links.items() if link.open}) and not context.interrupted(0):
        for link in select.select(list(tasks), [], [], 0.05)[0]:
            yield from ((tasks[link], message) for message in link.read())
