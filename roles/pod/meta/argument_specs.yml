---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Creates or deletes a Cloud TPU pod
    examples: |
      - name: Creates or deletes a Cloud TPU pod
        ansible.builtin.import_role:
          name: podplay.tpu.pod
        vars:
          podplay_pod: my-tpu
          podplay_accelerator_type: v5e-16
          podplay_spot: true
    options:
      podplay_pod:
        description: The pod to use, when the inventory has several.
        type: str
      podplay_all_pods:
        description: 'For `status`, `drain` and the chores: every pod of the inventory. By default false.'
        type: bool
      podplay_zone:
        description: The pod's zone. Several, with commas between, are tried in turn by `up`.
        type: str
      podplay_project:
        description: The pod's Google Cloud project.
        type: str
      podplay_accelerator_type:
        description: The pod's type, such as v4-32, where the inventory does not say.
        type: str
      podplay_platform:
        description: What the workers compute on. One of tpu, gpu, cpu. By default tpu.
        type: str
      podplay_root:
        description: A worker's folder for code, environments and runs. By default ~/.podplay.
        type: str
      podplay_address:
        description: Where other workers reach this one. By default its internal or SSH address.
        type: str
      podplay_claim_dir:
        description: 'Where claims lie: /tmp/podplay-claims, or under the root on CPU workers.'
        type: str
      podplay_devices:
        description: 'Patterns of the chips'' device files. On TPUs: /dev/accel*, /dev/vfio/[0-9]*.'
        type: list
        elements: str
      podplay_lock_file:
        description: libtpu's lock file. By default /tmp/libtpu_lockfile.
        type: str
      podplay_driver_logs:
        description: libtpu's log folder. By default /tmp/tpu_logs.
        type: str
      podplay_store:
        description: 'Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.'
        type: str
      podplay_ssh_timeout:
        description: How long a new cloud pod or a new key may take to let SSH in. Seconds, or a time
          such as 15m or 2h. By default 300.0.
        type: str
      podplay_script:
        description: The Python script to run.
        type: str
      podplay_module:
        description: A module to run, as `python -m` does, in place of a script.
        type: str
      podplay_command:
        description: A program or shell line to run in place of a script.
        type: str
      podplay_script_args:
        description: 'The arguments: a list, or a string split as by a shell. A list, or a string that
          is split as by a shell.'
        type: raw
      podplay_config:
        description: A file in the pinned code, passed on as `--config FILE`.
        type: str
      podplay_project_dir:
        description: A folder of the repository in which to look for the script.
        type: str
      podplay_env:
        description: Variables for the job. They are kept in the run's record. A mapping, or a list of
          NAME=VALUE.
        type: raw
      podplay_env_file:
        description: A file of NAME=VALUE lines on the controller. No value of it is recorded.
        type: str
      podplay_secret:
        description: Names of secrets to mask, from the controller's environment or the env file.
        type: list
        elements: str
      podplay_secrets:
        description: Secrets by name, for values from Ansible Vault. A mapping, or a list of NAME=VALUE.
        type: raw
      podplay_expand:
        description: Fill in $PODPLAY_NAME in the arguments and variables, on each worker. By default
          false.
        type: bool
      podplay_replace:
        description: Cancel one's own running job first. By default false.
        type: bool
      podplay_force:
        description: Also end what belongs to someone else. By default false.
        type: bool
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_yes:
        description: Take every question as answered with yes. By default false.
        type: bool
      podplay_uv_version:
        description: The version of uv. Any other needs `podplay_uv_sha256`. By default 0.13.15.
        type: str
      podplay_uv_sha256:
        description: SHA-256 of uv's wheel by system, such as Linux-x86_64. A mapping, or a list of NAME=VALUE.
        type: raw
      podplay_uv_mirror:
        description: A package index, or a folder on the controller, that has uv's wheels.
        type: str
      podplay_uv_path:
        description: A uv that the workers already have. Nothing is installed then.
        type: str
      podplay_host:
        description: Whether `up` and `setup` apply this role. By default on Cloud TPU workers only.
        type: bool
      podplay_apt:
        description: Debian packages to install.
        type: list
        elements: str
      podplay_mounts:
        description: Each has a `path`, and a `bucket`, `nfs` or `disk`. A list of mappings, or one.
        type: raw
      podplay_policy:
        description: Has `max_run_time`, `max_waiting`, `high_priority` and `notify`. Unset, it stays.
          A mapping.
        type: raw
      podplay_open_files:
        description: The limit on open files. By default 1048576.
        type: int
      podplay_pod_state:
        description: Whether the pod should exist. One of present, absent. By default present.
        type: str
      podplay_topology:
        description: The chips' grid, such as 2x2x4.
        type: str
      podplay_slices:
        description: The number of slices. More than one makes a queued resource.
        type: int
      podplay_spot:
        description: Use spot capacity. By default false.
        type: bool
      podplay_reserved:
        description: Use reserved capacity. By default false.
        type: bool
      podplay_reservation:
        description: Use this reservation.
        type: str
      podplay_flex_start:
        description: Wait in line for capacity that lasts a set time, on Compute Engine. By default false.
        type: bool
      podplay_max_run_duration:
        description: How long the pod may last, on Compute Engine. Seconds, or a time such as 15m or 2h.
        type: str
      podplay_queued:
        description: Ask through a queued resource, which waits for capacity.
        type: bool
      podplay_runtime_version:
        description: The workers' image. By default the one for the generation.
        type: str
      podplay_network:
        description: The VPC network.
        type: str
      podplay_subnetwork:
        description: The subnetwork.
        type: str
      podplay_internal_ips:
        description: Give the workers no external addresses.
        type: bool
      podplay_service_account:
        description: The workers' service account.
        type: str
      podplay_label:
        description: Labels for the pod, beside podplay-owner, and for a run in `usage`. A mapping, or
          a list of NAME=VALUE.
        type: raw
      podplay_network_tag:
        description: Network tags, by which firewall rules choose the workers.
        type: list
        elements: str
      podplay_metadata:
        description: Metadata for the workers. It is not a place for secrets. A mapping, or a list of
          NAME=VALUE.
        type: raw
      podplay_scope:
        description: The access scopes of the workers' service account. By default cloud-platform.
        type: list
        elements: str
      podplay_os_login:
        description: Whether SSH access goes by OS Login. By default as the project has it.
        type: bool
      podplay_shielded_vm:
        description: Make the workers Shielded VMs, with Secure Boot.
        type: bool
      podplay_encryption_key:
        description: The Cloud KMS key that encrypts the workers' boot disks.
        type: str
      podplay_data_disk:
        description: Disks to attach, as NAME or NAME:ro.
        type: list
        elements: str
      podplay_startup_script:
        description: A file on the controller that each worker runs when it boots.
        type: str
      podplay_up_timeout:
        description: How long to wait for a pod. By default there is no limit. Seconds, or a time such
          as 15m or 2h.
        type: str
      podplay_down_when_idle:
        description: Have the pod delete itself once it has been idle for this long. Seconds, or a time
          such as 15m or 2h.
        type: str
      podplay_idle:
        description: 'For `down`: only if the pod has been idle for this long. Seconds, or a time such
          as 15m or 2h.'
        type: str
      podplay_dead:
        description: 'For `down`: delete every dead pod and queued resource. By default false.'
        type: bool
  down:
    short_description: Collect a pod's logs and delete it
    examples: |
      - name: Collect a pod's logs and delete it
        ansible.builtin.import_role:
          name: podplay.tpu.pod
          tasks_from: down
        vars:
          podplay_pod: my-tpu
          podplay_yes: true
    options:
      podplay_pod:
        description: The pod to use, when the inventory has several.
        type: str
      podplay_zone:
        description: The pod's zone. Several, with commas between, are tried in turn by `up`.
        type: str
      podplay_project:
        description: The pod's Google Cloud project.
        type: str
      podplay_accelerator_type:
        description: The pod's type, such as v4-32, where the inventory does not say.
        type: str
      podplay_store:
        description: 'Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.'
        type: str
      podplay_force:
        description: Also end what belongs to someone else. By default false.
        type: bool
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_yes:
        description: Take every question as answered with yes. By default false.
        type: bool
      podplay_notify:
        description: A URL that the pod posts to when a run ends. By default $PODPLAY_NOTIFY.
        type: str
      podplay_discard:
        description: Patterns of working files not to save when the pod is deleted.
        type: list
        elements: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_idle:
        description: 'For `down`: only if the pod has been idle for this long. Seconds, or a time such
          as 15m or 2h.'
        type: str
      podplay_dead:
        description: 'For `down`: delete every dead pod and queued resource. By default false.'
        type: bool
  ls:
    short_description: List the pods and queued resources of every zone, and who is using them
    examples: |
      - name: List the pods and queued resources of every zone, and who is using them
        ansible.builtin.import_role:
          name: podplay.tpu.pod
          tasks_from: ls
    options:
      podplay_pod:
        description: The pod to use, when the inventory has several.
        type: str
      podplay_zone:
        description: The pod's zone. Several, with commas between, are tried in turn by `up`.
        type: str
      podplay_project:
        description: The pod's Google Cloud project.
        type: str
      podplay_accelerator_type:
        description: The pod's type, such as v4-32, where the inventory does not say.
        type: str
      podplay_store:
        description: 'Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.'
        type: str
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
  up:
    short_description: Create a pod or replace a dead one, and wait until its workers answer
    examples: |
      - name: Create a pod or replace a dead one, and wait until its workers answer
        ansible.builtin.import_role:
          name: podplay.tpu.pod
          tasks_from: up
        vars:
          podplay_pod: my-tpu
          podplay_accelerator_type: v5e-16
    options:
      podplay_pod:
        description: The pod to use, when the inventory has several.
        type: str
      podplay_zone:
        description: The pod's zone. Several, with commas between, are tried in turn by `up`.
        type: str
      podplay_project:
        description: The pod's Google Cloud project.
        type: str
      podplay_accelerator_type:
        description: The pod's type, such as v4-32, where the inventory does not say.
        type: str
      podplay_store:
        description: 'Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.'
        type: str
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_notify:
        description: A URL that the pod posts to when a run ends. By default $PODPLAY_NOTIFY.
        type: str
      podplay_topology:
        description: The chips' grid, such as 2x2x4.
        type: str
      podplay_slices:
        description: The number of slices. More than one makes a queued resource.
        type: int
      podplay_spot:
        description: Use spot capacity. By default false.
        type: bool
      podplay_reserved:
        description: Use reserved capacity. By default false.
        type: bool
      podplay_reservation:
        description: Use this reservation.
        type: str
      podplay_flex_start:
        description: Wait in line for capacity that lasts a set time, on Compute Engine. By default false.
        type: bool
      podplay_max_run_duration:
        description: How long the pod may last, on Compute Engine. Seconds, or a time such as 15m or 2h.
        type: str
      podplay_queued:
        description: Ask through a queued resource, which waits for capacity.
        type: bool
      podplay_runtime_version:
        description: The workers' image. By default the one for the generation.
        type: str
      podplay_network:
        description: The VPC network.
        type: str
      podplay_subnetwork:
        description: The subnetwork.
        type: str
      podplay_internal_ips:
        description: Give the workers no external addresses.
        type: bool
      podplay_service_account:
        description: The workers' service account.
        type: str
      podplay_label:
        description: Labels for the pod, beside podplay-owner, and for a run in `usage`. A mapping, or
          a list of NAME=VALUE.
        type: raw
      podplay_network_tag:
        description: Network tags, by which firewall rules choose the workers.
        type: list
        elements: str
      podplay_metadata:
        description: Metadata for the workers. It is not a place for secrets. A mapping, or a list of
          NAME=VALUE.
        type: raw
      podplay_scope:
        description: The access scopes of the workers' service account. By default cloud-platform.
        type: list
        elements: str
      podplay_os_login:
        description: Whether SSH access goes by OS Login. By default as the project has it.
        type: bool
      podplay_shielded_vm:
        description: Make the workers Shielded VMs, with Secure Boot.
        type: bool
      podplay_encryption_key:
        description: The Cloud KMS key that encrypts the workers' boot disks.
        type: str
      podplay_data_disk:
        description: Disks to attach, as NAME or NAME:ro.
        type: list
        elements: str
      podplay_startup_script:
        description: A file on the controller that each worker runs when it boots.
        type: str
      podplay_up_timeout:
        description: How long to wait for a pod. By default there is no limit. Seconds, or a time such
          as 15m or 2h.
        type: str
      podplay_down_when_idle:
        description: Have the pod delete itself once it has been idle for this long. Seconds, or a time
          such as 15m or 2h.
        type: str
