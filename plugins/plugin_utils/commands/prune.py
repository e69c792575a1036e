"""Shows and deletes old runs, environments, snapshots and compiled programs."""

from __future__ import annotations

import contextlib
import time
from typing import TypedDict

from ...module_utils.diagnosis import text
from ...module_utils.protocol import calls
from ...module_utils.protocol.answers import Prunable
from ...module_utils.protocol.requests import ListOld, Prune
from .. import home
from ..cloud.connection import connect
from ..model.errors import Exit
from ..model.pod import Worker
from ..model.target import PerWorker, Result, Target
from ..output import report
from ..source import snapshot_store
from ..store import history
from ..store.repository import RunRepository


class Old(TypedDict):
    kind: str
    path: str
    owner: str | None
    bytes: int
    workers: list[int]  # none: it is on the controller


class Pruned(Result):
    old: list[Old]


def prune(target: Target, store: RunRepository) -> PerWorker:
    settings = target.settings
    numbers = [worker.number for worker in target.pod().select(settings.worker)]
    asked = ListOld(age=settings.older_than, owner=home.owner(), force=settings.force)
    cutoff = time.time() - settings.older_than
    with contextlib.closing(connect(target)) as fleet:
        fleet.workers, fleet.apart = fleet.some(numbers), True
        answers = fleet.require(fleet.call(calls.LIST_OLD, asked), Exit.FAILED)
        # A worker that was not heard may need any snapshot.
        here = {} if fleet.problem() else snapshot_store.old_trees(_needed(answers, store, cutoff), cutoff)
        old = _merged(answers, here)
        _show(old, answers, target)
        if old and not target.check_mode:
            total = text.size(sum(entry["bytes"] for entry in old))
            if not settings.yes:
                report.confirm(
                    f"Delete these {total}? Logs and output that `podplay collect` has not fetched are then lost, "
                    "and a run whose snapshot is gone cannot be repeated.",
                    "add --yes, or -e podplay_yes=true",
                )

            def request(worker: Worker) -> Prune:
                return {**asked, "paths": [each["path"] for each in answers[worker.number]["old"]]}

            fleet.require(fleet.call(calls.PRUNE, request, fleet.some(answers)), Exit.FAILED)
            for project, trees in here.items():
                snapshot_store.drop_trees(project, trees, cutoff)
            if not fleet.problem():
                report.say(
                    f"Deleted {total}. This controller's logs and records stay, and so does uv's cache on the workers."
                )
    changed = {number for entry in old for number in entry["workers"] or numbers[:1]}
    return PerWorker(Pruned(changed=bool(old), old=old), changed, problem=fleet.problem())


def _needed(answers: dict[int, Prunable], store: RunRepository, cutoff: float) -> set[str]:
    """Returns the git trees that this controller has to keep."""
    needed = {tree for answer in answers.values() for tree in answer["needed"]}
    ended = {run for answer in answers.values() for run in answer["ended"]}
    for job, status in history.everything(store):
        # A run that nobody has seen end may be alive on another pod.
        is_over = job["run"] in ended or status["state"] != history.UNKNOWN
        if not is_over or max(job["created"], status["ended"] or 0) >= cutoff:
            needed.update((job["code"]["tree"], job["code"]["commit_tree"]))
    return needed


def _merged(answers: dict[int, Prunable], here: dict[str, set[str]]) -> list[Old]:
    """Merges the workers' and the controller's old items by path, the largest first."""
    merged: dict[str, Old] = {}
    for number, answer in sorted(answers.items()):
        for item in answer["old"]:
            blank = Old(kind=item["kind"], path=item["path"], owner=item["owner"], bytes=0, workers=[])
            entry = merged.setdefault(item["path"], blank)
            entry["bytes"] += item["bytes"]
            entry["workers"].append(number)
    for project, trees in here.items():
        path = str(snapshot_store.SnapshotStore(project).place)
        merged[path] = Old(
            kind="snapshots", path=path, owner=None, bytes=snapshot_store.size_of(project, trees), workers=[]
        )
    return sorted(merged.values(), key=lambda entry: -entry["bytes"])


def _show(old: list[Old], answers: dict[int, Prunable], target: Target) -> None:
    rows = [
        (
            each["kind"],
            each["path"],
            text.size(each["bytes"]),
            text.ranges(each["workers"]) or "controller",
            each["owner"] or "-",
        )
        for each in old
    ]
    if old or target.settings.json:
        report.json_or_text(target.settings.json, old, text.table(("KIND", "PATH", "SIZE", "WORKERS", "OWNER"), rows))
    spared = [item for answer in answers.values() for item in answer["spared"]]
    foreign = {(str(item["owner"]), item["path"]) for item in spared if item["why"] == "owner"}
    for owner in sorted({owner for owner, _ in foreign}):
        count = len([path for whose, path in foreign if whose == owner])
        report.say(
            f"Left alone: {count} old run{'s' if count > 1 else ''} of {owner}. --force deletes other people's runs too."
        )
    if linked := sorted({item["path"] for item in spared if item["why"] == "link"}):
        report.say(f"Left alone, as prune follows no link: {', '.join(linked)}")
    if not old:
        age = text.age(target.settings.older_than)
        report.say(f"Nothing {'else ' if spared else ''}is older than {age}. --older-than sets the age.")
