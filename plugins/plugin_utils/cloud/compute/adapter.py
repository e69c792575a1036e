"""Compute Engine, where a pod is a lone VM, or an instance group with a template and a workload policy."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection
from typing import Any

from ....module_utils.protocol.desired_state import RecreateSpec
from ....module_utils.protocol.job import ApiOptions, CloudRef
from ....module_utils.protocol.wire import Json
from ...model.cloud import DEAD, WAITING, PodInfo, PodRequest, incarnation, is_same, last, region_of
from ...model.errors import Exit, PodplayError
from ...output import report
from ..adapter import Adapter
from ..google import failures, login
from ..google.polling import Poller
from ..interface import JUST_NOW, CapacityError, Forbidden, Found, Listing
from . import errors, listing, pod_spec, pods, recreate, template_and_policy
from .api import Api
from .pod_spec import PodSpec
from .pods import path_of


class Compute(Api, Adapter[PodSpec]):
    def __init__(self, project: str, options: ApiOptions) -> None:
        super().__init__(project, options)
        self._filled: set[str] = set()  # the ids of the groups that we have refilled
        self._obstacle = ""  # the last one that was reported

    def pods(self, zone: str, waiting: bool) -> Listing:
        return listing.everything(self, zone, waiting)

    def find(self, zone: str, name: str, queued_resource: str | None = None) -> Found | None:
        return listing.find(self, zone, name)

    def members_of(self, pod: PodInfo) -> Found | None:
        if not (found := self.find(pod["zone"], pod["name"])):
            return None
        listed = [worker["internal"] for node in pod["nodes"] for worker in node["workers"]]
        vms = {vm["name"]: vm for vm in found.members}  # a VM's own metadata lists its peers by name
        if is_same(pod, found.pod):
            vms |= {pods.addresses(vm)["internal"]: vm for vm in found.members}
        return found._replace(members=[vms[each] for each in listed]) if vms.keys() >= set(listed) else None

    def _has_pod(self, zone: str, name: str) -> bool:
        found = self.find(zone, name)
        return bool(found and not found.is_left_over)

    def _insert(self, collection: str, body: Json, poller: Poller, state: str = "CREATING") -> bool:
        """Creates a resource. Returns False if its name exists, because an earlier try or another controller got through."""
        taken = 0
        while True:
            try:
                poller.for_operation(self, self.change("POST", collection, body), state)
                return True
            except failures.Conflict as conflict:
                if self.get(f"{collection}/{body['name']}"):
                    return False
                if isinstance(conflict, errors.Taken):
                    taken += 1
                if taken > 2:  # so the name is not held by a resource that was just being deleted
                    raise
                poller.pause(state)  # a part that it needs is not ready yet

    def _insert_pod(self, zone: str, kind: str, body: Json, poller: Poller, state: str = "CREATING") -> None:
        name, what = body["name"], "A VM" if kind == "instances" else "An instance group"
        if not self._insert(f"zones/{zone}/{kind}", body, poller, state) and not self._has_pod(zone, name):
            raise PodplayError(
                f"{what} in {zone} is already called {name}, and is not a pod. Choose another name.", Exit.NOT_STARTED
            )

    def create(self, zone: str, name: str, spec: PodSpec, poller: Poller) -> None:
        template = pod_spec.as_template(spec, zone, name) if spec["topology"] else {}
        there = self.get(template_and_policy.template(zone, name))
        if there and there.get("description") != template.get("description"):  # left by a request for something else
            self._sweep(zone, name, poller)
            if template and self.get(template_and_policy.template(zone, name)):
                raise PodplayError(
                    f"The instance template {there['name']} already exists, and could not be replaced. "
                    "Choose another name for the pod.",
                    Exit.NOT_STARTED,
                )
        if not template:
            state = WAITING if pods.tier_of(spec["properties"]) == "flex-start" else "CREATING"
            return self._insert_pod(zone, "instances", pod_spec.as_vm(spec, zone, name), poller, state)
        self._insert("global/instanceTemplates", template, poller)
        try:
            self._insert(f"regions/{region_of(zone)}/resourcePolicies", pod_spec.as_policy(spec, zone, name), poller)
            self._insert_pod(zone, "instanceGroupManagers", pod_spec.as_group(spec, self.project, zone, name), poller)
        except PodplayError as error:
            if error.code != Exit.UNREACHABLE and not self._has_pod(zone, name):
                self._sweep(zone, name, Poller(name))
            raise

    def _resize(self, group: Json, size: int, poller: Poller) -> None:
        with contextlib.suppress(failures.Conflict):
            operation = self.change("POST", f"{path_of(group['selfLink'])}/resize", size=str(size))
            poller.for_operation(self, operation, "CREATING" if size else "DELETING")

    def advance(self, found: Found, poller: Poller, patient: bool | None) -> None:
        name, state, group = found.pod["name"], found.pod["state"], found.group
        if state in DEAD and (not group or group["id"] in self._filled):
            raise CapacityError(f"{name} became {state} before it was ready.", Exit.NOT_STARTED)
        if group and state in DEAD:  # a group never heals, and emptying it keeps its template and policy
            report.say(f"{name} is {state}, so its VMs are being replaced.")
            self._resize(group, 0, poller)
        elif group and state == "STOPPED":
            self._resize(group, pods.size_of(found), poller)
            self._filled.add(group["id"])
        elif group and (obstacles := pods.obstacles(group)):  # a group retries for ever, whatever the error
            problem = errors.of_work(400, obstacles, self.project)
            shortage = isinstance(problem, errors.NoCapacity)
            if patient is not None and not (patient and shortage):
                raise CapacityError(str(problem), Exit.NOT_STARTED)
            if (code := str(obstacles[0].get("code"))) != self._obstacle:
                self._obstacle, zone = code, found.pod["zone"]
                report.say(f"{name} waits for capacity in {zone}." if shortage else f"{name} waits. {problem}")

    def check_deletable(self, seen: PodInfo, found: Found) -> None:
        maker = pods.maker_of(found.model)
        if not found.group and maker and self.get(maker):
            raise PodplayError(
                f"{seen['name']} is one VM of the instance group {last(maker)}, which would recreate it. "
                "Use `gcloud compute instance-groups managed delete-instances`.",
                Exit.NOT_STARTED,
            )

    def delete(self, found: Found, poller: Poller) -> None:
        if found.is_left_over:
            self._sweep(found.pod["zone"], found.pod["name"], poller)
        else:
            self._remove(path_of((found.group or found.model)["selfLink"]), poller)

    def _sweep(self, zone: str, name: str, poller: Poller) -> None:
        """Deletes the policy and the template that podplay made for a slice."""
        try:
            self._remove(template_and_policy.policy(zone, name), poller)
            self._remove(template_and_policy.template(zone, name), poller)
        except (errors.InUse, Forbidden) as error:
            part = template_and_policy.name(zone, name)
            report.warn(f"The template or policy {part}, which costs nothing, was not deleted. {error}")

    def _remove(self, path: str, poller: Poller) -> None:
        with contextlib.suppress(failures.Missing):
            poller.for_operation(self, self.change("DELETE", path), "DELETING")

    def finished(self, operation: str) -> bool:
        state = self.ask("GET", operation, {})
        if state["status"] == "DONE" and "error" in state:  # which comes with HTTP 200
            raise errors.of_work(state.get("httpErrorStatusCode", 400), state["error"].get("errors", []), self.project)
        return bool(state["status"] == "DONE")

    def metadata_of(self, member: Json) -> dict[str, str]:
        return pods.metadata_of(member)

    def set_metadata(self, member: Json, metadata: dict[str, str]) -> str:
        body = {**pods.items(metadata), "fingerprint": member["metadata"]["fingerprint"]}
        return self.change("POST", f"{path_of(member['selfLink'])}/setMetadata", body)

    def set_labels(self, member: Json, labels: dict[str, str]) -> str:
        body = {"labels": labels, "labelFingerprint": member["labelFingerprint"]}
        return self.change("POST", f"{path_of(member['selfLink'])}/setLabels", body)

    def guest_attributes(self, member: Json, namespace: str) -> list[dict[str, str]]:
        reply = None
        try:
            if login.effective(member, "enableGuestAttributes") is not False:
                reply = self.get(f"{path_of(member['selfLink'])}/getGuestAttributes", queryPath=f"{namespace}/")
        except PodplayError as error:  # an IAP tunnel needs no more than the VM's name
            if namespace != "hostkeys" or isinstance(error, failures.TransientError):
                raise
        items = (reply or {}).get("queryValue", {}).get("items", [])
        return [
            {"deviceInfo/hostname": member["name"]} | {f"{namespace}/{each['key']}": each["value"] for each in items}
        ]

    def preemption_reason(self, cloud: CloudRef, since: float, until: float | None) -> str | None:
        if until and time.time() - until > JUST_NOW:  # the API tells only how things stand now
            return None
        ((name, identity),) = cloud["nodes"].items()
        found = self.find(cloud["zone"], name)
        if not found or found.is_left_over:
            return "is gone"
        if any(incarnation(node["id"]) != incarnation(identity) for node in found.pod["nodes"]):
            return "is gone"
        return None if found.pod["state"] == "READY" else f"is {found.pod['state']}"

    def recreate_spec(self, spec: PodSpec, zone: str, name: str) -> RecreateSpec:
        return recreate.requests(self.url("compute", "compute/v1"), self.project, zone, name, spec)

    def recreate_rights(self, spec: PodSpec) -> tuple[str, list[str]]:
        return "roles/compute.instanceAdmin.v1", recreate.permissions(spec)

    def requested(self, request: PodRequest, zone: str, metadata: dict[str, str]) -> PodSpec:
        return pod_spec.requested(request, zone, metadata)

    def spec_of(self, found: Found) -> PodSpec:
        return pod_spec.of(self, found)

    def amended(self, found: Found, spec: PodSpec, request: PodRequest, changed: Collection[str], zone: str) -> PodSpec:
        return pod_spec.amended(found.pod, spec, request, changed, zone)

    def as_request(self, spec: PodSpec) -> dict[str, Any]:
        return pod_spec.as_request(spec)

    def planned(self, spec: PodSpec, zone: str, name: str) -> PodInfo:
        return pods.describe(self.project, zone, name, spec["properties"], spec["topology"], "READY")
