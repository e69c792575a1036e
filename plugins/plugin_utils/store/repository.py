"""The runs that this machine knows: those in PODPLAY_HOME, and those in a bucket or a shared folder."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar, Unpack

from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.job import Job, Resolution
from ...module_utils.protocol.states import FORMAT, LIVE_STATES
from ...module_utils.store import addresses, audit, layout, run_index, run_inputs, run_record
from ...module_utils.store.interface import ObjectStore, StoreError, compare_and_swap, read_json, write_json
from ...module_utils.store.run_record import RunRecord
from ...module_utils.system import files
from .. import home
from ..model import naming
from ..model.errors import PodplayError
from .home_store import HomeStore

if TYPE_CHECKING:
    from ...module_utils.gcp.rest import Token
    from ..model.run import Run
    from .remote import Remote

T = TypeVar("T")

_AT_ONCE = 32
_OUTBOX = "unsent/"  # in PODPLAY_HOME, an object for each run and each event that a store has missed


class RunRepository:
    """Loads and saves the records of runs and their inputs.

    Everything is saved in PODPLAY_HOME first, and then shared with the run's store, if it has one. That is the store
    with which the run was launched from here, or else the one that `address` returns when it is first needed.
    `token` makes the source of the user's tokens. Without it, only PODPLAY_HOME is used.
    """

    shared_only = False  # whether lists leave out what only this machine knows

    def __init__(
        self, address: Callable[[], str | None] = lambda: None, token: Callable[[], Token] | None = None
    ) -> None:
        self.home, self._token = HomeStore(), token
        self._address = functools.cache(lambda: normal_address(address()))
        self._remotes: dict[str, Remote] = {}

    def use_group_vars(self) -> None:
        """Uses the podplay_store of group_vars, for a verb that reads no inventory and so has not seen it."""
        from . import group_vars

        if not self._address():
            self._address = functools.cache(lambda: normal_address(group_vars.address()))

    def remote(self, run: str | None = None) -> Remote | None:
        """Returns the shared store in which a run would be, or else the one that the settings name."""
        return self._remote_for(self._own(run) if run else {})

    def _remote_for(self, own: RunRecord) -> Remote | None:
        recorded = own["job"]["store"] if "job" in own else None
        return self._remote_at(("logs_dir" in own and recorded) or self._address() or recorded)

    def _remote_at(self, address: str | None) -> Remote | None:
        if not (address and self._token):
            return None
        if address not in self._remotes:
            from .remote import Remote

            self._remotes.setdefault(address, Remote(address, self._token(), self.home))  # threads may race
        return self._remotes[address]

    @property
    def objects(self) -> ObjectStore | None:
        """The objects of the shared store that the settings name, with the user's rights."""
        return remote.objects if (remote := self.remote()) else None

    def ask(self, work: Callable[[ObjectStore], T], run: str | None = None, consequence: str = "") -> T | None:
        """Calls `work` with the objects of `remote(run)`. Returns None if there is none or it fails, which warns once."""
        if (remote := self.remote(run)) and not remote.circuit_open:
            with remote.or_warn(consequence):
                return work(remote.objects)
        return None

    def records(self, job: Job, most: int | None = None) -> dict[int, run_index.Sent]:
        """Returns the records that the attempt's workers last sent to its store."""
        return self.ask(lambda objects: run_index.records(objects, job, most), job["run"]) or {}

    def live_state(self, job: Job) -> str | None:
        """Returns the live state that the attempt's workers have lately reported to its store."""
        return self.ask(lambda objects: run_index.live_state(objects, job), job["run"])

    def runs(self, start: str = "") -> list[str]:
        """Returns the runs' ids from `start` on, newest first, without reading a record."""
        own, remote = [] if self.shared_only else files.names_in(f"{self.home.address}/{layout.RUNS}"), self.remote()
        return sorted({*(run for run in own if run >= start), *(remote.runs(start) if remote else ())}, reverse=True)

    def long_runs(self) -> set[str]:
        """Returns the ids of the runs that lasted longer than `layout.LONG`."""
        own = () if self.shared_only else self.home.list(layout.LONG_RUNS)
        return {*own, *(self.ask(lambda objects: objects.list(layout.LONG_RUNS)) or ())}

    def add_event(
        self, action: audit.Action, pod: str, store: str | None = None, **details: Unpack[audit.Details]
    ) -> None:
        """Adds an event to the audit trail here, and to that of `store` or of the store that the settings name."""
        name, event = audit.new(action, home.owner(), pod, details)
        with contextlib.suppress(OSError):
            write_json(self.home, name, event)
        if remote := self._remote_at(store or self._address()):
            if not remote.circuit_open:
                with remote.or_warn(
                    "The next podplay command on this machine that uses the store adds this to its audit trail."
                ):
                    write_json(remote.objects, name, event)
                    return
            write_json(self.home, _OUTBOX + name, {**event, "store": remote.address})

    def events(self, since: float, actions: Container[str] | None = None) -> list[audit.Event]:
        """Returns the audit trail from a time on, oldest first."""
        shared = self.ask(lambda objects: audit.since(objects, since, actions)) or {}
        own = {} if self.shared_only else audit.since(self.home, since, actions)
        return sorted({**own, **shared}.values(), key=lambda event: event["time"])

    def _own(self, run: str) -> RunRecord:
        found = read_json(self.home, layout.own_record(run)) or {}
        return run_record.upgraded(found) if found.get("format", FORMAT) == FORMAT else {}

    def load(self, run: str) -> RunRecord:
        """Returns the run's record, which is empty if the run is unknown or cannot be read."""
        own = self._own(run)
        remote = self._remote_for(own)
        # A list of this machine's runs does not go to every store that it has ever used.
        if not remote or (remote.address != self._address() and _is_over(own)):
            return own
        shared = run_record.newer(remote.load(run), {})
        if "job" in own and "job" in shared and own["job"]["created"] == shared["job"]["created"]:
            shared["job"] = max(own["job"], shared["job"], key=lambda job: job["attempt"])
        return {**own, **shared, **run_record.newer(own, shared)}

    def save(self, run: str, news: RunRecord) -> None:
        """Adds to the run's record. What another process adds at the same moment is not lost."""
        self._save_own(run, news)
        self._share(run)

    def save_all(self, news: Mapping[str, RunRecord]) -> None:
        """Adds to the records of many runs, such as the trials of a sweep."""
        for run, each in news.items():
            self._save_own(run, each)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._share, [run for run in news if self.remote(run)]))

    def _save_own(self, run: str, news: RunRecord) -> None:
        with _refusing():
            compare_and_swap(self.home, layout.own_record(run), lambda old: {"format": FORMAT, **(old or {}), **news})
        if (end := run_record.end_of(news)) and end["ended"]:
            run_index.index_if_long(self.home, run, end["ended"])

    def _share(self, run: str) -> None:
        """Tells the store what only this machine knows of a run. What it cannot be told now goes into the outbox."""
        own = self._own(run)
        remote = self._remote_for(own)
        if not remote or not (("job" in own and own["job"]["store"]) or remote.load(run)):
            return
        if not remote.circuit_open or (own.get("cancelled") and remote.failures < 2):  # a cancel is worth another try
            with remote.or_warn(
                "The next podplay command on this machine that uses the store sends it this run's record."
            ):
                remote.update(run, lambda stored: run_record.newer(own, stored))
                return
        write_json(self.home, _OUTBOX + run, {"store": remote.address})

    def upload_inputs(self, job: Job) -> None:
        """Uploads what it takes to repeat and recover a run that is being launched with a store."""
        if not (job["store"] and (remote := self.remote(job["run"]))):
            return
        if not remote.circuit_open:
            with remote.for_launch(job):
                remote.upload_inputs(job, announce=True)
                return
        write_json(self.home, _OUTBOX + job["run"], {"store": remote.address})

    def flush_outbox(self) -> None:
        """Sends the stores that this command has used whatever they missed while they were down."""
        for run in self.home.list(_OUTBOX) if self._remotes else ():
            missed = read_json(self.home, _OUTBOX + run) or {}
            remote = self._remotes.get(missed.pop("store", ""))
            if remote and not remote.circuit_open and run.startswith(layout.AUDIT):
                with remote.or_warn("The store's audit trail still lacks an action that was taken from this machine."):
                    write_json(remote.objects, run, missed)
                    self.home.delete(_OUTBOX + run)
            elif remote and not remote.circuit_open:
                with remote.or_warn(
                    "The store still lacks part of a run that was launched or followed from this machine."
                ):
                    if job := self.load(full_id(self, run)).get("job"):  # it may be a sweep's id
                        remote.upload_inputs(job)
                    self.home.delete(_OUTBOX + run)
                    self._share(run)

    def fetch_code(self, job: Job) -> None:
        """Fetches a run's snapshot from its store, if this controller lacks it."""
        if self.remote(job["run"]):
            from . import snapshots

            self.ask(lambda objects: snapshots.fetch_if_lacking(objects, job["code"]), job["run"])

    def resolution(self, identity: str) -> Resolution | None:
        found = run_inputs.resolution(self.home, identity)
        if not found and (found := self.ask(lambda objects: run_inputs.resolution(objects, identity))):
            self.save_resolution(found)
        return found

    def save_resolution(self, resolution: Resolution) -> None:
        write_json(self.home, layout.resolution(resolution["id"]), resolution)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise PodplayError(str(error)) from None


def normal_address(address: str | None) -> str | None:
    with _refusing():
        return addresses.normal(address) if address else None


def _is_over(record: RunRecord) -> bool:
    end = run_record.end_of(record)
    return bool(end and end == record.get("status") and end["state"] in ("succeeded", "cancelled"))


def full_id(store: RunRepository, part: str) -> str:
    """Returns the id of the known run that starts or ends with `part`. A sweep's id gives its last trial."""
    runs = {known: known for known in store.runs(part if naming.is_id(part) else "")}
    if not naming.is_trial(part):
        runs = {known.rpartition("-")[0] if naming.is_trial(known) else known: known for known in sorted(runs)}
    fitting = [run for known, run in runs.items() if known.startswith(part) or known.endswith(part)]
    if len(fitting) == 1:
        return fitting[0]
    if not naming.is_id(part):
        raise PodplayError(
            f"'{part}' is neither a run's id nor a part that matches only one id. `podplay runs` lists the runs."
        )
    return part


def settled(store: RunRepository, job: Job) -> Status | None:
    """Returns the final status of the job's attempt, if it has been seen."""
    saved = store.load(job["run"]).get("status")
    is_final = saved and saved["attempt"] == job["attempt"] and saved["state"] not in (*LIVE_STATES, "lost")
    return saved if is_final else None


def keep_end(store: RunRepository, run: Run, status: Status) -> None:
    """Saves the status of an attempt that has ended, unless a later attempt is known."""
    record = store.load(run.id)
    is_latest = record.get("job", run.job)["attempt"] <= status["attempt"]
    is_whole = not (run.damaged or run.told or run.foreign)  # or we know only a part of it
    if status["state"] not in LIVE_STATES and is_whole and is_latest and record.get("status") != status:
        store.save(run.id, {"job": run.job, "status": status})
        run.settled = None if status["state"] == "lost" else status
