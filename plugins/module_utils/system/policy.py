"""Reads a worker's policy and its drain, which every Unix user's agents and daemon obey. Only root can change them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from ..protocol.shapes import NUMBER, fits
from . import files, procs

if TYPE_CHECKING:
    from ..protocol.policy import Drain, Policy, Rules
    from ..protocol.requests import AgentConfig

FILE, URL_FILE = "/etc/podplay/policy.json", "/etc/podplay/notify-url"
_POLICY = {"max_run_time": (NUMBER, None), "max_waiting": (int, None), "high_priority": ([str], None)}


def read() -> Policy:
    found = files.read_json(FILE) or {}
    if not fits(found, _POLICY):
        raise files.WorkerError(f"{FILE} is damaged. Apply the role host again.")
    return cast("Policy", found)


def url() -> str | None:
    """Returns the URL that hears of every run on the pod."""
    return files.read_text(URL_FILE).strip() or None


def drain_file(claim_dir: str | None, root: str | None) -> str:
    """Returns the file that marks a drained worker. Where users share no claims, each has a pod of their own to drain."""
    return "/var/lib/podplay/drain.json" if claim_dir or not root else os.path.join(root, "drain.json")


def drain(claim_dir: str | None, root: str | None) -> Drain | None:
    if not os.path.exists(path := drain_file(claim_dir, root)):
        return None
    if fits(found := files.read_json(path), {"reason": str, "by": str, "since": NUMBER}):
        return cast("Drain", found)
    return {"reason": f"{path} cannot be read", "by": "somebody", "since": os.path.getmtime(path)}


def drain_of(config: AgentConfig) -> Drain | None:
    return drain(config["claim_dir"], config["root"])


def rules(config: AgentConfig) -> Rules:
    return {"user": procs.user_name(os.getuid()), "policy": read(), "drain": drain_of(config)}
