"""A source's pods as Ansible hosts, groups and variables."""

from __future__ import annotations

import re
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.utils.vars import load_extra_vars

from ..plugin_utils import report, sources
from ..plugin_utils.errors import PodplayError

DOCUMENTATION = """
name: workers
short_description: The workers of TPU pods
description:
  - Reads a file whose name ends in C(.tpu.yml), and adds a host C(POD-wN) for each worker of each pod.
  - The hosts are in the group C(tpu), and in a group C(pod_NAME) for each pod.
  - Their variables are C(tpu_pod), C(tpu_slice), C(tpu_worker), C(tpu_worker_count), C(tpu_project), C(tpu_zone),
    C(tpu_accelerator_type), C(tpu_state), C(tpu_labels), C(tpu_internal_ip) and C(tpu_external_ip).
  - Listing changes nothing in the cloud.
author: The podplay authors
extends_documentation_fragment:
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
options:
  plugin:
    description: Marks the file as this plugin's.
    required: true
    choices: [podplay.tpu.workers]
  source:
    description: Where the workers come from. V(local) is the practice pod, on this machine's CPU.
    type: str
    choices: [cloud, local]
    default: cloud
  accelerator_type:
    description: The shape of the practice pod, by default V(v4-32).
    type: str
"""

EXAMPLES = """
# inventory.tpu.yml: the practice pod
plugin: podplay.tpu.workers
source: local
accelerator_type: v5e-16
"""


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "podplay.tpu.workers"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".tpu.yml", ".tpu.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        try:
            options = sources.read_options(
                self._read_config_data(path), self.option_definitions, load_extra_vars(loader)
            )
            listing = sources.named(self.get_option("source")).list_pods(options)
        except PodplayError as error:
            message = report.failure(PodplayError(f"{path}: {error}" if error.code == 2 else str(error), error.code))
            # Without any_unparsed_is_failed Ansible only warns, so the playbooks look for this themselves.
            inventory.set_variable("all", "__podplay_inventory_error", [message, int(error.code)])
            raise AnsibleParserError(message) from None
        inventory.add_group("tpu")
        for pod in listing.pods:
            self._add_pod(inventory, pod)

    def _add_pod(self, inventory: Any, pod: sources.Listed) -> None:
        group = inventory.add_group("pod_" + re.sub(r"\W", "_", pod.name))
        for name, value in pod.defaults.items():
            inventory.set_variable(group, name, value)
        strict = self.get_option("strict")
        for number, own in enumerate(pod.workers):
            host = f"{pod.name}-w{number}"
            inventory.add_host(host, "tpu")
            inventory.add_child(group, host)
            variables = {"tpu_pod": pod.name, "tpu_worker": number, "tpu_worker_count": len(pod.workers), **own}
            for name, value in variables.items():
                inventory.set_variable(host, name, value)
            if compose := self.get_option("compose"):
                self._set_composite_vars(compose, variables, host, strict=strict)
            if groups := self.get_option("groups"):
                self._add_host_to_composed_groups(groups, variables, host, strict=strict)
            if keyed := self.get_option("keyed_groups"):
                self._add_host_to_keyed_groups(keyed, variables, host, strict=strict)
