"""The messages and settings for deleting a pod once nobody uses it."""

from __future__ import annotations

import hashlib
from typing import Literal, TypedDict

from .policy import Drain

PART_PREFIX = "podplay-"
TPU_DEVICES = ["/dev/accel*", "/dev/vfio/[0-9]*"]
TPU_CLAIMS = "/tmp/podplay-claims"

UseKind = Literal["claim", "person", "trouble"]  # trouble may never pass by itself


class AutostopConfig(TypedDict):
    """What a pod needs to delete itself. It holds no secret."""

    pod: str
    project: str
    api: str  # tpu or compute
    endpoint: str | None
    store: str
    idle: float  # seconds


class IdleMetadata(AutostopConfig):
    """The metadata `podplay-idle`."""

    code: str  # the SHA-256 of the idle monitor's code, which is in the store


class Occupant(TypedDict):
    run: str | None  # None: a login, or a process that is no run's
    owner: str  # or its Unix user
    since: float | None


class Use(TypedDict):
    busy: str | None  # why the worker is in use now, or may be
    kind: UseKind | None
    quiet: float  # the seconds since it was last in use
    used_by: list[Occupant]
    queued: list[str]  # the runs that wait
    drain: Drain | None


class LookAtUse(TypedDict):
    idle: float | None  # once it has been quiet for so long, its runs are looked at too. None: they never are
    store: str | None  # for the runs that have none. Without it, the caller collects those of its own root
    claimed: bool  # the caller has just taken the claim
    mark: bool  # use that is seen now is remembered
    discard: list[str]  # patterns of working files that need not be saved


class SaveOthers(TypedDict):
    store: str | None  # for the runs that have none
    discard: list[str]


class OthersSaved(TypedDict):
    unknown: str | None  # why the other users' folders cannot be looked for
    lacking: str | None  # what is in no store


class KeepUrl(TypedDict):
    notify: str


def part_name(zone: str, pod: str) -> str:
    """Returns the name of the template and the policy that podplay makes for a slice on Compute Engine."""
    return f"{PART_PREFIX}{pod[:45]}-{hashlib.sha256(f'{zone}/{pod}'.encode()).hexdigest()[:8]}"
