"""Keeps an attempt's metrics in its record. A job that prints none pays for no import, and no error here harms a job."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..protocol import metrics
from ..workspace import outputs
from ..workspace.attempts import Attempt

if TYPE_CHECKING:
    from ..metrics.tracker import Tracker
    from ..protocol.record import Record

_SAVE_EVERY, _LOOK_EVERY = 2.0, 2.0
_LONGEST_READ = 0.2  # of event files at a time, so that heartbeats are not held up


class MetricReader:
    def __init__(self, attempt: Attempt, record: Record) -> None:
        job = attempt.job()
        self._attempt, self._record = attempt, record
        self._named = (job and job.get("metrics")) or {}
        earlier = [each.get("metrics", {}) for each in job.get("earlier", [])] if job else []
        self._epochs = next(filter(None, (one.get("epochs") for each in earlier for one in each.values())), None)
        self.stops_on_nan = bool(job and job.get("stop_on_nan"))
        self._is_needed, self._is_broken = bool(self._named), False
        self._saved = self._look_at = -math.inf
        self._printed = b""  # the end of the output so far, in which a name may have begun
        self._safely(self._skip_old_events)

    def _skip_old_events(self) -> None:
        if old := outputs.event_files(self._attempt):
            self._tracker.skip(old)

    @functools.cached_property
    def _tracker(self) -> Tracker:
        from ..metrics.tracker import Tracker

        self._is_needed = True
        return Tracker(self._attempt.path(metrics.FOLDER), self._named or metrics.DEFAULT, self._epochs)

    def _safely(self, work: Callable[[], object]) -> None:
        try:
            if not self._is_broken:
                work()
        except Exception:
            import traceback

            from ..workspace import record_details

            self._is_broken = True
            traceback.print_exc()
            record_details.note_problem(self._attempt, "Metrics are no longer read, after an error in podplay.")

    def hear(self, task: int, output: bytes) -> None:
        """Takes in a task's output, and nothing at its end."""
        if not self._is_needed:
            output, lowered = self._printed + output, (self._printed + output).lower()
            if b"loss" not in lowered and b"epoch" not in lowered:
                self._printed = output[output.rfind(b"\n") + 1 :][-1000:]
                return
        self._safely(lambda: self._tracker.hear(task, output))

    def look(self, is_last: bool = False) -> str | None:
        """Saves what is new if that is due. Returns a sentence about the first value that is not finite, if there is one."""
        self._safely(lambda: self._look(is_last))
        return self._tracker.nan if self._is_needed and not self._is_broken else None

    def _look(self, is_last: bool) -> None:
        if is_last or time.monotonic() > self._look_at:
            began, paths = time.monotonic(), outputs.event_files(self._attempt)
            self._look_at = began + max(_LOOK_EVERY, 500 * (time.monotonic() - began))  # the output may have many files
            if paths:
                self._tracker.read_events(paths, math.inf if is_last else time.monotonic() + _LONGEST_READ)
        if not (self._is_needed and self._tracker.has_news):
            return
        if is_last or time.monotonic() > self._saved + _SAVE_EVERY or (self._tracker.nan and "nan" not in self._record):
            self._record["metrics"] = self._tracker.save(self._attempt.number, self._record["worker"])
            self._record["other_metrics"] = self._tracker.others()
            self._attempt.save(self._record)
            self._saved = time.monotonic()
