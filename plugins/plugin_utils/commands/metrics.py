"""Plots the metrics of runs, or prints all their values."""

from __future__ import annotations

import contextlib
import json
import math
import time
from pathlib import Path

from ...module_utils.diagnosis import metrics as summaries
from ...module_utils.protocol.record import Record
from ..launch import curves
from ..launch.curves import Chosen, Values
from ..model.errors import Exit, PodplayError
from ..model.metrics import goals
from ..model.target import Result, Target
from ..output import report
from ..output.plot import Curve, PlotView
from ..output.spreadsheet import as_csv
from ..store.repository import RunRepository

_EVERY = 2.0
_PLAIN = (100, 24)  # columns and lines


class Plotted(Result):
    curves: dict[str, list[Curve]]


def _values(chosen: Chosen, named: dict[str, str], scratch: Path) -> tuple[list[dict[str, Values]], str]:
    """Returns each run's values by metric, and what to say of the metrics that no run has."""
    found, records = [], list[Record]()
    for each in chosen.runs:
        status, followed = each.run.status(), each.run.job["metrics"] or {"loss": "min"}
        found.append(curves.followed(each, list(named)))
        records += each.run.reached().values()
        # A run of an earlier release, or on Kubernetes, may have followed none.
        wanted = {name: goal for name, goal in (named or followed).items() if name not in found[-1]}
        if each.run.is_live() and not each.target.cluster:
            wanted = {name: goal for name, goal in wanted.items() if name not in followed}
        if wanted and status["state"] != "queued":
            afresh, seen = curves.read_afresh(each, wanted, scratch)
            found[-1].update(afresh)
            records += seen
    asked = named or {name: goal for each in chosen.runs for name, goal in each.run.job["metrics"].items()} or ["loss"]
    lacking = [name for name in asked if not any(name in own for own in found)]
    return found, summaries.missing(lacking, records) if lacking else ""


def _print_csv(chosen: Chosen, found: list[dict[str, Values]]) -> None:
    report.output(as_csv(("run", "name", "metric", "step", "value"), []))
    for each, own in zip(chosen.runs, found, strict=True):
        for name, values in own.items():
            start = as_csv((each.run.id, each.run.job["name"] or "", name), [])
            for batch in values.points():
                report.output("\n".join(f"{start},{step},{value!r}" for step, value in batch))


def _print_json(chosen: Chosen, found: list[dict[str, Values]]) -> None:
    """Prints a list with an object for each run and metric, in pieces, as there may be millions of points."""
    report.output("[")
    every = [
        (each.run, name, values) for each, own in zip(chosen.runs, found, strict=True) for name, values in own.items()
    ]
    for number, (run, name, values) in enumerate(every, 1):
        head: dict[str, object] = {"run": run.id, "name": run.job["name"], "args": run.status()["args"], "metric": name}
        head.update({key: values.metric[key] for key in ("goal", "last", "best", "step", "nan")})
        report.output(f'{json.dumps(head)[:-1]}, "points": [')
        for index, batch in enumerate(values.points()):
            finite = [(step, value if math.isfinite(value) else None) for step, value in batch]
            report.output(("," if index else "") + json.dumps(finite)[1:-1])
        report.output("]}," if number < len(every) else "]}")
    report.output("]")


def metrics(target: Target, store: RunRepository) -> Plotted:
    settings, named = target.settings, goals(target.settings.metric)
    if sum((settings.json, settings.csv, settings.follow)) > 1:
        raise PodplayError("Give only one of --json, --csv and --follow.")
    with contextlib.ExitStack() as stack:
        chosen, scratch = Chosen(target, store, stack), report.scratch_folder(stack)
        is_live = settings.follow and chosen.is_live() and report.agreed(first_curves={})
        while True:
            began = time.monotonic()
            found, lacking = _values(chosen, named, scratch)
            drawn = curves.drawn(chosen.labels(), found)
            if is_live:
                report.send(top=drawn)
            if not (settings.follow and chosen.is_live()):
                break
            time.sleep(max(_EVERY, 3 * (time.monotonic() - began)))
            chosen.look_again()
        if lacking and not drawn:
            raise PodplayError(lacking, Exit.FAILED)
        if settings.json or settings.csv:
            (_print_json if settings.json else _print_csv)(chosen, found)
        elif not (is_live or report.send(curves=drawn)):
            report.output(PlotView(drawn).text(*_PLAIN, live=False))
    if lacking:
        report.warn(lacking)
    return {"changed": False, "curves": drawn}
