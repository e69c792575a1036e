"""Shows a run's logs."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...module_utils.diagnosis import text
from ...module_utils.diagnosis.explanation import explain
from ...module_utils.diagnosis.status import Status, differing_arguments
from ...module_utils.protocol import calls, wire
from ...module_utils.system import files
from ..backends import select_run
from ..backends.factory import Attached, attach
from ..backends.interface import Watching
from ..cloud.connection import connect
from ..launch import follow, sweeps
from ..model.errors import PodplayError
from ..model.target import OfRun, Result, Target
from ..model.values import parse_ranges
from ..output import report
from ..output.lines import LogPrinter
from ..store import history, log_dir
from ..store.repository import RunRepository


def _show_daemon_logs(target: Target) -> Result:
    """Shows what the queue, the uploads, the notices and the pod's own deletion have logged on each worker."""
    settings = target.settings
    if settings.follow or settings.run or settings.process is not None or settings.attempt is not None:
        raise PodplayError(
            "--daemon shows the log of all runs up to now. It can only be combined with --worker and --tail."
        )
    with contextlib.closing(connect(target)) as fleet:
        replies = fleet.call(calls.READ_DAEMON_LOG, {}, fleet.pod.select(settings.worker))
    for number, log in sorted(replies.values.items()):
        lines = text.harmless(log).splitlines()
        for line in lines if settings.tail is None else lines[max(0, len(lines) - settings.tail) :]:
            report.output(f"[w{number}] {line}")
    if not any(replies.all().values()):
        report.say(
            "podplay has logged nothing on these workers. "
            "It logs the queue, restarts, uploads, notices and self-deletion."
        )
    return {"changed": False}


def logs(target: Target, store: RunRepository) -> Result:
    return _show_daemon_logs(target) if target.settings.daemon else _show_run_logs(target, store)


def _show_run_logs(target: Target, store: RunRepository) -> OfRun:
    with attach(target, store) as found:
        select_run.mention_earlier(found, "logs")
        if not sweeps.is_meant(found):
            return _show(found.at_attempt(target.settings.attempt))
        trials = sweeps.trials(found)
        for trial, args in zip(trials, differing_arguments([each.status()["args"] for each in trials]), strict=True):
            report.output(f"== {trial.id} {args}".rstrip())
            attached = found._replace(run=trial)
            attached = attached.again() if target.settings.follow or not trial.reached() else attached
            if (target.settings.attempt or 1) <= attached.run.job["attempt"]:
                _show(attached.at_attempt(target.settings.attempt))
    return {"changed": False, "run": found.run.whole_id}


def _show(attached: Attached) -> OfRun:
    settings, store = attached.target.settings, attached.store
    run = attached.run
    numbers, only = set(parse_ranges(settings.worker, run.job["worker_count"])), None
    if "trial" in run.job and settings.attempt is None:  # which may have had only one of the workers
        numbers = numbers & {worker["worker"] for worker in run.status()["workers"]} or numbers
    if settings.process is not None:
        only = _logs_of(run.status(), settings.process)
        numbers &= {int(log.removeprefix("worker-").split(".")[0]) for log in only}
    if settings.follow:
        report.send(run=run.id)
    last = settings.tail
    while True:
        folder = attached.folder()
        screen, saved = (
            LogPrinter(report.output, live=settings.follow),
            log_dir.made(folder) if settings.follow else None,
        )
        fetched = attached.backend.stream(run, Watching(screen, saved, settings.follow, numbers, only, last))
        if not (settings.follow and (restart := follow.restart_of(attached))):
            break
        attached, run, last = restart, restart.run, None
    if not settings.follow and (status := run.status())["state"] == "queued":
        report.say(explain(status))
    here = {
        log: n for n in fetched.missing for log in folder.glob(f"worker-{n}.*log") if not screen.has_shown(log.name)
    }
    _show_copies(screen, [log for log in here if only is None or log.name in only], settings.tail)
    if settings.follow:
        history.note_ends(store, [run.status()])
        report.say(explain(run.status(), screen.latest_lines()))
    if here and not fetched.workers:
        report.warn("These are the controller's copies, as the workers cannot give their logs. They may end early.")
    elif fetched.problem:
        raise PodplayError(f"Some logs may be missing or end early. {fetched.problem}", fetched.problem.code)
    elif lacking := {number: why for number, why in fetched.missing.items() if number not in here.values()}:
        report.warn(text.fold(lacking))
    return {"changed": False, "run": run.id}


def _logs_of(status: Status, processes: str) -> list[str]:
    tasks = [task for worker in status["workers"] for task in worker["tasks"]]
    wanted = parse_ranges(processes, max(len(tasks), len(status["workers"])), "process number")
    found = [task["log"] for task in tasks if task["process"] in wanted]
    if not found:
        raise PodplayError(f"No task has reported being JAX process {processes}: JAX has not started. Use --worker.")
    return found


def _show_copies(screen: LogPrinter, found: list[Path], last: int | None) -> None:
    for log in sorted(found):
        with log.open("rb") as file:
            file.seek(0 if last is None else files.start_of_last_lines(str(log), last))
            while chunk := file.read(wire.CHUNK):
                screen.feed(log.name, chunk)
    screen.close()
