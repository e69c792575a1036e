"""The chips' memory and duty cycle, read from outside the job. What cannot be read is left out."""

from __future__ import annotations

import contextlib
import math
import struct
import subprocess
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from . import grpc_calls, protobuf

if TYPE_CHECKING:
    from ..protocol.inspection import ChipMemory, DutyCycle

METRICS_VARIABLE = "TPU_RUNTIME_METRICS_PORTS"
METRICS_PORTS = range(8431, 8439)  # libtpu's, one for each chip
_METHOD = "/tpu.monitoring.runtime.RuntimeMetricService/GetRuntimeMetric"
_METRICS = ("hbm.memory.usage.bytes", "hbm.memory.total.bytes", "tensorcore.dutycycle.percent")
_NVIDIA_SMI = (
    "nvidia-smi",
    "--query-gpu=index,utilization.gpu,memory.used,memory.total",
    "--format=csv,noheader,nounits",
)
_TIMEOUT = 3.0


class ChipUse(NamedTuple):
    memory: list[ChipMemory]
    duty: list[DutyCycle]


def _joined(used: dict[int, float], total: dict[int, float], duty: dict[int, float]) -> ChipUse:
    return ChipUse(
        [{"device": n, "used": int(used[n]), "total": int(total.get(n, 0)) or None} for n in sorted(used)],
        [{"device": n, "percent": duty[n]} for n in sorted(duty)],
    )


def _below(message: bytes, *path: int) -> list[bytes]:
    found = [message]
    for number in path:
        found = [value for each in found for value in protobuf.fields(each, number)]
    return found


def _gauges(response: bytes) -> dict[int, float]:
    """Returns the values of a response's gauges, by device."""
    found = {}
    for metric in _below(response, 1, 3):  # metric.metrics
        devices = _below(metric, 1, 2, 3)  # attribute.value.int_attr
        values = [struct.unpack("<d", each)[0] for each in _below(metric, 3, 1)]  # gauge.as_double
        values += [struct.unpack("<q", each)[0] for each in _below(metric, 3, 2)]  # gauge.as_int
        if devices and values and 0 <= values[0] < math.inf:
            found[struct.unpack("<q", devices[0])[0]] = values[0]
    return found


def of_tpus(ports: Iterable[int], timeout: float = _TIMEOUT) -> ChipUse:
    """Reads the TPUs' use from libtpu, which answers inside each process that has chips.

    All ports are asked, as it is not known which process takes which.
    """
    deadline = time.monotonic() + timeout
    requests = [protobuf.text_field(1, f"tpu.runtime.{name}") for name in _METRICS]
    readings: list[dict[int, float]] = [{} for _ in _METRICS]
    for port in ports:
        if (left := deadline - time.monotonic()) > 0:
            for reading, response in zip(readings, grpc_calls.ask(port, _METHOD, requests, min(left, timeout / 2))):
                with contextlib.suppress(ValueError, struct.error):
                    reading.update({**_gauges(response or b""), **reading})
    return _joined(*readings)


def of_gpus() -> ChipUse:
    try:
        done = subprocess.run(_NVIDIA_SMI, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return ChipUse([], [])
    used: dict[int, float] = {}
    total: dict[int, float] = {}
    duty: dict[int, float] = {}
    for line in done.stdout.splitlines():
        index, *cells = (cell.strip() for cell in line.split(b","))
        for reading, unit, cell in zip((duty, used, total), (1, 2**20, 2**20), cells):
            if index.isdigit() and cell.isdigit():  # and not [N/A]
                reading[int(index)] = int(cell) * unit
    return _joined(used, total, duty)
