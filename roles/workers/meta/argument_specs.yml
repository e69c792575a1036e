---
# Written by `make docs` from plugin_utils/model/settings.py.
argument_specs:
  main:
    short_description: Does the daily chores on a pod's workers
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
      podplay_detach:
        description: Return the run's id as soon as it has started.
        type: raw
        default: false
      podplay_cancel_on_abort:
        description: Cancel the run if the play that follows it is interrupted.
        type: raw
        default: false
      podplay_name:
        description: A name for the run, which then does wherever its id does.
        type: raw
      podplay_run:
        description: The id or name of the run to act on. By default the owner's latest.
        type: raw
      podplay_other_run:
        description: 'For `diff`: the run to compare with. By default the tree.'
        type: raw
        default: []
      podplay_runs_state:
        description: 'For `runs`: only those in these states.'
        type: raw
        default: []
      podplay_runs_owner:
        description: 'For `runs`: only this owner''s.'
        type: raw
      podplay_runs_last:
        description: 'For `runs`: only so many of the latest.'
        type: raw
      podplay_all_projects:
        description: 'For `runs`: those of every project.'
        type: raw
        default: false
      podplay_output:
        description: Files or folders in the working folder to collect as well.
        type: raw
        default: []
      podplay_no_compile_cache:
        description: Keep no cache of JAX's compiled programs on the workers.
        type: raw
        default: false
      podplay_compile_cache_size:
        description: The megabytes that a worker's compile cache may take.
        type: raw
        default: 10000
      podplay_logs_dir:
        description: Where logs land on the controller.
        type: raw
        default: podplay-logs
      podplay_timeout:
        description: The longest that a run may last.
        type: raw
      podplay_stall_timeout:
        description: End a run in which no worker has printed for this long.
        type: raw
      podplay_grace:
        description: Time from TERM to KILL after a cancel, timeout or shutdown. By default 30 s.
        type: raw
      podplay_failure_grace:
        description: Time from a failure to KILL.
        type: raw
        default: 5.0
      podplay_heartbeat_timeout:
        description: The silence after which a worker counts as lost.
        type: raw
        default: 60.0
      podplay_reconnect_timeout:
        description: How long following keeps trying when no worker answers.
        type: raw
        default: 300.0
      podplay_wait_timeout:
        description: How long `wait` waits. The run goes on.
        type: raw
      podplay_min_disk:
        description: The free megabytes that a worker needs for a start.
        type: raw
        default: 500
      podplay_channel_port:
        description: The supervisors' port on worker 0. 0 takes any that is free.
        type: raw
        default: 0
      podplay_coordinator:
        description: The worker with JAX's coordinator, where podplay supplies the peers.
        type: raw
        default: 0
      podplay_coordinator_port:
        description: That coordinator's port. 0 takes any that is free.
        type: raw
        default: 0
      podplay_worker:
        description: 'The workers to act on: 0, 1,4, 1-3 or all.'
        type: raw
        default: all
      podplay_process:
        description: The JAX processes whose logs to show.
        type: raw
      podplay_follow:
        description: Keep showing logs until the run ends.
        type: raw
        default: false
      podplay_tail:
        description: Show only so many last lines of each log.
        type: raw
      podplay_all:
        description: Show the history of runs.
        type: raw
        default: false
      podplay_chips_per_process:
        description: Split each worker into processes of so many chips or GPUs.
        type: raw
      podplay_independent:
        description: Make the processes separate jobs, which do not stop each other.
        type: raw
        default: false
      podplay_chips:
        description: The chips of a single-host TPU to use, such as 0,1.
        type: raw
      podplay_framework:
        description: By default told from the project's packages.
        type: raw
      podplay_gpus:
        description: The GPUs of each worker. By default nvidia-smi is asked.
        type: raw
      podplay_image:
        description: A container image to run in, in place of an environment.
        type: raw
      podplay_engine:
        description: The container engine and its options. By default docker, else podman.
        type: raw
      podplay_container_args:
        description: More arguments for the engine's `run`, such as volumes.
        type: raw
        default: []
      podplay_profile:
        description: Let `profile` capture from this run.
        type: raw
        default: false
      podplay_seconds:
        description: How long `profile` captures. With 0 it only gathers traces.
        type: raw
        default: 5.0
      podplay_view:
        description: Open the traces in XProf.
        type: raw
        default: false
      podplay_view_port:
        description: XProf's port.
        type: raw
        default: 8791
      podplay_recover:
        description: How many times a preempted run is brought back.
        type: raw
      podplay_preemption_wait:
        description: How long the API is given to admit a preemption.
        type: raw
        default: 60.0
      podplay_down_after:
        description: Delete the pod once the run's logs are collected.
        type: raw
        default: false
      podplay_argv:
        description: 'For `exec` and `ssh`: one shell line, or a program and arguments.'
        type: raw
        default: []
      podplay_paths:
        description: 'For `cp`: sources, then the destination. `:` marks the workers''.'
        type: raw
        default: []
      podplay_forward:
        description: 'For `ssh`: ports to forward, as PORT or as for ssh -L.'
        type: raw
        default: []
      podplay_collective:
        description: 'For `doctor`: also run an all-reduce over the pod.'
        type: raw
        default: false
      podplay_report:
        description: 'For `doctor`: a file for what it found, fit to attach to a bug report.'
        type: raw
      podplay_in_project:
        description: 'For `exec` and `cp`: in the project''s checkout and environment.'
        type: raw
        default: false
      podplay_older_than:
        description: 'For `prune`: what counts as old.'
        type: raw
        default: 604800.0
