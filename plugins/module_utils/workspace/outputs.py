"""What jobs write in a checkout: the part that --output names, and the rest."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..system import files, sending
from ..system.files import Refusal
from . import checkout
from .attempts import Attempt

if TYPE_CHECKING:
    from ..protocol.answers import Untimely, Written

_NOTE = "workdir.json"
_OF_TOOLS = r"(^|/)(__pycache__|[^/]+\.egg-info)/|(^|/)build/(lib|bdist|temp)[^/]*/"
_SHOWN = 5


def note(attempt: Attempt, folder: str, patterns: list[str]) -> None:
    files.write_json(attempt.path(_NOTE), {"folder": folder, "patterns": patterns})


def named(attempt: Attempt) -> tuple[list[tuple[str, str]], float]:
    """Each path with its name in the working folder, and the time after which a change is not this attempt's."""
    noted, record, found = files.read_json(attempt.path(_NOTE)) or {}, attempt.record(), []
    for pattern in noted.get("patterns", []):
        folder = noted["folder"]
        exact = os.path.join(folder, pattern)
        matches = [exact] if os.path.exists(exact) else glob.glob(f"{glob.escape(folder)}/{pattern}", recursive=True)
        found += [(os.path.realpath(path), os.path.relpath(path, folder)) for path in sorted(matches)]
    return found, record.get("ended", float("inf")) if record else float("inf")


def untimely(tops: list[tuple[str, str]], created: float, ended: float) -> Untimely:
    def few(names: list[str]) -> list[str]:
        return names if len(names) <= _SHOWN else [*names[:_SHOWN], f"and {len(names) - _SHOWN} more"]

    times = {}
    for path, name in (entry for top in tops for entry in sending.walk(*top)):
        with contextlib.suppress(OSError):
            if not os.path.isdir(path):
                times[name] = os.lstat(path).st_mtime
    return {
        "older": few([name for name, time in times.items() if time < created]),
        "newer": few([name for name, time in times.items() if time > ended]),
    }


def _collected(root: str) -> Iterator[str]:
    for path in glob.glob(f"{glob.escape(root)}/runs/*/attempt-*/{_NOTE}"):
        *_, run, attempt, _ = path.split("/")
        tops, until = named(Attempt(root, run, int(attempt.partition("-")[2])))
        for each, _ in (entry for top in tops for entry in sending.walk(*top)):
            with contextlib.suppress(OSError):
                if os.lstat(each).st_mtime <= until:
                    yield each


def _not_the_code(top: str) -> Iterator[tuple[str, str]]:
    """Each path with its name from the checkout."""
    try:
        names = checkout.git(top, "ls-files", "-z", "--others", "--modified").split("\0")[:-1]
    except Refusal:  # a damaged repository, so any file may be a job's
        names = [name for name in files.names_in(top) if name != ".git"]
    for name in [*names, "../displaced"]:
        yield from sending.walk(os.path.normpath(os.path.join(top, name)), name.rstrip("/"))


def uncollected(root: str) -> list[Written]:
    collected = set(_collected(root))
    found: list[Written] = []
    for top in sorted(glob.glob(f"{glob.escape(root)}/projects/*/slot-*/tree")):
        sizes = {}
        for path, name in _not_the_code(os.path.realpath(top)):
            if path not in collected and not re.search(_OF_TOOLS, name) and not os.path.isdir(path):
                with contextlib.suppress(OSError):
                    sizes[name] = os.lstat(path).st_size
        if sizes:
            largest = sorted(sizes, key=lambda name: (-sizes[name], name))[:_SHOWN]
            found.append({"checkout": top, "names": largest, "files": len(sizes), "bytes": sum(sizes.values())})
    return found
