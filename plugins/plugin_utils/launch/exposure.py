"""Keeps files of secrets out of a snapshot, and warns of credentials that are about to be recorded."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from ...module_utils.system import files
from .. import home
from ..code import git
from ..model import telltales
from ..model.settings import Settings
from ..model.target import Gathered
from ..output import report


def secret_files(settings: Settings, passwords: list[Path], starting: bool) -> list[Path]:
    """With nothing to start, no job can miss a file. Then whatever may be a later run's env file stays behind too."""
    found = [path for path in passwords if not _is_tracked_program(path)]
    known = (files.read_json(str(home.path("env-files.json"))) or {}).get("paths", [])
    if settings.env_file:
        found.append(Path(settings.env_file).expanduser().resolve())
        if str(found[-1]) not in known:
            files.write_json(str(home.folder() / "env-files.json"), {"paths": [*known[-99:], str(found[-1])]})
    place = Path(settings.repo or ".").expanduser()
    if not starting and place.is_dir():
        names = [f":(top,glob)**/{name}" for name in (".env", ".env.*", "*.env")]
        new = git.maybe(place, "ls-files", "-z", "--others", "--exclude-standard", "--", *names) or ""
        found += [*map(Path, known), *((place / name).resolve() for name in new.split("\0") if name)]
    return found


def _is_tracked_program(path: Path) -> bool:
    """One that fetches a password, and is part of the project."""
    return os.access(path, os.X_OK) and bool(git.maybe(path.parent, "ls-files", "--", path.name))


def warn(settings: Settings, env: dict[str, str], gathered: Gathered) -> None:
    """`settings` and `env` are as they will be recorded."""
    try:
        line = shlex.split(settings.command or "")
    except ValueError:
        line = (settings.command or "").split()
    words = [word for word in [*settings.script_args, *line] if word not in gathered.secrets["texts"]]
    exposed = [name for name, value in env.items() if telltales.surely_credential(name, value)]
    if exposed := list(dict.fromkeys(exposed + telltales.in_arguments(words))):
        report.warn(
            f"{', '.join(exposed)} look{'s' * (len(exposed) == 1)} like a credential, and will be in the run's record. "
            "Use --secret, --env-file or Ansible Vault."
        )
    for flag, given in (("--with", settings.with_), ("--uv-args", settings.uv_args)):
        if any(telltales.surely_credential("", word) for word in given):
            report.warn(
                f"{flag} has a credential, which will be in the run's record. Use podplay_uv_env or Ansible Vault."
            )
    for name, value in gathered.secrets["env"].items():
        if name not in gathered.named and telltales.weak_password(name, value):
            report.warn(f"{name} is a plain word or number, so logs do not mask it. `--secret {name}` has them do so.")
