"""What the tasks' flight recorders add to the verdict on a crash. Pure."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping
from typing import TYPE_CHECKING

from . import comparison, text

if TYPE_CHECKING:
    from ..protocol.flight import Hang
    from ..protocol.record import Record
    from .fatal import Failure

REMEDIES = {
    "stopped": "Every task's stack is in its log. If it was only slow, raise --hang-timeout.",
    "waiting": "`podplay doctor --collective` tries both. If the program is only slow, raise --hang-timeout.",
    "diverged": "Look for code that depends on the process. Each task's last programs are in its flight-N.txt.",
}
GAVE_UP = "The runtime gave up waiting. --hang-timeout ends such a run sooner, and takes every stack first."
_OF_A_COLLECTIVE = re.compile(r"gloo|nccl|collective|rendezvous", re.IGNORECASE)


def _job(known: Mapping[int, Record]) -> list[comparison.Seen]:
    job = [
        comparison.Seen(number, task["flight"])
        for number, record in known.items()
        for task in record["tasks"]
        if "flight" in task and task["flight"]["processes"] > 1
    ]
    return job if comparison.is_whole(job) else []


def may_be_a_victim(failure: Failure) -> bool:
    """Programs that do not fit each other make the runtime raise or abort, on whichever worker notices."""
    error = failure.task.get("error")
    if failure.kind == "diverged" or (error and _OF_A_COLLECTIVE.search(error["text"])):
        return True
    aborted = failure.task["exit_code"] in (-signal.SIGABRT, 128 + signal.SIGABRT)
    return aborted and failure.kind in ("signal", "exit")


def _parting(known: Mapping[int, Record]) -> Hang | None:
    """Where the tasks' ways parted: by different programs, or as some came to the script's end and others went on."""
    job = _job(known)
    if diverged := comparison.divergence(job, settled=True):
        return diverged
    tasks = [task for record in known.values() for task in record["tasks"]]
    return comparison.early_end(job, excused={task["task"] for task in tasks if "error" in task})


def cause(known: Mapping[int, Record]) -> Hang | None:
    """What made the runtime fail: ways that parted, or a task that the others had waited for until it gave up."""
    reported = (record.get("hang") for record in known.values())
    stopped = (hang for hang in reported if hang and hang["kind"] == "stopped" and hang["worker"] is not None)
    return _parting(known) or next(stopped, None)


def note(failure: Failure, known: Mapping[int, Record]) -> str | None:
    if diverged := comparison.divergence(_job(known), settled=True):
        return text.harmless(diverged["summary"])
    flight = failure.task.get("flight")
    if flight and flight["runs"] and not flight["blind"] and "error" not in failure.task:
        return text.harmless(f"It had come to `{flight['runs'][-1][1]}`, program {flight['count']:,}.")
    return None
