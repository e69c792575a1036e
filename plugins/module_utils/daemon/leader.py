"""The leader, which takes the workers through one turn from worker 0: the claims, the install, the start and any restarts.

It keeps nothing that the records lack, so a daemon that has been restarted leads on from where they stand.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..diagnosis import notices, restarts, text
from ..protocol import daemon_calls
from ..protocol.states import LIVE_STATES
from ..workspace import attempts
from . import sequence
from .sequence import Halt

if TYPE_CHECKING:
    from ..protocol import submit
    from ..protocol.answers import FoundRun, PreflightResult
    from ..protocol.calls import Answer
    from ..protocol.daemon_calls import Question
    from ..protocol.job import Job
    from ..protocol.record import Stop
    from .executor import Executor

_log = logging.getLogger(__name__)
_STEP_TIMEOUT = 120.0
_LONG_INSTALL = 5.0  # during which a worker that was quicker may have rebooted
_CRASHED = "podplay crashed while starting it. `podplay logs --daemon` shows the traceback."


class Leader:
    """Leads one run: on the whole pod, or as one task of the worker that a trial is given to."""

    def __init__(self, executor: Executor, job: Job, given_to: int | None = None, task: int | None = None) -> None:
        self._executor, self._submission, self._channel = executor, executor.submission, executor.channel
        self._job, self._run, self._is_given, self._task = job, job["run"], given_to is not None, task
        self.workers: Sequence[int] = self._channel.everyone if given_to is None else [given_to]

    def _is_wanted(self) -> bool:
        """Returns whether the run still goes on. A worker that reboots is waited for only while it does."""
        if self._executor.threads.is_leaving or self._cancellation():
            return False
        return self._is_given or self._run in self._executor.held

    def _cancellation(self) -> Stop | None:
        return attempts.Attempt(self._submission.root, self._run, 1).cancellation()

    def _ask_all(
        self,
        question: Question[Answer],
        workers: Sequence[int] | None = None,
        timeout: float | None = _STEP_TIMEOUT,
    ) -> dict[int, Answer]:
        asked = self.workers if workers is None else workers
        answers = self._channel.ask(question, asked, timeout, self._is_wanted)
        if missing := [number for number in asked if number not in answers]:
            raise Halt(f"No answer came from {text.workers(missing)}.", stop={"kind": "lost", "worker": missing[0]})
        return answers

    # sequence.Workers

    def preflight(self) -> dict[int, PreflightResult]:
        return self._ask_all(daemon_calls.PREFLIGHT({"run": self._run}))

    def prepare(self, request: submit.Prepare) -> dict[int, bool]:
        return self._ask_all(daemon_calls.PREPARE(request))

    def go(self, request: submit.Go) -> None:
        self._ask_all(daemon_calls.GO(request))

    def set_up(self, workers: Sequence[int]) -> dict[int, list[int]]:
        """Has the workers take their claims, and install the run. Returns the tasks of each."""
        job, waiting, is_second_look = self._job, workers, False
        restart: submit.Restart = {
            "attempt": job["attempt"],
            "restarted": job.get("restarted", 0),
            "created": job["created"],
            "earlier": job.get("earlier", []),
        }
        while True:
            claimed = self._ask_all(daemon_calls.BEGIN({"run": self._run, "restart": restart}), waiting)
            if not (waiting := [number for number, has_claim in claimed.items() if not has_claim]):
                began, waiting = time.monotonic(), workers
                tasks = self._ask_all(daemon_calls.INSTALL({"run": self._run}), workers, timeout=None)
                if all(tasks.values()) and (is_second_look or time.monotonic() < began + _LONG_INSTALL):
                    return tasks
                is_second_look = all(tasks.values())
            if not self._is_wanted():
                raise Halt("The run was stopped while it waited for its turn.", 0)
            time.sleep(0.1)  # the last run is slower to leave there

    def see_through(self, has_started: bool) -> None:
        """Starts the run's attempt unless it has started, and each restart that is to follow."""
        notice = None
        try:
            while True:
                if not has_started:
                    self.set_up(self.workers)
                    self._executor.notify(self._run, notice)
                    checked = {} if self._submission.shares else sequence.preflight(self, self._job)
                    sequence.start(self, self._job, checked, needs_channel=True, task=self._task)
                if not (decision := self._decide()) or not decision.restart:
                    return
                _log.info("%s is restarted.", self._run)
                self._job, has_started = {**self._job, **decision.restart}, False
                notice = None if "trial" in self._job else notices.of_restart(self._job, decision.status)
        except Halt as halt:
            self.give_up(halt, [self._run])
        except Exception:
            self.give_up(Halt(_CRASHED, 0), [self._run])
            raise

    def resume(self) -> None:
        """Sees a trial through that an earlier daemon has given out. Only its worker knows how far it has got."""
        found = self._await_end(None).get(self.workers[0])
        self._job = (found and found["job"]) or self._job
        self.see_through(has_started=not (found and found["record"] and found["record"]["state"] in LIVE_STATES))

    def _await_end(self, attempt: int | None) -> dict[int, FoundRun | None]:
        asked = daemon_calls.AWAIT_END({"run": self._run, "attempt": attempt})
        return self._channel.ask(asked, self.workers, None, self._is_wanted)

    def _decide(self) -> restarts.Decision | None:
        """Waits for the attempt's end, and has the workers let go of the run unless it is restarted."""
        submission, job = self._submission, self._job
        shares_verdict = submission.is_sweep and submission.notifies
        if not submission.shares:
            self._executor.await_end(self._run)
            if self._run not in self._executor.held and not shares_verdict:
                return None  # with no restart left, each worker lets go by itself
        found = self._await_end(job["attempt"])
        ends = {number: each["record"] for number, each in found.items() if each and each["record"]}
        gone = [number for number in self.workers if number not in ends]
        decision = restarts.decide(job, ends, gone, submission.spec["options"]["restart_window"], time.time())
        if self._executor.threads.is_leaving and (decision.restart or gone):
            return None
        if decision.restart and self._is_wanted():
            return decision
        closed: submit.Close = {"run": self._run, "why": decision.why}
        if shares_verdict and not gone and decision.status["state"] not in LIVE_STATES:
            # So that the sweep's notice is right whichever worker is lost later.
            ended = decision.status
            closed["verdict"] = {"state": ended["state"], "cause": ended["cause"], "ended": ended["ended"]}
            if submission.saved["had_pod_url"]:
                self._executor.notify_pod(self._run, notices.of_end([ended], is_sweep=False))
        self._executor.close_on(self._channel.everyone if shares_verdict else self.workers, [closed], wait=True)
        return None

    def give_up(self, halt: Halt, runs: Sequence[str]) -> None:
        """Ends runs on the workers. At a shutdown they stay instead, for the daemon of the next boot."""
        time.sleep(0.2)  # a cancel may be the cause, and reaches the workers one by one
        if not self._executor.threads.is_leaving:
            _log.warning("The start of %s is given up: %s", self._run, halt)
            stop, why = self._cancellation() or halt.stop, f"It could not be restarted: {str(halt)[:3000]}"
            self._executor.close_on(self.workers, [{"run": run, "stop": stop, "why": why} for run in runs], wait=True)
