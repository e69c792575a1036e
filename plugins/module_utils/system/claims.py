"""Claims on a host's chips.

A claim is a readable file whose holder keeps it locked, so the kernel ends the claim when the holder dies or the host
reboots. The folder's own lock makes looking and taking one step.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from . import files

if TYPE_CHECKING:
    from ..protocol.answers import HeldClaim

_LOCK_LIMIT = 15.0


class Claim:
    def __init__(self, fd: int, slot: int) -> None:
        self.fd = fd
        self.slot = slot  # the lowest number that no other claim on the host has


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _exclusive(folder: str) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        deadline = time.monotonic() + _LOCK_LIMIT
        while not _try_lock(fd):
            if time.monotonic() > deadline:
                raise files.Refusal(
                    f"A process that seems frozen keeps {folder} locked. `podplay exec -- lslocks` shows which. End it."
                )
            time.sleep(0.005)
        yield
    finally:
        os.close(fd)


def _scan(folder: str, tidy: bool) -> list[HeldClaim]:
    held = []
    for name in files.names_in(folder):
        path = os.path.join(folder, name)
        try:
            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            unknown = {"run": "unknown", "owner": "unknown", "chips": None}
            held.append(cast("HeldClaim", {**unknown, **(files.read_json(path) or {})}))
        except OSError:
            continue
        else:
            if tidy and name.endswith(".claim"):
                files.remove(path)
    return held


def live(folder: str) -> list[HeldClaim]:
    if not os.path.isdir(folder):
        return []
    with _exclusive(folder):
        return _scan(folder, tidy=False)


def rivals(held: list[HeldClaim], chips: list[int] | None) -> list[HeldClaim]:
    """The claims in the way of one on these chips. None stands for the whole host."""
    return [other for other in held if chips is None or other["chips"] is None or set(chips) & set(other["chips"])]


def free_slot(held: list[HeldClaim]) -> int:
    used = {other.get("slot") for other in held}
    return min(set(range(len(used) + 1)) - used)


def take(folder: str, info: HeldClaim) -> Claim | list[HeldClaim]:
    """The new claim, or the claims in its way."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o777)
    with _exclusive(folder):
        held = _scan(folder, tidy=True)
        blocking = rivals(held, info["chips"])
        if blocking:
            return blocking
        slot = free_slot(held)
        fd = os.open(os.path.join(folder, os.urandom(8).hex() + ".claim"), os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        try:
            os.fchmod(fd, 0o644)
            fcntl.flock(fd, fcntl.LOCK_EX)
            os.write(fd, json.dumps({**info, "slot": slot}).encode())
        except OSError:
            os.close(fd)
            raise
        return Claim(fd, slot)
