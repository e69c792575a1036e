"""Follows the metrics of one attempt on one worker, in its tasks' output and its event files."""

from __future__ import annotations

import math
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ..diagnosis import metrics
from . import events
from .lines import Epochs, LineReader
from .series import Series

if TYPE_CHECKING:
    from ..protocol.metrics import Metric

_PIECE = re.compile(rb"([^\r\n]*)(\r?\n|\r)")
_LONGEST_LINE = 100_000
_HELD_OUT = re.compile(r"(val|valid|validation|eval|evaluation|test)([_-].*)?")
_SAMPLE, _SAMPLE_RATE = 500.0, 20.0  # lines at once and a second that are read only to learn what metrics there are
_MOST_OTHERS = 20


def _key(name: str) -> str:
    return name.lower().replace(" ", "_")


class Tracker:
    def __init__(self, folder: str, goals: Mapping[str, str], epochs: Epochs | None = None) -> None:
        self._epochs = epochs
        self._folder, self._goals, self._names = folder, goals, {_key(name): name for name in goals}
        # A line without one of these words has no value of ours, and is not parsed.
        self._words = {b"epoch", *(re.split(r"[_/]", key)[-1].encode() for key in self._names)}
        self._readers: dict[int, LineReader] = {}
        self._unended: dict[int, bytes] = {}
        self._files: dict[str, events.EventFile] = {}
        self._series: dict[tuple[str, str], tuple[object, Series]] = {}  # by name and kind, each with its one source
        self._others: Counter[str] = Counter()
        self._sampled = time.monotonic() - _SAMPLE / _SAMPLE_RATE
        self.nan: str | None = None  # a sentence about the first value that was not finite
        self.has_news = False

    def _may_sample(self) -> bool:
        now = time.monotonic()
        if self._sampled > now or len({name for name, _ in self._series}) == len(self._goals):
            return False
        self._sampled = max(self._sampled, now - _SAMPLE / _SAMPLE_RATE) + 1 / _SAMPLE_RATE
        return True

    def _is_of_ours(self, data: bytes) -> bool:
        lowered = data.lower()
        return any(word in lowered for word in self._words)

    def hear(self, task: int, output: bytes) -> None:
        """Takes in a task's output. Nothing, at its end, completes its last line."""
        data = self._unended.get(task, b"") + (output or b"\n")
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._unended[task] = data[end:] if len(data) - end < _LONGEST_LINE else b""
        reader, has_ours = self._readers.setdefault(task, LineReader(self._epochs)), self._is_of_ours(data)
        for piece in _PIECE.finditer(data, 0, end):
            if (has_ours and self._is_of_ours(piece[1])) or (piece[1] and self._may_sample()):
                step, values, is_epoch = reader.read(
                    piece[1][:_LONGEST_LINE].decode(errors="replace"), piece[2] != b"\r"
                )
                for key, value in values.items():
                    self._add("log", task, key, step, value, is_epoch)
            elif piece[1] and not has_ours:
                break

    def skip(self, paths: Iterable[str]) -> None:
        """Leaves out what these event files hold now, which an earlier run or attempt wrote."""
        self._files.update({path: events.EventFile(path, os.path.getsize(path)) for path in paths})

    def read_events(self, paths: Iterable[str], until: float = math.inf) -> None:
        """Reads on in the event files, but not past a time on the monotonic clock."""
        for path in paths:
            place = os.path.dirname(path)
            folder = _key(os.path.basename(place))
            for event in self._files.setdefault(path, events.EventFile(path)).news():
                for step, tag, value in events.scalars(event) if self._is_of_ours(event) or self._may_sample() else ():
                    # Keras gives the same tags to the folders train and validation.
                    if _HELD_OUT.fullmatch(folder) or f"{folder}/{_key(tag)}" in self._names:
                        self._add("events", place, f"{folder}/{_key(tag)}", step, value)
                    if not _HELD_OUT.fullmatch(folder) or _key(tag).startswith(folder[:3]):
                        self._add("events", place, _key(tag), step, value)
                if time.monotonic() > until:
                    return

    def _add(self, kind: str, source: object, key: str, step: int | None, value: float, is_epoch: bool = False) -> None:
        if not (name := self._names.get(key)):
            if len(key) < 100 and (key in self._others or len(self._others) < 50 * _MOST_OTHERS):
                self.has_news |= key not in self._others
                self._others[key] += 1
            return
        if (name, kind) not in self._series:
            path = os.path.join(self._folder, f"{list(self._goals).index(name)}-{kind}")
            self._series[name, kind] = source, Series(path, self._goals[name])
        first_source, series = self._series[name, kind]
        if source == first_source or not math.isfinite(value):
            series.add(step, value, is_epoch)
            self.has_news = True
        if not (self.nan or math.isfinite(value)):
            self.nan = metrics.not_finite(name, {"value": str(value), "step": step})

    def others(self) -> list[str]:
        """Returns the most frequent names of other values, if one of ours has not been seen."""
        is_complete = len({name for name, _ in self._series}) == len(self._goals)
        return [] if is_complete else [key for key, _ in self._others.most_common(_MOST_OTHERS)]

    def save(self, attempt: int, worker: int) -> dict[str, Metric]:
        """Writes the values to their files, and returns each metric as the source that has come furthest has it."""
        epochs = next(filter(None, (reader.training.epochs for reader in self._readers.values())), None)
        found: dict[str, list[Metric]] = {name: [] for name in self._goals}
        for (name, _), (_, series) in sorted(
            self._series.items(), key=lambda item: item[0]
        ):  # events, being exact, first
            series.flush()
            found[name].append({**series.summary(attempt, worker), "epochs": epochs})
        self.has_news = False
        return {name: metrics.furthest(each) for name, each in found.items() if each}
