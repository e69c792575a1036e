"""Adds up chip-hours and their cost from the stored runs, or lists the audit trail. It asks no worker."""

from __future__ import annotations

import contextlib
import datetime
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NotRequired

from ...module_utils.diagnosis import text
from ...module_utils.protocol.states import LIVE_STATES
from ...module_utils.store import layout
from ...module_utils.store.audit import Event
from ..model import usage as accounts
from ..model.errors import Exit, PodplayError
from ..model.pod import Pod
from ..model.target import Result, Target
from ..output import report
from ..output.spreadsheet import as_csv
from ..store import history
from ..store.repository import RunRepository

_FIGURES = ("runs", "hours", "chip_hours", "idle_hours", "idle_chip_hours", "cost")
_IDLE = "(idle)"
Row = dict[str, str | float | None]


class Usage(Result):
    since: float
    until: float
    rows: NotRequired[list[Row]]
    events: NotRequired[list[Event]]


@dataclass
class _Sum:
    runs: set[str] = field(default_factory=set)
    hours: float = 0.0
    chip_hours: float = 0.0
    idle_hours: float = 0.0
    idle_chip_hours: float = 0.0
    cost: float | None = 0.0  # None: a price is missing

    def add(self, span: accounts.Span, hours: float, chip_hours: float, price: float | None) -> None:
        if span.job:
            self.runs.add(span.job["run"])
            self.hours, self.chip_hours = self.hours + hours, self.chip_hours + chip_hours
        else:
            self.idle_hours, self.idle_chip_hours = self.idle_hours + hours, self.idle_chip_hours + chip_hours
        self.cost = None if self.cost is None or price is None else self.cost + price * chip_hours

    def figures(self, priced: bool) -> Row:
        values = {**vars(self), "runs": len(self.runs)}
        names = _FIGURES if priced else _FIGURES[:-1]
        return {name: None if values[name] is None else round(values[name], 6) for name in names}


def _when(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment).astimezone().isoformat(" ", "seconds")


def _pods_now(target: Target) -> Iterator[Pod]:
    places = [seen for seen in target.cloud["pods"] if seen["state"] == "READY"] if target.cloud else []
    for each in [target.other(seen) for seen in places] or [target.other(name) for name in target.pod_names()]:
        with contextlib.suppress(PodplayError):
            yield each.pod()


def _spans(
    target: Target, store: RunRepository, since: float, until: float
) -> Iterator[tuple[accounts.Span, float, float]]:
    """Yields the parts of runs and of the pods' idle time that lie in the span, each with its hours and chip-hours."""
    runs = [each for each in history.live_between(store, since, until) if target.name in (None, each.job["pod"])]
    unknown = [each for each in runs if each.job["created"] >= since and not each.status.get("time")]
    if unknown := [each for each in unknown if each.status["state"] not in LIVE_STATES]:
        report.warn(
            f"The time of {len(unknown):,} of the runs is unknown, and is not counted. "
            f"`podplay status --all --pod {unknown[0].job['pod']}` asks the pod of {unknown[0].job['run']}."
        )
    by_pod: dict[str, list[accounts.Span]] = {}
    for span in (span for each in runs for span in accounts.attempts(*each)):
        if (part := span.within(since, until)).hours:
            by_pod.setdefault(span.pod, []).append(part)
            yield part, part.hours, part.hours * part.chips
    signs = [sign for each in runs for sign in accounts.signs_of_run(*each)]
    signs += [
        sign
        for each in store.events(since - layout.LONG, ("made", "deleted"))
        for sign in accounts.signs_of_event(each)
    ]
    for pod in _pods_now(target):
        signs += accounts.signs_at(time.time(), pod.name, accounts.facts_of(pod, pod.tpus_per_worker()))
    for life in accounts.lives(signs):
        if (part := life.within(since, until)).hours and target.name in (None, life.pod):
            yield part, *accounts.idle_parts(part, by_pod.get(life.pod, []))


def _rows(target: Target, store: RunRepository, since: float, until: float) -> tuple[list[Row], Row]:
    """Returns a row for each group, the largest first, and their total."""
    groups, written = target.settings.by, target.settings.prices
    accounts.check_groups(groups)
    prices, total, sums = accounts.Prices(written or {}), _Sum(), dict[tuple[str | None, ...], _Sum]()
    for span, hours, chip_hours in _spans(target, store, since, until):
        price = prices.of(span.facts) if chip_hours else 0.0
        for each in (total, sums.setdefault(tuple(map(span.key, groups)), _Sum())):
            each.add(span, hours, chip_hours, price)
    if written and prices.missing:
        report.warn(f"podplay_prices has no price for {', '.join(sorted(prices.missing))}, so some costs are left out.")
    ordered = sorted(sums.items(), key=lambda item: (None in item[0], -item[1].chip_hours, -item[1].hours))
    rows: list[Row] = [{**dict(zip(groups, key, strict=True)), **each.figures(bool(written))} for key, each in ordered]
    return rows, {**dict.fromkeys(groups, ""), groups[0]: "total", **total.figures(bool(written))}


def _cells(row: Row, groups: Sequence[str], for_people: bool) -> list[object]:
    cells: list[object] = [_IDLE if row[group] is None else row[group] for group in groups]
    for name, value in row.items():
        if name not in groups:
            cells.append(f"{value:,.2f}" if for_people and isinstance(value, float) else value)
    return [" ".join(cell.split()) if for_people and isinstance(cell, str) else cell for cell in cells]


def _show_rows(target: Target, result: Usage, total: Row) -> None:
    rows, groups = result["rows"], target.settings.by
    if target.settings.csv:
        return report.output(as_csv(list(total), (_cells(row, groups, for_people=False) for row in rows)))
    headers = [name.upper().replace("CHIP_", "CHIP-").replace("_", " ") for name in total]
    table = text.table(headers, [_cells(row, groups, for_people=True) for row in [*rows, total]])
    return report.output(f"From {_when(result['since'])} to {_when(result['until'])}\n{table}")


def _show_events(target: Target, events: list[Event]) -> None:
    headers = ("time", "by", "action", "pod", "run", "owner", "reason")
    rows = [[_when(each["time"]), *map(each.get, headers[1:])] for each in events]
    report.output(as_csv(headers, rows) if target.settings.csv else text.table(list(map(str.upper, headers)), rows))


def usage(target: Target, store: RunRepository) -> Usage:
    settings = target.settings
    if settings.json and settings.csv:
        raise PodplayError("Give --json or --csv, not both.")
    store.use_group_vars()
    store.shared_only = bool(store.remote())  # so that everybody gets the same account
    since, until = settings.span()
    until = min(time.time(), time.time() if until is None else until)
    since = min(until, until - 30 * 86400 if since is None else since)
    result = Usage(changed=False, since=since, until=until)
    if settings.audit:
        events = store.events(since)
        result["events"] = [
            each for each in events if since <= each["time"] <= until and target.name in (None, each["pod"])
        ]
    else:
        result["rows"], total = _rows(target, store, since, until)
    if (remote := store.remote()) and remote.failures:  # half an account would pass for a whole one
        raise PodplayError(f"The totals would be incomplete, as {remote.address} could not be read.", Exit.UNREACHABLE)
    if settings.json:
        report.result({key: value for key, value in result.items() if key != "changed"})
    elif settings.audit:
        _show_events(target, result["events"])
    else:
        _show_rows(target, result, total)
    return result
