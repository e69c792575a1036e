"""The RunBackend interface, and the types that it takes and returns."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Protocol

from ...module_utils.protocol.job import CloudRef, Job, PodFacts
from ..model.errors import PodplayError
from ..model.run import Run
from ..output.lines import LogPrinter
from ..transport.fleet import Fleet


class Place(NamedTuple):
    """Where a new run would go."""

    name: str
    platform: str
    worker_count: int
    cloud: CloudRef | None = None
    fetches: bool = False  # the code is taken from its origin, so it has to be pushed
    chips_per_worker: int | None = None
    facts: PodFacts | None = None


class History(NamedTuple):
    runs: list[Run]  # newest first
    problem: PodplayError | None  # why some may be missing


class Watching(NamedTuple):
    """What to do with a run's logs."""

    screen: LogPrinter | None = None
    folder: Path | None = None  # where they are saved
    follow: bool = False  # until the run has ended
    workers: set[int] | None = None
    logs: list[str] | None = None
    last: int | None = None  # lines of each
    timeout: float | None = None
    cancel_on_abort: bool = False  # the run is cancelled if we go away before it has ended or the time is up


class Fetched(NamedTuple):
    """The result of fetching a run's logs or files."""

    workers: set[int]  # those from which all came
    missing: dict[int, str]  # and why not from the others
    problem: PodplayError | None = None
    changed: bool = False
    timed_out: bool = False
    reached: bool = True  # False: the pod is gone, so there was nobody to ask


class Stopped(NamedTuple):
    changed: bool  # something was still running
    problem: PodplayError | None


class RunBackend(Protocol):
    """A place that runs jobs. `stream` and `collect` bring the Run that they are given up to date."""

    fleet: Fleet | None  # the open connections to the workers' agents. A cluster has none

    def place(self) -> Place:
        """Returns where a new run would go, without connecting. Refuses settings that this backend cannot honour."""

    def validate(self, job: Job) -> None:
        """Refuses a job that cannot run here."""

    def observe(self, run: str | None) -> Run:
        """Returns the run that is named, or the owner's latest."""

    def history(self) -> History: ...

    def stream(self, run: Run, watching: Watching) -> Fetched: ...

    def stop(self, run: Run) -> Stopped:
        """Cancels the run, and returns once its processes are gone."""

    def collect(self, run: Run, folder: Path, workers: set[int] | None = None) -> Fetched:
        """Fetches the run's logs, and whatever else it has left, into `folder`."""

    def close(self) -> None: ...
