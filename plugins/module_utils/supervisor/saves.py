"""Finds what is still being saved on a worker while its run stops, and holds back a TERM that would cut it short.

There are two kinds of evidence. An interpreter says what its threads are doing, and /proc says who is writing.
"""

from __future__ import annotations

import os
import signal
from collections import Counter, deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..system import files, procs

if TYPE_CHECKING:
    from ..protocol.messages import Saving
    from ..workspace.attempts import Attempt
    from .job_process import JobProcess

_QUESTION = b"s"  # SAVING in job_hooks/_podplay_stacks.py
_EVERY = 0.25
_ANSWER_TIME = 0.3  # for an interpreter whose GIL is held
_WINDOW = 3.0  # a process that has written this recently is still writing
_LEAST_BYTES = 256
_FIRST_WINDOW = 0.6  # how long leftovers are watched before those without a handler get TERM


def _function(place: str) -> str:
    return place.partition(" (")[0]


class _Task:
    """The saves that one task's interpreters report, and the TERM that waits for them."""

    def __init__(self, process: JobProcess, stem: str) -> None:
        self._process, self._stem = process, stem
        self._answers: dict[int, Saving | None] = {}
        self._stuck_in: dict[int, str] | None = None
        self._term_by: float | None = None  # while its TERM is due: when a silent interpreter is waited for no longer

    @property
    def places(self) -> list[str]:
        if not self._process.running or "paused" in self._process.entry:
            return []
        return [answer["place"] for answer in self._answers.values() if answer and answer["place"]]

    def ask(self) -> None:
        pids = self._process.interpreters
        living = [pid for pid in pids if files.write_to_fifo(f"{self._stem}-{pid}.ask", _QUESTION)]
        self._answers = {pid: self._answers.get(pid) for pid in living}

    def hear(self, answer: Saving) -> None:
        function = _function(answer["place"] or "")
        if self._stuck_in is not None and self._stuck_in.setdefault(answer["pid"], function) == function:
            answer = {**answer, "place": None}
        self._answers[answer["pid"]] = answer

    def terminate(self, now: float, stuck: bool) -> None:
        self._process.stopping = True
        self._answers, self._stuck_in, self._term_by = {}, {} if stuck else None, now + _ANSWER_TIME
        self.ask()
        self.send_term_if_safe(now)

    def send_term_if_safe(self, now: float) -> None:
        answers = self._answers.values()
        if "error" in self._process.entry:  # it has failed meanwhile, and runs its own clean-up
            self._term_by = None
        if self._term_by is None or (None in answers and now < self._term_by):
            return
        if not (self.places and any(each and each["place"] and not each["catches_term"] for each in answers)):
            self._term_by = None
            self._process.send(signal.SIGTERM)


class _Writers:
    """Finds the processes that have written lately, other than to the supervisor."""

    def __init__(self) -> None:
        self._written: dict[int, int] = {}
        self._samples: deque[tuple[float, int, Counter[int]]] = deque()  # when, the bytes to us so far, the new bytes
        self.watched = 0.0

    def read(self, pids: list[int], now: float, received: int) -> list[int]:
        written = {pid: usage.written for pid in pids if (usage := procs.usage(pid))}
        new = Counter({pid: count - self._written.get(pid, count) for pid, count in written.items()})
        self._written = written
        self._samples.append((now, received, new))
        while len(self._samples) > 2 and now - self._samples[0][0] > _WINDOW:
            self._samples.popleft()
        (began, received_then, _), *later = self._samples
        self.watched = now - began
        totals: Counter[int] = sum((each for _, _, each in later), Counter())
        if sum(totals.values()) - (received - received_then) < _LEAST_BYTES:
            return []
        return [pid for pid, count in totals.most_common(3) if count >= _LEAST_BYTES and pid in written]


def _described(pid: int) -> str:
    """Names a process by its program and its script. Its other arguments may be secret."""
    words = files.read_text(f"/proc/{pid}/cmdline").split("\0")
    names = [words[0].partition(" ")[0], *[word for word in words[1:3] if word.endswith((".py", ".sh"))][:1]]
    return f"`{' '.join(os.path.basename(name)[:80] for name in names)}` (pid {pid})"


class Saves:
    def __init__(self, attempt: Attempt, tasks: Mapping[int, JobProcess]) -> None:
        self._processes = tasks
        self._tasks = {number: _Task(task, f"{attempt.control}-stacks-{number}") for number, task in tasks.items()}
        self._writers = _Writers()
        self._writing: list[int] = []
        self._leftovers: set[int] | None = None  # once the tasks have ended: those that have yet to get TERM
        self._handling: set[int] = set()  # the leftovers that have caught their TERM, and are still there
        self._due = 0.0
        self.reported = 0  # the bytes that have come through the control FIFO

    def terminate(self, task: int, now: float, stuck: bool) -> None:
        """Sends TERM as soon as that kills no save. If the run is `stuck`, what the task is in now is no save."""
        self._tasks[task].terminate(now, stuck)

    def terminate_leftovers(self) -> None:
        self._leftovers, self._due = set(procs.descendants()), 0.0

    def hear(self, task: int, answer: Saving) -> None:
        self._tasks[task].hear(answer)

    def is_saving(self, task: int) -> bool:
        return bool(self._tasks[task].places)

    def look(self, now: float, stopping: bool) -> bool:
        """Returns whether something is being saved."""
        for task in self._tasks.values():
            task.send_term_if_safe(now)
        if now >= self._due:
            self._due = now + _EVERY
            for number, process in self._processes.items():
                if process.running and (stopping or process.stopping):
                    self._tasks[number].ask()
            if stopping or self._leftovers is not None:
                self._look_at_processes(now)
        # A stop gives leftovers their time anyway. At a plain end, only a handler shows that they want some.
        return bool(self._writing or any(map(self.is_saving, self._tasks)) or (self._handling and not stopping))

    def _look_at_processes(self, now: float) -> None:
        pids = procs.descendants()
        self._writing = self._writers.read(
            pids, now, self.reported + sum(each.printed for each in self._processes.values())
        )
        self._handling.intersection_update(pids)
        if self._leftovers:
            self._leftovers.intersection_update(pids)
            self._end_leftovers(self._leftovers)

    def _end_leftovers(self, leftovers: set[int]) -> None:
        """Sends TERM at once to the leftover processes with a handler, and to the others when nothing is being written."""
        handlers = {pid for pid in leftovers if procs.catches(pid, signal.SIGTERM)}
        # A Python's data loaders must outlive its checkpoint.
        pythons = [pid for pid in handlers | self._handling if _described(pid).startswith("`python")]
        spared = {child for pid in pythons for child in procs.family(pid)[1:]}
        is_quiet = self._writers.watched >= _FIRST_WINDOW and not self._writing
        due = (leftovers if is_quiet else handlers) - spared
        procs.send(due, signal.SIGTERM)
        self._handling |= handlers & due
        leftovers -= due

    def at_work(self) -> list[str]:
        """Names what a KILL would cut short now."""
        places = [place for task in self._tasks.values() for place in task.places]
        return places or [
            _described(pid) for pid in dict.fromkeys([*self._writing, *self._handling]) if procs.look_up(pid)
        ]
