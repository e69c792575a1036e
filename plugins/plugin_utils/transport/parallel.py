"""Does work in several processes, each with connections of its own, so that their waits overlap."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import IO, TypeVar

from ...module_utils.system import forks
from ..model.errors import PodplayError
from .fleet import Fleet

Item = TypeVar("Item")
# More than there are cores only get in each other's way, and sshd allows ten sessions on a connection.
_PROCESSES = max(2, min(4, os.cpu_count() or 2))
_WORTH_IT = 100  # items


def each(works: Sequence[Callable[[], Item]]) -> list[Item]:
    """Does each piece of work in a process of its own, all at once, and returns their results."""
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in works]
        children = [forks.fork(functools.partial(_save_result, *pair)) for pair in zip(works, files, strict=True)]
        if any([os.waitpid(child, 0)[1] for child in children]):  # noqa: C419 (all are waited for)
            raise PodplayError(
                "The process that acted for one of the pods was killed. `podplay status` shows their runs."
            )
        return [pickle.loads(os.pread(file.fileno(), file.tell(), 0)) for file in files]


def _save_result(work: Callable[[], object], file: IO[bytes]) -> None:
    file.write(pickle.dumps(work()))


def share_out(fleet: Fleet, items: Sequence[Item], work: Callable[[Fleet, Sequence[Item]], bool]) -> None:
    """Splits `items` among processes that each call `work`, which returns whether all went well.

    This process repeats the share of a child that failed, and so learns why.
    `work` must use no connection that is open already, other than those of the fleet that it is given.
    """
    count = _PROCESSES if len(items) >= _WORTH_IT and not fleet.down else 1
    own, *others = (items[start::count] for start in range(count))
    children = {_fork(fleet, share, work): share for share in others}
    try:
        work(fleet, own)
        for child in list(children):
            while not (ended := os.waitpid(child, os.WNOHANG))[0]:
                fleet.ping()
                time.sleep(0.02)
            share = children.pop(child)
            if ended[1]:
                work(fleet, share)
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _fork(fleet: Fleet, share: Sequence[Item], work: Callable[[Fleet, Sequence[Item]], bool]) -> int:
    if child := os.fork():
        return child
    try:  # its fleet ends it if this process goes
        os._exit(0 if work(Fleet(fleet.pod, fleet.traceless), share) else 1)
    finally:
        os._exit(1)
