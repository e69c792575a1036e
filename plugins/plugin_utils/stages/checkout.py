"""Moves every worker's tree to the snapshot, sending only the objects that it lacks."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ..code import packs, snapshot
from ..context import Context
from ..model import text
from ..model.errors import PodplayError
from ..model.pod import Worker
from ..output import report
from ..transport.fleet import Replies
from . import claim, plan


def update(context: Context) -> Json:
    context.once("checkout", _update)
    path = next(iter(claim.survey(context).values()))["checkout"]["path"]
    return {"commit": plan.job(context)["code"]["commit"], "path": path}


def _update(context: Context) -> bool:
    code, answers, fleet = plan.job(context)["code"], claim.survey(context), context.fleet
    behind = [worker for worker in fleet.workers if not answers[worker.number]["checkout"]["current"]]
    context.changed |= bool(behind)
    if behind and context.pretend:
        report.say(f"checkout: would change on {text.workers(worker.number for worker in behind)}")
        return True
    held = {worker.number: set(answers[worker.number]["checkout"]["has"]) for worker in behind}
    if pushed := context.state.get("pushed"):
        for number, tree in _fetch(context, code, pushed, behind).items():
            held[number].add(tree)
    displaced: dict[int, str] = {}
    sent = 0
    if behind:
        replies, sent = _send(context, code, behind, held, afresh=False)
        if replies.refusals and not replies.unreachable:  # most likely a damaged repository, theirs or ours
            snapshot.restore(code)
            damaged = [worker for worker in behind if worker.number in replies.refusals]
            again, more = _send(context, code, damaged, {number: set() for number in replies.refusals}, afresh=True)
            replies, sent = again._replace(values={**replies.values, **again.values}), sent + more
        displaced = {number: place for number, place in replies.all().items() if place}
    if displaced:
        report.warn(
            f"A job on {text.workers(displaced)} wrote files that the code replaces. "
            f"They were moved aside, on worker {min(displaced)} to {displaced[min(displaced)]}."
        )
    report.through("checkout", len(fleet.workers), f"{text.size(sent)} sent" if behind else "in place")
    return True


def _fetch(context: Context, code: Json, commit: str, workers: list[Worker]) -> dict[int, str]:
    replies = context.fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.FETCH), {"code": code, "url": code["origin"], "commit": commit}, workers
    )
    if problem := replies.problem():
        raise PodplayError(f"{problem}\nThe workers need access to {code['origin']}, or drop --fetch.", problem.code)
    return replies.values


def _send(
    context: Context, code: Json, workers: list[Worker], held: dict[int, set[str]], afresh: bool
) -> tuple[Replies[Any], int]:
    with tempfile.TemporaryDirectory() as scratch:

        @functools.cache
        def pack(bases: frozenset[str]) -> Path:
            path = Path(scratch, str(pack.cache_info().misses))
            packs.write(code, bases, path)  # type: ignore[arg-type]
            return path

        paths = {worker.number: pack(frozenset(held[worker.number])) for worker in workers}
        args = {"code": code, "afresh": afresh}
        replies = context.fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.CHECK_OUT),
            args,
            workers,
            stage="checkout",
            upload=lambda w: paths[w.number],
        )
        return replies, sum(path.stat().st_size for path in paths.values())
