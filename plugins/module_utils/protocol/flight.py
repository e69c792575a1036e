"""What the flight recorder knows of a task, and what the supervisors make of it.

A *shared* program is one that spans all of a job's processes and in which they exchange data. Every process has to run
the same ones in the same order, so they are numbered, from 1. Any other program is a process's own affair.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired


class Memory(TypedDict):
    """Of one device, in bytes."""

    used: int | None
    peak: int | None
    limit: int | None


class Progress(TypedDict):
    """How far a task has come. Times are dates by the worker's clock."""

    ready: float  # when JAX had opened its backend
    first: float | None  # when it began to compile or dispatch
    seen: float  # when this was written, which is about ten times a second while the process can run Python
    programs: int  # dispatched, of any kind
    step: str | None  # the program that the script dispatches most
    steps: int  # how often it has
    first_step: float | None
    last_step: float | None
    doing: str | None  # compiling, saving, paused, or ended once the script is over
    compiling: float  # seconds in all, as are the next three
    compiling_before_steps: float  # the part of them before `first_step`
    saving: float
    waited_since_step: float  # the part of compiling and saving that came after `last_step`
    memory: list[Memory] | None  # None where the backend has no statistics
    blind: bool  # the hook is lost, so programs and steps are no longer counted


class Sighting(TypedDict):
    """A task at one moment, as far as comparing it with the others needs."""

    task: int
    processes: int  # in its job
    count: int  # of the shared programs that it has dispatched
    runs: list[tuple[int, str]]  # the latest of them: the number at which each run of one name begins
    entering: str | None  # the shared program whose dispatch has not returned, and is not yet counted
    active: float  # changes whenever it dispatches or compiles anything
    steps: int
    doing: str | None  # compiling, saving or ended
    waiting: bool  # it is inside JAX
    where: str | None  # as "`next_batch` (data.py:88)"
    watched: float  # seconds in which it was neither compiling nor saving
    outside: float  # those of them that it spent outside JAX
    haunt: str | None  # where it has lately spent most of those
    watched_ages: float  # the same two sums, with each moment weighted by the time since its last shared program
    outside_ages: float
    blind: bool


class Hang(TypedDict):
    kind: str  # stopped, diverged, waiting (all of them) or straggler
    worker: int | None  # None if no worker stands out
    task: int | None
    summary: str
    since: NotRequired[float]  # a date, which stays the same while it is the same hang
