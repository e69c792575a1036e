"""Lists, compares and copies the files that jobs write."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator

from ..system import file_stream, files

MIB = 1 << 20
Signature = list[int]  # a file's size and its modification time in nanoseconds. A folder has an empty one
Listing = dict[str, tuple[str, Signature]]  # by name: the path and the signature


def signature(path: str) -> Signature | None:
    """Returns what changes when the file is written, or None unless it is a file, a link or a folder."""
    try:
        info = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(info.st_mode):
        return []
    return [info.st_size, info.st_mtime_ns] if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode) else None


def walk(tops: Iterable[tuple[str, str]]) -> Iterator[tuple[str, tuple[str, Signature]]]:
    """Yields the items of a Listing for everything at or below `tops`, which are pairs of a path and its name."""
    for path, name in (entry for top in tops for entry in file_stream.walk(*top)):
        if (found := signature(path)) is not None:
            yield name, (path, found)


def is_within(name: str, folders: Iterable[str]) -> bool:
    return any(name == folder or name.startswith(f"{folder}/") for folder in folders)


def copy(source: str, target: str) -> None:
    """Copies a file or a symbolic link with its signature, and leaves no part of it if that fails."""
    import shutil

    try:
        shutil.copy2(source, target, follow_symlinks=False)
    except OSError:
        files.remove(target)
        raise


def hard_link(source: str, target: str) -> bool:
    """Makes a hard link, and returns whether it could. It cannot across file systems, or to another user's file."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        return False
    return True


def is_unreadable_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path) and not os.access(path, os.R_OK | os.X_OK)


def has_space(folder: str, size: int, spare: int) -> bool:
    """Returns whether a file of this size leaves `spare` bytes and a gigabyte free. A small file always fits."""
    return size < MIB or (size + spare) // 1_000_000 + 1000 < files.free_megabytes(folder)


class Cloner:
    """Puts files in a second place quickly. It copies them up to a total size, and makes hard links of the rest."""

    def __init__(self, total: int, largest_copy: float = float("inf")) -> None:
        self._left, self._largest = total, largest_copy

    def clone(self, source: str, target: str, size: int) -> bool:
        """Copies or links a file, and returns whether either worked."""
        if size <= min(self._largest, self._left) and has_space(os.path.dirname(target), size, size):
            with contextlib.suppress(OSError):
                copy(source, target)
                self._left -= size
                return True
        return hard_link(source, target)
