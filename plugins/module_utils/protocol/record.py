"""record.json: how one attempt at a run went on one worker. Those that earlier releases wrote still open."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired

    from .flight import Hang, Sighting, Stance
    from .metrics import Metric
    from .states import RunState, StopKind

Container = tuple[list[str], str]  # its engine's command, and its name
Pause = tuple[float, float]  # from, and until


# How far a run has come, and where its time went. None is unknown, and times are Unix times.


class Tally(TypedDict):
    """One task's time, in seconds from its start."""

    begun: float  # until its first step
    early: dict[str, float]  # the shares of that which were something other than starting
    known: float  # until the end of its last step, and of what is known to have followed that
    late: dict[str, float]  # the shares between the two which were no steps
    trailing: NotRequired[float]  # the time in saves and compiles since its last step
    hanging: NotRequired[float]  # the length of a hang that has not ended


class Advance(TypedDict):
    """How far one worker has come. Its last record keeps it, and a reply adds it to any other."""

    seen: float  # now, by the worker's clock, or the last sign of an attempt that is over
    step_program: NotRequired[str | None]
    steps: int | None
    steps_per_second: float | None  # since the first step
    last_output: float | None
    tallies: list[Tally]  # of the tasks with JAX
    problem: str | None  # why its textfile is not written, or its steps are not counted


class WorkerProgress(TypedDict):
    worker: int
    steps: int | None
    steps_per_second: float | None
    last_output: float | None


class Progress(TypedDict):
    step_program: str | None  # whose dispatches are counted
    steps: int | None  # of the worker that is furthest behind
    steps_per_second: float | None  # of the slowest
    last_output: float | None  # of any
    workers: list[WorkerProgress]
    warnings: list[str]


class Spent(TypedDict):
    """The time that a run has spent, over all its attempts so far."""

    seconds: float
    shares: dict[str, float]  # in seconds, which add up
    chip_hours: float | None
    until: float
    whole: bool  # whether `until` is the attempt's end, and not only the last that was heard of it


class Stop(TypedDict):
    """Why a run is stopped. A supervisor fills in `worker` and `time` where a controller has left them out."""

    kind: StopKind
    grace: NotRequired[float | None]  # None: the run's own, which the agent puts in. Absent: there was no time for any
    worker: NotRequired[int | None]
    time: NotRequired[float]
    task: NotRequired[int]  # that failed
    limit: NotRequired[float | None]  # the time that ran out
    hang: NotRequired[Hang]
    by: NotRequired[str]  # who cancelled
    why: NotRequired[str]  # its turn was refused


class Error(TypedDict):
    """What ended a task's Python, as its bootstrap tells it."""

    code: int
    text: str
    type: NotRequired[str]
    frames: NotRequired[str]
    origin: NotRequired[str]  # the exception that the chain of causes began with
    cut: NotRequired[list[str]]  # the keys whose texts lost their ends


class Reported(TypedDict, total=False):
    """What is known of a task from inside its interpreters."""

    process: int  # JAX's index
    peer: int | None  # its number at JAX's coordinator
    backend: str
    profiling: bool
    error: Error
    passed_over: str  # a failure after which a shell line or a launcher went on
    without_peers: str  # says which child process lacked JAX's peers, and why
    killed_at_work: str  # where a failed Python of a shell line was when its grace ran out


class Outcome(Reported, total=False):
    failure: str  # how it first showed
    failed_at: float
    after_stop: bool  # it had been told to stop by then


class TaskRecord(Outcome):
    task: int
    log: str
    exit_code: int | None  # negative for a signal
    pid: NotRequired[int]
    failed_offset: NotRequired[int]  # into the log
    stack_offset: NotRequired[int]
    out_of_memory: NotRequired[bool]
    log_bytes_lost: NotRequired[int]
    paused: NotRequired[str]  # where, while it is at a breakpoint
    paused_at: NotRequired[float]
    pauses: NotRequired[list[Pause]]  # those that are over
    hang: NotRequired[Hang]  # for which an independent task was ended
    stance: NotRequired[Stance]  # as the run was stopped
    # A reply adds these from the log of a run that ended badly.
    excerpt: NotRequired[str]
    stack: NotRequired[str]
    where: NotRequired[str | None]  # the user's line in that stack
    flight: NotRequired[Sighting]  # and this from its flight recorder


class Undelivered(TypedDict):
    """A notice that its receiver did not take."""

    event: str
    time: float
    why: str


class Record(TypedDict):
    worker: int
    state: RunState
    stop: Stop | None  # the first reason
    tasks: list[TaskRecord]
    # A worker always writes these five. A record that is made up from a Kubernetes pod lacks them.
    format: NotRequired[int]
    run: NotRequired[str]
    attempt: NotRequired[int]
    created: NotRequired[float]
    boot: NotRequired[str]  # the kernel's id for it
    containers: NotRequired[list[Container]]
    daemon_pid: NotRequired[int]
    guard_pid: NotRequired[int]
    supervisor_pid: NotRequired[int]
    started: NotRequired[float]
    linked: NotRequired[bool]  # whether the supervisors had their channel
    shutdown: NotRequired[int | None]  # the worker that was shut down, even if another reason came first
    ended: NotRequired[float]
    turn: NotRequired[float]  # when its turn came, if it was the pod that started it
    restarted: NotRequired[bool]  # another attempt follows
    not_restarted: NotRequired[str]  # why none does
    place: NotRequired[int]  # in the queue
    waiting_for: NotRequired[str]  # a sentence
    capped: NotRequired[bool]  # its time limit is that of the pod's policy
    given_to: NotRequired[int]  # the worker that runs this trial alone
    slot: NotRequired[tuple[int, int]]  # on worker 0: that worker, and the task that the trial gets there
    alone: NotRequired[bool]  # on that worker
    hang: NotRequired[Hang | None]  # on worker 0, while there is one. It stays if the run is stopped meanwhile
    hung: NotRequired[float]  # seconds, in all hangs
    killed_at_work: NotRequired[list[str]]  # what was still saving when the grace ran out
    metrics: NotRequired[dict[str, Metric]]
    other_metrics: NotRequired[list[str]]  # names that it has seen, while it lacks one that was asked for
    nan: NotRequired[str]  # a sentence about the first metric that was not finite, on any worker
    advance: NotRequired[Advance]
    frozen: NotRequired[bool]  # a reply adds it while the supervisor is stopped
