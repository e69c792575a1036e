---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Starts a job on every worker, follows it and gives its verdict
    examples: |
      - name: Starts a job on every worker, follows it and gives its verdict
        ansible.builtin.import_role:
          name: podplay.tpu.job
        vars:
          podplay_script: train.py
          podplay_script_args:
            - --steps
            - '1000'
          podplay_timeout: 2h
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
      podplay_detach:
        description: Return the run's id as soon as it has started. By default false.
        type: bool
      podplay_cancel_on_abort:
        description: Cancel the run 10 s after the play that follows it is aborted. By default false.
        type: bool
      podplay_queue:
        description: On a busy pod, wait in line for a turn. By default false.
        type: bool
      podplay_priority:
        description: A waiting run's rank in the queue. One of high, normal, low. By default normal.
        type: str
      podplay_sweep:
        description: A file on the controller with one trial's arguments on each line.
        type: str
      podplay_grid:
        description: Items like lr=0.1,0.3. A sweep has a trial for each combination.
        type: list
        elements: str
      podplay_metric:
        description: Metrics to follow, as NAME, NAME:min or NAME:max. By default loss.
        type: list
        elements: str
      podplay_stop_on_nan:
        description: End a run once one of its metrics is NaN or infinite. By default false.
        type: bool
      podplay_sort:
        description: 'For `runs`: a metric, whose best values come first.'
        type: str
      podplay_page:
        description: 'For `report`: the HTML file to write. By default one in the logs folder.'
        type: str
      podplay_tensorboard_port:
        description: TensorBoard's port on the controller. 0 takes any that is free. By default 6006.
        type: int
      podplay_failed:
        description: 'For `rerun` of a sweep: only the trials that did not succeed. By default false.'
        type: bool
      podplay_restarts:
        description: How many times a run starts again after a crash, a hang or a passing fault. By default
          0.
        type: int
      podplay_restart_on:
        description: Which failures `restarts` covers. One of transient, any. By default transient.
        type: str
      podplay_restart_window:
        description: Restarts end once four attempts in a row last less than this. Seconds, or a time
          such as 15m or 2h. By default 60.0.
        type: str
      podplay_notify:
        description: A URL that the pod posts to when a run ends. By default $PODPLAY_NOTIFY.
        type: str
      podplay_name:
        description: A name for the run, which then does wherever its id does.
        type: str
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_rerun_args:
        description: 'For `rerun`: arguments in place of the earlier run''s. A list, or a string that
          is split as by a shell.'
        type: raw
      podplay_other_run:
        description: 'For `diff`, `metrics` and `tensorboard`: the runs to compare with.'
        type: list
        elements: str
      podplay_runs_state:
        description: 'For `runs`: only those in these states.'
        type: list
        elements: str
      podplay_runs_owner:
        description: 'For `runs`: only this owner''s.'
        type: str
      podplay_runs_last:
        description: 'For `runs`: only so many of the latest.'
        type: int
      podplay_all_projects:
        description: 'For `runs`: those of every project. By default false.'
        type: bool
      podplay_since:
        description: 'For `runs` and `usage`: from this time on. A date such as 2026-12-01, a date and
          a time, or how long ago, such as 7d.'
        type: raw
      podplay_until:
        description: 'For `runs` and `usage`: up to this time. A date such as 2026-12-01, a date and a
          time, or how long ago, such as 7d.'
        type: raw
      podplay_by:
        description: 'For `usage`: owner, pod, project, outcome, label or label:KEY. By default ["owner"].'
        type: list
        elements: str
      podplay_prices:
        description: 'For `usage`: the price of a chip-hour, by type or generation and then by tier. A
          mapping.'
        type: raw
      podplay_audit:
        description: 'For `usage`: list who made, drained, cancelled and deleted what. By default false.'
        type: bool
      podplay_csv:
        description: Print the result as CSV. By default false.
        type: bool
      podplay_output:
        description: Files or folders in the working folder to collect as well.
        type: list
        elements: str
      podplay_discard:
        description: Patterns of working files not to save when the pod is deleted.
        type: list
        elements: str
      podplay_no_compile_cache:
        description: Keep no cache of JAX's compiled programs on the workers. By default false.
        type: bool
      podplay_compile_cache_size:
        description: The megabytes that a worker's compile cache may take. By default 10000.
        type: int
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_timeout:
        description: The longest that a run may last. Seconds, or a time such as 15m or 2h.
        type: str
      podplay_stall_timeout:
        description: End a run in which no worker has printed for this long. Seconds, or a time such as
          15m or 2h.
        type: str
      podplay_hang_timeout:
        description: End a run whose programs have hung or diverged for this long. Seconds, or a time
          such as 15m or 2h.
        type: str
      podplay_step_program:
        description: The name of the jitted function that counts as one training step.
        type: str
      podplay_debug_timeout:
        description: How long a task waits at a breakpoint for somebody to attach. Seconds, or a time
          such as 15m or 2h. By default 600.0.
        type: str
      podplay_session_timeout:
        description: How long a session of `shell` or a notebook lasts with no input. Seconds, or a time
          such as 15m or 2h. By default 3600.0.
        type: str
      podplay_textfile_dir:
        description: The workers' folder for node_exporter's textfile collector.
        type: str
      podplay_grace:
        description: Time from TERM to KILL after a cancel, timeout or shutdown. By default 30 s. Seconds,
          or a time such as 15m or 2h.
        type: str
      podplay_failure_grace:
        description: Time from a failure to KILL, unless something is being saved. Seconds, or a time
          such as 15m or 2h. By default 5.0.
        type: str
      podplay_heartbeat_timeout:
        description: The silence after which a worker counts as lost. Seconds, or a time such as 15m or
          2h. By default 60.0.
        type: str
      podplay_reconnect_timeout:
        description: How long following keeps trying when no worker answers. Seconds, or a time such as
          15m or 2h. By default 300.0.
        type: str
      podplay_wait_timeout:
        description: How long `wait` and `drain` wait. The run goes on. Seconds, or a time such as 15m
          or 2h.
        type: str
      podplay_min_disk:
        description: The free megabytes that a worker needs for a start. By default 500.
        type: int
      podplay_channel_port:
        description: The port on which the workers reach each other. 0 takes any that is free. By default
          0.
        type: int
      podplay_coordinator:
        description: The worker with JAX's coordinator, where podplay supplies the peers. By default 0.
        type: int
      podplay_coordinator_port:
        description: That coordinator's port. 0 takes any that is free. By default 0.
        type: int
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_process:
        description: The JAX processes whose logs to show.
        type: list
        elements: str
      podplay_follow:
        description: Keep showing logs or curves until the run ends. By default false.
        type: bool
      podplay_attempt:
        description: The attempt whose logs to show. By default the latest.
        type: int
      podplay_daemon:
        description: Show podplay's own log on the workers, in place of a run's. By default false.
        type: bool
      podplay_tail:
        description: Show only so many last lines of each log.
        type: int
      podplay_all:
        description: Show the history of runs. By default false.
        type: bool
      podplay_chips_per_process:
        description: Split each worker into processes of so many chips or GPUs.
        type: int
      podplay_independent:
        description: Make the processes separate jobs, which do not stop each other. By default false.
        type: bool
      podplay_chips:
        description: The chips of a single-host TPU to use, such as 0,1.
        type: list
        elements: str
      podplay_framework:
        description: By default told from the project's packages. One of jax, torch, torch-xla.
        type: str
      podplay_gpus:
        description: The GPUs of each worker. By default nvidia-smi is asked.
        type: int
      podplay_image:
        description: A container image to run in, in place of an environment.
        type: str
      podplay_engine:
        description: The container engine and its options. By default docker, else podman. A list, or
          a string that is split as by a shell.
        type: raw
      podplay_container_args:
        description: More arguments for the engine's `run`, such as volumes. A list, or a string that
          is split as by a shell.
        type: raw
      podplay_profile:
        description: Let `profile` capture from this run. By default false.
        type: bool
      podplay_seconds:
        description: How long `profile` captures. With 0 it only gathers traces. Seconds, or a time such
          as 15m or 2h. By default 5.0.
        type: str
      podplay_view:
        description: Open the traces in XProf. By default false.
        type: bool
      podplay_view_port:
        description: XProf's port. By default 8791.
        type: int
      podplay_recover:
        description: How many times a preempted run is brought back.
        type: int
      podplay_unattended:
        description: 'With `recover` and a store: bring the run back with no controller. By default false.'
        type: bool
      podplay_unattended_for:
        description: For how long an unattended run is brought back. Seconds, or a time such as 15m or
          2h. By default 604800.0.
        type: str
      podplay_unattended_patience:
        description: How long a new pod may take to resume an unattended run. Seconds, or a time such
          as 15m or 2h. By default 1800.0.
        type: str
      podplay_unattended_tick:
        description: What runs an unattended run's tick. One of scheduler, cron. By default scheduler.
        type: str
      podplay_unattended_region:
        description: The region of an unattended run's schedule. By default the pod's, or else us-central1.
        type: str
      podplay_preemption_wait:
        description: How long the API is given to admit a preemption. Seconds, or a time such as 15m or
          2h. By default 60.0.
        type: str
      podplay_down_after:
        description: Delete the pod once the run's logs are collected. By default false.
        type: bool
  cancel:
    short_description: End a run, and return once its chips are free
    examples: |
      - name: End a run, and return once its chips are free
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: cancel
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
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_grace:
        description: Time from TERM to KILL after a cancel, timeout or shutdown. By default 30 s. Seconds,
          or a time such as 15m or 2h.
        type: str
  collect:
    short_description: Bring back a run's logs, record and output
    examples: |
      - name: Bring back a run's logs, record and output
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: collect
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
  debug:
    short_description: Attach to a task that is paused at a breakpoint
    examples: |
      - name: Attach to a task that is paused at a breakpoint
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: debug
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
  diff:
    short_description: Show what differs between two runs, or between a run and the tree. It needs no
      pod
    examples: |
      - name: Show what differs between two runs, or between a run and the tree
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: diff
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
      podplay_repo:
        description: A path or URL. By default the repository of the current folder.
        type: str
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_other_run:
        description: 'For `diff`, `metrics` and `tensorboard`: the runs to compare with.'
        type: list
        elements: str
  logs:
    short_description: Show a run's logs
    examples: |
      - name: Show a run's logs
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: logs
        vars:
          podplay_tail: 50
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_process:
        description: The JAX processes whose logs to show.
        type: list
        elements: str
      podplay_follow:
        description: Keep showing logs or curves until the run ends. By default false.
        type: bool
      podplay_attempt:
        description: The attempt whose logs to show. By default the latest.
        type: int
      podplay_daemon:
        description: Show podplay's own log on the workers, in place of a run's. By default false.
        type: bool
      podplay_tail:
        description: Show only so many last lines of each log.
        type: int
  metrics:
    short_description: Plot the metrics of runs or sweeps in the terminal, or print their values
    examples: |
      - name: Plot the metrics of runs or sweeps in the terminal, or print their values
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: metrics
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
      podplay_metric:
        description: Metrics to follow, as NAME, NAME:min or NAME:max. By default loss.
        type: list
        elements: str
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_other_run:
        description: 'For `diff`, `metrics` and `tensorboard`: the runs to compare with.'
        type: list
        elements: str
      podplay_csv:
        description: Print the result as CSV. By default false.
        type: bool
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_follow:
        description: Keep showing logs or curves until the run ends. By default false.
        type: bool
  profile:
    short_description: Capture traces from a running job, and lay them out for XProf
    examples: |
      - name: Capture traces from a running job, and lay them out for XProf
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: profile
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_seconds:
        description: How long `profile` captures. With 0 it only gathers traces. Seconds, or a time such
          as 15m or 2h. By default 5.0.
        type: str
      podplay_view:
        description: Open the traces in XProf. By default false.
        type: bool
      podplay_view_port:
        description: XProf's port. By default 8791.
        type: int
  recover:
    short_description: If a run was preempted, make its pod again and restart it. Safe to repeat
    examples: |
      - name: If a run was preempted, make its pod again and restart it
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: recover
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
      podplay_env_file:
        description: A file of NAME=VALUE lines on the controller. No value of it is recorded.
        type: str
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_recover:
        description: How many times a preempted run is brought back.
        type: int
  report:
    short_description: Write one HTML file about a run or a sweep, to send to a colleague
    examples: |
      - name: Write one HTML file about a run or a sweep, to send to a colleague
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: report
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
      podplay_repo:
        description: A path or URL. By default the repository of the current folder.
        type: str
      podplay_page:
        description: 'For `report`: the HTML file to write. By default one in the logs folder.'
        type: str
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
  runs:
    short_description: List this project's runs. It needs no pod
    examples: |
      - name: List this project's runs
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: runs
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
      podplay_repo:
        description: A path or URL. By default the repository of the current folder.
        type: str
      podplay_sort:
        description: 'For `runs`: a metric, whose best values come first.'
        type: str
      podplay_runs_state:
        description: 'For `runs`: only those in these states.'
        type: list
        elements: str
      podplay_runs_owner:
        description: 'For `runs`: only this owner''s.'
        type: str
      podplay_runs_last:
        description: 'For `runs`: only so many of the latest.'
        type: int
      podplay_all_projects:
        description: 'For `runs`: those of every project. By default false.'
        type: bool
      podplay_since:
        description: 'For `runs` and `usage`: from this time on. A date such as 2026-12-01, a date and
          a time, or how long ago, such as 7d.'
        type: raw
      podplay_until:
        description: 'For `runs` and `usage`: up to this time. A date such as 2026-12-01, a date and a
          time, or how long ago, such as 7d.'
        type: raw
  shell:
    short_description: Open a Python prompt on the whole pod, or attach to the one that you have. It reads
      a pipe too
    examples: |
      - name: Open a Python prompt on the whole pod, or attach to the one that you have
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: shell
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
      podplay_replace:
        description: Cancel one's own running job first. By default false.
        type: bool
      podplay_force:
        description: Also end what belongs to someone else. By default false.
        type: bool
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
      podplay_post_install:
        description: Shell lines to run once in each new environment.
        type: list
        elements: str
      podplay_queue:
        description: On a busy pod, wait in line for a turn. By default false.
        type: bool
      podplay_priority:
        description: A waiting run's rank in the queue. One of high, normal, low. By default normal.
        type: str
      podplay_name:
        description: A name for the run, which then does wherever its id does.
        type: str
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_output:
        description: Files or folders in the working folder to collect as well.
        type: list
        elements: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_timeout:
        description: The longest that a run may last. Seconds, or a time such as 15m or 2h.
        type: str
      podplay_session_timeout:
        description: How long a session of `shell` or a notebook lasts with no input. Seconds, or a time
          such as 15m or 2h. By default 3600.0.
        type: str
      podplay_chips_per_process:
        description: Split each worker into processes of so many chips or GPUs.
        type: int
      podplay_independent:
        description: Make the processes separate jobs, which do not stop each other. By default false.
        type: bool
      podplay_chips:
        description: The chips of a single-host TPU to use, such as 0,1.
        type: list
        elements: str
      podplay_framework:
        description: By default told from the project's packages. One of jax, torch, torch-xla.
        type: str
      podplay_label:
        description: Labels for the pod, beside podplay-owner, and for a run in `usage`. A mapping, or
          a list of NAME=VALUE.
        type: raw
  stacks:
    short_description: Show every task's Python stack, equal ones folded and the odd one first. The run
      goes on
    examples: |
      - name: Show every task's Python stack, equal ones folded and the odd one first
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: stacks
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
  status:
    short_description: Say how a run stands
    examples: |
      - name: Say how a run stands
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: status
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
      podplay_store:
        description: 'Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.'
        type: str
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_all:
        description: Show the history of runs. By default false.
        type: bool
  tensorboard:
    short_description: Open TensorBoard on runs or sweeps, and keep the live ones up to date
    examples: |
      - name: Open TensorBoard on runs or sweeps, and keep the live ones up to date
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: tensorboard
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
      podplay_tensorboard_port:
        description: TensorBoard's port on the controller. 0 takes any that is free. By default 6006.
        type: int
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_other_run:
        description: 'For `diff`, `metrics` and `tensorboard`: the runs to compare with.'
        type: list
        elements: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
  top:
    short_description: 'Watch the pod: each worker''s state, pace and load'
    examples: |
      - name: 'Watch the pod: each worker''s state, pace and load'
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: top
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
  usage:
    short_description: Add up chip-hours and their cost, with the pods' idle hours beside them. It needs
      no pod
    examples: |
      - name: Add up chip-hours and their cost, with the pods' idle hours beside them
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: usage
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
      podplay_since:
        description: 'For `runs` and `usage`: from this time on. A date such as 2026-12-01, a date and
          a time, or how long ago, such as 7d.'
        type: raw
      podplay_until:
        description: 'For `runs` and `usage`: up to this time. A date such as 2026-12-01, a date and a
          time, or how long ago, such as 7d.'
        type: raw
      podplay_by:
        description: 'For `usage`: owner, pod, project, outcome, label or label:KEY. By default ["owner"].'
        type: list
        elements: str
      podplay_audit:
        description: 'For `usage`: list who made, drained, cancelled and deleted what. By default false.'
        type: bool
      podplay_csv:
        description: Print the result as CSV. By default false.
        type: bool
  wait:
    short_description: Wait for a run, collect it and end with its verdict
    examples: |
      - name: Wait for a run, collect it and end with its verdict
        ansible.builtin.import_role:
          name: podplay.tpu.job
          tasks_from: wait
        vars:
          podplay_wait_timeout: 2h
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
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: str
      podplay_discard:
        description: Patterns of working files not to save when the pod is deleted.
        type: list
        elements: str
      podplay_logs_dir:
        description: Where logs land on the controller. By default podplay-logs.
        type: str
      podplay_wait_timeout:
        description: How long `wait` and `drain` wait. The run goes on. Seconds, or a time such as 15m
          or 2h.
        type: str
      podplay_down_after:
        description: Delete the pod once the run's logs are collected. By default false.
        type: bool
