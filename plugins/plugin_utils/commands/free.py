"""Shows who holds the chips, and frees them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TypedDict

from ...module_utils.diagnosis import text
from ...module_utils.protocol import calls
from ...module_utils.protocol.answers import Chips, Freed, Holder
from ...module_utils.protocol.requests import FreeChips
from .. import home
from ..cloud.connection import connect
from ..model.errors import Exit, PodplayError
from ..model.target import PerWorker, Result, Target
from ..model.values import parse_ranges
from ..output import report
from ..store.repository import RunRepository
from ..transport.fleet import Fleet

_LOCK_TROUBLE = {"held": "libtpu's lock is held", "foreign": "another user's libtpu lock could not be removed"}


class WorkerHolder(Holder):
    worker: int


class WorkerState(TypedDict):
    worker: int
    state: str


class Looked(Result):
    holders: list[WorkerHolder]
    workers: list[WorkerState]


def free(target: Target, store: RunRepository) -> PerWorker:
    settings, changed = target.settings, set[int]()
    chips = parse_ranges(settings.chips, 16, "chip") if settings.chips else None
    numbers = [worker.number for worker in target.pod().select(settings.worker)]
    with contextlib.closing(connect(target)) as fleet:
        fleet.workers, fleet.apart = fleet.some(numbers), True
        looked = fleet.call(calls.LOOK_AT_CHIPS, {"chips": chips})
        seen: Mapping[int, Chips] = fleet.require(looked, Exit.FAILED)
        holders: list[WorkerHolder] = [{"worker": n, **holder} for n in sorted(seen) for holder in seen[n]["holders"]]
        if holders and not settings.json:
            rows = [(h["worker"], h["user"], h["pid"], text.age(h["age"]), h["run"], h["command"]) for h in holders]
            report.output(text.table(("WORKER", "USER", "PID", "AGE", "RUN", "COMMAND"), rows))
        if not target.check_mode:
            seen, changed = _end(fleet, list(seen), holders, chips, settings.force)
    states = {number: _state(found) for number, found in seen.items()}
    workers = [WorkerState(worker=number, state=states[number][0]) for number in sorted(states)]
    if settings.json:
        report.result({"holders": holders, "workers": workers})
    problem = fleet.problem()
    if not (trouble := {number: why for number, (state, why) in states.items() if state != "free"}):
        report.say(f"The chips of {text.workers(states)} are free.")
    elif target.check_mode:
        report.say(text.fold(trouble))
    else:
        busy = PodplayError(f"The chips are not known to be free.\n{text.fold(trouble)}", Exit.NOT_STARTED, trouble)
        problem = problem.and_also(busy) if problem else busy
    return PerWorker(Looked(changed=bool(changed), holders=holders, workers=workers), changed, problem=problem)


def _end(
    fleet: Fleet, numbers: list[int], holders: list[WorkerHolder], chips: list[int] | None, force: bool
) -> tuple[dict[int, Freed], set[int]]:
    targets = [holder for holder in holders if holder["owner"] == home.owner() and not holder["live"]]
    if len(targets) < len(holders) and (force or _may_end(len(holders) - len(targets))):
        targets = holders
    replies = fleet.call(
        calls.FREE_CHIPS,
        lambda worker: FreeChips(
            chips=chips,
            owner=None if force else home.owner(),
            targets=[each for each in targets if each["worker"] == worker.number],
        ),
        fleet.some(numbers),
    )
    seen = fleet.require(replies, Exit.FAILED)
    ended = {(each["worker"], each["pid"]) for each in targets} | {(n, pid) for n in seen for pid in seen[n]["swept"]}
    unlocked = {number for number in seen if seen[number]["lock_removed"]}
    if ended:
        report.say(
            f"Ended {len(ended)} process{'es' if len(ended) > 1 else ''} on {text.workers(n for n, _ in ended)}."
        )
    if unlocked:
        report.say(f"Removed a libtpu lock that nobody held on {text.workers(unlocked)}.")
    return seen, unlocked | {number for number, _ in ended}


def _may_end(count: int) -> bool:
    try:
        report.confirm(f"Your runs did not leave {count} of these processes behind. End those too?", "add --force")
    except PodplayError:
        return False
    return True


def _state(found: Chips) -> tuple[str, str]:
    if found["holders"]:
        return (
            "busy",
            "they are held by a live run, or by a process that is not from one of your runs. --force ends it.",
        )
    if found["claims"]:
        claim = found["claims"][0]
        command = f"podplay cancel {claim['run']}{'' if claim['owner'] == home.owner() else ' --force'}"
        remedy = f"`{command}` ends it." if claim["run"][:1].isdigit() else "Wait until it has finished."
        return "busy", f"the run {claim['run']} of {claim['owner']} has claimed them. {remedy}"
    if found["lock"] in _LOCK_TROUBLE:
        return "busy", _LOCK_TROUBLE[found["lock"]] + "."
    if not found["complete"] or found["lock"] == "unknown":
        return "unknown", "unknown. Other users' processes cannot be seen without sudo."
    return "free", ""
