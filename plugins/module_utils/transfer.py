"""Files to and from the controller."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator

from . import files, wire
from .agent import Agent
from .records import Attempt

Known = dict[str, list[int]]  # name -> size and modification time of the controller's copy


def _walk(path: str, name: str) -> Iterator[tuple[str, str]]:
    yield path, name
    if os.path.isdir(path) and not os.path.islink(path):
        for child in files.names_in(path):
            yield from _walk(os.path.join(path, child), f"{name}/{child}")


def _send(agent: Agent, top: str, top_name: str, known: Known) -> None:
    unreadable = []
    for path, name in _walk(top, top_name):
        try:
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
        except FileNotFoundError:
            continue  # a running job removed it
        except PermissionError:
            unreadable.append(path)
    if unreadable:
        raise files.Refusal(
            f"{len(unreadable)} files cannot be read, such as {unreadable[0]}. Change their owner or mode."
        )


def collect(agent: Agent, run: str, attempt: int, known: Known) -> None:
    """Emits a run's record and output, and the driver logs that were written during it."""
    place = Attempt(agent.root, run, attempt)
    for name in ("job.json", "record.json", "profiles", "output"):
        if os.path.isfile(place.path(name)) or files.names_in(place.path(name)):
            _send(agent, place.path(name), name, known)
    record = place.record()
    if record and agent.config["driver_logs"]:
        for name in files.names_in(agent.config["driver_logs"]):
            path = os.path.join(agent.config["driver_logs"], name)
            usable = os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK)
            if usable and record["created"] - 1 <= os.path.getmtime(path) <= record.get("ended", float("inf")) + 1:
                _send(agent, path, f"tpu_logs/{name}", known)


def send(agent: Agent, paths: list[str]) -> None:
    """Emits files and folders, each under its last name. A path may have wildcards."""
    import glob

    from .chores import at_home

    for written in paths:
        path = at_home(agent, written)
        found = [path] if os.path.exists(path) else sorted(glob.glob(path))
        if not found:
            raise files.Refusal(f"There is no {written}.")
        for each in found:
            _send(agent, os.path.realpath(each), os.path.basename(os.path.normpath(each)), {})
