"""Small file helpers, shared by the controller and the workers."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
from collections.abc import Iterator, Mapping

from ..protocol.wire import CHUNK, Json, parse

_WRITES = itertools.count()  # so that two threads never share a staging file


class WorkerError(Exception):
    """A request that cannot be met. The text is for the user."""


def chunks(fd: int) -> Iterator[bytes]:
    """Yields a whole file. It does not use the descriptor's position, which another process may share."""
    return (os.pread(fd, CHUNK, start) for start in range(0, os.fstat(fd).st_size, CHUNK))


def describe(error: Exception) -> str:
    """Returns an error's text for the user, without the number that the system puts before its own."""
    if isinstance(error, OSError):
        return f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "")
    return str(error)


def write_to_fifo(path: str, data: bytes) -> bool:
    """Writes to a FIFO without waiting. Returns False if nobody reads it, as it then cannot be opened."""
    try:
        fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    if data:
        with contextlib.suppress(OSError):
            os.write(fd, data)
    os.close(fd)
    return True


def read_json(path: str) -> Json | None:
    """Returns the object in a file, or None if the file is missing or damaged."""
    try:
        with open(path, "rb") as file:
            return parse(file.read())
    except (OSError, ValueError):
        return None


def write_json(path: str, value: Mapping[str, object], mode: int = 0o600) -> None:
    """Writes a JSON file atomically. It is private by default, as records hold arguments and variables."""
    staging = f"{path}.{os.getpid()}-{next(_WRITES)}.tmp"
    try:
        with open(os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w") as file:
            if mode & 0o077:  # others have to read it, whatever the umask
                os.fchmod(file.fileno(), mode)
            file.write(json.dumps(dict(value)))
        os.replace(staging, path)
    except OSError:
        remove(staging)
        raise


def read_text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


@contextlib.contextmanager
def locked(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Holds an exclusive lock on a folder, if its file system has locks."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def start_of_last_lines(path: str, count: int) -> int:
    """Returns the offset at which a file's last `count` lines begin."""
    with open(path, "rb") as file:
        position = size = file.seek(0, os.SEEK_END)
        if count == 0:
            return size
        while position:
            start = max(0, position - CHUNK)
            file.seek(start)
            block = file.read(min(position, size - 1) - start)  # the file's last newline starts no line
            at = len(block)
            while (at := block.rfind(b"\n", 0, at)) >= 0:
                count -= 1
                if count == 0:
                    return start + at + 1
            position = start
    return 0


def free_megabytes(path: str) -> int:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize // 1_000_000
