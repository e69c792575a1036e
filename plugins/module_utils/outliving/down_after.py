"""--down-after with no controller: each worker has a watcher from just before the start."""

from __future__ import annotations

import fcntl
import glob
import os
from typing import TYPE_CHECKING

from ..google import own_pod
from ..system import forks, procs
from ..system.files import Refusal
from ..workspace import attempts
from . import idleness, leaving, places
from .awaited import wanted_by

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.leaving import Order
    from ..protocol.requests import AgentConfig

_FOR_THE_CONTROLLER = 120.0  # one that follows the run collects it, and deletes the pod itself


class _After(leaving.Wish):
    flag, reason, expected = "--down-after", "down_after", ("claim",)

    def __init__(self, order: Order, job: Job, root: str, notify: str | None) -> None:
        self._job, self._root = job, root
        self._name = job["trial"]["sweep"] if "trial" in job else job["run"]
        super().__init__(order, f"{self._name}.{job['attempt']}", lambda: notify)

    def because(self) -> str:
        return f"{self._name} has ended and nothing else waits"

    def obstacle(self) -> str | None:
        runs = map(os.path.basename, glob.glob(f"{glob.escape(self._root)}/runs/{self._name}*"))
        records = [attempt.record() for run in runs if (attempt := attempts.latest(self._root, run))]
        begun = [each for each in records if each and each.get("attempt", 1) >= self._job["attempt"]]
        if all(each["stop"] and each["stop"]["kind"] == "undone" and "turn" not in each for each in begun):
            raise leaving.Dismissed("The launch failed, and its controller has said that the pod stays.")
        return wanted_by(places.at(self.order["store"]), self._job)


def arm(config: AgentConfig, job: Job, notify: str | None, detached: bool = True) -> None:
    """Refuses unless this VM can delete its pod. Until the run has its claim, the caller holds one or is logged in."""
    cloud, store = job["cloud"], job.get("store")
    assert cloud
    assert store
    order: Order = {
        "pod": job["pod"],
        "project": cloud["project"],
        "api": str(cloud["options"].get("api", "tpu")),
        "endpoint": cloud["options"]["api_endpoint"],
        "store": store,
        "idle": 0.0 if detached else _FOR_THE_CONTROLLER,
    }
    pod = own_pod.find(order)
    if pod.size != job["worker_count"] and not job.get("trial", {}).get("shares"):
        raise Refusal(f"The pod has {pod.size} workers and the run {job['worker_count']}. Run it on all of them.")
    ground = idleness.Ground(config["root"], config["claim_dir"], config["devices"], config["driver_logs"])
    idleness.require_readable(ground)
    wish, folder = _After(order, job, config["root"], notify), os.path.join(config["root"], "down-after")
    os.makedirs(folder, exist_ok=True)
    with open(log := os.path.join(folder, f"{wish.key}.log"), "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return

        def watch() -> None:
            procs.prctl(procs.PR_SET_NAME, b"podplay-down")
            leaving.Watch(wish, pod, ground).run()

        forks.detach(watch, log, [lock.fileno()])
