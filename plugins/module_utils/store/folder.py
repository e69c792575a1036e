"""An object store in a folder that several machines see. New files get the folder's own mode, so a team can share it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import IO, TypeVar

from ..protocol.wire import CHUNK
from ..system import files
from .interface import (
    ABSENT,
    BadName,
    Conflict,
    FileChanged,
    Listed,
    LocalError,
    ObjectStore,
    Outage,
    Stored,
    StoreError,
    check_name,
    checksum,
    first_bytes,
)

T = TypeVar("T")

_OURS = ".podplay-"
_OF_THE_NAME = (errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)
_LASTING = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ELOOP)


def _generation(info: os.stat_result) -> str:
    return f"{info.st_ino}-{info.st_mtime_ns}"


class FolderObjectStore:
    """A store in a folder. The folder itself is never created here, as that would hide a missing mount."""

    def __init__(self, address: str) -> None:
        self.address = address

    def _path(self, name: str) -> str:
        """Returns an object's path. Refuses links, with which another user could make us read or write our own files."""
        check_name(name)
        path = self.address
        for part in name.split("/"):
            path = os.path.join(path, part)
            if part.startswith(_OURS) or os.path.islink(path):
                raise BadName(f"{path} is a link or is reserved, so it is not part of the store.")
        return path

    @contextlib.contextmanager
    def _asking(self, verb: str, may_lack: bool = False) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not os.path.isdir(self.address) and error.errno not in _LASTING:
                raise StoreError(
                    f"The store {self.address} is not a folder on this machine. Check its name, or mount it."
                ) from None
            if may_lack and error.errno in (errno.ENOENT, *_OF_THE_NAME):
                return
            message = f"The store {self.address} cannot be {verb}: {error.strerror}."
            if error.errno in _LASTING:
                raise StoreError(f"{message} Everyone who uses the store needs write access to that folder.") from None
            raise (BadName if error.errno in _OF_THE_NAME else Outage)(message) from None

    def _create(self, path: str, flags: int = os.O_EXCL) -> IO[bytes]:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600)
        with contextlib.suppress(OSError):  # it may be somebody else's
            os.fchmod(fd, os.stat(self.address).st_mode & 0o666)
        return open(fd, "w+b")

    def make(self, folder: str) -> None:
        if folder != self.address and not os.path.isdir(folder):
            self.make(os.path.dirname(folder))
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
                with contextlib.suppress(OSError):
                    os.chmod(folder, stat.S_IMODE(os.stat(self.address).st_mode) & ~stat.S_ISVTX)

    def _put(self, name: str, chunks: Iterable[bytes], generation: str | None, md5: str | None = None) -> str:
        path = self._path(name)
        folder = os.path.dirname(path)
        staging = os.path.join(folder, _OURS + os.urandom(8).hex())
        with self._asking("written"), contextlib.ExitStack() as stack:
            stack.callback(files.remove, staging)
            self.make(folder)
            with self._create(staging) as file:
                file.writelines(chunks)
                if md5 and checksum(file, file.tell()) != md5:
                    raise FileChanged("It changed while it was read")
            with contextlib.suppress(OSError):  # an inode is used again, and a file system's own clock is coarse
                os.utime(staging, ns=(time.time_ns(),) * 2)
            if generation is not None:
                fcntl.flock(stack.enter_context(self._create(os.path.join(folder, f"{_OURS}lock"), 0)), fcntl.LOCK_EX)
                found = self.read(name)
                if generation != (found.generation if found else ABSENT):
                    raise Conflict(f"{path} has changed.")
            new = _generation(os.stat(staging))
            os.replace(staging, path)
            return new

    def read(self, name: str) -> Stored | None:
        with self._asking("read", may_lack=True), open(self._path(name), "rb") as file:
            return Stored(file.read(), _generation(os.fstat(file.fileno())))
        return None

    def write(self, name: str, data: bytes, generation: str | None = None) -> str:
        return self._put(name, [data], generation)

    def upload(self, name: str, file: IO[bytes], size: int, md5: str | None = None) -> None:
        self._put(name, first_bytes(file, size), None, md5)

    def download(self, name: str, file: IO[bytes]) -> bool:
        with self._asking("read", may_lack=True), open(self._path(name), "rb") as source:
            while chunk := source.read(CHUNK):
                try:
                    file.write(chunk)
                except OSError as error:
                    raise LocalError(error.strerror) from None
            return True
        return False

    def list(self, folder: str, deep: bool = True, start: str = "") -> dict[str, Listed]:
        found = {}
        with self._asking("listed", may_lack=True), os.scandir(self._path(folder[:-1])) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith(_OURS) or not entry.name.isprintable():
                    continue
                if entry.is_file(follow_symlinks=False) and entry.name >= start:
                    with contextlib.suppress(FileNotFoundError):
                        found[entry.name] = Listed(entry.stat().st_size, _generation(entry.stat()))
                elif deep and entry.is_dir(follow_symlinks=False):
                    below = self.list(f"{folder}{entry.name}/")
                    found.update({f"{entry.name}/{name}": each for name, each in below.items()})
        return {name: each for name, each in found.items() if name >= start}

    def delete(self, name: str) -> None:
        with self._asking("written", may_lack=True):
            os.unlink(self._path(name))


def within(address: str, limit: float, work: Callable[[], T]) -> T:
    """Returns the result of `work`, or raises Outage after `limit` seconds. The work may still finish after that."""
    outcome: Future[T] = Future()

    def do() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    if not wait([outcome], limit).done:
        raise Outage(f"The store {address} has not answered in {limit:g} s. Check its mount.")
    return outcome.result()


class TimeoutStore:
    """A store with a timeout on every call but uploads and downloads, as a mount whose server has gone blocks forever."""

    def __init__(self, objects: ObjectStore, limit: float) -> None:
        self._objects, self._limit, self.address = objects, limit, objects.address

    def read(self, name: str) -> Stored | None:
        return within(self.address, self._limit, lambda: self._objects.read(name))

    def write(self, name: str, data: bytes, generation: str | None = None) -> str:
        return within(self.address, self._limit, lambda: self._objects.write(name, data, generation))

    def upload(self, name: str, file: IO[bytes], size: int, md5: str | None = None) -> None:
        self._objects.upload(name, file, size, md5)

    def download(self, name: str, file: IO[bytes]) -> bool:
        return self._objects.download(name, file)

    def list(self, folder: str, deep: bool = True, start: str = "") -> dict[str, Listed]:
        return within(self.address, self._limit, lambda: self._objects.list(folder, deep, start))

    def delete(self, name: str) -> None:
        within(self.address, self._limit, lambda: self._objects.delete(name))


def try_to_make(store: str, folder: str) -> None:
    """Makes a folder in a store, for a job to write in. No job waits for a store that is down."""
    with contextlib.suppress(OSError, Outage):
        within(store, 5, lambda: FolderObjectStore(store).make(folder))
