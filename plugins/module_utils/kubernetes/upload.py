"""Keeps a pod's part of an attempt in the run's store, as a worker's daemon does."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import TYPE_CHECKING

from ..diagnosis import restarts
from ..protocol.kubernetes import WORK
from ..store import addresses, folder, layout, pending_uploads, run_index
from ..store.interface import ObjectStore, StoreError
from ..store.uploader import Uploader
from ..system.files import WorkerError
from ..workspace import attempts

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.record import Record
    from ..protocol.submit import Restart

_PATIENCE = 1800.0  # seconds for which a store that fails may hold a pod whose script has ended
_TICK = 0.1


def open_store(address: str, job: Job) -> ObjectStore:
    """Returns the run's store. Refuses one that this pod cannot use, or that lacks what the launch has put there."""
    objects, code = addresses.open_store(address), job["code"]
    try:
        addresses.check_access(objects, f"{layout.code(code)}{layout.snapshot(code)}.json")
    except StoreError as error:
        raise WorkerError(
            "The pod cannot use the store. "
            f"With pod_patch, mount the store, or set a serviceAccountName that has access to it.\n{error}"
        ) from None
    return objects


def next_attempt(objects: ObjectStore, job: Job) -> Restart:
    """Returns the first attempt that has not started. Only the store knows of those that Kueue has preempted."""
    last = run_index.read(objects, job["run"]).get("job", job)
    records = run_index.records(objects, last)
    number, restarted, earlier = last["attempt"], last["restarted"], last["earlier"]
    if not any("started" in record for record in records.values()):
        return {"attempt": number, "restarted": restarted, "created": last["created"], "earlier": earlier}
    is_restarted = any(record.get("restarted") for record in records.values())
    if is_restarted and (restart := restarts.decide(last, records, [], 0, time.time()).restart):
        return restart
    lasted = max(record.get("sent", 0) - record["started"] for record in records.values() if "started" in record)
    earlier = restarts.earlier_than_next(last, restarts.status(last, records, {}), round(lasted, 1))
    earlier[-1].update(
        {"kind": "shutdown", "worker": None, "summary": "Its Job was suspended, as when Kueue preempts it."}
    )
    return {"attempt": number + 1, "restarted": restarted, "created": time.time(), "earlier": earlier}


def is_cancelled(objects: ObjectStore, job: Job) -> bool:
    with contextlib.suppress(StoreError):
        return run_index.read(objects, job["run"]).get("cancelled", False)
    return False


class Upload:
    """An attempt's folder, which is sent to the store while the script runs."""

    def __init__(self, address: str, job: Job, record: Record) -> None:
        self._attempt = attempts.Attempt(WORK, job["run"], job["attempt"])
        self._alive = self._attempt.create(job, record)
        self._log = self._attempt.path(f"worker-{record['worker']}.log")
        checkpoints = attempts.checkpoints(address, job["run"])
        self.variables = {"PODPLAY_OUTPUT": self._attempt.output, "PODPLAY_CHECKPOINTS": checkpoints}
        if not addresses.is_bucket(address):
            folder.try_to_make(address, checkpoints)
        pending_uploads.put(self._attempt, {"store": address})
        self._uploader = Uploader(WORK)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            self._uploader.look()
            time.sleep(5 * _TICK)

    def log(self, data: bytes) -> None:
        with contextlib.suppress(OSError), open(self._log, "ab") as file:
            file.write(data)

    def hurry(self) -> None:
        self._uploader.hurry()

    def finish(self, record: Record) -> None:
        """Saves the final record, and returns when everything is in the store, or the store has failed for too long."""
        self._attempt.save(record)
        os.close(self._alive)
        worked = time.monotonic()
        while os.path.exists(self._attempt.unsent) and time.monotonic() < worked + _PATIENCE:
            if "problem" not in pending_uploads.receipt(self._attempt):
                worked = time.monotonic()
            time.sleep(_TICK)
        if problem := pending_uploads.receipt(self._attempt).get("problem"):
            print(f"podplay: the store lacks a part of this pod's logs or output. {problem}", file=sys.stderr)
