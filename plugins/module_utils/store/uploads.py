"""Has the daemon upload this worker's attempts, and waits for that."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..protocol.states import SUBMISSIONS, UNSENT
from ..system import daemon_control, files
from ..system.files import WorkerError
from ..workspace import attempts
from ..workspace.attempts import Attempt
from . import pending_uploads

if TYPE_CHECKING:
    from ..protocol.requests import Unsent

_FOR_A_RETRY = 10.0


def _every_attempt(root: str) -> list[Attempt]:
    runs = files.names_in(os.path.join(root, "runs"))
    return [attempt for run in runs for attempt in attempts.of_run(root, run) if not attempt.is_blank()]


def _is_whole(attempt: Attempt) -> bool:
    whole = pending_uploads.receipt(attempt).get("whole")
    return whole == pending_uploads.version(attempt) and not os.path.exists(attempt.unsent)


def finish(root: str, limit: float) -> Unsent | None:
    """Waits for the uploads of attempts that have ended, but not long for a store that fails. Returns what is left, if any."""
    mark_unsent(root, None)
    deadline = time.monotonic() + limit
    marked = [attempts.marked_by(root, name) for name in attempts.markers(root, UNSENT)]
    ended = [attempt for attempt in marked if not attempt.alive()]
    retry_deadline = time.monotonic() + min(limit, _FOR_A_RETRY)
    while ended := [attempt for attempt in ended if os.path.exists(attempt.unsent)]:
        daemon_control.revive(root)
        problem = next(filter(None, (pending_uploads.receipt(attempt).get("problem") for attempt in ended)), None)
        if time.monotonic() > (retry_deadline if problem else deadline):
            return {"runs": sorted({attempt.run for attempt in ended}), "problem": problem}
        time.sleep(0.1)
    return None


def mark_unsent(root: str, store: str | None) -> tuple[list[Attempt], dict[Attempt, str]]:
    """Marks every attempt that is not wholly in its store as pending. Returns those, and why any other cannot be uploaded.

    Attempts that were launched with no store go to `store`.
    """
    problems, awaited = {}, []
    for attempt in _every_attempt(root):
        if _is_whole(attempt):
            continue
        if not (job := attempt.job()) or not attempt.record():
            problems[attempt] = "Its job.json or record.json cannot be read."
        elif not (address := job.get("store") or store):
            problems[attempt] = "It was launched with no store."
        else:
            awaited.append(attempt)
            if not os.path.exists(attempt.unsent):
                with contextlib.suppress(OSError):
                    pending_uploads.put(attempt, {"store": address})
    return awaited, problems


def flush(root: str, limit: float, store: str | None = None, discard: Sequence[str] = ()) -> list[str]:
    """Waits up to `limit` for every attempt here to end and be wholly in its store. Returns a line for each that is not.

    What the jobs left in their working folders is uploaded too, except for the patterns in `discard`.
    """
    from ..workspace import artifacts

    deadline = time.monotonic() + limit
    try:
        artifacts.save_unsaved(root, list(discard))
    except (WorkerError, OSError) as error:
        return [f"What jobs wrote in their working folders cannot be saved. {error}"]
    awaited, problems = mark_unsent(root, store)
    while True:
        daemon_control.revive(root)
        is_notifying = bool(daemon_control.listed(root, SUBMISSIONS))
        is_sending = any(os.path.exists(attempt.unsent) for attempt in awaited)
        if time.monotonic() >= deadline or not (is_sending or is_notifying):
            break
        time.sleep(0.1)
    for attempt in awaited:
        if not _is_whole(attempt) and os.path.isdir(attempt.folder):
            waiting = "It has not ended." if attempt.alive() else "It is still being sent."
            problems[attempt] = pending_uploads.receipt(attempt).get("problem") or waiting
    lines = [
        f"Attempt {each.number} of the run {each.run} is not in the store. {why}" for each, why in problems.items()
    ]
    return lines or (["The notice of a run's end is still being sent."] if is_notifying else [])
