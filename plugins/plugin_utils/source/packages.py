"""Works out from the pinned code which packages a job needs, which are built from it, and its environment's identity."""

from __future__ import annotations

import contextlib
import fnmatch
import hashlib
import json
import posixpath
import re
import tomllib
from typing import Any

from ...module_utils.protocol.job import Entry, Packages
from ...module_utils.protocol.requests import InProject
from ..model.errors import PodplayError
from ..model.settings import Settings
from ..model.values import leaves
from ..output import report
from . import dependencies, entry, project, snapshot
from .dependencies import Declared, text
from .entry import ancestors, at
from .snapshot import Snapshot

# A requirement that may be a path: `./lib`, `-e lib[tpu]`, `lib/`, `name @ file:lib` or `file://${PROJECT_ROOT}/lib`.
_PATH_LINE = re.compile(
    r"""^[ \t]*+(-e|--editable)?[ \t=]*+["']?(?:[\w.\[\],-]++[ \t]*+@[ \t]*+)?"""
    r"(file:/*+)?(\$\{PROJECT_ROOT\}/?|\{root:uri\}/?)?([^\s\[;#\"']*+)",
    re.MULTILINE,
)
_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tpp|cu|cuh|hip|pyx|pxd|pxi|rs|go|zig|s|asm|f|f77|f90|f95|pyf|i|proto"
    r"|fbs|cmake|mk|bzl|bazel|a|o)(\.in)?$"
    r"|(^|/)(CMakeLists\.txt|meson(\.build|\.options|_options\.txt)|(GNU)?Makefile|configure(\.ac)?|Cargo\.(toml|lock)"
    r"|go\.(mod|sum)|MANIFEST\.in|(hatch|pdm)_build\.py)$",
    re.IGNORECASE,
)
_BUILD_TOOLS = ("setuptools", "scikit-build", "maturin", "meson-python")
# A build reads these for the package's description and version, which do not change what it does.
_DESCRIPTIVE = re.compile(r"\.(md|rst)$|^(readme|licen[cs]e)|^(__init__|__about__|_*version_*)\.py$", re.IGNORECASE)
_TPU_PYTHON = "3.12"  # the images' own 3.10 silently gets an old JAX
_SHAPING = re.compile(
    r"(^|/)(pyproject\.toml|uv\.(lock|toml)|setup\.(py|cfg))$|(requirements|constraints).*\.(txt|in)$"
)
_TORCH_BACKEND = re.compile(r"""^(?:[^#\n]*["'])?torch[-_](xla|tpu)(?![\w-])""", re.MULTILINE | re.IGNORECASE)
# What uv takes for a Python: a version or a range, of some implementation; the full name of a build; or a path.
_PYTHON_REQUEST = re.compile(
    r"(python|cpython|pypy|graalpy|cp|pp|gp)?[@-]?([<>=!~ ,]*\d[\d.*]*((a|b|rc)\d+)?[td]*)?(,[<>=!~ ,\d.*]+)?(\+\w+)*"
    r"|(cpython|pypy|graalpy)-\d[\w.+]*-(linux|macos|any)[\w-]*|[~./].*",
    re.IGNORECASE,
)


def _toml(snapshot: Snapshot, path: str) -> dict[str, Any]:
    with contextlib.suppress(tomllib.TOMLDecodeError):  # uv names the fault, if it needs the file
        return tomllib.loads(text(snapshot, path))
    return {}


def _table(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key, {}) if isinstance(document, dict) else {}
    return document


def _strings(value: Any) -> list[str]:
    """Returns every string in a TOML value."""
    return [leaf for leaf in leaves(value) if isinstance(leaf, str)]


def _in_requirements(folder: str, lines: str) -> list[tuple[str, bool]]:
    found = []
    for editable, scheme, root, path in _PATH_LINE.findall(lines):
        is_path = editable or scheme or "/" in path or path.startswith(".") or path.endswith(".whl")
        if root or (path and is_path and ":" not in path):
            found.append((at(folder, path), bool(editable)))
    return found


def _in_project(snapshot: Snapshot, folder: str, project: dict[str, Any]) -> list[tuple[str, bool]]:
    """Returns the local packages that a pyproject.toml, or a script's metadata, depends on."""
    lists = [_table(project, "project", key) for key in ("dependencies", "optional-dependencies")]
    found = _in_requirements(folder, "\n".join(_strings([*lists, project.get("dependencies")])))
    for sources in dict(_table(project, "tool", "uv", "sources")).values():
        for source in sources if isinstance(sources, list) else [sources]:
            if isinstance(path := _table(source, "path"), str):
                found.append((at(folder, path), bool(source.get("editable"))))
            elif _table(source, "workspace"):  # any project of the repository may be that member
                members = (name for name in snapshot.entries if posixpath.basename(name) == "pyproject.toml")
                found += [(posixpath.dirname(name) or ".", source.get("editable", True)) for name in members]
    return found


def _in_lock(snapshot: Snapshot, path: str) -> list[tuple[str, bool]]:
    """Returns the local packages in a uv.lock. A lock can have megabytes, so it is searched and not parsed."""
    sources = re.findall(r'^source = \{ (editable|directory|path) = "(.+)" \}', text(snapshot, path), re.MULTILINE)
    return [(at(posixpath.dirname(path), place), kind == "editable") for kind, place in sources]


def _in_pylock(snapshot: Snapshot, path: str) -> list[tuple[str, bool]]:
    places = (_table(package, "directory") for package in _toml(snapshot, path).get("packages", []))
    return [(at(posixpath.dirname(path), each["path"]), each.get("editable", False)) for each in places if each]


def find_local(snapshot: Snapshot, found: Declared, settings: Settings) -> dict[str, bool]:
    """Returns the path of each local package, and whether it is editable."""
    lines = [found.lines, *settings.with_, *(text(snapshot, path) for path in found.files if found.kind == "resolve")]
    unread = _in_requirements(found.folder, "\n".join(lines))
    if found.kind == "lock":
        unread += _in_lock(snapshot, found.named[0])
    elif found.kind == "pylock":
        unread += _in_pylock(snapshot, found.named[0])
    elif found.inline:
        unread += _in_project(snapshot, posixpath.dirname(found.named[0]), tomllib.loads(found.inline))
    else:
        unread += _in_project(snapshot, found.folder, found.pyproject)
    local: dict[str, bool] = {}
    for path, editable in unread:
        if path not in local and found.kind != "lock" and at(path, "pyproject.toml") in snapshot.entries:
            unread += _in_project(snapshot, path, _toml(snapshot, at(path, "pyproject.toml")))
        local[path] = local.get(path, True) and editable and "--no-editable" not in settings.uv_args
    return local


def _matching(snapshot: Snapshot, folder: str, patterns: list[str]) -> set[str]:
    """Returns the files that these globs match, or a few more: here a * also matches a slash."""
    globs = {at(folder, re.sub(r"\{[^{}]*\}", "*", pattern)).replace("**/", "*") for pattern in patterns}
    return {name for each in globs for name in fnmatch.filter(snapshot.entries, each)}


def _named_by_build(snapshot: Snapshot, folder: str, pyproject: dict[str, Any]) -> set[str]:
    """Returns the files that a package's build scripts and settings name or import."""
    tools = _table(pyproject, "tool")
    tables = [*(_table(tools, name) for name in _BUILD_TOOLS), _table(tools, "poetry", "build")]
    tables += [_table(tools, "hatch", "build", *keys, "hooks") for keys in ((), ("targets", "wheel"))]
    setup = text(snapshot, at(folder, "setup.py"))
    script = setup + "".join(text(snapshot, at(folder, name)) for name in ("hatch_build.py", "pdm_build.py"))
    words = {word.partition(":")[0] for word in [*_strings(tables), *re.findall(r"""["']([^"'\s]+)(?=["'])""", script)]}
    imported = re.findall(r"^[ \t]*(?:from|import)[ \t]+([\w.]+)", script, re.MULTILINE)
    paths = {at(folder, word) for word in [*words, *(module.replace(".", "/") + ".py" for module in imported)]}
    found = paths & snapshot.entries.keys()
    # os.path.join leaves only the last part of a path in one piece.
    found |= {name for name in snapshot.entries if name.rpartition("/")[2] in words and _is_below(name, folder)}
    found = {name for name in found if not _DESCRIPTIVE.search(posixpath.basename(name))}
    if re.search("cythonize|mypyc", f"{script} {tables}"):  # which compile Python files
        patterns = [word for word in words if word.endswith(".py")]
        found |= _matching(snapshot, folder, ["*.py"] if "mypyc" in f"{script} {tables}" else patterns)
    return found


def _is_below(name: str, path: str) -> bool:
    return path in (".", name) or name.startswith(f"{path}/")


def build_inputs(snapshot: Snapshot, local: dict[str, bool], has_post_install: bool) -> dict[str, str]:
    """Returns the id of each file that goes into a build. An editable package's Python files and data do not."""
    copied = {path for path, editable in local.items() if not editable}
    names = {name for name in snapshot.entries if any(_is_below(name, path) for path in copied)} if copied else set()
    if local or has_post_install:  # a build may compile sources from anywhere in the repository
        names.update(filter(_COMPILED.search, snapshot.entries))
    inputs = {}
    for folder in local.keys() - copied:
        pyproject = _toml(snapshot, at(folder, "pyproject.toml"))
        keys = list(_table(pyproject, "tool", "uv", "cache-keys"))
        patterns = _strings([key if isinstance(key, str) else _table(key, "file") for key in keys])
        names |= _matching(snapshot, folder, patterns) | _named_by_build(snapshot, folder, pyproject)
        if any(_table(key, "git") for key in keys):
            inputs[".git"] = f"{snapshot.code['base']} {snapshot.code.get('tag', {'name': ''})['name']}"
    return {**inputs, **{name: snapshot.entries[name].id for name in names}}


def _pinned_python(snapshot: Snapshot, folder: str) -> str | None:
    for path in (at(above, ".python-version") for above in ancestors(folder)):
        for row in map(str.strip, text(snapshot, path).splitlines()):
            if row and not row.startswith("#"):
                if _PYTHON_REQUEST.fullmatch(version := re.sub(r"^(\d[^/]*)/envs/.*", r"\1", row)):
                    return version
                report.warn(f"{path} has '{row}', which is not a Python version, so it is ignored.")
    return None


def _python(snapshot: Snapshot, folder: str, requires: str | None, settings: Settings, platform: str) -> str | None:
    if pinned := settings.python or _pinned_python(snapshot, folder):
        return pinned
    if platform == "tpu":
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            if SpecifierSet(requires or "").contains(f"{_TPU_PYTHON}.99"):
                return _TPU_PYTHON
        except InvalidSpecifier:
            raise PodplayError(f"requires-python is '{requires}', which is not a version range like >=3.11.") from None
    return requires


def environment_name(subject: str) -> str:
    """Returns the name of the environment for a working folder, or for a script with inline metadata."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", posixpath.basename(subject)).strip("-")[:40] or "root"
    return f"{name}-{_digest(subject)[:6]}"


def describe(snapshot: Snapshot, entry: Entry, settings: Settings, platform: str) -> Packages:
    found = dependencies.find(snapshot, entry, settings)
    tag = snapshot.code.get("tag") if _has_dynamic_version(snapshot, found) else None
    groups, uv_args = _with_default_groups(found, settings)
    packages: Packages = {
        "kind": found.kind,
        "folder": found.folder,
        "sources": found.sources,
        "lines": found.lines,
        "python": _python(snapshot, found.folder, found.requires, settings, platform),
        "extras": [] if found.selected else settings.extra,
        "groups": [] if found.selected else groups,
        "uv_args": uv_args,
        "post_install": settings.post_install,
        "omit": [] if platform == "tpu" else ["libtpu", "libtpu-nightly"],
        "framework": _framework(_selected(snapshot, found, settings, groups)),
        "name": environment_name(found.named[0] if found.inline else entry["folder"]),
        "inputs": "",
    }
    asked = {key: value for key, value in packages.items() if key not in ("framework", "name", "inputs")}
    more = [*settings.with_, *([tag["name"]] if tag else [])]
    inputs = json.dumps(
        [asked, _shaping(snapshot, found, settings), found.inline, settings.uv_env, *more], sort_keys=True
    )
    return {**packages, "inputs": _digest(inputs), "declared_in": found.named, "added": settings.with_}


def _framework(requirements: str) -> str:
    """Tells the framework by PyTorch's back ends. torch itself says nothing, as many JAX projects use its data loader."""
    backends = {name.lower() for name in _TORCH_BACKEND.findall(requirements)}
    return "torch-xla" if "xla" in backends else "torch" if backends else "jax"


def _with_default_groups(found: Declared, settings: Settings) -> tuple[list[str], list[str]]:
    """Returns the groups to install, and uv's arguments without those that turn default groups off.

    `uv sync` knows default groups and those arguments. `uv pip compile`, which resolves without a lock, knows neither.
    """
    if found.kind == "lock":
        return settings.group, settings.uv_args
    groups, uv_args, words = found.default_groups, [], iter(settings.uv_args)
    for word in words:
        flag, _, value = word.partition("=")
        if flag == "--no-default-groups":
            groups = []
        elif flag in ("--no-dev", "--no-group"):
            unwanted = "dev" if flag == "--no-dev" else value or next(words, "")
            groups = [name for name in groups if name != unwanted]
        else:
            uv_args.append(word)
    return list(dict.fromkeys([*groups, *settings.group])), uv_args


def provenance(packages: Packages) -> str:
    """Describes where the packages were declared. The text is empty if that is nowhere, or was not recorded."""
    return " and ".join([*packages.get("declared_in", []), *(["--with"] if packages.get("added") else [])])


def _has_dynamic_version(snapshot: Snapshot, found: Declared) -> bool:
    """Returns whether the project's version is computed at build time, and so may come from git's tags."""
    if "project" in found.pyproject:
        return "version" in found.pyproject["project"].get("dynamic", [])
    return at(found.folder, "setup.py") in snapshot.entries and not found.inline


def _shaping(snapshot: Snapshot, found: Declared, settings: Settings) -> dict[str, str]:
    """Returns the id of each file whose change calls for another environment."""
    declaring = {
        name: file.id
        for name, file in snapshot.entries.items()
        if (not found.inline and _SHAPING.search(name)) or name in found.files
    }
    local = find_local(snapshot, found, settings)
    return {**declaring, **build_inputs(snapshot, local, bool(settings.post_install))}


def _selected(snapshot: Snapshot, found: Declared, settings: Settings, chosen: list[str]) -> str:
    """Returns the requirements that will be installed, without those of an extra or group that nobody asked for."""
    project, groups = found.pyproject.get("project", {}), found.pyproject.get("dependency-groups", {})
    lists = [project.get("dependencies", []), *(groups.get(name, []) for name in chosen)]
    lists += [project.get("optional-dependencies", {}).get(name, []) for name in settings.extra]
    lists += [settings.with_, [found.inline or "", found.lines], [text(snapshot, path) for path in found.files]]
    return "\n".join(str(each) for names in lists for each in names)


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="surrogateescape")).hexdigest()[:16]


def in_project(settings: Settings) -> InProject:
    """Returns the project, the folder in which `run --command` would run, and that folder's environment."""
    repo, url = snapshot.repository(settings.repo, None)
    name = project.current_name(repo, url)
    start = next((folder for folder in entry.search_folders(repo.top, settings) if folder != "."), ".")
    folder = entry.project_above(start, lambda path: (repo.place / path).is_file()) if repo.top else start
    return {"project": name, "folder": folder, "environment": environment_name(folder)}
