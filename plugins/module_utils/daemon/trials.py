"""Leads a sweep whose trials share the pod: each waiting trial gets the next task that is free, for as long as its turn lasts."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..system import claims, policy
from ..system.files import WorkerError
from ..workspace import attempts
from . import sequence
from .leader import Leader
from .sequence import Halt

if TYPE_CHECKING:
    from ..protocol.job import Job
    from .executor import Executor


def _side_by_side(work: Iterable[Callable[[], None]]) -> None:
    threads = [threading.Thread(target=each, daemon=True) for each in work]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def resume(executor: Executor) -> None:
    """Sees the trials through that an earlier daemon has given out."""
    leaders = []
    for job in executor.submission.jobs():
        record = attempts.Attempt(executor.submission.root, job["run"], job["attempt"]).record()
        if record and "slot" in record:
            leaders.append(Leader(executor, job, *record["slot"]))
    _side_by_side(leader.resume for leader in leaders)
    executor.let_go(
        executor.turns
    )  # a restart here has taken the claim, and the trials that wait get theirs from the queue


class Scheduler:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._waiting, self._lock = executor, list(executor.held), threading.Condition()
        self._trouble: Halt | None = None
        self._gives_way = False

    def _is_turn_over(self) -> bool:
        """Returns whether the pod is drained, or another run is next. Then no further trial starts in this turn."""
        context, submission = self._executor.context, self._executor.submission
        with contextlib.suppress(WorkerError, OSError):
            waiting = [each for each in claims.live(context.claim_folder) if "number" in each]
            rivals = claims.rivals(waiting, submission.job["split"]["chips"])
            following = next((each["run"] for each in rivals if each["run"] not in self._executor.begun), None)
            self._gives_way |= bool(policy.drain_of(context.config)) or following not in (None, *submission.runs)
        return self._gives_way

    def _first(self) -> Job | None:
        held = next(filter(None, map(self._executor.held.get, self._waiting[:])), None)
        return held.job if held and not self._executor.threads.is_leaving else None

    def _is_trouble(self, halt: Halt, job: Job) -> bool:
        """Returns False if the workers refused only because that trial has just been cancelled or given away."""
        time.sleep(0.2)  # a cancel reaches the workers one by one
        if halt.stop["kind"] == "cancel":
            self._executor.close_on(
                self._executor.channel.everyone, [{"run": job["run"], "stop": halt.stop}], wait=True
            )
        if job["run"] not in self._waiting or job["run"] not in self._executor.held:
            return False
        self._trouble = halt
        return True

    def run(self) -> None:
        while not (self._trouble or self._gives_way) and (job := self._first()):
            leader = Leader(self._executor, job)
            try:
                tasks = leader.set_up(leader.workers)
                sequence.preflight(leader, job)
            except Halt as halt:
                self._is_trouble(halt, job)
            else:
                _side_by_side(functools.partial(self._serve, n, task) for n in sorted(tasks) for task in tasks[n])
        if self._trouble and (job := self._first()):
            Leader(self._executor, job).give_up(self._trouble, self._waiting)
        elif self._gives_way:  # the other workers let go when they next ask whether the sweep has its turn
            self._executor.let_go(self._executor.turns)

    def _serve(self, worker: int, task: int) -> None:
        """Runs one trial after another as a task. A trial that cannot start ends, and the others go on."""
        is_ready = True
        while (job := self._first()) and (is_ready or not self._is_turn_over()):
            try:
                if not is_ready:  # so that no trial is given to a worker that reboots or has gone
                    Leader(self._executor, job).set_up([worker])
            except Halt as halt:
                if self._is_trouble(halt, job):
                    return
                continue
            with self._lock:
                if not (job := self._first()):
                    return
                self._waiting.remove(job["run"])
                self._executor.begun.add(job["run"])
            self._executor.note(job["run"], {"slot": (worker, task)})
            others = [number for number in self._executor.channel.everyone if number != worker]
            self._executor.close_on(others, [{"run": job["run"], "given_to": worker}], wait=False)
            Leader(self._executor, job, worker, task).see_through(has_started=False)
            is_ready = False
