"""What the tasks' flight recorders add to the verdict on a crash. Pure."""

from __future__ import annotations

import math
import re
import signal
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from . import comparison, text

if TYPE_CHECKING:
    from ..protocol.flight import Hang
    from ..protocol.record import Record
    from .fatal import Failure

REMEDIES = {
    "stopped": "Every task's stack is in its log. If the job was only slow, raise --hang-timeout.",
    "waiting": "`podplay doctor --collective` tests the chips and the network. For a long program, raise --hang-timeout.",
    "diverged": "Look for code that behaves differently on different processes. "
    "Each task's last programs are in its flight-N.txt.",
}
SHAPES = "Every process must give a program arrays of the same global shapes. Pad a short batch, or drop it everywhere."
GAVE_UP = "The runtime gave up waiting. --hang-timeout ends such a run sooner, and records every task's stack first."
_TIMED_OUT = re.compile(r"DEADLINE_EXCEEDED|timed out", re.IGNORECASE)
_NOTABLE_STALL = 5.0  # seconds without progress, from which a timeout's verdict mentions them
_OF_A_COLLECTIVE = re.compile(r"gloo|nccl|collective|rendezvous", re.IGNORECASE)


def _job(known: Mapping[int, Record], least: int = 2) -> list[comparison.Seen]:
    """Returns the tasks of a job that has at least `least` processes, or an empty list unless all of them are known."""
    job = [
        comparison.Seen(number, task["flight"])
        for number, record in known.items()
        for task in record["tasks"]
        if "flight" in task and task["flight"]["processes"] >= least
    ]
    return job if comparison.is_whole(job) else []


def may_be_a_victim(failure: Failure) -> bool:
    """Returns whether a divergence may be behind the failure: it makes the runtime raise or abort on any worker that notices."""
    error = failure.task.get("error")
    if failure.kind == "diverged" or (error and _OF_A_COLLECTIVE.search(error["text"])):
        return True
    aborted = failure.task["exit_code"] in (-signal.SIGABRT, 128 + signal.SIGABRT)
    return aborted and failure.kind in ("signal", "exit")


def _find_divergence(known: Mapping[int, Record]) -> Hang | None:
    """Finds where the tasks diverged: they ran different programs, or some reached the script's end while others went on."""
    job = _job(known)
    if diverged := comparison.divergence(job, settled=True):
        return diverged
    job = [
        comparison.Seen(worker, {**each, "doing": "ended"} if each["doing"] == "exiting" else each)
        for worker, each in job
    ]
    tasks = [task for record in known.values() for task in record["tasks"]]
    return comparison.early_end(job, excused={task["task"] for task in tasks if "error" in task})


def _waited_for(known: Mapping[int, Record], failures: Sequence[Failure]) -> Hang | None:
    late = {each.task["task"] for each in failures if _TIMED_OUT.search(f"{each.summary}\n{each.detail}") and each.echo}
    job = _job(known)
    waiters = [each for each in job if each.sighting["task"] in late]
    return comparison.waited_for(job, waiters) if waiters else None


def at_the_limit(known: Mapping[int, Record], stopped: float) -> Hang | None:
    """Returns what was blocking the job at the time `stopped`, if it had made no progress for a while."""
    is_one_task = sum(len(record["tasks"]) for record in known.values()) == 1
    job = _job(known, least=1 if is_one_task else 2)
    lasted = stopped - max((each["active"] for _, each in job), default=stopped)
    has_run = any(each["active"] for _, each in job)
    return comparison.explain_standstill(job, lasted) if has_run and _NOTABLE_STALL <= lasted < math.inf else None


def cause(known: Mapping[int, Record], failures: Sequence[Failure]) -> Hang | None:
    """Returns what made the runtime fail: a divergence, or a task that the others waited for until the runtime gave up."""
    reported = (record.get("hang") for record in known.values())
    stopped = (hang for hang in reported if hang and hang["kind"] == "stopped" and hang["worker"] is not None)
    names_differed = any("sync_global_devices name mismatch" in failure.summary for failure in failures)
    if names_differed and (diverged := comparison.different_barriers(_job(known))):
        return diverged
    return _find_divergence(known) or next(stopped, None) or _waited_for(known, failures)


def note(failure: Failure, known: Mapping[int, Record]) -> str | None:
    if diverged := comparison.divergence(_job(known), settled=True):
        return text.harmless(diverged["summary"])
    flight = failure.task.get("flight")
    if flight and flight["runs"] and not flight["blind"] and "error" not in failure.task:
        return text.harmless(
            f"It had come to {comparison.program([comparison.Seen(failure.worker, flight)], flight['count'])}."
        )
    return None
