"""Asks the cloud for a second opinion on a run that ended without a clear cause."""

from __future__ import annotations

import time

from ...module_utils.diagnosis import restarts
from ...module_utils.diagnosis.status import Cause, Status
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.states import UNCLEAR_KINDS
from ...module_utils.system import backoff
from ..output import report
from . import factory
from .interface import JUST_NOW

_LATE = 10  # times the usual timeout: the API can call a pod READY for minutes after its hosts have gone


def reason(job: Job, until: float | None = None) -> str | None:
    """Returns how a run lost its pod, if it did. None if the cloud cannot say, so a lost network is never a preemption."""
    return factory.cloud(job["cloud"]["options"]).preemption_reason(job, until) if job["cloud"] else None


def spared(jobs: list[Job]) -> set[str]:
    """Returns the runs whose pod has not been lost since they started. The cloud is asked once for each pod."""
    by_pod: dict[str, list[Job]] = {}
    for job in jobs:
        by_pod.setdefault(repr(job["cloud"]), []).append(job)
    calm = (some for some in by_pod.values() if not reason(min(some, key=lambda job: job["created"])))
    return {job["run"] for some in calm for job in some}


def await_reason(job: Job, timeout: float) -> str | None:
    deadline, pauses = time.monotonic() + timeout, backoff.pauses(0.5, max(5.0, timeout / 30))
    if not (found := reason(job)) and time.monotonic() < deadline:
        report.say(f"Asking Google Cloud, for up to {timeout:g} s, whether the pod was preempted.")
    while not found and time.monotonic() < deadline:
        time.sleep(next(pauses))
        found = reason(job)
    return found


def review(job: Job, status: Status, timeout: float) -> Status:
    """Returns the status, as preempted if the cloud took the pod. A bug, a cancel, a timeout or a live run stays as it is."""
    cause = status["cause"]
    if status["state"] == "succeeded":  # trainers that are warned save their state and exit with 0
        found = reason(job, status["ended"])
    elif status["state"] in ("lost", "failed") and cause and cause["kind"] in UNCLEAR_KINDS:
        # With a worker gone and a recovery left, giving up early would cost far more than waiting does.
        gone = any(worker["state"] == "unreachable" for worker in status["workers"])
        times = _LATE if gone and restarts.may_recover(job) else 1
        recent = status["ended"] is None or time.time() - status["ended"] < JUST_NOW * times
        timeout *= times
        found = await_reason(job, timeout) if recent or status["state"] == "lost" else reason(job, status["ended"])
    else:
        found = None
    return preempted(job, status, found) if found else status


def preempted(job: Job, status: Status, found: str) -> Status:
    recover = f"`podplay recover {job['run']}`"
    by_itself = (
        f"The run is recovered automatically, unless its recovery was given up. {recover} shows which is the case."
    )
    cause: Cause = {
        "worker": None,
        "kind": "preempted",
        "summary": f"The pod {job['pod']} {found}.",
        "remedy": by_itself if job.get("unattended") else f"{recover} recreates the pod and restarts the run.",
        "detail": "",
        "echoes": [],
    }
    return {**status, "state": "preempted", "cause": cause}
