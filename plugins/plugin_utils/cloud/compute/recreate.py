"""The requests by which the reconciler replaces a VM or a slice, written down as data."""

from __future__ import annotations

from ....module_utils.protocol.desired_state import PodState, RecreateSpec, Resource, StateRule
from ....module_utils.protocol.wire import Json
from ...model.cloud import region_of
from . import pod_spec, pods
from .pod_spec import PodSpec

_OF_A_VM = [
    f"compute.{each}"
    for each in ("instances.get", "instances.create", "instances.delete", "disks.create", "zoneOperations.get")
] + [f"compute.instances.set{field}" for field in ("Labels", "Metadata", "ServiceAccount")]
_OF_A_SLICE = [
    f"compute.{kind}.{verb}"
    for kind in ("instanceGroupManagers", "instanceTemplates", "resourcePolicies")
    for verb in ("get", "create", "delete")
] + [
    *("compute.globalOperations.get", "compute.regionOperations.get"),
    *("compute.instanceGroups.create", "compute.instanceGroups.delete"),
    *("compute.instanceTemplates.useReadOnly", "compute.resourcePolicies.use"),
]


def permissions(spec: PodSpec) -> list[str]:
    """Returns the permissions to test on the project. Those to use a subnetwork or a disk may be granted on that alone."""
    tags = ["compute.instances.setTags"] if spec["properties"].get("tags", {}).get("items") else []
    return _OF_A_VM + tags + (_OF_A_SLICE if spec["topology"] else [])


def requests(top: str, project: str, zone: str, name: str, spec: PodSpec) -> RecreateSpec:
    base = f"{top}/projects/{project}"

    def resource(collection: str, body: Json) -> Resource:
        url = f"{base}/{collection}/{body['name']}"
        return {"url": url, "create": f"{base}/{collection}", "delete": url, "body": body}

    def rule(path: list[str | int], means: PodState, *values: str | int) -> StateRule:
        return {"url": pod["url"], "path": path, "values": [*values], "means": means}

    if not spec["topology"]:
        pod = resource(f"zones/{zone}/instances", pod_spec.as_vm(spec, zone, name))
        spot = pods.tier_of(spec["properties"]) in ("spot", "preemptible")
        action = spec["properties"].get("scheduling", {}).get("instanceTerminationAction")
        rules = [
            rule(["status"], "going", "STOPPING", "PENDING_STOP", "DEPROVISIONING"),
            rule(["status"], "lost" if spot else "stopped", "TERMINATED", "STOPPED", "SUSPENDED"),
            rule(["status"], "queued", "PENDING"),
            rule(["status"], "ready", "RUNNING"),
        ]
        vanishes = spot and action == "DELETE"
        return RecreateSpec(
            pod=pod, needs=[], signs=rules, identity="id", vanishes=vanishes, secret=None, slices=[[name, pod["url"]]]
        )
    # The group is made anew and not refilled, since its template has to have the startup script.
    pod = resource(f"zones/{zone}/instanceGroupManagers", pod_spec.as_group(spec, project, zone, name))
    needs = [
        resource("global/instanceTemplates", pod_spec.as_template(spec, zone, name)),
        resource(f"regions/{region_of(zone)}/resourcePolicies", pod_spec.as_policy(spec, zone, name)),
    ]
    state: list[str | int] = ["status", "appliedAcceleratorTopologies", 0, "state"]
    rules = [
        rule(state, "going", "DEACTIVATING"),
        rule(["targetSize"], "left", 0),
        rule(state, "lost", "FAILED"),
        rule(state, "ready", "ACTIVE", "ACTIVE_DEGRADED"),
    ]
    return RecreateSpec(
        pod=pod, needs=needs, signs=rules, identity="id", vanishes=False, secret=None, slices=[[name, None]]
    )
