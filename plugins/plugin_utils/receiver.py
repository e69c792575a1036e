"""Writes the files that workers send, each worker's inside a folder of its own."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from ..module_utils import files
from ..module_utils.wire import Json
from .errors import Exit, PodplayError
from .pod import Worker


def cannot_write(folder: Path, error: OSError) -> str:
    return f"This machine cannot write to {folder}: {error.strerror}. Make room, or choose another folder."


class Receiver:
    def __init__(self, folder_of: Callable[[Worker], Path]) -> None:
        self._folder_of = folder_of
        self.files = 0
        self.bytes = 0
        self.failures: dict[int, str] = {}

    def known(self, worker: Worker) -> dict[str, list[int]]:
        """What is already here, so that the worker can leave it out."""
        top = self._folder_of(worker)
        whole = (path for path in top.rglob("*") if not path.name.startswith(".podplay-partial"))
        found = {str(path.relative_to(top)): path.lstat() for path in whole}
        return {name: [info.st_size, info.st_mtime_ns // 1000] for name, info in found.items()}

    def on_part(self, worker: Worker, part: Json, data: bytes) -> None:
        top = self._folder_of(worker)
        partial = top / f".podplay-partial-{os.getpid()}"  # another command may be collecting the same run
        try:
            if worker.number not in self.failures:
                self._write(worker, part, data, partial)
        except OSError as error:
            self.failures[worker.number] = cannot_write(top.parent, error)
            files.remove(str(partial))

    def _write(self, worker: Worker, part: Json, data: bytes, partial: Path) -> None:
        kind, name = next(iter(part.items()))
        top = partial.parent
        path = top / name
        if ".." in Path(name).parts or not path.parent.resolve().is_relative_to(top.resolve()):
            raise PodplayError(f"Worker {worker.number} sent {name}, which would land outside {top}.", Exit.FAILED)
        if kind == "more":
            with partial.open("ab") as file:
                file.write(data)
            self.bytes += len(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "file":
            partial.unlink(missing_ok=True)
            partial.touch()
        elif kind == "end":  # the copy that was here stays until the new one is whole
            partial.chmod(part["mode"] & 0o777 | 0o600)
            os.utime(partial, ns=(part["mtime"], part["mtime"]))
            partial.replace(path)
            self.files += 1
        elif path.is_symlink():
            path.unlink()
        if kind == "folder":
            path.mkdir(exist_ok=True)
        elif kind == "link" and not path.exists():
            path.symlink_to(part["target"])
