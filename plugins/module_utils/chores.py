"""Commands, uploads and clearing up, on request."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import time

from . import claims, files, runs, shell, survey, wire
from .agent import Agent
from .files import Refusal
from .wire import Json


def at_home(agent: Agent, path: str = "") -> str:
    """A path as a login would read it. On the practice pod each worker's folder is its home."""
    home: str = os.path.expanduser(agent.config["home"])
    return os.path.join(home, path[2:] if path == "~" or path.startswith("~/") else path)


def execute(agent: Agent, argv: list[str], env: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(
            argv,
            cwd=at_home(agent),
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        agent.emit({}, os.fsencode(f"{argv[0]}: {error.strerror}\n"))
        return 127
    assert process.stdout
    try:
        while not shell.controller_left():
            ended = process.poll() is not None  # what it put in the background may keep the pipe open
            waiting = select.select([process.stdout], [], [], 0 if ended else 0.25)[0]
            if data := os.read(process.stdout.fileno(), wire.CHUNK) if waiting else b"":
                agent.emit({}, data)
            elif ended:
                return process.returncode
            elif waiting:
                time.sleep(0.005)
        raise SystemExit(0)
    finally:
        if process.poll() is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGTERM)


def receive(agent: Agent, destination: str, names: list[str]) -> None:
    """Unpacks an uploaded tar archive as cp would place its members: inside a folder, or under a new name."""
    import tarfile
    import tempfile

    target = at_home(agent, destination)
    inside = os.path.isdir(target) or target.endswith("/") or len(names) > 1
    folder = target if inside else os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as upload:
        upload.writelines(agent.upload())
        upload.seek(0)
        with tarfile.open(fileobj=upload) as archive:
            archive.extraction_filter = lambda member, path: member  # they are the user's own files
            for member in archive:
                if not inside:
                    member.name = os.path.basename(target) + member.name[len(names[0]) :]
                member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
                archive.extract(member, folder)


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
