---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Prepares the workers' operating system, as root
    options:
      podplay_pod:
        description: The pod to use, when the inventory has several.
        type: raw
      podplay_all_pods:
        description: 'For `status`, `doctor`, `exec` and `prune`: every pod of the inventory.'
        type: raw
        default: false
      podplay_zone:
        description: The pod's zone. Several, with commas between, are tried in turn by `up`.
        type: raw
      podplay_project:
        description: The pod's Google Cloud project.
        type: raw
      podplay_accelerator_type:
        description: The pod's type, such as v4-32, where the inventory does not say.
        type: raw
      podplay_platform:
        description: What the workers compute on.
        type: raw
        default: tpu
      podplay_root:
        description: A worker's folder for code, environments and runs.
        type: raw
        default: ~/.podplay
      podplay_address:
        description: Where other workers reach this one. By default its internal or SSH address.
        type: raw
      podplay_claim_dir:
        description: 'Where claims lie: /tmp/podplay-claims, or under the root on CPU workers.'
        type: raw
      podplay_devices:
        description: 'Patterns of the chips'' device files. On TPUs: /dev/accel*, /dev/vfio/[0-9]*.'
        type: raw
      podplay_lock_file:
        description: libtpu's lock file.
        type: raw
        default: /tmp/libtpu_lockfile
      podplay_driver_logs:
        description: libtpu's log folder.
        type: raw
        default: /tmp/tpu_logs
      podplay_ssh_timeout:
        description: How long a new cloud pod or a new key may take to let SSH in.
        type: raw
        default: 300.0
      podplay_script:
        description: The Python script to run.
        type: raw
      podplay_module:
        description: A module to run, as `python -m` does, in place of a script.
        type: raw
      podplay_command:
        description: A program or shell line to run in place of a script.
        type: raw
      podplay_script_args:
        description: 'The arguments: a list, or a string split as by a shell.'
        type: raw
        default: []
      podplay_config:
        description: A file in the pinned code, passed on as `--config FILE`.
        type: raw
      podplay_project_dir:
        description: A folder of the repository in which to look for the script.
        type: raw
      podplay_env:
        description: Variables for the job. They are kept in the run's record.
        type: raw
        default: {}
      podplay_env_file:
        description: A file of NAME=VALUE lines on the controller. No value of it is recorded.
        type: raw
      podplay_secret:
        description: Names of secrets to mask, from the controller's environment or the env file.
        type: raw
        default: []
      podplay_secrets:
        description: Secrets by name, for values from Ansible Vault.
        type: raw
        default: {}
      podplay_expand:
        description: Fill in $PODPLAY_NAME in the arguments and variables, on each worker.
        type: raw
        default: false
      podplay_replace:
        description: Cancel one's own running job first.
        type: raw
        default: false
      podplay_force:
        description: Also end what belongs to someone else.
        type: raw
        default: false
      podplay_dry_run:
        description: Say what would be done, and do nothing.
        type: raw
        default: false
      podplay_json:
        description: Print the result as JSON.
        type: raw
        default: false
      podplay_yes:
        description: Take every question as answered with yes.
        type: raw
        default: false
      podplay_host:
        description: Whether `up` and `setup` apply this role. By default on Cloud TPU workers only.
        type: raw
      podplay_apt:
        description: Debian packages to install.
        type: raw
        default: []
      podplay_mounts:
        description: Each has a `path`, and a `bucket`, `nfs` or `disk`.
        type: raw
        default: []
      podplay_open_files:
        description: The limit on open files.
        type: raw
        default: 1048576
