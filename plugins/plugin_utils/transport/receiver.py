"""Writes the files that come from workers or a store, each worker's inside a folder of its own. It follows no link in there.

Each change to a folder is made under its lock, as another command may be collecting the same run.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import stat
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ...module_utils.protocol.answers import FilePart
from ...module_utils.system import files
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..output import report

_PARTIAL = ".podplay-partial-"


def cannot_write(folder: Path, error: OSError) -> str:
    return f"This machine cannot write to {folder}: {error.strerror}. Make room, or choose another folder."


class _Partial:
    """A file on its way. It is locked while its writer lives, and goes when it is dropped."""

    def __init__(self, top: Path) -> None:
        self.path = top / f"{_PARTIAL}{os.urandom(8).hex()}"
        with files.locked(top):
            self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            weakref.finalize(self, os.close, self._descriptor)
            weakref.finalize(self, files.remove, str(self.path))
            with contextlib.suppress(OSError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def open(self) -> IO[bytes]:
        return open(self._descriptor, "r+b", closefd=False)

    def finish(self, mode: int, mtime: int) -> None:
        os.close(os.dup(self._descriptor))  # a network file system writes, and says that it could not, at a close
        self.path.chmod(mode & 0o777 | 0o600)
        os.utime(self.path, ns=(mtime, mtime))


def _sweep(top: Path) -> None:
    """Removes the partial files of commands that were killed."""
    with contextlib.suppress(OSError), files.locked(top):
        for path in top.glob(f"{_PARTIAL}*"):
            with contextlib.suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def _make_way(path: Path, is_right_kind: Callable[[int], bool]) -> None:
    if not os.path.lexists(path) or is_right_kind(path.lstat().st_mode):
        return
    stem = os.fsdecode(os.fsencode(path.name)[:200]) + time.strftime(".earlier-%Y%m%d-%H%M%S", time.gmtime())
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    aside = next(path.with_name(name) for name in names if not os.path.lexists(path.with_name(name)))
    path.rename(aside)
    report.say(
        f"{os.path.relpath(path)} has changed its type, as from a file to a folder. The earlier copy is kept as {aside.name}."
    )


def _make_folders(top: Path, names: tuple[str, ...]) -> None:
    for name in names:
        top /= name
        _make_way(top, stat.S_ISDIR)
        top.mkdir(exist_ok=True)


def _remove(top: Path, names: tuple[str, ...]) -> None:
    """Removes a file that the job has deleted since it was sent, and the folders that this leaves empty."""
    with contextlib.suppress(OSError), files.locked(top):
        if (path := top.joinpath(*names)).parent.resolve() == top.resolve().joinpath(*names[:-1]):
            path.unlink()
            for folder in path.parents[: len(names) - 1]:
                folder.rmdir()


class Receiver:
    """Writes worker N's files into `folder`/worker-N. A write error is that worker's failure, and costs no other file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._partials: dict[int, _Partial] = {}
        self._swept: set[Path] = set()
        self.files = 0
        self.bytes = 0
        self.failures: dict[int, str] = {}

    def top(self, number: int) -> Path:
        """Returns a worker's folder. The first call removes what killed commands have left in it."""
        if (top := self._folder / f"worker-{number}") not in self._swept:
            self._swept.add(top)
            _sweep(top)
        return top

    def known(self, number: int) -> dict[str, list[int]]:
        """Returns the size and time of each file that is already here, so that the sender can leave it out."""
        top = self.top(number)
        found = {}
        for folder, _, names in os.walk(top):
            for path in (Path(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((info := path.lstat()).st_mode):
                        found[str(path.relative_to(top))] = [info.st_size, info.st_mtime_ns // 1000]
        return found

    def on_part(self, worker: Worker, part: FilePart, data: bytes) -> None:
        self.take(worker.number, part, data)

    def take(self, number: int, part: FilePart, data: bytes = b"") -> None:
        """Writes one part of a stream of files."""
        kind, top, names = part["kind"], self.top(number), self._names(number, part["name"])
        partial = self._partials.pop(number, None)
        try:
            if kind in ("file", "folder", "link"):
                top.mkdir(parents=True, exist_ok=True)
            if kind == "file":
                self._partials[number] = _Partial(top)
            elif kind == "folder":
                with files.locked(top):
                    _make_folders(top, names)
            elif kind == "link":
                self._link(top, names, part["target"])
            elif kind == "gone":
                _remove(top, names)
            elif kind == "more" and partial:
                with partial.open() as file:
                    self.bytes += file.write(data)
                self._partials[number] = partial
            elif kind == "end" and partial:
                self._finish(top, names, partial, part["mode"], part["mtime"])
        except OSError as error:
            self.failures.setdefault(number, cannot_write(top / part["name"], error))

    def download(self, number: int, name: str, mode: int, mtime: int, fill: Callable[[IO[bytes]], bool]) -> bool:
        """Has `fill` write a whole file, and returns whether it came. Several threads may call this at once."""
        top, names = self.top(number), self._names(number, name)
        try:
            top.mkdir(parents=True, exist_ok=True)
            partial = _Partial(top)
            with partial.open() as file:
                if not fill(file):
                    return False
            self._finish(top, names, partial, mode, mtime)
        except OSError as error:
            self.failures.setdefault(number, cannot_write(top / name, error))
            return False
        return True

    def _names(self, number: int, name: str) -> tuple[str, ...]:
        names = tuple(each for each in name.split("/") if each not in ("", "."))
        if not names or ".." in names or name.startswith("/"):
            raise PodplayError(
                f"Worker {number} sent {name}, which would land outside {self.top(number)}.", Exit.FAILED
            )
        return names

    def _link(self, top: Path, names: tuple[str, ...], target: str) -> None:
        path = top.joinpath(*names)
        with files.locked(top):
            _make_folders(top, names[:-1])
            _make_way(path, stat.S_ISLNK)
            if not (path.is_symlink() and os.readlink(path) == target):
                path.unlink(missing_ok=True)
                path.symlink_to(target)

    def _finish(self, top: Path, names: tuple[str, ...], partial: _Partial, mode: int, mtime: int) -> None:
        """Moves a finished file into place. The copy that was here stays until the new one is whole."""
        partial.finish(mode, mtime)
        with files.locked(top):
            _make_folders(top, names[:-1])
            _make_way(path := top.joinpath(*names), stat.S_ISREG)
            os.replace(partial.path, path)
        self.files += 1
