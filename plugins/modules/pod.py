"""Documents the action of the same name."""

DOCUMENTATION = """
module: pod
short_description: Create or delete a Cloud TPU pod
description:
  - Waits until the pod is READY or, with O(state=absent), until the pod and its queued resource are gone. It supports
    check mode and diff mode.
  - The zones are tried in order until one has capacity and quota. A dead pod, such as a preempted one, is replaced.
  - Labels are changed in place. If a healthy pod differs in any other option that you give, the pod is left alone and
    the task fails with the differences. C(--diff) shows them as a diff.
  - With C(async), several pods can be created in parallel. The task then has to be on C(localhost), or delegated to it.
  - The pod's hosts join the inventory at the next M(ansible.builtin.meta) C(refresh_inventory).
  - Deleting does not ask for confirmation. It cancels the pod's runs, and saves their logs and files as
    C(podplay down --yes) does. If they cannot be saved, the task fails and the pod stays.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: The pod's name., type: str, required: true}
  state: {description: Whether the pod should exist., type: str, choices: [present, absent], default: present}
  accelerator_type: {description: "The pod's type, such as V(v4-32). With O(topology), the generation is enough.", type: str}
  topology: {description: "The chip topology, such as V(2x2x4).", type: str}
  slices: {description: The number of slices. A pod of several slices is created as a queued resource., type: int}
  tier: {description: The kind of capacity. By default on demand., type: str, choices: [on-demand, spot, reserved]}
  queued: {description: "Create the pod as a queued resource, which waits for capacity.", type: bool}
  runtime_version: {description: The runtime version or image. The default depends on the TPU generation., type: str}
  network: {description: The VPC network., type: str}
  subnetwork: {description: The subnetwork., type: str}
  internal_ips: {description: Give the workers no external addresses., type: bool}
  service_account: {description: The workers' service account., type: str}
  labels: {description: "The pod's labels, in addition to C(podplay-owner).", type: dict}
  purge_labels:
    description:
      - Remove the labels that O(labels) does not have, other than C(podplay-owner) and Google's own C(goog-*).
      - Nothing is removed unless O(labels) is given, which may be V({}).
    type: bool
    default: false
  network_tags:
    description: The workers' network tags, for firewall rules to match.
    type: list
    elements: str
    aliases: [tags]
  metadata:
    description:
      - Metadata for the workers. Anyone who can view the project can read it. The pod's other keys are left alone.
      - It cannot have C(ssh-keys), C(startup-script), C(enable-oslogin) or a key that begins with C(podplay-).
    type: dict
  scopes:
    description: The access scopes of the service account, each as a URL or its last part. By default V(cloud-platform).
    type: list
    elements: str
  os_login: {description: Whether to use OS Login for SSH access. By default the project's setting applies., type: bool}
  shielded_vm: {description: "Make the workers Shielded VMs, with Secure Boot.", type: bool}
  encryption_key:
    description: The Cloud KMS key of the boot disks, as V(projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY).
    type: str
  data_disks: {description: "Disks to attach, as V(NAME), or V(NAME:ro) for read-only.", type: list, elements: str}
  startup_script: {description: The text of a script that each worker runs when it boots., type: str}
  reservation: {description: The name of a reservation to use., type: str}
  flex_start: {description: "Use Compute Engine's flex-start, which queues for capacity that lasts a limited time.", type: bool}
  max_run_duration: {description: "Seconds that the pod may last, on Compute Engine.", type: float}
  down_when_idle:
    description:
      - Have the pod delete itself once it has been idle for this long, such as V(30m). It needs O(store).
      - The task fails unless every worker has the permissions to delete the pod. It also fails for a running pod that
        was created without this option.
    type: str
  store:
    description:
      - V(gs://BUCKET/PREFIX) or a folder that the controller and the workers share. O(down_when_idle) needs it.
      - A deletion is recorded there, so that nobody recovers the pod. By default it is recorded in C(podplay_store).
      - A dead pod's replacement gets none of the SSH keys that are listed there as revoked.
    type: str
  notify:
    description:
      - For O(down_when_idle), a URL to which the pod posts a notice when it deletes itself, or fails to.
      - The URL is a secret, so the task waits for SSH and sends it to the workers that way. Give the task C(no_log).
    type: str
  access:
    description:
      - Also set up SSH access, as M(podplay.tpu.access) does. If a new pod's workers cannot be reached, the task only warns.
      - With V(false), a pod is deleted without logging in, so nothing on it is saved.
    type: bool
    default: true
  wait_timeout: {description: How many seconds to wait for the pod. By default there is no limit., type: float}
"""

EXAMPLES = """
- name: Have a spot pod in whichever zone has room
  podplay.tpu.pod:
    name: my-tpu
    zones: [us-central2-b, us-east5-a]
    accelerator_type: v5p-32
    tier: spot
"""

RETURN = """
pod:
  description: The pod, as C(podplay ls --json) describes it. Null once the pod is deleted.
  type: dict
  returned: success
"""
