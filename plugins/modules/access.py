"""Documents the action of the same name."""

DOCUMENTATION = """
module: access
short_description: Grant or revoke SSH access to a pod's workers
description:
  - Without O(user) and O(key), the module gives this controller SSH access, so that ordinary tasks can reach the pod.
    It pins the host keys that the workers publish, checks for OS Login, adds the controller's SSH key if the workers
    refuse it, and waits up to C(podplay_ssh_timeout) until every worker answers.
  - It logs in with the SSH settings that the inventory has for the pod's hosts. A key that those settings name
    is never added to the pod.
  - With O(state=absent) it removes keys from the pod's metadata and records them as revoked, so that a recreated pod
    does not get them back. It fails if OS Login or the project's metadata still lets the person in. Connections that
    are already open are not closed.
  - In check mode it changes nothing in the cloud.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: The pod's name., type: str, required: true}
  state:
    description: V(absent) removes the keys that match O(user) and O(key). If neither is given, it removes this controller's key.
    type: str
    choices: [present, absent]
    default: present
  user: {description: "A Unix user. With O(state=absent) and no O(key), all of that user's keys are removed.", type: str}
  key: {description: "A public key, as the line of its C(.pub) file. To add it, give O(user) too.", type: str}
  store:
    description:
      - Where to record revoked keys so that other machines see them, as V(gs://BUCKET/PREFIX) or a folder. By default
        C(podplay_store).
      - They are also recorded on this controller, and in the store of the pod's unattended runs.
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
  description: The pod, as C(podplay ls --json) describes it. Null if keys were revoked for a pod that does not exist.
  type: dict
  returned: success
"""
