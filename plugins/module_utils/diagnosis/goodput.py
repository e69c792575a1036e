"""Computes a run's progress and step rate, and where its time went. Pure."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from . import text

if TYPE_CHECKING:
    from ..protocol import flight
    from ..protocol.inspection import Sample
    from ..protocol.job import Job
    from ..protocol.record import Pause, Progress, Record, Spent, Tally
    from .status import Heading

SHARES = ("queue", "setup", "start", "compile", "steps", "saves", "hangs", "restarts", "unknown")
_LAG = 2.0  # seconds by which a recorder's file may be behind
_WINDOW = 4.0


def progress(records: Mapping[int, Record]) -> Progress | None:
    known = {number: record["advance"] for number, record in records.items() if "advance" in record}
    if not known:
        return None
    rates = [each["steps_per_second"] for each in known.values() if each["steps_per_second"] is not None]
    problems = {number: each["problem"] for number, each in known.items() if each["problem"]}
    counted = [each for each in known.values() if each["steps"] is not None]
    behind = min(counted, key=lambda each: each["steps"] or 0, default=None)
    return {
        "step_program": behind.get("step_program") if behind else None,
        "steps": behind["steps"] if behind else None,
        "steps_per_second": min(rates, default=None),
        "last_output": max((each["last_output"] for each in known.values() if each["last_output"]), default=None),
        "workers": [
            {
                "worker": number,
                "steps": each["steps"],
                "steps_per_second": each["steps_per_second"],
                "last_output": each["last_output"],
            }
            for number, each in known.items()
        ],
        "warnings": text.harmless(text.fold(problems)).splitlines(),
    }


def _last_seen(record: Record) -> float:
    if "ended" in record:
        return record["ended"]
    seen = record["advance"]["seen"] if "advance" in record else 0.0
    stopped = record["stop"].get("time", 0.0) if record["stop"] and "advance" not in record else 0.0
    return max(seen, stopped, record.get("started", 0.0), record.get("turn", 0.0), record["created"])


def tallies(record: Record, tasks: Mapping[int, flight.Progress], now: float) -> list[Tally]:
    if "started" not in record:
        return []
    hang, stop = record.get("hang"), record["stop"]
    hanging = hang is not None and hang["kind"] != "straggler"
    # A hang is timed until the run is stopped, and lasts until its tasks have gone.
    hung = record.get("hung", 0.0) + (max(0.0, now - stop.get("time", now)) if hanging and stop else 0.0)
    found = []
    for entry in record["tasks"]:
        if task := tasks.get(entry["task"]):
            pauses = [*entry.get("pauses", []), (entry.get("paused_at", now), now)]
            found.append(_tally(task, record["started"], now, pauses, hung, hanging))
    return found


def _tally(
    task: flight.Progress, started: float, now: float, pauses: Sequence[Pause], hung: float, hanging: bool
) -> Tally:
    def paused(since: float, until: float) -> float:
        return sum(max(0.0, min(end, until) - max(begin, since)) for begin, end in pauses)

    first, last, compiled = task["first_loop"], task["last_loop"], task["compiling_before_steps"]
    if task["blind"] or first is None or last is None:
        first, last, compiled = task["first"] or task["ready"], None, 0.0
    open_hang = hung if hanging else 0.0
    late = {
        "unknown": paused(first, now),
        "hangs": hung,
        "saves": task["saving"],
        "compile": task["compiling"] - compiled,
    }
    until = first + sum(late.values()) - min(task["waited_since_step"], open_hang)
    if last is not None:
        since = max(task["waited_since_step"], open_hang) + paused(last, now)
        # A dispatch is where a step begins, so the last one goes on for about as long as the others did.
        until = last + since + max(0.0, last + since - until) / max(1, task["steps"] - 1)
    return {
        "begun": max(0.0, first - started),
        "early": {"unknown": paused(started, first), "compile": compiled},
        "known": max(0.0, min(now, until) - started),
        "late": late,
        "trailing": task["waited_since_step"],
        "hanging": open_hang,
    }


def _together(tasks: Sequence[Tally]) -> dict[str, float]:
    """Returns the time shares of tasks that run in step.

    While one task compiles, saves or hangs, the others wait for it, and to them that looks like a slow step.
    """
    begun, known = max(task["begun"] for task in tasks), max(task["known"] for task in tasks)
    early = [(name, max(task["early"][name] for task in tasks)) for name in tasks[0]["early"]]
    late = {name: max(task["late"][name] for task in tasks) for name in tasks[0]["late"]}
    hanging = max(task.get("hanging", 0.0) for task in tasks)  # a save that hangs is counted once, as a hang
    late["saves"] = max(max(0.0, task["late"]["saves"] - min(hanging, task.get("trailing", 0.0))) for task in tasks)
    phases = _within(begun, early, rest="start"), _within(max(0.0, known - begun), late.items(), rest="steps")
    return {name: sum(phase.get(name, 0.0) for phase in phases) for name in SHARES}


def _of_tasks(tasks: Sequence[Tally], independent: bool) -> dict[str, float]:
    jobs = [_together([task]) for task in tasks] if independent else [_together(tasks)]
    return {name: sum(job[name] for job in jobs) / len(jobs) for name in SHARES}


def _within(seconds: float, shares: Iterable[tuple[str, float]], rest: str) -> dict[str, float]:
    fitted = {}
    for name, share in shares:
        fitted[name] = min(share, seconds)
        seconds -= fitted[name]
    return {**fitted, rest: fitted.get(rest, 0.0) + seconds}


def _chips(job: Job) -> int | None:
    each = job.get("chips_per_worker")
    if each is None:
        return None
    if "trial" in job and job["trial"]["shares"]:
        return job["split"]["chips_per_process"] or each
    return len(job["split"]["chips"] or []) or each * job["worker_count"]


def spent(heading: Job | Heading, records: Iterable[Record | None]) -> Spent | None:
    """Returns where the time of all attempts went. The job carries that of earlier ones, whose records may be gone."""
    job = cast("Job", heading)  # a heading lacks only keys that are optional
    before = next((each for each in job.get("earlier", []) if each["attempt"] == job["attempt"] - 1), None)
    earlier = before["time"] if before else None
    dated = [record for record in records if record and "created" in record]
    if not dated:
        return {**earlier, "whole": False} if earlier else None
    shares = dict.fromkeys(SHARES, 0.0)

    def add(more: Mapping[str, float]) -> None:
        for name, seconds in more.items():
            shares[name] = shares.get(name, 0.0) + max(0.0, seconds)

    # Each length is taken on one worker's clock. Only the launch began on another's.
    first = max(dated, key=lambda record: ("started" in record, -record["worker"]))
    ready = first.get("started", _last_seen(first))
    queues = job.get("queue") or "trial" in job
    queue = max(0.0, first.get("turn", first["created"] if "started" in first else ready) - first["created"])
    queue = queue if queues else 0.0
    began = first["created"] if before and before["restarted"] else min(job["created"], first["created"])
    if queues and job["attempt"] == 1 and ("turn" in first or "started" not in first):
        queue += first["created"] - began  # its launch had no chips yet, and all trials of a sweep share that
    setup = max(0.0, ready - began - queue)
    if earlier:
        add(earlier["shares"])
        add({"restarts" if earlier["whole"] else "unknown": began - earlier["until"]})
    elif job["attempt"] > 1:
        add({"unknown": began - (before["created"] if before else job["created"])})
    add({"restarts": queue + setup} if job["attempt"] > 1 else {"queue": queue, "setup": setup})

    running = [record for record in dated if "started" in record]
    length = max([0.0, *(_last_seen(record) - record["started"] for record in running)])
    tasks = [task for record in running if "advance" in record for task in record["advance"]["tallies"]]
    add(_within(length, _of_tasks(tasks, job["limits"]["independent"]).items() if tasks else (), rest="unknown"))

    chips, hours = _chips(job), (earlier["chip_hours"] if earlier else None) or 0.0
    return {
        "seconds": round(sum(shares.values()), 3),
        "shares": {name: round(seconds, 3) for name, seconds in shares.items()},
        "chip_hours": None if chips is None else round(hours + chips * (setup + length) / 3600, 6),
        "until": ready + length,
        "whole": any("ended" in record for record in dated),
    }


def _slowed(rate: float, last_step: float, now: float | None) -> float:
    """Returns the rate, rounded, or a lower one if the next step is long overdue."""
    quiet = 0.0 if now is None else now - last_step
    return float(f"{1 / quiet if quiet > _LAG + 1 / rate else rate:.4g}")


def mean_step_rate(task: flight.Progress, now: float | None = None) -> float | None:
    """Returns a task's rate from its first step to its last. With `now`, the rate falls while a step is overdue."""
    first, last = task["first_step"], task["last_step"]
    if task["blind"] or task["steps"] < 2 or first is None or last is None or last <= first:
        return None
    return _slowed((task["steps"] - 1) / (last - first), last, now)


class RecentStepRate:
    """The recent step rate. It is measured from step to step, so that steps rarer than the readings do not make it jump."""

    def __init__(self) -> None:
        self._program: str | None = None
        self._marks: deque[tuple[int, float]] = deque()

    def read(self, task: flight.Progress, now: float) -> float | None:
        steps, last, marks = task["steps"], task["last_step"], self._marks
        if task["blind"] or last is None:
            return None
        if task["step"] != self._program or (marks and steps < marks[-1][0]):
            self._program = task["step"]
            marks.clear()
        if not marks or (steps > marks[-1][0] and last > marks[-1][1]):
            marks.append((steps, last))
        while len(marks) > 2 and last - marks[1][1] >= _WINDOW:
            marks.popleft()
        if len(marks) < 2:
            return mean_step_rate(task, now)
        return _slowed((marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1]), last, now)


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
