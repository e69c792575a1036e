"""Brings a preempted run back: the pod as it was, then the same snapshot and packages as the next attempt."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Iterator

from ...module_utils.protocol.wire import Json
from .. import home, runs
from ..ansible_api import secret_values
from ..context import Context
from ..model import text
from ..model.cloud import PodInfo, is_usable, place_of
from ..model.errors import Exit, PodplayError
from ..output import report
from ..output.explanation import explain
from ..providers import choice, fate
from ..providers.seam import NoRoom
from ..runs import Run
from ..store import cancellation
from . import attach, cancel, claim, down_after, plan, pods, saving, start, venv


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
    if _overtaken(run) and (home.recall(run.id) or {}).get("status"):  # by an attempt that never reached the workers
        run = runs.locate(context, run.id)
    with _turn(run.id, wait=False) as ours:
        if not ours or _overtaken(run):
            return _outcome(context, run, run.status(), f"The run {run.id} is being recovered by another process.")
        if (
            context.has_workers()
            and not context.pretend
            and (holders := [w for w in context.pod.workers if w.number in run.records])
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
        run, failed = _repair(context, run, status, allowed or 0, patient=False)
    if failed:
        raise PodplayError(explain(failed), Exit.PREEMPTED)  # type: ignore[arg-type]
    again = runs.locate(context, run.id)
    return _outcome(context, again, again.status(), f"The run {run.id} is on its attempt {run.job['attempt']}.")


def _outcome(context: Context, run: Run, status: Json, message: str) -> Json:
    report.say(message)
    if context.settings.json:
        report.result(status)
    return {"run": run.id, "status": status}


def _overtaken(run: Run) -> bool:
    return bool((home.recall(run.id) or {}).get("job", run.job)["attempt"] > run.job["attempt"])


def bring_back(context: Context, run: Run, status: Json) -> tuple[Run, Json | None]:
    """For a controller that is following the run, beside which a scheduled `recover` may be at work."""
    with _turn(run.id, wait=True):
        if _overtaken(run):
            context.start_over(run.job["pod"])
            return runs.locate(context, run.id), None
        return _repair(context, run, status, run.job["recover"], patient=True)


def _repair(context: Context, run: Run, status: Json, allowed: int, patient: bool) -> tuple[Run, Json | None]:
    """The next attempt that starts. Or, with its status, the last allowed one, if that was preempted before it could."""
    if cancellation.asked(run.id):
        raise _cancelled(run)
    secret_values.gather(context.host, run.job)
    report.send(recovering=run.id)
    try:
        if run.job["cloud"]:
            with cancellation.watched(run.id):
                _save_what_is_left(context, run.job, status)
        while True:
            run, failed = _next_attempt(context, run.job, patient)
            if not failed or run.job["attempt"] > allowed:
                return run, failed
            report.say(f"{failed['cause']['summary']} That used a recovery before the run could start. Trying again.")
    except cancellation.Cancelled:
        if cloud := run.job["cloud"]:
            context.to_delete = None
            pod = {**cloud, "name": run.job["pod"], "queued_resource": None}
            down_after.tell_what_is_left({"pod": pod, "options": cloud["options"]})
            report.say("A pod that was asked for this very moment may still come up. `podplay ls` shows it.")
        raise _cancelled(run) from None


def _cancelled(run: Run) -> PodplayError:
    return PodplayError(
        f"The run {run.id} was cancelled, so it is not recovered. `podplay rerun` repeats it.", Exit.CANCELLED
    )


def _save_what_is_left(context: Context, job: Json, status: Json) -> None:
    """A worker that is gone cannot be helped. One that still answers is not deleted with something unsaved."""
    refusals = saving.everything(context).refusals if context.has_workers() else {}
    if status["cause"]["kind"] == "shutdown":  # a host that is going down can still look READY
        fate.await_reason(job, context.settings.preemption_wait)  # type: ignore[arg-type]
    cloud = job["cloud"]
    if refusals and not is_usable(choice.cloud(cloud["options"]).look(place_of(job["pod"], cloud))):
        raise PodplayError(
            f"{text.fold(refusals)}\nSo the pod {job['pod']} was not replaced. `podplay recover` tries again.",
            Exit.PREEMPTED,
        )


def _next_attempt(context: Context, last: Json, patient: bool) -> tuple[Run, Json | None]:
    job = {**last, "attempt": last["attempt"] + 1}
    context.close()
    if last["cloud"]:
        with cancellation.watched(job["run"]):
            pod = _await_pod(context, last) if patient else _make_pod_again(context, last)
        job["cloud"] = {**last["cloud"], "nodes": {node["name"]: node["id"] for node in pod["nodes"]}}
    job["created"] = time.time()
    try:
        _start(context, job)
    except PodplayError as error:
        patience = context.settings.preemption_wait if error.code == Exit.UNREACHABLE else 0
        with cancellation.watched(job["run"]):
            reason = job["cloud"] and fate.await_reason(job, patience)  # type: ignore[arg-type]
        if not reason:
            raise
        run = Run(job, {}, dict.fromkeys(range(job["worker_count"]), reason))
        status = fate.preempted(job, run.status(), reason)  # type: ignore[arg-type]
        run.keep(status)  # type: ignore[arg-type]
        return run, status  # type: ignore[return-value]
    return Run(job, {}, {}), None


def _start(context: Context, job: Json) -> None:
    with cancellation.watched(job["run"]):
        if job["cloud"]:
            pods.prepare(context, job["pod"])
        else:
            context.choose(job["pod"])
        job.update(created=time.time(), cloud=plan.whereabouts(context))
        context.state["job"] = job
        claim.for_run(context)
        venv.sync(context)
    start.launch(context)  # brief, and not to be broken off halfway
    if cancellation.asked(job["run"]):  # too late to prevent the start, and perhaps too early to find it
        cancel.stop(context, job["run"])


def _await_pod(context: Context, job: Json) -> PodInfo:
    deadline = time.monotonic() + (context.settings.up_timeout or float("inf"))
    pause = 5.0
    while True:
        try:
            return _make_pod_again(context, job)
        except NoRoom as error:  # the usual state of a zone just after a preemption
            if time.monotonic() + pause > deadline:
                raise PodplayError(f"{error}\n`podplay recover` tries again.", Exit.PREEMPTED) from None
            report.say(f"{error} Trying again in {pause:g} s.")
            time.sleep(pause)
            pause = min(300.0, 2 * pause)


def _make_pod_again(context: Context, job: Json) -> PodInfo:
    begun = (home.recall(job["run"]) or {}).get("replacing") == job["attempt"]
    return choice.cloud(job["cloud"]["options"]).restore(
        place_of(job["pod"], job["cloud"]),
        context.settings.up_timeout,
        begun,
        lambda: home.remember(job["run"], replacing=job["attempt"]),
    )
