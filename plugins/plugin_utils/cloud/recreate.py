"""Turns a pod's spec into the requests by which the reconciler recreates the pod, in each zone that it may go to."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...module_utils.protocol.desired_state import CHECKSUMS_KEY, STATE_STORE_KEY, RecreateSpec
from ...module_utils.protocol.job import ApiOptions
from ...module_utils.protocol.wire import Json
from ...module_utils.store.interface import ObjectStore
from ..model.cloud import GOING, PodInfo, PodPlace, api_of, is_usable, key_serves, last, region_of, timestamp
from ..model.errors import Exit, PodplayError
from ..store import pod_specs
from . import lifecycle
from .google.startup import Resuming
from .provider import adapter

if TYPE_CHECKING:
    from ..store.repository import RunRepository
    from .adapter import Adapter


class Recreation(NamedTuple):
    """How a pod is recreated with no controller."""

    specs: list[RecreateSpec]  # first that of its own zone
    hidden: dict[str, str]  # its metadata that may be secret, by the markers that the specs have instead
    role: str  # that the requests need
    permissions: list[str]  # those of the role that they use
    expires: float  # when the pod's max run duration is over
    install: Callable[[], None]  # gives the pod as it is now the startup script too, for when it only reboots


def _api(pod: PodPlace, options: ApiOptions) -> Adapter[Any]:
    return adapter(api_of(pod), pod["project"], options)


def _expires(spec: Json) -> float:
    return timestamp(spec["expires"]) if spec.get("expires") else float("inf")


def obstacle(name: str, spec: Json | None) -> str | None:
    """Returns why a pod with this spec is not recreated, if it is not."""
    if spec is None:
        return f"The pod {name} was deleted with `down`, or this PODPLAY_HOME never saw it."
    if _expires(spec) <= time.time():
        return f"The pod {name} has reached its max run duration."
    if spec.get("shared"):
        return (
            f"{name} shares its queued resource or instance group with others, or is a regional group, "
            "so a recovery cannot replace it."
        )
    return None


def _networks(spec: Json) -> list[Json]:
    model = spec.get("node") or spec["properties"]
    return model.get("networkConfigs") or model.get("networkInterfaces") or [model.get("networkConfig", {})]


def _zones(api: Adapter[Any], pod: PodPlace, spec: Json, allowed: Sequence[str]) -> list[str]:
    """Returns the pod's own zone, and then the allowed ones that have all that it is attached to."""
    own, tier = api.as_request(spec), api.planned(spec, pod["zone"], pod["name"])["tier"]
    if own["data_disks"] or own["reservation"] or tier in ("reserved", "flex-start"):  # which would lose its turn
        return [pod["zone"]]
    # A network in auto mode has a subnetwork of its own name in every region.
    names = [(last(each.get("network") or "default"), last(each.get("subnetwork") or "")) for each in _networks(spec)]
    is_regional = any(subnet not in ("", network) for network, subnet in names)
    others = [zone for zone in allowed if zone != "all" and key_serves(own["encryption_key"], zone)]
    if is_regional:
        others = [zone for zone in others if region_of(zone) == region_of(pod["zone"])]
    return list(dict.fromkeys([pod["zone"], *others]))


def specs(pod: PodPlace, options: ApiOptions, spec: Json, allowed: Sequence[str]) -> list[RecreateSpec]:
    """Returns the requests for the pod's own zone, and then for each other one that it may go to."""
    api, elsewhere = _api(pod, options), copy.deepcopy(spec)
    for network in _networks(elsewhere):
        network.pop("subnetwork", None)
    return [
        api.recreate_spec(spec if region_of(zone) == region_of(pod["zone"]) else elsewhere, zone, pod["name"])
        for zone in _zones(api, pod, spec, allowed)
    ]


def attended_specs(pod: PodPlace, options: ApiOptions, spec: Json, allowed: Sequence[str]) -> list[RecreateSpec]:
    """Returns the specs for a controller, which can tell from the saved spec whether `down` has deleted the pod.

    So it takes an absent spot node or lone spot VM for preempted, and it replaces a VM that is stopped, as `up` does.
    """
    is_spot = planned(pod, options, spec)["tier"] in ("spot", "preemptible")
    found = specs(pod, options, spec, allowed)
    for each in found:
        each["vanishes"] = is_spot and not (spec.get("queued") or each["needs"])
        for rule in each["signs"]:
            if rule["means"] == "stopped" and api_of(pod) == "compute":
                rule["means"] = "lost"
    return found


def planned(pod: PodPlace, options: ApiOptions, spec: Json) -> PodInfo:
    return _api(pod, options).planned(spec, pod["zone"], pod["name"])


def refreshed(pod: PodPlace, options: ApiOptions, spec: Json, shared: ObjectStore | None) -> Json:
    """Returns a saved spec with the SSH keys that the pod's replacement keeps.

    If the spec is a store's, it gets the metadata that was withheld from the store from what is left of the pod.
    """
    from . import kept_keys

    found = lifecycle.look(api := _api(pod, options), pod)
    if spec.get("withheld") and found and not found.is_left_over:
        spec = {**pod_specs.with_metadata(spec, pod_specs.metadata_of(api.spec_of(found))), "withheld": []}
    return kept_keys.for_replacement(api, pod, found, spec, shared)


def repair(
    pod: PodPlace, options: ApiOptions, spec: Json, limit: float | None, store: RunRepository | None = None
) -> PodInfo | None:
    """Brings a pod back where it stands: starts a stopped node, or refills a dead group. Returns None if it cannot."""
    found = lifecycle.look(api := _api(pod, options), pod)
    if not found or found.is_left_over or _expires(spec) <= time.time():
        return None
    is_emptied = api_of(pod) == "compute" and found.pod["state"] in ("STOPPED", *GOING)  # which Google never does
    return (
        lifecycle.repair(api, found, limit, store)
        if (is_usable(found.pod) or found.is_refillable) and not is_emptied
        else None
    )


def of(pod: PodPlace, options: ApiOptions, startup: Resuming, allowed: Sequence[str] = ()) -> Recreation:
    """Describes a pod that is up, with the startup script that resumes its runs."""
    api = _api(pod, options)
    if not (found := lifecycle.look(api, pod)) or not found.members:
        raise PodplayError(f"The pod {pod['name']} is gone. Run `podplay up`.", Exit.NOT_STARTED)
    spec = api.spec_of(found)
    if why := obstacle(pod["name"], spec):
        raise PodplayError(f"{why} For --unattended, make the pod with `podplay up`.")
    live = api.metadata_of(found.members[0])
    later = {key: live[key] for key in ("ssh-keys", CHECKSUMS_KEY) if key in live}  # a template lacks these
    spec, hidden = pod_specs.masked(pod_specs.with_metadata(spec, startup.within(pod_specs.metadata_of(spec) | later)))
    return Recreation(
        specs(pod, options, spec, allowed),
        hidden,
        *api.recreate_rights(spec),
        _expires(spec),
        lambda: lifecycle.update_metadata(api, pod, startup.within, "getting its startup script"),
    )


def state_store_of(pod: PodPlace, options: ApiOptions) -> str | None:
    """Returns the store of the pod's desired state, as the pod's own metadata names it."""
    found = lifecycle.look(api := _api(pod, options), pod)
    return api.metadata_of(found.model).get(STATE_STORE_KEY) if found else None
