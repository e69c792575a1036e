"""What the controller shares with the entry of a Kubernetes pod."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from .answers import FilePart
from .job import Job
from .record import Outcome
from .submit import Restart

if TYPE_CHECKING:
    from typing import NotRequired

CODE, WORK, GIT, MESSAGE = (f"/run/podplay/{name}" for name in ("code", "work", "git", "message"))
UV_ENV = "_PODPLAY_UV_ENV"  # in the Secret, as an index's address can hold a password
WITHHELD = "_PODPLAY_WITHHELD"  # there too: what the description has markers for
OUTPUT = "output"  # the container whose log holds PODPLAY_OUTPUT
MOST_OUTPUT = 5_000_000  # as text that stays below the 10 MiB at which a kubelet rotates a log
ALL_TOLD = 99  # the exit code of a failed pod whose peers know of the failure, and so end by themselves
RESTART = 98  # the exit code with which all pods ask the Job for new ones
RESTARTED = "_PODPLAY_RESTARTED"  # how often the Job has done that since it was last resumed


class Setup(TypedDict):
    """setup.json in the ConfigMap: what the pods need beside job.json."""

    task_env: dict[str, str]
    always_masked: list[str]  # the names of secrets
    restart_window: float
    needs_chips: bool
    uv_env: dict[str, str]  # only what is no secret
    uv_hashes: list[str]
    has_secret: bool
    lfs: bool
    leader: str  # the name at which the first pod is found
    barrier_key: str  # with which the run's pods know each other
    by_kueue: NotRequired[bool]


class PodJob(Job, Setup):
    pass


class OutputLine(TypedDict, total=False):
    """A line of the output container's log. Only the last has `problem`."""

    part: FilePart
    data: str  # base64
    problem: str | None


class Ending(Outcome, total=False):
    """A container's termination message."""

    exit_code: int
    stopped: bool  # it was told to
    all_told: bool
    may_be_suspended: bool  # it was deleted, and its Job is Kueue's
    setup: str  # why the job never started
    restart: Restart  # the attempt that follows, with only this one as `earlier`
    not_restarted: str  # why none does
