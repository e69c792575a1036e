---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Prepares the workers' operating system, as root
    examples: |
      - name: Prepares the workers' operating system, as root
        ansible.builtin.import_role:
          name: podplay.tpu.host
        vars:
          podplay_apt:
            - htop
          podplay_mounts:
            - path: /data
              bucket: gs://my-bucket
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
