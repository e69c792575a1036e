"""Documents the action of the same name."""

DOCUMENTATION = """
module: run
short_description: Start a run on a pod, wait for its end or cancel it
description:
  - Acts from the controller on a pod of the inventory's group C(tpu), so use it in a play on localhost.
  - The name identifies the run. If you already have a run of that name on the pod, even one that has ended, no new
    run is started.
  - Each option overrides the variable of the same name, as O(script) does C(podplay_script). The other variables
    still apply.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.run]
attributes:
  check_mode: {support: full, description: Says whether a run would be started or cancelled.}
  async: {support: full, description: Works in the background on the controller.}
options:
  name: {description: "The run's name, or the id of a run that exists.", type: str, required: true}
  state:
    description:
      - V(started) returns once the run has started or is queued.
      - V(finished) also waits for the run to end, collects its logs and output, and fails unless the run succeeded.
      - V(cancelled) cancels the run if it has not ended.
    type: str
    choices: [started, finished, cancelled]
    default: started
  pod: {description: "The pod, if the inventory has several.", type: str}
  zone: {description: "The pod's zone, if several pods have its name.", type: str}
  project: {description: "The pod's project, if several pods have its name.", type: str}
"""

EXAMPLES = """
- name: Queue a run for each learning rate
  podplay.tpu.run:
    name: "rate-{{ item }}"
    pod: my-tpu
    script: train.py
    script_args: [--lr, "{{ item }}"]
    queue: true
  loop: ["0.1", "0.3"]

- name: Wait for one of them
  podplay.tpu.run:
    name: rate-0.1
    pod: my-tpu
    state: finished
"""

RETURN = """
run: {description: "The id of the run or the sweep, or null if there is none.", type: str, returned: success}
state: {description: "Its state, such as C(queued), C(running) or C(succeeded).", type: str, returned: success}
ended: {description: Whether it has ended., type: bool, returned: success}
status: {description: What C(podplay status --json) prints of it., type: dict, returned: success}
exit_code: {description: The exit code of C(podplay wait)., type: int, returned: if O(state) is V(finished)}
"""
