"""The module podplay.tpu.pod_info, which runs on the controller."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..modules.pod_info import DOCUMENTATION
from ..plugin_utils.ansible_api.cloud_action import CloudAction, documented_options
from ..plugin_utils.cloud import factory
from ..plugin_utils.cloud.interface import Forbidden
from ..plugin_utils.cloud.provider import Provider
from ..plugin_utils.model.cloud import PodInfo


class ActionModule(CloudAction):
    ARGUMENTS = documented_options(DOCUMENTATION)

    def perform(self, args: dict[str, Any], provider: Provider, project: str, zones: list[str]) -> dict[str, Any]:
        if args["name"]:
            provider = factory.cloud(self._options, [args["name"]])
        found = provider.pods([project], zones, waiting=True)
        pods = [pod for pod in found.pods if args["name"] in (None, pod["name"])]
        if found.silent and not pods:
            raise found.unanswered()
        if found.silent:
            self._display.warning(str(found.unanswered()))
        with ThreadPoolExecutor(8) as pool:
            described = list(pool.map(lambda pod: self._described(provider, pod), pods))
        return {"changed": False, "pods": described, "unreachable_zones": found.silent}

    def _described(self, provider: Provider, pod: PodInfo) -> dict[str, Any]:
        try:
            return {**provider.options_of(pod), **pod}
        except Forbidden as error:  # a user who may list VMs may be denied their disks and templates
            self._display.warning(f"The options of the pod {pod['name']} are left out. {error}")
            return dict(pod)
