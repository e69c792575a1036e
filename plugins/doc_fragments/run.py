"""The options of the module `run`. Written by `make docs` from plugin_utils/model/settings.py."""


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  store: {description: 'Where runs are kept so that they outlive the pod: gs://BUCKET/PREFIX, or a folder that the
      controller and the workers share.', type: str}
  script: {description: The Python script to run., type: str}
  module: {description: 'A module to run, as `python -m` does, in place of a script.', type: str}
  command: {description: A program or a shell command line to run instead of a script., type: str}
  script_args: {description: 'The script''s arguments. A list, or a string that is split as by a shell.', type: raw}
  config: {description: 'A file of the run''s code, which is passed to the script as `--config FILE`.', type: str}
  env: {description: 'Environment variables for the job. They are kept in the run''s record. A mapping, or a list
      of NAME=VALUE.', type: raw}
  env_file: {description: 'A file of NAME=VALUE lines on the controller, for the job''s environment. Its values
      are not recorded.', type: str}
  secret: {description: 'Names of variables, from the controller''s environment or the env file, that the job gets
      and its logs mask.', type: list, elements: str}
  secrets: {description: 'Secret environment variables for the job, by name. Use it for values from Ansible Vault.
      A mapping, or a list of NAME=VALUE.', type: raw}
  expand: {description: 'Expand podplay''s variables, such as $PODPLAY_OUTPUT, in the arguments and `podplay_env`,
      on each worker. By default false.', type: bool}
  replace: {description: Cancel your own running job first. By default false., type: bool}
  force: {description: Also stop or delete what belongs to someone else. By default false., type: bool}
  repo: {description: 'The git repository, as a path or URL. By default the current folder''s.', type: str}
  commit: {description: 'The commit, tag or branch to use. By default your working tree, with uncommitted changes.',
    type: str}
  include: {description: 'Files, folders or patterns to send although git ignores them.', type: list, elements: str}
  fetch: {description: 'Where the workers get code that has been pushed: from the controller, or from the git remote.
      One of controller, origin. By default controller.', type: str}
  python: {description: 'The job''s Python: a version, or a path on the workers.', type: str}
  requirements: {description: 'The file that lists the packages, such as pyproject.toml. By default the nearest
      such file.', type: str}
  with: {description: Packages to install in addition to the project's., type: list, elements: str}
  extra: {description: The project's extras to install., type: list, elements: str}
  group: {description: The project's dependency groups to install., type: list, elements: str}
  uv_args: {description: 'More arguments for uv, when it resolves and when it installs. A list, or a string that
      is split as by a shell.', type: raw}
  post_install: {description: Shell commands to run once in each new virtual environment., type: list, elements: str}
  queue: {description: 'If the pod is busy, wait in its queue. By default false.', type: bool}
  priority: {description: 'The run''s priority in the queue. One of high, normal, low. By default normal.', type: str}
  sweep: {description: A file on the controller with one trial's arguments on each line., type: str}
  grid: {description: 'Arguments to sweep over, each like lr=0.1,0.3. The sweep has a trial for each combination.',
    type: list, elements: str}
  metric: {description: 'Metrics to track, as NAME, NAME:min or NAME:max. By default loss.', type: list, elements: str}
  stop_on_nan: {description: End a run once one of its metrics is NaN or infinite. By default false., type: bool}
  restarts: {description: 'How many times to restart a run after a crash, a hang or a transient error. By default
      0.', type: int}
  restart_on: {description: 'Which failures `podplay_restarts` applies to. `any` includes the script''s own errors.
      One of transient, any. By default transient.', type: str}
  notify: {description: A webhook URL that the pod posts to when a run ends. By default $PODPLAY_NOTIFY., type: str}
  output: {description: More files or folders to collect from the job's working folder., type: list, elements: str}
  discard: {description: Patterns for files in the working folder that are not saved when the pod is deleted., type: list,
    elements: str}
  no_compile_cache: {description: Do not cache JAX's compiled programs on the workers. By default false., type: bool}
  logs_dir: {description: The folder on the controller for collected logs. By default podplay-logs., type: str}
  timeout: {description: 'The longest that a run may last. Seconds, or a time such as 15m or 2h.', type: str}
  stall_timeout: {description: 'End a run in which no worker has printed for this long. Seconds, or a time such
      as 15m or 2h.', type: str}
  hang_timeout: {description: 'End a run whose JAX programs have hung, or differed between workers, for this long.
      Seconds, or a time such as 15m or 2h.', type: str}
  step_program: {description: The name of the jitted function that counts as one training step., type: str}
  grace: {description: 'The time from SIGTERM to SIGKILL after a cancel, a timeout or a shutdown. By default 30
      s. Seconds, or a time such as 15m or 2h.', type: str}
  heartbeat_timeout: {description: 'Count a worker as lost after this long without a heartbeat. Seconds, or a time
      such as 15m or 2h. By default 60.0.', type: str}
  wait_timeout: {description: 'How long `wait` and `drain` wait before they give up. The run is not stopped. Seconds,
      or a time such as 15m or 2h.', type: str}
  chips_per_process: {description: 'Run several processes on each worker, with this many chips or GPUs each.', type: int}
  independent: {description: 'Run the processes as separate jobs, so that one''s failure does not stop the others.
      By default false.', type: bool}
  chips: {description: 'The chips of a single-host TPU to use, such as 0,1.', type: list, elements: str}
  framework: {description: 'The job''s framework. By default it is detected from the project''s packages. One of
      jax, torch, torch-xla.', type: str}
  image: {description: 'A container image to run the job in, instead of a virtual environment.', type: str}
  profile: {description: Let `profile` capture traces from this run. By default false., type: bool}
  recover: {description: How many times to recreate the pod and restart the run after a preemption., type: int}
  unattended: {description: Recover from a preemption even when the controller is off. Needs `podplay_recover` and
      a store. By default false., type: bool}
  down_after: {description: Delete the pod once the run has ended and its logs are collected. By default false.,
    type: bool}
  label: {description: 'Labels for the pod, in addition to podplay-owner, or for a run. `usage` can group by them.
      A mapping, or a list of NAME=VALUE.', type: raw}
"""
