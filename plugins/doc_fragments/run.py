"""The options of the module `run`. Written by `make docs` from plugin_utils/model/settings.py."""


class ModuleDocFragment:
    DOCUMENTATION = """
options:
  store: {description: 'Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.', type: str}
  script: {description: The Python script to run., type: str}
  module: {description: 'A module to run, as `python -m` does, in place of a script.', type: str}
  command: {description: A program or shell line to run in place of a script., type: str}
  script_args: {description: 'The arguments: a list, or a string split as by a shell. A list, or a string that is
      split as by a shell.', type: raw}
  config: {description: 'A file in the pinned code, passed on as `--config FILE`.', type: str}
  env: {description: 'Variables for the job. They are kept in the run''s record. A mapping, or a list of NAME=VALUE.',
    type: raw}
  env_file: {description: A file of NAME=VALUE lines on the controller. No value of it is recorded., type: str}
  secret: {description: 'Names of secrets to mask, from the controller''s environment or the env file.', type: list,
    elements: str}
  secrets: {description: 'Secrets by name, for values from Ansible Vault. A mapping, or a list of NAME=VALUE.',
    type: raw}
  expand: {description: 'Fill in $PODPLAY_NAME in the arguments and variables, on each worker. By default false.',
    type: bool}
  replace: {description: Cancel one's own running job first. By default false., type: bool}
  force: {description: Also end what belongs to someone else. By default false., type: bool}
  repo: {description: A path or URL. By default the repository of the current folder., type: str}
  commit: {description: 'A hash, tag or branch. By default the tree as you see it.', type: str}
  include: {description: 'Ignored files, folders or patterns to send as well.', type: list, elements: str}
  fetch: {description: 'Where workers get pushed code. One of controller, origin. By default controller.', type: str}
  python: {description: 'The job''s Python: a version, or a path on the workers.', type: str}
  requirements: {description: The project file that names the packages. By default the nearest one., type: str}
  with: {description: 'More packages to install, beside the project''s.', type: list, elements: str}
  extra: {description: The project's extras to install., type: list, elements: str}
  group: {description: The project's dependency groups to install., type: list, elements: str}
  uv_args: {description: 'More arguments for uv, when it resolves and when it installs. A list, or a string that
      is split as by a shell.', type: raw}
  post_install: {description: Shell lines to run once in each new environment., type: list, elements: str}
  queue: {description: 'On a busy pod, wait in line for a turn. By default false.', type: bool}
  priority: {description: 'A waiting run''s rank in the queue. One of high, normal, low. By default normal.', type: str}
  sweep: {description: A file on the controller with one trial's arguments on each line., type: str}
  grid: {description: 'Items like lr=0.1,0.3. A sweep has a trial for each combination.', type: list, elements: str}
  metric: {description: 'Metrics to follow, as NAME, NAME:min or NAME:max. By default loss.', type: list, elements: str}
  stop_on_nan: {description: End a run once one of its metrics is NaN or infinite. By default false., type: bool}
  restarts: {description: 'How many times a run starts again after a crash, a hang or a passing fault. By default
      0.', type: int}
  restart_on: {description: 'Which failures `restarts` covers. One of transient, any. By default transient.', type: str}
  notify: {description: A URL that the pod posts to when a run ends. By default $PODPLAY_NOTIFY., type: str}
  output: {description: Files or folders in the working folder to collect as well., type: list, elements: str}
  discard: {description: Patterns of working files not to save when the pod is deleted., type: list, elements: str}
  no_compile_cache: {description: Keep no cache of JAX's compiled programs on the workers. By default false., type: bool}
  logs_dir: {description: Where logs land on the controller. By default podplay-logs., type: str}
  timeout: {description: 'The longest that a run may last. Seconds, or a time such as 15m or 2h.', type: str}
  stall_timeout: {description: 'End a run in which no worker has printed for this long. Seconds, or a time such
      as 15m or 2h.', type: str}
  hang_timeout: {description: 'End a run whose programs have hung or diverged for this long. Seconds, or a time
      such as 15m or 2h.', type: str}
  step_program: {description: The name of the jitted function that counts as one training step., type: str}
  grace: {description: 'Time from TERM to KILL after a cancel, timeout or shutdown. By default 30 s. Seconds, or
      a time such as 15m or 2h.', type: str}
  heartbeat_timeout: {description: 'The silence after which a worker counts as lost. Seconds, or a time such as
      15m or 2h. By default 60.0.', type: str}
  wait_timeout: {description: 'How long `wait` and `drain` wait. The run goes on. Seconds, or a time such as 15m
      or 2h.', type: str}
  chips_per_process: {description: Split each worker into processes of so many chips or GPUs., type: int}
  independent: {description: 'Make the processes separate jobs, which do not stop each other. By default false.',
    type: bool}
  chips: {description: 'The chips of a single-host TPU to use, such as 0,1.', type: list, elements: str}
  framework: {description: 'By default told from the project''s packages. One of jax, torch, torch-xla.', type: str}
  image: {description: 'A container image to run in, in place of an environment.', type: str}
  profile: {description: Let `profile` capture from this run. By default false., type: bool}
  recover: {description: How many times a preempted run is brought back., type: int}
  unattended: {description: 'With `recover` and a store: bring the run back with no controller. By default false.',
    type: bool}
  down_after: {description: Delete the pod once the run's logs are collected. By default false., type: bool}
  label: {description: 'Labels for the pod, beside podplay-owner, and for a run in `usage`. A mapping, or a list
      of NAME=VALUE.', type: raw}
"""
