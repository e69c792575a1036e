"""The one table of all settings, and an inventory's options. The variable `podplay_NAME` sets the field NAME.

The roles' defaults and argument specs and docs/variables.md are written from this table by `make docs`.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypedDict, TypeVar, overload
from urllib.parse import urlsplit

from . import naming
from . import values as v
from .errors import PodplayError

T = TypeVar("T")

# Read from extra variables only, so that a site's own `repo` cannot leak in.
SHORT_FORMS = ("script", "script_args", "commit", "repo", "config", "pod", "detach")


class Setting(Generic[T]):
    def __init__(self, role: str, read: Callable[[Any], T], default: T, about: str, choices: tuple[str, ...] = ()):
        self.role, self.read, self.default, self.about, self.choices = role, read, default, about, choices

    def __set_name__(self, owner: type, name: str) -> None:
        self.attribute, self.name = name, name.rstrip("_")  # `with` is a Python keyword

    @overload
    def __get__(self, settings: None, owner: type) -> Setting[T]: ...
    @overload
    def __get__(self, settings: Settings, owner: type) -> T: ...
    def __get__(self, settings: Settings | None, owner: type) -> Setting[T] | T:
        if settings is None:
            return self
        value = settings.lookup(self.name)
        try:
            result = copy.copy(self.default) if value is None or value == "" else self.read(value)
            if self.choices and result is not None and result not in self.choices:
                raise ValueError(f"must be one of {', '.join(self.choices)}, not {value!r}")
        except ValueError as error:
            raise PodplayError(f"{settings.called(self.name)} {error}.") from None
        settings.__dict__[self.attribute] = result
        return result


def _maybe(role: str, read: Callable[[Any], T], about: str, choices: tuple[str, ...] = ()) -> Setting[T | None]:
    return Setting(role, read, None, about, choices)


class Settings:
    """The settings as one host sees them. Each is read when it is first used."""

    def __init__(self, lookup: Callable[[str], Any], flags: Mapping[str, str], flag_env: object) -> None:
        self.lookup = lookup
        self._flags, self._flag_env = flags, flag_env

    def job_env(self) -> dict[str, str]:
        """Returns podplay_env with --env added. An extra variable of that name would replace the inventory's value instead."""
        try:
            return {**self.env, **v.pairs(self._flag_env)}
        except ValueError:
            raise PodplayError("--env takes NAME=VALUE. For a value from your own environment, use --secret.") from None

    def span(self) -> tuple[float | None, float | None]:
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise PodplayError(
                f"{self.called('since')} has to be before {self.called('until')}. A date means its start."
            )
        return self.since, self.until

    def but(self, changes: Mapping[str, Any]) -> Settings:
        changed = copy.copy(self)
        changed.override(changes)
        return changed

    def override(self, changes: Mapping[str, Any]) -> None:
        self.__dict__.update(changes)

    def called(self, name: str) -> str:
        """Returns a setting's name for a message: its flag if that is how the user gave it."""
        return self._flags.get(name, f"podplay_{name}")

    # Which pod, and what its workers are like.
    pod = _maybe("plan", v.text, "The pod to use, when the inventory has several.")
    all_pods = Setting("plan", v.flag, False, "For `status`, `drain` and the chores: every pod of the inventory.")
    zone = _maybe("plan", v.exact, "The pod's zone. Several, with commas between, are tried in turn by `up`.")
    project = _maybe("plan", v.text, "The pod's Google Cloud project.")
    accelerator_type = _maybe("plan", v.exact, "The pod's type, such as v4-32, where the inventory does not say.")
    platform = Setting("plan", v.exact, "tpu", "What the workers compute on.", ("tpu", "gpu", "cpu"))
    root = Setting("plan", v.exact, "~/.podplay", "A worker's folder for code, environments and runs.")
    address = _maybe("plan", v.exact, "Where other workers reach this one. By default its internal or SSH address.")
    claim_dir = _maybe("plan", v.exact, "Where claims lie: /tmp/podplay-claims, or under the root on CPU workers.")
    devices = _maybe("plan", v.texts, "Patterns of the chips' device files. On TPUs: /dev/accel*, /dev/vfio/[0-9]*.")
    lock_file = Setting("plan", v.exact, "/tmp/libtpu_lockfile", "libtpu's lock file.")
    driver_logs = Setting("plan", v.exact, "/tmp/tpu_logs", "libtpu's log folder.")
    store = _maybe("plan", v.exact, "Where runs outlive the pod: gs://BUCKET/PREFIX, or a folder that all can see.")
    ssh_timeout = Setting("plan", v.seconds, 300.0, "How long a new cloud pod or a new key may take to let SSH in.")
    # What to run.
    script = _maybe("plan", v.text, "The Python script to run.")
    module = _maybe("plan", v.exact, "A module to run, as `python -m` does, in place of a script.")
    command = _maybe("plan", v.exact, "A program or shell line to run in place of a script.")
    script_args = Setting[list[str]]("plan", v.words, [], "The arguments: a list, or a string split as by a shell.")
    config = _maybe("plan", v.text, "A file in the pinned code, passed on as `--config FILE`.")
    project_dir = _maybe("plan", v.exact, "A folder of the repository in which to look for the script.")
    env = Setting[dict[str, str]]("plan", v.pairs, {}, "Variables for the job. They are kept in the run's record.")
    env_file = _maybe("plan", v.exact, "A file of NAME=VALUE lines on the controller. No value of it is recorded.")
    secret = Setting[list[str]](
        "plan", v.names, [], "Names of secrets to mask, from the controller's environment or the env file."
    )
    secrets = Setting[dict[str, str]]("plan", v.pairs, {}, "Secrets by name, for values from Ansible Vault.")
    expand = Setting("plan", v.flag, False, "Fill in $PODPLAY_NAME in the arguments and variables, on each worker.")
    replace = Setting("plan", v.flag, False, "Cancel one's own running job first.")
    force = Setting("plan", v.flag, False, "Also end what belongs to someone else.")
    dry_run = Setting("plan", v.flag, False, "Say what would be done, and do nothing.")
    json = Setting("plan", v.flag, False, "Print the result as JSON.")
    yes = Setting("plan", v.flag, False, "Take every question as answered with yes.")

    uv_version = Setting("uv", v.exact, "0.13.15", "The version of uv. Any other needs `podplay_uv_sha256`.")
    uv_sha256 = Setting[dict[str, str]]("uv", v.pairs, {}, "SHA-256 of uv's wheel by system, such as Linux-x86_64.")
    uv_mirror = _maybe("uv", v.exact, "A package index, or a folder on the controller, that has uv's wheels.")
    uv_path = _maybe("uv", v.exact, "A uv that the workers already have. Nothing is installed then.")

    repo = _maybe("checkout", v.exact, "A path or URL. By default the repository of the current folder.")
    commit = _maybe("checkout", v.exact, "A hash, tag or branch. By default the tree as you see it.")
    include = Setting[list[str]]("checkout", v.texts, [], "Ignored files, folders or patterns to send as well.")
    fetch = Setting("checkout", v.exact, "controller", "Where workers get pushed code.", ("controller", "origin"))

    python = _maybe("venv", v.exact, "The job's Python: a version, or a path on the workers.")
    requirements = _maybe("venv", v.text, "The project file that names the packages. By default the nearest one.")
    with_ = Setting[list[str]]("venv", v.texts, [], "More packages to install, beside the project's.")
    extra = Setting[list[str]]("venv", v.names, [], "The project's extras to install.")
    group = Setting[list[str]]("venv", v.names, [], "The project's dependency groups to install.")
    uv_args = Setting[list[str]]("venv", v.words, [], "More arguments for uv, when it resolves and when it installs.")
    uv_env = Setting[dict[str, str]]("venv", v.pairs, {}, "Variables for uv, such as UV_DEFAULT_INDEX. Not recorded.")
    post_install = Setting[list[str]]("venv", v.texts, [], "Shell lines to run once in each new environment.")

    detach = Setting("job", v.flag, False, "Return the run's id as soon as it has started.")
    cancel_on_abort = Setting("job", v.flag, False, "Cancel the run 10 s after the play that follows it is aborted.")
    queue = Setting("job", v.flag, False, "On a busy pod, wait in line for a turn.")
    priority = Setting("job", v.exact, "normal", "A waiting run's rank in the queue.", ("high", "normal", "low"))
    sweep = _maybe("job", v.text, "A file on the controller with one trial's arguments on each line.")
    grid = Setting[list[str]]("job", v.texts, [], "Items like lr=0.1,0.3. A sweep has a trial for each combination.")
    metric = Setting[list[str]](
        "job", v.names, [], "Metrics to follow, as NAME, NAME:min or NAME:max. By default loss."
    )
    stop_on_nan = Setting("job", v.flag, False, "End a run once one of its metrics is NaN or infinite.")
    sort = _maybe("job", v.text, "For `runs`: a metric, whose best values come first.")
    page = _maybe("job", v.exact, "For `report`: the HTML file to write. By default one in the logs folder.")
    tensorboard_port = Setting("job", v.count, 6006, "TensorBoard's port on the controller. 0 takes any that is free.")
    failed = Setting("job", v.flag, False, "For `rerun` of a sweep: only the trials that did not succeed.")
    restarts = Setting("job", v.count, 0, "How many times a run starts again after a crash, a hang or a passing fault.")
    restart_on = Setting("job", v.exact, "transient", "Which failures `restarts` covers.", ("transient", "any"))
    restart_window = Setting("job", v.seconds, 60.0, "Restarts end once four attempts in a row last less than this.")
    notify = _maybe("job", v.exact, "A URL that the pod posts to when a run ends. By default $PODPLAY_NOTIFY.")
    name = _maybe("job", naming.name, "A name for the run, which then does wherever its id does.")
    run = _maybe("job", v.text, "The id or name of the run to act on. By default the owner's latest.")
    rerun_args = _maybe("job", v.words, "For `rerun`: arguments in place of the earlier run's.")
    other_run = Setting[list[str]](
        "job", v.texts, [], "For `diff`, `metrics` and `tensorboard`: the runs to compare with."
    )
    runs_state = Setting[list[str]]("job", v.names, [], "For `runs`: only those in these states.")
    runs_owner = _maybe("job", v.text, "For `runs`: only this owner's.")
    runs_last = _maybe("job", v.count, "For `runs`: only so many of the latest.")
    all_projects = Setting("job", v.flag, False, "For `runs`: those of every project.")
    since = _maybe("job", v.moment, "For `runs` and `usage`: from this time on.")
    until = _maybe("job", v.moment, "For `runs` and `usage`: up to this time.")
    by = Setting[list[str]]("job", v.names, ["owner"], "For `usage`: owner, pod, project, outcome, label or label:KEY.")
    prices = _maybe("job", v.mapping, "For `usage`: the price of a chip-hour, by type or generation and then by tier.")
    audit = Setting("job", v.flag, False, "For `usage`: list who made, drained, cancelled and deleted what.")
    csv = Setting("job", v.flag, False, "Print the result as CSV.")
    output = Setting[list[str]]("job", v.texts, [], "Files or folders in the working folder to collect as well.")
    discard = Setting[list[str]]("job", v.texts, [], "Patterns of working files not to save when the pod is deleted.")
    no_compile_cache = Setting("job", v.flag, False, "Keep no cache of JAX's compiled programs on the workers.")
    compile_cache_size = Setting("job", v.count, 10_000, "The megabytes that a worker's compile cache may take.")
    logs_dir = Setting("job", v.exact, "podplay-logs", "Where logs land on the controller.")
    timeout = _maybe("job", v.seconds, "The longest that a run may last.")
    stall_timeout = _maybe("job", v.seconds, "End a run in which no worker has printed for this long.")
    hang_timeout = _maybe("job", v.seconds, "End a run whose programs have hung or diverged for this long.")
    step_program = _maybe("job", v.exact, "The name of the jitted function that counts as one training step.")
    debug_timeout = Setting("job", v.seconds, 600.0, "How long a task waits at a breakpoint for somebody to attach.")
    session_timeout = Setting(
        "job", v.seconds, 3600.0, "How long a session of `shell` or a notebook lasts with no input."
    )
    textfile_dir = _maybe("job", v.exact, "The workers' folder for node_exporter's textfile collector.")
    grace = _maybe("job", v.seconds, "Time from TERM to KILL after a cancel, timeout or shutdown. By default 30 s.")
    failure_grace = Setting("job", v.seconds, 5.0, "Time from a failure to KILL, unless something is being saved.")
    heartbeat_timeout = Setting("job", v.seconds, 60.0, "The silence after which a worker counts as lost.")
    reconnect_timeout = Setting("job", v.seconds, 300.0, "How long following keeps trying when no worker answers.")
    wait_timeout = _maybe("job", v.seconds, "How long `wait` and `drain` wait. The run goes on.")
    min_disk = Setting("job", v.count, 500, "The free megabytes that a worker needs for a start.")
    channel_port = Setting(
        "job", v.count, 0, "The port on which the workers reach each other. 0 takes any that is free."
    )
    coordinator = Setting("job", v.count, 0, "The worker with JAX's coordinator, where podplay supplies the peers.")
    coordinator_port = Setting("job", v.count, 0, "That coordinator's port. 0 takes any that is free.")
    worker = Setting("job", v.numbers, "all", "The workers to act on: 0, 1,4, 1-3 or all.")
    process = _maybe("job", v.numbers, "The JAX processes whose logs to show.")
    follow = Setting("job", v.flag, False, "Keep showing logs or curves until the run ends.")
    attempt = _maybe("job", v.count, "The attempt whose logs to show. By default the latest.")
    daemon = Setting("job", v.flag, False, "Show podplay's own log on the workers, in place of a run's.")
    tail = _maybe("job", v.count, "Show only so many last lines of each log.")
    all = Setting("job", v.flag, False, "Show the history of runs.")
    chips_per_process = _maybe("job", v.count, "Split each worker into processes of so many chips or GPUs.")
    independent = Setting("job", v.flag, False, "Make the processes separate jobs, which do not stop each other.")
    chips = _maybe("job", v.numbers, "The chips of a single-host TPU to use, such as 0,1.")
    framework = _maybe("job", v.exact, "By default told from the project's packages.", ("jax", "torch", "torch-xla"))
    gpus = _maybe("job", v.count, "The GPUs of each worker. By default nvidia-smi is asked.")
    image = _maybe("job", v.exact, "A container image to run in, in place of an environment.")
    engine = _maybe("job", v.words, "The container engine and its options. By default docker, else podman.")
    container_args = Setting[list[str]]("job", v.words, [], "More arguments for the engine's `run`, such as volumes.")
    profile = Setting("job", v.flag, False, "Let `profile` capture from this run.")
    seconds = Setting("job", v.seconds, 5.0, "How long `profile` captures. With 0 it only gathers traces.")
    view = Setting("job", v.flag, False, "Open the traces in XProf.")
    view_port = Setting("job", v.count, 8791, "XProf's port.")
    recover = _maybe("job", v.count, "How many times a preempted run is brought back.")
    unattended = Setting("job", v.flag, False, "With `recover` and a store: bring the run back with no controller.")
    unattended_for = Setting("job", v.seconds, 604800.0, "For how long an unattended run is brought back.")
    unattended_patience = Setting("job", v.seconds, 1800.0, "How long a new pod may take to resume an unattended run.")
    unattended_tick = Setting("job", v.exact, "scheduler", "What runs an unattended run's tick.", ("scheduler", "cron"))
    unattended_region = _maybe(
        "job", v.exact, "The region of an unattended run's schedule. By default the pod's, or else us-central1."
    )
    preemption_wait = Setting("job", v.seconds, 60.0, "How long the API is given to admit a preemption.")
    down_after = Setting("job", v.flag, False, "Delete the pod once the run's logs are collected.")

    argv = Setting[list[str]](
        "workers", v.texts, [], "For `exec` and `ssh`: one shell line, or a program and arguments."
    )
    paths = Setting[list[str]](
        "workers", v.texts, [], "For `cp`: sources, then the destination. `:` marks the workers'."
    )
    forward = Setting[list[str]](
        "workers", v.texts, [], "For `ssh` and `forward`: PORT, LOCAL:REMOTE or as for ssh -L."
    )
    ssh_config = Setting("workers", v.flag, False, "For `ssh`: print an SSH configuration, and do not log in.")
    collective = Setting("workers", v.flag, False, "For `doctor`: also run an all-reduce over the pod.")
    report = _maybe("workers", v.exact, "For `doctor`: a file for what it found, fit to attach to a bug report.")
    in_project = Setting("workers", v.flag, False, "For `exec` and `cp`: in the project's checkout and environment.")
    older_than = Setting("workers", v.seconds, 604800.0, "For `prune`: what counts as old.")
    reason = _maybe("workers", v.text, "For `drain`: why, as the pod's users will read it.")
    wait = Setting("workers", v.flag, False, "For `drain`: return only when nothing runs on the pod.")

    host = _maybe("host", v.flag, "Whether `up` and `setup` apply this role. By default on Cloud TPU workers only.")
    apt = Setting[list[str]]("host", v.names, [], "Debian packages to install.")
    mounts = Setting[list[dict[str, Any]]](
        "host", v.mappings, [], "Each has a `path`, and a `bucket`, `nfs` or `disk`."
    )
    policy = _maybe(
        "host", v.mapping, "Has `max_run_time`, `max_waiting`, `high_priority` and `notify`. Unset, it stays."
    )
    open_files = Setting("host", v.count, 1048576, "The limit on open files.")

    pod_state = Setting("pod", v.exact, "present", "Whether the pod should exist.", ("present", "absent"))
    topology = _maybe("pod", v.exact, "The chips' grid, such as 2x2x4.")
    slices = _maybe("pod", v.count, "The number of slices. More than one makes a queued resource.")
    spot = Setting("pod", v.flag, False, "Use spot capacity.")
    reserved = Setting("pod", v.flag, False, "Use reserved capacity.")
    reservation = _maybe("pod", v.exact, "Use this reservation.")
    flex_start = Setting("pod", v.flag, False, "Wait in line for capacity that lasts a set time, on Compute Engine.")
    max_run_duration = _maybe("pod", v.seconds, "How long the pod may last, on Compute Engine.")
    queued = _maybe("pod", v.flag, "Ask through a queued resource, which waits for capacity.")
    runtime_version = _maybe("pod", v.exact, "The workers' image. By default the one for the generation.")
    network = _maybe("pod", v.exact, "The VPC network.")
    subnetwork = _maybe("pod", v.exact, "The subnetwork.")
    internal_ips = _maybe("pod", v.flag, "Give the workers no external addresses.")
    service_account = _maybe("pod", v.exact, "The workers' service account.")
    label = Setting[dict[str, str]](
        "pod", v.pairs, {}, "Labels for the pod, beside podplay-owner, and for a run in `usage`."
    )
    network_tag = _maybe("pod", v.names, "Network tags, by which firewall rules choose the workers.")
    metadata = _maybe("pod", v.pairs, "Metadata for the workers. It is not a place for secrets.")
    scope = _maybe("pod", v.names, "The access scopes of the workers' service account. By default cloud-platform.")
    os_login = _maybe("pod", v.flag, "Whether SSH access goes by OS Login. By default as the project has it.")
    shielded_vm = _maybe("pod", v.flag, "Make the workers Shielded VMs, with Secure Boot.")
    encryption_key = _maybe("pod", v.exact, "The Cloud KMS key that encrypts the workers' boot disks.")
    data_disk = _maybe("pod", v.names, "Disks to attach, as NAME or NAME:ro.")
    startup_script = _maybe("pod", v.exact, "A file on the controller that each worker runs when it boots.")
    up_timeout = _maybe("pod", v.seconds, "How long to wait for a pod. By default there is no limit.")
    down_when_idle = _maybe("pod", v.seconds, "Have the pod delete itself once it has been idle for this long.")
    idle = _maybe("pod", v.seconds, "For `down`: only if the pod has been idle for this long.")
    dead = Setting("pod", v.flag, False, "For `down`: delete every dead pod and queued resource.")


def table() -> list[Setting[Any]]:
    return [value for value in vars(Settings).values() if isinstance(value, Setting)]


def of_roles(*roles: str) -> tuple[str, ...]:
    return tuple(setting.attribute for setting in table() if setting.role in roles)


class Options(TypedDict):
    accelerator_type: str | None
    # The cloud.
    api: str | None
    projects: list[str] | None
    zones: list[str] | None
    pods: list[str] | None
    states: list[str] | None
    labels: dict[str, str] | None
    connect_with: str | None
    api_endpoint: str | None
    api_timeout: float | None
    # Kubernetes.
    context: str | None
    namespace: str | None
    kubeconfig: str | None
    machine: str | None
    nodes: int | None
    topology: str | None
    gpus: int | None
    gpu_type: str | None
    base_image: str | None
    tcpx_plugin_image: str | None
    tcpx_daemon_image: str | None
    git_secret: str | None
    local_queue: str | None
    priority_classes: dict[str, str] | None
    pod_patch: dict[str, Any] | None


# The URL that notices are posted to. It is a secret, so no message may quote it.


def notify_url(settings: Settings) -> str | None:
    from_environment = settings.notify in (None, "$PODPLAY_NOTIFY")
    given = os.environ.get("PODPLAY_NOTIFY", "") if from_environment else settings.notify or ""
    return sound_url(given, settings.called("notify") if settings.notify else "PODPLAY_NOTIFY")


def sound_url(given: str, called: str) -> str | None:
    url = given.strip()
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1
    except ValueError:
        sound = False
    if url and not sound:
        raise PodplayError(f"{called} must be a URL that begins with https:// or http://, and has no spaces.")
    return url or None
