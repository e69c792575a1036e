"""The module podplay.tpu.pod, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar, cast

from ..plugin_utils.ansible_api.cloud_action import CloudAction
from ..plugin_utils.model.cloud import DEAD, PodInfo, PodRequest
from ..plugin_utils.model.errors import PodplayError
from ..plugin_utils.providers import choice
from ..plugin_utils.providers.seam import Provider

_TEXTS = (
    "accelerator_type",
    "topology",
    "runtime_version",
    "network",
    "subnetwork",
    "service_account",
    "startup_script",
)
_SHOWN = ("name", "zone", "state", "accelerator_type", "tier", "slices")


class ActionModule(CloudAction):
    ARGUMENTS: ClassVar = {
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        **{name: {"type": "str"} for name in _TEXTS},
        "tier": {"type": "str", "choices": ["on-demand", "spot", "reserved"]},
        "slices": {"type": "int"},
        "queued": {"type": "bool"},
        "internal_ips": {"type": "bool"},
        "labels": {"type": "dict"},
        "data_disks": {"type": "list", "elements": "str"},
        "wait_timeout": {"type": "float"},
    }

    def perform(self, args: dict[str, Any], provider: Provider, project: str, zones: list[str]) -> dict[str, Any]:
        if "all" in zones:
            raise PodplayError("Name the pod's zone, in `zones`.")
        name, limit, pretend = args["name"], args["wait_timeout"], bool(self._task.check_mode)
        if args["state"] == "present":
            return _result(*provider.create(project, zones, name, _request(args), limit, pretend))
        seen = [
            provider.look({"name": name, "project": project, "zone": zone, "queued_resource": None}) for zone in zones
        ]
        pod = min(filter(None, seen), key=lambda each: each["state"] in DEAD, default=None)
        if pod and choice.is_own(pod):
            raise PodplayError(f"This machine is a worker of {name}. Delete it from another one.")
        if pod:
            provider.delete(pod, limit, pretend)
        return _result(bool(pod), pod, None)


def _request(args: dict[str, Any]) -> PodRequest:
    request = cast(PodRequest, {key: args.get(key) for key in PodRequest.__annotations__})
    return {**request, "labels": {str(key): str(value) for key, value in (args["labels"] or {}).items()}}


def _result(changed: bool, before: PodInfo | None, after: PodInfo | None) -> dict[str, Any]:
    was, now = ({key: pod.get(key) for key in _SHOWN} if pod else {} for pod in (before, after))
    return {"changed": changed, "pod": after, "diff": {"before": was, "after": now}}
