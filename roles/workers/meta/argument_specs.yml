---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Does the daily chores on a pod's workers
    examples: |
      - name: Run a command on the workers, in their home folders
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: exec
        vars:
          podplay_argv:
            - uptime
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
      podplay_argv:
        description: 'For `exec` and `ssh`: one shell line, or a program and arguments.'
        type: list
        elements: str
      podplay_paths:
        description: 'For `cp`: sources, then the destination. `:` marks the workers''.'
        type: list
        elements: str
      podplay_forward:
        description: 'For `ssh` and `forward`: PORT, LOCAL:REMOTE or as for ssh -L.'
        type: list
        elements: str
      podplay_ssh_config:
        description: 'For `ssh`: print an SSH configuration, and do not log in. By default false.'
        type: bool
      podplay_collective:
        description: 'For `doctor`: also run an all-reduce over the pod. By default false.'
        type: bool
      podplay_report:
        description: 'For `doctor`: a file for what it found, fit to attach to a bug report.'
        type: str
      podplay_in_project:
        description: 'For `exec` and `cp`: in the project''s checkout and environment. By default false.'
        type: bool
      podplay_older_than:
        description: 'For `prune`: what counts as old. Seconds, or a time such as 15m or 2h. By default
          604800.0.'
        type: str
      podplay_reason:
        description: 'For `drain`: why, as the pod''s users will read it.'
        type: str
      podplay_wait:
        description: 'For `drain`: return only when nothing runs on the pod. By default false.'
        type: bool
  cp:
    short_description: Copy files and folders to or from the workers, whose side a colon marks. Downloads
      land in DESTINATION/worker-N
    examples: |
      - name: Copy files and folders to or from the workers, whose side a colon marks
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: cp
        vars:
          podplay_paths:
            - data.bin
            - :data/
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
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_paths:
        description: 'For `cp`: sources, then the destination. `:` marks the workers''.'
        type: list
        elements: str
      podplay_in_project:
        description: 'For `exec` and `cp`: in the project''s checkout and environment. By default false.'
        type: bool
  doctor:
    short_description: Check a pod, and say how to mend what is wrong
    examples: |
      - name: Check a pod, and say how to mend what is wrong
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: doctor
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
      podplay_collective:
        description: 'For `doctor`: also run an all-reduce over the pod. By default false.'
        type: bool
      podplay_report:
        description: 'For `doctor`: a file for what it found, fit to attach to a bug report.'
        type: str
  drain:
    short_description: Let the running job end and start no other, as before maintenance. Waiting runs
      keep their places
    examples: |
      - name: Let the running job end and start no other, as before maintenance
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: drain
        vars:
          podplay_reason: kernel upgrade
          podplay_wait: true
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
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_wait_timeout:
        description: How long `wait` and `drain` wait. The run goes on. Seconds, or a time such as 15m
          or 2h.
        type: str
      podplay_reason:
        description: 'For `drain`: why, as the pod''s users will read it.'
        type: str
      podplay_wait:
        description: 'For `drain`: return only when nothing runs on the pod. By default false.'
        type: bool
  exec:
    short_description: Run a command on the workers, in their home folders
    examples: |
      - name: Run a command on the workers, in their home folders
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: exec
        vars:
          podplay_argv:
            - uptime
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
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_argv:
        description: 'For `exec` and `ssh`: one shell line, or a program and arguments.'
        type: list
        elements: str
      podplay_in_project:
        description: 'For `exec` and `cp`: in the project''s checkout and environment. By default false.'
        type: bool
  forward:
    short_description: Bring a port of one worker, by default the first, to this machine's loopback address
    examples: |
      - name: Bring a port of one worker, by default the first, to this machine's loopback address
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: forward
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
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_forward:
        description: 'For `ssh` and `forward`: PORT, LOCAL:REMOTE or as for ssh -L.'
        type: list
        elements: str
  free:
    short_description: Show who holds the chips, and end what your runs left behind
    examples: |
      - name: Show who holds the chips, and end what your runs left behind
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: free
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
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_chips:
        description: The chips of a single-host TPU to use, such as 0,1.
        type: list
        elements: str
  prune:
    short_description: Show the old runs and environments on the workers, and delete them
    examples: |
      - name: Show the old runs and environments on the workers, and delete them
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: prune
        vars:
          podplay_older_than: 1d
          podplay_yes: true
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
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_older_than:
        description: 'For `prune`: what counts as old. Seconds, or a time such as 15m or 2h. By default
          604800.0.'
        type: str
  ssh:
    short_description: Log in to one worker, by default the first
    examples: |
      - name: Log in to one worker, by default the first
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: ssh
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
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all. By default all.'
        type: list
        elements: str
      podplay_argv:
        description: 'For `exec` and `ssh`: one shell line, or a program and arguments.'
        type: list
        elements: str
      podplay_forward:
        description: 'For `ssh` and `forward`: PORT, LOCAL:REMOTE or as for ssh -L.'
        type: list
        elements: str
      podplay_ssh_config:
        description: 'For `ssh`: print an SSH configuration, and do not log in. By default false.'
        type: bool
  undrain:
    short_description: Let a drained pod take runs again
    examples: |
      - name: Let a drained pod take runs again
        ansible.builtin.import_role:
          name: podplay.tpu.workers
          tasks_from: undrain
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
      podplay_dry_run:
        description: Say what would be done, and do nothing. By default false.
        type: bool
      podplay_json:
        description: Print the result as JSON. By default false.
        type: bool
