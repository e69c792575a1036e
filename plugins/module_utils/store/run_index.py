"""Reads and changes a run's record in a shared store. Every change is a conditional write, so no race loses one."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from ..diagnosis import restarts
from ..protocol.metrics import are_metrics
from ..protocol.record import Record
from ..protocol.shapes import NUMBER, fits
from ..protocol.states import FORMAT, LIVE_STATES
from ..system import pools
from . import layout, run_record
from .interface import (
    ABSENT,
    Conflict,
    ObjectStore,
    compare_and_swap,
    read_json,
    read_versioned,
    write_json,
)
from .run_record import RunRecord

if TYPE_CHECKING:
    from ..diagnosis.status import Status
    from ..protocol.job import Job
    from ..protocol.wire import Json

SILENT = 180.0  # a live record that is older is of a worker that is gone, or cannot reach the store


class Sent(Record, total=False):
    """A worker's record as it is uploaded, in records/WORKER.json."""

    sent: float  # it is sent again at least every three minutes while it is live; in a queue, only worker 0's is
    noticed: bool  # the worker was told of its preemption while the attempt was live
    results: bool  # the job has written files to bring back. They have all arrived only once the worker is in whole/
    root: str  # the worker's podplay_root, which tells one Unix user's runs from another's


_SENT = {"state": str, "stop": (None, {"kind": str}), "tasks": [dict], "sent": (None, NUMBER), "metrics": are_metrics}


def read(objects: ObjectStore, run: str) -> RunRecord:
    """Returns the valid keys of a run's record, which is empty if the store does not know the run."""
    return run_record.validated(run, read_versioned(objects, layout.entry(run))[0] or {})


def index_if_recoverable(objects: ObjectStore, job: Job) -> None:
    """Lists a run under its pod if a recovery may follow this attempt, so that nobody has to read every run to find it."""
    if (cloud := job.get("cloud")) and restarts.may_recover(job):
        with contextlib.suppress(Conflict):
            objects.write(layout.recoverable(cloud["project"], cloud["zone"], job["pod"]) + job["run"], b"", ABSENT)


def index_if_long(objects: ObjectStore, run: str, live_at: float) -> None:
    """Lists a run that has lasted long, so that an account of a later time finds it without reading every earlier run."""
    if run < layout.first_id(live_at - layout.LONG + 3600) and not objects.read(layout.LONG_RUNS + run):
        objects.write(layout.LONG_RUNS + run, b"")


def update(objects: ObjectStore, run: str, change: Callable[[RunRecord], RunRecord]) -> RunRecord:
    """Sets the keys that `change` returns for a run's entry, and returns the entry as it then is."""

    def changed(before: Json | None) -> Json | None:
        news = change(run_record.validated(run, copy.deepcopy(before or {})))
        if "job" in news:
            index_if_recoverable(objects, news["job"])
        return {"format": FORMAT, **(before or {}), **news} if news else None

    return cast(RunRecord, compare_and_swap(objects, layout.entry(run), changed) or {})


def _is_later(job: Job, entry: RunRecord) -> bool:
    return "job" not in entry or entry["job"]["attempt"] < job["attempt"]


def note_attempt(objects: ObjectStore, job: Job) -> None:
    """Records an attempt that has begun or is about to. It may be called any number of times."""
    name = layout.job(job["run"], job["attempt"])
    if not objects.read(name):
        with contextlib.suppress(Conflict):
            write_json(objects, name, job, ABSENT)
    update(objects, job["run"], lambda entry: {"job": job, "status": None} if _is_later(job, entry) else {})


def begin_attempt(objects: ObjectStore, job: Job) -> bool:
    """Tries to make this job the run's next attempt, and returns whether it is. One caller wins, and none after a cancel."""

    def change(entry: RunRecord) -> RunRecord:
        return {"job": job, "status": None} if _is_later(job, entry) and not entry.get("cancelled") else {}

    entry = update(objects, job["run"], change)
    return not entry.get("cancelled") and entry["job"] == job


def cancel(objects: ObjectStore, run: str) -> None:
    update(objects, run, lambda entry: {"cancelled": True})


def numbered(objects: ObjectStore, folder: str, ending: str = "") -> list[int]:
    """Returns the numbers of the workers that have an object in a folder."""
    stems = (name[: len(name) - len(ending)] for name in objects.list(folder, deep=False) if name.endswith(ending))
    return sorted(int(stem) for stem in stems if stem.isascii() and stem.isdigit())


def records(objects: ObjectStore, job: Job, most: int | None = None) -> dict[int, Sent]:
    """Returns the records that the workers last uploaded. A live record may be of a worker that has gone since."""
    folder = layout.records(job["run"], job["attempt"])
    numbers = numbered(objects, folder, ".json")[:most]
    found = pools.each(lambda number: read_json(objects, f"{folder}{number}.json"), numbers, 16)
    return {n: cast(Sent, each) for n, each in found.items() if each and "stop" in each and fits(each, _SENT)}


def live_state(objects: ObjectStore, job: Job) -> str | None:
    """Returns the live state that the attempt's first worker reported recently, or None if it is silent or has ended."""
    folder = layout.records(job["run"], job["attempt"])
    first = numbered(objects, folder, ".json")[:1] if job["attempt"] > 1 and "trial" in job else []
    sent = read_json(objects, f"{folder}{min(first, default=0)}.json") or {}
    if isinstance(sent.get("given_to"), int):
        sent = read_json(objects, f"{folder}{sent['given_to']}.json") or {}
    is_recent = fits(sent, {"sent": NUMBER}) and sent["sent"] > time.time() - SILENT
    return sent["state"] if is_recent and sent.get("state") in LIVE_STATES else None


def sure_end(objects: ObjectStore, job: Job, sent: dict[int, Sent] | None = None) -> Status | None:
    """Returns the status of an end that every worker outlived, which no loss of the pod can change. `sent` is from `records`."""
    whole = numbered(objects, layout.whole(job["run"], job["attempt"]))
    if len(whole) < job["worker_count"] and not (job.get("trial") or {"shares": False})["shares"]:
        return None
    sent = sent or records(objects, job)
    status = restarts.status(job, sent, {})
    if status["state"] in (*LIVE_STATES, "lost") or any(each.get("restarted") for each in sent.values()):
        return None
    is_warned = any(each.get("noticed") for each in sent.values())
    return status if not is_warned or status["state"] in ("preempted", "cancelled") else None


def stored_status(objects: ObjectStore, run: str) -> Status | None:
    """Returns a run's status from the store alone, or None if the store does not know the run."""
    entry = read(objects, run)
    if not (job := entry.get("job")):
        return None
    if (end := run_record.end_of(entry)) and end["state"] != "lost":
        return end
    ended = {number: each for number, each in records(objects, job).items() if each["state"] not in LIVE_STATES}
    return restarts.status(job, ended, {})


def note_end(objects: ObjectStore, job: Job) -> None:
    """Records a sure end in the run's entry, so that listings need not read every record.

    Of workers that end at once, the last sees all the others.
    """
    if status := sure_end(objects, job):
        update(objects, job["run"], lambda entry: {} if _is_earlier(job, entry) else {"seen": status})


def _is_earlier(job: Job, entry: RunRecord) -> bool:
    return "job" in entry and job["attempt"] < entry["job"]["attempt"]
