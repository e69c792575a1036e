"""The module podplay.tpu.pod, which runs on the controller."""

from __future__ import annotations

from ..module_utils.protocol.wire import Json
from ..plugin_utils.ansible_api.cloud_action import CloudAction
from ..plugin_utils.model.errors import PodplayError
from ..plugin_utils.providers.tpu_api import blueprint, lifecycle, listing, surroundings
from ..plugin_utils.providers.tpu_api.api import Api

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
    ARGUMENTS: Json = {  # noqa: RUF012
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

    def perform(self, args: Json, options: Json) -> Json:
        if "all" in options["zones"]:
            raise PodplayError("Name the pod's zone, in `zones`.")
        api, pretend = Api(listing.projects(options)[0], options), bool(self._task.check_mode)
        if args["state"] == "present":
            request = {key: args[key] for key in blueprint.REQUEST}
            request["labels"] = {str(key): str(value) for key, value in (args["labels"] or {}).items()}
            outcome = lifecycle.present(api, options["zones"], args["name"], request, args["wait_timeout"], pretend)
        else:
            found = lifecycle.locate(api, options["zones"], args["name"])
            if found and surroundings.is_own(found.pod):
                raise PodplayError(f"This machine is a worker of {args['name']}. Delete it from another one.")
            if found and pretend:
                lifecycle.require_unchanged(api, found.pod)
            elif found:
                lifecycle.delete(api, found.pod, args["wait_timeout"], for_good=True)
            outcome = {"changed": bool(found), "before": found.pod if found else None, "pod": None}
        before, after = (
            {key: pod[key] for key in _SHOWN} if pod else {} for pod in (outcome["before"], outcome["pod"])
        )
        return {"changed": outcome["changed"], "pod": outcome["pod"], "diff": {"before": before, "after": after}}
