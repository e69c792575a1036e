"""Finds the runs that a recovery is about to bring back on a pod, and records that a pod was deleted on purpose."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple

from ..diagnosis import restarts
from ..store import layout, run_index, run_phase
from ..store.interface import ObjectStore, write_json
from ..system import pools

if TYPE_CHECKING:
    from ..protocol.job import Job


class PodName(NamedTuple):
    project: str
    zone: str
    pod: str


def _is_on(job: Job, pod: PodName) -> bool:
    return bool((cloud := job["cloud"]) and (cloud["project"], cloud["zone"], job["pod"]) == pod)


def _candidates(objects: ObjectStore, pod: PodName, check_mode: bool) -> list[str]:
    """Returns the pod's runs in the index, after adding those that a store held before it had one.

    That reads every run, once in the store's life. A dry run reads them too, and leaves the index as it is.
    """

    def is_on_the_pod(run: str) -> bool:
        job = run_index.read(objects, run).get("job")
        if job and not check_mode:
            run_index.index_if_recoverable(objects, job)
        return bool(job and _is_on(job, pod))

    if not objects.read(layout.INDEXED):
        every = [name[:-5] for name in objects.list(layout.RUNS, deep=False) if name.endswith(".json")]
        found = [run for run, is_on in pools.each(is_on_the_pod, every, 16).items() if is_on]
        if check_mode:
            return found
        objects.write(layout.INDEXED, b"")
    return list(objects.list(layout.recoverable(*pod), deep=False))


def runs(objects: ObjectStore, pod: PodName, check_mode: bool = False) -> list[Job]:
    """Returns the runs, anybody's, that a recovery would bring back on the pod. Those that are over leave the index."""

    def awaited(run: str) -> Job | None:
        entry = run_index.read(objects, run)
        if not (job := entry.get("job")):  # its entry is about to be written
            return None
        may_return = restarts.may_recover(job) and _is_on(job, pod)  # a recovery may have taken it to another zone
        if may_return and run_phase.read(objects, entry).pending:
            return job
        if not check_mode and (entry.get("cancelled") or entry.get("seen") or not may_return):
            objects.delete(layout.recoverable(*pod) + run)
        return None

    return list(filter(None, pools.each(awaited, sorted(_candidates(objects, pod, check_mode)), 16).values()))


def explain(job: Job) -> str:
    run = job["run"]
    return (
        f"The run {run} of {job['owner']} is waiting to be recovered on this pod. `podplay cancel {run}` gives that up."
    )


def note_deletion(objects: ObjectStore, pod: PodName, api: str) -> None:
    """Records that the pod went on purpose, so that no machine of the team makes it again or waits for its runs."""
    if objects.read(name := layout.pod_spec(*pod, api)):
        write_json(objects, name, {"deleted": time.time()})
    folder = layout.recoverable(*pod)
    for run in objects.list(folder, deep=False):
        objects.delete(folder + run)
