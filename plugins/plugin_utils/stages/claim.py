"""Claims every worker, and learns in the same round what each one lacks."""

from __future__ import annotations

import time
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from .. import home
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..output import report
from . import down_after, plan

_PATIENCE = 1.5  # the workers of a run that has just ended do not all let go in the same instant


def survey(context: Context) -> dict[int, Json]:
    return context.once("survey", _survey)


def for_setup(context: Context) -> Json:
    from . import host

    plan.announce(context)
    survey(context)
    host.apply_if_wanted(context)
    return {"finished": False}


def for_run(context: Context) -> Json:
    if not _recovering(context):
        down_after.promise(context)
    tasks = plan.for_run(context)
    if context.settings.dry_run:
        return {"tasks": plan.show(context, tasks), "finished": True}
    plan.announce(context)
    survey(context)
    return {"finished": False}


def for_deletion(context: Context, force: bool) -> list[Json]:
    """Keeps new runs off the pod for as long as this context lasts. Returns the claims of those that are on it."""
    claim = {"run": "`podplay down`", "owner": home.owner(), "chips": None}
    replies = context.fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.RESERVE), {"claim": claim, "patience": _PATIENCE}
    )
    answers = replies.values if force else replies.all()
    return _holders({number: {"busy": busy} for number, busy in answers.items()})


def release(context: Context) -> Json:
    report.say(f"The pod {context.pod.name} {'would then be' if context.pretend else 'is'} set up.")
    return {"finished": True}


def _recovering(context: Context) -> bool:
    return bool(context.state.get("job", {}).get("attempt", 1) > 1)


def _replacing(context: Context) -> bool:
    """--replace was said of what held the pod at the launch, not of whatever a recovery finds there."""
    return context.settings.replace and not _recovering(context)


def _survey(context: Context) -> dict[int, Json]:
    job = plan.job(context)
    wanted = {"uv": job["uv"], "code": job["code"], "packages": None if job["image"] else job["packages"]}
    claim = {"run": job["run"], "owner": job["owner"], "chips": job["split"]["chips"]}
    args = {**wanted, "claim": None if context.pretend else claim, "first": False, "patience": _PATIENCE}
    answers = _ask(context, {**args, "patience": 0} if _replacing(context) else args)
    if _replacing(context) and (holders := _holders(answers)):
        _replace(context, holders, job["owner"])
        answers = _ask(context, args)
    if holders := _holders(answers):
        raise PodplayError(_busy(context, holders, job["owner"]), Exit.NOT_STARTED)
    count = len(answers)
    report.through("claim", count, f"{count} worker{'s' * (count > 1)} of {context.pod.name}")
    return answers


def _ask(context: Context, args: Json) -> dict[int, Json]:
    """The first worker decides between two launches at the same moment, so that one wins and not neither."""
    fleet = context.fleet
    fleet.call(calls.HELLO, {}, stage="claim").all()
    answers = fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.SURVEY), {**args, "first": True}, fleet.workers[:1]
    ).all()
    if not _holders(answers):
        answers.update(fleet.call(cast("calls.Call[Any, Any, Any]", calls.SURVEY), args, fleet.workers[1:]).all())
    return answers


def _holders(answers: dict[int, Json]) -> list[Json]:
    return list({holder["run"]: holder for answer in answers.values() for holder in answer.get("busy", [])}.values())


def _replace(context: Context, holders: list[Json], owner: str) -> None:
    from . import cancel

    if not context.settings.force and any(holder["owner"] != owner for holder in holders):
        raise PodplayError(_busy(context, holders, owner), Exit.NOT_STARTED)
    for holder in holders:
        report.say(f"Cancelling the run {holder['run']} to replace it.")
        cancel.stop(context, holder["run"]).all()


def _busy(context: Context, holders: list[Json], owner: str) -> str:
    lines = []
    for holder in holders:
        chips = f" on chips {text.ranges(holder['chips'])}" if holder["chips"] else ""
        since = text.age(time.time() - holder.get("since", time.time()))
        lines.append(
            f"The pod {context.pod.name} is busy: the run {holder['run']} of {holder['owner']}{chips}, for {since}."
        )
    mine = all(holder["owner"] == owner for holder in holders)
    if _recovering(context):
        remedy = "A recovery ends no other run. Once the pod is free, `podplay recover` tries again."
    elif context.settings.replace and (mine or context.settings.force):
        remedy = "It is still being set up, or runs as another Unix user. Wait, or see `podplay free`."
    else:
        remedy = f"See `podplay wait` and `podplay cancel`, or end it with --replace{'' if mine else ' --force'}."
    return "\n".join([*lines, remedy])
