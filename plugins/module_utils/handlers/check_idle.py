"""Answers a controller's calls about deleting an idle pod."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..protocol.states import DOWN
from ..system.files import WorkerError

if TYPE_CHECKING:
    from ..protocol import autostop
    from ..protocol.job import Job
    from .context import Context

_UPLOAD_TIMEOUT = 60.0


def look(context: Context, request: autostop.LookAtUse) -> autostop.Use:
    from ..autostop import idleness

    paths, store = idleness.WorkerPaths.of(context.config), request["store"]
    # Our claim is on the whole worker, so no other is beside it.
    use = idleness.look(paths, lambda claim: context.claim is not None and claim["run"] == DOWN)
    if use["kind"] == "person" and request["mark"]:
        idleness.mark(paths)
    if use["busy"] or request["idle"] is None or (use["quiet"] < request["idle"] and not request["claimed"]):
        return use
    if store and not request["claimed"]:  # a dry run puts nothing there
        return use
    if lacking := idleness.unsaved(paths, _UPLOAD_TIMEOUT, store, None if store else context.root, request["discard"]):
        return {**use, "busy": lacking, "kind": "trouble"}
    return use


def save_others(context: Context, request: autostop.SaveOthers) -> autostop.OthersSaved:
    """Has the runs of the other Unix users sent to their stores."""
    from ..autostop import idleness

    paths = idleness.WorkerPaths.of(context.config)
    try:
        idleness.places(paths)
    except (WorkerError, OSError) as error:
        return {"unknown": str(error), "lacking": None}
    lacking = idleness.unsaved(paths, _UPLOAD_TIMEOUT, request["store"], context.root, request["discard"])
    return {"unknown": None, "lacking": lacking}


def check_down_after(context: Context, job: Job) -> None:
    from ..autostop import down_after

    down_after.check(context.config, job)


def keep_url(context: Context, request: autostop.KeepUrl) -> None:
    from ..autostop import idle_config

    idle_config.keep_url(request["notify"])
