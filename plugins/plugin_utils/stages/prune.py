"""Shows and deletes old runs, environments and snapshots."""

from __future__ import annotations

import time
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from .. import home
from ..code import pruning
from ..context import Context
from ..model import text
from ..model.errors import Exit
from ..output import report


def prune(context: Context) -> Json:
    settings = context.settings
    workers = context.pod.select(settings.worker)
    args = {"age": settings.older_than, "owner": home.owner(), "force": settings.force}
    answers = context.fleet.call(cast("calls.Call[Any, Any, Any]", calls.LIST_OLD), args, workers).all(Exit.FAILED)
    cutoff = time.time() - settings.older_than
    here = _old_here(answers, cutoff)
    old = [*_merged(answers), *(_describe(project, trees) for project, trees in here.items())]
    old.sort(key=lambda entry: -entry["bytes"])
    if settings.json:
        report.result(old)
    elif old:
        report.output(text.table(("KIND", "PATH", "SIZE", "WORKERS", "OWNER"), [_row(entry) for entry in old]))
    spared = [item for answer in answers.values() for item in answer["spared"]]
    _say_spared(spared)
    total = text.size(sum(entry["bytes"] for entry in old))
    context.changed = bool(old)
    if not old:
        age = text.age(settings.older_than)
        report.say(f"Nothing {'else ' if spared else ''}is older than {age}. --older-than sets the age.")
    elif not context.pretend:
        if not settings.yes:
            report.confirm(
                f"Delete these {total}? Logs and output that `podplay collect` has not fetched are then lost, "
                "and a run whose snapshot is gone cannot be repeated.",
                "add --yes, or -e podplay_yes=true",
            )
        replies = context.fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.PRUNE),
            lambda w: {**args, "paths": [each["path"] for each in answers[w.number]["old"]]},
            workers,
        )
        replies.all(Exit.FAILED)
        for project, trees in here.items():
            pruning.drop(project, trees, cutoff)
        report.say(f"Deleted {total}. This controller's logs and records stay, and so does uv's cache on the workers.")
    return {"old": old}


def _merged(answers: dict[int, Json]) -> list[Json]:
    merged: dict[str, Json] = {}
    for number, answer in sorted(answers.items()):
        for item in answer["old"]:
            entry = merged.setdefault(item["path"], {**item, "bytes": 0, "workers": []})
            entry.update(bytes=entry["bytes"] + item["bytes"], workers=[*entry["workers"], number])
    return list(merged.values())


def _row(entry: Json) -> tuple[str, ...]:
    where = text.ranges(entry["workers"]) if entry["workers"] else "controller"
    return entry["kind"], entry["path"], text.size(entry["bytes"]), where, entry["owner"] or "-"


def _say_spared(spared: list[Json]) -> None:
    foreign = {(item["owner"], item["path"]) for item in spared if item["why"] == "owner"}
    for owner in sorted({owner for owner, _ in foreign}):
        count = sum(whose == owner for whose, _ in foreign)
        report.say(
            f"Left alone: {count} old run{'s' * (count > 1)} of {owner}. --force deletes other people's runs too."
        )
    if linked := sorted({item["path"] for item in spared if item["why"] == "link"}):
        report.say(f"Left alone, as prune follows no link: {', '.join(linked)}")


def _old_here(answers: dict[int, Json], cutoff: float) -> dict[str, set[str]]:
    """For each project, the trees in this controller's store that nothing needs any more."""
    needed = {tree for answer in answers.values() for tree in answer["needed"]}
    ended = {run for answer in answers.values() for run in answer["ended"]}
    for run in home.runs():
        known = home.recall(run) or {}
        if job := known.get("job"):
            # A run that nobody has seen end may be alive on another pod.
            over = run in ended or (known.get("status") or {}).get("attempt") == job["attempt"]
            if not over or home.path("runs", run, "run.json").stat().st_mtime >= cutoff:
                needed.update((job["code"]["tree"], job["code"]["commit_tree"]))
    return pruning.old(needed, cutoff)


def _describe(project: str, trees: set[str]) -> Json:
    size = pruning.size(project, trees)
    return {"kind": "snapshots", "path": str(pruning.place(project)), "owner": None, "bytes": size, "workers": []}
