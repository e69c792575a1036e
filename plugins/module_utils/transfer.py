"""Files to and from the controller."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator

from .agent import Agent
from .protocol import wire
from .records import Attempt
from .system import files

Known = dict[str, list[int]]  # name -> size and modification time of the controller's copy


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _walk(path: str, name: str) -> Iterator[tuple[str, str]]:
    yield path, name
    if _is_folder(path):
        for child in files.names_in(path):
            yield from _walk(os.path.join(path, child), f"{name}/{child}")


def _send_one(agent: Agent, path: str, name: str, known: Known) -> None:
    info = os.lstat(path)
    if stat.S_ISLNK(info.st_mode):
        agent.emit({"link": name, "target": os.readlink(path)})
    elif stat.S_ISDIR(info.st_mode):
        agent.emit({"folder": name})
        os.listdir(path)
    elif stat.S_ISREG(info.st_mode) and known.get(name) != [info.st_size, info.st_mtime_ns // 1000]:
        with open(path, "rb") as file:
            agent.emit({"file": name})
            while chunk := file.read(min(wire.CHUNK, info.st_size - file.tell())):
                agent.emit({"more": name}, chunk)
        agent.emit({"end": name, "mtime": info.st_mtime_ns, "mode": stat.S_IMODE(info.st_mode)})


def _send(agent: Agent, tops: list[tuple[str, str]], known: Known) -> None:
    """Emits each path under its name. What cannot be read is refused only after all the rest."""
    unreadable: list[tuple[str, OSError]] = []
    for top in tops:
        for path, name in _walk(*top):
            try:
                _send_one(agent, path, name, known)
            except (FileNotFoundError, NotADirectoryError):
                continue  # a running job removed it
            except OSError as error:
                unreadable.append((path, error))
    if unreadable:
        path, first = unreadable[0]
        why = "Change their owner or mode" if isinstance(first, PermissionError) else first.strerror
        raise files.Refusal(f"{len(unreadable)} files cannot be read, such as {path}. {why}.")


def collect(agent: Agent, run: str, attempt: int, known: Known) -> None:
    """Emits a run's record and output, and the driver logs that were written during it."""
    place = Attempt(agent.root, run, attempt)
    tops = [(place.path(name), name) for name in ("job.json", "record.json", "profiles", "output")]
    tops = [(path, name) for path, name in tops if not _is_empty_folder(path)]
    record = place.record()
    if record and agent.config["driver_logs"]:
        for name in files.names_in(agent.config["driver_logs"]):
            path = os.path.join(agent.config["driver_logs"], name)
            usable = os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK)
            if usable and record["created"] - 1 <= os.path.getmtime(path) <= record.get("ended", float("inf")) + 1:
                tops.append((path, f"tpu_logs/{name}"))
    _send(agent, tops, known)


def _is_empty_folder(path: str) -> bool:
    try:
        return _is_folder(path) and not os.listdir(path)
    except OSError:
        return False


def send(agent: Agent, paths: list[str]) -> None:
    """Emits files and folders, each under its last name. A path may have wildcards."""
    import glob

    from .chores import at_home

    tops = []
    for written in paths:
        path = at_home(agent, written)
        found = [path] if os.path.exists(path) else sorted(glob.glob(path))
        if not found:
            raise files.Refusal(f"There is no {written}.")
        tops += [(os.path.realpath(each), os.path.basename(os.path.normpath(each))) for each in found]
    tops = list(dict.fromkeys(tops))
    if len(tops) > len({name for _, name in tops}):
        entries = (entry for top in tops for entry in _walk(*top))
        if problem := clash((name, _is_folder(path)) for path, name in entries):
            raise files.Refusal(problem)
    _send(agent, tops, {})


def clash(entries: Iterable[tuple[str, bool]]) -> str | None:
    """Takes each name with whether it is a folder's. Folders of one name merge; anything else would be lost."""
    seen: dict[str, bool] = {}
    for name, is_folder in entries:
        if name in seen and not (is_folder and seen[name]):
            return f"Two of the sources would both become {name}. Copy them to different places."
        seen[name] = is_folder
    return None
