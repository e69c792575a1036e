"""Takes a run's state from its store, where its workers are gone or its records on them are another Unix user's."""

from __future__ import annotations

import time
from collections.abc import Callable

from ....module_utils.protocol.answers import Claims
from ....module_utils.protocol.record import Record
from ....module_utils.protocol.states import LIVE_STATES, RunState
from ....module_utils.store import run_index
from ....module_utils.system import claims
from ...model.pod import PRACTICE_POD
from ...model.run import Run
from ...store.repository import RunRepository


def with_ended_records(run: Run, store: RunRepository) -> Run:
    """Adds the stored records that have ended to the run. A live record says nothing of how its worker is now."""
    records = store.records(run.job) if len(run.reached()) < run.job["worker_count"] else {}
    for number, record in records.items():
        if number not in run.reached() and record["state"] not in LIVE_STATES:
            run.records[number] = record
            run.unreachable.pop(number, None)
            run.stored.add(number)
    is_elsewhere = records and run.job["pod"] == PRACTICE_POD and not run.records
    if is_elsewhere and store.live_state(run.job):
        why = "the run goes on, but on the practice pod of another machine or PODPLAY_HOME"
        run.unreachable = dict.fromkeys(range(run.job["worker_count"]), why)
    if (
        records and run.stored and not run.settled
    ):  # a pod that has gone since, as by deleting itself, was not preempted
        run.settled = store.ask(lambda objects: run_index.sure_end(objects, run.job, records), run.id)
    return run


def add_foreign(run: Run, store: RunRepository, ask_for_claims: Callable[[], dict[int, Claims]]) -> None:
    """Fills in a run of which no worker has a record, if its claims or its stored records show another Unix user's root."""
    stored = store.records(run.job)
    if len(stored) == run.job["worker_count"] and not any(each["state"] in LIVE_STATES for each in stored.values()):
        return
    seen = ask_for_claims()
    foreign_claims = [
        claim
        for answer in seen.values()
        for claim in answer["claims"]
        if (claim["run"] == run.id or claims.covers(claim, run.id)) and claim.get("root") != answer["root"]
    ]
    elsewhere = [
        record
        for number, record in stored.items()
        if number in seen and record["state"] in LIVE_STATES and record.get("root") not in (None, seen[number]["root"])
    ]
    if not (foreign_claims or elsewhere):
        return
    run.foreign = True
    is_live = foreign_claims or any(record.get("sent", 0) > time.time() - run_index.SILENT for record in elsewhere)
    state: RunState = "queued" if all("number" in claim for claim in foreign_claims) else "running"
    for number in seen.keys() & range(run.job["worker_count"]):
        assumed: Record = {"worker": number, "state": state, "stop": None, "tasks": []}
        if is_live or (number in stored and stored[number]["state"] not in LIVE_STATES):
            run.records[number] = stored.get(number, assumed)
            run.stored.add(number)
        else:
            run.unreachable[number] = "the run is another Unix user's, and the store has not heard from it lately"
