"""Sends files, folders and links to the controller, as parts of an answer."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from ..protocol import wire
from . import files

if TYPE_CHECKING:
    from ..protocol.answers import FilePart

    Emit = Callable[[FilePart, bytes], None]

Known = dict[str, list[int]]  # name -> size and modification time of the controller's copy


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def walk(path: str, name: str) -> Iterator[tuple[str, str]]:
    yield path, name
    if _is_folder(path):
        for child in files.names_in(path):
            yield from walk(os.path.join(path, child), f"{name}/{child}")


def _send_one(emit: Emit, path: str, name: str, known: Known) -> None:
    info = os.lstat(path)
    if stat.S_ISLNK(info.st_mode):
        emit({"kind": "link", "name": name, "target": os.readlink(path)}, b"")
    elif stat.S_ISDIR(info.st_mode):
        emit({"kind": "folder", "name": name}, b"")
        os.listdir(path)
    elif stat.S_ISREG(info.st_mode) and known.get(name) != [info.st_size, info.st_mtime_ns // 1000]:
        with open(path, "rb") as file:
            emit({"kind": "file", "name": name}, b"")
            while chunk := file.read(min(wire.CHUNK, info.st_size - file.tell())):
                emit({"kind": "more", "name": name}, chunk)
        emit({"kind": "end", "name": name, "mtime": info.st_mtime_ns, "mode": stat.S_IMODE(info.st_mode)}, b"")


def send(emit: Emit, tops: list[tuple[str, str]], known: Known) -> None:
    """Emits each path under its name, a folder with all that is in it."""
    send_each(emit, (entry for top in tops for entry in walk(*top)), known)


def send_each(emit: Emit, entries: Iterable[tuple[str, str]], known: Known) -> None:
    """Emits just these paths under their names. What cannot be read is refused only after all the rest."""
    unreadable: list[tuple[str, OSError]] = []
    for path, name in entries:
        try:
            _send_one(emit, path, name, known)
        except (FileNotFoundError, NotADirectoryError):
            continue  # a running job removed it
        except OSError as error:
            unreadable.append((path, error))
    if unreadable:
        path, first = unreadable[0]
        why = "Change the owner or mode" if isinstance(first, PermissionError) else first.strerror
        which = f"{len(unreadable)} files cannot be read, such as {path}" if unreadable[1:] else f"Cannot read {path}"
        raise files.WorkerError(f"{which}. {why}.")


def is_empty_folder(path: str) -> bool:
    try:
        return _is_folder(path) and not os.listdir(path)
    except OSError:
        return False


def check_names(tops: list[tuple[str, str]]) -> None:
    if len(tops) > len({name for _, name in tops}):
        entries = (entry for top in tops for entry in walk(*top))
        if problem := clash((name, _is_folder(path)) for path, name in entries):
            raise files.WorkerError(problem)


def clash(entries: Iterable[tuple[str, bool]]) -> str | None:
    """Returns an error message if two entries have one name, unless both are folders, which merge.

    An entry is a name and whether it is a folder's.
    """
    seen: dict[str, bool] = {}
    for name, is_folder in entries:
        if name in seen and not (is_folder and seen[name]):
            return f"Two of the sources would both become {name}. Copy them to different places."
        seen[name] = is_folder
    return None
