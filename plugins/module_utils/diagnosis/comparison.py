"""Compares the flight recorders of a job's tasks: where they diverged, and who holds the job up. Pure.

Dispatch is asynchronous, so a task may be some programs ahead of its chips, and being ahead of another task means
nothing by itself. What matters is which task is behind and is not waiting.
"""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import text

if TYPE_CHECKING:
    from ..protocol.flight import Call, Hang, HangKind, Sighting

_STRAGGLING = 1 / 3  # of its time, more than the others spend outside JAX
_HARDLY_WAITS = 0.8  # of its time outside JAX
_BUSY_CPU = 0.1  # of a core
_BUSY_DUTY = 0.1
_BUSY_BYTES = 1e6  # a second
# A save or an exit hook mostly waits for its storage, so less will do.
_SAVING_CPU = 0.05
_SAVING_BYTES = 100.0
# How many times the limit a job may show no sign of work.
_WHILE_SAVING = 3
_OUTSIDE_ITS_LOOP = 10


class Seen(NamedTuple):
    worker: int
    sighting: Sighting


def is_whole(job: Sequence[Seen]) -> bool:
    """Returns whether every process is there, in the same Python of a shell line, and has counted every program."""
    is_one_round = len({each["round"] for _, each in job}) == 1
    return is_one_round and all(each["processes"] <= len(job) and not each["blind"] for _, each in job)


def call_at(sighting: Sighting, number: int) -> Call | None:
    """Returns the shared program of this number, if the task has come so far and still remembers."""
    if number > sighting["count"]:
        if not (number == sighting["count"] + 1 and (name := sighting["entering"])):
            return None
        line = (sighting["where"] or "").rpartition("(")[2].rstrip(")")
        return {"name": name, "label": name, "line": line, "digest": 0, "shapes": ""}
    at = bisect.bisect([first for first, _ in sighting["runs"]], number)
    index = sighting["runs"][at - 1][1] if at else dict(sighting["firsts"]).get(number)
    return None if index is None else sighting["calls"][index]


def position(sighting: Sighting) -> int:
    return sighting["count"] + (1 if sighting["entering"] else 0)


def who(some: Sequence[Seen], job: Sequence[Seen]) -> str:
    workers = {each.worker for each in some}
    if sum(each.worker in workers for each in job) == len(some):
        return text.workers(workers).capitalize()
    return f"{text.tasks(each.sighting['task'] for each in some).capitalize()} on {text.workers(workers)}"


def hang_of(kind: HangKind, culprits: Sequence[Seen], summary: str) -> Hang:
    worker, task = (culprits[0].worker, culprits[0].sighting["task"]) if culprits else (None, None)
    return {"kind": kind, "worker": worker, "task": task, "summary": summary}


def _calls_at(job: Sequence[Seen], number: int, settled: bool) -> list[Call | None]:
    """Returns each task's call of this number, or None where it is not known.

    In a fast loop a call is soon out of `runs`. But if it was new to one task and not to another, the two differed.
    """
    calls = [call_at(each, number) if settled or number <= each["count"] else None for _, each in job]
    new = next((each["calls"][index] for _, each in job for first, index in each["firsts"] if first == number), None)
    for at, (_, each) in enumerate(job):
        if new and not calls[at] and each["firsts_since"] <= number <= each["count"]:
            alike = (call for call in each["calls"] if call["name"] == new["name"] and call["digest"] != new["digest"])
            calls[at] = next(alike, None)
    return calls


def _describe_call(call: Call, other: Call) -> str:
    """Describes a call, with the shapes that distinguish it from the other call."""
    shapes = ""
    if call["name"] == other["name"] and call["digest"] != other["digest"]:
        own = [shape for shape in call["shapes"].split() if shape not in other["shapes"].split()]
        shapes = f" on {', '.join(own[-3:]) or 'other shapes'}"
    return f"`{call['label']}`{shapes}" + (f" at {call['line']}" if call["line"] else "")


def divergence(job: Sequence[Seen], settled: bool) -> Hang | None:
    """Finds the first number under which tasks ran different programs, or one program on different shapes.

    Until they have `settled`, all must have come to that number.
    """
    numbers = {first for _, each in job for first, _ in [*each["firsts"], *each["runs"]]}
    if settled:
        numbers |= {position(each) for _, each in job}
    for number in sorted(numbers):
        known = [(each, call) for each, call in zip(job, _calls_at(job, number, settled)) if call]
        by_shape = len({call["name"] for _, call in known}) == 1
        sides: dict[object, list[tuple[Seen, Call]]] = {}
        for each, call in known:
            if key := call["digest"] if by_shape else call["name"]:
                sides.setdefault(key, []).append((each, call))
        if len(sides) > 1 and (settled or sum(map(len, sides.values())) == len(job)):
            # Two names may stand for the same computation. One function on different global shapes cannot be right.
            spoils = by_shape and len({call["label"] for _, call in known}) == 1
            return {**_divergence_between(list(sides.values()), number, job), "spoils": spoils}
    return None


def _divergence_between(sides: list[list[tuple[Seen, Call]]], number: int, job: Sequence[Seen]) -> Hang:
    """Returns the divergence between the smallest group of tasks and the largest, blaming the smallest unless they tie."""
    most, *odd = sorted(sides, key=lambda side: -len(side))
    usual, call, fewest = most[0][1], odd[-1][0][1], [each for each, _ in odd[-1]]
    tie = len(most) == len(odd[0])
    are_the_rest = len(most) + len(fewest) == len(job) and not tie
    others = "the others" if are_the_rest else who([each for each, _ in most], job).lower()
    odd_call, usual_call = _describe_call(call, usual), _describe_call(usual, call)
    summary = f"{who(fewest, job)} ran {odd_call} as program {number:,}; {others} ran {usual_call}."
    return hang_of("diverged", [] if tie else fewest, summary)


def different_barriers(job: Sequence[Seen]) -> Hang | None:
    """Finds the last barrier that the tasks came to from different lines. That is a fault only if its names differed."""
    for number in sorted({first for _, each in job for first, _ in each["runs"]}, reverse=True):
        sides: dict[str, list[tuple[Seen, Call]]] = {}
        for each in job:
            if (call := call_at(each.sighting, number)) and call["label"] == "sync_global_devices":
                sides.setdefault(call["line"], []).append((each, call))
        if len(sides) > 1 and sum(map(len, sides.values())) == len(job):
            return _divergence_between(list(sides.values()), number, job)
    return None


def program(some: Sequence[Seen], number: int) -> str:
    """Names the shared program of this number, as "`train_step` at train.py:41, program 60"."""
    call = next(filter(None, (call_at(each, number) for _, each in some)), None)
    if not call:
        return f"program {number:,}"
    line = f" at {call['line']}" if call["line"] else ""
    return f"`{call['label']}`{line}, program {number:,}"


def early_end(job: Sequence[Seen], excused: Container[int] = ()) -> Hang | None:
    """Finds tasks that reached the script's end without a program that others have dispatched. Blames the smaller group."""
    ended = [each for each in job if each.sighting["doing"] == "ended" and each.sighting["task"] not in excused]
    least = min((each["count"] for _, each in ended), default=math.inf)
    ahead = [each for each in job if position(each.sighting) > least]
    if not ahead:
        return None
    missed = program(ahead, int(least) + 1)
    if len(ahead) < len(job) / 2:
        return hang_of(
            "diverged", ahead, f"{who(ahead, job)} ran {missed}; the others came to the script's end without it."
        )
    short = [each for each in ended if each.sighting["count"] == least]
    return hang_of(
        "diverged", short, f"{who(short, job)} came to the script's end without {missed}, which the others ran."
    )


def _works_first(then: Sighting, now: Sighting) -> bool:
    """Returns whether a task's own work comes early in a step. If it then waits for the chips, they did not wait for it."""
    watched, outside = now["watched"] - then["watched"], now["outside"] - then["outside"]
    return (now["outside_ages"] - then["outside_ages"]) / outside < (
        now["watched_ages"] - then["watched_ages"]
    ) / watched


def straggler(before: Sequence[Seen], job: Sequence[Seen]) -> Hang | None:
    """Finds the task that has spent far more time outside JAX than the others since `before`, keeping them waiting."""
    shares = [
        (now["outside"] - then["outside"]) / max(now["watched"] - then["watched"], 1e-9)
        for (_, then), (_, now) in zip(before, job)
    ]
    usual, most = sorted(shares)[(len(shares) - 1) // 2], max(shares)
    at = shares.index(most)
    slowest = job[at]
    if most - usual < _STRAGGLING or (most < _HARDLY_WAITS and _works_first(before[at].sighting, slowest.sighting)):
        return None
    hot_spot = f", mostly in {slowest.sighting['haunt']}" if slowest.sighting["haunt"] else ""
    summary = f"{who([slowest], job)} keeps the others waiting: it spends {most:.0%} of its time outside JAX{hot_spot}"
    return hang_of("straggler", [slowest], f"{summary}, against {usual:.0%} for the others.")


def _is_idle(sighting: Sighting) -> bool:
    return not sighting["waiting"] and sighting["doing"] != "ended"


def _saves_or_compiles(sighting: Sighting) -> bool:
    return sighting["doing"] in ("saving", "compiling")


def _behind(job: Sequence[Seen]) -> list[Seen]:
    least = min(position(each) for _, each in job)
    return [each for each in job if position(each.sighting) == least]


def awaited(job: Sequence[Seen]) -> list[Seen]:
    """Returns the tasks whose work can get the job moving again. A task that is ahead of an idle one cannot."""
    behind = _behind(job)
    tasks = behind if any(_is_idle(each) for _, each in behind) else job
    return [each for each in tasks if each.sighting["doing"] != "ended"]


def is_busy(sighting: Sighting) -> bool:
    """Returns whether a task's load shows work. A save or a compile whose load is unknown is taken to advance."""
    load = sighting["load"]
    if not load:
        return _saves_or_compiles(sighting)
    may_write = _saves_or_compiles(sighting) or sighting["doing"] == "exiting"
    if may_write and (load["cpu"] >= _SAVING_CPU or load["written"] >= _SAVING_BYTES):
        return True
    if sighting["waiting"] and not _saves_or_compiles(sighting):  # a host may spin while it waits for its devices
        return (load["duty"] or 0.0) >= _BUSY_DUTY
    return load["cpu"] >= _BUSY_CPU or load["read"] + load["written"] >= _BUSY_BYTES


def lenience(job: Sequence[Seen]) -> int:
    """Returns the factor by which the limit is longer in the job's present phase."""
    tasks = [each for _, each in awaited(job)]
    if any(map(_saves_or_compiles, tasks)):
        return _WHILE_SAVING
    if any(each["doing"] == "exiting" for each in tasks):
        return 1
    has_begun = any(position(each) or each["steps"] for _, each in job)
    goes_on_alone = len(_behind(job)) == len(job) and any(each["doing"] == "ended" for _, each in job)
    return 1 if has_begun and not goes_on_alone else _OUTSIDE_ITS_LOOP


def explain_standstill(job: Sequence[Seen], lasted: float) -> Hang | None:
    """Says who holds the job up, and where. Returns None if every task has ended."""
    if diverged := divergence(job, settled=True) or early_end(job):
        return diverged
    time, behind = text.age(lasted), _behind(job)
    least = position(behind[0].sighting)
    ahead = [each for each in job if each not in behind] if len(behind) < len(job) else []
    idle = [each for each in behind if _is_idle(each.sighting)]
    going = [each for each in job if each.sighting["doing"] != "ended"]
    if not idle:
        return _all_wait(going, job, time) if going else None
    if ahead:
        return _stopped(idle, job, time, f"; the others wait in {program(ahead, least + 1)}")
    if len(idle) == len(going) < len(job):
        return _stopped(idle, job, time, "; the others have come to the script's end")
    if len(job) == 1:
        return _stopped(job, job, time, ", and has run no step meanwhile")
    places = Counter(each["where"] if _is_idle(each) else "" for _, each in job)
    usual, count = places.most_common(1)[0]
    after = f" after program {least:,}" if least else ""
    if len(idle) < len(job) and (usual == "" or len(idle) <= len(job) / 2):
        return _stopped(idle, job, time, f"; the others wait in JAX{after}")
    odd = [each for each in idle if each.sighting["where"] != usual]
    if not odd and len(unlike := _with_threads_of_their_own(job)) == 1:
        odd = unlike
    if odd and count > len(job) / 2:
        return _stopped(odd, job, time, f"; the others are in {usual or 'native code'}{after}")
    return hang_of("stopped", [], f"No worker has run a step for {time}. {_describe_locations(job)}")


def _describe_locations(job: Sequence[Seen]) -> str:
    """Returns a sentence that says where each task is."""
    places = {at: _location(each.sighting) for at, each in enumerate(job)}
    groups = sorted(text.group_equal(places).items(), key=lambda group: len(group[1]))
    parts = [f"{who([job[at] for at in some], job).lower()} {place}" for place, some in groups[:4]]
    return f"Last seen: {'; '.join(parts)}{'; and others elsewhere' if groups[4:] else ''}."


def _location(sighting: Sighting) -> str:
    if sighting["doing"] == "ended":
        return "at the script's end"
    return f"{'waiting in' if sighting['waiting'] else 'in'} {sighting['where'] or 'native code'}"


def _with_threads_of_their_own(job: Sequence[Seen]) -> list[Seen]:
    counts = Counter(place for _, each in job for place in each["threads"])
    return [each for each in job if any(counts[place] == 1 for place in each.sighting["threads"])]


def _have(subject: str) -> str:
    return f"{subject} have" if subject.split()[0].endswith("s") else f"{subject} has"


def _stopped(culprits: Sequence[Seen], job: Sequence[Seen], time: str, others: str) -> Hang:
    first = culprits[0].sighting
    alike = [each for each in culprits if each.sighting["where"] == first["where"]]
    rest = [each for each in culprits if each not in alike]
    state = f"been in {first['where']}" if first["where"] else "been in native code, or stopped,"
    if first["doing"] == "exiting":
        state = f"been exiting, in {first['where']}," if first["where"] else "been exiting"
    sentences = [f"{_have(who(alike, job))} {state} for {time}{others}."]
    # A thread that the healthy tasks have at the same place, such as a logger, says nothing.
    usual = {place for each in job if each not in culprits for place in each.sighting["threads"]}
    if threads := [place for place in first["threads"] if place not in usual][:2]:
        subject = "Other threads there are" if threads[1:] else "Another thread there is"
        sentences.append(f"{subject} in {' and '.join(threads)}.")
    if first["load"] and is_busy(first):
        sentences.append("It is using its CPU or storage, so it is either slow or in an endless loop.")
    if rest:
        sentences.append(f"{_have(who(rest, job))} stopped too.")
    return hang_of("stopped", culprits, " ".join(sentences))


def _all_wait(going: Sequence[Seen], job: Sequence[Seen], time: str) -> Hang:
    first = _behind(going)[0]
    place = f" in {first.sighting['where']}" if first.sighting["where"] else ""
    least = position(first.sighting)
    after = f", after {program([first], least)}" if least else ""
    everyone = len(going) == len(job) and len({each.worker for each in job}) > 1
    subject = "All workers have" if everyone else _have(who(going, job))
    duties = [each["load"]["duty"] if each["load"] else None for _, each in going]
    if any(duty is not None and duty >= _BUSY_DUTY for duty in duties):
        evidence = "The devices are busy, as in a long program or in a collective that never completes."
    elif None in duties:
        evidence = "Whether the devices are busy is not known, so it may be a long program."
    else:
        evidence = (
            "The devices are idle, so this is not just a long program: the workers wait for each other or for the "
            "network."
        )
    return hang_of(
        "waiting", going if len(going) == 1 else [], f"{subject} waited{place} for {time}{after}. {evidence}"
    )


def waited_for(job: Sequence[Seen], waiters: Sequence[Seen]) -> Hang | None:
    """Names the one task that was elsewhere when the `waiters` gave up on it, if all the others waited or had ended."""
    others = [each for each in job if each not in waiters]
    absent = [each for each in others if _is_idle(each.sighting)]
    if len(absent) != 1 or not (where := absent[0].sighting["where"]):
        return None
    return hang_of(
        "stopped", absent, f"{who(absent, job)} was in {where} when {who(waiters, job).lower()} gave up waiting."
    )
