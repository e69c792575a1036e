"""The lines of JSON that reach a supervisor, and what the bootstrap in a job's interpreter is told in _PODPLAY_BOOT."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from .flight import Hang, Sighting
from .record import Reported, Stop

if TYPE_CHECKING:
    from typing import NotRequired

    from .requests import Join


class PeerMessage(TypedDict, total=False):
    """A message among a run's supervisors, with one key at a time."""

    stop: Stop
    beat: float  # how long ago its tasks last printed
    held: bool  # a task of its is at a breakpoint; from worker 0: any task is
    saving: bool  # something is still being saved on it as the run stops; from worker 0: on any worker
    seen: Sighting  # to worker 0
    hung: Hang  # from worker 0: this independent task is to be ended
    nan: str  # a sentence about a metric that is no longer finite
    done: bool  # its tasks have ended
    deaf: bool  # nobody listens for TERM in the tasks that it has left; from worker 0: nor in any other
    end: bool  # from worker 0: all have


class Saving(TypedDict):
    """An interpreter's answer to whether it has a save under way."""

    pid: int
    place: str | None
    catches_term: bool


class Remark(TypedDict):
    """A remark that a child process lacks JAX's peers."""

    words: str
    holds: str  # "always", "no_longer", or "unless_joined" by another process of the task


class Report(Reported, total=False):
    """A message from the bootstrap in one of a task's interpreters."""

    task: int
    interpreter: int  # the pid of one that has just started
    deaf: bool  # asked after TERM: JAX has caught it, and nobody listens
    saving: Saving
    remark: Remark
    paused: str | None  # where it has stopped at a breakpoint, or None as it goes on
    failure: str  # how the task has failed
    how: str  # in place of `failure`, where a shell line or a launcher may still go on


class Control(Report, total=False):
    """A message on the control FIFO: a bootstrap's report, or a controller's stop."""

    stop: Stop


class Reading(TypedDict):
    """What the text of a shell line says about a failure in it."""

    plain: bool  # each of its commands fails the line
    forgives: bool  # its last Python may be expected to fail
    pipefail: bool


class ShellLine(Reading):
    failure_grace: float  # for a Python that has failed to leave
    grace: float  # for one that is still saving


class Child(TypedDict):
    """What a process that the task has started is told of itself."""

    depth: int
    # A "program" may join JAX's peers unasked, a "helper" only if it asks, and a "worker" of multiprocessing never. A
    # helper is one that runs in the background of a parent that has imported JAX.
    role: str


class BootConfig(TypedDict):
    task: int
    control: str  # the FIFO to report to
    stack_signal: int
    line: ShellLine | None
    needs_chips: bool
    debug_timeout: NotRequired[float]  # how long a breakpoint waits for somebody to attach
    flight: NotRequired[str]  # the flight recorder's file
    step_program: NotRequired[str | None]  # the program that counts as a step, if the user has named it
    profile: NotRequired[bool]
    compile_cache: NotRequired[int]  # megabytes
    join: NotRequired[Join]
    torch: NotRequired[str]


class ChildConfig(BootConfig):
    child: Child
