"""Compares the flight recorders of a job's tasks. Pure.

Dispatch is asynchronous, so a task may be some programs ahead of its chips, and that of two tasks one is ahead means
nothing by itself. It matters who is behind and does not wait.
"""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import text

if TYPE_CHECKING:
    from ..protocol.flight import Hang, Sighting

_STRAGGLING = 1 / 3  # of its time, more than the others spend outside JAX
_HARDLY_WAITS = 0.8  # of its time outside JAX


class Seen(NamedTuple):
    worker: int
    sighting: Sighting


def is_whole(job: Sequence[Seen]) -> bool:
    """Whether every process is there, and has counted every program."""
    return bool(job) and all(each["processes"] <= len(job) and not each["blind"] for _, each in job)


def name_at(sighting: Sighting, number: int) -> str | None:
    """The shared program of this number, if the task has come so far and still remembers."""
    if number > sighting["count"]:
        return sighting["entering"] if number == sighting["count"] + 1 else None
    at = bisect.bisect([first for first, _ in sighting["runs"]], number)
    return sighting["runs"][at - 1][1] if at else None


def _position(sighting: Sighting) -> int:
    return sighting["count"] + bool(sighting["entering"])


def is_at_work(job: Sequence[Seen]) -> bool:
    """Whether a task compiles or saves. A save is no excuse while it waits for a program that an idle task still owes."""
    idle = [_position(each) for _, each in job if not (each["doing"] or each["waiting"])]
    owed = min(idle, default=math.inf)
    return any(
        each["doing"] == "compiling" or (each["doing"] == "saving" and _position(each) <= owed) for _, each in job
    )


def _who(some: Sequence[Seen], job: Sequence[Seen]) -> str:
    workers = {each.worker for each in some}
    if sum(each.worker in workers for each in job) == len(some):
        return text.workers(workers).capitalize()
    tasks = text.ranges(each.sighting["task"] for each in some)
    return f"Task{'s' if some[1:] else ''} {tasks} on {text.workers(workers)}"


def _have(who: str) -> str:
    return f"{who} have" if who.split()[0].endswith("s") else f"{who} has"


def _hang(kind: str, culprits: Sequence[Seen], summary: str) -> Hang:
    worker, task = (culprits[0].worker, culprits[0].sighting["task"]) if culprits else (None, None)
    return {"kind": kind, "worker": worker, "task": task, "summary": summary}


def divergence(job: Sequence[Seen], settled: bool) -> Hang | None:
    """The first number under which tasks ran different programs. Until they have `settled`, all must have come to it."""
    numbers = {first for _, each in job for first, _ in each["runs"]}
    if settled:
        numbers |= {_position(each) for _, each in job}
    for number in sorted(numbers):
        sides: dict[str | None, list[Seen]] = {}
        for each in job:
            come = settled or number <= each.sighting["count"]
            sides.setdefault(name_at(each.sighting, number) if come else None, []).append(each)
        absent = sides.pop(None, [])
        if len(sides) < 2 or (absent and not settled):
            continue
        (usual, most), *odd = sorted(sides.items(), key=lambda side: -len(side[1]))
        name, fewest = odd[-1]
        tie = len(most) == len(odd[0][1])
        others = _who(most, job).lower() if tie or absent or odd[1:] else "the others"
        summary = f"{_who(fewest, job)} ran `{name}` as program {number:,}; {others} ran `{usual}`."
        return _hang("diverged", [] if tie else fewest, summary)
    return None


def _program(some: Sequence[Seen], number: int) -> str:
    name = next(filter(None, (name_at(each, number) for _, each in some)), None)
    return f"`{name}`, program {number:,}" if name else f"program {number:,}"


def early_end(job: Sequence[Seen], excused: Container[int] = ()) -> Hang | None:
    """Tasks that came to the script's end without a program that others have dispatched. The fewer are named."""
    ended = [each for each in job if each.sighting["doing"] == "ended" and each.sighting["task"] not in excused]
    least = min((each["count"] for _, each in ended), default=math.inf)
    ahead = [each for each in job if _position(each.sighting) > least]
    if not ahead:
        return None
    program = _program(ahead, int(least) + 1)
    if len(ahead) < len(job) / 2:
        return _hang(
            "diverged", ahead, f"{_who(ahead, job)} ran {program}; the others came to the script's end without it."
        )
    short = [each for each in ended if each.sighting["count"] == least]
    return _hang(
        "diverged", short, f"{_who(short, job)} came to the script's end without {program}, which the others ran."
    )


def standstill(job: Sequence[Seen], lasted: float) -> Hang | None:
    """Why no task has dispatched, compiled or saved anything for so long. None if that is no hang."""
    if diverged := divergence(job, settled=True) or early_end(job):
        return diverged
    time = text.age(lasted)
    least = min(_position(each) for _, each in job)
    behind = [each for each in job if _position(each.sighting) == least]
    ahead = [each for each in job if _position(each.sighting) > least]
    ended = [each for each in behind if each.sighting["doing"] == "ended"]
    idle = [each for each in behind if not each.sighting["waiting"] and each not in ended]
    if ahead and idle:
        return _stopped(idle, job, time, f"; the others wait in {_program(ahead, least + 1)}")
    if ended or not (least or ahead or any(each["steps"] for _, each in job)):
        return None  # one that goes on alone, or a job that has yet to begin
    if not idle:
        return _all_wait(job, behind, least, time)
    places = Counter(each["where"] if not each["waiting"] else "" for _, each in job)
    usual, count = places.most_common(1)[0]
    odd = [each for each in idle if each.sighting["where"] != usual]
    after = f" after program {least:,}" if least else ""
    if len(idle) < len(job) and (usual == "" or len(idle) <= len(job) / 2):
        return _stopped(idle, job, time, f"; the others wait in JAX{after}")
    if odd and count > len(job) / 2:
        return _stopped(odd, job, time, f"; the others are in {usual or 'native code'}{after}")
    if len(job) == 1:
        return _stopped(job, job, time, ", and has run no program meanwhile")
    where = f": {'all' if count == len(job) else count} of them are in {usual}" if usual and count > 1 else ""
    return _hang("stopped", [], f"No worker has run a program for {time}{where}.")


def _stopped(culprits: Sequence[Seen], job: Sequence[Seen], time: str, others: str) -> Hang:
    first = culprits[0].sighting
    alike = [each for each in culprits if each.sighting["where"] == first["where"]]
    rest = [each for each in culprits if each not in alike]
    state = f"been in {first['where']}" if first["where"] else "been in native code, or stopped,"
    too = f" {_have(_who(rest, job))} stopped too." if rest else ""
    return _hang("stopped", culprits, f"{_have(_who(alike, job))} {state} for {time}{others}.{too}")


def _all_wait(job: Sequence[Seen], behind: Sequence[Seen], least: int, time: str) -> Hang:
    first = behind[0].sighting
    name = name_at(first, least)
    at = f" for `{name}`, program {least:,}" if name else f" in {first['where']}" if first["where"] else ""
    who = "All workers have" if len({each.worker for each in job}) > 1 else _have(_who(job, job))
    summary = f"{who} waited{at}{',' if name else ''} for {time}. That points at the chips or the network."
    return _hang("waiting", job if len(job) == 1 else [], summary)


def _works_first(then: Sighting, now: Sighting) -> bool:
    """Whether a task's own work comes early in a step. If it then waits for the chips, they did not wait for it."""
    watched, outside = now["watched"] - then["watched"], now["outside"] - then["outside"]
    return (now["outside_ages"] - then["outside_ages"]) / outside < (
        now["watched_ages"] - then["watched_ages"]
    ) / watched


def straggler(before: Sequence[Seen], job: Sequence[Seen]) -> Hang | None:
    """The task that has spent far more of its time outside JAX than the others since `before`, as they waited for it."""
    shares = [
        (now["outside"] - then["outside"]) / max(now["watched"] - then["watched"], 1e-9)
        for (_, then), (_, now) in zip(before, job)
    ]
    usual, most = sorted(shares)[(len(shares) - 1) // 2], max(shares)
    at = shares.index(most)
    slowest = job[at]
    if most - usual < _STRAGGLING or (most < _HARDLY_WAITS and _works_first(before[at].sighting, slowest.sighting)):
        return None
    haunt = f", mostly in {slowest.sighting['haunt']}" if slowest.sighting["haunt"] else ""
    summary = f"{_who([slowest], job)} keeps the others waiting: it spends {most:.0%} of its time outside JAX{haunt}"
    return _hang("straggler", [slowest], f"{summary}, and they {usual:.0%}.")
