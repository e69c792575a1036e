"""The Cloud TPU API v2 through Google's client, which by itself has neither timeouts nor retries.

Replies leave this module as plain dicts with the API's own field names.
"""

from __future__ import annotations

import uuid
from typing import Any

from google.cloud import tpu_v2
from google.protobuf import json_format

from ....module_utils.protocol.job import ApiOptions
from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from ..google import failures
from ..google.rest import Rest
from ..seam import NoRoom


def _plain(message: Any) -> Json:
    return json_format.MessageToDict(type(message).pb(message), preserving_proto_field_name=True)


def _message(kind: Any, fields: Json) -> Any:
    return kind.wrap(json_format.ParseDict(fields, kind.pb()()))


class Api(Rest):
    def __init__(self, project: str, options: ApiOptions) -> None:
        super().__init__(project, options)
        self._client = tpu_v2.TpuClient(
            transport="rest", credentials=self._credentials, client_options={"api_endpoint": self.endpoint}
        )

    def _rpc(self, method: str, **request: Any) -> Any:
        return self._call(lambda: getattr(self._client, method)(request=request, timeout=self._timeout))

    def parent(self, zone: str) -> str:
        return f"projects/{self.project}/locations/{zone}"

    def _list(self, method: str, field: str, zone: str) -> tuple[list[Json], list[str]]:
        found: list[Json] = []
        silent: set[str] = set()
        token = ""
        while True:  # not the client's pager, whose later pages would have no retries
            page = self._rpc(method, parent=self.parent(zone), page_token=token)
            found += map(_plain, getattr(page, field))
            silent.update(name.rpartition("/")[2] for name in page.unreachable)
            if not (token := page.next_page_token):
                return found, sorted(silent)

    def nodes(self, zone: str) -> tuple[list[Json], list[str]]:
        """The nodes, and the zones that did not answer. The zone "-" is all of them."""
        return self._list("list_nodes", "nodes", zone)

    def queued_resources(self, zone: str) -> tuple[list[Json], list[str]]:
        try:
            return self._list("list_queued_resources", "queued_resources", zone)
        except PodplayError as error:
            if zone != "-" or isinstance(error, failures.Passing):
                raise
        # Google does not promise that "-" works here.
        found, silent, token = [], [], ""
        while True:
            page = self.rest("tpu", f"v2/projects/{self.project}/locations?pageToken={token}")
            for location in page.get("locations", []):
                try:
                    found += self.queued_resources(location["locationId"])[0]
                except PodplayError:
                    silent.append(location["locationId"])
            if not (token := page.get("nextPageToken", "")):
                return found, silent

    def _get(self, method: str, name: str) -> Json | None:
        try:
            return _plain(self._rpc(method, name=name))
        except failures.Missing:
            return None

    def node(self, zone: str, name: str) -> Json | None:
        return self._get("get_node", f"{self.parent(zone)}/nodes/{name}")

    def queued_resource(self, zone: str, name: str) -> Json | None:
        return self._get("get_queued_resource", f"{self.parent(zone)}/queuedResources/{name}")

    def guest_attributes(self, zone: str, name: str) -> list[dict[str, str]]:
        """For each worker in order, its attributes as "namespace/key"."""
        reply = _plain(self._rpc("get_guest_attributes", name=f"{self.parent(zone)}/nodes/{name}"))
        workers = [worker.get("query_value", {}).get("items", []) for worker in reply.get("guest_attributes", [])]
        return [
            {f"{item.get('namespace')}/{item.get('key')}": item.get("value", "") for item in items} for items in workers
        ]

    # Each change returns the name of its operation.

    def _change(self, method: str, **request: Any) -> str:
        return str(self._rpc(method, **request).operation.name)

    def create_node(self, zone: str, name: str, node: Json) -> str:
        return self._change("create_node", parent=self.parent(zone), node_id=name, node=_message(tpu_v2.Node, node))

    def create_queued_resource(self, zone: str, name: str, resource: Json) -> str:
        return self._change(
            "create_queued_resource",
            parent=self.parent(zone),
            queued_resource_id=name,
            queued_resource=_message(tpu_v2.QueuedResource, resource),
            request_id=str(uuid.uuid4()),
        )

    def start_node(self, zone: str, name: str) -> str:
        return self._change("start_node", name=f"{self.parent(zone)}/nodes/{name}")

    def set_metadata(self, zone: str, name: str, metadata: dict[str, str]) -> str:
        node = tpu_v2.Node(name=f"{self.parent(zone)}/nodes/{name}", metadata=metadata)
        return self._change("update_node", node=node, update_mask={"paths": ["metadata"]})

    def set_labels(self, zone: str, name: str, labels: dict[str, str]) -> str:
        node = tpu_v2.Node(name=f"{self.parent(zone)}/nodes/{name}", labels=labels)
        return self._change("update_node", node=node, update_mask={"paths": ["labels"]})

    def delete_node(self, zone: str, name: str) -> str:
        return self._change("delete_node", name=f"{self.parent(zone)}/nodes/{name}")

    def delete_queued_resource(self, zone: str, name: str) -> str:
        resource = f"{self.parent(zone)}/queuedResources/{name}"
        return self._change("delete_queued_resource", name=resource, force=True, request_id=str(uuid.uuid4()))

    def finished(self, operation: str) -> bool:
        """Raises if it failed. The client's own polling rejects any field that is newer than the client."""
        state = self.rest("tpu", f"v2/{operation}")
        if "error" in state:
            raise self.failure(state["error"])
        return bool(state.get("done"))

    def failure(self, error: Json) -> PodplayError:
        """The end of an operation or a queued resource. A shortage has been seen under both of the codes 8 and 13."""
        message = error.get("message", "no reason was given")
        problem = failures.translate(
            failures.HTTP_OF_GRPC.get(error.get("code", 0), 400), message, str(error), self.project
        )
        if isinstance(problem, failures.Passing):
            return NoRoom(f"Google Cloud gave up: {message}. Try again, or another zone.", Exit.NOT_STARTED)
        return problem
