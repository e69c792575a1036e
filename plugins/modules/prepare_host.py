"""The task of the role `host` that runs on a worker."""

from __future__ import annotations

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.system import os_settings
from ..module_utils.system.files import WorkerError

DOCUMENTATION = """
module: prepare_host
short_description: Give a worker's operating system what long jobs need (private)
description:
  - Changes only what differs, and needs root. Use the role C(podplay.tpu.host), which works out these options.
author: The podplay authors
attributes:
  check_mode: {support: full, description: Says what would change.}
  diff_mode: {support: partial, description: Shows the files that it writes.}
options:
  user: {description: The user whose jobs must keep running after a logout., type: str, required: true}
  huge_pages: {description: Whether to turn on transparent huge pages., type: bool, required: true}
  open_files: {description: The limit on open files., type: int, required: true}
  driver_logs: {description: The folder of libtpu's logs., type: str, required: true}
  packages: {description: The packages to install with apt., type: list, elements: str, required: true}
  mounts:
    description: The file systems to mount. Each has C(kind), C(source), C(path), C(options) and C(format).
    type: list
    elements: dict
    required: true
  policy: {description: The pod's policy. If it is omitted the current policy is kept., type: dict}
  notify: {description: The webhook URL that the policy sends notices to., type: str}
"""

EXAMPLES = """
- name: Prepare the operating system
  ansible.builtin.import_role:
    name: podplay.tpu.host
"""

RETURN = """
changes:
  description: What was changed, or in check mode would be.
  type: list
  elements: str
  returned: success
"""


def main() -> None:
    module = AnsibleModule(
        {
            "user": {"type": "str", "required": True},
            "huge_pages": {"type": "bool", "required": True},
            "open_files": {"type": "int", "required": True},
            "driver_logs": {"type": "str", "required": True},
            "packages": {"type": "list", "elements": "str", "required": True},
            "mounts": {"type": "list", "elements": "dict", "required": True},
            "policy": {"type": "dict"},
            "notify": {"type": "str", "no_log": True},
        },
        supports_check_mode=True,
    )
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # programs are ended when this hangs up, as a pipelined one has
    changes = os_settings.Changes(module.check_mode)
    try:
        os_settings.converge(changes, module.params)
    except (WorkerError, OSError) as error:
        module.fail_json(msg=str(error), changed=bool(changes.made), changes=sorted(set(changes.made)))
    module.exit_json(changed=bool(changes.made), changes=sorted(set(changes.made)), diff=changes.diffs)


if __name__ == "__main__":
    main()
