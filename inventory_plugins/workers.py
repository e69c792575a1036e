"""The inventory plugin, which turns a source's pods into Ansible hosts, groups and variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.utils.vars import load_extra_vars

from ..plugin_utils.ansible_api import private
from ..plugin_utils.ansible_api.inventory import SOURCES, Hosts, PodHosts, add_group, names_in, read_options, rendered
from ..plugin_utils.cloud.google import gcloud_config
from ..plugin_utils.model.cloud import FoundPods
from ..plugin_utils.model.errors import Exit, PodplayError, explained
from ..plugin_utils.output import report

DOCUMENTATION = """
name: workers
short_description: The workers of TPU pods
description:
  - Reads a file whose name ends in C(.tpu.yml), and adds a host C(POD-wN) for each worker of each pod.
  - The hosts are in the group C(tpu), and in a group C(pod_NAME) for each pod.
  - If several pods have the same name, their zone, project or API is added to it, as in
    C(POD.ZONE-wN) and C(pod_NAME__ZONE).
  - Each host has the variables C(tpu_pod), C(tpu_slice), C(tpu_worker), C(tpu_worker_count), C(tpu_project),
    C(tpu_zone), C(tpu_accelerator_type), C(tpu_api), C(tpu_state), C(tpu_labels), C(tpu_internal_ip) and
    C(tpu_external_ip).
  - Options may be Jinja templates that use lookups and extra variables. Values inside O(pod_patch) are not templated.
  - Reading the inventory changes nothing in the cloud.
author: The podplay authors
extends_documentation_fragment:
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
options:
  plugin:
    description: Tells Ansible that the file is for this plugin.
    required: true
    choices: [podplay.tpu.workers]
  source:
    description: Where the workers come from. V(local) is the practice pod, on this machine's CPU.
    type: str
    choices: [cloud, local, kubernetes]
    default: cloud
  api:
    description:
      - Which API to look for pods in. V(tpu), the default, is the Cloud TPU API, and V(compute) is Compute Engine.
      - If a pod that you name is not found in that API, the other API is tried.
    type: str
    choices: [tpu, compute, both]
  accelerator_type:
    description:
      - In the cloud, the type of pod that C(podplay up) creates. On Kubernetes, the type of the GKE slice.
      - For the practice pod, the type that it imitates, by default V(v4-32).
    type: str
  projects:
    description: The Google Cloud projects. By default the project in gcloud's configuration.
    type: raw
  zones:
    description: The zones to look in, or V(all). By default the zone in gcloud's configuration, or all if none is set.
    type: raw
  pods:
    description: Include only the pods with these names, which may contain wildcards.
    type: raw
  labels:
    description: Include only the pods that have all these labels.
    type: raw
  states:
    description: Include only the pods in these states, or V(all). By default V(READY).
    type: raw
  connect_with:
    description:
      - How SSH reaches a worker. By default at its external address if it has one, else at its internal one.
      - From a worker of the same pod, the default is the internal address.
    type: str
    choices: [external, internal, iap]
  api_endpoint:
    description: An address to use instead of Google's APIs. No credentials are sent to V(http://127.0.0.1:PORT).
    type: str
  api_timeout:
    description: The timeout of one API call in seconds, by default 30. A call is tried up to five times.
    type: raw
  context:
    description: On Kubernetes, the kubeconfig's context. By default the current one.
    type: raw
  namespace:
    description: On Kubernetes, the namespace. By default the context's.
    type: raw
  kubeconfig:
    description: On Kubernetes, the kubeconfig file. By default kubectl's.
    type: str
  machine:
    description: On Kubernetes, the kind of node, which is V(cpu) (the default), V(gpu), V(a3-tcpx) or V(tpu).
    type: str
  nodes:
    description: On Kubernetes, the number of pods, one for each node. By default 1, or as many as the TPU slice has.
    type: raw
  topology:
    description: On Kubernetes, the topology of the TPU slice, if its type allows several.
    type: str
  gpus:
    description: On Kubernetes, the number of GPUs for each pod when O(machine=gpu). By default 1.
    type: raw
  gpu_type:
    description: On Kubernetes, GKE's name of the GPU, such as V(nvidia-l4).
    type: str
  base_image:
    description: On Kubernetes, an image with Python, pip and git. By default V(python:3.12).
    type: str
  tcpx_plugin_image:
    description: On Kubernetes, the image that installs NCCL's TCPX plugin.
    type: str
  tcpx_daemon_image:
    description: On Kubernetes, the image of TCPX's receive-datapath sidecar.
    type: str
  git_secret:
    description: On Kubernetes, a Secret of the type basic-auth or ssh-auth, for a private repository.
    type: str
  local_queue:
    description:
      - On Kubernetes, the LocalQueue of Kueue in which every run waits its turn.
      - If it is unset, only runs with C(--queue), C(--sweep) or C(--priority) use Kueue, in the LocalQueue C(default).
    type: raw
  priority_classes:
    description:
      - On Kubernetes, the WorkloadPriorityClass for each of C(high), C(normal) and C(low).
      - By default C(high) and C(low) have the classes of those names, and C(normal) has none.
    type: raw
  pod_patch:
    description: On Kubernetes, a patch that is merged into the pods' spec. The workload's container is called C(job).
    type: raw
"""

EXAMPLES = """
# inventory.tpu.yml: the practice pod
plugin: podplay.tpu.workers
source: local
accelerator_type: v5e-16

---
# Every pod of a team, grouped by type
plugin: podplay.tpu.workers
projects: [my-project]
zones: all
labels: {team: vision}
keyed_groups:
  - {key: tpu_accelerator_type, prefix: type}
"""


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "podplay.tpu.workers"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".tpu.yml", ".tpu.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        try:
            listing = self._list(path, load_extra_vars(loader), cache)
        except Exception as caught:
            error = explained(caught)
            code = error.code
            ours = path.endswith("/flags.tpu.yml")  # the launcher wrote it, from flags
            message = report.failure(
                PodplayError(str(error) if ours or code != Exit.USAGE else f"{path}: {error}", code)
            )
            # Without any_unparsed_is_failed Ansible only warns, so the playbooks look for this themselves.
            inventory.set_variable("all", "__podplay_inventory_error", private.as_data([message, int(code)]))
            raise AnsibleParserError(message) from None
        inventory.add_group("tpu")
        for name, value in private.as_data(listing.facts).items():
            inventory.set_variable("all", name, value)
        names = names_in(inventory, [pod.location for pod in listing.pods])
        for pod in listing.pods:
            self._add_pod(inventory, pod, names[pod.location])

    def set_options(self, task_keys: Any = None, var_options: Any = None, direct: Any = None) -> None:
        """Renders the file's templates before Ansible checks each option's choices."""
        if direct:
            direct.update(rendered(direct, self.templar.copy_with_new_env(available_variables=var_options or {})))
        super().set_options(task_keys, var_options, direct)

    def _list(self, path: str, extra: dict[str, Any], may_use_cache: bool) -> Hosts:
        options = read_options(self._read_config_data(path), self.option_definitions, extra)
        caching = self.get_option("cache")
        key = self.get_cache_key(f"{path}{options}{gcloud_config.defaults()}") if caching else None

        def cache(make: Callable[[], FoundPods]) -> tuple[FoundPods, bool]:
            if caching and may_use_cache and (kept := self._cache.get(key)):
                return kept, True
            found = make()
            if caching and not found["silent"]:
                self._cache[key] = found
            return found, False

        return SOURCES[self.get_option("source")](options, cache)

    def _add_pod(self, inventory: Any, pod: PodHosts, unique_name: str) -> None:
        group = add_group(inventory, pod.location, unique_name)
        for name, value in private.as_data(pod.defaults).items():
            inventory.set_variable(group, name, value)
        strict = self.get_option("strict")
        for number, own in enumerate(pod.workers):
            host = f"{unique_name}-w{number}"
            inventory.add_host(host, "tpu")
            inventory.add_child(group, host)
            place = {"tpu_pod": pod.location.name, "tpu_worker": number, "tpu_worker_count": len(pod.workers)}
            variables = private.as_data({**place, **own})
            for name, value in variables.items():
                inventory.set_variable(host, name, value)
            if compose := self.get_option("compose"):
                self._set_composite_vars(compose, variables, host, strict=strict)
            if groups := self.get_option("groups"):
                self._add_host_to_composed_groups(groups, variables, host, strict=strict)
            if keyed := self.get_option("keyed_groups"):
                self._add_host_to_keyed_groups(keyed, variables, host, strict=strict)
