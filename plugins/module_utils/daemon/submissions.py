"""The runs that were submitted together, as a daemon keeps them: on the disk, except for their secrets."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING, cast

from ..protocol.daemon_calls import RESTART
from ..protocol.shapes import fits
from ..protocol.states import SUBMISSIONS
from ..system import files
from ..system.files import WorkerError
from ..workspace import attempts
from ..workspace.attempts import Attempt

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..protocol.job import Job
    from ..protocol.record import Record, Stop
    from ..protocol.states import RunState
    from ..protocol.submit import SavedSubmission, TrialVerdict
    from ..system.link import Link

_SECRETS_LOST = (
    "Its secrets were kept only in the worker's memory, and were lost when the worker or podplay's daemon restarted. "
    "`podplay rerun` submits them again."
)


def next_attempt(job: Job, changes: Mapping[str, object]) -> Job:
    """Returns the job of a later attempt. `changes` come from a socket or a store, so they cannot alter what runs."""
    later = cast("Job", {**job, **changes})
    if changes.keys() != RESTART.keys() or not fits(dict(changes), RESTART) or later["attempt"] <= job["attempt"]:
        raise WorkerError("The next attempt may differ from the last only in its number, its time and its history.")
    return later


class Submission:
    """One run, or the trials of a sweep. `environ` is that of the launch's login, or None once it has been lost."""

    def __init__(self, root: str, saved: SavedSubmission, environ: dict[str, str] | None) -> None:
        self.root, self.saved, self.environ = root, saved, environ
        self.job, self.spec = job, spec = saved["job"], saved["spec"]
        self.name, self.worker, self.timeout = (
            f"{job['run']}.{job['attempt']}",
            spec["worker"],
            spec["options"]["timeout"],
        )
        self.runs = [each["run"] for each in saved["trials"]] or [job["run"]]
        self.is_sweep = bool(saved["trials"])
        self.shares = any(each["trial"]["shares"] for each in saved["trials"])  # each trial gets one task
        self.notifies = self.owes_notice = saved["had_url"] or saved["had_pod_url"]
        self.has_urls = bool(spec["notify"]) or not saved["had_url"]  # the pod's own is on the disk
        self.verdicts: dict[str, TrialVerdict] = {}  # of a sweep's trials that have ended
        self.is_confirmed = environ is None
        self._path = os.path.join(root, SUBMISSIONS, f"{self.name}.json")

    def jobs(self) -> list[Job]:
        return [cast("Job", {**self.job, **each}) for each in self.saved["trials"]] or [self.job]

    def require_secrets(self) -> None:
        if self.environ is None and self.saved["had_secrets"]:
            raise WorkerError(_SECRETS_LOST)

    def save(self) -> None:
        """Writes it to the disk without its secrets, under a name that counts only once `confirm` has changed it."""
        spec = {**self.spec, "secrets": {"env": {}, "texts": {}, "masks": []}, "uv_env": {}, "notify": None}
        config = {**self.saved["config"], "environment": {}}
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        files.write_json(f"{self._path}.new", {**self.saved, "spec": spec, "config": config})

    def confirm(self) -> None:
        os.replace(f"{self._path}.new", self._path)
        self.is_confirmed = True

    def remove(self) -> None:
        files.remove(self._path)
        files.remove(f"{self._path}.new")


class HeldAttempt:
    """The current attempt of a run that the daemon has not let go of. It counts as alive for as long as that lasts.

    So nobody takes the end of an attempt for the end of the run, nor a daemon's restart for the loss of its queue.
    """

    def __init__(self, root: str, job: Job, worker: int) -> None:
        self.job, self.run, self.attempt = job, job["run"], Attempt(root, job["run"], job["attempt"])
        self._first = attempts.first_record(job, worker, "starting")
        self.is_supervised = False
        self.has_ended = False
        self.closed_for: Stop | None = None  # no restart follows
        self.supervisor: Link | None = None  # while that waits to go
        self.is_linked = True

    def create(self, state: RunState) -> None:
        attempt = self.attempt
        if os.path.exists(attempt.output):
            raise WorkerError(f"It already has attempt {attempt.number} of the run {self.run}.")
        try:
            os.makedirs(os.path.dirname(attempt.held), exist_ok=True)
            os.close(os.open(attempt.held, os.O_WRONLY | os.O_CREAT, 0o600))
            os.close(attempt.create(self.job, {**self._first, "state": state}))
            attempt.reserve_space(4096)  # enough for the end of a run that never starts
        except OSError:  # as on a full disk
            attempt.discard()
            raise
        if store := self.job.get("store"):  # from now on, as it may end without ever having a supervisor
            from ..store import pending_uploads

            with contextlib.suppress(OSError):
                pending_uploads.put(attempt, {"store": store})

    def record(self) -> Record:
        return self.attempt.record() or self._first

    def note(self, fields: Record | dict[str, object]) -> None:
        self.attempt.save(cast("Record", {**self.record(), **fields}))

    def end(self, stop: Stop) -> None:
        """Records the end of an attempt for which no supervisor does. Its own first reason, or a cancel, comes before `stop`."""
        record = self.record()
        stop = {"worker": None, "time": time.time(), **(record["stop"] or self.attempt.cancellation() or stop)}
        self.note({**attempts.ended({**record, "stop": stop}, stop["kind"]), "ended": time.time()})

    def has_begun(self) -> bool:
        """Returns whether it has had a supervisor, or an end. Its log shows that if a loss of power has emptied its record."""
        record, names = self.record(), files.names_in(self.attempt.folder)
        return bool(record["tasks"] or "ended" in record) or any(name.startswith("worker-") for name in names)

    def may_restart(self) -> bool:
        stop = self.record()["stop"]
        if (
            self.closed_for
            or self.attempt.cancellation()
            or (stop and stop["kind"] in ("shutdown", "reboot", "undone"))
        ):
            return False
        return self.job.get("restarted", 0) < self.job.get("restarts", 0)
