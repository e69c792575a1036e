"""One metric's values from one source: all of them in a file, and a summary of a fixed size in memory."""

from __future__ import annotations

import contextlib
import math
import os
import struct
from typing import IO, TYPE_CHECKING

from ..diagnosis import metrics

if TYPE_CHECKING:
    from ..protocol.metrics import Metric, NotFinite

POINT = struct.Struct("<dd")


def count_before(file: IO[bytes], count: int, step: float) -> int:
    """Returns how many of a file's first `count` points are of a step before this one."""
    low = 0
    while low < count:
        middle = (low + count) // 2
        file.seek(middle * POINT.size)
        low, count = (middle + 1, count) if POINT.unpack(file.read(POINT.size))[0] < step else (low, middle)
    return low


class Series:
    """A value replaces those of its own step and of later ones. The last is kept apart, as a progress bar redraws it."""

    def __init__(self, path: str, goal: str) -> None:
        self._path, self._goal = path, goal
        self._written, self._unwritten = 0, bytearray()
        self._curve: list[tuple[int, float]] = []
        self._stride, self._room = (
            1,
            0,
        )  # the values that a point of the curve stands for, and those that the last still may
        self._has_steps, self._first, self._scale = False, 0, 0
        self._last: tuple[int, float] | None = None
        self._nan: NotFinite | None = None

    def add(self, step: int | None, value: float, is_epoch: bool = False) -> None:
        """Adds a value. Where some have steps, those with only an epoch or nothing are summaries, and are left out."""
        last, scale = self._last, 0 if step is None else 1 if is_epoch else 2
        if scale < self._scale:
            self._nan = self._nan or (None if math.isfinite(value) else {"value": str(value), "step": None})
            return
        x = step if step is not None else last[0] + 1 if last else 1
        if not last or x <= self._first or scale > self._scale:
            self._has_steps, self._scale = step is not None, scale
            self._first = x
            self._drop_from(-math.inf)
        elif x < last[0]:
            self._drop_from(x)
        elif x > last[0]:
            self._settle(last)
        self._last = x, value
        if not (self._nan or math.isfinite(value)):
            self._nan = {"value": str(value), "step": x if self._has_steps else None}

    def _settle(self, point: tuple[int, float]) -> None:
        self._unwritten += POINT.pack(*point)
        if not math.isfinite(point[1]):
            return
        if self._room:
            self._curve[-1] = metrics.best_of(self._goal, (self._curve[-1], point)) or point
        else:
            if len(self._curve) >= metrics.MOST_POINTS:
                self._curve, self._stride = metrics.halved(self._goal, self._curve), 2 * self._stride
            self._curve.append(point)
        self._room = (self._room or self._stride) - 1

    def _drop_from(self, x: float) -> None:
        self._curve, self._room = [point for point in self._curve if point[0] < x], 0
        self._stride = self._stride if self._curve else 1
        if self._written or self._unwritten:
            self.flush()
            with contextlib.suppress(OSError), open(self._path, "rb") as file:
                self._written = count_before(file, self._written, x)

    def flush(self) -> None:
        """Brings the file up to date. On a full disk it lacks values, and the summary stays right."""
        settled, self._unwritten = self._unwritten, bytearray()
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(self._written * POINT.size)
                file.write(settled + (POINT.pack(*self._last) if self._last else b""))
                file.truncate()
            self._written += len(settled) // POINT.size

    def summary(self, attempt: int, worker: int) -> Metric:
        end, last = self._last or (0, math.nan)
        curve = [*self._curve, (end, last)] if math.isfinite(last) else list(self._curve)
        best = metrics.best_of(self._goal, curve)
        return {
            "goal": self._goal,
            "last": last if math.isfinite(last) else None,
            "best": best[1] if best else None,
            "step": end if self._has_steps else None,
            "best_step": best[0] if best and self._has_steps else None,
            "nan": self._nan,
            "first": self._first,
            "end": end,
            "curve": curve,
            "attempt": attempt,
            "worker": worker,
            "file": os.path.basename(self._path),
        }
