"""job.json: all that a run is made from, and no secret."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict, cast

if TYPE_CHECKING:
    from typing import NotRequired

    from .metrics import Metric
    from .record import Spent
    from .wire import Json


class Commit(TypedDict):
    commit: str


class Tag(TypedDict):
    name: str
    distance: int  # the commits since


class Code(Commit):
    project: str
    origin: str | None
    base: str | None  # HEAD, which is `commit` too unless the tree had edits
    object: str  # the commit itself, as Latin-1
    commit_tree: str
    tree: str  # what the job sees, in which submodules and LFS files are ordinary files
    tag: NotRequired[Tag]  # the nearest


class Named(TypedDict):
    name: str


class Entry(Named):
    kind: str | None  # script, module, command or builtin; None when there is nothing to run
    script: str | None
    folder: str
    argv: list[str]
    args: NotRequired[list[str]]  # the user's own part of it
    torchrun: NotRequired[bool]  # its shell line starts torchrun


class Packages(TypedDict):
    kind: str  # lock, pylock, inline or resolve
    folder: str
    sources: list[str]
    lines: str
    python: str | None
    extras: list[str]
    groups: list[str]
    uv_args: list[str]
    post_install: list[str]
    omit: list[str]
    framework: str
    name: str  # of the environment's folder
    inputs: str  # a digest of all that shapes it
    declared_in: NotRequired[list[str]]  # files, from the repository's root
    added: NotRequired[list[str]]  # by --with


class Resolved(TypedDict):
    python: str
    pylock: str | None  # beside a project's own lock, only what --with adds


class Resolution(Resolved):
    format: int
    id: str


class UvTool(TypedDict):
    version: str
    path: str | None


class Image(TypedDict):
    ref: str
    args: list[str]
    # These are known once it has been pulled.
    id: NotRequired[str]
    digest: NotRequired[str | None]
    pythonpath: NotRequired[str | None]


class Split(TypedDict):
    chips_per_process: int | None
    independent: bool
    chips: list[int] | None


class Limits(TypedDict):
    timeout: float | None
    stall_timeout: float | None
    grace: float
    failure_grace: float
    heartbeat_timeout: float
    independent: bool
    hang_timeout: NotRequired[float | None]
    debug_timeout: NotRequired[float]


class ApiOptions(TypedDict):
    api_endpoint: str | None
    api_timeout: float


class CloudRef(TypedDict):
    """What tells one incarnation of a cloud pod from the next."""

    project: str
    zone: str
    nodes: dict[str, str]  # name -> id
    options: ApiOptions


class PodFacts(TypedDict):
    """What an account needs to know of a pod, which may be gone by then."""

    accelerator_type: str | None
    tier: str | None
    chips: int | None
    labels: dict[str, str]
    created: float | None


def _is_labels(labels: object) -> bool:
    return isinstance(labels, dict) and all(isinstance(each, str) for each in labels.values())


POD_FACTS_SHAPE = {
    "accelerator_type": (str, None),
    "tier": (str, None),
    "chips": (int, None),
    "labels": _is_labels,
    "created": (int, float, None),
}


class Trial(TypedDict):
    """A run's part in a sweep."""

    sweep: str  # the sweep's id, with which those of its runs begin
    number: int  # from 1
    count: int
    shares: bool  # it gets one of the pod's tasks, and not all


class Earlier(TypedDict):
    """An attempt that another has followed."""

    attempt: int
    kind: str
    worker: int | None
    summary: str
    lasted: float  # as far as it counts against the run's timeout
    created: float
    restarted: bool  # by the pod, in place. Otherwise it was recovered
    time: Spent | None  # with that of the attempts before it
    metrics: NotRequired[dict[str, Metric]]  # likewise


class Identity(TypedDict):
    """The keys that are new in every run, even a repeated run."""

    run: str
    attempt: int
    owner: str
    created: float
    pod: str
    platform: str
    worker_count: int
    uv: UvTool
    name: str | None
    recover: int | None
    cloud: CloudRef | None
    queue: bool
    priority: str  # high, normal or low
    trial: NotRequired[Trial]
    restarts: int  # how many it may have
    restart_on: str  # transient or any
    restarted: int  # how many of its attempts were restarts, and not recoveries
    earlier: list[Earlier]
    notify: bool
    store: str | None
    checkpoints: NotRequired[str | None]  # the store or root with PODPLAY_CHECKPOINTS. "." is the worker's own root
    down_after: bool  # the pod sees to it by itself
    unattended: bool
    textfile_dir: str | None
    chips_per_worker: int | None
    pod_facts: PodFacts | None
    labels: dict[str, str]  # the run's own, which count before its pod's


class Work(TypedDict):
    """The keys that are the same wherever and whenever the job runs."""

    format: int
    code: Code
    entry: Entry
    packages: Packages
    resolution: str | None
    image: Image | None
    framework: str
    profile: bool
    env: dict[str, str]
    secrets: list[str]
    masked: NotRequired[list[str]]  # the secrets that are masked whatever they look like
    withheld: list[str]  # the markers that stand for texts from a vault
    expand: bool
    output: list[str]  # paths in the working folder that are collected too
    discard: list[str]  # patterns of working files that are not saved before the pod is deleted
    step_program: str | None
    metrics: dict[str, str]  # min or max for each that was named. A sweep is ranked by the first
    stop_on_nan: bool
    compile_cache: int  # its size in megabytes; 0 is none
    split: Split
    limits: Limits


class Job(Work, Identity):
    pass


def upgrade_job(job: Job | Json) -> Job:
    """Returns a job with the keys that the release which wrote it did not have, set to what that release did."""
    defaults: Json = {
        **dict.fromkeys(("name", "store", "textfile_dir", "chips_per_worker", "step_program", "pod_facts"), None),
        **dict.fromkeys(("queue", "notify", "down_after", "unattended", "expand", "stop_on_nan"), False),
        **dict.fromkeys(("restarts", "restarted", "compile_cache"), 0),
        **{key: [] for key in ("earlier", "withheld", "output", "discard")},
        "restart_on": "transient",
        "priority": "normal",
        "labels": {},
        "metrics": {},
    }
    return cast(Job, {**defaults, **job})


class Secrets(TypedDict):
    """What travels beside a job, and is written nowhere."""

    env: dict[str, str]
    texts: dict[str, str]  # by their markers
    masks: list[str]
