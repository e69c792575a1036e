"""Shows a run's logs."""

from __future__ import annotations

from pathlib import Path

from ...module_utils.protocol import wire
from ...module_utils.protocol.wire import Json
from ...module_utils.system import files
from .. import runs
from ..backends.workers.follower import Follower
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..output import report
from ..output.explanation import explain
from ..output.lines import Screen
from ..transport.fleet import unreachable_text


def show(context: Context) -> Json:
    settings = context.settings
    run = runs.locate(context)
    numbers = set(text.parse_ranges(settings.worker, run.job["worker_count"]))
    only = None
    if settings.process is not None:
        only = logs_of(run.status(), settings.process)
        numbers &= {int(log.removeprefix("worker-").split(".")[0]) for log in only}
    screen = Screen(report.output, live=settings.follow)
    present = [worker for worker in context.pod.workers if worker.number in numbers] if context.has_workers() else []
    workers = [w for w in present if run.records.get(w.number) or (settings.follow and w.number in run.unreachable)]
    absent = numbers - {worker.number for worker in workers}
    copies = [log for number in absent for log in run.folder(context).glob(f"worker-{number}.*log")]
    show_copies(screen, [log for log in copies if only is None or log.name in only], settings.tail)
    missing = {number: run.unreachable.get(number, "it has no record of the run") for number in absent}
    if workers:
        if settings.follow:
            report.send(run=run.id)
        folder = run.make_folder(context) if settings.follow else None
        replies = Follower(context, run, screen, folder).stream(settings.follow, workers, settings.tail, only)
        missing.update({**replies.refusals, **replies.unreachable})
    screen.close()
    if settings.follow:
        report.say(explain(run.status()))  # type: ignore[arg-type]
    if missing and copies and not workers:
        report.warn("These are the controller's copies, as the workers cannot give their logs. They may end early.")
    elif missing:
        raise PodplayError(f"Some logs may be missing or end early. {unreachable_text(missing)}", Exit.UNREACHABLE)
    return {"run": run.id}


def logs_of(status: Json, processes: str) -> list[str]:
    tasks = [task for worker in status["workers"] for task in worker["tasks"]]
    wanted = text.parse_ranges(processes, max(len(tasks), len(status["workers"])), "process number")
    logs = [task["log"] for task in tasks if task["process"] in wanted]
    if not logs:
        raise PodplayError(f"No task has reported being JAX process {processes}: JAX has not started. Use --worker.")
    return logs


def show_copies(screen: Screen, logs: list[Path], last: int | None) -> None:
    for log in sorted(logs):
        with log.open("rb") as file:
            file.seek(0 if last is None else files.start_of_last_lines(str(log), last))
            while chunk := file.read(wire.CHUNK):
                screen.feed(log.name, chunk)
