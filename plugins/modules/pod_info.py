"""Documents the action of the same name."""

DOCUMENTATION = """
module: pod_info
short_description: Describe Cloud TPU pods
description:
  - Lists pods, and queued resources that have no nodes. Give the zone V(all) to look in every zone.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: List only the pod with this name., type: str}
  api:
    description:
      - Which API to look for pods in. V(tpu), the default, is the Cloud TPU API, and V(compute) is Compute Engine.
      - If a pod that you name is not found in that API, the other API is tried.
    type: str
    choices: [tpu, compute, both]
"""

EXAMPLES = """
- name: Find every pod
  podplay.tpu.pod_info:
    zones: all
  register: found
"""

RETURN = """
pods:
  description:
    - Each has C(name), C(project), C(zone), C(state), C(health), C(accelerator_type), C(topology), C(slices), C(tier),
      C(labels), C(owner), C(created), C(queued_resource), C(api), and C(nodes) with their C(name), C(id) and
      C(workers).
    - Each also has what M(podplay.tpu.pod) can set, by the names of its options. These are C(queued), C(runtime_version),
      C(network), C(subnetwork), C(internal_ips), C(network_tags), C(service_account), C(scopes), C(os_login),
      C(shielded_vm), C(encryption_key), C(metadata), C(startup_script), C(data_disks), C(reservation), C(flex_start),
      C(max_run_duration), C(down_when_idle) in seconds, and C(store).
    - If a pod's metadata or startup script holds a secret, give the task C(no_log).
  type: list
  elements: dict
  returned: success
unreachable_zones:
  description: The zones that did not answer, whose pods are missing from the list.
  type: list
  elements: str
  returned: success
"""
