"""What a worker uses at one moment, for `top` and the textfile. None is unknown."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from .record import Record

METRICS_VARIABLE = "TPU_RUNTIME_METRICS_PORTS"
METRICS_PORTS = range(8431, 8439)  # libtpu's, one for each chip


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


class Watch(TypedDict):
    run: str
    attempt: int
    every: float | None  # None: only once


class Watched(TypedDict):
    record: Record | None
    sample: Sample | None


def blank_sample(worker: int, state: str) -> Sample:
    return {
        "worker": worker,
        "state": state,
        "doing": None,
        "steps": None,
        "steps_per_second": None,
        "output_age": None,
        "cpu_percent": None,
        "memory_used": None,
        "memory_total": None,
        "chip_memory": [],
        "duty_cycle": [],
    }
