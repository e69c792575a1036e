"""The two steps of a start: every worker gets ready, and only then all go."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING

from ..protocol import placeholders, withheld
from ..protocol.states import FORMAT
from ..supervisor import guard, invocation
from ..system import files, procs
from ..system.files import Refusal
from ..workspace import outputs
from ..workspace.attempts import Attempt
from ..workspace.slots import Slot

if TYPE_CHECKING:
    from ..protocol import requests
    from ..protocol.record import Record
    from ..supervisor.order import Order
    from .visit import Visit


def _order(visit: Visit, request: requests.Prepare, attempt: Attempt) -> Order:
    secrets = request["secrets"]
    job = withheld.revealed(request["job"], secrets["texts"])
    slot = Slot(visit.root, job["code"], visit.held_claim().slot)
    tasks = [
        invocation.in_container(slot, job, task, attempt, secrets["env"], visit.engine(), visit.config["driver_logs"])
        if job["image"]
        else invocation.in_environment(slot, job, task, attempt, secrets["env"])
        for task in request["tasks"]
    ]
    masks = list(secrets["masks"])
    for task in request["tasks"] if masks else []:
        known = placeholders.values({**task["env"], "PODPLAY_OUTPUT": attempt.output})
        masks += [placeholders.unmarked(mask, known) for mask in secrets["masks"]]
    return {
        "worker_count": job["worker_count"],
        "limits": job["limits"],
        "channel": request["channel"],
        "tasks": tasks,
        "masks": sorted(set(masks)),
    }


def _first_record(request: requests.Prepare, order: Order) -> Record:
    return {
        "format": FORMAT,
        "run": request["job"]["run"],
        "attempt": request["job"]["attempt"],
        "worker": request["worker"],
        "state": "starting",
        "created": time.time(),
        "boot": procs.boot_id(),
        "stop": None,
        "tasks": [{"task": task["task"], "log": task["log"], "exit_code": None} for task in request["tasks"]],
        "containers": [task["container"] for task in order["tasks"] if task["container"]],
    }


def prepare(visit: Visit, request: requests.Prepare) -> bool:
    """Leaves a supervisor waiting for `go`. Returns whether it reached worker 0's."""
    claim, job = visit.held_claim(), request["job"]
    attempt = Attempt(visit.root, job["run"], job["attempt"])
    os.makedirs(attempt.output)
    os.makedirs(os.path.dirname(attempt.unfinished), exist_ok=True)
    os.mkfifo(attempt.control, 0o600)
    control = os.open(attempt.control, os.O_RDWR)
    try:
        order = _order(visit, request, attempt)
        record = _first_record(request, order)
        files.write_json(attempt.unfinished, {})
        files.write_json(attempt.path("job.json"), job)
        files.write_json(attempt.path("record.json"), record)
        if patterns := job.get("output"):
            outputs.note(attempt, order["tasks"][0]["cwd"], patterns)
        attempt.reserve_space()
        visit.supervisor = guard.detach(order, attempt, record, [control, claim.fd], visit.listener)
    finally:
        os.close(control)
        os.close(claim.fd)
        if visit.listener:
            visit.listener.close()
        visit.claim = visit.listener = None
    return visit.supervisor.recv(1) == b"L"


def go(visit: Visit, request: requests.Go) -> None:
    if visit.supervisor is None:
        raise Refusal("The connection dropped during the start.")
    with visit.supervisor as supervisor, contextlib.suppress(OSError):
        visit.supervisor = None
        supervisor.send(b"L" if request["linked"] else b"B")
        if supervisor.recv(1) == b"S":
            return
    # A task that failed at once on a quicker worker is the run's failure, not the start's.
    record = Attempt(visit.root, request["run"], request["attempt"]).record()
    if not (record and record["stop"] and record["stop"]["kind"] == "failure"):
        raise Refusal("The supervisor was stopped before the job could start.")
