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
from . import idleness, layout, leaving, ledger, places

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.leaving import Order
    from ..protocol.requests import AgentConfig
    from .seam import Objects

_FOR_THE_CONTROLLER = 120.0  # one that follows the run collects it, and deletes the pod itself


def _is_on(job: Job, other: Job) -> bool:
    """On the same pod, or an earlier one in its place."""
    here, there = job["cloud"], other["cloud"]
    is_near = here and there and (here["project"], here["zone"]) == (there["project"], there["zone"])
    return bool(is_near) and job["pod"] == other["pod"]


def _is_to_come(objects: Objects, entry: ledger.Entry, job: Job) -> bool:
    other = entry["job"]
    recovers = other["attempt"] - other.get("restarted", 0) <= (other["recover"] or 0)
    restarts = other.get("restarts") and other["cloud"] == job["cloud"]
    if not (recovers or restarts) or ledger.standing(objects, entry) != ledger.WANTED:
        return False
    return recovers or any(record.get("restarted") for record in ledger.records(objects, other).values())


def wanted_by(objects: Objects, job: Job) -> str | None:
    """Names a run, anybody's, that a recovery or a restart would bring back on the pod of this job."""
    from concurrent.futures import ThreadPoolExecutor

    runs = [name[:-5] for name in sorted(objects.list(layout.RUNS, deep=False)) if name.endswith(".json")]
    with ThreadPoolExecutor(16) as pool:
        for run, entry in zip(runs, pool.map(lambda run: ledger.read(objects, run), runs)):
            if "job" in entry and _is_on(job, entry["job"]) and _is_to_come(objects, entry, job):
                owner = entry["job"]["owner"]
                return f"The run {run} of {owner} is to be brought back on it. `podplay cancel {run}` gives that up."
    return None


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
