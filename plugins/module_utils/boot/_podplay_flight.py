"""The flight recorder's file. It has a fixed size and is mapped, so it is up to date however the process ends.

It holds a few numbers, two rings of dispatched programs, and two copies of a summary that are written in turn.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import mmap
import os
import struct
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HEAD = struct.Struct("dd")  # when the script last dispatched or compiled, and since when it is compiling
ENTRY = struct.Struct("Qd48s")  # number, date, name
SLOTS = 256
SHARED = ENTRY.size  # where each ring begins
LOCAL = SHARED + SLOTS * ENTRY.size
_SUMMARIES = LOCAL + SLOTS * ENTRY.size
_SUMMARY = struct.Struct("QII")  # serial number, length, checksum
_ROOM = 8192
SIZE = _SUMMARIES + 2 * _ROOM


def create(path: str) -> mmap.mmap:
    """Every block is written first, or a full disk would end the job with SIGBUS."""
    staging = f"{path}.{os.getpid()}.tmp"
    try:
        with open(staging, "w+b") as file:
            file.write(bytes(SIZE))
            file.flush()
            os.fchmod(file.fileno(), 0o644)  # in a container we may be another user than the supervisor
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)  # which lasts as long as the mapping
            mapped = mmap.mmap(file.fileno(), SIZE)
        os.replace(staging, path)
    except OSError:
        if os.path.exists(staging):
            os.unlink(staging)
        raise
    return mapped


def is_in_use(path: str) -> bool:
    """Whether the process that writes it lives. In doubt it does."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def publish(mapped: mmap.mmap, serial: int, summary: dict[str, Any]) -> None:
    text = json.dumps(summary).encode()[: _ROOM - _SUMMARY.size]
    start = _SUMMARIES + serial % 2 * _ROOM
    mapped[start : start + _SUMMARY.size + len(text)] = _SUMMARY.pack(serial, len(text), zlib.crc32(text)) + text


def load(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            data = file.read(SIZE)
    except OSError:
        return None
    return data if len(data) == SIZE else None


def summary(data: bytes) -> dict[str, Any] | None:
    """The newer of the two that are whole."""
    starts = (_SUMMARIES, _SUMMARIES + _ROOM)
    for (_, length, checksum), start in sorted(((_SUMMARY.unpack_from(data, at), at) for at in starts), reverse=True):
        text = data[start + _SUMMARY.size :][:length]
        if text and zlib.crc32(text) == checksum:
            try:
                return dict(json.loads(text))
            except ValueError:
                continue
    return None


def ring(data: bytes, start: int) -> list[tuple[int, float, str]]:
    """Oldest first, and without a gap, though the process may have written while we read."""
    entries = sorted(entry for entry in ENTRY.iter_unpack(data[start : start + SLOTS * ENTRY.size]) if entry[0])
    gaps = [at for at in range(1, len(entries)) if entries[at][0] != entries[at - 1][0] + 1]
    return [
        (number, date, name.rstrip(b"\0").decode(errors="ignore"))
        for number, date, name in entries[max(gaps, default=0) :]
    ]
