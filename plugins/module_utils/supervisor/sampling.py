"""Takes samples of an attempt on this worker, from outside its processes, for `top` and for node_exporter."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ..diagnosis import goodput
from ..diagnosis.goodput import blank_sample
from ..protocol.states import LIVE_STATES
from ..system import chip_use, files
from ..workspace import flight_recorder, record_details
from ..workspace.attempts import Attempt
from . import liveness

if TYPE_CHECKING:
    from ..protocol.flight import Progress
    from ..protocol.inspection import ChipMemory, Sample
    from ..protocol.job import Job
    from ..protocol.metrics import Metric
    from ..protocol.record import Record

_DOINGS = ("frozen", "paused", "saving", "compiling")  # the first that holds for a task is the worker's
_FIRST, _EVERY, _LOOK = 1.0, 10.0, 0.25
_NAME = re.compile(r"podplay-(.+)\.attempt-(\d+)\.worker-\d+\.prom(\.tmp)?")
# node_exporter wants one help text for a name, in all its files.
_GAUGES = {
    "run_info": "A live run on this worker.",
    "sample_timestamp_seconds": "When these values were taken.",
    "steps": "The steps of this attempt so far.",
    "steps_per_second": "The recent pace.",
    "metric": "The last value of a metric, such as the loss, on this worker.",
    "output_age_seconds": "The time since a task last printed.",
    "chip_memory_used_bytes": "The memory in use on a device.",
    "chip_memory_total_bytes": "The memory of a device.",
    "chip_duty_cycle_ratio": "The share of the time for which a chip was busy.",
}


# The whole host's CPU and memory use, from /proc. Where there is no /proc, they are unknown.


class CpuMeter:
    def __init__(self) -> None:
        self._ticks = self._read()

    @staticmethod
    def _read() -> list[int]:
        """Returns the ticks of user, nice, system, idle, iowait, irq, softirq and steal. The first two include guest time."""
        return [int(word) for word in files.read_text("/proc/stat").partition("\n")[0].split()[1:9]]

    def percent(self) -> float | None:
        """Returns the use of all cores since the last call."""
        before, self._ticks = self._ticks, self._read()
        passed = [max(0, now - then) for now, then in zip(self._ticks, before)]  # iowait can go backward
        return round(100 * (1 - sum(passed[3:5]) / sum(passed)), 1) if sum(passed) else None


def host_memory() -> tuple[int | None, int | None]:
    """Returns the bytes that are used, leaving out caches that can be dropped, and the total."""
    sizes = dict(re.findall(r"(?m)^Mem(Total|Available): +(\d+) kB", files.read_text("/proc/meminfo")))
    if len(sizes) < 2:
        return None, None
    return 1024 * (int(sizes["Total"]) - int(sizes["Available"])), 1024 * int(sizes["Total"])


def chip_use_of(job: Job | None) -> chip_use.ChipUse:
    if job and job["platform"] == "tpu":
        listed = job["env"].get(chip_use.METRICS_VARIABLE)
        named = [int(word) for word in (listed or "").split(",") if word.strip().isdecimal() and int(word) < 2**16]
        return chip_use.of_tpus(chip_use.METRICS_PORTS if listed is None else named)
    return chip_use.of_gpus() if job and job["platform"] == "gpu" else chip_use.ChipUse([], [])


def _jax_memory(tasks: Iterable[Progress]) -> list[ChipMemory]:
    devices = enumerate(device for task in tasks for device in task["memory"] or [])
    return [
        {"device": n, "used": each["used"], "total": each["limit"]} for n, each in devices if each["used"] is not None
    ]


class Sampler:
    """A source of samples. The step rate and CPU use are measured since the last sample, or at first since its creation."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._job = attempt, attempt.job()
        self._cpu = CpuMeter()
        self._rates: defaultdict[int, goodput.RecentStepRate] = defaultdict(goodput.RecentStepRate)
        if record := attempt.record():
            self._step_rate(flight_recorder.progress(attempt, record))

    def _step_rate(self, tasks: Mapping[int, Progress]) -> float | None:
        rates = [self._rates[number].read(task, time.time()) for number, task in tasks.items()]
        return min((each for each in rates if each is not None), default=None)

    def take(self, record: Record) -> Sample:
        tasks = flight_recorder.progress(self._attempt, record)
        sample = blank_sample(record["worker"], record["state"])
        progress = record_details.progress(self._attempt, record, tasks)
        sample["steps"] = progress["steps"]
        if progress["last_output"]:
            sample["output_age"] = round(max(0.0, time.time() - progress["last_output"]), 1)
        if record["state"] not in LIVE_STATES or record["state"] == "queued":  # any load is some other run's
            return sample
        going = {number: task for number, task in tasks.items() if task["doing"] != "ended"}
        doings = [task["doing"] for task in going.values()] + ["paused" for task in record["tasks"] if "paused" in task]
        if record.get("frozen"):
            doings.append("frozen")
        sample["doing"] = next((each for each in _DOINGS if each in doings), None)
        sample["steps_per_second"] = self._step_rate(going)
        sample["cpu_percent"] = self._cpu.percent()
        sample["memory_used"], sample["memory_total"] = host_memory()
        outside, inside = chip_use_of(self._job), _jax_memory(going.values())
        # JAX takes most of a GPU's memory at once, so only it can tell how much is in use.
        on_gpus = self._job and self._job["platform"] == "gpu"
        sample["chip_memory"] = (inside or outside.memory) if on_gpus else (outside.memory or inside)
        sample["duty_cycle"] = outside.duty
        return sample


def _labels(labels: dict[str, object]) -> str:
    texts = {key: re.sub(r'[\\"]', r"\\\g<0>", str(value)).replace("\n", r"\n") for key, value in labels.items()}
    return ",".join(f'{key}="{text}"' for key, text in texts.items())


def exposition(job: Job, sample: Sample, metrics: Mapping[str, Metric], now: float) -> str:
    """Returns a sample in Prometheus's text format. Unknown values have no line, and host load is left to node_exporter."""
    # Prometheus gives `pod` and `name` other meanings in many set-ups.
    info = {"run_name": job.get("name") or "", "owner": job["owner"], "tpu_pod": job["pod"]}
    memory = sample["chip_memory"]
    series: dict[str, list[tuple[dict[str, object], float | str | None]]] = {
        "run_info": [({**info, "state": sample["doing"] or sample["state"]}, 1)],
        "sample_timestamp_seconds": [({}, now)],
        "steps": [({}, sample["steps"])],
        "steps_per_second": [({}, sample["steps_per_second"])],
        "metric": [
            ({"metric": name}, "NaN" if each["last"] is None else each["last"]) for name, each in metrics.items()
        ],
        "output_age_seconds": [({}, sample["output_age"])],
        "chip_memory_used_bytes": [({"device": chip["device"]}, chip["used"]) for chip in memory],
        "chip_memory_total_bytes": [({"device": chip["device"]}, chip["total"]) for chip in memory],
        "chip_duty_cycle_ratio": [({"device": chip["device"]}, chip["percent"] / 100) for chip in sample["duty_cycle"]],
    }
    ours = {"run": job["run"], "attempt": job["attempt"], "worker": sample["worker"]}
    lines = []
    for name, about in _GAUGES.items():
        if known := [(labels, value) for labels, value in series[name] if value is not None]:
            lines += [f"# HELP podplay_{name} {about}", f"# TYPE podplay_{name} gauge"]
            lines += [f"podplay_{name}{{{_labels({**ours, **labels})}}} {value}" for labels, value in known]
    return "\n".join(lines) + "\n"


def _replace(path: str, content: str) -> None:
    """Replaces a file atomically. The collector reads only names that end in .prom, and as another user."""
    staging = f"{path}.tmp"
    files.remove(staging)
    with open(staging, "x", encoding="utf-8", errors="replace") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(content)
    os.replace(staging, path)


def _remove_stale(folder: str, root: str) -> None:
    """Removes the metrics files of our own attempts that a KILL or a loss of power left behind."""
    for match in filter(None, map(_NAME.fullmatch, files.names_in(folder))):
        attempt = Attempt(root, match[1], int(match[2]))
        if os.path.isdir(attempt.folder) and not attempt.alive():
            files.remove(os.path.join(folder, match[0]))


def keep(attempt: Attempt, job: Job, worker: int, folder: str) -> None:
    """Writes the metrics file of an attempt for as long as its supervisor lives."""
    path = os.path.join(folder, f"podplay-{job['run']}.attempt-{job['attempt']}.worker-{worker}.prom")
    _remove_stale(folder, attempt.root)
    sampler, due = Sampler(attempt), time.monotonic() + _FIRST
    with contextlib.ExitStack() as at_the_end:
        at_the_end.callback(files.remove, path)
        at_the_end.callback(files.remove, f"{path}.tmp")
        while attempt.tell(None):
            if time.monotonic() > due and (record := liveness.current_record(attempt)):
                due = time.monotonic() + _EVERY
                try:
                    _replace(path, exposition(job, sampler.take(record), record.get("metrics", {}), time.time()))
                    record_details.note_problem(attempt, None)
                except OSError as error:
                    files.remove(path)
                    problem = f"The metrics cannot be written to {folder}: {error.strerror}."
                    record_details.note_problem(attempt, f"{problem} Check podplay_textfile_dir.")
            time.sleep(_LOOK)
