"""Finds and ends processes by descent or by a run's mark, never by name."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable

from . import files

LINUX = sys.platform == "linux"
PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 15, 36


def prctl(option: int, value: int | bytes) -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value) if isinstance(value, int) else value, 0, 0, 0)


def boot_id() -> str:
    return files.read_text("/proc/sys/kernel/random/boot_id").strip()


def _pids() -> list[int]:
    return [int(name) for name in files.names_in("/proc") if name.isdigit()]


def _parents() -> dict[int, int]:
    """The parent of every process that still runs."""
    if not LINUX:
        import subprocess

        with subprocess.Popen(["ps", "-axo", "pid=,ppid=,stat="], stdout=subprocess.PIPE, text=True) as ps:
            rows = [line.split() for line in ps.communicate()[0].splitlines()]
        return {int(pid): int(parent) for pid, parent, state in rows if state[0] != "Z" and int(pid) != ps.pid}
    parents = {}
    for pid in _pids():
        fields = files.read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
        # A zombie with threads left has not yet let go of its files.
        if fields and (fields[0] != "Z" or int(fields[17]) > 1):
            parents[pid] = int(fields[1])
    return parents


def descendants() -> list[int]:
    """Everything below this process. For a subreaper that includes processes which detached themselves."""
    try:
        if LINUX:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def marks() -> dict[int, str]:
    """The PODPLAY_OUTPUT that each process started with. It is unique to a worker's attempt at a run."""
    found = {}
    for pid in _pids():
        for entry in files.read_text(f"/proc/{pid}/environ").split("\0"):
            if entry.startswith("PODPLAY_OUTPUT="):
                found[pid] = entry.partition("=")[2]
    return found


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def kill_all(find: Callable[[], list[int]], limit: float = 30.0) -> list[int]:
    """Kills until nothing is found, which outruns a process that keeps forking. Returns what would not die."""
    deadline = time.monotonic() + limit
    while (pids := find()) and time.monotonic() < deadline:
        send(pids, signal.SIGKILL)
        time.sleep(0.02)
    return pids
