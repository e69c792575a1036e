"""Finds named numbers in the lines that trainers print, and the step that each belongs to. Pure.

A name is taken whole, with any word that qualifies it: `val loss 0.4` and `[eval] loss=0.4` are not `loss`.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..diagnosis import text

_NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_PAIR = re.compile(
    r"(?<![\w./@-])(?P<name>[a-z_][\w./@-]*)['\"]?(?:\s*(?P<sign>[:=])\s*|[ \t]+)"
    r"['\"]?(?:[\w.]+\()?(?P<list>\[)?"  # as in Array(0.3, dtype=float32) or tensor([0.3])
    rf"(?P<number>{_NUMBER})(?(list)\])(?![\w(]|[.,]\d|\s?[*+]\s?[\w(])(?P<of>\s?/\s?\d+)?"
)
_HELD_OUT = r"dev|val|valid|validation|validating|eval|evaluation|evaluating|test|testing"
_SPLIT = re.compile(rf"(?<![\w./-])({_HELD_OUT}|train|training)(?![\w./=-]|['\"]?:\s*(?:false|null|none))")
_NAMED_SPLIT = re.compile(rf"\b(?:split|phase|mode|stage)['\"]?\s*[:=]\s*['\"]?({_HELD_OUT})\b")
_QUALIFIER = re.compile(r"(?<![\w./=-])([a-z][a-z0-9-]*) $")
_NEUTRAL = re.compile(
    rf"{_HELD_OUT}|train|training|info|debug|warning|the|and|with|has|current|batch|step|metrics|(?:worker|rank|process|host)\d+"
)
_STEPS = ("step", "global_step", "train_step", "train/step", "train/global_step", "_step", "iteration", "iter", "it")
_TQDM = re.compile(r"\|\s*(\d+)/(\d+) \[|(?<!\d)(\d+)it \[")
_KERAS = re.compile(r"\s*(\d+)/(\d+|unknown) [-\u2501\[\d]")
_HEADING = re.compile(r"\W*epoch:? (\d+)(?:\s?/\s?\d+)?\W*$")
_NESTING = re.compile(r"(?:([a-z_][\w-]*)['\"]?\s*[:=]\s*)?\{|(\})")
_CONTAINERS = ("", "scalars", "logs", "log", "data", "message", "msg", "extra", "values", "stats", "summary")
_CLU = re.compile(r"logging_writer\.py:\d+\] \[(\d+)\]")
_SOURCE = re.compile(r"    \S+ = ")  # a line of code in a traceback

Epochs = tuple[int, int]  # of a job that counts its steps anew in each: the number of the first, and the steps of one


class Reading(NamedTuple):
    step: int | None
    values: dict[str, float]  # by their names, in lower case
    is_epoch: bool = False  # the line has no step, and `step` is its epoch


class _Counter:
    """Makes steps go on rising where a job counts them from the start in each epoch."""

    def __init__(self, epochs: Epochs | None = None) -> None:
        self.epochs = epochs
        self._offset = self._count = self._total = 0
        self._epoch: float | None = None
        self._first_epoch = 1

    def step(self, count: int, total: int, epoch: float | None, is_bar: bool) -> int:
        if is_bar and total and epoch is not None:
            self._first_epoch = min(self._first_epoch, int(epoch))
            self._offset = (int(epoch) - self._first_epoch) * total
        elif count < self._count and (is_bar or (epoch or 0) > (self._epoch or 0)):
            self._offset += (length := self._total or self._count + (count == 0))
            if self._epoch is not None and not self.epochs:
                self.epochs = int(self._epoch), length
        elif self.epochs and self._epoch is None and epoch is not None:  # an earlier attempt has told how it counts
            self._offset = max(0, int(epoch) - self.epochs[0]) * self.epochs[1]
        self._count, self._total, self._epoch = count, total, epoch
        return self._offset + count


class LineReader:
    """Reads the lines of one log, in their order."""

    def __init__(self, epochs: Epochs | None) -> None:
        self.training = _Counter(epochs)
        self._counters = {"": self.training}  # and one for each kind of evaluation
        self._heading: int | None = None  # the epoch of the last line that had nothing else
        self._keras_epoch: int | None = None  # from its heading until its last line

    def read(self, line: str, is_ended: bool = True) -> Reading:
        """Returns what a line says. One that is not `is_ended` is a progress bar that will be drawn over."""
        line = text.harmless(line).lower()
        if heading := _HEADING.match(line):
            self._keras_epoch = self._heading = int(heading[1])
        if heading or _SOURCE.match(line):
            return Reading(None, {})
        keras, named = _KERAS.match(line) if "/step" in line else None, _NAMED_SPLIT.search(line)
        split = named[1] if named else "eval" if keras and not self._keras_epoch else ""
        values, counts, split = _pairs(line, split)
        epoch = self._keras_epoch if keras else counts.get("epoch", (None,))[0]
        if keras and is_ended:
            self._keras_epoch = None
        counter = self._counters.setdefault("" if split.startswith("train") else split, _Counter())
        if stated := next((counts[name] for name in _STEPS if name in counts), None):
            epoch = self._heading if epoch is None else epoch
            return Reading(counter.step(int(stated[0]), stated[1], epoch, is_bar=False), values)
        if bar := keras or _TQDM.search(line):
            total = int(bar[2]) if (bar[2] or "").isdigit() else 0
            count = (keras and total) or int(
                bar[1] or bar[3]
            )  # Keras shows an epoch's running mean, of which the last counts
            return Reading(counter.step(count, total, epoch, is_bar=True), values)
        if logged := _CLU.search(line):
            return Reading(int(logged[1]), values)
        return Reading(None if epoch is None else int(epoch), values, is_epoch=True)


def _pairs(line: str, split: str) -> tuple[dict[str, float], dict[str, tuple[float, int]], str]:
    """Returns a line's values, its steps and epochs with any total, and the split in which its first value is."""
    values: dict[str, float] = {}
    counts: dict[str, tuple[float, int]] = {}
    at, first_split, nesting = 0, None, [""]
    for pair in _PAIR.finditer(line):
        name, number, gap, at = pair["name"], pair["number"], line[at : pair.start()], pair.end()
        value, qualifier = float(number.replace(",", "")), ""
        if words := _SPLIT.findall(f"{gap}{name} "):  # MaxText has "eval after train step 3"
            split = min(words, key=lambda word: word.startswith("train"))
        if len(gap) > 1:
            word = _QUALIFIER.search(gap[-40:])
            qualifier = f"{word[1]}_" if word and not _NEUTRAL.fullmatch(word[1]) else ""
        for opened, closed in _NESTING.findall(gap) if "{" in gap or "}" in gap else ():
            is_neutral = opened in _CONTAINERS or _NEUTRAL.fullmatch(opened)
            nesting = (
                (nesting[:-1] or [""]) if closed else [*nesting, nesting[-1] + ("" if is_neutral else f"{opened}_")]
            )
        qualifier = nesting[-1] + qualifier
        if name in _STEPS or name == "epoch":
            if 0 <= value < 2**53 and not (
                name == "epoch" and re.search(r"\.\d", number)
            ):  # Hugging Face has 0.99, 1.0
                counts.setdefault(name, (value, int((pair["of"] or "/0").rpartition("/")[2])))
        elif not pair["of"] and (pair["sign"] or not number.lstrip("+-").isdigit()):  # or "loss 3 times" would count
            first_split = split if first_split is None else first_split
            if split.startswith("train"):
                values.setdefault(qualifier + name, value)
            prefix = f"{split}_" if split and not name.startswith(split[:3]) else ""
            values.setdefault(prefix + qualifier + name, value)
    return values, counts, first_split or ""
