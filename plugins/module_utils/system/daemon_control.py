"""Finds, starts and wakes the daemon of a podplay_root.

The daemon's work lies on the disk, so whoever finds work and no daemon starts one: a command, a job's guard or systemd.
"""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..protocol.states import DAEMON_LOG, DOWN_AFTER, HELD, SUBMISSIONS, UNSENT
from . import files

if TYPE_CHECKING:
    import socket

    from .link import Link

ANSWER_TIMEOUT = 60.0
SILENT = "podplay's daemon does not answer. `podplay logs --daemon` shows its log."
LOGIN = dict(os.environ)  # before any launch has added its own variables, which restored runs must not get
_PACKAGE = __name__.rsplit(".", 2)[0]


class ForkServer(NamedTuple):
    """Lets a daemon fork the agents of logins that are of the same kind as the one that started it."""

    kind: str
    serve: Callable[[socket.socket], None]


fork_server: ForkServer | None = None  # for a daemon that this process starts


def path(root: str, name: str) -> str:
    return os.path.join(root, "daemon", name)


def listed(root: str, folder: str) -> list[str]:
    """Returns the names in a folder of the root, without those of files that are half written."""
    return [name for name in files.names_in(os.path.join(root, folder)) if not name.endswith(".tmp")]


def has_work(root: str) -> bool:
    kept = any(listed(root, folder) for folder in (SUBMISSIONS, HELD, UNSENT))
    return kept or os.path.exists(os.path.join(root, DOWN_AFTER))


def is_running(root: str) -> bool:
    return files.write_to_fifo(path(root, "control"), b"")


def command(root: str) -> list[str]:
    """Returns a command that starts this release's daemon if the root has work for one."""
    top = __file__.rsplit(os.sep, __name__.count(".") + 1)[0]
    program = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as it; it.start_if_needed(sys.argv[2])"
    return [sys.executable, "-I", "-S", "-c", program, top, root]


def start_if_needed(root: str) -> None:
    if has_work(root):
        connect(root).close()


def revive(root: str) -> None:
    """Starts the daemon if it has work and does not run. The release that took the work is preferred to this one."""
    if is_running(root) or not has_work(root) or os.stat(root).st_uid != os.geteuid():
        return
    import subprocess

    with contextlib.suppress(OSError):
        if saved := files.read_json(path(root, "command.json")):
            subprocess.run(saved["argv"], env=LOGIN, stdin=subprocess.DEVNULL, capture_output=True)
    with contextlib.suppress(OSError, files.WorkerError):
        if not is_running(root):
            start_if_needed(root)


def wake(root: str, message: Mapping[str, object]) -> None:
    """Has the daemon look for cancels on the disk now. A message brings it one that a full disk could not take."""
    revive(root)
    files.write_to_fifo(path(root, "control"), json.dumps(message).encode() + b"\n")


def connect(root: str) -> Link:
    """Returns a link to the daemon, once that has restored its work. It is started if need be, and stays while the link does."""
    import socket

    from .claims import PROTOCOL
    from .link import Link

    os.makedirs(path(root, ""), 0o700, exist_ok=True)
    deadline = time.monotonic() + ANSWER_TIMEOUT
    while time.monotonic() < deadline:
        link, before = Link(socket.socket(socket.AF_UNIX)), os.open(".", os.O_RDONLY)
        try:
            os.chdir(path(root, ""))  # as the path of a socket has to be short
            is_connected = not link.connection.connect_ex("socket") or _start(root, link)
        finally:
            os.fchdir(before)
            os.close(before)
        if is_connected and (greeting := link.receive(ANSWER_TIMEOUT)):
            is_alike = greeting.get("kind") == (fork_server and fork_server.kind)
            if greeting.get("is_idle") and not (is_alike and greeting.get("protocol") == PROTOCOL):
                link.send({"call": "retire", "args": None})  # or a job would get its code, its limits and its groups
                link.receive(ANSWER_TIMEOUT)
            elif greeting.get("protocol") == PROTOCOL:
                return link
            else:
                link.close()
                raise files.WorkerError(
                    "The daemon of another release of podplay is still at work here. Try again later."
                )
        link.close()
        time.sleep(0.05)  # a daemon is just starting or leaving
    raise files.WorkerError(SILENT)


def _start(root: str, first: Link) -> bool:
    """Starts the daemon with `first` connected to it. Returns False if another process has the daemon's lock."""
    import socket

    from . import forks

    with contextlib.ExitStack() as opened:
        opened.callback(os.close, lock := os.open(path(root, "lock"), os.O_RDWR | os.O_CREAT, 0o600))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        with contextlib.suppress(FileExistsError):
            os.mkfifo(path(root, "control"), 0o600)
        opened.callback(os.close, control := os.open(path(root, "control"), os.O_RDWR))
        files.remove(path(root, "socket"))
        listener = opened.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind("socket")
        listener.listen(128)
        first.connection.connect_ex("socket")
        server = importlib.import_module(f"{_PACKAGE}.daemon.server")  # by name, as it imports all that imports this
        kept = [lock, control, listener.fileno()]
        forks.detach(lambda: server.Daemon(root, control, listener).run(), os.path.join(root, DAEMON_LOG), kept)
    return True
