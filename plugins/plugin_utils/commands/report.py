"""Writes one HTML file about a run or a sweep. It has no script, and asks the network for nothing."""

from __future__ import annotations

import base64
import contextlib
import datetime
import os
from collections.abc import Sequence
from pathlib import Path

from ...module_utils.diagnosis import sweeps, text
from ...module_utils.diagnosis.explanation import explain, of_attempt
from ...module_utils.diagnosis.status import Status, command_line
from ...module_utils.protocol.job import Code
from ..backends.factory import Attached
from ..backends.interface import Watching
from ..launch import curves, follow, plan
from ..model.errors import PodplayError
from ..model.target import OfRun, Target
from ..output import plot, report, tables
from ..output.lines import LogPrinter
from ..source import project, snapshot, snapshot_store
from ..store import log_dir
from ..store.repository import RunRepository

_LOG_LINES = 60
_LONGEST_DIFF = 200_000
_TEMPLATE = Path(tables.__file__).with_name("report.html.j2")


class Written(OfRun):
    path: str


def _chart(some: Sequence[plot.Curve]) -> str:
    """Returns the curves as an SVG image in base64. As an image, it can run nothing."""
    import pygal

    low, high = plot.value_range(some)
    style = pygal.style.Style(
        background="white",
        plot_background="white",
        font_family="sans-serif",
        legend_font_size=13,
        label_font_size=12,
        major_label_font_size=12,
    )
    chart = pygal.XY(
        style=style,
        js=[],
        width=900,
        height=360 + 22 * len(some),
        range=(low, high),
        x_title="step",
        show_dots=max(len(each["points"]) for each in some) < 40,
        dots_size=2,
        stroke_style={"width": 1.6},
        legend_at_bottom=True,
        legend_at_bottom_columns=1,
        truncate_legend=110,
    )
    for each in some:
        chart.add(text.harmless(f"{each['label']}: {each['about']}"), [(x, min(y, high)) for x, y in each["points"]])
    return base64.b64encode(chart.render()).decode()


def _edits(code: Code, target: Target, attached: Attached) -> str:
    """Returns how the run's code differs from the commit that it was launched from, or why that cannot be said."""
    if not code["base"] or code["base"] == code["commit"]:
        return f"The commit {code['base']}, unchanged." if code["base"] else "The repository had no commit."
    if not ((is_here := project.matcher(target.settings.repo)) and is_here(code)):
        return f"The commit {code['base']} with edits. To see them, write the report in the project's repository."
    try:
        attached.store.fetch_code(attached.run.job)
        secret = plan.secret_files(target.settings, target.password_files())
        base = snapshot.take(target.settings.repo, code["base"], [], secret)
        changes = snapshot_store.diff(base.code, code, snapshot_store.names_of(secret))
    except PodplayError as error:
        return f"The commit {code['base']} with edits, which cannot be shown. {error}"
    cut = "\nThe rest is left out." if len(changes) > _LONGEST_DIFF else ""
    return f"The commit {code['base']}, with these edits:\n{changes[:_LONGEST_DIFF]}{cut}"


def _end_of_log(attached: Attached, status: Status) -> str:
    blamed = status["cause"]["worker"] if status["cause"] else None
    shown = next(iter(status.get("metrics", {}).values()), None)
    worker = blamed if blamed is not None else shown["worker"] if shown else status["workers"][0]["worker"]
    lines: list[str] = []
    attached.backend.stream(
        attached.run, Watching(LogPrinter(lines.append, live=False), workers={worker}, last=_LOG_LINES)
    )
    if not lines and (copies := sorted(attached.folder().glob(f"worker-{worker}.*log"))):
        with copies[0].open("rb") as file:
            file.seek(max(0, copies[0].stat().st_size - 200 * _LOG_LINES))
            lines = file.read().decode(errors="replace").splitlines()
    return "\n".join(text.harmless("\n".join(lines)).splitlines()[-_LOG_LINES:])


def _content(chosen: curves.Chosen, target: Target) -> dict[str, object]:
    statuses = [follow.settle(each) for each in chosen.runs]
    is_sweep, order = len(statuses) > 1, [statuses.index(each) for each in sweeps.ranked(statuses)]
    # Of a sweep, the details are those of the first trial that failed, or else of the best.
    main = next((at for at, each in enumerate(statuses) if each["state"] == "failed"), order[0])
    attached, status, labels = chosen.runs[main], statuses[main], chosen.labels()
    order = order[: plot.MOST_CURVES]
    drawn = curves.drawn([labels[at] for at in order], [curves.followed(chosen.runs[at]) for at in order])
    return {
        "whole": sweeps.status(statuses) if is_sweep else status,
        "summary": [f"{sweeps.tally(statuses)}.", sweeps.about_the_best(statuses)] if is_sweep else [],
        "trials": tables.trial_columns([each.run for each in chosen.runs], statuses) if is_sweep else {},
        "charts": {name: _chart(some) for name, some in drawn.items() if any(each["points"] for each in some)},
        "status": status,
        "launched": datetime.datetime.fromtimestamp(status["created"], datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "command": command_line(status["entry"], status["args"]),
        "verdict": explain(status),
        "time": tables.time_bar(status).partition("\n")[0],
        "shares": tables.time_shares(status),
        "attempts": [of_attempt(each) for each in attached.run.job["earlier"]],
        "edits": text.harmless(_edits(attached.run.job["code"], target, attached)).splitlines(),
        "log": _end_of_log(attached, status),
    }


def write_report(target: Target, store: RunRepository) -> Written:
    import jinja2

    with contextlib.ExitStack() as stack:
        chosen = curves.Chosen(target, store, stack)
        first = chosen.runs[0]
        run = first.run.whole_id if len(chosen.runs) > 1 else first.run.id
        path = Path(target.settings.page or first.folder().parents[1] / f"report-{run}.html").expanduser()
        if not target.check_mode:
            log_dir.made(first.folder())
            template = jinja2.Template(_TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined)
            page = template.render(_content(chosen, target))
            try:
                path.write_text(page, "utf-8", "replace")
            except OSError as error:
                raise PodplayError(
                    f"The report cannot be written to {path}: {error.strerror}. Give another -o."
                ) from None
    report.output(os.path.relpath(path))
    return {"changed": True, "run": run, "path": str(path)}
