"""Worker lists, tables and other small pieces of text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
# The files of the frames that an import adds to a stack: Python's, and that of podplay's hook.
IMPORT_MACHINERY = re.compile(
    r"<frozen (importlib\.|zipimport)|/importlib/(__init__|_bootstrap\w*)\.py|/_podplay_imports\.py"
)


def harmless(text: str) -> str:
    """Strips escape sequences and control characters, which could drive a terminal. Tabs, newlines and carriage returns stay."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text)) if _CONTROLS.search(text) else text


def ranges(numbers: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for number in sorted(set(numbers)):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)


def counted(count: int, singular: str, plural: str = "") -> str:
    """Returns a count with its noun, as in "1 worker" and "2 workers"."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def workers(numbers: Iterable[int]) -> str:
    distinct = set(numbers)
    return f"worker{'' if len(distinct) == 1 else 's'} {ranges(distinct)}"


def tasks(numbers: Iterable[int]) -> str:
    return workers(numbers).replace("worker", "task")


def group_equal(texts: Mapping[int, str]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for number, text in sorted(texts.items()):
        groups.setdefault(text, []).append(number)
    return groups


def fold(texts: Mapping[int, str], most: int = 6) -> str:
    """Returns the workers' texts as a list, in which workers with equal texts share an entry."""
    groups = list(group_equal(texts).items())
    lines = [f"On {workers(numbers)}: {text}" for text, numbers in groups[:most]]
    if rest := [number for _, numbers in groups[most:] for number in numbers]:
        lines.append(f"Further messages are left out for {workers(rest)}.")
    return "\n".join(lines)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(headers), *([("" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headers))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)} {unit}"
    return f"{max(0, int(seconds))} s"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{int(count)} B"
