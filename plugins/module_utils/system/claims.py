"""Claims on a host's chips.

A claim is a readable file whose holder keeps it locked, so the kernel ends the claim when the holder dies or the host
reboots. The folder's own lock makes looking and taking one step. Entries in the queue for the chips are kept likewise, in
a file for each process that has any.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import itertools
import json
import os
import stat
import time
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, cast

from ..protocol.states import MOST_WAITING
from . import files, turns

if TYPE_CHECKING:
    from ..protocol.answers import HeldClaim

PROTOCOL = 4  # of what passes among podplay's processes on a pod. A release that changes any of it raises this
_LOCK_TIMEOUT = 15.0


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
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while not _try_lock(fd):
            if time.monotonic() > deadline:
                raise files.WorkerError(
                    f"A process that seems frozen keeps {folder} locked. "
                    "`podplay exec -- lslocks` shows which process to kill."
                )
            time.sleep(0.005)
        yield
    finally:
        os.close(fd)


def _scan(folder: str, tidy: bool, queues: bool = False) -> list[HeldClaim]:
    held = []
    for name in [name for name in files.names_in(folder) if name.endswith(".line") == queues]:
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
            if tidy and name.endswith((".claim", ".line")):
                files.remove(path)
    return held


def _waiting(folder: str, tidy: bool) -> list[HeldClaim]:
    """Returns the waiting runs, in the order of the queue."""
    waiting = [each for queue in _scan(folder, tidy, True) for each in queue.get("waiting", [])]
    return turns.in_order(waiting, turns.latest(folder)) if waiting else []


def live(folder: str) -> list[HeldClaim]:
    """Returns the claims, and after them the runs that wait, which have a `number`."""
    if not os.path.isdir(folder):
        return []
    with _exclusive(folder):
        return _scan(folder, tidy=False) + _waiting(folder, tidy=False)


def startable(folder: str) -> list[HeldClaim]:
    """Returns the waiting runs whose chips are free, and are not wanted by a run ahead of them."""
    with _exclusive(folder):
        taken, found = _scan(folder, tidy=True), []
        for run in () if any(each["chips"] is None for each in taken) else _waiting(folder, tidy=True):
            if not rivals(taken, run["chips"]):
                found.append(run)
            if run["chips"] is None:
                break
            if run["chips"] not in (each["chips"] for each in taken):
                taken.append(run)
    return found


def require_same_release(folder: str) -> None:
    """Refuses a worker on which another release of podplay has a run, live or waiting."""
    for held in live(folder):
        if held.get("protocol") != PROTOCOL and held["run"][:1].isdigit():
            raise files.WorkerError(
                f"The run {held['run']} of {held['owner']} belongs to another release of podplay, and two releases cannot "
                "share a pod. Wait for its end, or cancel it with that release."
            )


def covers(claim: HeldClaim, run: str | None) -> bool:
    """Returns whether a claim belongs to a run. A sweep's claim belongs to its trials too."""
    return bool(run and "number" not in claim and f"{run}-".startswith(f"{claim['run']}-"))


def rivals(held: list[HeldClaim], chips: list[int] | None) -> list[HeldClaim]:
    """Returns the claims that conflict with a claim on these chips. None stands for the whole host."""
    return [other for other in held if chips is None or other["chips"] is None or set(chips) & set(other["chips"])]


def free_slot(held: list[HeldClaim]) -> int:
    used = {other.get("slot") for other in held}
    return min(set(range(len(used) + 1)) - used)


def make_folder(folder: str) -> None:
    """Makes the folder of claims one in which every user can add files, and remove only their own."""
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    elif os.lstat(folder).st_mode != stat.S_IFDIR | 0o777:  # the site has chosen its mode
        return
    with contextlib.suppress(OSError):  # it may be another user's
        os.chmod(folder, 0o1777)


def _locked_file(path: str, content: object) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    try:
        os.fchmod(fd, 0o644)
        fcntl.flock(fd, fcntl.LOCK_EX)
        _rewrite(fd, content)
    except OSError:
        os.close(fd)
        raise
    return fd


def _rewrite(fd: int, content: object) -> None:
    data = json.dumps(content).encode()
    if os.pwrite(fd, data, 0) < len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    os.ftruncate(fd, len(data))


def take(folder: str, info: HeldClaim) -> Claim | list[HeldClaim]:
    """Takes and returns a claim. Otherwise returns the claims in its way, or if there are none the runs that wait ahead of it."""
    make_folder(folder)
    with _exclusive(folder):
        held = _scan(folder, tidy=True)
        if blocking := rivals(held, info["chips"]):
            return blocking
        ahead = itertools.takewhile(lambda each: not covers(info, each["run"]), _waiting(folder, tidy=True))
        if blocking := rivals(list(ahead), info["chips"]):
            return blocking
        if info["run"][:1].isdigit() and info["chips"] != []:  # neither a chore nor a spare slot
            turns.note(folder, info["owner"])
        slot = free_slot(held)
        path = os.path.join(folder, os.urandom(8).hex() + ".claim")
        return Claim(_locked_file(path, {**info, "slot": slot, "protocol": PROTOCOL}), slot)


def relabel(folder: str, claim: Claim, info: HeldClaim) -> None:
    with _exclusive(folder):
        _rewrite(claim.fd, {**info, "slot": claim.slot, "protocol": PROTOCOL})


def _require_room(waiting: list[HeldClaim], runs: list[HeldClaim], most_each: int | None) -> None:
    own = sum(each["owner"] == runs[0]["owner"] for each in waiting)
    if most_each is not None and own + len(runs) > most_each:
        raise files.WorkerError(
            f"The pod's policy lets each owner have {most_each:,} runs waiting. {runs[0]['owner']} has {own:,}, and "
            f"submits {len(runs):,} more. Submit fewer, or wait for some to start."
        )
    if len(waiting) + len(runs) > MOST_WAITING:
        raise files.WorkerError(
            f"The queue's length is {len(waiting):,}, and {len(runs):,} more would pass the limit of "
            f"{MOST_WAITING:,}. Submit them later."
        )


class QueueEntries:
    """This process's entries in the queue."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, os.path.join(folder, os.urandom(8).hex() + ".line")
        self._waiting: list[HeldClaim] = []
        self._fd: int | None = None

    def add(self, runs: list[HeldClaim], first: int | None = None, most_each: int | None = None) -> int:
        """Adds one owner's runs from the number `first` on, or else after all others. Returns the number of the first."""
        make_folder(self._folder)
        with _exclusive(self._folder):
            if first is None:
                waiting = _waiting(self._folder, tidy=True)
                _require_room(waiting, runs, most_each)
                first = max([0, *(each["number"] for each in waiting)]) + 1
            numbered: list[HeldClaim] = [
                {**run, "number": first if first == turns.HEAD else first + n, "protocol": PROTOCOL}
                for n, run in enumerate(runs)
            ]
            self._write(self._waiting + numbered)
        return first

    def remove(self, runs: Container[str]) -> None:
        with _exclusive(self._folder):
            self._write([each for each in self._waiting if each["run"] not in runs])

    def mend(self) -> None:
        """Writes the entries again if their file has been emptied, or the runs would wait for ever."""
        if self._waiting and os.path.exists(self._path) and not os.path.getsize(self._path):
            self.remove(())

    def _write(self, waiting: list[HeldClaim]) -> None:
        if waiting:
            content = {"waiting": waiting}
            if self._fd is None:
                self._fd = _locked_file(self._path, content)
            else:
                _rewrite(self._fd, content)
        elif self._fd is not None:
            files.remove(self._path)
            os.close(self._fd)
            self._fd = None
        self._waiting = waiting
