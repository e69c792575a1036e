"""Lists the runs that a worker knows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..supervisor import liveness
from ..system import files
from ..workspace import attempts

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .context import Context


def find(context: Context, request: requests.FindRuns) -> list[answers.FoundRun]:
    """Returns the named run (for a sweep, its last trial), or with `history` everyone's runs.

    With neither, returns the owner's latest run, and any later runs whose owner cannot be read.
    """
    run, history = request["run"], request["history"]
    found: list[answers.FoundRun] = []
    positions = liveness.QueuePositions(context.claim_folder, context.config)
    for name in attempts.meant(context.root, run) if run else reversed(files.names_in(context.path("runs"))):
        attempt = attempts.latest(context.root, name)
        if attempt is None:
            continue
        job = attempt.job()
        blank = not job and attempt.is_blank()
        if not (run or history or (job["owner"] == request["owner"] if job else not blank)):
            continue
        record = liveness.worker_status(attempt, positions.added(liveness.current_record(attempt)))
        found.append({"run": name, "attempt": attempt.number, "job": job, "record": record, "blank": blank})
        if undelivered := attempt.undelivered():
            found[-1]["undelivered"] = undelivered
        if job and not history:
            break
    return found
