"""Shows what differs between two runs, or between a run and the tree. It needs no pod."""

from __future__ import annotations

import contextlib
import glob
import os
import posixpath
import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from ...module_utils.diagnosis import metrics, status
from ...module_utils.protocol.job import Code, Job, Resolution
from .. import home
from ..launch import plan
from ..model.errors import PodplayError
from ..model.target import Result, Target
from ..output import report
from ..source import project, snapshot, snapshot_store
from ..source.snapshot_store import File
from ..store import history
from ..store.repository import RunRepository

_ASKED = ("python", "extras", "groups", "uv_args", "post_install", "declared_in", "added")


def _command(job: Job) -> dict[str, str]:
    entry = job["entry"]
    return {"": f"{entry['name']} {shlex.join(status.arguments_of(entry))}".rstrip()}


def _variables(job: Job) -> dict[str, str]:
    """Returns a job's variables as lines. No secret's value is recorded, so a diff shows only that one was added or removed."""
    plain = {name: f"{name}={shlex.quote(value)}" for name, value in job["env"].items()}
    return {**plain, **{name: f"{name} (a secret)" for name in job["secrets"]}}


def _metrics(job: Job, store: RunRepository) -> dict[str, str]:
    (run,) = history.with_live_states(store, [history.one(store, job["run"])])
    return {name: metrics.line(name, each) for name, each in run.status.get("metrics", {}).items()}


def packages_asked(old: Job, new: Job) -> list[str]:
    """Returns the diff of the requested packages. Where they were declared is compared only if both jobs record it."""
    both = "declared_in" in old["packages"] and "declared_in" in new["packages"]
    keys = [key for key in _ASKED if both or key != "declared_in"]
    return between(_asked(old, keys), _asked(new, keys))


def _asked(job: Job, keys: list[str]) -> dict[str, str]:
    asked: Mapping[str, object] = job["packages"]
    found = {key: asked[key] for key in keys if asked.get(key)}
    found.update({f"also {row}": "" for row in job["packages"]["lines"].splitlines()})
    if image := job["image"]:
        found["image"] = f"{image['ref']} ({image.get('digest') or image.get('id') or 'not pulled'})"
    texts = {key: shlex.join(value) if isinstance(value, list) else str(value) for key, value in found.items()}
    return {f" {key}": f"{key}: {value}" if value else key for key, value in texts.items()}


def packages_installed(resolution: Resolution, own_lock: str) -> dict[str, str]:
    """Returns the versions in the project's own lock, if any, overridden by the resolved ones, which are installed over them."""
    return {"Python": f"Python {resolution['python']}", **_versions(own_lock), **_versions(resolution["pylock"] or "")}


def _versions(written: str) -> dict[str, str]:
    lock = tomllib.loads(written)
    versions: dict[str, list[str]] = {}
    for package in lock.get("packages", lock.get("package", [])):
        commit = package.get("vcs", {}).get("commit-id", "")[:12]
        versions.setdefault(package["name"], []).append(f"{package.get('version', '')} {commit}".strip())
    return {name: f"{name} {', '.join(each)}".rstrip() for name, each in versions.items()}


def between(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    changed = sorted(key for key in {*old, *new} if old.get(key) != new.get(key))
    return [f"{sign} {side[key]}" for key in changed for sign, side in (("-", old), ("+", new)) if key in side]


class Differences(TypedDict):
    old: str
    new: str | None  # None: the tree
    metrics: list[str]
    arguments: list[str]
    variables: list[str]
    packages: list[str]
    code: str | None
    problem: str | None  # why the code could not be compared


class Compared(Result):
    differences: Differences


def diff(target: Target, store: RunRepository) -> Compared:
    settings = target.settings
    if len(settings.other_run) > 1:
        raise PodplayError("`diff` compares two runs, or one run with your working tree. Name at most two runs.")
    store.use_group_vars()
    old = history.one(store, settings.run, target.name).job if settings.run else _latest(target, store)
    new = history.one(store, settings.other_run[0], target.name).job if settings.other_run else None
    for job in filter(None, (old, new)):
        store.fetch_code(job)
    secret = plan.secret_files(settings, target.password_files())
    found = _of_runs(old, new, store, secret) if new else _with_the_tree(old, target, secret)
    report.say(f"From the run {_called(old)} to {f'the run {_called(new)}' if new else 'the tree'}:")
    parts = {"Arguments": found["arguments"], "Variables": found["variables"], "Packages": found["packages"]}
    parts = {"Metrics": found["metrics"], **parts}
    parts["Code"] = [found["code"].rstrip("\n")] if found["code"] else []
    shown = "\n\n".join("\n".join([f"{title}:", *rows]) for title, rows in parts.items() if rows)
    report.json_or_text(
        settings.json, found, shown or f"Nothing differs{', the code aside' if found['problem'] else ''}."
    )
    if found["problem"]:
        raise PodplayError(f"The code could not be compared. {found['problem']}")
    return {"changed": False, "differences": found}


def _called(job: Job) -> str:
    return f"{job['run']} ({job['name']})" if job["name"] else job["run"]


def _latest(target: Target, store: RunRepository) -> Job:
    is_here = project.matcher(target.settings.repo)
    for job, _ in history.everything(store):
        if is_here and is_here(job["code"]) and job["owner"] == home.owner() and target.name in (None, job["pod"]):
            return job
    raise PodplayError("You have no run of this project. Name one of `podplay runs --all-projects`.")


def _of_runs(old: Job, new: Job, store: RunRepository, secret: list[Path]) -> Differences:
    packages = packages_asked(old, new)
    before, after = _installed(old, store), _installed(new, store)
    if before and after:
        packages += between(before, after)
    elif old["resolution"] != new["resolution"] and not (old["image"] or new["image"]):
        packages.append(
            "The packages' versions may differ, but this machine lacks the list of versions for "
            f"{(new if before else old)['run']}."
        )
    code, problem, hidden = None, None, snapshot_store.names_of(secret)
    try:
        code = snapshot_store.diff(old["code"], new["code"], hidden)
    except PodplayError as error:  # the rest is still worth seeing
        problem = str(error)
    return {
        "old": old["run"],
        "new": new["run"],
        "metrics": between(_metrics(old, store), _metrics(new, store)),
        "arguments": between(_command(old), _command(new)),
        "variables": between(_variables(old), _variables(new)),
        "packages": packages,
        "code": code,
        "problem": problem,
    }


def _files(code: Code) -> dict[str, File]:
    """Returns a snapshot's files, or none if the snapshot is gone."""
    with contextlib.suppress(PodplayError):
        return snapshot_store.holding(code).entries(code["tree"])
    return {}


def _installed(job: Job, store: RunRepository) -> dict[str, str] | None:
    if not (resolution := store.resolution(job["resolution"]) if job["resolution"] else None):
        return None
    asked = job["packages"]
    if asked["kind"] not in ("lock", "pylock"):
        return packages_installed(resolution, "")
    files, folder = _files(job["code"]), Path(asked["folder"])
    for path in asked.get("declared_in") or (posixpath.normpath(up / "uv.lock") for up in (folder, *folder.parents)):
        if path in files:
            return packages_installed(resolution, snapshot_store.holding(job["code"]).read(files[path]).decode())
    return None


def _with_the_tree(old: Job, target: Target, secret: list[Path]) -> Differences:
    """Compares a run's code with the tree, which has no arguments or variables and names its packages in its files."""
    settings, before = target.settings, old["code"]
    if (is_here := project.matcher(settings.repo)) and not is_here(before):
        raise PodplayError(
            f"The run {old['run']} belongs to another project. Go to its repository, or give it with --repo."
        )
    now = snapshot.take(settings.repo, None, [], secret)
    files = _files(before)
    # Ignored files that the run was sent have not been deleted, and files of secrets are shown from neither side.
    top, lacking = now.repo.top, files.keys() - now.entries.keys() - now.withheld
    if top and (included := [str(top / name) for name in lacking if os.path.isfile(top / name)]):
        now = snapshot.take(settings.repo, None, list(map(glob.escape, included)), secret)
    code = snapshot_store.diff(before, now.code, now.withheld)
    return {
        "old": old["run"],
        "new": None,
        "metrics": [],
        "arguments": [],
        "variables": [],
        "packages": [],
        "code": code,
        "problem": None,
    }
