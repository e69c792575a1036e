"""A pod's spec: built from a request, or read from a pod so that the pod can be recreated as it was."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from ....module_utils.protocol.wire import Json
from ...model import accelerators
from ...model.cloud import PodInfo, PodRequest, last, region_of, unversioned_key
from ...model.errors import PodplayError
from .. import pod_spec
from ..google import startup
from ..interface import Found
from . import pods, template_and_policy
from .pods import items

if TYPE_CHECKING:
    from .api import Api


class PodSpec(TypedDict):
    properties: Json  # of one VM, as a template has them
    topology: str | None  # None: a lone VM
    size: int
    expires: str | None  # when its max run duration is over
    shared: NotRequired[bool]  # it is one VM of a group, or a regional group


_IMAGES = "projects/ubuntu-os-accelerator-images/global/images/family/"
_UBUNTU_22 = f"{_IMAGES}ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
# The machine type without its chips, the image, and the type of the boot disk.
MACHINES = {
    "v5p": ("ct5p-hightpu", _UBUNTU_22, "pd-balanced"),
    "v6e": ("ct6e-standard", _UBUNTU_22, "hyperdisk-balanced"),
    "tpu7x": ("tpu7x-standard", f"{_IMAGES}ubuntu-accel-2404-amd64-tpu-tpu7x", "hyperdisk-balanced"),
}
_DISK_GB = "100"  # as through the Cloud TPU API; the images' own 10 hold no environment
_LONGEST_FLEX = 7 * 86400
_LONGEST_QUEUE = "7200"  # the seconds that a lone flex-start VM can wait for capacity
_MODELS = {"on-demand": "STANDARD", "spot": "SPOT", "flex-start": "FLEX_START", "reserved": "RESERVATION_BOUND"}
_INPUTS = (
    *("description", "advancedMachineFeatures", "reservationAffinity", "scheduling", "serviceAccounts", "labels"),
    "shieldedInstanceConfig",
)


def _shape(request: PodRequest) -> accelerators.Shape:
    shape = pod_spec.shape(request)
    if shape.generation.prefix not in MACHINES:
        raise PodplayError(
            f"Compute Engine offers {', '.join(MACHINES)}, but not {shape.name}. That type needs the Cloud TPU API: "
            "set `api: both` in the inventory, and use neither --flex-start nor --max-run-duration."
        )
    return shape


def check(request: PodRequest) -> tuple[accelerators.Shape, str]:
    """Refuses what Compute Engine cannot make. Returns the shape and the tier of what it can."""
    shape, tier = _shape(request), pod_spec.tier(request) or "on-demand"
    image, seconds = request["runtime_version"], request.get("max_run_duration")
    if (request["slices"] or 1) > 1:
        raise PodplayError("Compute Engine has no pods of several slices. Use the Cloud TPU API, or GKE.")
    if request["queued"]:
        raise PodplayError("Compute Engine has no --queued. A slice waits by itself, and --flex-start waits in line.")
    if image and "/" not in image:
        raise PodplayError(f"On Compute Engine the runtime version is an image, such as {_UBUNTU_22}, not {image}.")
    if tier not in _MODELS:
        raise PodplayError(f"Compute Engine has no {tier} TPUs. Use --spot.")
    if tier == "reserved" and not request.get("reservation"):
        raise PodplayError("On Compute Engine a TPU uses only a reservation that is named. Give --reservation NAME.")
    if tier == "flex-start" and (seconds or 0) > _LONGEST_FLEX:
        raise PodplayError("A flex-start pod lasts 7 days at most. Lower --max-run-duration.")
    if seconds and not 30 <= seconds <= 120 * 86400:
        raise PodplayError("Compute Engine takes a --max-run-duration from 30 seconds to 120 days.")
    if seconds and shape.workers > 1 and tier in ("spot", "reserved"):
        raise PodplayError(
            f"Google allows no --max-run-duration on a {tier} pod of several workers. Drop it and cap the bill with "
            "--down-when-idle and `run --timeout`, or ask for a --flex-start or on-demand pod."
        )
    return shape, tier


def _scheduling(tier: str, seconds: float | None, lone: bool) -> Json:
    scheduling: Json = {"provisioningModel": _MODELS[tier], "onHostMaintenance": "TERMINATE"}
    if seconds := seconds or (_LONGEST_FLEX if tier == "flex-start" else None):
        scheduling["maxRunDuration"] = {"seconds": str(round(seconds))}
    if tier == "spot":  # a group refuses spot VMs that delete themselves
        scheduling.update(automaticRestart=False, instanceTerminationAction="DELETE" if lone else "STOP")
    elif seconds or tier == "reserved":
        scheduling["instanceTerminationAction"] = "DELETE"
    return scheduling


def _interface(request: PodRequest, zone: str) -> Json:
    """Returns the network interface. A subnetwork implies its network, and no access config means no external address."""
    network, subnetwork = request["network"] or (None if request["subnetwork"] else "default"), request["subnetwork"]
    interface: Json = {} if request["internal_ips"] else {"accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]}
    if network:
        interface["network"] = network if "/" in network else f"global/networks/{network}"
    if subnetwork:
        within = f"regions/{region_of(zone)}/subnetworks/"
        interface["subnetwork"] = subnetwork if "/" in subnetwork else within + subnetwork
    return interface


def requested(request: PodRequest, zone: str, metadata: dict[str, str]) -> PodSpec:
    shape, tier = check(request)
    family, image, disk_type = MACHINES[shape.generation.prefix]
    boot = {"sourceImage": request["runtime_version"] or image, "diskSizeGb": _DISK_GB, "diskType": disk_type}
    disks = [{"source": name, "mode": mode} for name, mode in map(pod_spec.data_disk, request["data_disks"] or [])]
    if shape.workers > 1 and any(disk["mode"] == "READ_WRITE" for disk in disks):
        raise PodplayError("A slice's workers share a data disk, so it has to be read-only: NAME:ro.")
    metadata = startup.written(metadata, request, "compute")
    scopes = pod_spec.scopes(request.get("scopes"))
    properties: Json = {
        "machineType": f"{family}-{shape.chips_per_worker}t",
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": boot}, *disks],
        "networkInterfaces": [_interface(request, zone)],
        "serviceAccounts": [{"email": request["service_account"] or "default", "scopes": scopes}],
        "scheduling": _scheduling(tier, request.get("max_run_duration"), lone=shape.workers == 1),
        "labels": pod_spec.labels(request),
        "metadata": items({"enable-guest-attributes": "TRUE", **metadata}),  # for the host keys
    }
    if tags := request.get("network_tags"):
        properties["tags"] = {"items": sorted(set(tags))}
    if request.get("shielded_vm"):
        switches = ("enableSecureBoot", "enableVtpm", "enableIntegrityMonitoring")
        properties["shieldedInstanceConfig"] = dict.fromkeys(switches, True)
    if key := request.get("encryption_key"):
        properties["disks"][0]["diskEncryptionKey"] = {"kmsKeyName": unversioned_key(key)}
    if shape.chips_per_worker == 8:
        properties["advancedMachineFeatures"] = {"threadsPerCore": 1}
    if reservation := request.get("reservation"):
        properties["reservationAffinity"] = {
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [reservation],
        }
    topology = shape.topology if shape.workers > 1 else None
    return {"properties": properties, "topology": topology, "size": shape.workers, "expires": None}


def _own_metadata(model: Json) -> dict[str, str]:
    return {key: value for key, value in pods.metadata_of(model).items() if key not in startup.SET_BY_GOOGLE}


def _encryption(disk: Json) -> Json:
    """Returns the field that gives a new disk this disk's Cloud KMS key, if it has one."""
    key = {name: value for name, value in disk.get("diskEncryptionKey", {}).items() if name.startswith("kms")}
    if "kmsKeyName" not in key:
        return {}
    return {"diskEncryptionKey": {**key, "kmsKeyName": unversioned_key(key["kmsKeyName"])}}


def _properties_of_vm(api: Api, vm: Json) -> Json:
    disks = []
    for disk in vm.get("disks", []):
        if disk.get("boot"):
            made = api.get(pods.path_of(disk["source"])) or {}
            boot = {"sourceImage": made.get("sourceImage"), "diskSizeGb": made.get("sizeGb")}
            boot = {key: value for key, value in {**boot, "diskType": last(made.get("type", ""))}.items() if value}
            disks.append({"boot": True, "autoDelete": True, "initializeParams": boot, **_encryption(disk)})
        elif "source" in disk:
            disks.append({"source": disk["source"], "mode": disk.get("mode", "READ_WRITE")})
    interfaces = [
        {key: each[key] for key in ("network", "subnetwork", "nicType") if key in each}
        | ({"accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]} if each.get("accessConfigs") else {})
        for each in vm.get("networkInterfaces", [])
    ]
    return {
        **{key: vm[key] for key in _INPUTS if key in vm},
        "machineType": last(vm["machineType"]),
        "disks": disks,
        "networkInterfaces": interfaces,
        "metadata": items(_own_metadata(vm)),
        "tags": {"items": vm.get("tags", {}).get("items", [])},
    }


def of(api: Api, found: Found) -> PodSpec:
    expires = found.model.get("resourceStatus", {}).get("scheduling", {}).get("terminationTimestamp")
    if not found.group:
        properties, shared = _properties_of_vm(api, found.model), bool(pods.maker_of(found.model))
        return {"properties": properties, "topology": None, "size": 1, "expires": expires, "shared": shared}
    template = api.get(pods.path_of(found.group["instanceTemplate"])) or {}
    properties = {**template.get("properties", {}), "labels": found.pod["labels"]}
    return {
        "properties": properties,
        "topology": found.pod["topology"],
        "size": pods.size_of(found),
        "expires": expires,
        "shared": "zone" not in found.group,
    }


def as_request(spec: PodSpec) -> dict[str, Any]:
    properties = spec["properties"]
    interface: Json = next(iter(properties.get("networkInterfaces", [])), {})
    disks, account = properties.get("disks", []), next(iter(properties.get("serviceAccounts", [])), None)
    boot: Json = next((disk for disk in disks if disk.get("boot")), {})
    seconds = properties.get("scheduling", {}).get("maxRunDuration", {}).get("seconds")
    return {
        "queued": False,
        "runtime_version": boot.get("initializeParams", {}).get("sourceImage"),
        "network": interface.get("network"),
        "subnetwork": interface.get("subnetwork"),
        "internal_ips": not interface.get("accessConfigs"),
        "service_account": account and account.get("email"),
        "scopes": account and account.get("scopes", []),
        "network_tags": properties.get("tags", {}).get("items", []),
        "shielded_vm": bool(properties.get("shieldedInstanceConfig", {}).get("enableSecureBoot")),
        "encryption_key": boot.get("diskEncryptionKey", {}).get("kmsKeyName"),
        "data_disks": [
            pod_spec.written_disk(disk["source"], disk.get("mode"))
            for disk in disks
            if "source" in disk and not disk.get("boot")
        ],
        "reservation": pods.reservation_of(properties),
        "max_run_duration": seconds and int(seconds),
        "metadata": pods.metadata_of(properties),
    }


def amended(pod: PodInfo, spec: PodSpec, request: PodRequest, changed: Collection[str], zone: str) -> PodSpec:
    if not changed and zone == pod["zone"]:  # which also suits a type that podplay cannot create
        return spec
    merged: dict[str, Any] = {key: pod[key] for key in ("accelerator_type", "topology", "slices", "tier")} | as_request(
        spec
    )
    old, reshaped = spec["properties"], "accelerator_type" in changed or "topology" in changed
    if reshaped:
        merged.update(topology=None, runtime_version=None)
    if "tier" in changed:
        merged.update(tier=None, reservation=None, max_run_duration=None)
    if "network" in changed or region_of(zone) != region_of(pod["zone"]):
        merged["subnetwork"] = None
    merged.update(startup_script=None, metadata=None)  # the old metadata stays, with its script
    merged.update({key: value for key, value in request.items() if value is not None})
    merged["labels"] = {**pod["labels"], **(request["labels"] or {})}
    new = requested(cast(PodRequest, merged), zone, _own_metadata(old))
    boot = next(disk for disk in old["disks"] if disk.get("boot"))
    if reshaped or "runtime_version" in changed:
        boot = new["properties"]["disks"][0] | _encryption(boot)
    if "encryption_key" in changed:
        boot = boot | _encryption(new["properties"]["disks"][0])
    new["properties"]["disks"][0] = boot
    kept = ["description"] if "shielded_vm" in changed else ["description", "shieldedInstanceConfig"]
    new["properties"].update({key: old[key] for key in kept if key in old})
    return new


def as_vm(spec: PodSpec, zone: str, name: str) -> Json:
    """Returns the body that creates a lone VM, which has paths where a template has bare names."""

    def placed(disk: Json) -> Json:
        if "source" in disk:
            return disk if "/" in disk["source"] else {**disk, "source": f"zones/{zone}/disks/{disk['source']}"}
        made = disk["initializeParams"]
        kind = {"diskType": f"zones/{zone}/diskTypes/{made['diskType']}"} if "diskType" in made else {}
        return {**disk, "initializeParams": {**made, **kind}}

    properties = spec["properties"]
    vm = {**properties, "name": name, "machineType": f"zones/{zone}/machineTypes/{properties['machineType']}"}
    if pods.tier_of(properties) == "flex-start":
        vm["params"] = {"requestValidForDuration": {"seconds": _LONGEST_QUEUE}}
    return {**vm, "disks": [placed(disk) for disk in properties["disks"]]}


def as_template(spec: PodSpec, zone: str, name: str) -> Json:
    assert spec["topology"]
    disks = [
        {**disk, "source": last(disk["source"])} if "zones/" in disk.get("source", "") else disk
        for disk in spec["properties"]["disks"]
    ]
    digest = hashlib.sha256(json.dumps([spec["properties"], spec["topology"]], sort_keys=True).encode())
    note: template_and_policy.Note = {
        "pod": name,
        "zone": zone,
        "topology": spec["topology"],
        "digest": digest.hexdigest()[:16],
    }
    properties = {**spec["properties"], "disks": disks}
    return {"name": template_and_policy.name(zone, name), "description": json.dumps(note), "properties": properties}


def as_policy(spec: PodSpec, zone: str, name: str) -> Json:
    workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": spec["topology"]}
    return {"name": template_and_policy.name(zone, name), "workloadPolicy": workload}


def as_group(spec: PodSpec, project: str, zone: str, name: str) -> Json:
    return {
        "name": name,
        "baseInstanceName": name[:58].rstrip("-"),
        "instanceTemplate": f"projects/{project}/{template_and_policy.template(zone, name)}",
        "targetSize": spec["size"],
        "targetSizePolicy": {"mode": "BULK"},
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
        "resourcePolicies": {"workloadPolicy": f"projects/{project}/{template_and_policy.policy(zone, name)}"},
    }
