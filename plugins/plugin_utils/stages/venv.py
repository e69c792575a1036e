"""Gives every worker the same Python and packages: resolved once, on one worker, and installed on all."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any, cast

from ...module_utils.protocol import calls, withheld
from ...module_utils.protocol.wire import Json
from ...module_utils.system import files
from .. import home
from ..ansible_api import secret_values
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..output import report
from ..transport.fleet import Replies
from . import checkout, claim, plan, uv

_PASSING = re.compile(r"network timeout|Request failed after \d+ retries|error sending request")


def sync(context: Context) -> Json:
    job = plan.job(context)
    claim.survey(context)
    uv.install(context)
    checkout.update(context)
    if job["image"]:
        from . import image

        return context.once("image", image.pull)
    context.once("venv", _sync)
    return {"path": next(iter(claim.survey(context).values()))["environment"]["path"]}


def _sync(context: Context) -> bool:
    job, fleet = plan.job(context), context.fleet
    found = {number: answer["environment"]["resolution"] for number, answer in claim.survey(context).items()}
    job["resolution"] = job["resolution"] or next(filter(None, found.values()), None)
    behind = [
        worker for worker in fleet.workers if not found[worker.number] or found[worker.number] != job["resolution"]
    ]
    context.changed |= bool(behind)
    if behind and context.pretend:
        report.say(f"venv: would be installed on {text.workers(worker.number for worker in behind)}")
        return True
    note = "in place"
    if behind or not home.path("resolutions", f"{job['resolution']}.json").exists():
        texts = secret_values.gather(context.host, job).texts if job.get("withheld") else {}
        args = {
            "code": job["code"],
            "packages": withheld.revealed(job["packages"], texts),
            "uv_env": context.settings.uv_env,
            "uv": job["uv"],
        }
        report.progress("venv", len(fleet.workers) - len(behind), len(fleet.workers))
        resolution = _recall(context, job["resolution"]) if job["resolution"] else _resolve(context, args, texts)
        job["resolution"] = resolution["id"]
        files.write_json(str(home.folder("resolutions") / f"{resolution['id']}.json"), resolution)
    if behind:
        args["resolution"] = resolution
        replies = fleet.call(cast("calls.Call[Any, Any, Any]", calls.INSTALL), args, behind, stage="venv")
        if replies.refusals and not replies.unreachable and all(map(_PASSING.search, replies.refusals.values())):
            unlucky = [worker for worker in behind if worker.number in replies.refusals]
            replies = fleet.call(cast("calls.Call[Any, Any, Any]", calls.INSTALL), args, unlucky, stage="venv")
        _require(replies, "The packages could not be installed.", texts)
        note = f"Python {resolution['python']}, installed"
    report.through("venv", len(fleet.workers), note)
    return True


def _require(replies: Replies[Any], headline: str, texts: dict[str, str]) -> dict[int, Json]:
    if problem := replies.problem():
        unshown = withheld.revealed(str(problem), {text: marker for marker, text in texts.items()})
        raise PodplayError(f"{headline}\n{unshown}", problem.code)
    return replies.values


def _resolve(context: Context, args: Json, texts: dict[str, str]) -> Json:
    replies = context.fleet.call(cast("calls.Call[Any, Any, Any]", calls.RESOLVE), args, context.fleet.workers[:1])
    (resolution,) = _require(replies, "The packages could not be resolved.", texts).values()
    digest = hashlib.sha256(json.dumps([args["packages"]["inputs"], resolution], sort_keys=True).encode())
    return {"format": 1, "id": digest.hexdigest()[:16], **resolution}


def _recall(context: Context, identity: str) -> Json:
    resolution = files.read_json(str(home.path("resolutions", f"{identity}.json")))
    if not resolution:
        resolution = next(
            filter(
                None,
                context.fleet.call(
                    cast("calls.Call[Any, Any, Any]", calls.RECALL), {"resolution": identity}
                ).values.values(),
            ),
            None,
        )
    if not resolution:
        raise PodplayError(
            "Neither a worker nor this controller has the list of this run's packages. "
            "Repeat the run from the controller that launched it.",
            Exit.NOT_STARTED,
        )
    return resolution
