"""What a verb may know of the play that it runs in, and the result that it gives back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, NotRequired, Protocol, TypedDict

from ...module_utils.diagnosis.status import Status, SweepStatus
from ...module_utils.protocol.job import Job, Secrets
from .cloud import CloudFacts, Location, PodPlace
from .errors import PodplayError
from .pod import NoWorkers, Pod, Worker
from .settings import Options, Settings


class JobSecrets(NamedTuple):
    """A job's secrets, and what its description may say of them."""

    secrets: Secrets
    named: list[str]  # those that are masked whatever they look like
    settings: dict[str, str | list[str]]  # the settings that have markers in place of texts from a vault


class CloudDefaults(NamedTuple):
    """Where calls to Google Cloud go unless something more exact is given."""

    project: str | None = None
    zone: str | None = None
    endpoint: str | None = None


class Target(Protocol):
    """The pod that a verb is aimed at, as the inventory and the variables describe it. Nothing here reaches a worker."""

    @property
    def name(self) -> str | None:
        """Returns the pod's name as it was asked for. None leaves the choice to the inventory."""

    @property
    def own_pod(self) -> Location | None:
        """Returns the cloud pod that the user's play is on, if it is on exactly one, however its hosts have fared."""

    @property
    def chosen_by_environment(self) -> CloudDefaults:
        """Returns the defaults that the task's `environment` sets."""

    @property
    def settings(self) -> Settings:
        """Returns the settings of the pod's first worker, or those that a worker would see if there is none."""

    @property
    def check_mode(self) -> bool:
        """Returns whether this is check mode or a dry run."""

    @property
    def skipped(self) -> set[str]:
        """Returns the roles that --skip-tags names."""

    @property
    def cloud(self) -> CloudFacts | None:
        """Returns what the inventory's cloud source saw."""

    @property
    def cluster(self) -> Options | None:
        """Returns the options of the inventory's Kubernetes source."""

    def pod(self) -> Pod:
        """Returns the pod. Raises NoWorkers if the inventory has none of its workers."""

    def pod_names(self) -> list[str]:
        """Returns the names of the pods of which the inventory has workers."""

    def settings_of(self, worker: Worker) -> Settings: ...

    def describe_again(self) -> Pod:
        """Describes the pod anew, after more has been learned about how to log in."""

    def other(self, pod: PodPlace | str, afresh: bool = False) -> Target:
        """Returns the target for another pod. A name that several pods have is refused, so give the place if it is known.

        With `afresh` the inventory is read again, for a pod that has come up since.
        """

    def secrets(self, job: Job | None = None) -> JobSecrets:
        """Returns the secrets given to this play or, with a job, exactly those that the job names."""

    def password_files(self) -> list[Path]: ...

    def variable_names(self) -> list[str]: ...


def pod_if_there(target: Target) -> Pod | None:
    try:
        return target.pod()
    except NoWorkers:
        return None


# What the roles register. These keys are public.


class Result(TypedDict):
    changed: bool
    finished: NotRequired[bool]  # in a launch: no later step will need its claims


class OfRun(Result):
    run: str


class WithStatus(Result):
    status: Status | SweepStatus


class Runs(Result):
    runs: list[Status]


class Verdict(OfRun, WithStatus):
    exit_code: int
    report: str


class PerWorker(NamedTuple):
    """The result of a step in which each worker has a part of its own."""

    result: Result  # what all of them get
    changed: Collection[int] = ()
    own: Mapping[int, Mapping[str, object]] = {}
    problem: PodplayError | None = None  # of the workers that it names, or of all if it names none
