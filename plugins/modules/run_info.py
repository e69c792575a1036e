"""Documents the action of the same name."""

DOCUMENTATION = """
module: run_info
short_description: Describe the runs of a pod
description:
  - Lists the runs of a pod in the inventory's group C(tpu), from the pod and its store. It runs on the controller.
    A sweep counts as one run.
  - The other return values describe one run of the list. That is your latest or, if you have none, anybody's latest.
author: The podplay authors
attributes:
  check_mode: {support: full, description: It changes nothing.}
  async: {support: full, description: Works in the background on the controller.}
options:
  name: {description: List only the runs with this name or id., type: str}
  owner: {description: List only this owner's runs., type: str}
  states:
    description: List only the runs in these states.
    type: list
    elements: str
    choices: [queued, starting, running, stopping, succeeded, failed, cancelled, preempted, lost]
  pod: {description: "The pod, if the inventory has several.", type: str}
  zone: {description: "The pod's zone, if several pods have its name.", type: str}
  project: {description: "The pod's project, if several pods have its name.", type: str}
  store: {description: The store in which runs outlive the pod., type: str}
"""

EXAMPLES = """
- name: Wait until a run has ended
  podplay.tpu.run_info:
    name: nightly
    pod: my-tpu
  register: nightly
  until: nightly.ended
  retries: 120
  delay: 60
"""

RETURN = """
runs: {description: "The status of each run, the newest first.", type: list, elements: dict, returned: success}
run: {description: "The id of the run or the sweep, or null if there is none.", type: str, returned: success}
state: {description: "Its state, such as C(queued), C(running) or C(succeeded).", type: str, returned: success}
ended: {description: Whether it has ended., type: bool, returned: success}
status: {description: What C(podplay status --json) prints of it., type: dict, returned: success}
"""
