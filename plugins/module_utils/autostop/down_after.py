"""--down-after with no controller: each worker's daemon runs a monitor, for as long as the root has the file that asks for it.

Removing that file calls the deletion off. A later launch replaces it, as a queue needs only one monitor.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict, cast

from ..gcp import own_pod
from ..gcp.rest import Failure
from ..protocol.states import DOWN_AFTER
from ..system import files, metadata
from ..system.files import WorkerError
from . import idleness, monitor

if TYPE_CHECKING:
    from ..protocol.autostop import AutostopConfig
    from ..protocol.job import Job
    from ..protocol.requests import AgentConfig
    from ..protocol.submit import SavedSubmission

_log = logging.getLogger(__name__)
_RETRY = 10.0


class Saved(TypedDict):
    """down-after/pod.json."""

    run: str
    attempt: int
    config: AutostopConfig
    paths: idleness.WorkerPaths
    notifies: bool
    instance: str | None  # the VM's id, so that no VM which is made from a copy of this disk deletes itself


def _config(job: Job, idle: float) -> AutostopConfig:
    cloud, store = job["cloud"], job.get("store")
    if not (cloud and store):
        raise WorkerError("--down-after needs a pod on Google Cloud, and a store.")
    api, endpoint = str(cloud["options"].get("api", "tpu")), cloud["options"]["api_endpoint"]
    return {
        "pod": job["pod"],
        "project": cloud["project"],
        "api": api,
        "endpoint": endpoint,
        "store": store,
        "idle": idle,
    }


def check(config: AgentConfig, job: Job) -> None:
    """Refuses unless this VM can delete its pod."""
    try:
        pod = own_pod.find(_config(job, 0))
    except Failure as failure:
        raise WorkerError(f"The VM cannot reach Google's API: {failure}") from None
    if pod.size != job["worker_count"] and not job.get("trial", {}).get("shares"):
        raise WorkerError(
            f"--down-after needs a run on the whole pod, but the pod has {pod.size} workers and the run uses "
            f"{job['worker_count']}. Run it on all of them."
        )
    idleness.require_readable(idleness.WorkerPaths.of(config))


def save(submission: SavedSubmission, idle: float) -> Callable[[], None]:
    """Asks for the pod's deletion, and returns a function that undoes that. Of two launches, the later id stands."""
    job, path = submission["job"], os.path.join(submission["config"]["root"], DOWN_AFTER)
    before = files.read_json(path) or {}
    saved: Saved = {
        "run": job["run"],
        "attempt": job["attempt"],
        "config": _config(job, idle),
        "paths": idleness.WorkerPaths.of(submission["config"]),
        "notifies": submission["had_url"] or before.get("notifies", False),
        "instance": metadata.get("instance/id"),
    }
    if before.get("run", "") <= job["run"]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        files.write_json(path, saved)

    def undo() -> None:
        if (files.read_json(path) or {}).get("run") == job["run"]:
            files.write_json(path, before) if before else files.remove(path)

    return undo


class _After(monitor.Policy):
    flag, reason, expected = "--down-after", "down_after", ("claim",)

    def __init__(self, path: str, saved: Saved, notify: Callable[[], str | None]) -> None:
        super().__init__(saved["config"], f"{saved['run']}.{saved['attempt']}", notify)
        self._path, self._saved, self.must_notify = path, saved, saved["notifies"]

    def because(self) -> str:
        return f"{self._saved['run']} has ended and nothing else waits"

    def delay(self) -> str | None:
        if files.read_json(self._path) != self._saved:
            raise monitor.CalledOff("--down-after has been called off, or a later launch has taken it over.")
        return None


def run(root: str, notify: Callable[[], str | None]) -> None:
    """Monitors the worker until the VM dies, or the file changes."""
    path = os.path.join(root, DOWN_AFTER)
    saved = cast("Saved | None", files.read_json(path))
    try:
        if not saved or saved["instance"] not in (None, metadata.ask("instance/id")):
            _log.warning("--down-after is dropped, as its file is damaged or comes from another VM.")
            return files.remove(path)
        pod, paths = own_pod.find(saved["config"]), idleness.WorkerPaths(*saved["paths"])
    except (WorkerError, Failure) as error:
        _log.warning("The pod cannot delete itself now, and tries again: %s", error)
        return time.sleep(_RETRY)
    return monitor.Monitor(_After(path, saved, notify), pod, lambda: paths).run()
