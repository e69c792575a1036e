"""Answers an operator's calls: drains the worker, and finds the other Unix users who have runs on it."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from ..autostop import idleness
from ..system import files, policy, procs, subprocesses
from ..system.files import WorkerError

if TYPE_CHECKING:
    from ..protocol import requests
    from ..protocol.policy import DrainState, Login, SetDrain
    from .context import Context


def other_users(context: Context, request: requests.Nothing) -> list[Login]:
    """Returns the other Unix users' roots that have had a run, if this login has the sudo to look into them."""
    with contextlib.suppress(WorkerError, OSError):
        roots = idleness.places(idleness.WorkerPaths(None, context.config["claim_dir"], [], None)).roots
        others = [each for each in roots if each["used"] and each["uid"] != os.getuid()]
        if others and not subprocesses.attempt(["sudo", "-n", "true"]).returncode:
            return [{"user": procs.user_name(each["uid"]), "root": each["path"]} for each in others]
    return []


def read_drain(context: Context, request: requests.Nothing) -> DrainState:
    is_writable = not (os.geteuid() and context.config["claim_dir"])
    return {"drain": policy.drain_of(context.config), "is_writable": is_writable}


def set_drain(context: Context, request: SetDrain) -> None:
    path = policy.drain_file(context.config["claim_dir"], context.root)
    if not request["drain"]:
        idleness.mark(idleness.WorkerPaths.of(context.config))  # first, or the time of the drain would count as idle
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    before = os.umask(0o022)  # every user has to be able to read it
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        files.write_json(path, request["drain"], 0o644)
    finally:
        os.umask(before)
