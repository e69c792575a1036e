"""Describes nodes and queued resources as pods. A pod gets no metadata, which can hold secrets."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable

from ....module_utils.protocol.wire import Json
from ...model import accelerators
from ...model.cloud import DEAD, OWNER_LABEL, Addresses, PodInfo, Slice, last, timestamp
from ..interface import JUST_NOW, Found

STATES = (  # of nodes, and then of queued resources
    *("CREATING", "READY", "RESTARTING", "REIMAGING", "DELETING", "REPAIRING", "STOPPED", "STOPPING", "STARTING"),
    *("PREEMPTED", "TERMINATED", "HIDING", "HIDDEN", "UNHIDING", "UNKNOWN"),
    *("ACCEPTED", "PROVISIONING", "FAILED", "ACTIVE", "SUSPENDING", "SUSPENDED", "WAITING_FOR_RESOURCES"),
)


def zone_of(resource: Json) -> str:
    return str(resource["name"].split("/")[3])


def type_of(node: Json) -> str | None:
    if node.get("acceleratorType"):
        return str(node["acceleratorType"])
    config = node.get("acceleratorConfig", {})
    kind = config.get("type")
    known = next((each for each in accelerators.GENERATIONS.values() if kind and each.api_type == kind), None)
    if known and config.get("topology"):
        return accelerators.Shape(known, config["topology"]).name
    return str(kind).lower() if kind else None


def tier_of(node: Json, resource: Json | None) -> str:
    scheduling = node.get("schedulingConfig", {})
    if scheduling.get("spot") or "spot" in (resource or {}):
        return "spot"
    if scheduling.get("reserved") or (resource or {}).get("reservationName"):
        return "reserved"
    return "preemptible" if scheduling.get("preemptible") else "on-demand"


def specs(resource: Json) -> list[Json]:
    return list(resource.get("tpu", {}).get("nodeSpec", []))


def slice_names(resource: Json) -> list[str]:
    names = []
    for spec in specs(resource):
        several = spec.get("multisliceParams", {})
        prefix = several.get("nodeIdPrefix") or last(resource["name"])
        names += [f"{prefix}-{n}" for n in range(several["nodeCount"])] if several else [spec.get("nodeId", "")]
    return names


def _slice(node: Json) -> Slice:
    networks = max(1, len(node.get("networkConfigs", [])))  # a worker has one endpoint in each, one after the other
    workers: list[Addresses] = [
        {"internal": each.get("ipAddress"), "external": each.get("accessConfig", {}).get("externalIp")}
        for each in node.get("networkEndpoints", [])[::networks]
    ]
    return {"name": last(node["name"]), "id": str(node.get("id", "")), "workers": workers}


def _state(value: object) -> str:
    return str(value) if value in STATES else "UNKNOWN"


def found(project: str, nodes: list[Json], resource: Json | None) -> Found:
    nodes = sorted(nodes, key=lambda node: (len(node["name"]), node["name"]))
    model = nodes[0] if nodes else next((spec.get("node", {}) for spec in specs(resource or {})), {})
    first = nodes[0] if nodes else resource or {}
    queue = last((resource or {}).get("name") or model.get("queuedResource", "")) or None
    names = slice_names(resource) if resource else []
    states = [_state(node.get("state")) for node in nodes]
    if resource:
        queue_state = _state(resource.get("state", {}).get("state"))
        if queue_state != "ACTIVE":
            states.insert(0, queue_state)
        elif len(nodes) < len(names):
            states.append("INCOMPLETE")
    several = bool(model.get("multisliceNode")) or len(names) > 1
    name = queue if several or not (nodes or any(names)) else last(nodes[0]["name"]) if nodes else names[0]
    pod: PodInfo = {
        "name": name or "",
        "project": project,
        "zone": zone_of(first),
        "state": next(
            (each for each in states if each in DEAD), next((each for each in states if each != "READY"), "READY")
        ),
        "health": next((node["health"] for node in nodes if node.get("health", "HEALTHY") != "HEALTHY"), None),
        "accelerator_type": type_of(model),
        "topology": model.get("acceleratorConfig", {}).get("topology"),
        "slices": max(len(nodes), len(names)),
        "tier": tier_of(model, resource),
        "labels": model.get("labels", {}),
        "owner": model.get("labels", {}).get(OWNER_LABEL),
        "created": (resource or first).get("createTime"),
        "queued_resource": queue,
        "nodes": [_slice(node) for node in nodes],
        "api": "tpu",
    }
    return Found(pod, nodes, resource, model)


def gather(project: str, nodes: Iterable[Json], resources: Iterable[Json]) -> list[PodInfo]:
    """Groups nodes into pods: the slices of one queued resource are one pod.

    A queued resource's full name holds the project's number, so only its last part is compared.
    """
    queues = {(zone_of(resource), last(resource["name"])): resource for resource in resources}
    groups: dict[tuple[str, str, bool], list[Json]] = {}
    for node in nodes:
        queue = last(node.get("queuedResource", ""))
        whole = bool(queue and (node.get("multisliceNode") or (zone_of(node), queue) in queues))
        groups.setdefault((zone_of(node), queue if whole else last(node["name"]), whole), []).append(node)
    for zone, name in queues:
        groups.setdefault((zone, name, True), [])
    return [found(project, members, queues.get(key[:2]) if key[2] else None).pod for key, members in groups.items()]


def loss(node: Json | None, identity: str, since: float, until: float | None) -> str | None:
    """Returns how a run lost the node with the id `identity`, on which it began at `since`. `node` now has that name."""
    event = re.search(r"maintenance event at (\S+?)\.?$", (node or {}).get("healthDescription", ""))
    if event and since <= _seconds(event[1]) <= (until or time.time()):
        return f"had a maintenance event at {event[1]}"
    if until and time.time() - until > JUST_NOW:  # what holds now says nothing of a run that ended long ago
        return None
    if node is None or str(node.get("id")) != identity:
        return "is gone"
    if node.get("state") in STATES and node["state"] != "READY":  # a state that podplay does not know may be harmless
        return f"is {node['state']}"
    return "is under maintenance" if node.get("health") == "UNHEALTHY_MAINTENANCE" else None


def _seconds(moment: str) -> float:
    try:
        return timestamp(moment)
    except ValueError:
        return 0.0
