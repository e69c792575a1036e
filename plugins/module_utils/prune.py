"""Finds and deletes old runs and environments."""

from __future__ import annotations

import os
import shutil
import time

from . import claims, files, runs, survey
from .agent import Agent
from .files import Refusal
from .wire import Json


def _size(path: str) -> int:
    return sum(os.lstat(os.path.join(top, name)).st_size for top, _, names in os.walk(path) for name in names)


def _old(agent: Agent, age: float) -> list[tuple[str, str]]:
    """Runs that have ended and environments that no run has used for that long. Never a checkout, where jobs write."""
    cutoff = time.time() - age
    found = []
    for run in files.names_in(agent.path("runs")):
        attempt = runs.latest_attempt(agent, run)
        if attempt and not os.path.exists(attempt.unfinished) and os.path.getmtime(attempt.folder) < cutoff:
            found.append(("run", f"runs/{run}"))
    if not claims.live(survey.claim_folder(agent)) or agent.claim:
        import glob

        environments = glob.glob(os.path.join(glob.escape(agent.root), "projects/*/slot-*/envs/*"))
        found += [
            ("environment", os.path.relpath(path, agent.root))
            for path in environments
            if os.path.getmtime(path) < cutoff
        ]
    return found


def old(agent: Agent, age: float) -> list[Json]:
    return [{"kind": kind, "path": path, "bytes": _size(agent.path(path))} for kind, path in _old(agent, age)]


def prune(agent: Agent, age: float, paths: list[str], owner: str) -> None:
    """Removes what was shown, if it is still old. The claim keeps a launch from using an environment meanwhile."""
    taken = claims.take(
        survey.claim_folder(agent), {"run": "prune", "owner": owner, "chips": None, "since": time.time()}
    )
    agent.claim = None if isinstance(taken, list) else taken
    still = {path for _, path in _old(agent, age)}
    for path in still.intersection(paths):
        shutil.rmtree(agent.path(path))
    if set(paths) - still:
        raise Refusal("A run has started meanwhile, so the environments were kept.")
