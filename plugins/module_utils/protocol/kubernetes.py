"""What the controller shares with the entry of a Kubernetes pod."""

from __future__ import annotations

from .job import Job
from .record import Outcome

CODE, WORK, GIT, MESSAGE = (f"/run/podplay/{name}" for name in ("code", "work", "git", "message"))
UV_ENV = "_PODPLAY_UV_ENV"  # in the Secret, as an index's address can hold a password
WITHHELD = "_PODPLAY_WITHHELD"  # there too: what the description has markers for


class PodJob(Job):
    """job.json in the ConfigMap."""

    needs_chips: bool
    uv_env: dict[str, str]  # only what is no secret
    uv_hashes: list[str]
    has_secret: bool
    lfs: bool
    leader: str  # the name at which the first pod is found


class Ending(Outcome, total=False):
    """A container's termination message."""

    exit_code: int
    stopped: bool  # it was told to
    setup: str  # why the job never started
