"""Captures traces from a running job, and lays all of a run's traces out as XProf expects them."""

from __future__ import annotations

import os
import shutil
import sys
import time
from pathlib import Path

from ...module_utils.protocol import calls
from ...module_utils.protocol.requests import Profile
from ..backends.factory import attach
from ..launch import follow
from ..model.errors import Exit, PodplayError
from ..model.target import Result, Target
from ..output import report
from ..store.repository import RunRepository

_SUFFIX = ".xplane.pb"


class Profiled(Result):
    path: str
    sessions: dict[str, list[str]]


def profile(target: Target, store: RunRepository) -> Profiled:
    settings = target.settings
    xprof = shutil.which("xprof", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]))
    if settings.view and not xprof:
        raise PodplayError(
            "--view needs XProf. Install podplay with its extra: `uv tool install '.[xprof]'` in its clone."
        )
    if target.cluster:
        target.pod()  # which says what a cluster has instead
    changed = False
    with attach(target, store) as attached:
        run, fleet = attached.run, attached.fleet()
        if fleet and not target.check_mode:
            workers = fleet.pod.select(settings.worker)
            if run.is_live() and run.job["profile"] and settings.seconds:
                name = time.strftime("%Y_%m_%d_%H_%M_%S", time.gmtime())
                request = Profile(run=run.id, attempt=run.job["attempt"], name=name, seconds=settings.seconds)
                fleet.call(calls.PROFILE, request, workers, stage="profile").all(Exit.FAILED)
            changed = follow.collect(attached, {worker.number for worker in workers}).changed
    folder = attached.folder() / "profile"
    sessions = arrange(attached.folder(), folder)
    if not sessions:
        raise PodplayError(
            f"The run {run.id} has no traces. To capture from a running JAX job, start it with `run --profile`; "
            "or have the script trace into $PODPLAY_OUTPUT."
        )
    report.json_or_text(
        settings.json, {"run": run.id, "path": str(folder), "sessions": sessions}, os.path.relpath(folder)
    )
    viewer = {"argv": [xprof, "--logdir", str(folder), "--port", str(settings.view_port)]}
    if not (settings.view and report.send(handover=viewer)):
        report.say(
            f"Traces: {', '.join(sessions)}. Open them with `podplay profile {run.id} --view --seconds 0`, "
            "or give XProf this folder."
        )
    return {"changed": changed, "path": str(folder), "sessions": sessions}


def arrange(attempt: Path, folder: Path) -> dict[str, list[str]]:
    """Copies traces into XProf's layout. XProf takes each file of a session for a host, so each process gets its own name."""
    places: dict[tuple[str, str], Path] = {}
    for trace in attempt.glob(f"worker-*/profiles/*/*/**/*{_SUFFIX}"):
        session, process = trace.relative_to(attempt).parts[2:4]
        places[session, process] = trace
    for worker in attempt.glob("worker-*/output"):
        # A script's sessions are named by each worker's own clock, so they are matched up by their order.
        by_folder: dict[str, list[Path]] = {}
        for trace in sorted(worker.rglob(f"*{_SUFFIX}")):
            below = trace.relative_to(worker).parts
            by_folder.setdefault(
                "-".join(below[: below.index("plugins")] if "plugins" in below else below[:-1]), []
            ).append(trace)
        for name, traces in by_folder.items():
            for number, trace in enumerate(traces, 1):
                places[f"script_{number}", "-".join(filter(None, [worker.parent.name, name]))] = trace
    sessions: dict[str, list[str]] = {}
    for (session, process), trace in sorted(places.items()):
        host = process.replace(".", "-")
        target = folder / "plugins/profile" / session / f"{host}{_SUFFIX}"
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists() or target.stat().st_size != trace.stat().st_size:
            shutil.copyfile(trace, target)
        sessions.setdefault(session, []).append(host)
    return sessions
