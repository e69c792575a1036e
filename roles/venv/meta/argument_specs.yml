---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Installs the same Python and packages on every worker
    examples: |
      - name: Installs the same Python and packages on every worker
        ansible.builtin.import_role:
          name: podplay.tpu.venv
        vars:
          podplay_commit: v1.4
          podplay_extra:
            - tpu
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
      podplay_repo:
        description: A path or URL. By default the repository of the current folder.
        type: str
      podplay_commit:
        description: A hash, tag or branch. By default the tree as you see it.
        type: str
      podplay_include:
        description: Ignored files, folders or patterns to send as well.
        type: list
        elements: str
      podplay_fetch:
        description: Where workers get pushed code. One of controller, origin. By default controller.
        type: str
      podplay_python:
        description: 'The job''s Python: a version, or a path on the workers.'
        type: str
      podplay_requirements:
        description: The project file that names the packages. By default the nearest one.
        type: str
      podplay_with:
        description: More packages to install, beside the project's.
        type: list
        elements: str
      podplay_extra:
        description: The project's extras to install.
        type: list
        elements: str
      podplay_group:
        description: The project's dependency groups to install.
        type: list
        elements: str
      podplay_uv_args:
        description: More arguments for uv, when it resolves and when it installs. A list, or a string
          that is split as by a shell.
        type: raw
      podplay_uv_env:
        description: Variables for uv, such as UV_DEFAULT_INDEX. Not recorded. A mapping, or a list of
          NAME=VALUE.
        type: raw
      podplay_post_install:
        description: Shell lines to run once in each new environment.
        type: list
        elements: str
