"""Gives every worker the same container image, in place of an environment."""

from __future__ import annotations

from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..output import report
from . import plan


def pull(context: Context) -> Json:
    image = plan.job(context)["image"]
    if context.pretend:
        report.say(f"image: {image['ref']} would be pulled")
        return {}
    # A repeated run asks for the very image that it had, whatever its tag points to now.
    args = {"ref": image.get("digest") or image["ref"], "wanted": image.get("id")}
    found = context.fleet.call(cast("calls.Call[Any, Any, Any]", calls.PULL), args, stage="image").all()
    ids = {number: each["id"] for number, each in found.items()}
    if len({*ids.values(), image.get("id") or ids[0]}) > 1:
        raise PodplayError(
            f"{image['ref']} is not the same image everywhere, or not the one that the run had.\n{text.fold(ids)}\n"
            "Name it by its digest, or run again if its tag has just moved.",
            Exit.NOT_STARTED,
        )
    context.changed |= any(each["new"] for each in found.values())
    image.update(id=ids[0], digest=found[0]["digest"], pythonpath=found[0]["pythonpath"])
    report.through("image", len(found), f"{image['ref']} ({ids[0][:12]})")
    return {}
