"""A sample of a pod as `top` shows it: the odd workers first, and the rest folded to fit. Pure."""

from __future__ import annotations

import re
import statistics
import textwrap
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, NotRequired, TypedDict

from ...module_utils.diagnosis import metrics, text
from ...module_utils.protocol.inspection import Sample
from ...module_utils.protocol.metrics import Metric

UNKNOWN = "-"
ODD = "!"
SPARKS = "▁▂▃▄▅▆▇█"
_LONGEST_SPARKLINE = 30
_WIDEST_LABEL = 11


class PodSample(TypedDict):
    run: str
    attempt: int
    pod: str
    entry: str
    state: str
    time: float
    workers: list[Sample]
    step_program: NotRequired[str | None]
    metrics: NotRequired[dict[str, Metric]]
    suspects: list[int]  # the workers that are blamed for a hang or a failure
    notes: list[str]


class _Column(NamedTuple):
    header: str
    read: Callable[[Sample], float | None]
    show: Callable[[float], str]
    stands_out: Callable[[float, float], bool]  # from the median


def _share(used: int | None, total: int | None) -> float | None:
    return 100 * used / total if used is not None and total else None


def _fullest_chip(sample: Sample) -> float | None:
    shares = (_share(chip["used"], chip["total"]) for chip in sample["chip_memory"])
    return max((share for share in shares if share is not None), default=None)


def _duty(sample: Sample) -> float | None:
    return statistics.fmean(chip["percent"] for chip in sample["duty_cycle"]) if sample["duty_cycle"] else None


def _percent(value: float) -> str:
    return "<1%" if 0 < value < 1 else f"{value:.0f}%"


def _count(value: float) -> str:
    return f"{value:.0f}" if value < 1e6 else f"{value / 1e6:.3g}M"


def _rate(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def _apart(points: float) -> Callable[[float, float], bool]:
    return lambda value, usual: abs(value - usual) > points


_STEP_RATE = _Column("STEPS/S", lambda each: each["steps_per_second"], _rate, lambda value, usual: value < 0.7 * usual)
_COLUMNS = (
    _Column("STEP", lambda each: each["steps"], _count, lambda value, usual: False),
    _STEP_RATE,
    _Column("QUIET", lambda each: each["output_age"], text.age, lambda value, usual: value > 60 + 5 * usual),
    _Column("CPU", lambda each: each["cpu_percent"], _percent, _apart(40)),
    _Column("MEM", lambda each: _share(each["memory_used"], each["memory_total"]), _percent, _apart(20)),
    _Column("HBM", _fullest_chip, _percent, _apart(20)),
    _Column("DUTY", _duty, _percent, _apart(25)),
)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median_high(known) if known else None


def _state(sample: Sample) -> str:
    return sample["doing"] or sample["state"]


def _outliers(pod: PodSample) -> dict[int, tuple[str, ...]]:
    """Returns for each worker the columns in which it stands out."""
    workers = pod["workers"]
    usual_state = Counter(map(_state, workers)).most_common(1)[0][0]
    found = {each["worker"]: ["WORKER"] if each["worker"] in pod["suspects"] else [] for each in workers}
    for each in workers:
        if _state(each) != usual_state or each["state"] in ("unreachable", "silent"):
            found[each["worker"]].append("STATE")
    for column in _COLUMNS:
        values = {each["worker"]: value for each in workers if (value := column.read(each)) is not None}
        usual = _median(values.values())
        for number, value in values.items():
            if usual is not None and column.stands_out(value, usual):
                found[number].append(column.header)
    return {number: tuple(headers) for number, headers in found.items()}


def _folded(pod: PodSample, odd: Mapping[int, tuple[str, ...]], most_rows: int) -> list[list[Sample]]:
    """Returns the workers of each row, folding as few together as makes the rows fit."""
    kinds: dict[tuple[str, tuple[str, ...]], list[Sample]] = {}
    for each in pod["workers"]:
        kinds.setdefault((_state(each), odd[each["worker"]]), []).append(each)

    def urgency(group: list[Sample]) -> tuple[bool, bool, bool, int]:
        headers = odd[group[0]["worker"]]
        return "WORKER" not in headers, "STATE" not in headers, not headers, len(group)

    groups = sorted(kinds.values(), key=urgency)
    if len(groups) > most_rows:
        return [*groups[: most_rows - 1], [each for group in groups[most_rows - 1 :] for each in group]]
    rows, spare = [], most_rows - len(groups)
    for group in groups:
        if len(group) - 1 <= spare:
            rows += [[each] for each in group]
            spare -= len(group) - 1
        else:
            rows.append(group)
    return rows


def _label(group: Sequence[Sample]) -> str:
    numbers = sorted(each["worker"] for each in group)
    whole = text.ranges(numbers)
    return whole if len(whole) <= _WIDEST_LABEL else f"{numbers[0]} +{len(numbers) - 1}"


def _cells(group: Sequence[Sample], odd: Mapping[int, tuple[str, ...]]) -> dict[str, str]:
    states = set(map(_state, group))
    cells = {"WORKER": _label(group), "STATE": states.pop() if len(states) == 1 else "mixed"}
    for column in _COLUMNS:
        value = _median(map(column.read, group))
        cells[column.header] = UNKNOWN if value is None else column.show(value)
    marked = set.intersection(*(set(odd[each["worker"]]) for each in group))
    return {header: cell + ODD if header in marked else cell for header, cell in cells.items()}


def _wrapped(note: str, width: int) -> list[str]:
    """Wraps a note, keeping each podplay command on one line if it fits."""
    joined = re.sub(r"`podplay [^`]*`", lambda command: command[0].replace(" ", "\N{NBSP}"), note)
    return [line.replace("\N{NBSP}", " ") for line in textwrap.wrap(joined, width, break_on_hyphens=False)]


def _with_sparkline(name: str, metric: Metric, width: int) -> str:
    line, values = metrics.line(name, metric), [value for _, value in metric["curve"]]
    low, high = min(values, default=0.0), max(values, default=0.0)
    sparks = "".join(SPARKS[round((value - low) / (high - low or 1) * (len(SPARKS) - 1))] for value in values)
    stride = -(-len(sparks) // max(1, width - len(line) - 2)) or 1
    return f"{line}  {sparks[::-stride][::-1]}"[:width]


class PodView:
    def __init__(self, pod: PodSample) -> None:
        self._rates: deque[dict[int, float | None]] = deque(maxlen=_LONGEST_SPARKLINE)
        self._pod = pod
        self.add(pod)

    def add(self, pod: PodSample) -> None:
        if pod["run"] != self._pod["run"]:
            self._rates.clear()
        self._pod = pod
        self._rates.append({each["worker"]: each["steps_per_second"] for each in pod["workers"]})

    def _sparklines(self, rows: Sequence[Sequence[Sample]], length: int) -> list[str]:
        """Returns each row's step rates as a sparkline. All share a scale that begins at 0, so that rows can be compared."""
        moments = list(self._rates)[-length:]
        lines = [[_median(moment.get(each["worker"]) for each in row) for moment in moments] for row in rows]
        most = max((rate for line in lines for rate in line if rate), default=1.0)
        return [
            "".join(" " if rate is None else SPARKS[round(rate / most * (len(SPARKS) - 1))] for rate in line).rjust(
                length
            )
            for line in lines
        ]

    def text(self, width: int, height: int, live: bool) -> str:
        pod, odd = self._pod, _outliers(self._pod)
        attempt = f", attempt {pod['attempt']}" if pod["attempt"] > 1 else ""
        title = f"{pod['run']}{attempt}  {pod['state']}  on {pod['pod']}  {pod['entry']}".replace("\n", " ")
        notes = [line for note in pod["notes"] for line in _wrapped(note, width)][: height // 4]
        notes += [_with_sparkline(name, each, width) for name, each in pod.get("metrics", {}).items()][: height // 6]
        rows = _folded(pod, odd, max(2, height - len(notes) - 5))
        cells = [_cells(row, odd) for row in rows]
        headers = list(cells[0])
        spare = width - 2 - max(map(len, _table(headers, cells).splitlines()))
        if live and spare > 0 and any(rate is not None for moment in self._rates for rate in moment.values()):
            headers.insert(headers.index(_STEP_RATE.header) + 1, "")
            for row, line in zip(cells, self._sparklines(rows, min(spare, _LONGEST_SPARKLINE)), strict=True):
                row[""] = line
        program = pod.get("step_program")
        legend = [
            f"STEP counts {program}" if program else "",
            f"{ODD} stands out" if any(odd.values()) else "",
            f"{UNKNOWN} is unknown" if any(UNKNOWN in row.values() for row in cells) else "",
            "a folded row gives medians" if len(rows) < len(pod["workers"]) else "",
            "q quits" if live else "",
        ]
        lines = [title[:width], *notes, "", _table(headers, cells), "", "; ".join(filter(None, legend))]
        lines[-1:] = textwrap.wrap(lines[-1], width)[:2]
        return text.harmless("\n".join(lines).rstrip())


def _table(headers: Sequence[str], rows: Sequence[Mapping[str, str]]) -> str:
    return text.table(headers, [[row[header] for header in headers] for row in rows])
