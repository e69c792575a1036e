"""Documents the action of the same name."""

DOCUMENTATION = """
module: access
short_description: Grant or revoke SSH access to a pod's workers
description:
  - With no O(user) and O(key), it lets this controller in.
    It pins the host keys that the workers publish, looks up OS Login, adds the SSH key if it is refused, and waits until
    every worker answers, for at most C(podplay_ssh_timeout). Ordinary tasks then reach the pod.
  - It logs in with the SSH settings that the inventory has for the pod's hosts. A key of the site's own is never added.
  - With O(state=absent) it takes keys out of the pod's metadata, and lists them as revoked, so that no replacement of
    the pod has them. It fails if OS Login or the project's metadata still lets the person in. Open connections stay.
  - In check mode it changes nothing in the cloud.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: The pod's name., type: str, required: true}
  state:
    description: V(absent) removes the keys that O(user) and O(key) choose, or with neither, this controller's own.
    type: str
    choices: [present, absent]
    default: present
  user: {description: "A Unix user. With O(state=absent) and no O(key), all keys of that user go.", type: str}
  key: {description: "A public key, as the line of its C(.pub) file. To add it, give O(user) too.", type: str}
  store:
    description:
      - Where revoked keys are listed for other machines, as V(gs://BUCKET/PREFIX) or a folder. By default C(podplay_store).
      - They are also listed on this controller, and in the store of the pod's unattended runs.
    type: str
"""

EXAMPLES = """
- name: Get into a colleague's pod
  podplay.tpu.access:
    name: my-tpu
    zone: us-central2-b

- name: Take all of Grace's keys off it
  podplay.tpu.access:
    name: my-tpu
    zone: us-central2-b
    user: grace
    state: absent
"""

RETURN = """
pod:
  description: The pod, as C(podplay ls --json) describes it. None if keys were revoked while it was absent.
  type: dict
  returned: success
"""
