"""Finds out for `ls` who uses each pod, by the rules of `down --idle`. It changes nothing, in the cloud or on a worker."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypedDict

from ....module_utils.protocol import calls
from ....module_utils.protocol.autostop import LookAtUse, Occupant, Use
from ....module_utils.protocol.policy import Drain
from ...cloud import factory
from ...cloud.google import access
from ...model.cloud import PodInfo, is_same
from ...model.errors import PodplayError
from ...model.pod import Pod
from ...model.target import Target
from ...transport.fleet import Fleet

_TIMEOUT = 8.0


class PodUse(TypedDict):
    use: Literal["busy", "idle", "drained", "unknown"]
    drain: Drain | None
    used_by: list[Occupant]
    queued_runs: int
    idle_since: float | None


def of(target: Target, pods: Sequence[PodInfo]) -> list[PodUse]:
    """Asks each pod's first worker, and its other workers only if the first is not in use."""
    reachable = _described(target, pods)
    uses = _ask({index: pod._replace(workers=pod.workers[:1]) for index, pod in reachable.items()})
    unused = [index for index, (first,) in uses.items() if first and _sum([first])["use"] != "busy"]
    others = _ask({index: reachable[index]._replace(workers=reachable[index].workers[1:]) for index in unused})
    return [_sum([*uses.get(index, [None]), *others.get(index, [])]) for index in range(len(pods))]


def _ask(pods: dict[int, Pod]) -> dict[int, list[Use | None]]:
    """Returns each worker's answer, or None if it gave none in time. All are asked at once, as if they were one pod."""
    places = [(index, worker) for index, pod in pods.items() for worker in pod.workers]
    if not places:
        return {}
    workers = [worker._replace(number=number) for number, (_, worker) in enumerate(places)]
    request, deadline = (
        LookAtUse(idle=None, store=None, claimed=False, mark=False, discard=[]),
        time.monotonic() + _TIMEOUT,
    )
    with contextlib.closing(Fleet(pods[places[0][0]]._replace(workers=workers), traceless=True)) as fleet:
        answers = fleet.call(calls.LOOK_AT_USE, request, until=lambda _: time.monotonic() > deadline).values
    found: dict[int, list[Use | None]] = {}
    for number, (index, _) in enumerate(places):
        found.setdefault(index, []).append(answers.get(number))
    return found


def _sum(answers: list[Use | None]) -> PodUse:
    """Returns a pod's use from its workers'."""
    known = [use for use in answers if use and use["kind"] != "trouble"]
    used_by = {(each["run"], each["owner"]): each for use in known for each in use["used_by"]}
    queued = {run for use in known for run in use["queued"]}
    drain = next((use["drain"] for use in answers if use and use["drain"]), None)
    found = PodUse(use="busy", drain=drain, used_by=list(used_by.values()), queued_runs=len(queued), idle_since=None)
    if used_by or queued:
        return found
    if drain or len(known) < len(answers):
        return {**found, "use": "drained" if drain else "unknown"}
    return {**found, "use": "idle", "idle_since": time.time() - min(use["quiet"] for use in known)}


def _described(target: Target, pods: Sequence[PodInfo]) -> dict[int, Pod]:
    """Returns the pods that the inventory says how to log in to, by their index in `pods`."""
    targets = {}
    for index, listed in enumerate(pods):
        with contextlib.suppress(PodplayError):
            other = target.other(listed)
            if listed["state"] == "READY" and (link := other.pod().cloud) and is_same(link["pod"], listed):
                targets[index] = other
    with ThreadPoolExecutor(16) as pool:
        learned = dict(
            zip(targets, pool.map(_discover_login, [other.pod() for other in targets.values()]), strict=True)
        )
    return {
        index: other.describe_again() if learned[index] else other.pod()
        for index, other in targets.items()
        if learned[index] is not None
    }


def _discover_login(pod: Pod) -> bool | None:
    """Finds out how to log in. Returns whether anything new was learned, or None if there is no way in."""
    assert pod.cloud
    if pod.cloud.get("our_key") and not access.key_file().exists():  # asking would make one, which no worker knows
        return None
    try:
        return factory.cloud(pod.cloud["options"]).discover_login(pod.cloud, may_change=False)
    except PodplayError:
        return None
