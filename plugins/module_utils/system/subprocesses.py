"""Runs programs for a call, and ends them if the controller leaves."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence

from .files import WorkerError

doing = ""  # what a long program has last said of its progress, which the agent passes on


def controller_left() -> bool:
    poller = select.poll()
    poller.register(0, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
    return bool(poller.poll(0))


def attempt(
    argv: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None, data: bytes = b"", news: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end. A program that is not installed exits 127, as in a shell.

    `news` is a pattern for the parts of its stderr that tell of its progress.
    """
    global doing
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    except FileNotFoundError as error:
        return subprocess.CompletedProcess(argv, 127, "", f"{error.filename} was not found on this worker. Install it.")
    unsent: bytes | None = data
    while True:
        try:
            out, err = process.communicate(unsent, timeout=0.25)
            return subprocess.CompletedProcess(argv, process.returncode, os.fsdecode(out), err.decode(errors="replace"))
        except subprocess.TimeoutExpired as running:
            unsent = None
            if news and (said := re.findall(news, (running.stderr or b"").decode(errors="replace"))):
                doing = said[-1]
            if controller_left():
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise SystemExit(0) from None


def run(
    argv: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None, data: bytes = b"", news: str = ""
) -> str:
    """Runs a program and returns its stdout. Raises a WorkerError with its stderr if it fails."""
    result = attempt(argv, cwd, env, data, news)
    if result.returncode:
        raise WorkerError((result.stderr or result.stdout).strip()[-6000:] or f"{argv[0]} exited {result.returncode}")
    return result.stdout
