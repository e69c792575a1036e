"""From the workers' records to a run's progress, and to where its time went. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from . import text

if TYPE_CHECKING:
    from ..protocol import flight
    from ..protocol.job import Job
    from ..protocol.progress import Progress, Spent
    from ..protocol.record import Record
    from .status import Heading

SHARES = ("queue", "setup", "start", "compile", "steps", "saves", "hangs", "restarts", "unknown")


def progress(records: Mapping[int, Record]) -> Progress | None:
    known = {number: record["advance"] for number, record in records.items() if "advance" in record}
    if not known:
        return None
    paces = [each["steps_per_second"] for each in known.values() if each["steps_per_second"] is not None]
    problems = {number: each["problem"] for number, each in known.items() if each["problem"]}
    return {
        "steps": min((each["steps"] for each in known.values() if each["steps"] is not None), default=None),
        "steps_per_second": min(paces, default=None),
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


def _last_sign(record: Record) -> float:
    if "ended" in record:
        return record["ended"]
    seen = record["advance"]["seen"] if "advance" in record else 0.0
    stopped = record["stop"].get("time", 0.0) if record["stop"] and "advance" not in record else 0.0
    return max(seen, stopped, record.get("started", 0.0), record.get("turn", 0.0), record["created"])


def tally(task: flight.Progress, started: float, now: float, hanging: bool) -> dict[str, float]:
    """One task's seconds, up to its last step and what is known to have followed that."""
    waits = {"compile": task["compiling"], "saves": task["saving"], "hangs": task["hung"], "unknown": task["paused"]}
    first, last = task["first_step"], task["last_step"]
    if task["blind"] or first is None or last is None:
        return {**waits, "start": max(0.0, (task["first"] or task["ready"]) - started), "steps": 0.0}
    early = task["compiling_before_steps"]
    later = sum(waits.values()) - early
    # A dispatch is where a step begins, so the last one goes on for about as long as the others did.
    one = max(0.0, last - first - later) / max(1, task["steps"] - 1)
    since = cast("float", task.get("waited_since_step", later))
    until = now if hanging or task["doing"] == "paused" else min(now, last + one + since)
    return {**waits, "start": max(0.0, first - started - early), "steps": max(0.0, until - first - later)}


def _of_tasks(tasks: Sequence[dict[str, float]], independent: bool) -> dict[str, float]:
    if not tasks:
        return {}
    if independent:
        return {name: sum(task[name] for task in tasks) / len(tasks) for name in tasks[0]}
    # While one task compiles, saves or hangs, the others wait for it, and to them that looks like a slow step.
    shares = {name: max(task[name] for task in tasks) for name in ("unknown", "hangs", "saves", "compile", "start")}
    return _within(max(sum(task.values()) for task in tasks), shares.items(), rest="steps")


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
    """The attempt's job carries the time of those before it, as their records may have gone with their pod."""
    job = cast("Job", heading)  # a heading lacks only keys that are optional
    earlier = job.get("spent")
    dated = [record for record in records if record and "created" in record]
    if not dated:
        return {**earlier, "whole": False} if earlier and earlier["shares"] else None
    shares = dict.fromkeys(SHARES, 0.0)

    def add(more: Mapping[str, float]) -> None:
        for name, seconds in more.items():
            shares[name] = shares.get(name, 0.0) + max(0.0, seconds)

    # Each length is taken on one worker's clock. Only the launch began on another's.
    first = max(dated, key=lambda record: ("started" in record, -record["worker"]))
    ready = first.get("started", _last_sign(first))
    waited = first.get("turn", ready if job.get("queue") and "started" not in first else first["created"])
    queue = max(0.0, waited - first["created"])
    began = first["created"] if job.get("restarted") and "turn" in first else min(job["created"], first["created"])
    setup = max(0.0, ready - began - queue)
    if earlier:
        add(earlier["shares"])
        add({"restarts" if earlier["whole"] else "unknown": began - earlier["until"]})
    elif job["attempt"] > 1:
        add({"unknown": began - job["created"]})
    add({"restarts": queue + setup} if job["attempt"] > 1 else {"queue": queue, "setup": setup})

    running = [record for record in dated if "started" in record]
    length = max([0.0, *(_last_sign(record) - record["started"] for record in running)])
    tasks = [task for record in running if "advance" in record for task in record["advance"]["tallies"]]
    independent = bool(tasks) and job["limits"]["independent"]
    add(_within(length, _of_tasks(tasks, independent).items(), rest="unknown"))

    chips, before = _chips(job), (earlier["chip_hours"] if earlier else None) or 0.0
    return {
        "seconds": round(sum(shares.values()), 3),
        "shares": {name: round(seconds, 3) for name, seconds in shares.items()},
        "chip_hours": None if chips is None else round(before + chips * (setup + length) / 3600, 6),
        "until": ready + length,
        "whole": any("ended" in record for record in dated),
    }


def carried(job: Job, known: Spent | None) -> Spent:
    """For the job of the next attempt. Of one that left no record, only the beginning is known."""
    return known or {"seconds": 0.0, "shares": {}, "chip_hours": None, "until": job["created"], "whole": False}
