"""The module podplay.tpu.pod_info, which runs on the controller."""

from __future__ import annotations

from ..module_utils.protocol.wire import Json
from ..plugin_utils.ansible_api.cloud_action import CloudAction
from ..plugin_utils.providers.tpu_api import listing


class ActionModule(CloudAction):
    ARGUMENTS: Json = {"name": {"type": "str"}}  # noqa: RUF012

    def perform(self, args: Json, options: Json) -> Json:
        found, silent = listing.everything(options, options["zones"], queued=True)
        pods = [pod for pod in found if args["name"] in (None, pod["name"])]
        if silent and not pods:
            raise listing.unanswered(silent)
        if silent:
            self._display.warning(str(listing.unanswered(silent)))
        return {"changed": False, "pods": pods, "unreachable_zones": silent}
