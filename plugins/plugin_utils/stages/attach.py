"""The verbs that watch a run: following it to its verdict, waiting for it, and collecting what it left."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ...module_utils.system import files
from .. import runs
from ..backends.workers.follower import Follower
from ..context import Context
from ..model import text, verdict
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..output import report
from ..output.explanation import explain
from ..output.lines import Screen
from ..providers import fate
from ..runs import Run
from ..transport.fleet import Replies
from ..transport.receiver import Receiver
from . import down_after


def follow(context: Context, run: str) -> Json:
    """Shows a run that was just started, collects it, and returns its verdict."""
    job = context.state.get("job")
    current = Run(job, {}, {}) if job else runs.locate(context, run)
    status = None
    while status is None:
        down_after.promise(context, current.id)
        current, status = watch(context, current, shown=True)
        if status["state"] == "preempted" and current.job["attempt"] <= (current.job["recover"] or 0):
            from . import recover

            report.say(explain({**status, "cause": {**status["cause"], "remedy": "Recovering it."}}))  # type: ignore[typeddict-item]
            current, status = recover.bring_back(context, current, status)
    return _finish(context, current, status)


def wait(context: Context) -> Json:
    run = runs.locate(context)
    if context.settings.down_after:
        report.send(billing=None)
        down_after.require_possible(context, run)
        down_after.promise(context, run.id)
    return _finish(context, *watch(context, run, shown=False))


def _finish(context: Context, run: Run, status: Json) -> Json:
    result = conclude(context, run.folder(context), status)
    down_after.carry_out(context, run, status)
    return result


def watch(context: Context, run: Run, shown: bool) -> tuple[Run, Json]:
    """Until the run has ended. Returns it with its status."""
    report.send(run=run.id)
    if context.has_workers():
        # With --json, standard output is for the JSON alone.
        screen = Screen(report.say if context.settings.json else report.output, live=True) if shown else None
        follower = Follower(context, run, screen, run.make_folder(context))
        if not shown:
            follower.skip_what_is_here()
        streamed = follower.stream(follow=True, timeout=context.settings.wait_timeout).refusing(follower.unsaved)
        if follower.timed_out:
            raise still_running(context, run.status())
        gathered = _gather(context, run, None)
        context.state["collected"] = not gathered.problem() and not streamed.problem() and all(streamed.values.values())
    return run, settle(context, run, context.settings.preemption_wait)


def settle(context: Context, run: Run, patience: float = 0) -> Json:
    """The run's status, with the cloud's opinion heard, and written down if it is final."""
    status = run.status()
    if run.job["cloud"] and not run.settled():
        status = fate.review(run.job, status, patience)  # type: ignore[arg-type, assignment]
    try:
        run.keep(status)
        if run.folder(context).is_dir():
            files.write_json(str(run.folder(context) / "status.json"), status)
    except OSError as error:
        report.warn(f"The run's status could not be saved on this machine: {error.strerror}.")
    return status


def still_running(context: Context, status: Json) -> PodplayError:
    if context.settings.json:
        report.result(status)
    return PodplayError(f"The run {status['run']} has not ended yet, and goes on.", Exit.STILL_RUNNING)


def conclude(context: Context, folder: Path, status: Json) -> Json:
    code = verdict.exit_code(status)  # type: ignore[arg-type]
    message = explain(status)  # type: ignore[arg-type]
    if folder.is_dir():
        message += f"\nLogs: {os.path.relpath(folder)}"
    if context.settings.json:
        report.result(status)
    if not (code and report.send(error=text.harmless(message), exit=int(code))):
        report.say(message)
    return {"run": status["run"], "status": status, "exit_code": int(code), "report": message, "finished": True}


def _gather(context: Context, run: Run, workers: list[Worker] | None) -> Replies[Any]:
    folder = run.make_folder(context)
    receiver = Receiver(lambda worker: folder / f"worker-{worker.number}")
    args = {"run": run.id, "attempt": run.job["attempt"]}
    replies = context.fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.COLLECT),
        lambda worker: {**args, "known": receiver.known(worker)},
        workers,
        on_part=receiver.on_part,
    ).refusing(receiver.failures)
    context.changed |= receiver.files > 0
    if problem := replies.problem():
        report.warn(f"Only part of the run was collected.\n{problem}")
    return replies


def fetch(context: Context, run: Run, workers: list[Worker] | None = None) -> Replies[Any]:
    """Brings the local copy up to date. The replies show the workers for which that failed."""
    follower = Follower(context, run, None, run.make_folder(context))
    follower.skip_what_is_here()
    logs = follower.stream(follow=False, workers=workers).refusing(follower.unsaved)
    rest = _gather(context, run, workers)
    return rest._replace(unreachable={**logs.unreachable, **rest.unreachable}).refusing(logs.refusals)


def collect(context: Context) -> Json:
    run = runs.locate(context)
    folder = os.path.relpath(run.folder(context))
    if context.pretend:
        report.say(f"The run {run.id} would be collected into {folder}.")
        return {"run": run.id, "path": folder}
    replies = fetch(context, run, context.pod.select(context.settings.worker))
    if not replies.values:
        replies.all(Exit.FAILED)
    settle(context, run)
    missing = sorted([*replies.refusals, *replies.unreachable])
    result = {"run": run.id, "path": folder, "missing": missing}
    if context.settings.json:
        report.result(result)
    else:
        report.say(f"Collected the run {run.id} from {text.workers(set(replies.values) - set(missing))}.")
        report.output(folder)
    if replies.refusals:
        raise PodplayError(f"The copy of the run is incomplete or stale.\n{text.fold(replies.refusals)}", Exit.FAILED)
    return result
