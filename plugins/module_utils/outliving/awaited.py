"""Whether a pod that stands empty is about to get a run back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import layout, ledger

if TYPE_CHECKING:
    from ..protocol.job import Job
    from .seam import Objects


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


def _is_left_behind(objects: Objects, other: Job, job: Job) -> bool:
    here, there = job["cloud"], other["cloud"]
    return bool(here and there and here["nodes"] != there["nodes"]) and not ledger.live_state(objects, other)


def wanted_by(objects: Objects, job: Job, of_earlier_pods: bool = False) -> str | None:
    """Names a run, anybody's, that a recovery or a restart would bring back on the pod of this job."""
    from concurrent.futures import ThreadPoolExecutor

    runs = [name[:-5] for name in sorted(objects.list(layout.RUNS, deep=False)) if name.endswith(".json")]
    with ThreadPoolExecutor(16) as pool:
        for run, entry in zip(runs, pool.map(lambda run: ledger.read(objects, run), runs)):
            if "job" not in entry or not _is_on(job, entry["job"]) or not _is_to_come(objects, entry, job):
                continue
            if not of_earlier_pods or _is_left_behind(objects, entry["job"], job):
                owner = entry["job"]["owner"]
                return f"The run {run} of {owner} is to be brought back on it. `podplay cancel {run}` gives that up."
    return None
