"""Documents the action of the same name."""

DOCUMENTATION = """
module: host_result
short_description: Give a host its result of a launch (private)
description:
  - Reports the host as changed, failed or unreachable, according to the steps that ran once for the whole pod.
  - Use the roles and playbooks, not this action, which may change.
author: The podplay authors
"""

EXAMPLES = """
- name: Give each worker its result
  podplay.tpu.host_result:
"""
