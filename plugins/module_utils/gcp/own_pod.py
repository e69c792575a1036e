"""The pod that this VM is a worker of, and its deletion with the VM's own token."""

from __future__ import annotations

import contextlib
import re
import time
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..protocol.autostop import part_name
from ..protocol.wire import Json
from ..system import metadata
from ..system.files import WorkerError
from . import errors
from .rest import Client, Failure

if TYPE_CHECKING:
    from ..protocol.autostop import AutostopConfig

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_ROLES = {"tpu": "roles/tpu.admin", "compute": "roles/compute.instanceAdmin.v1"}
_OF_A_NODE = ["tpu.nodes.get", "tpu.nodes.delete", "tpu.operations.get"]
_OF_A_VM = ["instances.get", "instances.delete", "zoneOperations.get"]
_OF_A_GROUP = ["instanceGroupManagers.get", "instanceGroupManagers.delete"]
_OPERATION_LIMIT = 900.0


class OwnPod(NamedTuple):
    zone: str
    number: int  # of this worker, among all of every slice
    size: int
    delete: Callable[[], None]  # one request, which Google completes whatever becomes of its sender
    leftovers: str = ""  # a sentence on what the deletion leaves behind


def _told(path: str) -> str:
    if not (value := metadata.ask(path)):
        raise WorkerError(f"The VM's metadata has no {path}, so it cannot tell which pod it belongs to.")
    return value


class _Asker:
    def __init__(self, config: AutostopConfig) -> None:
        self.config, self.client = config, Client()
        self.zone = metadata.tpu_env().get("ZONE") or _told("instance/zone").rpartition("/")[2]
        self.account = metadata.ask("instance/service-accounts/default/email")
        if not self.account:
            raise WorkerError("The VM has no service account. Recreate the pod with `podplay up`, which gives it one.")
        if _SCOPE not in _told("instance/service-accounts/default/scopes").split():
            raise WorkerError(
                f"The VM lacks the scope {_SCOPE}. Recreate the pod with `podplay up`, which sets that scope."
            )

    def url(self, service: str, path: str) -> str:
        return f"{self.config['endpoint'] or f'https://{service}.googleapis.com'}/{path}"

    def require(self, permissions: list[str]) -> None:
        project = self.config["project"]
        url = self.url("cloudresourcemanager", f"v1/projects/{project}:testIamPermissions")
        try:
            granted = self.client.json("POST", url, {"permissions": permissions}).get("permissions", [])
        except Failure as failure:
            if failure.passing:
                raise
            enable = f"gcloud services enable cloudresourcemanager.googleapis.com --project {project}"
            raise WorkerError(
                f"The permissions of {self.account} cannot be checked: {failure} Try `{enable}`."
            ) from None
        if lacking := [each for each in permissions if each not in granted]:
            grant = f"gcloud projects add-iam-policy-binding {project} --member serviceAccount:{self.account}"
            raise WorkerError(
                f"The VM's account lacks {', '.join(lacking)}. Run `{grant} --role {_ROLES[self.config['api']]}`."
            )

    def until_done(self, operation: Json, url: str) -> None:
        """Waits for an operation and raises its error, which both APIs report with HTTP 200."""
        deadline = time.monotonic() + _OPERATION_LIMIT
        while not errors.is_done(operation):
            if time.monotonic() > deadline:
                raise WorkerError("Google has not finished the request.")
            time.sleep(1)
            with contextlib.suppress(Failure):  # it goes on all the same, and may have taken the VM's token by now
                operation = self.client.json("GET", url)
        if error := errors.within(operation):
            raise WorkerError(f"{error.message}.")


def _number() -> int:
    if (number := metadata.worker_number()) is None:
        raise WorkerError("The VM's metadata does not say which worker it is.")
    return number


def _of_nodes(asker: _Asker) -> OwnPod:
    asker.require(_OF_A_NODE)
    place = asker.url("tpu", f"v2/projects/{asker.config['project']}/locations/{asker.zone}")
    name = metadata.tpu_env().get("NODE_ID") or _told("instance/attributes/instance-id")
    target, slices, query = f"{place}/nodes/{name}", [name], {}
    node = asker.client.json("GET", target)
    queue = node.get("queuedResource", "").rpartition("/")[2]
    if queue and (resource := asker.client.get(f"{place}/queuedResources/{queue}")):
        target, query = f"{place}/queuedResources/{queue}", {"force": "true"}
        specs = resource["tpu"]["nodeSpec"]
        several = specs[0].get("multisliceParams") or {}
        numbered = [f"{several.get('nodeIdPrefix') or queue}-{n}" for n in range(several.get("nodeCount", 0))]
        slices = numbered if len(specs) == 1 and numbered else [spec.get("nodeId", name) for spec in specs]
    if len(slices) > 1 and not node.get("multisliceNode"):
        raise WorkerError(
            f"{name} can only be deleted with all of {', '.join(slices)}, as they share a queued resource."
        )
    size = len(_told("instance/attributes/worker-network-endpoints").split(","))

    def delete() -> None:
        once = {**query, "requestId": str(uuid.uuid4())} if query else {}
        operation = asker.client.json("DELETE", target, query=once)
        asker.until_done(operation, asker.url("tpu", f"v2/{operation['name']}"))

    return OwnPod(asker.zone, slices.index(name) * size + _number(), len(slices) * size, delete)


def _below_project(link: str) -> str:
    return re.sub(r"^(.*/)?projects/[^/]+/", "", link)


def _of_vms(asker: _Asker) -> OwnPod:
    zone, name = asker.zone, asker.config["pod"]
    base = asker.url("compute", f"compute/v1/projects/{asker.config['project']}/")
    own, maker = (
        f"zones/{zone}/instances/{_told('instance/name')}",
        metadata.ask("instance/attributes/created-by") or "",
    )
    maker = (
        _below_project(maker) if re.fullmatch(r"projects/[^/]+/\w+/[^/]+/instanceGroupManagers/[^/]+", maker) else ""
    )
    asker.require([f"compute.{each}" for each in _OF_A_VM + (_OF_A_GROUP if maker else [])])
    group = asker.client.get(base + maker) if maker else None
    if group and group["name"] != name:
        raise WorkerError(f"{name} is one VM of the instance group {group['name']}, which would recreate it.")

    def delete() -> None:
        operation = asker.client.json(
            "DELETE", base + (maker if group else own), query={"requestId": str(uuid.uuid4())}
        )
        asker.until_done(operation, base + _below_project(operation["selfLink"]))

    if not group:
        return OwnPod(zone, 0, 1, delete)
    # A template can be deleted only after its group, and by then no worker is left to do it.
    stay = f"Its template and policy cost nothing, and stay until `podplay down --pod {name}` or its next `up`."
    is_ours = group["instanceTemplate"].endswith(f"/{part_name(zone, name)}")
    return OwnPod(zone, _number(), group["targetSize"], delete, stay if is_ours else "")


def find(config: AutostopConfig) -> OwnPod:
    """Returns this VM's pod. Refuses unless the VM has the scope and rights to delete it, and nothing else would go with it."""
    try:
        asker = _Asker(config)
        return _of_vms(asker) if config["api"] == "compute" else _of_nodes(asker)
    except metadata.Unavailable as error:
        raise Failure(0, str(error)) from None
    except Failure as failure:
        if failure.passing:
            raise
        raise WorkerError(f"The VM cannot read its own pod: {failure}") from None
