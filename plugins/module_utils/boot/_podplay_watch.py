"""A thread that looks at what the script is doing, and keeps the flight recorder's summary up to date."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import faulthandler
import linecache
import os
import sys
import time
from collections import Counter
from typing import Any

_PAUSE = 0.25  # a look finds the CPU's caches cold, and takes half a millisecond
_MEMORY_EVERY = 2.0
_HAUNT_SAMPLES = 200


class Watch:
    def __init__(self, boot: Any, recorder: Any, devices: list[Any]) -> None:
        self._boot, self._recorder, self._devices = boot, recorder, devices
        self._flight, self._whereabouts = boot.load("flight"), boot.load("whereabouts")
        self._busy = _thread.allocate_lock()
        self._ended = False
        self._serial = 0
        self._waited_by_step = 0.0
        self._looked = self._memory_due = time.monotonic()
        self._haunts: Counter[str | None] = Counter()
        self._said: dict[str, Any] = {
            **dict.fromkeys(("doing", "where", "haunt", "entering", "memory", "watcher", "signal", "last_step")),
            **dict.fromkeys(("saving", "watched", "outside", "watched_ages", "outside_ages"), 0.0),
            "ready": time.time(),
            "pid": os.getpid(),
            "processes": recorder.processes,
            "thread": recorder.main_thread,
            "waiting": False,
        }

    def start(self) -> None:
        if sys.platform == "linux":  # for when the script holds the GIL, and this thread cannot look
            number = self._boot.config["stack_signal"] + 3
            stacks = os.open(self._boot.config["flight"] + ".stack", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
            faulthandler.register(number, stacks, all_threads=True)
            self._said["signal"] = number
        self._publish()
        atexit.register(self._end)
        _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        self._said["watcher"] = _thread.get_native_id()
        try:
            while not self._ended:
                time.sleep(
                    _PAUSE * (0.5 + os.urandom(1)[0] / 255)
                )  # unevenly, or we might always meet a step at one point
                with self._busy:
                    if not self._ended:
                        self._look()
                        self._publish()
        except Exception as error:
            self._recorder.give_up(error)
            with contextlib.suppress(Exception):
                self._publish()

    def _end(self) -> None:
        """The thread must not be inside JAX as that shuts down."""
        if self._boot.in_main_process():
            self._ended = True
            if self._busy.acquire(timeout=5):
                with contextlib.suppress(Exception):
                    self._said.update(doing="ended", waiting=False, entering=None)
                    self._publish()
                self._busy.release()

    def _look(self) -> None:
        recorder, said, whereabouts = self._recorder, self._said, self._whereabouts
        now = time.monotonic()
        passed, self._looked = now - self._looked, now
        if not recorder.blind:
            recorder.check()
        stack, spot = self._stack()
        said["entering"] = recorder.places.get(spot)
        said["waiting"] = spot in recorder.places or whereabouts.is_in_jax(stack) or _blocks(stack)
        said["where"] = whereabouts.place(stack)
        said["doing"] = None
        if self._flight.HEAD.unpack_from(recorder.mapped)[1]:
            pass  # compiling, which is timed exactly
        elif whereabouts.is_saving(stack):
            said["doing"] = "saving"
            said["saving"] += passed if said["steps"] else 0.0  # before them it is restoring
        else:
            age = max(0.0, time.time() - recorder.last_shared) if recorder.last_shared else 0.0
            said["watched"] += passed
            said["watched_ages"] += passed * age
            if not said["waiting"]:
                said["outside"] += passed
                said["outside_ages"] += passed * age
                self._haunts[said["where"]] += 1
                said["haunt"] = self._haunts.most_common(1)[0][0]
                if sum(self._haunts.values()) > _HAUNT_SAMPLES:
                    self._haunts = Counter({where: count // 2 for where, count in self._haunts.most_common(8)})
        if now >= self._memory_due:
            self._memory_due = now + _MEMORY_EVERY
            said["memory"] = _memory(self._devices)

    def _stack(self) -> tuple[list[tuple[str, int, str]], tuple[int, int] | None]:
        """Of the thread that dispatches, with the very instruction that it is at."""
        frames = self._boot.frames()
        if self._recorder.thread not in frames:
            self._recorder.thread = None
        self._said["thread"] = self._recorder.thread or self._recorder.main_thread
        frame, stack = frames.get(self._said["thread"]), []
        spot = frame and (id(frame.f_code), frame.f_lasti)
        while frame:
            stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
            frame = frame.f_back
        return stack, spot

    def _publish(self) -> None:
        recorder, now = self._recorder, time.time()
        repeated = [each for each in list(recorder.programs.values()) if each.count > 1 and (each.own or each.shared)]
        step = max(repeated, key=lambda each: (each.own, each.shared, each.count), default=None)
        waited = recorder.compiling(now) + self._said["saving"]
        if step and step.last != self._said["last_step"]:
            self._waited_by_step = waited
        self._said.update(
            waited_since_step=waited - self._waited_by_step,
            seen=now,
            first=recorder.first,
            programs=sum(recorder.counts),
            step=step and step.name[:80],
            steps=step.count if step else 0,
            first_step=step and step.first,
            last_step=step and step.last,
            compiling=recorder.compiling(now),
            compiling_before_steps=step.compiled_before if step else 0.0,
            blind=recorder.blind,
        )
        self._serial += 1
        self._flight.publish(recorder.mapped, self._serial, self._said)


def _blocks(stack: list[tuple[str, int, str]]) -> bool:
    """An array's own block_until_ready is native, and leaves no frame."""
    return bool(stack) and "block_until_ready" in linecache.getline(*stack[0][:2])


def _memory(devices: list[Any]) -> list[dict[str, int | None]] | None:
    names = {"used": "bytes_in_use", "peak": "peak_bytes_in_use", "limit": "bytes_limit"}
    try:
        found = [device.memory_stats() or {} for device in devices[:64]]
    except Exception:  # a backend without statistics may also raise
        return None
    return [{ours: stats.get(theirs) for ours, theirs in names.items()} for stats in found] if any(found) else None
