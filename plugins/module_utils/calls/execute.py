"""Runs a command of the user's, for as long as the controller stays."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time
from typing import TYPE_CHECKING

from ..protocol import wire
from ..system import programs

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Emit, Visit


def run(visit: Visit, request: requests.Execute, emit: Emit[answers.Printed]) -> int:
    argv = request["argv"]
    try:
        process = subprocess.Popen(
            argv,
            cwd=visit.at_home(),
            env={**os.environ, **request["env"]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        emit({}, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        return 127
    assert process.stdout
    try:
        while not programs.controller_left():
            ended = process.poll() is not None  # what it put in the background may keep the pipe open
            waiting = select.select([process.stdout], [], [], 0 if ended else 0.25)[0]
            if data := os.read(process.stdout.fileno(), wire.CHUNK) if waiting else b"":
                emit({}, data)
            elif ended:
                return process.returncode
            elif waiting:
                time.sleep(0.005)
        raise SystemExit(0)
    finally:
        if process.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGTERM)
