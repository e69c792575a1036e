"""Documents the action of the same name."""

DOCUMENTATION = """
module: pod
short_description: Create or delete a Cloud TPU pod
description:
  - Waits until the pod is READY, or until neither it nor its queued resource is left. It supports check mode and diff.
  - The zones are tried in turn while they lack capacity or quota. A dead pod is replaced.
  - Labels are changed in place. A healthy pod that differs in another option that is given is left alone, and the task
    fails and says how it differs, with C(--diff) as a diff.
  - With C(async), several pods come up side by side. The task then has to be on C(localhost), or delegated to it.
  - Its hosts join the inventory at the next M(ansible.builtin.meta) C(refresh_inventory).
  - Deleting asks nothing. It cancels the pod's runs, and saves their logs and files as C(podplay down --yes) does.
    If they cannot be saved, the task fails and the pod stays.
author: The podplay authors
extends_documentation_fragment: [podplay.tpu.cloud]
options:
  name: {description: The pod's name., type: str, required: true}
  state: {description: Whether it should exist., type: str, choices: [present, absent], default: present}
  accelerator_type: {description: "Such as V(v4-32). With O(topology), the generation is enough.", type: str}
  topology: {description: "The chips' grid, such as V(2x2x4).", type: str}
  slices: {description: The number of slices. More than one makes a queued resource., type: int}
  tier: {description: How it is paid for. By default on demand., type: str, choices: [on-demand, spot, reserved]}
  queued: {description: Ask through a queued resource., type: bool}
  runtime_version: {description: The image. By default the one for the generation., type: str}
  network: {description: The VPC network., type: str}
  subnetwork: {description: The subnetwork., type: str}
  internal_ips: {description: Give the workers no external addresses., type: bool}
  service_account: {description: The workers' service account., type: str}
  labels: {description: Labels beside C(podplay-owner)., type: dict}
  purge_labels:
    description:
      - Remove the labels that O(labels) does not have, other than C(podplay-owner) and Google's own C(goog-*).
      - Nothing is removed unless O(labels) is given, which may be V({}).
    type: bool
    default: false
  network_tags:
    description: Network tags, by which firewall rules choose the workers.
    type: list
    elements: str
    aliases: [tags]
  metadata:
    description:
      - Metadata for the workers, which whoever may view the project can read. Other keys that the pod has are left.
      - It cannot have C(ssh-keys), C(startup-script), C(enable-oslogin) or a key that begins with C(podplay-).
    type: dict
  scopes:
    description: The access scopes of the service account, as URLs or their ends. By default V(cloud-platform).
    type: list
    elements: str
  os_login: {description: Whether SSH access goes by OS Login. By default as the project has it., type: bool}
  shielded_vm: {description: "Make the workers Shielded VMs, with Secure Boot.", type: bool}
  encryption_key:
    description: The Cloud KMS key of the boot disks, as V(projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY).
    type: str
  data_disks: {description: "Disks to attach, as V(NAME) or V(NAME:ro).", type: list, elements: str}
  startup_script: {description: The text of a script for each worker's boot., type: str}
  reservation: {description: The name of a reservation to use., type: str}
  flex_start: {description: "Wait in line for capacity that lasts a set time, on Compute Engine.", type: bool}
  max_run_duration: {description: "Seconds that the pod may last, on Compute Engine.", type: float}
  down_when_idle:
    description:
      - Have the pod delete itself once it has been idle for this long, such as V(30m). It needs O(store).
      - The task fails unless each worker finds that it has the rights. A live pod that was made without it is refused.
    type: str
  store:
    description:
      - V(gs://BUCKET/PREFIX) or a folder that all can see. O(down_when_idle) needs it.
      - A deletion is recorded there, so that nobody recovers the pod. By default it is recorded in C(podplay_store).
      - A dead pod's replacement gets none of the SSH keys that are listed there as revoked.
    type: str
  notify:
    description:
      - For O(down_when_idle), a URL to which the pod posts a notice when it deletes itself, or cannot.
      - It is a secret, so it goes to the workers over SSH, which the task then waits for. Give the task C(no_log).
    type: str
  access:
    description:
      - Also do what M(podplay.tpu.access) does, but only warn if a new pod's workers cannot be reached.
      - With V(false), a pod is deleted without logging in, so nothing on it is saved.
    type: bool
    default: true
  wait_timeout: {description: Seconds to wait. By default there is no limit., type: float}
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
  description: The pod, as C(podplay ls --json) describes it. None once it is absent.
  type: dict
  returned: success
"""
