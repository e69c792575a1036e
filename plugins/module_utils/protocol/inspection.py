"""The requests and answers of `stacks`, `debug`, `top` and `doctor --report`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

from .answers import Examined
from .requests import Examine, OfAttempt

if TYPE_CHECKING:
    from typing import NotRequired

    from .record import Record


class Frame(TypedDict):
    file: str
    line: int | None
    function: str


class Thread(TypedDict):
    name: str | None
    main: bool
    frames: list[Frame]  # the innermost last


class Python(TypedDict):
    """One interpreter of a task."""

    pid: int  # as it sees it, so in a container the container's
    threads: list[Thread]  # the main one first
    holds_gil: bool  # native code kept every other thread from running
    problem: str | None  # why there are no threads


class TaskStacks(TypedDict):
    task: int
    log: str
    paused: bool  # at a breakpoint
    pythons: list[Python]
    problem: str | None  # why there are none


class Pause(TypedDict):
    task: int
    log: str
    place: str  # train.py:12 in step
    socket: str  # its name


class Paused(OfAttempt):
    attending: bool  # from now on, and while this connection lasts, the worker's paused tasks wait without a limit


class Typed(TypedDict, total=False):
    """What the person at the debugger or at a session's prompt did."""

    line: str
    query: Literal["complete", "inspect"]  # about the line, which is then not run
    end: bool  # of the input
    surely: bool  # the end is also that of a session that this prompt has only attached to
    interrupt: bool


class Debug(OfAttempt):
    attach: NotRequired[Pause]
    polite: NotRequired[bool]  # it does not take the place of somebody who is attached
    typed: NotRequired[Typed]


class Said(TypedDict, total=False):
    """What the debugger does."""

    text: str
    prompt: str
    resumed: bool  # whether the debugger has breakpoints of its own left
    over: str  # left, taken, or closed if the process has ended


class Evaluate(OfAttempt):
    pauses: list[Pause]
    line: str
    together: bool  # every task of the run evaluates it, so it may run a program that spans them


class Release(OfAttempt):
    sockets: list[str]


# What a worker uses at one moment, for `top` and the textfile. None is unknown.


class ChipMemory(TypedDict):
    device: int
    used: int
    total: int | None


class DutyCycle(TypedDict):
    device: int
    percent: float


class Sample(TypedDict):
    """One worker, as `top --json` prints it."""

    worker: int
    state: str
    doing: str | None  # compiling, saving, paused or frozen
    steps: int | None
    steps_per_second: float | None
    output_age: float | None
    cpu_percent: float | None
    memory_used: int | None
    memory_total: int | None
    chip_memory: list[ChipMemory]
    duty_cycle: list[DutyCycle]


class TakeSamples(TypedDict):
    run: str
    attempt: int
    every: float | None  # None: only once


class SamplePart(TypedDict):
    record: Record | None
    sample: Sample | None


# What a worker tells for `doctor --report`. None of it names a person, a project or an address.


class Metadata(TypedDict):
    attributes: list[str]  # those of Google's that are set
    accelerator_type: str | None
    worker_number: str | None
    endpoints: int
    endpoint_form: str  # with x for each word and N for each number
    own_endpoint: int | None
    tpu_env: dict[str, str]


class SystemInfo(TypedDict):
    system: str
    kernel: str
    machine: str
    libc: str
    systemd: bool
    huge_pages: str
    programs: list[str]
    device_files: list[str]
    pci_devices: list[str]  # Google's, as DEVICE:SUBSYSTEM
    metadata: Metadata | None  # None: there is no such server


class ExamineClosely(Examine):
    closely: bool


class CloselyExamined(Examined):
    system_info: SystemInfo
