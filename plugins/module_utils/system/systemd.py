"""systemd's units. Where it is not running, their files wait for it."""

from __future__ import annotations

import os
import re
import time

from . import files, programs

UNITS = "/etc/systemd/system"


def is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def tell(*args: str) -> None:
    if is_running():
        programs.run(["systemctl", *args])


def escaped(path: str) -> str:
    """As `systemd-escape --path` has it."""
    name = re.sub(rb"^\.|[^A-Za-z0-9:_./]", lambda found: b"\\x%02x" % found[0][0], os.fsencode(path).strip(b"/"))
    return name.decode().replace("/", "-")


def _write(path: str, content: str) -> None:
    if content:
        with open(path, "w") as file:
            file.write(content)
        os.chmod(path, 0o644)
    else:
        files.remove(path)
    tell("daemon-reload")


def start_once(name: str, content: str) -> str:
    """Starts a unit without enabling it. If it fails, its file is put back as it was, and its journal is returned."""
    path, began = f"{UNITS}/{name}", int(time.time())
    before = files.read_text(path)
    _write(path, content)
    started = programs.attempt(["systemctl", "start", "--", name])
    if not started.returncode:
        return ""
    journal = programs.attempt(
        ["journalctl", "-q", "--no-pager", "--output=cat", f"--since=@{began}", f"--unit={name}"]
    )
    _write(path, before)
    return journal.stdout or started.stderr
