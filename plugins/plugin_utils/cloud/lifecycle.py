"""Lists, creates, changes and deletes pods, through either API.

Each step starts from what the cloud says now, so an interrupted one can be repeated.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ...module_utils.protocol.wire import Json
from ..model.cloud import (
    DEAD,
    GOING,
    OWNER_LABEL,
    PodInfo,
    PodPlace,
    PodRequest,
    check_name,
    is_same,
    is_usable,
    key_serves,
)
from ..model.errors import Exit, PodplayError
from ..output import report
from ..store import pod_specs
from . import pod_spec
from .google import access, failures
from .google.polling import Poller
from .interface import CapacityError, Created, DriftError, Found, Listing, PodChangedError

if TYPE_CHECKING:
    from ..store.repository import RunRepository
    from .adapter import Adapter

    Api = Adapter[Any]


def pods(apis: list[Api], zones: list[str], waiting: bool) -> Listing:
    """Lists the pods of several projects and zones."""

    def listed(place: tuple[Api, str]) -> Listing:
        api, zone = place
        try:
            return api.pods(zone, waiting)
        except CapacityError as error:  # a zone that is closed to the project
            if len(zones) == 1:
                raise
            report.warn(f"{zone} is left out. {error}")
            return Listing([], [])

    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(listed, [(api, zone) for api in apis for zone in zones]))
    found = Listing([pod for part in parts for pod in part.pods], sorted({z for part in parts for z in part.silent}))
    if found.silent and "all" not in zones:
        raise found.unanswered()
    return found


def look(api: Api, pod: PodPlace) -> Found | None:
    """Returns what is now in the place of a pod."""
    return api.find(pod["zone"], pod["name"], pod["queued_resource"])


def _locate(api: Api, zones: list[str], name: str) -> Found | None:
    """Returns the pod of that name in any of the zones, a living one before a dead one. Leftovers are no pod."""
    there = []
    for zone in zones:
        with contextlib.suppress(CapacityError):  # the zone is closed to the project, which creating will say
            if (found := api.find(zone, name)) and not found.is_left_over:
                there.append(found)
    return min(there, key=lambda each: each.pod["state"] in DEAD, default=None)


def _state(found: Found) -> str:
    """Returns the pod's state, or "under maintenance": a node that is being moved stays READY, and resumes on its new hosts."""
    moving = any(member.get("health") == "UNHEALTHY_MAINTENANCE" for member in found.members)
    return "under maintenance" if moving and found.pod["state"] == "READY" else found.pod["state"]


def _until_ready(api: Api, zone: str, name: str, poller: Poller, patient: bool | None = None) -> Found:
    while True:
        with poller.asking():
            if not (found := _locate(api, [zone], name)):  # as happens to a node for which there was no capacity
                raise CapacityError(f"{name} vanished while it was being created. Try again.", Exit.NOT_STARTED)
            if (state := _state(found)) == "READY":
                return found
            api.advance(found, poller, patient)
            poller.pause(state)


def _create(api: Api, zone: str, name: str, spec: Json, poller: Poller, is_last: bool) -> Found:
    """Creates the pod in one zone. If the zone cannot give it, nothing of it is left there."""
    planned = api.planned(spec, zone, name)
    where = f"{zone} on Compute Engine" if planned["api"] == "compute" else zone
    report.say(f"Creating {name} in {where}: {planned['accelerator_type']}, {planned['tier']}.")
    if api.as_request(spec)["internal_ips"]:
        report.say(failures.NEEDS_NAT)
    try:
        api.create(zone, name, spec, poller)
        return _until_ready(api, zone, name, poller, patient=is_last or planned["tier"] == "flex-start")
    except CapacityError:
        with contextlib.suppress(PodChangedError):
            if not (left := api.find(zone, name)):
                raise
            if left.pod["state"] != "READY":
                delete(api, left.pod, None)
                raise
    return _until_ready(api, zone, name, poller)  # it has come after all


def _ensure(
    api: Api, zones: list[str], name: str, spec_for: Callable[[str], Json], limit: float | None, anew: bool = False
) -> Found:
    """Returns the pod once it is READY: the one that is there, or else a new one in the first zone that has capacity.

    With `anew`, a dead slice is made from `spec_for` and not refilled from its template.
    """
    poller, shortages = Poller(name, limit), dict[str, CapacityError]()
    while found := _locate(api, [zone for zone in zones if zone not in shortages], name):
        zone, state = found.pod["zone"], found.pod["state"]
        if not is_usable(found.pod) and (anew or not found.is_refillable):
            report.say(f"{name} is {state}, so it is being replaced.")
            with contextlib.suppress(PodChangedError):  # another controller was quicker
                delete(api, found.pod, limit)
            continue
        try:
            return _until_ready(api, zone, name, poller)
        except CapacityError as error:
            left = _locate(api, [zone], name)
            if left and left.is_refillable:
                raise
            if is_usable(found.pod) and state not in ("READY", "REPAIRING"):  # a preemption says nothing of the zone
                shortages[zone] = error
                if left and not is_usable(left.pod):
                    with contextlib.suppress(PodChangedError):
                        delete(api, left.pod, limit)
    untried = [zone for zone in zones if zone not in shortages]
    for zone in untried:
        try:
            return _create(api, zone, name, spec_for(zone), poller, is_last=zone == untried[-1])
        except CapacityError as error:
            shortages[zone] = error
            if zone != untried[-1]:
                report.say(f"{zone} cannot provide the pod, so the next zone is tried.")
    raise CapacityError("\n".join(f"In {zone}: {error}" for zone, error in shortages.items()), Exit.NOT_STARTED)


def _labelled(has: dict[str, str], labels: dict[str, str], purge: bool) -> dict[str, str]:
    """Returns what a pod's labels become. A purge leaves its owner, and the labels that Google's services set."""
    return {
        key: value for key, value in has.items() if not purge or key == OWNER_LABEL or key.startswith("goog-")
    } | labels


def _relabelled(found: Found, labels: dict[str, str], purge: bool) -> list[tuple[Json, dict[str, str]]]:
    """Returns the members whose labels have to change, each with its new ones."""
    pairs = [(member, _labelled(member.get("labels", {}), labels, purge)) for member in found.members]
    return [(member, new) for member, new in pairs if new != member.get("labels", {})]


def _finish(
    api: Api, found: Found, labels: dict[str, str], limit: float | None, dropped: Collection[str], purge: bool = False
) -> PodInfo:
    """Gives each member its labels, and saves the pod's spec. `dropped` are SSH keys that a template may have put back."""
    poller = Poller(found.pod["name"], limit)
    if dropped:
        remove_keys(api, found.pod, dropped)
    operations = [api.set_labels(member, new) for member, new in _relabelled(found, labels, purge)]
    for operation in operations:
        poller.for_operation(api, operation, "getting its labels")
    if operations:
        found = _until_ready(api, found.pod["zone"], found.pod["name"], poller)
    pod_specs.save(found.pod, api.spec_of(found))
    return found.pod


def _with_kept_keys(api: Api, found: Found, spec: Json, store: RunRepository | None) -> tuple[Json, set[str]]:
    """Returns the spec with the SSH keys that the pod's replacement keeps, and the keys that this drops from it."""
    from ...module_utils.reconciler import revoked_keys
    from . import kept_keys

    kept = kept_keys.for_replacement(api, found.pod, found, spec, store.objects if store else None)
    return kept, revoked_keys.keys_in(spec) - revoked_keys.keys_in(kept)


def _served(zones: list[str], key: str | None, before: PodInfo | None) -> list[str]:
    """Returns the zones in which the encryption key can be used. A pod that is there has to be in one of them."""
    needed = [before["zone"]] if before else zones
    if not any(key_serves(key, zone) for zone in needed):
        raise PodplayError(f"The key {key} cannot encrypt a disk in {', '.join(needed)}. Use a key of that region.")
    return [zone for zone in zones if key_serves(key, zone)]


def present(
    api: Api,
    zones: list[str],
    name: str,
    request: PodRequest,
    limit: float | None,
    check_mode: bool,
    store: RunRepository | None,
) -> Created:
    """Brings a pod up as requested. A dead pod comes back as it was, except for what the request changes."""
    pod_spec.check(request)
    found = _locate(api, zones, name)
    if not found:
        check_name(name)
    before, own = (found.pod, api.spec_of(found)) if found else (None, {})
    asked, purge = request["labels"] or {}, bool(request.get("purge_labels"))
    labels = _labelled(before["labels"] if before else {}, asked, purge)
    differing = pod_spec.differences(request, found, api.as_request(own)) if found else {}
    if request.get("relabel") or not is_usable(before):
        differing.pop("labels", None)
    if differing and is_usable(before):
        raise DriftError(
            name, differing | ({"labels": (before["labels"], labels)} if before and before["labels"] != labels else {})
        )
    if found and _state(found) == "READY" and not _relabelled(found, asked, purge):
        return Created(False, before, found.pod, {})
    dropped: set[str] = set()
    if found and (not is_usable(before) or found.pod["state"] == "STOPPED"):
        own, dropped = _with_kept_keys(api, found, own, store)

    def spec_for(zone: str, with_key: bool = not request.get("os_login")) -> Any:
        if found:
            return api.amended(found, own, request, differing.keys(), zone)
        # A key that is there at boot saves an update, and failed logins until it arrives.
        return api.requested(request, zone, {"ssh-keys": access.metadata_key()} if with_key else {})

    zones = sorted(zones, key=lambda zone: not before or zone != before["zone"])
    key = request.get("encryption_key") or (api.as_request(own)["encryption_key"] if found else None)
    zones = _served(zones, key, before)
    # A bad request is refused here, before anything is made or deleted.
    planned = api.planned(spec_for(zones[0], with_key=False), zones[0], name)
    if check_mode:
        pod = before if before and is_usable(before) else planned
        return Created(
            True, before, {**pod, "state": "READY", "labels": _labelled(pod["labels"], labels, purge)}, differing
        )
    ready = _ensure(api, zones, name, spec_for, limit, anew=bool(differing or (dropped and not own.get("shared"))))
    return Created(True, before, _finish(api, ready, labels, limit, dropped, purge), differing)


def repair(api: Api, found: Found, limit: float | None, store: RunRepository | None) -> PodInfo:
    """Starts a stopped node or refills a dead group, and returns the pod once it is READY. It makes no new pod."""
    pod, dropped = found.pod, _with_kept_keys(api, found, api.spec_of(found), store)[1]
    ready = _until_ready(api, pod["zone"], pod["name"], Poller(pod["name"], limit))
    return _finish(api, ready, pod["labels"], limit, dropped)


def update_metadata(api: Api, pod: PodPlace, change: Callable[[dict[str, str]], dict[str, str]], doing: str) -> None:
    """Changes the metadata of each member of a pod.

    An update replaces all of it, and another's may cross ours, so it is read again until the change is there.
    """
    poller, tried = Poller(pod["name"], 600), False
    while (found := api.find(pod["zone"], pod["name"])) and (
        behind := [each for each in found.members if change(api.metadata_of(each)) != api.metadata_of(each)]
    ):
        if tried:
            poller.pause("busy with another change")
            tried = False  # what was read is stale by now
            continue
        tried = True
        with contextlib.suppress(failures.Conflict), ThreadPoolExecutor(8) as pool:
            for operation in pool.map(lambda each: api.set_metadata(each, change(api.metadata_of(each))), behind):
                poller.for_operation(api, operation, doing)


def remove_keys(api: Api, pod: PodPlace, keys: Collection[str]) -> None:
    from ...module_utils.reconciler import revoked_keys

    update_metadata(api, pod, lambda metadata: revoked_keys.without(metadata, keys), "losing an SSH key")


def require_unchanged(api: Api, pod: PodInfo) -> Found | None:
    """Raises unless deleting the pod now would delete what was seen, and no more."""
    found = look(api, pod)
    if found is None or found.is_left_over:
        return found
    name, was, state = pod["name"], pod["state"], found.pod["state"]
    if not is_same(pod, found.pod):
        raise PodChangedError(
            f"The pod {name} has been recreated in the meantime, so it was not deleted.", Exit.NOT_STARTED
        )
    was_over = was in DEAD or (was in GOING and state != "STOPPED")  # a slice that is being emptied ends as STOPPED
    if state != was and (state == "READY" or (was_over and is_usable(found.pod))):
        raise PodChangedError(f"The pod {name} was {was} and is {state} now, so it was not deleted.", Exit.NOT_STARTED)
    api.check_deletable(pod, found)
    return found


def delete(api: Api, pod: PodInfo, limit: float | None, for_good: bool = False) -> None:
    """Returns once nothing is left of the pod that was seen."""
    poller, checked = Poller(pod["name"], limit), False
    while True:
        with poller.asking():
            found = look(api, pod) if checked else require_unchanged(api, pod)
            if for_good and not checked:
                pod_specs.forget(pod)
            checked = True
            if found is None or not (found.is_left_over or is_same(pod, found.pod)):
                return
            if found.pod["state"] in GOING:
                poller.pause(found.pod["state"])
                continue
            try:
                api.delete(found, poller)
                if found.is_left_over:
                    return
            except (failures.Missing, failures.Conflict):
                poller.pause("busy with another change")
