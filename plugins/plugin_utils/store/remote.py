"""The controller's connection to one shared store, with a circuit breaker and a cache of its records in PODPLAY_HOME."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ...module_utils.diagnosis import text
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.states import FORMAT
from ...module_utils.store import addresses, layout, run_index, run_inputs, run_record
from ...module_utils.store.interface import ObjectStore, Outage, StoreError, as_json, read_json, write_json
from ...module_utils.store.run_record import RunRecord
from ..model.cloud import place_of
from ..model.errors import Exit, PodplayError
from ..output import report
from . import pod_specs, snapshots

if TYPE_CHECKING:
    from ...module_utils.gcp.rest import Token

TIMEOUT = 10.0
_FRESH = 1.0
_LISTING_FRESH = 5.0
_COOLDOWN = 30.0  # for so long a store that has failed is not asked, so that its timeouts do not add up
_BATCH = 32
_NEVER = float("-inf")


def as_error(error: StoreError) -> PodplayError:
    return PodplayError(str(error), Exit.UNREACHABLE if isinstance(error, Outage) else Exit.NOT_STARTED)


@contextlib.contextmanager
def required() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise as_error(error) from None


def needs_store(job: Job) -> bool:
    """Returns whether the job must have a working store, as nobody may be there to find out that rights were lacking."""
    return job["down_after"] or job["unattended"]


def trusted(record: RunRecord) -> RunRecord:
    """Drops a record's API endpoint unless it is Google's, or the one address that is called with no credentials."""
    if cloud := record["job"]["cloud"] if "job" in record else None:
        endpoint = cloud["options"].get("api_endpoint")
        if not re.fullmatch(r"(https://[\w.-]+\.googleapis\.com|http://127\.0\.0\.1)(:[0-9]+)?", str(endpoint)):
            cloud["options"]["api_endpoint"] = None
    return record


class Remote:
    """Fetches a run's record only when it has changed. If a read fails, the cache stands in, with one warning."""

    def __init__(self, address: str, token: Token, home: ObjectStore) -> None:
        self.address, self.objects = address, addresses.open_with_timeout(address, token, TIMEOUT)
        self.failures = 0
        self._home, self._cache = home, f"stores/{hashlib.sha256(os.fsencode(address)).hexdigest()[:16]}/"
        self._known: dict[str, tuple[str, RunRecord]] = {}  # with their generations
        self._checked: dict[str, float] = {}
        self._listing: dict[str, str] = {}
        self._start = ""  # the listing has the runs from this id on
        self._listed = self._failed = _NEVER
        self._ahead = _BATCH  # records to fetch at once. A caller that keeps asking gets more

    @property
    def circuit_open(self) -> bool:
        return time.monotonic() < self._failed + _COOLDOWN

    def _trip(self, error: StoreError, consequence: str) -> None:
        earlier = self.failures
        self.failures, self._failed = earlier + 1, time.monotonic()
        if not earlier:
            report.warn(f"{error}\n{consequence}")

    @contextlib.contextmanager
    def or_warn(self, consequence: str = "") -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._trip(error, consequence or "What this machine knows is used instead.")

    @contextlib.contextmanager
    def for_launch(self, job: Job) -> Iterator[None]:
        """Refuses the launch for an error of the store, unless that is an outage and the job can do without the store."""
        try:
            yield
        except StoreError as error:
            if not isinstance(error, Outage) or needs_store(job):
                raise as_error(error) from None
            self._trip(
                error,
                "The run goes ahead, and its workers send their part once they can. "
                "Its code is sent by the next podplay command here that uses the store.",
            )

    def runs(self, start: str) -> list[str]:
        if not self.circuit_open and (time.monotonic() > self._listed + _FRESH or start < self._start):
            with self.or_warn():
                self._listing = _generations(self.objects, layout.RUNS, start)
                self._listed, self._start = time.monotonic(), start
        known = _generations(self._home, self._cache, start) if self.circuit_open else self._listing
        return [run for run in known if run >= start]

    def _cached(self, run: str) -> tuple[str, RunRecord]:
        if run not in self._known:
            copy = read_json(self._home, f"{self._cache}{run}.json") or {}
            self._known[run] = copy.get("generation", ""), run_record.upgraded(copy.get("entry", {}))
        return self._known[run]

    def _fetch(self, run: str) -> None:
        stored = self.objects.read(layout.entry(run))
        generation, found = stored.generation if stored else "", as_json(stored) or {}
        if generation != self._cached(run)[0]:
            is_newer = found.get("format", FORMAT) != FORMAT
            record = {} if is_newer else trusted(run_record.validated(run, found))
            if stored and (not found or record.keys() != found.keys()):
                why = "was written by a newer podplay" if is_newer else "is damaged"
                report.warn(f"{self.address}/{layout.entry(run)} {why}, and is left out.")
                record = {}
            elif stored:
                with contextlib.suppress(OSError):
                    write_json(self._home, f"{self._cache}{run}.json", {"generation": generation, "entry": record})
            self._known[run] = generation, record
        self._checked[run] = time.monotonic()
        if run in self._listing:
            self._listing[run] = generation

    def _refresh(self, run: str) -> None:
        """Refreshes a run's record. Just after a listing it fetches older records too, as they will be asked for next."""
        if time.monotonic() > self._listed + _LISTING_FRESH or run < self._start:
            self._fetch(run)
        elif run not in self._listing:
            self._known[run] = "", {}
        elif self._listing[run] != self._cached(run)[0]:
            older = (name for name in self._listing if name <= run and self._listing[name] != self._cached(name)[0])
            with ThreadPoolExecutor(_BATCH) as pool:
                list(pool.map(self._fetch, list(itertools.islice(older, self._ahead))))
            self._ahead = min(2 * self._ahead, 16 * _BATCH)
            self._listed = time.monotonic()

    def load(self, run: str) -> RunRecord:
        if not layout.is_plain(run):
            return {}
        if not self.circuit_open and time.monotonic() > self._checked.get(run, _NEVER) + _FRESH:
            with self.or_warn():
                self._refresh(run)
        return self._cached(run)[1]

    def invalidate(self, run: str) -> None:
        """Makes the next load of the run's record ask the store."""
        self._checked.pop(run, None)
        self._listed = _NEVER

    def update(self, run: str, change: Callable[[RunRecord], RunRecord]) -> None:
        self.invalidate(run)
        run_index.update(self.objects, run, change)

    def upload_inputs(self, job: Job, announce: bool = False) -> None:
        """Uploads the job's code, its package list and its pod's spec, as far as this machine has them."""
        objects, identity = self.objects, job["resolution"]
        sent = snapshots.put(objects, job["code"]) if snapshots.is_here(job["code"]) else 0
        resolution = identity and run_inputs.resolution(self._home, identity)
        if resolution and not run_inputs.resolution(objects, resolution["id"]):
            write_json(objects, layout.resolution(resolution["id"]), resolution)
        if cloud := job["cloud"]:
            pod_specs.put(objects, place_of(job["pod"], cloud))
        if announce:
            report.say(f"Store: {self.address}" + (f" ({text.size(sent)} of code sent)" if sent else ""))


def _generations(objects: ObjectStore, folder: str, start: str) -> dict[str, str]:
    """Returns the generation of each RUN.json in a folder, by run and the newest first."""
    listed = sorted(objects.list(folder, deep=False, start=start).items(), reverse=True)
    return {name[:-5]: each.generation for name, each in listed if name.endswith(".json") and layout.is_plain(name)}
