"""Decides whether an attempt that has ended is restarted, and adds the earlier attempts to a status."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..protocol.states import LIVE_STATES
from . import divergence, fatal, metrics, signatures, verdict

if TYPE_CHECKING:
    from ..protocol.job import Earlier, Job
    from ..protocol.record import Record, TaskRecord
    from ..protocol.submit import Restart
    from .status import Cause, Status

# With "unknown" and "never_met", every error says only that another worker could not be reached.
_TRANSIENT = ("stall", "hang", "chip_fault", "never_met", "unknown", "lost", "unreachable", "supervisor")
_PERMANENT = ("hbm", "vmem", "disk_full", "packages", "cpu_fallback")  # even if they end in a signal
_MOST_QUICK_FAILURES = 4


class Decision(NamedTuple):
    status: Status
    restart: Restart | None = None
    why: str = ""  # why there is no restart, where the user may have expected one


def status(job: Job, records: Mapping[int, Record | None], unreachable: Mapping[int, str]) -> Status:
    found = verdict.judge(job, records, unreachable)
    _add_metrics(found, job, [each for number, each in records.items() if each and number not in unreachable])
    if job.get("restarts"):
        why = next((each["not_restarted"] for each in records.values() if each and "not_restarted" in each), None)
        found["restarts"] = {"allowed": job["restarts"], "earlier": in_place(job), "given_up": why}
    if "trial" in job:
        found["sweep"], found["trial"] = job["trial"]["sweep"], job["trial"]["number"]
    return found


def _add_metrics(found: Status, job: Job, records: list[Record]) -> None:
    earlier, named = job.get("earlier", []), list(job.get("metrics", {}))
    seen = metrics.joined(earlier[-1].get("metrics", {}) if earlier else {}, records)
    found["metrics"], found["main_metric"] = (
        {name: seen[name] for name in named or seen if name in seen},
        [*named, "loss"][0],
    )
    has_ended = any("started" in each for each in records) and found["state"] not in LIVE_STATES
    if (lacking := [name for name in named if name not in seen]) and (
        has_ended or any(each.get("other_metrics") for each in records)
    ):
        found["missing_metrics"] = metrics.missing(lacking, records)


def in_place(job: Job) -> list[Earlier]:
    """Returns the earlier attempts that were followed by a restart, and not by a recovery."""
    return [each for each in job.get("earlier", []) if each["restarted"]]


def recoveries_used(job: Job) -> int:
    """Returns how many of the job's attempts were recoveries, and not restarts."""
    return job["attempt"] - 1 - job.get("restarted", 0)


def may_recover(job: Job) -> bool:
    """Returns whether --recover allows an attempt after this one."""
    return recoveries_used(job) < (job["recover"] or 0)


def earlier_than_next(job: Job, ended: Status, lasted: float = 0.0, restarted: bool = False) -> list[Earlier]:
    """Returns the attempts so far, for the next attempt's job to carry, since this attempt's records may go with its pod."""
    cause = ended["cause"]
    last: Earlier = {
        "attempt": job["attempt"],
        "kind": cause["kind"] if cause else "unknown",
        "worker": cause["worker"] if cause else None,
        "summary": cause["summary"] if cause else "",
        "lasted": lasted,
        "created": job["created"],
        "restarted": restarted,
        "time": ended.get("time"),  # a released version has kept none
        "metrics": ended.get("metrics", {}),
    }
    return [*job.get("earlier", []), last]


def _crashed(task: TaskRecord) -> bool:
    """Returns whether a signal ended the task. Shells and container engines add 128; a Python's own exit has an `error`."""
    return task.get("failure") == "signal" or ("error" not in task and (task["exit_code"] or 0) - 128 in fatal.CRASHES)


def _has_transient_error(task: TaskRecord, summary: str) -> bool:
    error = task.get("error")
    return signatures.is_transient(f"{error['text']}\n{error.get('origin', '')}" if error else summary)


def _may_be_transient(cause: Cause, records: Mapping[int, Record]) -> bool:
    if cause["kind"] == "diverged":  # the same data would give the same shapes again
        return cause["remedy"] != divergence.SHAPES
    if cause["kind"] in _TRANSIENT:
        return True
    tasks = [task for record in records.values() for task in record["tasks"] if task["task"] == cause.get("task")]
    if cause["kind"] in ("exception", "exit") and any(_has_transient_error(task, cause["summary"]) for task in tasks):
        return True
    return cause["kind"] not in _PERMANENT and any(_crashed(task) for task in tasks)


def _lasted(records: Mapping[int, Record]) -> float:
    spans = [
        (record["stop"].get("time", record["ended"]) if record["stop"] else record["ended"]) - record["started"]
        for record in records.values()
        if "started" in record and "ended" in record
    ]
    return round(max([0.0, *spans]), 1)


def decide(job: Job, records: Mapping[int, Record], gone: Sequence[int], at_once: float, now: float) -> Decision:
    ended = status(job, records, dict.fromkeys(gone, "it is gone"))
    cause, restarted = ended["cause"], job.get("restarted", 0)
    if not cause or ended["state"] not in ("failed", "lost") or restarted >= job.get("restarts", 0):
        return Decision(ended)
    if cause["kind"] == "nan":
        return Decision(ended, why="It was not restarted, as --stop-on-nan has ended it.")
    if cause["kind"] == "timeout":
        return Decision(ended, why="It was not restarted, as --timeout limits all attempts together.")
    if job.get("restart_on") != "any" and not _may_be_transient(cause, records):
        why = (
            "It was not restarted, as a restart would not fix this kind of failure. "
            "`--restart-on any` restarts after every failure."
        )
        return Decision(ended, why=why)
    if gone:
        return Decision(ended, why=f"It was not restarted, as worker {gone[0]} did not come back.")
    earlier = earlier_than_next(job, ended, _lasted(records), restarted=True)
    quick = [each for each in earlier[-_MOST_QUICK_FAILURES:] if each["restarted"] and each["lasted"] < at_once]
    if len(quick) == _MOST_QUICK_FAILURES:
        why = f"It was not restarted again, as {_MOST_QUICK_FAILURES} attempts in a row died within {at_once:g} s."
        return Decision(ended, why=why)
    return Decision(
        ended, {"attempt": job["attempt"] + 1, "restarted": restarted + 1, "created": now, "earlier": earlier}
    )
