"""Documents the action of the same name."""

DOCUMENTATION = """
module: pod_info
short_description: Describe Cloud TPU pods
description:
  - Lists pods, and queued resources that have no nodes. The zone V(all) is every zone.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: Only the pod of this name., type: str}
  api:
    description:
      - Where pods are sought. V(tpu), the default, is the Cloud TPU API, and V(compute) is Compute Engine.
      - A pod that is named, but is not found in the one, is sought in the other.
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
  type: list
  elements: dict
  returned: success
unreachable_zones:
  description: The zones that did not answer, whose pods are missing from the list.
  type: list
  elements: str
  returned: success
"""
