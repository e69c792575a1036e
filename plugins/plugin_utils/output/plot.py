"""Draws the curves of metrics as text, for a terminal of a given size."""

from __future__ import annotations

import itertools
import string
from collections.abc import Mapping, Sequence
from typing import TypedDict

from ...module_utils.diagnosis import metrics, text

_COLOURS = ("cyan", "yellow", "magenta", "green", "red", "blue")
MOST_CURVES = 12
_TALLEST, _WIDEST = 18, 140


class Curve(TypedDict):
    label: str
    about: str  # its last and its best value
    points: list[tuple[int, float]]


def value_range(curves: Sequence[Curve]) -> tuple[float, float]:
    """Returns the lowest and the highest value to show. A curve that explodes leaves the picture, and flattens no other."""
    values = [value for curve in curves for _, value in curve["points"]]
    low, high = min(values), max(values)
    firsts = [curve["points"][0][1] for curve in curves if curve["points"]]
    tamest = min(max(value for _, value in curve["points"]) for curve in curves if curve["points"])
    usual = max(tamest, *firsts)
    if len(firsts) > 1 and high - low > 20 * (usual - low) > 0:
        high = low + 1.5 * (usual - low)
    return (low, high) if high > low else (low - max(1.0, abs(low)), high + max(1.0, abs(low)))


def _picture(
    name: str, curves: Sequence[Curve], labels: list[str], width: int, height: int, colours: bool
) -> list[str]:
    """Draws one metric. A run's letter and colour follow from its place in `labels`, and so are the same in every picture."""
    import plotille

    shown = curves[:MOST_CURVES]
    places = [labels.index(each["label"]) for each in shown]
    letters = [string.ascii_uppercase[place % 26] if len(labels) > 1 else " " for place in places]
    legend = [
        f"{letter} {each['label']}: {each['about']}".strip() for letter, each in zip(letters, shown, strict=False)
    ]
    legend = [text.harmless(" ".join(line.split()))[:width] for line in legend]
    legend += [f"and {len(curves) - len(shown)} more, which --csv prints"] if len(curves) > len(shown) else []
    if not (steps := [step for each in shown for step, _ in each["points"]]):
        return [text.harmless(name), *legend]
    (low, high), first, last = value_range(shown), min(steps), max(steps)
    rows = max(4, min(_TALLEST, height - len(legend) - 4))
    values = {0: high, rows // 2: high - (high - low) * (rows // 2 + 0.5) / rows, rows - 1: low}
    marks = {row: metrics.number(value) for row, value in values.items()}
    if any(value > high for each in shown for _, value in each["points"]):
        marks[0] = f"≥{marks[0]}"
    margin = max(map(len, marks.values()))
    columns = max(10, min(width, _WIDEST) - margin - 2)
    # A character has 2 by 4 dots, and the canvas's upper bounds lie just past the last of them.
    canvas = plotille.Canvas(columns, rows, xmax=1 + 1 / (2 * columns - 1), ymax=1 + 1 / (4 * rows - 1))
    for number, each in enumerate(shown):
        points = [((x - first) / (last - first or 1), min(1.0, (y - low) / (high - low))) for x, y in each["points"]]
        colour = _COLOURS[places[number] % len(_COLOURS)] if colours else None
        for (x0, y0), (x1, y1) in itertools.pairwise([*points[:1], *points]):
            canvas.line(x0, y0, x1, y1, color=colour)
        if points and len(labels) > 1:
            canvas.text(*points[-1], letters[number], color=colour)
        legend[number] = plotille.color(legend[number], fg=colour) if colour else legend[number]
    lines = [
        f"{marks.get(row, ''):>{margin}} {'┤' if row in marks else '│'}{line}".rstrip("\u2800")
        for row, line in enumerate(canvas.plot(linesep="\n").split("\n"))
    ]
    axis = (
        f"{'':{margin}} └{'─' * columns}",
        f"{'':{margin}}  {first:<{columns // 2},}{last:>{columns - columns // 2},}",
    )
    return [text.harmless(name), *lines, *axis, *legend]


class PlotView:
    """The latest curves, by metric."""

    def __init__(self, curves: Mapping[str, Sequence[Curve]], colours: bool = False) -> None:
        self._curves, self._colours = curves, colours

    def add(self, curves: Mapping[str, Sequence[Curve]]) -> None:
        self._curves = curves

    def text(self, width: int, height: int, live: bool) -> str:
        each = (height - 2) // max(1, len(self._curves)) if live else height
        labels = list(dict.fromkeys(curve["label"] for some in self._curves.values() for curve in some))
        pictures = [
            "\n".join(_picture(name, some, labels, width, each, self._colours)) for name, some in self._curves.items()
        ]
        return "\n\n".join(pictures or ["No value has appeared yet."]) + ("\nq quits" if live else "")
