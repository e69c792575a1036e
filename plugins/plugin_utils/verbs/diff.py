"""Shows what differs between two runs, or between a run and the tree. It needs no pod."""

from __future__ import annotations

import contextlib
import glob
import os
import posixpath
from pathlib import Path
from typing import TypedDict

from ...module_utils.protocol.job import Code, Job
from .. import home
from ..code import belonging, comparing, snapshot
from ..code.store import File
from ..launch import exposure
from ..model.errors import PodplayError
from ..model.results import Result
from ..model.target import Target
from ..output import differences, report
from ..store import history
from ..store.seam import RunStore


class Differences(TypedDict):
    old: str
    new: str | None  # None: the tree
    arguments: list[str]
    variables: list[str]
    packages: list[str]
    code: str


class Compared(Result):
    differences: Differences


def diff(target: Target, store: RunStore) -> Compared:
    settings = target.settings
    if len(settings.other_run) > 1:
        raise PodplayError("`diff` compares two runs, or one with the tree. Name no more.")
    old = history.one(store, settings.run, target.name).job if settings.run else _latest(target, store)
    new = history.one(store, settings.other_run[0], target.name).job if settings.other_run else None
    found = _of_runs(old, new, store) if new else _with_the_tree(old, target)
    report.say(f"From the run {_called(old)} to {f'the run {_called(new)}' if new else 'the tree'}:")
    parts = {"Arguments": found["arguments"], "Variables": found["variables"], "Packages": found["packages"]}
    parts["Code"] = [found["code"].rstrip("\n")] if found["code"] else []
    shown = "\n\n".join("\n".join([f"{title}:", *rows]) for title, rows in parts.items() if rows)
    report.either(settings.json, found, shown or "Nothing differs.")
    return {"changed": False, "differences": found}


def _called(job: Job) -> str:
    return f"{job['run']} ({job['name']})" if job.get("name") else job["run"]


def _latest(target: Target, store: RunStore) -> Job:
    is_here = belonging.to(target.settings.repo)
    for job, _ in history.everything(store):
        if is_here and is_here(job["code"]) and job["owner"] == home.owner() and target.name in (None, job["pod"]):
            return job
    raise PodplayError("You have no run of this project. Name one of `podplay runs --all-projects`.")


def _of_runs(old: Job, new: Job, store: RunStore) -> Differences:
    packages = differences.between(differences.packages_asked(old), differences.packages_asked(new))
    before, after = _installed(old, store), _installed(new, store)
    if before and after:
        packages += differences.between(before, after)
    elif old["resolution"] != new["resolution"] and not (old["image"] or new["image"]):
        packages.append(f"The versions may differ, but this machine lacks those of {(new if before else old)['run']}.")
    try:
        code = comparing.diff(old["code"], new["code"])
    except PodplayError as error:  # the rest is still worth seeing
        code = str(error)
    return {
        "old": old["run"],
        "new": new["run"],
        "arguments": differences.between(differences.command(old), differences.command(new)),
        "variables": differences.between(differences.variables(old), differences.variables(new)),
        "packages": packages,
        "code": code,
    }


def _files(code: Code) -> dict[str, File]:
    """None of them if the snapshot is gone."""
    with contextlib.suppress(PodplayError):
        return comparing.holding(code).entries(code["tree"])
    return {}


def _installed(job: Job, store: RunStore) -> dict[str, str] | None:
    if not (resolution := store.resolution(job["resolution"]) if job["resolution"] else None):
        return None
    asked = job["packages"]
    if asked["kind"] not in ("lock", "pylock"):
        return differences.packages_installed(resolution, "")
    files, folder = _files(job["code"]), Path(asked["folder"])
    for path in asked.get("declared_in") or (posixpath.normpath(up / "uv.lock") for up in (folder, *folder.parents)):
        if path in files:
            return differences.packages_installed(resolution, comparing.holding(job["code"]).read(files[path]).decode())
    return None


def _with_the_tree(old: Job, target: Target) -> Differences:
    """A tree has no arguments or variables, and its packages are in its files."""
    settings, before = target.settings, old["code"]
    if (is_here := belonging.to(settings.repo)) and not is_here(before):
        raise PodplayError(f"The run {old['run']} is of another project. Go to its repository, or give it with --repo.")
    secret = exposure.secret_files(settings, target.password_files(), starting=False)
    now = snapshot.take(settings.repo, None, [], secret)
    files = _files(before)
    # Ignored files that the run was sent have not been deleted, and files of secrets are shown from neither side.
    top, lacking = now.repo.top, files.keys() - now.entries.keys() - now.withheld
    if top and (included := [str(top / name) for name in lacking if os.path.isfile(top / name)]):
        now = snapshot.take(settings.repo, None, list(map(glob.escape, included)), secret)
    if now.withheld & files.keys():
        with now.store.locked():
            tree = now.store.write_tree({name: file for name, file in files.items() if name not in now.withheld})
            now.store.keep([tree])
        before = {**before, "tree": tree}
    code = comparing.diff(before, now.code)
    return {"old": old["run"], "new": None, "arguments": [], "variables": [], "packages": [], "code": code}
