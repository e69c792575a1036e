"""What the flight recorder knows of a task, and what the supervisors make of it.

A *shared* program is one that spans all of a job's processes and in which they exchange data. Every process has to run
the same ones in the same order, so they are numbered, from 1. Any other program is a process's own affair.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired

HangKind = Literal["stopped", "diverged", "waiting", "straggler"]  # waiting: all of the tasks are


class Memory(TypedDict):
    """One device's memory, in bytes."""

    used: int | None
    limit: int | None


class Progress(TypedDict):
    """How far a task has come. Times are dates by the worker's clock."""

    ready: float  # when JAX had opened its backend
    first: float | None  # when it began to compile or dispatch
    seen: float  # when this was written, which is about four times a second while the process can run Python
    programs: int  # dispatched, of any kind
    step: str | None  # the program that counts as a step
    steps: int  # how often it has been dispatched
    instead: list[str]  # the programs that run in a loop, while the one that the user has named has not run
    first_step: float | None
    last_step: float | None
    first_loop: float | None  # the same two dates, over all the programs that have run in a loop
    last_loop: float | None
    doing: str | None  # compiling, saving, paused, exiting or ended
    compiling: float  # seconds in all, as are the next three
    compiling_before_steps: float  # the part of them before `first_loop`
    saving: float
    waited_since_step: float  # the part of compiling and saving that came after `last_loop`
    memory: list[Memory] | None  # None where the backend has no statistics
    blind: bool  # the hook is lost, so programs and steps are no longer counted


class Call(TypedDict):
    """A dispatch of a shared program."""

    name: str
    label: str  # what the user has called, which for one of JAX's own programs is a function like sync_global_devices
    line: str  # as "train.py:41", or empty
    digest: int  # of the shapes of the arguments that span processes, or 0 if they are unknown
    shapes: str  # the last of those, as "float32[8,64] int32[8]"


class Load(TypedDict):
    """What a task and its children have used of late, while it made no progress."""

    cpu: float  # in cores
    read: float  # bytes a second
    written: float  # bytes a second, without its log
    duty: float | None  # the share of the time that its devices were busy, if that is known


class Stance(TypedDict):
    """Where a task stands."""

    doing: str | None  # compiling, saving, exiting (its exit hooks run) or ended
    waiting: bool  # it is held inside JAX
    where: str | None  # as "`next_batch` (data.py:88)"
    threads: list[str]  # where its other threads are in the user's code, once it stands still
    load: Load | None  # None until it has stood still for a moment, and where there is no /proc


class Sighting(Stance):
    """A task at one moment, as far as comparing it with the others needs."""

    task: int
    processes: int  # in its job
    round: int  # counts the Pythons of a shell line that have joined their peers
    count: int  # of the shared programs that it has dispatched
    calls: list[Call]
    runs: list[
        tuple[int, int]
    ]  # the latest shared programs: where each run of one call begins, and its index in `calls`
    firsts: list[tuple[int, int]]  # in the same way, those that it ran for the first time
    firsts_since: int  # the number from which `firsts` is complete
    entering: str | None  # the shared program whose dispatch has not returned, and is not yet counted
    active: float  # when it last made progress
    stirred: float  # when it last compiled, did arithmetic outside its programs, or came to a new line
    steps: int
    watched: float  # seconds in which it was neither compiling nor saving
    outside: float  # those of them that it spent outside JAX
    haunt: str | None  # where it has lately spent most of those
    watched_ages: float  # the same two sums, with each moment weighted by the time since its last shared program
    outside_ages: float
    blind: bool


class Hang(TypedDict):
    kind: HangKind
    worker: int | None  # None if no worker stands out
    task: int | None
    summary: str
    spoils: NotRequired[bool]  # the results are wrong, even if every process ends with 0
    since: NotRequired[float]  # a date, which stays the same while it is the same hang
