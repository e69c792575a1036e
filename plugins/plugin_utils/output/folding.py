"""Folds the output of a cell, so that what several tasks print alike is shown once."""

from __future__ import annotations

import itertools
import json
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ...module_utils.diagnosis.text import harmless
from ...module_utils.protocol.session import Event

WAIT = 1.0  # for the other tasks to print the same. One that is later than this is shown again, under its own name


@dataclass(eq=False)
class _Entry:
    key: str
    event: Event
    since: float
    tasks: set[int] = field(default_factory=set)
    rank: int = 0  # the most events that a task has had before it


class Folder:
    def __init__(self, name: Callable[[Iterable[int]], str], now: Callable[[], float] = time.monotonic) -> None:
        self._name, self._now = name, now
        self._order: dict[_Entry, None] = {}  # by the latest arrival, which keeps the order that the tasks agree on
        self._alike: dict[str, list[_Entry]] = {}
        self._counts: Counter[int] = Counter()

    def add(self, task: int, event: Event) -> None:
        # A traceback has paths that may differ from worker to worker.
        key = json.dumps([event["error"], event["value"]] if "error" in event else event, sort_keys=True)
        alike = self._alike.setdefault(key, [])
        lacking = list(itertools.takewhile(lambda each: task not in each.tasks, reversed(alike)))
        if not lacking:
            alike.append(_Entry(key, event, self._now()))
        entry = lacking[-1] if lacking else alike[-1]
        entry.tasks.add(task)
        entry.rank = max(entry.rank, self._counts[task])
        self._counts[task] += 1
        self._order.pop(entry, None)
        self._order[entry] = None

    def take(self, count: int, is_last: bool) -> Iterator[Event]:
        """Yields what is ready to be shown. What not all of the `count` tasks have printed says whose it is."""
        old = self._now() - WAIT
        ready = list(itertools.takewhile(lambda e: is_last or len(e.tasks) == count or e.since < old, self._order))
        for entry in ready:
            del self._order[entry]
            self._alike[entry.key].remove(entry)
            if not self._alike[entry.key]:
                del self._alike[entry.key]
        ready.sort(key=lambda each: each.rank)
        for is_single, entries in itertools.groupby(ready, lambda each: len(each.tasks) == 1):
            for entry in sorted(entries, key=lambda each: min(each.tasks)) if is_single else entries:
                yield from _labelled(entry.event, self._name(entry.tasks), len(entry.tasks) == count)


def _labelled(event: Event, name: str, is_of_all: bool) -> Iterator[Event]:
    text, plain = harmless(event.get("text", "")), harmless(str(event.get("display", {}).get("text/plain", "")))
    if "error" in event:
        yield {**event, "text": f"On {name}:\n{text}"}
    elif "stream" in event and is_of_all:
        yield {**event, "text": text}
    elif "stream" in event and text.startswith("\r"):  # a progress bar
        yield {**event, "text": f"\r[{name}] {text[1:]}"}
    elif "stream" in event:
        yield {**event, "text": f"[{name}] {text.removesuffix(chr(10))}\n"}
    elif "display" not in event:
        yield event
    elif is_of_all:
        yield {**event, "display": {**event["display"], "text/plain": plain}}
    elif event["display"].keys() == {"text/plain"}:
        yield {"stream": "stdout", "text": textwrap.indent(plain, f"[{name}] ") + "\n"}
    else:
        yield {"stream": "stdout", "text": f"[{name}]\n"}
        yield {**event, "display": {**event["display"], "text/plain": plain}, "is_result": False}
