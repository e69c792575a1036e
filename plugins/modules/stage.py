"""Documents the action of the same name."""

DOCUMENTATION = """
module: stage
short_description: One step of podplay's roles (private)
description:
  - Runs one step on the controller, for all the workers of a pod at once, over connections of its own.
  - It reads the C(podplay_*) variables. Use the roles and playbooks, not this action, whose steps may change.
author: The podplay authors
options:
  name:
    description: The step.
    type: str
    required: true
  run:
    description: The run to follow.
    type: str
"""

EXAMPLES = """
- name: Install uv
  podplay.tpu.stage:
    name: uv.install
  run_once: true
"""
