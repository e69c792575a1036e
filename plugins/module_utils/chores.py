"""The user's own commands and uploads."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time

from . import shell
from .agent import Agent
from .protocol import wire


def at_home(agent: Agent, path: str = "") -> str:
    """A path as a login would read it. On the practice pod each worker's folder is its home."""
    home: str = os.path.expanduser(agent.config["home"])
    return os.path.join(home, path[2:] if path == "~" or path.startswith("~/") else path)


def execute(agent: Agent, argv: list[str], env: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(
            argv,
            cwd=at_home(agent),
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        agent.emit({}, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        return 127
    assert process.stdout
    try:
        while not shell.controller_left():
            ended = process.poll() is not None  # what it put in the background may keep the pipe open
            waiting = select.select([process.stdout], [], [], 0 if ended else 0.25)[0]
            if data := os.read(process.stdout.fileno(), wire.CHUNK) if waiting else b"":
                agent.emit({}, data)
            elif ended:
                return process.returncode
            elif waiting:
                time.sleep(0.005)
        raise SystemExit(0)
    finally:
        if process.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGTERM)


def receive(agent: Agent, destination: str, names: list[str]) -> None:
    """Unpacks an uploaded tar archive as cp would place its members: inside a folder, or under a new name."""
    import tarfile
    import tempfile

    from . import unpacking

    target = at_home(agent, destination)
    inside = os.path.isdir(target) or target.endswith("/") or len(names) > 1
    folder = target if inside else os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as upload:
        upload.writelines(agent.upload())
        upload.seek(0)
        with tarfile.open(fileobj=upload) as archive:
            unpacking.unpack(
                archive, lambda name: os.path.join(folder, name) if inside else target + name[len(names[0]) :]
            )
