"""Ends a run on request."""

from __future__ import annotations

import time
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from .. import home, runs
from ..context import Context
from ..model.errors import Exit, PodplayError
from ..output import report
from ..transport.fleet import Replies
from . import attach

_QUIET_WAIT = 3.0


def stop(context: Context, run: str, usual_grace: float | None = None) -> Replies[Any]:
    """Returns once the run's processes are gone. Without --grace, the grace is the one that the run started with."""
    grace = usual_grace if context.settings.grace is None else context.settings.grace
    reason = {"kind": "cancel", "grace": grace, "by": home.owner()}
    explain_at = time.monotonic() + _QUIET_WAIT

    def explain_the_wait(replies: Replies[Any]) -> bool:
        nonlocal explain_at
        if time.monotonic() > explain_at:
            explain_at = float("inf")
            report.say(
                "The job has had TERM, which JAX often ignores. KILL follows its grace, or `podplay cancel --grace 0`."
            )
        return False

    args = {"run": run, "reason": reason, "wait": True}
    return context.fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.STOP), args, stage="cancel", until=explain_the_wait
    )


def cancel(context: Context) -> Json:
    run = runs.locate(context)
    before = run.status()
    if before["owner"] != home.owner() and not context.settings.force:
        whose = "may be anyone's, as its job.json cannot be read" if run.damaged else f"belongs to {before['owner']}"
        raise PodplayError(f"The run {run.id} {whose}. To end it anyway, add --force.", Exit.NOT_STARTED)
    if context.pretend:
        report.say(f"The run {run.id} is {before['state']}. A dry run cancels nothing.")
        return {"status": before}
    if home.recall(run.id):
        home.remember(run.id, cancelled=True)  # also keeps `recover` from bringing it back
    replies = stop(context, run.id, run.job["limits"]["grace"]) if context.has_workers() else Replies({}, {}, {})
    status = attach.settle(context, runs.locate(context, run.id))
    context.changed = any(replies.values.values())
    problem = replies.problem(Exit.FAILED)
    if problem and status["state"] == "cancelled":  # on the workers that answered
        status = {**status, "state": "stopping", "cause": None, "ended": None}
    if context.settings.json:
        report.result(status)
    if problem:
        raise PodplayError(f"The run {run.id} may still have processes.\n{problem}", problem.code)
    if status["state"] in runs.LIVE:
        raise PodplayError(
            f"The run {run.id} is still {status['state']}. Run `podplay cancel {run.id}` again.", Exit.FAILED
        )
    if not context.changed:
        ended = f"had already ended ({status['state']})"
    elif status["state"] == "cancelled":
        ended = "is cancelled; `podplay collect` fetches its logs"
    else:
        ended = f"had already ended ({status['state']}); what was left of it is gone"
    if status["state"] == "preempted" and run.job["cloud"]:
        ended += " and will not be recovered; `podplay ls` shows whether a new pod is billing"
    report.through("cancel", len(replies.values), f"the run {run.id} {ended}")
    return {"status": status}
