"""Finds and deletes old runs, environments and snapshots. Never a checkout, where jobs write, nor through a link."""

from __future__ import annotations

import glob
import os
import shutil
import time

from . import claims, runs, snapshots, survey, tree
from .agent import Agent
from .protocol.wire import Json
from .system import files
from .system.files import Refusal


def _size(path: str) -> int:
    return sum(os.lstat(os.path.join(top, name)).st_size for top, _, names in os.walk(path) for name in names)


def _folders(agent: Agent, pattern: str) -> list[str]:
    paths = filter(os.path.isdir, glob.glob(os.path.join(glob.escape(agent.root), pattern)))
    return sorted(os.path.relpath(path, agent.root) for path in paths)


def _look(agent: Agent, age: float, owner: str, force: bool) -> Json:
    """What is `old`, what is old but `spared`, the runs that have `ended`, and the trees that are still `needed`."""
    cutoff = time.time() - age
    found: list[Json] = []
    spared: list[Json] = []
    ended: list[str] = []
    needed: set[str] = set()

    def offer(item: Json) -> bool:
        if tree.behind_link(agent.root, item["path"] + "/"):
            spared.append({**item, "why": "link"})
        elif item["kind"] == "run" and item["owner"] != owner and not force:
            spared.append({**item, "why": "owner"})
        else:
            found.append(item)
            return True
        return False

    for run in files.names_in(agent.path("runs")):
        attempt = runs.latest_attempt(agent, run)
        if attempt is None:
            continue
        job = attempt.job() or {}
        if not os.path.exists(attempt.unfinished):
            ended.append(run)
            item = {"kind": "run", "path": f"runs/{run}", "owner": job.get("owner", "unknown")}
            if os.lstat(attempt.folder).st_mtime < cutoff and offer(item):
                continue
        if "code" in job:
            needed.update((job["code"]["tree"], job["code"]["commit_tree"]))
    checkouts = _folders(agent, "projects/*/slot-*/tree")
    needed.update(name for path in checkouts for name in snapshots.current(agent.path(path)))
    if agent.claim or not claims.live(survey.claim_folder(agent)):
        for path in _folders(agent, "projects/*/slot-*/envs/*"):
            if os.lstat(agent.path(path)).st_mtime < cutoff:
                offer({"kind": "environment", "path": path, "owner": None})
        for path in checkouts:
            used = snapshots.last_used(agent.path(path))
            if trees := [name for name, moment in used.items() if moment < cutoff and name not in needed]:
                offer({"kind": "snapshots", "path": f"{path}/{tree.REFS}", "owner": None, "trees": trees})
    return {"old": found, "spared": spared, "ended": ended, "needed": sorted(needed)}


def _checkout(agent: Agent, item: Json) -> str:
    return agent.path(item["path"][: -len(tree.REFS) - 1])


def old(agent: Agent, age: float, owner: str, force: bool) -> Json:
    answer = _look(agent, age, owner, force)
    for item in answer["old"]:
        trees = item.pop("trees", None)
        item["bytes"] = snapshots.size(_checkout(agent, item), trees) if trees else _size(agent.path(item["path"]))
    return answer


def prune(agent: Agent, age: float, paths: list[str], owner: str, force: bool) -> None:
    """Removes what was shown, if it is still old. The claim keeps a launch from using any of it meanwhile."""
    taken = claims.take(
        survey.claim_folder(agent), {"run": "prune", "owner": owner, "chips": None, "since": time.time()}
    )
    agent.claim = None if isinstance(taken, list) else taken
    still = [item for item in _look(agent, age, owner, force)["old"] if item["path"] in paths]
    problems = []
    for item in still:  # snapshots come last, as their new pack needs room
        if item["kind"] != "snapshots":
            shutil.rmtree(agent.path(item["path"]))
            continue
        try:
            snapshots.drop(_checkout(agent, item), item["trees"])
        except Refusal as error:
            problems.append(f"The old snapshots in {_checkout(agent, item)} still take up room: {error}")
    if len(still) < len(paths):
        problems.append("A run has started meanwhile, so the environments and snapshots were kept.")
    if problems:
        raise Refusal("\n".join(problems))
