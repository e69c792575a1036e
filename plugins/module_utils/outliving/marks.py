"""What a worker's disk says of its sending. A mark stands for each attempt until all of it has arrived."""

from __future__ import annotations

import contextlib
import fcntl
import os
from typing import TypedDict, cast

from ..system import files
from ..workspace.attempts import Attempt

_UNSENT = "unsent"


class Mark(TypedDict):
    """unsent/RUN.ATTEMPT"""

    store: str
    driver_logs: str | None  # None until it has started


class Receipt(TypedDict, total=False):
    """store.json, in the attempt's folder."""

    whole: int  # the time of the record that was sent last, once all is in the store
    problem: str


def root_of(attempt: Attempt) -> str:
    return os.path.normpath(os.path.join(attempt.folder, "..", "..", ".."))


def path(attempt: Attempt) -> str:
    return os.path.join(root_of(attempt), _UNSENT, f"{attempt.run}.{attempt.number}")


def version(attempt: Attempt) -> int:
    try:
        return os.stat(attempt.path("record.json")).st_mtime_ns
    except OSError:
        return 0


def receipt(attempt: Attempt) -> Receipt:
    return cast(Receipt, files.read_json(attempt.path("store.json")) or {})


def take_lock(root: str) -> int | None:
    """Whoever has it is the root's one sender."""
    fd = os.open(os.path.join(root, "sender.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        return None
    return fd


def put(attempt: Attempt, mark: Mark) -> None:
    os.makedirs(os.path.dirname(path(attempt)), exist_ok=True)
    files.write_json(path(attempt), mark)


def get(attempt: Attempt) -> Mark | None:
    return cast("Mark | None", files.read_json(path(attempt)))


def names(root: str) -> list[str]:
    return [name for name in files.names_in(os.path.join(root, _UNSENT)) if name.rpartition(".")[2].isdigit()]


def marked(root: str) -> list[Attempt]:
    return [Attempt(root, run, int(number)) for run, _, number in (name.rpartition(".") for name in names(root))]


def keep_receipt(attempt: Attempt, new: Receipt) -> None:
    with contextlib.suppress(OSError):
        files.write_json(attempt.path("store.json"), new)
