"""The runs in the repository, as they were last seen. Nothing here asks a pod."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ...module_utils.diagnosis import restarts
from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.states import LIVE_STATES
from ...module_utils.store import layout, run_index, run_record
from ...module_utils.store.run_record import RunRecord
from .. import home
from ..model import naming
from ..model.errors import PodplayError, suggestion
from .repository import RunRepository, full_id

UNKNOWN = "unknown"  # the state of a run whose end has not been seen from here
_SAMPLED = 16  # workers, whose stored records are read for the metrics of a live run
_SLACK = 60.0  # between the time in a run's id and that in its job


class StoredRun(NamedTuple):
    job: Job
    status: Status


def everything(store: RunRepository) -> Iterator[StoredRun]:
    """Returns the stored runs, newest first."""
    return filter(None, (_load(store, run) for run in store.runs()))


def _launch_time(job: Job) -> float:
    return job["earlier"][0]["created"] if job["earlier"] else job["created"]  # each attempt has a time of its own


def launched(store: RunRepository, since: float | None, until: float | None) -> Iterator[StoredRun]:
    """Yields the runs that were launched in a span of time, newest first. Only their records are read, as they are needed."""
    first, last = since or 0.0, math.inf if until is None else until
    end = "~" if until is None else layout.first_id(until + _SLACK)
    # The latest are listed apart, as a caller seldom wants more.
    for start in (
        (layout.first_id(min(last, time.time()) - layout.LONG), "")
        if since is None
        else (layout.first_id(first - _SLACK),)
    ):
        found = (_load(store, run) for run in store.runs(start) if run < end)
        yield from (each for each in found if each and first <= _launch_time(each.job) < last)
        end = start


def live_between(store: RunRepository, since: float, until: float) -> list[StoredRun]:
    """Returns the runs that may have been live in a span of time, each with the time that it has taken so far."""
    runs = list(launched(store, since - layout.LONG, until))
    earlier = store.long_runs() - {each.job["run"] for each in runs}
    runs += filter(None, (_load(store, run) for run in earlier if run < layout.first_id(since)))

    def refreshed(each: StoredRun) -> StoredRun:
        if not (each.job["store"] and _is_open(each.status)):
            return each
        records = store.records(each.job)
        heard = {number: _as_last_heard(record) for number, record in records.items()}
        return each._replace(status=restarts.status(each.job, heard, {})) if records else each

    with ThreadPoolExecutor(32) as pool:
        open_runs = {each.job["run"]: each for each in pool.map(refreshed, [r for r in runs if _is_open(r.status)])}
    return [open_runs.get(each.job["run"], each) for each in runs]


def _as_last_heard(record: run_index.Sent) -> run_index.Sent:
    """Returns a stored record that has lasted until it was sent. One whose worker has been silent since has ended there."""
    if record["state"] not in LIVE_STATES or "sent" not in record:
        return record
    is_silent = record["sent"] < time.time() - run_index.SILENT
    return {**record, "ended": record["sent"], "state": "lost" if is_silent else record["state"]}


def jobs(store: RunRepository, pod: str | None, runs: Iterable[str] | None = None) -> Iterator[Job]:
    """Returns the jobs of these runs, or of all runs and the newest first, that were launched on a pod of this name."""
    found = (store.load(run).get("job") for run in (store.runs() if runs is None else runs))
    return (job for job in found if job and pod in (None, job["pod"]))


def _load(store: RunRepository, run: str) -> StoredRun | None:
    record = store.load(run)
    return StoredRun(job, run_record.end_of(record) or _unknown(job)) if (job := record.get("job")) else None


def _unknown(job: Job) -> Status:
    status = restarts.status(job, {}, {})
    for worker in status["workers"]:
        worker["state"] = UNKNOWN
    return {**status, "state": UNKNOWN, "cause": None}


def _is_open(status: Status) -> bool:
    """Returns whether the run may still be live. One found lost with no word from any worker may only have been out of reach."""
    unheard = all(worker["state"] in ("lost", "unreachable") and not worker["tasks"] for worker in status["workers"])
    return status["state"] == UNKNOWN or (status["state"] == "lost" and unheard)


def with_live_states(store: RunRepository, runs: list[StoredRun]) -> list[StoredRun]:
    """Returns the runs with the live states that their workers report to the shared store."""

    def refreshed(each: StoredRun) -> StoredRun:
        state = store.live_state(each.job) if each.job["store"] and _is_open(each.status) else None
        if not state:
            return each
        heard = restarts.status(each.job, store.records(each.job, _SAMPLED), {})
        return each._replace(status={**_unknown(each.job), "state": state, "metrics": heard["metrics"]})

    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(refreshed, runs)) if store.remote() else runs


def pods_with_queues(store: RunRepository, runs: Iterable[str]) -> set[str]:
    """Returns the pods on which one of these runs may still be queued, which only the pod can tell."""
    open_jobs = (record.get("job") for record in map(store.load, runs) if not run_record.end_of(record))
    return {job["pod"] for job in open_jobs if job and job["queue"] and not job["store"]}


def named(store: RunRepository, name: str, pod: str | None = None) -> str | None:
    return naming.latest(
        (each.status for each in everything(store) if pod in (None, each.job["pod"])), name, home.owner()
    )


def one(store: RunRepository, word: str, pod: str | None = None) -> StoredRun:
    """Returns the run with this id, part of an id, or name."""
    run = full_id(store, word) if naming.is_part_of_an_id(word) else named(store, word, pod)
    if not (found := run and _load(store, run)):
        hint = suggestion(word, {each.status["name"] or "" for each in everything(store)})
        if remote := store.remote():
            raise PodplayError(
                f"{remote.address} has no run {word}.{hint} `podplay runs --all-projects` lists its runs."
            )
        raise PodplayError(
            f"This machine knows no run {word}.{hint} `podplay runs --all-projects` lists what it knows."
        )
    return found


def note_ends(store: RunRepository, statuses: Iterable[Status]) -> None:
    """Saves these ends for listings only. The cloud has not been asked about them, so no verdict may rest on them."""
    news: dict[str, RunRecord] = {}
    for status in statuses:
        record = store.load(status["run"]) if status["state"] not in (*LIVE_STATES, "lost") else {}
        if "job" in record and status not in (record.get("status"), record.get("seen")):
            news[status["run"]] = {"seen": status}
    with contextlib.suppress(OSError):
        store.save_all(news)
