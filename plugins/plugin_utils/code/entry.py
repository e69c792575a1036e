"""Finds the script, its project and its configuration file in the pinned code."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path

from ...module_utils.protocol.job import Entry
from ..model.errors import PodplayError, suggestion
from ..model.settings import Settings
from .git import maybe
from .snapshot import Snapshot

_PROJECT_FILES = ("pyproject.toml", "requirements.txt", "setup.py")


def _search_folders(snapshot: Snapshot, settings: Settings) -> list[str]:
    top, here = snapshot.repo.top, Path.cwd()
    named = Path(settings.repo).expanduser().resolve() if settings.repo else here
    inside = [str(place.relative_to(top)) for place in (here, named) if top and place.is_relative_to(top)]
    return [*inside, *([posixpath.normpath(settings.project_dir)] if settings.project_dir else []), "."]


def _find(snapshot: Snapshot, name: str, folders: list[str], noun: str) -> str:
    top = snapshot.repo.top
    wanted = name
    if top and os.path.isabs(name):
        wanted, folders = os.path.relpath(Path(name).parent.resolve() / Path(name).name, top), ["."]
    candidates = [posixpath.normpath(posixpath.join(folder, wanted)) for folder in folders]
    for candidate in candidates:
        if candidate in snapshot.entries:
            return candidate
    inside = [candidate for candidate in candidates if not candidate.startswith(("../", "/"))]
    for candidate in inside:
        if top and (top / candidate).is_file():
            if maybe(top, "check-ignore", "--", candidate):
                raise PodplayError(f"git ignores {name}, so it would not be sent. Add it to git, or use --include.")
            commit = snapshot.code["commit"][:12]
            raise PodplayError(f"{name} is not in the commit {commit}. Commit it, or run without --commit.")
    if noun == "script" and name in ("python", "python3", "uv", "bash"):
        raise PodplayError(f"Name the script without `{name}`, or give the whole line with --command.")
    if Path(name).is_file() or not inside:
        place = top or snapshot.code["origin"]
        raise PodplayError(f"{name} is outside the repository {place}. Move it in, or give its repository with --repo.")
    alike = [path for path in snapshot.entries if posixpath.splitext(path)[1] in (posixpath.splitext(name)[1], ".py")]
    spelled = {posixpath.basename(path): posixpath.relpath(path, folders[0]) for path in reversed(alike)}
    hint = suggestion(posixpath.basename(name), spelled)
    hint = f" Did you mean {spelled[hint.removeprefix(' Did you mean ')[:-1]]}?" if hint else ""
    raise PodplayError(f"There is no {noun} {name} in the repository.{hint}")


def _project_above(snapshot: Snapshot, folder: str) -> str:
    while folder not in ("", "."):
        if any(f"{folder}/{name}" in snapshot.entries for name in _PROJECT_FILES):
            return folder
        folder = posixpath.dirname(folder)
    return "."


def find(snapshot: Snapshot, settings: Settings) -> Entry:
    """What to run and in which folder. With nothing to run, only the folder."""
    given = [name for name in ("script", "module", "command") if getattr(settings, name)]
    if len(given) > 1:
        raise PodplayError(f"Give one thing to run, not both a {given[0]} and a {given[1]}.")
    folders = _search_folders(snapshot, settings)
    script = _find(snapshot, settings.script, folders, "script") if settings.script else None
    start = posixpath.dirname(script) if script else next((folder for folder in folders if folder != "."), ".")
    folder = _project_above(snapshot, start)
    args = list(settings.script_args)
    if settings.config:
        config = _find(snapshot, settings.config, [*folders, folder], "configuration file")
        args += ["--config", posixpath.relpath(config, folder)]
    if script:
        relative = posixpath.relpath(script, folder)
        argv = [f"./{relative}" if relative.startswith("-") else relative, *args]
    elif settings.module:
        argv = ["-m", settings.module, *args]
    elif settings.command:
        argv = ["bash", "-c", settings.command.rstrip() + (' "$@"' if args else ""), "podplay", *args]
    else:
        argv = []
    name = script or settings.module or settings.command or ""
    return {
        "kind": given[0] if given else None,
        "name": name,
        "script": script,
        "folder": folder,
        "argv": argv,
        "args": args,
    }
