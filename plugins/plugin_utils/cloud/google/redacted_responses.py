"""The shapes of Google's replies about one pod, for a bug report: their fields and types, and few of their values."""

from __future__ import annotations

import re
from typing import Any

from ....module_utils.protocol.wire import Json
from ...model.cloud import CloudLink, api_of, last
from ...model.errors import PodplayError
from .rest import Rest

_PLAIN = re.compile(
    r"acceleratorType|apiVersion|currentAction|health|instanceStatus|mode|provisioningModel|runtimeVersion|"
    r"state|stateInitiator|status|symptomType|topology|type"
)
_USERS_OWN = ("labels", "metadata", "resourceManagerTags", "partnerMetadata")


def shape(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        # Where a mapping's keys are not field names, they are data too.
        if key in _USERS_OWN or not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name) for name in value):
            return f"a mapping of {len(value)}"
        return {name: shape(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return {"count": len(value), "first": shape(value[0])} if value else []
    if isinstance(value, bool) or (_PLAIN.fullmatch(key) and re.fullmatch(r"[\w-]+", str(value))):
        return value
    return "text" if isinstance(value, str) else "number"


def replies(link: CloudLink) -> Json:
    pod, found = link["pod"], dict[str, Any]()

    def ask(name: str, service: str, path: str, body: Json | None = None) -> Json:
        try:
            reply = Rest(pod["project"], link["options"]).rest(service, path, body)
        except PodplayError as error:  # its message names the project and the account
            found[name] = f"no reply ({type(error).__name__})"
            return {}
        found[name] = shape(reply)
        return reply

    if api_of(pod) == "compute":
        place = f"compute/v1/projects/{pod['project']}/zones/{pod['zone']}"
        group = f"{place}/instanceGroupManagers/{pod['name']}"
        members = ask("group", "compute", group) and ask("members", "compute", f"{group}/listManagedInstances", {})
        first = (members.get("managedInstances") or [{}])[0].get("instance", pod["name"])
        ask("instance", "compute", f"{place}/instances/{last(first)}")
        return found
    place = f"v2/projects/{pod['project']}/locations/{pod['zone']}"
    node = f"{place}/nodes/{pod['nodes'][0]['name']}"
    ask("node", "tpu", node)
    ask("guest attributes", "tpu", f"{node}:getGuestAttributes", {})
    if pod["queued_resource"]:
        ask("queued resource", "tpu", f"{place}/queuedResources/{pod['queued_resource']}")
    return found
