"""Shows who holds the chips, and frees them."""

from __future__ import annotations

from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from .. import home
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..output import report

_LOCK_TROUBLE = {"held": "libtpu's lock is held", "foreign": "another user's libtpu lock could not be removed"}


def free(context: Context) -> Json:
    settings, fleet, owner = context.settings, context.fleet, home.owner()
    chips = text.parse_ranges(settings.chips, 16, "chip") if settings.chips else None
    workers = context.pod.select(settings.worker)
    first = fleet.call(cast("calls.Call[Any, Any, Any]", calls.LOOK_AT_CHIPS), {"chips": chips}, workers)
    seen = first.values
    holders = [{"worker": number, **holder} for number in sorted(seen) for holder in seen[number]["holders"]]
    if holders and not settings.json:
        rows = [(h["worker"], h["user"], h["pid"], text.age(h["age"]), h["run"], h["command"]) for h in holders]
        report.output(text.table(("WORKER", "USER", "PID", "AGE", "RUN", "COMMAND"), rows))
    if not context.pretend:
        targets = [holder for holder in holders if holder["owner"] == owner and not holder["live"]]
        if (others := [holder for holder in holders if holder not in targets]) and _may_end(context, len(others)):
            targets = holders
        args = {"chips": chips, "owner": None if settings.force else owner}
        replies = fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.FREE_CHIPS),
            lambda worker: {**args, "targets": [each for each in targets if each["worker"] == worker.number]},
            [worker for worker in workers if worker.number in seen],
        )
        seen = replies.all(Exit.FAILED)
        ended = {(each["worker"], each["pid"]) for each in targets} | {
            (n, pid) for n in seen for pid in seen[n]["swept"]
        }
        unlocked = [number for number in seen if seen[number]["lock_removed"]]
        context.changed = bool(ended or unlocked)
        if ended:
            report.say(f"Ended {len(ended)} process{'es' * (len(ended) > 1)} on {text.workers(n for n, _ in ended)}.")
        if unlocked:
            report.say(f"Removed a libtpu lock that nobody held on {text.workers(unlocked)}.")
    states = {number: _state(found) for number, found in seen.items()}
    result = {"holders": holders, "workers": [{"worker": n, "state": states[n][0]} for n in sorted(states)]}
    if settings.json:
        report.result(result)
    first.all(Exit.FAILED)
    if trouble := {number: why for number, (state, why) in states.items() if state != "free"}:
        if not context.pretend:
            raise PodplayError(f"The chips are not known to be free.\n{text.fold(trouble)}", Exit.NOT_STARTED)
        report.say(text.fold(trouble))
    else:
        report.say(f"The chips of {text.workers(states)} are free.")
    return result


def _may_end(context: Context, count: int) -> bool:
    if context.settings.force:
        return True
    try:
        report.confirm(f"{count} of these are not leftovers of your runs. End them too?", "add --force")
    except PodplayError:
        return False
    return True


def _state(found: Json) -> tuple[str, str]:
    if found["holders"]:
        return "busy", "they are held by a live run, or by what no run of yours left. --force ends it."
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
