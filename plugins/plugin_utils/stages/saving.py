"""Saves what is on a pod's workers before the pod goes."""

from __future__ import annotations

import contextlib
from typing import Any

from .. import runs
from ..context import Context
from ..model.cloud import PodInfo, is_same
from ..model.errors import Exit, PodplayError, explained
from ..output import report
from ..runs import Run
from ..transport.fleet import Replies
from . import attach, cancel, claim

# The workers keep their disks, and cannot be asked what is on them.
_ASLEEP = ("STOPPING", "STOPPED", "STARTING", "RESTARTING", "REPAIRING")


def everything(context: Context) -> Replies[Any]:
    """Every attempt at every run that has a folder on a worker. The replies show the workers for which that failed."""
    known, listed = runs.history(context)
    described = {(run.id, run.job["attempt"]): run for run in known}
    holders: dict[tuple[str, int], set[int]] = {}
    for number, found in listed.values.items():
        for each in found:  # a worker names only its latest attempt
            for attempt in range(1, each["attempt"] + 1):
                holders.setdefault((each["run"], attempt), set()).add(number)
    refusals, unreachable = dict(listed.refusals), dict(listed.unreachable)
    for (name, attempt), numbers in sorted(holders.items()):
        run = described.get((name, attempt))
        run = run or Run({"run": name, "attempt": attempt, "worker_count": context.pod.size}, {}, {})
        replies = attach.fetch(context, run, [worker for worker in context.pod.workers if worker.number in numbers])
        refusals.update(replies.refusals)
        unreachable.update(replies.unreachable)
        if (name, attempt) in described:
            attach.settle(context, run)
        folder = run.folder(context)
        with contextlib.suppress(OSError):
            folder.rmdir()  # if it is empty, the attempt ran on an earlier pod
        if folder.exists() and not replies.problem():
            report.say(f"Collected the run {name} into {folder}.")
    return Replies(listed.values, refusals, unreachable)


def before_deletion(context: Context, pod: PodInfo, force: bool) -> None:
    """Keeps new runs off the pod and saves all of it, or refuses. With `force`, it saves what can be saved."""
    if pod["state"] == "READY":
        steps = [lambda: _clear(context, pod, force), lambda: _save(context, pod)]
    else:
        steps = [lambda: _require_awake(pod)]
    for step in steps:
        try:
            step()
        except (PodplayError, OSError) as error:
            code = error.code if isinstance(error, PodplayError) else Exit.NOT_STARTED
            if not force:
                remedy = f"`podplay down --pod {pod['name']} --force` deletes it anyway."
                raise PodplayError(f"{explained(error)}\nThe pod was not deleted. {remedy}", code) from None
            report.warn(f"Not everything was collected: {error}")


def _require_awake(pod: PodInfo) -> None:
    if pod["state"] in _ASLEEP:
        raise PodplayError(
            f"The pod {pod['name']} is {pod['state']}, so what is on it cannot be saved. Run `podplay up` first.",
            Exit.NOT_STARTED,
        )


def _require_in_inventory(context: Context, pod: PodInfo) -> None:
    cloud = context.pod.cloud
    if not cloud or not is_same(cloud["pod"], pod):
        raise PodplayError(f"The inventory's {pod['name']} is another pod than this one. Give -z.", Exit.NOT_STARTED)


def _clear(context: Context, pod: PodInfo, force: bool) -> None:
    context.choose(pod["name"])
    _require_in_inventory(context, pod)
    for holder in claim.for_deletion(context, force):
        if not force:
            raise PodplayError(f"The run {holder['run']} of {holder['owner']} is live.", Exit.NOT_STARTED)
        cancel.stop(context, holder["run"])


def _save(context: Context, pod: PodInfo) -> None:
    _require_in_inventory(context, pod)
    everything(context).all()
