"""A pod as its provider describes it, and as it is asked for."""

from __future__ import annotations

import datetime
import re
from typing import NotRequired, TypedDict

from ...module_utils.protocol.job import ApiOptions, Whereabouts
from .inventory import Options

# Dead for good, yet still counted against quota.
DEAD = ("PREEMPTED", "TERMINATED", "FAILED", "SUSPENDED")
GOING = ("DELETING", "SUSPENDING")


class Addresses(TypedDict):
    internal: str | None
    external: str | None


class Slice(TypedDict):
    name: str
    id: str
    workers: list[Addresses]


class PodPlace(TypedDict):
    name: str
    project: str
    zone: str
    queued_resource: str | None


class PodInfo(PodPlace):
    """As `ls --json` and the modules give it."""

    state: str
    health: str | None
    accelerator_type: str | None
    topology: str | None
    slices: int
    tier: str
    labels: dict[str, str]
    owner: str | None
    created: str | None
    nodes: list[Slice]


class PodRequest(TypedDict):
    """Each is None unless it was asked for, and only what was asked for is compared."""

    accelerator_type: str | None
    topology: str | None
    slices: int | None
    tier: str | None
    queued: bool | None
    runtime_version: str | None
    network: str | None
    subnetwork: str | None
    internal_ips: bool | None
    service_account: str | None
    labels: dict[str, str] | None
    data_disks: list[str] | None
    startup_script: str | None


class Seen(TypedDict):
    name: str
    project: str
    zone: str
    state: str


class CloudFacts(TypedDict):
    """What the inventory's cloud source saw, for every host."""

    options: Options  # with gcloud's settings where the file is silent
    api: ApiOptions
    pods: list[Seen]
    silent: list[str]  # zones that did not answer
    cached: bool


class Survey(TypedDict):
    """The slow part of a cloud inventory, which Ansible may cache."""

    pods: list[PodInfo]
    silent: list[str]
    from_metadata: bool


class Learned(TypedDict, total=False):
    """access/POD.json: how to get into one incarnation of a pod."""

    pinned: list[str]
    unpinned: int
    instances: dict[str, str | None]
    os_login: bool
    user: str | None


class CloudLink(TypedDict):
    """What the inventory tells of the pod that a host belongs to."""

    pod: PodInfo
    options: ApiOptions
    iap: bool
    from_metadata: bool  # this machine is one of its workers, and the API was not asked
    user: str | None  # the login that the inventory supplied
    supplied_args: str
    # Once the play's own SSH settings are known: whether it has left the key and the user to us.
    our_key: NotRequired[bool]
    our_user: NotRequired[bool]


def label_value(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "_", text.lower())[:63]


def place_of(name: str, cloud: Whereabouts) -> PodPlace:
    return {"name": name, "project": cloud["project"], "zone": cloud["zone"], "queued_resource": None}


def is_usable(pod: PodInfo | None) -> bool:
    return pod is not None and pod["state"] not in (*DEAD, *GOING)


def is_same(seen: PodInfo, now: PodInfo) -> bool:
    """Whether a pod is the one that was seen, and not a later one of its name."""
    if seen["nodes"] and now["nodes"]:
        return bool({node["id"] for node in seen["nodes"]} & {node["id"] for node in now["nodes"]})
    if not (seen["created"] and now["created"]):
        return seen["created"] == now["created"]
    # An inventory has a node's time, and its queued resource is older.
    return datetime.datetime.fromisoformat(now["created"]) <= datetime.datetime.fromisoformat(seen["created"])
