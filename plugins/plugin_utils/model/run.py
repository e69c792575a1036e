"""One attempt at a run, as it was last seen."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils.diagnosis import restarts, text
from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.job import Job, upgrade_job
from ...module_utils.protocol.policy import Login
from ...module_utils.protocol.record import Record, Stop, Undelivered
from ...module_utils.protocol.states import FORMAT, LIVE_STATES, USUAL_GRACE
from .errors import Exit, PodplayError


class NoRun(PodplayError):
    """The pod does not have the run that was asked for."""


@dataclass
class Run:
    job: Job
    records: dict[int, Record | None] = field(default_factory=dict)  # None: it cannot be read; no key: there is none
    unreachable: dict[int, str] = field(default_factory=dict)
    settled: Status | None = None  # an end that was seen before, and stands when the workers can no longer tell
    damaged: bool = False  # no copy of its job.json can be read, so `job` is an outline
    told: Status | None = None  # by a backend that knows more than the records do
    stored: set[int] = field(default_factory=set)  # the workers whose records came from a shared store
    foreign: bool = False  # it is another Unix user's, so only its claims and its store tell of it
    logins: dict[int, Login] = field(
        default_factory=dict
    )  # by worker, if it is another Unix user's and sudo reaches it
    undelivered: list[Undelivered] = field(default_factory=list)  # the notices that its workers could not deliver

    def __post_init__(self) -> None:
        if self.job.get("format", 1) > FORMAT:
            raise PodplayError(f"The run {self.id} was recorded by a newer podplay. Upgrade podplay.")

    @property
    def id(self) -> str:
        return self.job["run"]

    @property
    def sweep(self) -> str | None:
        return self.job["trial"]["sweep"] if "trial" in self.job else None

    @property
    def whole_id(self) -> str:
        """Returns the run's id, or for a trial its sweep's id."""
        return self.sweep or self.id

    @property
    def frozen(self) -> list[int]:
        """Returns the workers whose supervisor is stopped, as by SIGSTOP."""
        return [number for number, record in self.reached().items() if record.get("frozen")]

    def reached(self) -> dict[int, Record]:
        return {n: record for n, record in sorted(self.records.items()) if record and n not in self.unreachable}

    def common_stop(self) -> Stop | None:
        """Returns one worker's reason to stop that holds for all. A loss comes last, as any other reason says more."""
        stops = [record["stop"] for record in self.reached().values() if record["stop"]]
        stops = [stop for stop in stops if stop["kind"] == "cancel" or not self.job["limits"]["independent"]]
        return min(stops, key=lambda stop: stop["kind"] == "lost", default=None)

    def _without_the_frozen(self) -> dict[int, Record | None]:
        """Returns the records with frozen workers marked lost once the run is stopping, so the verdict does not wait for them.

        A cancel is the exception: it is true only once they end.
        """
        records, stop = dict(self.records), self.common_stop() if self.frozen else None
        if stop and stop["kind"] != "cancel":
            for number, record in self.reached().items():
                if record.get("frozen"):
                    records[number] = {**record, "state": "lost", "stop": record["stop"] or stop}
        return records

    def status(self) -> Status:
        status = self.told or restarts.status(self.job, self._without_the_frozen(), self.unreachable)
        unclear = status["state"] == "lost" or any(worker["state"] == "unreachable" for worker in status["workers"])
        return self.settled if self.settled and (unclear or self.settled["state"] == "preempted") else status

    def is_live(self) -> bool:
        return self.status()["state"] in LIVE_STATES

    def is_restarted(self) -> bool:
        """Returns whether the pod has followed this attempt with another."""
        return any(record.get("restarted") for record in self.reached().values())

    def at(self, attempt: int) -> Run:
        """Returns an earlier attempt, with no records yet. Only restarts may lie between that attempt and this one."""
        back = self.job["attempt"] - attempt
        earlier = [each for each in self.job.get("earlier", []) if each["attempt"] < attempt]
        job: Job = {
            **self.job,
            "attempt": attempt,
            "restarted": self.job.get("restarted", 0) - back,
            "earlier": earlier,
        }
        return Run(job, logins=self.logins)

    def require_own(self, action: str) -> None:
        """Refuses to act on the processes of another Unix user's run."""
        if self.foreign:
            raise PodplayError(
                f"The run {self.id} of {self.job['owner']} runs as another Unix user, or in another podplay_root, so "
                f"this login cannot {action} it. Ask its owner, or an operator who has passwordless sudo on the workers.",
                Exit.NOT_STARTED,
            )

    def frozen_warning(self) -> str:
        return (
            f"The supervisor on {text.workers(self.frozen)} is stopped, as by SIGSTOP, and keeps its chips claimed. "
            f"`podplay cancel {self.id}` ends it."
        )


def outline(run: str, attempt: int, pod: str, worker_count: int, created: float = 0.0) -> Job:
    """Returns a stand-in for an unreadable job.json. It is enough to show, collect and stop the run, and for nothing else."""
    job = {
        "run": run,
        "attempt": attempt,
        "pod": pod,
        "worker_count": worker_count,
        "owner": "unknown",
        "platform": "unknown",
        "created": created,
        "code": dict.fromkeys(("commit", "project", "tree", "commit_tree"), "unknown"),
        "resolution": None,
        "entry": {"kind": "unknown", "name": "(its job.json cannot be read)", "args": []},
        "limits": {"grace": USUAL_GRACE, "failure_grace": 0, "stall_timeout": None, "independent": True},
        "cloud": None,
        "profile": False,
        "recover": 0,
    }
    return upgrade_job(job)
