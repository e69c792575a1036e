---
# The public side of the release. Add to it at the next one, and take nothing away.

commit: 016c023b152df913c1d4395b515e40a77ee1636f

every_verb:
  -i --inventory: {value: many}
  --pod --tpu-name: {value: one, sets: podplay_pod}
  -z --zone: {value: one, sets: podplay_zone}
  -p --project: {value: one, sets: podplay_project}
  --local: {}
  --accelerator-type: {value: one, sets: podplay_accelerator_type}
  --limit: {value: one}
  -e --extra-vars: {value: many}
  --vault-password-file: {value: one}
  -v --verbose: {}

verbs:
  run:
    first: podplay_script
    rest: podplay_script_args
    flags:
      --script: {value: one, sets: podplay_script}
      -m --module: {value: one, sets: podplay_module}
      --command: {value: one, sets: podplay_command}
      --config: {value: one, sets: podplay_config}
      --commit: {value: one, sets: podplay_commit}
      --repo: {value: one, sets: podplay_repo}
      --include: {value: many, sets: podplay_include}
      --fetch: {value: one, sets: podplay_fetch}
      --python: {value: one, sets: podplay_python}
      --extra: {value: many, sets: podplay_extra}
      --group: {value: many, sets: podplay_group}
      --uv-args: {value: one, sets: podplay_uv_args}
      --post-install: {value: many, sets: podplay_post_install}
      --env: {value: many}
      --secret: {value: many, sets: podplay_secret}
      -d --detach: {sets: podplay_detach}
      --replace: {sets: podplay_replace}
      --force: {sets: podplay_force}
      --recover: {value: one, sets: podplay_recover}
      --down-after: {sets: podplay_down_after}
      --env-file: {value: one, sets: podplay_env_file}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
      --timeout: {value: one, sets: podplay_timeout}
      --stall-timeout: {value: one, sets: podplay_stall_timeout}
      --heartbeat-timeout: {value: one, sets: podplay_heartbeat_timeout}
      --grace: {value: one, sets: podplay_grace}
      --chips-per-process: {value: one, sets: podplay_chips_per_process}
      --independent: {sets: podplay_independent}
      --chips: {value: one, sets: podplay_chips}
      --framework: {value: one, sets: podplay_framework}
      --image: {value: one, sets: podplay_image}
      --profile: {sets: podplay_profile}
  status:
    first: podplay_run
    flags:
      --all: {sets: podplay_all}
      --json: {sets: podplay_json}
  logs:
    first: podplay_run
    flags:
      -f --follow: {sets: podplay_follow}
      --tail: {value: one, sets: podplay_tail}
      -w --worker: {value: one, sets: podplay_worker}
      --process: {value: one, sets: podplay_process}
      --logs-dir: {value: one, sets: podplay_logs_dir}
  wait:
    first: podplay_run
    flags:
      --timeout: {value: one, sets: podplay_wait_timeout}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --json: {sets: podplay_json}
  collect:
    first: podplay_run
    flags:
      -w --worker: {value: one, sets: podplay_worker}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  cancel:
    first: podplay_run
    flags:
      --grace: {value: one, sets: podplay_grace}
      --force: {sets: podplay_force}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  rerun:
    first: podplay_run
    flags:
      -d --detach: {sets: podplay_detach}
      --replace: {sets: podplay_replace}
      --force: {sets: podplay_force}
      --recover: {value: one, sets: podplay_recover}
      --down-after: {sets: podplay_down_after}
      --env-file: {value: one, sets: podplay_env_file}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  recover:
    first: podplay_run
    flags:
      --recover: {value: one, sets: podplay_recover}
      --env-file: {value: one, sets: podplay_env_file}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  profile:
    first: podplay_run
    flags:
      --seconds: {value: one, sets: podplay_seconds}
      --view: {sets: podplay_view}
      --view-port: {value: one, sets: podplay_view_port}
      -w --worker: {value: one, sets: podplay_worker}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --json: {sets: podplay_json}
  init:
    flags: {}
  up:
    flags:
      --topology: {value: one, sets: podplay_topology}
      --slices: {value: one, sets: podplay_slices}
      --spot: {sets: podplay_spot}
      --reserved: {sets: podplay_reserved}
      --queued: {sets: podplay_queued}
      --runtime-version: {value: one, sets: podplay_runtime_version}
      --network: {value: one, sets: podplay_network}
      --subnetwork: {value: one, sets: podplay_subnetwork}
      --internal-ips: {sets: podplay_internal_ips}
      --service-account: {value: one, sets: podplay_service_account}
      --label: {value: many, sets: podplay_label}
      --data-disk: {value: many, sets: podplay_data_disk}
      --startup-script: {value: one, sets: podplay_startup_script}
      --timeout: {value: one, sets: podplay_up_timeout}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  down:
    flags:
      -y --yes: {sets: podplay_yes}
      --force: {sets: podplay_force}
      --dead: {sets: podplay_dead}
      --logs-dir: {value: one, sets: podplay_logs_dir}
      --dry-run: {sets: podplay_dry_run}
  ls:
    flags:
      --json: {sets: podplay_json}
  doctor:
    flags:
      --collective: {sets: podplay_collective}
      --json: {sets: podplay_json}
  setup:
    first: podplay_script
    flags:
      --script: {value: one, sets: podplay_script}
      --commit: {value: one, sets: podplay_commit}
      --repo: {value: one, sets: podplay_repo}
      --include: {value: many, sets: podplay_include}
      --fetch: {value: one, sets: podplay_fetch}
      --python: {value: one, sets: podplay_python}
      --extra: {value: many, sets: podplay_extra}
      --group: {value: many, sets: podplay_group}
      --uv-args: {value: one, sets: podplay_uv_args}
      --post-install: {value: many, sets: podplay_post_install}
      --image: {value: one, sets: podplay_image}
      --host: {sets: podplay_host}
      --replace: {sets: podplay_replace}
      --force: {sets: podplay_force}
      --dry-run: {sets: podplay_dry_run}
  free:
    flags:
      -w --worker: {value: one, sets: podplay_worker}
      --chips: {value: one, sets: podplay_chips}
      --force: {sets: podplay_force}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  exec:
    rest: podplay_argv
    flags:
      -w --worker: {value: one, sets: podplay_worker}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}
  ssh:
    rest: podplay_argv
    flags:
      -w --worker: {value: one, sets: podplay_worker}
      -L --forward: {value: many, sets: podplay_forward}
  cp:
    rest: podplay_paths
    flags:
      -w --worker: {value: one, sets: podplay_worker}
      --dry-run: {sets: podplay_dry_run}
  prune:
    flags:
      --older-than: {value: one, sets: podplay_older_than}
      -w --worker: {value: one, sets: podplay_worker}
      -y --yes: {sets: podplay_yes}
      --json: {sets: podplay_json}
      --dry-run: {sets: podplay_dry_run}

playbooks:
  - cancel
  - collect
  - cp
  - doctor
  - down
  - exec
  - free
  - logs
  - ls
  - profile
  - prune
  - recover
  - rerun
  - run
  - setup
  - ssh
  - status
  - up
  - wait

short_forms: [script, script_args, commit, repo, config, pod, detach]

roles:
  checkout:
    entry_points: [main]
    takes: [plan, checkout]
  host:
    entry_points: [main]
    takes: [plan, host]
  job:
    entry_points: [cancel, collect, logs, main, profile, recover, status, wait]
    takes: [plan, uv, checkout, venv, job]
  kubernetes:
    entry_points: [main]
    takes: [plan, uv, checkout, venv, job]
  plan:
    entry_points: [main]
    takes: [plan, checkout]
  pod:
    entry_points: [down, ls, main, up]
    takes: [plan, uv, host, pod]
  uv:
    entry_points: [main]
    takes: [plan, uv]
  venv:
    entry_points: [main]
    takes: [plan, uv, checkout, venv]
  workers:
    entry_points: [cp, doctor, exec, free, prune, ssh]
    takes: [plan, job, workers]

variables:
  plan:
    podplay_pod: {type: raw}
    podplay_zone: {type: raw}
    podplay_project: {type: raw}
    podplay_accelerator_type: {type: raw}
    podplay_platform: {type: raw, default: tpu}
    podplay_root: {type: raw, default: ~/.podplay}
    podplay_address: {type: raw}
    podplay_claim_dir: {type: raw}
    podplay_devices: {type: raw}
    podplay_lock_file: {type: raw, default: /tmp/libtpu_lockfile}
    podplay_driver_logs: {type: raw, default: /tmp/tpu_logs}
    podplay_ssh_timeout: {type: raw, default: 300.0}
    podplay_script: {type: raw}
    podplay_module: {type: raw}
    podplay_command: {type: raw}
    podplay_script_args:
      type: raw
      default: []
    podplay_config: {type: raw}
    podplay_project_dir: {type: raw}
    podplay_env:
      type: raw
      default: {}
    podplay_env_file: {type: raw}
    podplay_secret:
      type: raw
      default: []
    podplay_secrets:
      type: raw
      default: {}
    podplay_replace: {type: raw, default: false}
    podplay_force: {type: raw, default: false}
    podplay_dry_run: {type: raw, default: false}
    podplay_json: {type: raw, default: false}
    podplay_yes: {type: raw, default: false}
  uv:
    podplay_uv_version: {type: raw, default: 0.13.15}
    podplay_uv_sha256:
      type: raw
      default: {}
    podplay_uv_mirror: {type: raw}
    podplay_uv_path: {type: raw}
  checkout:
    podplay_repo: {type: raw}
    podplay_commit: {type: raw}
    podplay_include:
      type: raw
      default: []
    podplay_fetch: {type: raw, default: controller}
  venv:
    podplay_python: {type: raw}
    podplay_extra:
      type: raw
      default: []
    podplay_group:
      type: raw
      default: []
    podplay_uv_args:
      type: raw
      default: []
    podplay_uv_env:
      type: raw
      default: {}
    podplay_post_install:
      type: raw
      default: []
  job:
    podplay_detach: {type: raw, default: false}
    podplay_run: {type: raw}
    podplay_logs_dir: {type: raw, default: podplay-logs}
    podplay_timeout: {type: raw}
    podplay_stall_timeout: {type: raw}
    podplay_grace: {type: raw}
    podplay_failure_grace: {type: raw, default: 5.0}
    podplay_heartbeat_timeout: {type: raw, default: 60.0}
    podplay_reconnect_timeout: {type: raw, default: 300.0}
    podplay_wait_timeout: {type: raw}
    podplay_min_disk: {type: raw, default: 500}
    podplay_channel_port: {type: raw, default: 0}
    podplay_coordinator: {type: raw, default: 0}
    podplay_coordinator_port: {type: raw, default: 0}
    podplay_worker: {type: raw, default: all}
    podplay_process: {type: raw}
    podplay_follow: {type: raw, default: false}
    podplay_tail: {type: raw}
    podplay_all: {type: raw, default: false}
    podplay_chips_per_process: {type: raw}
    podplay_independent: {type: raw, default: false}
    podplay_chips: {type: raw}
    podplay_framework: {type: raw}
    podplay_gpus: {type: raw}
    podplay_image: {type: raw}
    podplay_engine: {type: raw}
    podplay_container_args:
      type: raw
      default: []
    podplay_profile: {type: raw, default: false}
    podplay_seconds: {type: raw, default: 5.0}
    podplay_view: {type: raw, default: false}
    podplay_view_port: {type: raw, default: 8791}
    podplay_recover: {type: raw}
    podplay_preemption_wait: {type: raw, default: 60.0}
    podplay_down_after: {type: raw, default: false}
  workers:
    podplay_argv:
      type: raw
      default: []
    podplay_paths:
      type: raw
      default: []
    podplay_forward:
      type: raw
      default: []
    podplay_collective: {type: raw, default: false}
    podplay_older_than: {type: raw, default: 604800.0}
  host:
    podplay_host: {type: raw}
    podplay_apt:
      type: raw
      default: []
    podplay_mounts:
      type: raw
      default: []
    podplay_open_files: {type: raw, default: 1048576}
  pod:
    podplay_pod_state: {type: raw, default: present}
    podplay_topology: {type: raw}
    podplay_slices: {type: raw}
    podplay_spot: {type: raw, default: false}
    podplay_reserved: {type: raw, default: false}
    podplay_queued: {type: raw}
    podplay_runtime_version: {type: raw}
    podplay_network: {type: raw}
    podplay_subnetwork: {type: raw}
    podplay_internal_ips: {type: raw}
    podplay_service_account: {type: raw}
    podplay_label:
      type: raw
      default: {}
    podplay_data_disk: {type: raw}
    podplay_startup_script: {type: raw}
    podplay_up_timeout: {type: raw}
    podplay_dead: {type: raw, default: false}

module:
  pod:
    accelerator_type: {type: str}
    api_endpoint: {type: str}
    api_timeout: {type: float}
    data_disks: {type: list}
    internal_ips: {type: bool}
    labels: {type: dict}
    name: {type: str, required: true}
    network: {type: str}
    project: {type: str}
    queued: {type: bool}
    runtime_version: {type: str}
    service_account: {type: str}
    slices: {type: int}
    startup_script: {type: str}
    state:
      type: str
      default: present
      choices: [present, absent]
    subnetwork: {type: str}
    tier:
      type: str
      choices: [on-demand, spot, reserved]
    topology: {type: str}
    wait_timeout: {type: float}
    zones: {type: list}
  pod_info:
    api_endpoint: {type: str}
    api_timeout: {type: float}
    name: {type: str}
    project: {type: str}
    zones: {type: list}

inventory:
  workers:
    accelerator_type: {type: str}
    api_endpoint: {type: str}
    api_timeout: {type: raw}
    base_image: {type: str}
    cache: null
    cache_connection: null
    cache_plugin: null
    cache_prefix: null
    cache_timeout: null
    compose: null
    connect_with:
      type: str
      choices: [external, internal, iap]
    context: {type: raw}
    git_secret: {type: str}
    gpu_type: {type: str}
    gpus: {type: raw}
    groups: null
    keyed_groups: null
    kubeconfig: {type: str}
    labels: {type: raw}
    leading_separator: null
    machine: {type: str}
    namespace: {type: raw}
    nodes: {type: raw}
    plugin:
      choices: [podplay.tpu.workers]
      required: true
    pod_patch: {type: raw}
    pods: {type: raw}
    projects: {type: raw}
    source:
      type: str
      default: cloud
      choices: [cloud, local, kubernetes]
    states: {type: raw}
    strict: null
    tcpx_daemon_image: {type: str}
    tcpx_plugin_image: {type: str}
    topology: {type: str}
    use_extra_vars: null
    zones: {type: raw}

variables_of_worker_1_of_3:
  PODPLAY_RUN: '{run}'
  PODPLAY_ATTEMPT: '1'
  PODPLAY_WORKER: '1'
  PODPLAY_WORKER_COUNT: '3'
  PODPLAY_TASK: '1'
  PODPLAY_TASK_COUNT: '3'
  PODPLAY_COMMIT: '{commit}'
  PODPLAY_OUTPUT: '{output}'

exit_codes:
  done: 0
  failed: 1
  usage: 2
  not_started: 3
  unreachable: 4
  cancelled: 5
  preempted: 75
  still_running: 124
  interrupted: 130

cause_kinds:
  - exception
  - exit
  - signal
  - tpu_held
  - hbm
  - vmem
  - host_memory
  - disk_full
  - packages
  - image
  - no_tpu
  - cpu_fallback
  - host_limits
  - port
  - diverged
  - chip_fault
  - never_met
  - unknown
  - stall
  - timeout
  - supervisor
  - lost
  - undone
  - unreachable
  - preempted
  - shutdown
  - reboot
  - cancelled
  - setup

results:
  a cloud host:
    - $.tpu_accelerator_type text
    - $.tpu_external_ip text
    - $.tpu_internal_ip text
    - $.tpu_labels object
    - $.tpu_pod text
    - $.tpu_project text
    - $.tpu_slice number
    - $.tpu_state text
    - $.tpu_worker number
    - $.tpu_worker_count number
    - $.tpu_zone text
  a practice host:
    - $.tpu_accelerator_type text
    - $.tpu_external_ip any
    - $.tpu_internal_ip text
    - $.tpu_labels object
    - $.tpu_pod text
    - $.tpu_project any
    - $.tpu_slice number
    - $.tpu_state text
    - $.tpu_worker number
    - $.tpu_worker_count number
    - $.tpu_zone any
  collect:
    - $.missing list
    - $.path text
    - $.run text
  doctor:
    - $[].check text
    - $[].detail text
    - $[].remedy text
    - $[].state text
  exec:
    - $[].exit_code number
    - $[].output text
    - $[].worker number
  free:
    - $.holders[].age number
    - $.holders[].born number
    - $.holders[].command text
    - $.holders[].files[] text
    - $.holders[].live boolean
    - $.holders[].owner any
    - $.holders[].pid number
    - $.holders[].run any
    - $.holders[].user text
    - $.holders[].worker number
    - $.workers[].state text
    - $.workers[].worker number
  ls:
    - $[].accelerator_type text
    - $[].created text
    - $[].dead boolean
    - $[].health any
    - $[].labels object
    - $[].name text
    - $[].nodes[].id text
    - $[].nodes[].name text
    - $[].nodes[].workers[].external text
    - $[].nodes[].workers[].internal text
    - $[].owner text
    - $[].project text
    - $[].queued_resource any
    - $[].slices number
    - $[].state text
    - $[].tier text
    - $[].topology any
    - $[].zone text
  modules:
    - $.pod.diff.after.accelerator_type text
    - $.pod.diff.after.name text
    - $.pod.diff.after.slices number
    - $.pod.diff.after.state text
    - $.pod.diff.after.tier text
    - $.pod.diff.after.zone text
    - $.pod.diff.before.accelerator_type text
    - $.pod.diff.before.name text
    - $.pod.diff.before.slices number
    - $.pod.diff.before.state text
    - $.pod.diff.before.tier text
    - $.pod.diff.before.zone text
    - $.pod.pod.accelerator_type text
    - $.pod.pod.created text
    - $.pod.pod.health any
    - $.pod.pod.labels object
    - $.pod.pod.name text
    - $.pod.pod.nodes[].id text
    - $.pod.pod.nodes[].name text
    - $.pod.pod.nodes[].workers[].external text
    - $.pod.pod.nodes[].workers[].internal text
    - $.pod.pod.owner text
    - $.pod.pod.project text
    - $.pod.pod.queued_resource any
    - $.pod.pod.slices number
    - $.pod.pod.state text
    - $.pod.pod.tier text
    - $.pod.pod.topology any
    - $.pod.pod.zone text
    - $.pod_info.pods[].accelerator_type text
    - $.pod_info.pods[].created text
    - $.pod_info.pods[].health any
    - $.pod_info.pods[].labels object
    - $.pod_info.pods[].name text
    - $.pod_info.pods[].nodes[].id text
    - $.pod_info.pods[].nodes[].name text
    - $.pod_info.pods[].nodes[].workers[].external text
    - $.pod_info.pods[].nodes[].workers[].internal text
    - $.pod_info.pods[].owner text
    - $.pod_info.pods[].project text
    - $.pod_info.pods[].queued_resource any
    - $.pod_info.pods[].slices number
    - $.pod_info.pods[].state text
    - $.pod_info.pods[].tier text
    - $.pod_info.pods[].topology any
    - $.pod_info.pods[].zone text
    - $.pod_info.unreachable_zones list
  profile:
    - $.path text
    - $.run text
    - $.sessions object
  prune:
    - $[].bytes number
    - $[].kind text
    - $[].path text
    - $[].workers[] number
  role checkout:
    - $.podplay_checkout.commit text
    - $.podplay_checkout.path text
  role host:
    - $.podplay_result.changes[] text
  role job:
    - $.podplay_result.exit_code number
    - $.podplay_result.report text
    - $.podplay_result.run text
    - $.podplay_result.status.attempt number
    - $.podplay_result.status.cause any
    - $.podplay_result.status.commit text
    - $.podplay_result.status.created number
    - $.podplay_result.status.ended number
    - $.podplay_result.status.entry text
    - $.podplay_result.status.owner text
    - $.podplay_result.status.pod text
    - $.podplay_result.status.run text
    - $.podplay_result.status.state text
    - $.podplay_result.status.workers[].exit_code number
    - $.podplay_result.status.workers[].state text
    - $.podplay_result.status.workers[].tasks[].exit_code number
    - $.podplay_result.status.workers[].tasks[].log text
    - $.podplay_result.status.workers[].tasks[].process any
    - $.podplay_result.status.workers[].tasks[].task number
    - $.podplay_result.status.workers[].worker number
    - $.podplay_started.detached boolean
    - $.podplay_started.run text
  role job/cancel:
    - $.podplay_result.status.attempt number
    - $.podplay_result.status.cause any
    - $.podplay_result.status.commit text
    - $.podplay_result.status.created number
    - $.podplay_result.status.ended number
    - $.podplay_result.status.entry text
    - $.podplay_result.status.owner text
    - $.podplay_result.status.pod text
    - $.podplay_result.status.run text
    - $.podplay_result.status.state text
    - $.podplay_result.status.workers[].exit_code number
    - $.podplay_result.status.workers[].state text
    - $.podplay_result.status.workers[].tasks[].exit_code number
    - $.podplay_result.status.workers[].tasks[].log text
    - $.podplay_result.status.workers[].tasks[].process any
    - $.podplay_result.status.workers[].tasks[].task number
    - $.podplay_result.status.workers[].worker number
  role job/collect:
    - $.podplay_result.missing list
    - $.podplay_result.path text
    - $.podplay_result.run text
  role job/logs:
    - $.podplay_result.run text
  role job/profile:
    - $.podplay_result.path text
    - $.podplay_result.sessions object
  role job/recover:
    - $.podplay_result.run text
    - $.podplay_result.status.attempt number
    - $.podplay_result.status.cause any
    - $.podplay_result.status.commit text
    - $.podplay_result.status.created number
    - $.podplay_result.status.ended number
    - $.podplay_result.status.entry text
    - $.podplay_result.status.owner text
    - $.podplay_result.status.pod text
    - $.podplay_result.status.run text
    - $.podplay_result.status.state text
    - $.podplay_result.status.workers[].exit_code number
    - $.podplay_result.status.workers[].state text
    - $.podplay_result.status.workers[].tasks[].exit_code number
    - $.podplay_result.status.workers[].tasks[].log text
    - $.podplay_result.status.workers[].tasks[].process any
    - $.podplay_result.status.workers[].tasks[].task number
    - $.podplay_result.status.workers[].worker number
  role job/status:
    - $.podplay_result.status.attempt number
    - $.podplay_result.status.cause any
    - $.podplay_result.status.commit text
    - $.podplay_result.status.created number
    - $.podplay_result.status.ended number
    - $.podplay_result.status.entry text
    - $.podplay_result.status.owner text
    - $.podplay_result.status.pod text
    - $.podplay_result.status.run text
    - $.podplay_result.status.state text
    - $.podplay_result.status.workers[].exit_code number
    - $.podplay_result.status.workers[].state text
    - $.podplay_result.status.workers[].tasks[].exit_code number
    - $.podplay_result.status.workers[].tasks[].log text
    - $.podplay_result.status.workers[].tasks[].process any
    - $.podplay_result.status.workers[].tasks[].task number
    - $.podplay_result.status.workers[].worker number
  role job/wait:
    - $.podplay_result.exit_code number
    - $.podplay_result.report text
    - $.podplay_result.run text
    - $.podplay_result.status.attempt number
    - $.podplay_result.status.cause any
    - $.podplay_result.status.commit text
    - $.podplay_result.status.created number
    - $.podplay_result.status.ended number
    - $.podplay_result.status.entry text
    - $.podplay_result.status.owner text
    - $.podplay_result.status.pod text
    - $.podplay_result.status.run text
    - $.podplay_result.status.state text
    - $.podplay_result.status.workers[].exit_code number
    - $.podplay_result.status.workers[].state text
    - $.podplay_result.status.workers[].tasks[].exit_code number
    - $.podplay_result.status.workers[].tasks[].log text
    - $.podplay_result.status.workers[].tasks[].process any
    - $.podplay_result.status.workers[].tasks[].task number
    - $.podplay_result.status.workers[].worker number
  role pod:
    - $.podplay_result.pod.accelerator_type text
    - $.podplay_result.pod.created text
    - $.podplay_result.pod.health any
    - $.podplay_result.pod.labels object
    - $.podplay_result.pod.name text
    - $.podplay_result.pod.nodes[].id text
    - $.podplay_result.pod.nodes[].name text
    - $.podplay_result.pod.nodes[].workers[].external text
    - $.podplay_result.pod.nodes[].workers[].internal text
    - $.podplay_result.pod.owner text
    - $.podplay_result.pod.project text
    - $.podplay_result.pod.queued_resource any
    - $.podplay_result.pod.slices number
    - $.podplay_result.pod.state text
    - $.podplay_result.pod.tier text
    - $.podplay_result.pod.topology any
    - $.podplay_result.pod.zone text
  role pod/down:
    - $.podplay_result.deleted[] text
  role pod/ls:
    - $.podplay_result.pods[].accelerator_type text
    - $.podplay_result.pods[].created text
    - $.podplay_result.pods[].dead boolean
    - $.podplay_result.pods[].health any
    - $.podplay_result.pods[].labels object
    - $.podplay_result.pods[].name text
    - $.podplay_result.pods[].nodes[].id text
    - $.podplay_result.pods[].nodes[].name text
    - $.podplay_result.pods[].nodes[].workers[].external text
    - $.podplay_result.pods[].nodes[].workers[].internal text
    - $.podplay_result.pods[].owner text
    - $.podplay_result.pods[].project text
    - $.podplay_result.pods[].queued_resource any
    - $.podplay_result.pods[].slices number
    - $.podplay_result.pods[].state text
    - $.podplay_result.pods[].tier text
    - $.podplay_result.pods[].topology any
    - $.podplay_result.pods[].zone text
  role pod/up:
    - $.podplay_result.pod.accelerator_type text
    - $.podplay_result.pod.created text
    - $.podplay_result.pod.health any
    - $.podplay_result.pod.labels object
    - $.podplay_result.pod.name text
    - $.podplay_result.pod.nodes[].id text
    - $.podplay_result.pod.nodes[].name text
    - $.podplay_result.pod.nodes[].workers[].external text
    - $.podplay_result.pod.nodes[].workers[].internal text
    - $.podplay_result.pod.owner text
    - $.podplay_result.pod.project text
    - $.podplay_result.pod.queued_resource any
    - $.podplay_result.pod.slices number
    - $.podplay_result.pod.state text
    - $.podplay_result.pod.tier text
    - $.podplay_result.pod.topology any
    - $.podplay_result.pod.zone text
  role venv:
    - $.podplay_venv.path text
  role workers/doctor:
    - $.podplay_result.checks[].check text
    - $.podplay_result.checks[].detail text
    - $.podplay_result.checks[].remedy text
    - $.podplay_result.checks[].state text
  role workers/exec:
    - $.podplay_result.workers[].exit_code number
    - $.podplay_result.workers[].worker number
  role workers/free:
    - $.podplay_result.holders list
    - $.podplay_result.workers[].state text
    - $.podplay_result.workers[].worker number
  role workers/prune:
    - $.podplay_result.old[].bytes number
    - $.podplay_result.old[].kind text
    - $.podplay_result.old[].path text
    - $.podplay_result.old[].workers[] number
  run --detach:
    - $.commit text
    - $.run text
    - $.state text
  run --dry-run:
    - $.tasks[].env object
    - $.tasks[].task number
    - $.tasks[].worker number
  stats:
    - $.podplay_cause any
    - $.podplay_exit_code number
    - $.podplay_run text
    - $.podplay_state text
  status:
    - $.attempt number
    - $.cause any
    - $.commit text
    - $.created number
    - $.ended any
    - $.entry text
    - $.owner text
    - $.pod text
    - $.run text
    - $.state text
    - $.workers[].exit_code any
    - $.workers[].state text
    - $.workers[].tasks[].exit_code any
    - $.workers[].tasks[].log text
    - $.workers[].tasks[].process any
    - $.workers[].tasks[].task number
    - $.workers[].worker number
  status of a failure:
    - $.attempt number
    - $.cause.alike list
    - $.cause.detail text
    - $.cause.echoes list
    - $.cause.failed_tasks[] number
    - $.cause.kind text
    - $.cause.remedy text
    - $.cause.summary text
    - $.cause.task number
    - $.cause.worker number
    - $.commit text
    - $.created number
    - $.ended number
    - $.entry text
    - $.owner text
    - $.pod text
    - $.run text
    - $.state text
    - $.workers[].exit_code number
    - $.workers[].state text
    - $.workers[].tasks[].exit_code number
    - $.workers[].tasks[].log text
    - $.workers[].tasks[].process any
    - $.workers[].tasks[].task number
    - $.workers[].worker number
  up:
    - $.accelerator_type text
    - $.created text
    - $.health any
    - $.labels object
    - $.name text
    - $.nodes[].id text
    - $.nodes[].name text
    - $.nodes[].workers[].external text
    - $.nodes[].workers[].internal text
    - $.owner text
    - $.project text
    - $.queued_resource any
    - $.slices number
    - $.state text
    - $.tier text
    - $.topology any
    - $.zone text
