"""Documents the action of the same name."""

DOCUMENTATION = """
module: access
short_description: Let this controller log in to a pod's workers
description:
  - Pins the host keys that the workers publish, looks up OS Login, adds the SSH key if it is refused, and waits until
    every worker answers, for at most C(podplay_ssh_timeout). Ordinary tasks then reach the pod.
  - It logs in with the SSH settings that the inventory has for the pod's hosts. A key of the site's own is never added.
  - In check mode it changes nothing in the cloud.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: The pod's name., type: str, required: true}
"""

EXAMPLES = """
- name: Get into a colleague's pod
  podplay.tpu.access:
    name: my-tpu
    zone: us-central2-b
"""

RETURN = """
pod:
  description: The pod, as M(podplay.tpu.pod_info) describes it.
  type: dict
  returned: success
"""
