"""What a pod's operator has decided: its policy, and whether it is drained."""

from __future__ import annotations

from typing import TypedDict

PRIORITIES = ("high", "normal", "low")


class Policy(TypedDict, total=False):
    """/etc/podplay/policy.json. What it leaves out is not limited."""

    max_run_time: float
    max_waiting: int  # runs of each owner
    high_priority: list[str]  # the owners and Unix users who may use it


class Drain(TypedDict):
    reason: str
    by: str
    since: float


class Rules(TypedDict):
    """All of that as one Unix user finds it on a worker."""

    user: str
    policy: Policy
    drain: Drain | None


class SetDrain(TypedDict):
    drain: Drain | None


class DrainState(TypedDict):
    drain: Drain | None
    is_writable: bool  # by this login, without sudo


class Login(TypedDict):
    """Another Unix user who has runs on a worker."""

    user: str
    root: str
