"""A pod's spec: built from a request, or read from a pod so that the pod can be recreated as it was."""

from __future__ import annotations

import copy
from collections.abc import Collection
from typing import Any, NotRequired, TypedDict

from ....module_utils.gcp.errors import at
from ....module_utils.protocol.wire import Json
from ...model.cloud import PodInfo, PodRequest, last, region_of, unversioned_key
from ...model.errors import PodplayError
from .. import pod_spec
from ..google import startup
from ..interface import Found
from . import pods


class PodSpec(TypedDict):
    node: Json
    tier: str
    slices: int
    queued: bool
    reservation: NotRequired[str | None]
    queue: NotRequired[str | None]  # the name of its queued resource, which another tool may have chosen
    shared: NotRequired[bool]  # that also holds nodes which are no part of it


_INPUTS = (
    *("description", "runtimeVersion", "networkConfig", "networkConfigs", "serviceAccount", "labels", "metadata"),
    *("tags", "dataDisks", "shieldedInstanceConfig", "bootDiskConfig"),
)


def _reservation(request: PodRequest) -> str | None:
    if request.get("reservation") and request["queued"] is False:
        raise PodplayError("The Cloud TPU API takes a reservation's name only with a queued resource. Allow `queued`.")
    return request.get("reservation")


def _shape_fields(request: PodRequest) -> Json:
    shape = pod_spec.shape(request)
    if shape.generation.runtime is None:
        raise PodplayError(
            f"A {shape.name} is not available through the Cloud TPU API. Set `api: compute` in the inventory."
        )
    runtime = {"runtimeVersion": request["runtime_version"] or shape.generation.runtime}
    if request["topology"]:  # the API takes the one or the other
        return {**runtime, "acceleratorConfig": {"type": shape.generation.api_type, "topology": shape.topology}}
    return {**runtime, "acceleratorType": shape.name}


def _disks(request: PodRequest, parent: str) -> list[Json]:
    within = f"{parent.replace('/locations/', '/zones/')}/disks/"
    disks = map(pod_spec.data_disk, request["data_disks"] or [])
    return [{"sourceDisk": name if "/" in name else within + name, "mode": mode} for name, mode in disks]


def _network(request: PodRequest) -> dict[str, str]:
    both = {"network": request["network"], "subnetwork": request["subnetwork"]}
    return {key: value for key, value in both.items() if value}


def _network_of(node: Json) -> Json:
    return node.get("networkConfig") or next(iter(node.get("networkConfigs", [])), {})


def _set_security(node: Json, request: PodRequest) -> None:
    """Sets the node's account, tags, Secure Boot and encryption key, as far as the request has them."""
    if request["service_account"]:
        node.setdefault("serviceAccount", {})["email"] = request["service_account"]
    if scopes := request.get("scopes"):
        node.setdefault("serviceAccount", {})["scope"] = pod_spec.scopes(scopes)
    if (tags := request.get("network_tags")) is not None:
        node["tags"] = sorted(set(tags))
    if (shielded := request.get("shielded_vm")) is not None:
        node["shieldedInstanceConfig"] = {"enableSecureBoot": shielded}
    if key := request.get("encryption_key"):
        node.setdefault("bootDiskConfig", {})["customerEncryptionKey"] = {"kmsKeyName": unversioned_key(key)}


def requested(request: PodRequest, parent: str, metadata: dict[str, str]) -> PodSpec:
    node: Json = {
        **_shape_fields(request),
        "networkConfig": {**_network(request), "enableExternalIps": not request["internal_ips"]},
        "labels": pod_spec.labels(request),
        "dataDisks": _disks(request, parent),
        "metadata": startup.written(metadata, request, "tpu"),
    }
    _set_security(node, request)
    slices, reservation = request["slices"] or 1, _reservation(request)
    return {
        "node": node,
        "tier": pod_spec.tier(request) or "on-demand",
        "slices": slices,
        "queued": request["queued"] or slices > 1 or bool(reservation),  # a plain node cannot name one
        "reservation": reservation,
    }


def of(found: Found) -> PodSpec:
    model = found.model
    shape = "acceleratorConfig" if at(model, "acceleratorConfig", "topology") else "acceleratorType"
    node = copy.deepcopy({key: model[key] for key in (*_INPUTS, shape) if key in model})
    if "networkConfigs" in node:
        node.pop("networkConfig", None)
    if key := at(node, "bootDiskConfig", "customerEncryptionKey", "kmsKeyName"):
        node["bootDiskConfig"]["customerEncryptionKey"] = {"kmsKeyName": unversioned_key(key)}
    return {
        "node": node,
        "tier": found.pod["tier"],
        "slices": found.pod["slices"],
        "queued": bool(found.group),
        "reservation": at(found.group, "reservationName"),
        "queue": last(found.group["name"]) if found.group else None,
        "shared": len(pods.slice_names(found.group or {})) > found.pod["slices"],
    }


def as_request(spec: PodSpec) -> dict[str, Any]:
    node, network = spec["node"], _network_of(spec["node"])
    return {
        "queued": spec["queued"],
        "reservation": spec.get("reservation"),
        "runtime_version": node.get("runtimeVersion"),
        "network": network.get("network"),
        "subnetwork": network.get("subnetwork"),
        "internal_ips": not network.get("enableExternalIps"),
        "service_account": at(node, "serviceAccount", "email"),
        "scopes": at(node, "serviceAccount", "scope") or [pod_spec.EVERY_API],
        "network_tags": node.get("tags", []),
        "shielded_vm": bool(at(node, "shieldedInstanceConfig", "enableSecureBoot")),
        "encryption_key": at(node, "bootDiskConfig", "customerEncryptionKey", "kmsKeyName"),
        "data_disks": [
            pod_spec.written_disk(disk["sourceDisk"], disk.get("mode")) for disk in node.get("dataDisks", [])
        ],
        "metadata": node.get("metadata", {}),
    }


def amended(pod: PodInfo, own: PodSpec, request: PodRequest, changed: Collection[str], parent: str) -> PodSpec:
    spec = copy.deepcopy(own)
    node = spec["node"]
    if "accelerator_type" in changed or "topology" in changed:
        node.pop("acceleratorType", None)
        node.pop("acceleratorConfig", None)
        node |= _shape_fields({**request, "accelerator_type": request["accelerator_type"] or pod["accelerator_type"]})
    if "runtime_version" in changed:
        node["runtimeVersion"] = request["runtime_version"]
    _set_security(node, request)
    if "data_disks" in changed:
        node["dataDisks"] = _disks(request, parent)
    network = node["networkConfigs"][0] if "networkConfigs" in node else node.setdefault("networkConfig", {})
    if "network" in changed or region_of(last(parent)) != region_of(pod["zone"]):
        network.pop("subnetwork", None)  # which belongs to one network, and to one region
    network |= {key: value for key, value in _network(request).items() if key in changed or key not in network}
    if "internal_ips" in changed:
        network["enableExternalIps"] = not request["internal_ips"]
    node["labels"] = node.get("labels", {}) | (request["labels"] or {})
    node["metadata"] = startup.written(node.get("metadata", {}), request, "tpu")
    if "reservation" in changed:
        spec.update({"queued": True, "reservation": _reservation(request)})
    if "queued" in changed:
        spec["queued"] = bool(request["queued"])
    spec.update({"tier": pod_spec.tier(request) or spec["tier"], "slices": request["slices"] or spec["slices"]})
    return {**spec, "queued": spec["queued"] or spec["slices"] > 1}


def as_node(spec: PodSpec) -> Json:
    tier = spec["tier"]
    return {**spec["node"], "schedulingConfig": {} if tier == "on-demand" else {tier: True}}


def as_queued_resource(spec: PodSpec, parent: str, name: str) -> Json:
    """Returns the body that creates a queued resource. The tier belongs to the queued resource, not to its nodes."""
    several = {"multisliceParams": {"nodeCount": spec["slices"], "nodeIdPrefix": name}}
    node_spec = {"parent": parent, "node": spec["node"], **(several if spec["slices"] > 1 else {"nodeId": name})}
    resource: Json = {"tpu": {"nodeSpec": [node_spec]}}
    if spec["tier"] in ("spot", "preemptible"):
        resource["spot"] = {}
    elif spec["tier"] == "reserved":
        reservation = spec.get("reservation") or "-"
        resource["reservationName"] = reservation if "/" in reservation else f"{parent}/reservations/{reservation}"
    return resource
