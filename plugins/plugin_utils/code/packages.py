"""Works out from the pinned code which packages a job needs, and the identity of its environment."""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
import tomllib
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.protocol.job import Entry, Packages
from ..model.errors import PodplayError
from ..model.settings import Settings
from .snapshot import Snapshot

_TPU_PYTHON = "3.12"  # the images' own 3.10 silently gets an old JAX
_INLINE = re.compile(r"^# /// script$\n((?:^#(?: .*)?$\n)+)^# ///$", re.MULTILINE)
_SHAPING = re.compile(
    r"(^|/)(pyproject\.toml|uv\.(lock|toml)|setup\.(py|cfg))$|(requirements|constraints).*\.(txt|in)$"
)
_NAMED_FILE = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", re.MULTILINE)
_TORCH_XLA = re.compile(r"""^(?:[^#\n]*["'])?torch[-_]xla(?![\w-])""", re.MULTILINE | re.IGNORECASE)
_LOCAL_LINE = re.compile(r"^\s*(\.\.?(?:/[^\s\[;#]*)?)(?:[\s\[;#]|$)", re.MULTILINE)


@dataclass
class _Declared:
    """Where a job's packages are declared."""

    kind: str = "resolve"
    sources: list[str] = field(default_factory=list)
    lines: str = ""  # requirements of our own
    requires: str | None = None  # requires-python
    inline: str | None = None  # the script's own metadata
    files: list[str] = field(default_factory=list)  # requirements.txt and those that it names
    copied: dict[str, str] = field(default_factory=dict)  # packages built from the tree, not editable, and their paths
    built: list[str] = field(default_factory=list)  # the paths that requirements.txt installs from


def _at(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _text(snapshot: Snapshot, path: str) -> str:
    data = snapshot.read(path) if path in snapshot.entries else b""
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n")


def _toml(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PodplayError(f"{where} is not valid TOML: {error}.") from None


def _ancestors(folder: str) -> list[str]:
    parts = [] if folder == "." else folder.split("/")
    return ["/".join(parts[:count]) or "." for count in range(len(parts), -1, -1)]


def _lock_folder(snapshot: Snapshot, folder: str) -> str | None:
    """The project's own folder, or that of the workspace whose lock has it as a member."""
    for above in _ancestors(folder):
        if _at(above, "uv.lock") in snapshot.entries:
            member = re.escape(posixpath.relpath(folder, above))
            listed = rf'^source = {{ (editable|virtual) = "{member}" }}'
            if above == folder or re.search(listed, _text(snapshot, _at(above, "uv.lock")), re.MULTILINE):
                return above
    return None


def _requirement_files(snapshot: Snapshot, path: str) -> list[str]:
    found = [path]
    for each in found:
        named = [_at(posixpath.dirname(each), name) for name in _NAMED_FILE.findall(_text(snapshot, each))]
        found += [name for name in named if name not in found and name in snapshot.entries]
    return found


def _declared(snapshot: Snapshot, folder: str, script: str | None) -> _Declared:
    if script and (block := _INLINE.search(_text(snapshot, script))):
        body = "".join(row[2:] or "\n" for row in block[1].splitlines(keepends=True))
        inline = _toml(body, f"The inline metadata of {script}")
        relative = posixpath.relpath(script, folder)
        return _Declared(sources=[f"./{relative}"], inline=body, requires=inline.get("requires-python"))
    pyproject = _toml(_text(snapshot, _at(folder, "pyproject.toml")), _at(folder, "pyproject.toml"))
    project, options = pyproject.get("project"), pyproject.get("tool", {}).get("uv", {})
    found = _Declared(requires=(project or {}).get("requires-python"))
    if pyproject and (locked := _lock_folder(snapshot, folder)):
        local = r'^name = "(.+)"\n(?:version = .*\n)?source = { (?:directory|path) = "(.+)" }'
        copied = re.findall(local, _text(snapshot, _at(locked, "uv.lock")), re.MULTILINE)
        return _Declared("lock", requires=found.requires, copied={name: _at(locked, path) for name, path in copied})
    for name, source in options.get("sources", {}).items():
        if isinstance(source, dict) and "path" in source and not source.get("editable"):
            found.copied[name] = _at(folder, source["path"])
    declares = project is not None and "dependencies" in [*project, *project.get("dynamic", [])]
    requirements = _at(folder, "requirements.txt")
    if project is not None:
        found.sources.append("pyproject.toml")
    if requirements in snapshot.entries and not declares:
        found.sources.append("requirements.txt")
        found.files = _requirement_files(snapshot, requirements)
        found.built = [_at(folder, path) for path in _LOCAL_LINE.findall(_text(snapshot, requirements))]
    is_package = "build-system" in pyproject or _at(folder, "setup.py") in snapshot.entries
    if options.get("package", is_package):
        found.lines = "-e .\n"
    return found


def _python(snapshot: Snapshot, folder: str, requires: str | None, settings: Settings, platform: str) -> str | None:
    if settings.python:
        return settings.python
    for above in _ancestors(folder):
        rows = [row.strip() for row in _text(snapshot, _at(above, ".python-version")).splitlines()]
        if pinned := next((row for row in rows if row and not row.startswith("#")), None):
            return pinned
    if platform == "tpu":
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            if SpecifierSet(requires or "").contains(f"{_TPU_PYTHON}.99"):
                return _TPU_PYTHON
        except InvalidSpecifier:
            raise PodplayError(f"requires-python is '{requires}', which is not a version range like >=3.11.") from None
    return requires


def describe(snapshot: Snapshot, entry: Entry, settings: Settings, platform: str) -> Packages:
    folder = entry["folder"]
    found = _declared(snapshot, folder, entry["script"])
    subject = entry["script"] if entry["script"] and found.inline else folder
    name = re.sub(r"[^A-Za-z0-9]+", "-", posixpath.basename(subject)).strip("-")[:40] or "root"
    packages: Packages = {
        "kind": found.kind,
        "folder": folder,
        "sources": found.sources,
        "lines": found.lines,
        "python": _python(snapshot, folder, found.requires, settings, platform),
        "extras": settings.extra,
        "groups": settings.group,
        "uv_args": settings.uv_args,
        "post_install": settings.post_install,
        "omit": [] if platform == "tpu" else ["libtpu", "libtpu-nightly"],
        "rebuild": sorted(found.copied),
        "framework": "torch-xla" if _TORCH_XLA.search(_selected(snapshot, folder, found, settings)) else "jax",
        "name": f"{name}-{_digest(subject)[:6]}",
        "inputs": "",
    }
    asked = {key: value for key, value in packages.items() if key not in ("framework", "name", "inputs")}
    inputs = json.dumps([asked, _shaping(snapshot, found), found.inline, settings.uv_env], sort_keys=True)
    return {**packages, "inputs": _digest(inputs)}


def _shaping(snapshot: Snapshot, found: _Declared) -> dict[str, str]:
    """The files whose change calls for another environment, and their ids."""
    built = [*found.copied.values(), *found.built]
    return {
        name: file.id
        for name, file in snapshot.entries.items()
        if (not found.inline and _SHAPING.search(name))
        or name in found.files
        or any(path in (".", name) or name.startswith(f"{path}/") for path in built)
    }


def _selected(snapshot: Snapshot, folder: str, found: _Declared, settings: Settings) -> str:
    """The requirements that will be installed, without those of an extra or group that nobody asked for."""
    if found.inline:
        return found.inline
    pyproject = _toml(_text(snapshot, _at(folder, "pyproject.toml")), "pyproject.toml")
    project, groups = pyproject.get("project", {}), pyproject.get("dependency-groups", {})
    lists = [project.get("dependencies", []), *(groups.get(name, []) for name in settings.group)]
    lists += [project.get("optional-dependencies", {}).get(name, []) for name in settings.extra]
    return "\n".join(
        [*(str(each) for names in lists for each in names), *(_text(snapshot, path) for path in found.files)]
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
