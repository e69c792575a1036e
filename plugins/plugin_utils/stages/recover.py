"""Brings a preempted run back: the pod as it was, then the same snapshot and packages as the next attempt."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Iterator

from ...module_utils.wire import Json
from .. import home, report, runs, secret_values
from ..cloud import blueprint, failures, lifecycle, listing, preemption
from ..cloud.api import Api
from ..context import Context
from ..errors import Exit, PodplayError
from ..runs import Run
from . import attach, plan, pods, start


@contextlib.contextmanager
def _turn(run: str, wait: bool) -> Iterator[bool]:
    """One recovery of a run at a time. The kernel frees the lock of one that dies."""
    with (home.folder("runs", run) / "recovery.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True


def once(context: Context) -> Json:
    """One check, and one repair if the run was preempted."""
    run = runs.locate(context)
    with _turn(run.id, wait=False) as ours:
        if not ours or _overtaken(run):
            return _outcome(context, run, run.status(), f"The run {run.id} is being recovered by another process.")
        if (
            context.has_workers()
            and not context.pretend
            and (holders := [w for w in context.pod.workers if run.records.get(w.number)])
        ):
            attach.fetch(context, run, holders)  # what is not here when the pod goes is lost
        status = attach.settle(context, run)
        interrupted = run.job["attempt"] > 1 and (status["cause"] or {}).get("kind") == "undone"
        if status["state"] != "preempted" and not interrupted:
            if any(worker["state"] == "unreachable" for worker in status["workers"]) and not run.settled():
                raise PodplayError(
                    f"Workers of the run {run.id} cannot be reached, but nothing shows a preemption. Nothing was changed.",
                    Exit.UNREACHABLE,
                )
            return _outcome(
                context, run, status, f"The run {run.id} needs no recovery: its state is {status['state']}."
            )
        allowed = run.job["recover"] if context.settings.recover is None else context.settings.recover
        if allowed is not None and run.job["attempt"] > allowed:
            raise PodplayError(
                f"The run {run.id} has used its {allowed} recoveries. --recover N allows more.", Exit.PREEMPTED
            )
        if context.pretend:
            context.changed = True
            return _outcome(context, run, status, f"The run {run.id} was preempted, and would be recovered.")
        run = _repair(context, run, status)
    again = runs.locate(context, run.id)
    return _outcome(context, again, again.status(), f"The run {run.id} is on its attempt {run.job['attempt']}.")


def _outcome(context: Context, run: Run, status: Json, message: str) -> Json:
    report.say(message)
    if context.settings.json:
        report.result(status)
    return {"run": run.id, "status": status}


def _overtaken(run: Run) -> bool:
    return bool((home.recall(run.id) or {}).get("job", run.job)["attempt"] > run.job["attempt"])


def bring_back(context: Context, run: Run, status: Json) -> Run:
    """For a controller that is following the run, beside which a scheduled `recover` may be at work."""
    with _turn(run.id, wait=True):
        if _overtaken(run):
            context.start_over(run.job["pod"])
            return runs.locate(context, run.id)
        deadline = time.monotonic() + (context.settings.up_timeout or float("inf"))
        pause = 5.0
        while True:
            try:
                return _repair(context, run, status)
            except failures.NoRoom as error:  # the usual state of a zone just after a preemption
                if time.monotonic() + pause > deadline:
                    raise PodplayError(f"{error}\n`podplay recover` tries again.", Exit.PREEMPTED) from None
                report.say(f"{error} Trying again in {pause:g} s.")
                time.sleep(pause)
                pause = min(300.0, 2 * pause)


def _repair(context: Context, run: Run, status: Json) -> Run:
    job = run.job
    if (home.recall(run.id) or {}).get("cancelled"):
        raise PodplayError(
            f"The run {run.id} was cancelled, so it is not recovered. `podplay rerun` repeats it.", Exit.CANCELLED
        )
    secret_values.gather(context.host, job["secrets"])
    context.close()
    if job["cloud"]:
        if status["cause"]["kind"] == "shutdown":  # a host that is going down can still look READY
            preemption.await_reason(job, context.settings.preemption_wait)
        _make_pod_again(context, job)
        pods.prepare(context, job["pod"])
    else:
        context.choose(job["pod"])
    context.state["job"] = {
        **job,
        "attempt": job["attempt"] + 1,
        "created": time.time(),
        "cloud": plan.whereabouts(context),
    }
    start.launch(context)
    return Run(context.state["job"], {}, {})


def _make_pod_again(context: Context, job: Json) -> None:
    """Only what the API itself calls dead is deleted."""
    cloud = job["cloud"]
    design = blueprint.load(cloud["project"], cloud["zone"], job["pod"])
    if design is None:
        raise PodplayError(
            f"The pod {job['pod']} was deleted with `down`, or this PODPLAY_HOME never saw it. "
            "Bring it up with `podplay up`, then recover again.",
            Exit.NOT_STARTED,
        )
    api = Api(cloud["project"], cloud["options"])
    ours = (home.recall(job["run"]) or {}).get("replacing") == job["attempt"]
    if design["tier"] in ("on-demand", "reserved") and not ours and not listing.find(api, cloud["zone"], job["pod"]):
        raise PodplayError(
            f"Google does not take {design['tier']} pods away, so somebody deleted {job['pod']}. "
            "If it is still wanted, run `podplay up`, then recover again.",
            Exit.NOT_STARTED,
        )
    home.remember(job["run"], replacing=job["attempt"])
    lifecycle.ensure(api, [cloud["zone"]], job["pod"], lambda zone: design, context.settings.up_timeout)
