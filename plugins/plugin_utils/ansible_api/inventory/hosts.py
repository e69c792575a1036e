"""What a source gives the inventory plugin."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...model.cloud import Addresses, PodInfo, Survey

Variables = dict[str, object]
# Makes a survey or takes it from Ansible's cache, and says whether it was cached.
Cache = Callable[[Callable[[], Survey]], tuple[Survey, bool]]


class PodHosts(NamedTuple):
    name: str
    workers: list[Variables]  # in the pod's order
    defaults: Variables  # which anything that the user sets will override


class Hosts(NamedTuple):
    pods: list[PodHosts]
    facts: Variables  # for every host, localhost included, for verbs that need no worker


def documented(pod: PodInfo, slice_number: int, addresses: Addresses) -> Variables:
    return {
        "tpu_slice": slice_number,
        "tpu_project": pod["project"] or None,
        "tpu_zone": pod["zone"] or None,
        "tpu_accelerator_type": pod["accelerator_type"],
        "tpu_state": pod["state"],
        "tpu_labels": pod["labels"],
        "tpu_internal_ip": addresses["internal"],
        "tpu_external_ip": addresses["external"],
    }
