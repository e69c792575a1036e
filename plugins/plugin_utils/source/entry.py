"""Finds the script, its interpreter, its project and its configuration file in the pinned code."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from ...module_utils.protocol.job import Entry
from ..model.errors import PodplayError, suggestion
from ..model.settings import Settings
from ..output import report
from .git import maybe
from .snapshot import Snapshot

_CRLF = (
    "has CRLF line ends, which {}. Save it with LF; `*.sh text eol=lf` in .gitattributes makes git keep it that way."
)
_PROJECT_FILES = ("pyproject.toml", "requirements.txt", "setup.py")
_TORCHRUN = re.compile(r"(?<![\w.-])(torchrun|torch\.distributed\.(run|launch))(?![\w./-])")


def at(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def ancestors(folder: str) -> list[str]:
    parts = [] if folder == "." else folder.split("/")
    return ["/".join(parts[:count]) or "." for count in range(len(parts), -1, -1)]


def _first_line(snapshot: Snapshot, path: str) -> bytes:
    if snapshot.as_seen and snapshot.repo.top:
        with contextlib.suppress(OSError), (snapshot.repo.top / path).open("rb") as file:
            return file.readline(1000)
    return b"".join(snapshot.read(path).partition(b"\n")[:2])


def _interpreter(snapshot: Snapshot, script: str) -> list[str] | None:
    """Returns the interpreter that a script's first line names, else bash. None for a script of the job's Python."""
    if script.endswith(".py"):
        return None
    first = _first_line(snapshot, script).decode(errors="replace")
    named = first[2:].strip().split(maxsplit=1) if first.startswith("#!") else []
    if re.search(r"\b(python[\d.]*|uv)\b", " ".join(named)) or not (named or script.endswith((".sh", ".bash"))):
        return None
    if first.endswith("\r\n"):
        raise PodplayError(f"{script} {_CRLF.format('a shell cannot read')}")
    return named or ["bash"]


def _warn_of_line_ends(snapshot: Snapshot, folder: str, line: str) -> None:
    """Warns of CRLF line ends in the scripts that a shell command starts. The shell's own error does not name the cause."""
    words: list[str] = []
    with contextlib.suppress(ValueError):
        words = list(shlex.shlex(line, posix=True, punctuation_chars=True))
    for before, word in zip([";", *words], words, strict=False):
        path = at(folder, word)
        started = before in ("bash", "sh", "source", ".") or ("/" in word and before in (";", "&&", "||", "|", "exec"))
        if started and path in snapshot.entries and _first_line(snapshot, path).endswith(b"\r\n"):
            report.warn(f"{path} {_CRLF.format('keep a script from starting')}")


def _starts_torchrun(snapshot: Snapshot, folder: str, line: str, seen: set[str]) -> bool:
    """Returns whether a shell line names torchrun, itself or in the shell scripts that it names."""
    line = re.sub(r"(?<!\S)#.*", "", line)
    named = {at(folder, word) for word in re.findall(r"[\w./+-]+", line)}
    scripts = {path for path in named - seen if path in snapshot.entries and _is_shell_script(snapshot, path)}
    seen |= scripts
    texts = (snapshot.read(path).decode(errors="replace") for path in scripts)
    return bool(_TORCHRUN.search(line)) or any(_starts_torchrun(snapshot, folder, text, seen) for text in texts)


def _is_shell_script(snapshot: Snapshot, path: str) -> bool:
    suffix = posixpath.splitext(path)[1]
    return suffix in (".sh", ".bash") or (not suffix and bool(re.match(rb"#!.*sh\b", _first_line(snapshot, path))))


def search_folders(top: Path | None, settings: Settings) -> list[str]:
    here = Path.cwd()
    named = Path(settings.repo).expanduser().resolve() if settings.repo else here
    inside = [str(place.relative_to(top)) for place in (here, named) if top and place.is_relative_to(top)]
    return [*inside, *([posixpath.normpath(settings.project_dir)] if settings.project_dir else []), "."]


def _find(snapshot: Snapshot, name: str, folders: list[str], noun: str) -> str:
    top = snapshot.repo.top
    wanted = name
    if top and os.path.isabs(name):
        wanted, folders = os.path.relpath(Path(name).parent.resolve() / Path(name).name, top), ["."]
    candidates = [at(folder, wanted) for folder in folders]
    for candidate in candidates:
        if candidate in snapshot.entries:
            return candidate
    inside = [candidate for candidate in candidates if not candidate.startswith(("../", "/"))]
    for candidate in inside:
        if top and (top / candidate).is_file():
            if maybe(top, "check-ignore", "--", candidate):
                raise PodplayError(f"git ignores {name}, so it would not be sent. Add it to git, or use --include.")
            if any(candidate == each or candidate.startswith(each.rstrip("/") + "/") for each in snapshot.left_out):
                raise PodplayError(
                    f"{name} is a secret file or lies in a folder of logs or runs, so it would not be sent. "
                    "Name it with --include."
                )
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


def file(snapshot: Snapshot, settings: Settings, name: str, folder: str) -> str:
    """Finds a file where a script would be sought, and then in the working folder."""
    return _find(snapshot, name, [*search_folders(snapshot.repo.top, settings), folder], "file")


def project_above(folder: str, exists: Callable[[str], bool]) -> str:
    return next((above for above in ancestors(folder) if any(exists(at(above, name)) for name in _PROJECT_FILES)), ".")


def find(snapshot: Snapshot, settings: Settings) -> Entry:
    """Returns what to run and in which folder. With nothing to run, it gives only the folder."""
    given = [name for name in ("script", "module", "command") if getattr(settings, name)]
    if len(given) > 1:
        raise PodplayError(f"Give one thing to run, not both a {given[0]} and a {given[1]}.")
    folders = search_folders(snapshot.repo.top, settings)
    script = _find(snapshot, settings.script, folders, "script") if settings.script else None
    start = posixpath.dirname(script) if script else next((folder for folder in folders if folder != "."), ".")
    folder = project_above(start, snapshot.entries.__contains__)
    args = list(settings.script_args)
    if settings.config:
        config = _find(snapshot, settings.config, [*folders, folder], "configuration file")
        args += ["--config", posixpath.relpath(config, folder)]
    kind, line = given[0] if given else None, settings.command
    if line:
        _warn_of_line_ends(snapshot, folder, line)
    argv = ["-m", settings.module, *args] if settings.module else []
    if script:
        relative = posixpath.relpath(script, folder)
        argv = [f"./{relative}" if relative.startswith("-") else relative, *args]
        if interpreter := _interpreter(snapshot, script):
            kind, line = "command", shlex.join([*interpreter, argv[0]])
    if line:
        argv = ["bash", "-c", line.rstrip() + (' "$@"' if args else ""), "podplay", *args]
    name = script or settings.module or settings.command or ""
    return {
        "kind": kind,
        "name": name,
        "script": script,
        "folder": folder,
        "argv": argv,
        "args": args,
        "torchrun": _starts_torchrun(snapshot, folder, line or settings.module or "", set()),
    }
