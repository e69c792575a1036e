"""A launch as data, which lets a pod start runs with no controller, and the messages of the daemons that do so."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from .requests import OfRun

if TYPE_CHECKING:
    from .answers import PreflightResult
    from .job import Earlier, Entry, Job, Secrets, Trial
    from .record import Stop
    from .requests import AgentConfig, Preflight, Task


class Endpoint(TypedDict):
    """Where a daemon listens, and the token that it demands."""

    address: str
    port: int
    token: str


class ReceivePack(TypedDict):
    sha256: str
    size: int
    source: Endpoint | None  # a worker that has the pack. None: it is uploaded
    port: int  # for this worker's daemon; 0 is any


class OpenDaemon(TypedDict):
    port: int  # 0 is any
    preflight: Preflight | None


class Opened(TypedDict):
    endpoint: Endpoint
    starts_at_boot: bool
    pod_notifies: bool  # its policy has a URL
    preflight: PreflightResult | None


class Variant(TypedDict):
    """How one trial of a sweep differs from the job."""

    run: str
    entry: Entry
    trial: Trial


class LaunchOptions(TypedDict):
    min_disk: int
    coordinator: int
    coordinator_port: int
    timeout: float  # for a worker that does not answer
    restart_window: float


class WorkerSpec(TypedDict):
    """One worker's part of a launch. Its last three keys are never written to the worker's disk."""

    worker: int
    daemons: list[Endpoint]  # by worker
    tasks: list[Task]
    options: LaunchOptions
    secrets: Secrets
    uv_env: dict[str, str]
    notify: str | None


class SubmitRequest(TypedDict):
    job: Job
    trials: list[Variant]  # empty unless it is a sweep
    spec: WorkerSpec
    claimed: bool  # the first run takes over this launch's claim. All others are queued


class Prepare(TypedDict):
    run: str
    task: int | None  # the only one that a trial gets
    coordinator: tuple[str, int] | None  # the address that JAX's coordinator binds, and its port


class Go(TypedDict):
    run: str
    attempt: int
    linked: bool  # whether every supervisor has its connection to worker 0's


class Submit(TypedDict):
    request: SubmitRequest
    needs_channel: bool  # the daemons have to reach each other
    resumable: bool  # after a reboot it comes back from the store, and not from the worker's disk
    prepare: Prepare | None  # saves a launch a round trip


class Confirm(TypedDict):
    go: Go | None  # saves a launch a round trip
    down_after: float | None  # the pod deletes itself once it has been idle for so long
    at_boot: bool  # have the daemon started at every boot


class SavedSubmission(SubmitRequest):
    """daemon/submissions/RUN.ATTEMPT.json."""

    protocol: int
    config: AgentConfig
    resumable: bool
    had_secrets: bool
    had_url: bool
    had_pod_url: bool  # that of the pod's policy
    submitted: float
    boot: str  # the kernel's id for the boot in which it was submitted
    devices: int  # how many device files the worker had
    number: int  # of its first run in the queue


class Restart(TypedDict):
    """How the next attempt's job differs."""

    attempt: int
    restarted: int
    created: float
    earlier: list[Earlier]


class Begin(OfRun):
    restart: Restart


class AwaitEnd(OfRun):
    attempt: int | None  # None: the latest


class Attach(OfRun):
    worker: int


class TrialVerdict(TypedDict):
    """How a trial has ended, as the keys of its status say. Every daemon keeps it, since any may send the notice."""

    state: str
    cause: object
    ended: float | None


class Close(OfRun, total=False):
    """Tells a worker that it has no more part in a run."""

    stop: Stop  # for an attempt that has not ended
    why: str  # no restart follows an attempt that has
    given_to: int  # the worker that runs this trial alone
    verdict: TrialVerdict


class Outcome(TypedDict):
    """What worker 0 knows of the runs of one submission that another worker still holds."""

    has_turn: bool
    closed: list[Close]


class OwesNotice(TypedDict):
    sent: bool  # the caller has just sent it
