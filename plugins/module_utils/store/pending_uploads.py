"""The state of uploads on a worker's disk. Each attempt has a marker file until all of it is in the store."""

from __future__ import annotations

import contextlib
import os
from typing import TypedDict, cast

from ..system import files
from ..workspace.attempts import LEFTOVERS, Attempt


class PendingUpload(TypedDict):
    """The content of a marker file, unsent/RUN.ATTEMPT."""

    store: str


class Receipt(TypedDict, total=False):
    """The outcome of an upload, kept as store.json in the attempt's folder."""

    whole: int  # its `version`, once all is in the store
    problem: str


def version(attempt: Attempt) -> int:
    """Returns a number that changes whenever an attempt that has ended has more to send."""
    times = [0]
    for name in ("record.json", LEFTOVERS):
        with contextlib.suppress(OSError):
            times.append(os.stat(attempt.path(name)).st_mtime_ns)
    return max(times)


def receipt(attempt: Attempt) -> Receipt:
    return cast(Receipt, files.read_json(attempt.path("store.json")) or {})


def put(attempt: Attempt, pending: PendingUpload) -> None:
    os.makedirs(os.path.dirname(attempt.unsent), exist_ok=True)
    files.write_json(attempt.unsent, pending)


def get(attempt: Attempt) -> PendingUpload | None:
    return cast("PendingUpload | None", files.read_json(attempt.unsent))


def keep_receipt(attempt: Attempt, new: Receipt) -> None:
    with contextlib.suppress(OSError):
        files.write_json(attempt.path("store.json"), new)
