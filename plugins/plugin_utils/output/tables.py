"""Formats runs, sweeps, tasks and a run's time as tables, and prints nothing."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

from ...module_utils.diagnosis import metrics, sweeps, text
from ...module_utils.diagnosis.explanation import explain, of_attempt, of_hang, of_metrics, of_nans
from ...module_utils.diagnosis.status import Status, command_line, differing_arguments, distinct
from ...module_utils.protocol.job import Code
from ...module_utils.protocol.states import LIVE_STATES
from ..model.run import Run

# Told apart without colour, as the bar also goes into files.
_LOOKS = {
    "setup": ("░", "set-up"),
    "start": ("▒", "start"),
    "compile": ("▓", "compile"),
    "steps": ("█", "steps"),
    "saves": ("▄", "saves"),
    "hangs": ("!", "hangs"),
    "restarts": ("x", "restarts"),
    "unknown": ("?", "unknown"),
}
_CELLS = 72
_WORTH_TELLING = 60.0  # seconds
_WIDEST = 100
_NOTICES_SHOWN = 10
_WIDEST_CAUSE = 80
_METRICS_SHOWN = 3


def _length(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    for size, unit, small, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        whole, rest = divmod(round(seconds), size)
        if whole:
            return f"{whole} {unit} {rest // small} {small_unit}" if rest >= small else f"{whole} {unit}"
    return f"{seconds:.0f} s"


class Share(NamedTuple):
    name: str
    seconds: float
    words: str


def time_shares(status: Status) -> list[Share]:
    """Returns the parts of a run's time, without its wait in the queue."""
    shares = (
        {name: spent["shares"][name] for name in _LOOKS if spent["shares"][name]}
        if (spent := status.get("time"))
        else {}
    )
    total = sum(shares.values())
    return [
        Share(
            name,
            seconds,
            f"{_LOOKS[name][1]} {_length(seconds)} ({f'{seconds / total:.0%}' if seconds > total / 200 else '<1%'})",
        )
        for name, seconds in shares.items()
    ]


def time_bar(status: Status) -> str:
    """Returns the bar, or "" if nothing is known. The wait in the queue goes in the title, as it would swamp the bar."""
    if not (spent := status.get("time")):
        return ""
    queued, total = spent["shares"]["queue"], sum(spent["shares"][name] for name in _LOOKS)
    if not total:
        return f"Time: {_length(queued)} in the queue" if queued else ""
    title = f"Time: {_length(total)}"
    if status["attempt"] > 1:
        title += f" over {status['attempt']} attempts"
    if (hours := spent["chip_hours"]) is not None:
        title += f", {hours:,.0f} chip-hours" if hours >= 100 else f", {hours:.3g} chip-hours"
    if queued >= 0.05:
        title += f", and {_length(queued)} in the queue"
    cells, passed, legend = "", 0.0, [""]
    for name, seconds, words in time_shares(status):
        passed += seconds
        cells = cells.ljust(round(_CELLS * passed / total), _LOOKS[name][0])
        if seconds >= 0.05:
            entry = f"{_LOOKS[name][0]} {words}"
            if len(legend[-1]) + len(entry) > _CELLS:
                legend.append("")
            legend[-1] += f"{entry}   "
    return "\n".join([title, cells, *map(str.rstrip, legend)])


def time_bar_at_the_end(status: Status) -> str:
    spent = status.get("time")
    return time_bar(status) if spent and spent["seconds"] >= _WORTH_TELLING else ""


class PlacedTask(TypedDict):
    worker: int
    task: int
    env: dict[str, str]


def tasks(placed: Sequence[PlacedTask]) -> str:
    rows = [(task["worker"], task["task"], " ".join(map("=".join, task["env"].items()))) for task in placed]
    return text.table(("WORKER", "TASK", "VARIABLES"), rows)


def runs(statuses: Sequence[Status], projects: Sequence[str] | None = None) -> str:
    lines = _around_their_differences([command_line(each["entry"], each["args"]) for each in statuses])
    columns = {
        "RUN": [each["run"] for each in statuses],
        "NAME": [each["name"] or "" for each in statuses],
        "STATE": [each["state"] + (f", place {each['place']}" if "place" in each else "") for each in statuses],
        "STARTED": [f"{text.age(time.time() - began)} ago" if (began := _began(each)) else "" for each in statuses],
        "TIME": [_lasted(each) for each in statuses],
        **_metric_columns(statuses),
        "OWNER": [each["owner"] for each in statuses],
        "POD": [each["pod"] for each in statuses],
        **({} if projects is None else {"PROJECT": list(projects)}),
        "COMMIT": [
            (each["base"] or "none")[:12] + ("+edits" if each["base"] != each["commit"] else "") for each in statuses
        ],
        "ENTRY": lines,
    }
    return text.table(list(columns), zip(*columns.values(), strict=True))


def _metric_columns(statuses: Sequence[Status]) -> dict[str, list[str]]:
    """Returns the last and the best value of the first few metrics that any of the runs has."""
    columns = {}
    for name in list(dict.fromkeys(name for each in statuses for name in each.get("metrics", {})))[:_METRICS_SHOWN]:
        found = [each.get("metrics", {}).get(name) for each in statuses]
        columns[name] = [metrics.last_value(each) if each else "" for each in found]
        columns[f"best {name}"] = [metrics.number(each["best"]) if each else "" for each in found]
    return columns


def project(code: Code) -> str:
    return code["project"].rpartition("-")[0]


def _around_their_differences(lines: list[str]) -> list[str]:
    """Shortens long lines, first by the words that all of them have, so that two runs do not come to look the same."""
    words = [line.split(" ") for line in lines]
    common = set.intersection(*map(set, words)) if len(set(lines)) > 1 else set()
    shortened = []
    for line, own in zip(lines, words, strict=True):
        if len(line) > _WIDEST:
            # The word before one that differs is likely its option.
            kept = [w if i == 0 or not common.issuperset(own[i : i + 2]) else "..." for i, w in enumerate(own)]
            line = " ".join(word for word, _ in itertools.groupby(kept))
        shortened.append(line if len(line) <= _WIDEST else f"{line[: _WIDEST - 3]}...")
    return shortened


def status(status: Status) -> str:
    rows = []
    for worker in status["workers"]:
        processes = text.ranges(task["process"] for task in worker["tasks"] if task["process"] is not None)
        rows.append((worker["worker"], worker["state"], worker["exit_code"], processes))
    parts = [runs([status]), text.table(("WORKER", "STATE", "EXIT", "JAX PROCESS"), rows)]
    if any(len(worker["tasks"]) > 1 for worker in status["workers"]):
        each = [(t["task"], w["worker"], t["exit_code"], t["log"]) for w in status["workers"] for t in w["tasks"]]
        parts.append(text.table(("TASK", "WORKER", "EXIT", "LOG"), each))
    parts += filter(None, [_progress(status), time_bar(status), pauses(status), status.get("waiting_for")])
    if status["state"] == "running" and "hang" in status:
        parts.append(of_hang(status["run"], status["hang"]))
    elif status["cause"] or (status["ended"] and "hang" in status):
        return "\n\n".join([*parts, explain(status)])
    parts += filter(None, ["\n".join(of_metrics(status))])
    if (restarts := status.get("restarts")) and restarts["earlier"]:
        parts.append("\n".join(map(of_attempt, restarts["earlier"])))
    return "\n\n".join(parts)


def undelivered(statuses: Sequence[Status]) -> str:
    """Returns a paragraph to append, on the latest notices that could not be delivered, or nothing."""
    subjects = {
        notice["time"]: each["pod"] if notice["event"].startswith("pod_") else each["run"]
        for each in statuses
        for notice in each.get("undelivered", [])
    }
    if not (notices := distinct(notice for each in statuses for notice in each.get("undelivered", []))):
        return ""
    rows = [
        (each["event"], subjects[each["time"]], f"{text.age(time.time() - each['time'])} ago", each["why"])
        for each in notices[-_NOTICES_SHOWN:]
    ]
    count = "A notice" if len(notices) == 1 else f"{len(notices)} notices"
    headline = (
        f"{count} could not be delivered. "
        "Check the URL of --notify or PODPLAY_NOTIFY, and that the workers can reach it."
    )
    return text.harmless(f"\n\n{headline}\n{text.table(('EVENT', 'OF', 'WHEN', 'WHY'), rows)}")


def where_paused(paused: Iterable[tuple[int, str]]) -> str:
    """Describes pairs of a worker and the place of a breakpoint."""
    places: dict[str, list[int]] = {}
    for worker, place in paused:
        places.setdefault(place, []).append(worker)
    return "; ".join(f"{text.workers(numbers)} at {place}" for place, numbers in places.items())


def pauses(status: Status) -> str:
    where = where_paused((w["worker"], t["paused"]) for w in status["workers"] for t in w["tasks"] if "paused" in t)
    return where and f"Paused: {where}. Attach with `podplay debug {status['run']}`."


def _progress(status: Status) -> str:
    if not (progress := status["progress"]):
        return ""
    steps, rate = progress["steps"], progress["steps_per_second"]
    line = f"Steps: {steps:,}, at {rate:g} a second" if rate else ""
    if line and (program := progress.get("step_program")):  # a released version has stored none
        line += f", counting `{text.harmless(program)}`"
    return "\n".join(filter(None, [line, *progress["warnings"]]))


def _began(status: Status) -> float | None:
    """Returns when a run's turn came, or None while it waits."""
    if status["state"] == "queued" or not status["created"]:
        return None
    spent = status.get("time")
    return status["created"] + (spent["shares"]["queue"] if spent and status["attempt"] == 1 else 0)


def _lasted(status: Status) -> str:
    end = status["ended"] or (time.time() if status["state"] in LIVE_STATES else None)
    return text.age(end - began) if end and (began := _began(status)) else ""


def _trial_lasted(run: Run, status: Status) -> str:
    starts = [record["started"] for record in run.reached().values() if "started" in record]
    end = time.time() if status["state"] in LIVE_STATES else status["ended"]
    return text.age(end - min(starts)) if starts and end else _lasted(status) if status.get("time") else ""


def _outcome(status: Status) -> str:
    restarts = len(status["restarts"]["earlier"]) if "restarts" in status else 0
    parts = [
        f"place {status['place']}" if "place" in status else "",
        " ".join(status["cause"]["summary"].split())[:_WIDEST_CAUSE] if status["cause"] else "",
        *of_nans(status)[:1],
        f"({restarts} restart{'s' if restarts > 1 else ''})" if restarts else "",
    ]
    return " ".join(filter(None, parts))


def trial_columns(runs: Sequence[Run], statuses: Sequence[Status]) -> dict[str, list[str]]:
    """Returns a sweep's table by its columns, with the best trial first and only the arguments that differ."""
    ranked, by_id = sweeps.ranked(statuses), {run.id: run for run in runs}
    return {
        "RUN": [each["run"] for each in ranked],
        "STATE": [each["state"] for each in ranked],
        "TIME": [_trial_lasted(by_id[each["run"]], each) for each in ranked],
        **_metric_columns(ranked),
        "ARGUMENTS": differing_arguments([each["args"] for each in ranked]),
        "OUTCOME": [_outcome(each) for each in ranked],
    }


def sweep_table(runs: Sequence[Run], statuses: Sequence[Status]) -> str:
    columns = trial_columns(runs, statuses)
    sweep = sweeps.status(statuses)
    name = f" ({sweep['name']})" if sweep["name"] else ""
    lines = [
        f"The sweep {sweep['run']}{name} of {sweep['entry']}: {sweeps.tally(statuses)}.",
        text.table(list(columns), zip(*columns.values(), strict=True)),
        *filter(None, [sweeps.about_the_best(statuses)]),
        *list(
            dict.fromkeys(
                each["missing_metrics"]
                for each in statuses
                if "missing_metrics" in each and each["state"] == "succeeded"
            )
        )[:1],
    ]
    if waiting := next((each for each in statuses if "waiting_for" in each), None):
        lines.append(f"The next trial is {waiting['run']}. {waiting['waiting_for']}")
    if runs[-1].job["unattended"] and statuses[-1]["state"] in ("lost", "preempted"):
        lines.append(
            "The sweep is recovered automatically, unless its recovery was given up. "
            f"`podplay recover {sweep['run']}` shows which is the case."
        )
    elif sweep["state"] not in (*LIVE_STATES, "succeeded"):
        lines.append(f"`podplay rerun {sweep['run']} --failed` repeats those that did not succeed.")
    return "\n".join(lines)
