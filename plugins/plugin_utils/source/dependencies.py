"""Finds where the pinned code declares a job's packages, for uv, pip, Poetry or conda."""

from __future__ import annotations

import posixpath
import re
import tomllib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...module_utils.protocol.job import Entry
from ..model.errors import PodplayError, suggestion
from ..model.settings import Settings
from ..output import report
from . import entry as entries
from .entry import ancestors, at
from .git import without_credentials
from .snapshot import Snapshot

_CONDA_FILES = ("environment.yml", "environment.yaml")
_SPEC = re.compile(r"(?:[^\s:]*::)?([\w.-]*)\s*(.*)", re.DOTALL)
_LONGEST_LIST = 5_000_000  # a list of a thousand packages with their hashes has about 2 MB
_INLINE_START = re.compile(r"^# /// script[ \t]*\n((?:#(?:[ \t].*)?(?:\n|\Z))*+)", re.MULTILINE)
_INLINE_BODY = re.compile(r"(.+\n)# ///[ \t]*$", re.MULTILINE | re.DOTALL)
_NAMED_FILE = re.compile(r"^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*(\S+)", re.MULTILINE)
_texts: dict[str, str] = {}  # by git's id, as each read starts a git


class CondaEnvironment(NamedTuple):
    pip: list[str]  # lines, as in a requirements.txt
    python: str | None  # a version range
    packages: list[str]  # conda's own, by name
    variables: list[str]


def is_conda_environment(content: str) -> bool:
    """Returns whether the text is a conda environment. Projects also name their own settings environment.yml."""
    return bool(re.search(r"""(?:^|\r)[ \t]*["']?dependencies["']?[ \t]*:""", content, re.MULTILINE))


def _python_range(version: str) -> str | None:
    """Converts conda's Python version to a range. A pin keeps only its minor version, as uv lacks some patch releases."""
    if pin := re.match(r"=*\s*([0-9]+(?:\.[0-9]+)?)", version):
        return f"=={pin[1]}.*"
    return ",".join(re.findall(r"[<>!~=]=?[0-9][0-9.*]*", "".join(version.split()))) or None


def read_conda(content: str, path: str) -> CondaEnvironment:
    import yaml

    try:
        document = yaml.load(content, yaml.BaseLoader)  # in which every value stays text
    except (yaml.YAMLError, RecursionError) as error:
        # The error's own text quotes the line, which may have a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it cannot be read")
        raise PodplayError(
            f"{path}{f', line {mark.line + 1},' if mark else ''} is not valid YAML: {problem}."
        ) from None
    if not isinstance(document, dict) or not isinstance(document.get("dependencies") or [], list):
        raise PodplayError(f"{path} needs a list under `dependencies:`, with `- ` before each package.")
    pip, python, packages = [], None, []
    for item in [*(document.get("dependencies") or []), {"pip": document.get("pip")}]:
        if isinstance(item, str) and (spec := _SPEC.fullmatch(item)):
            if spec[1].lower() == "python":
                python = _python_range(spec[2])
            elif spec[1].lower() != "pip":
                packages.append(spec[1])
            continue
        lines = (item["pip"] or []) if isinstance(item, dict) and list(item) == ["pip"] else None
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise PodplayError(
                f"{path} has a dependency that is neither a package nor a `pip:` list of them. Check its colons, "
                "and that each package has `- ` before it."
            )
        pip += lines
    return CondaEnvironment(pip, python, packages, list(document.get("variables") or []))


# Reads Poetry's own tables as requirements. Its build backend does so only for a project that is a package.

_CLAUSE = re.compile(r"(?:(\^|~=|~|[<>=!]=|[<>=])\s*)?(\d[\w.*+!-]*)")


def poetry_specifier(constraint: str) -> str:
    """Converts a Poetry constraint to a version specifier. A specifier has no `or`, so the last alternative is taken."""
    clauses = []
    for sign, version in _CLAUSE.findall(constraint.rpartition("|")[2]):
        if sign in ("^", "~"):
            parts = [int(part) for part in re.split(r"[^\d.]", version)[0].split(".") if part]
            first = next((at for at, part in enumerate(parts) if part), len(parts) - 1)
            at = first if sign == "^" else min(1, len(parts) - 1)
            clauses += [f">={version}", "<" + ".".join(map(str, [*parts[:at], parts[at] + 1]))]
        else:
            clauses.append(f"{'==' if sign in ('', '=') else sign}{version}")
    return ",".join(clauses)


def _markers(details: dict[str, Any]) -> str:
    python = _CLAUSE.findall(poetry_specifier(details.get("python", "")))
    markers = [
        f"{'python_full_version' if version.count('.') > 1 else 'python_version'} {sign} '{version}'"
        for sign, version in python
    ]
    markers += [f"sys_platform == '{details['platform']}'"] if "platform" in details else []
    markers += [f"({details['markers']})"] if "markers" in details else []
    return f" ; {' and '.join(markers)}" if markers else ""


def _requirement(name: str, details: dict[str, Any]) -> str:
    extras = f"[{','.join(details['extras'])}]" if details.get("extras") else ""
    if "path" in details:
        wanted = f"{'-e ' if details.get('develop') else ''}./{details['path']}{extras}"
    elif "git" in details:
        url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", details["git"]).removeprefix("git+")
        revision = next((f"@{details[key]}" for key in ("rev", "tag", "branch") if key in details), "")
        below = f"#subdirectory={details['subdirectory']}" if "subdirectory" in details else ""
        wanted = f"{name}{extras} @ git+{url}{revision}{below}"
    elif "url" in details:
        wanted = f"{name}{extras} @ {details['url']}"
    else:
        wanted = name + extras + poetry_specifier(details.get("version", "*"))
    return without_credentials(wanted) + _markers(details)


def _chosen(table: dict[str, Any], names: list[str], noun: str) -> list[Any]:
    for name in names:
        if name not in table:
            raise PodplayError(f"The project has no {noun} {name}.{suggestion(name, list(table))}")
    return [table[name] for name in names]


def poetry_requirements(poetry: dict[str, Any], extras: list[str], groups: list[str]) -> list[str]:
    """Returns the dependencies as lines of a requirements.txt. The lines are recorded, so passwords are removed."""
    wanted = {name.lower() for names in _chosen(poetry.get("extras", {}), extras, "extra") for name in names}
    lines = [
        f"--{'' if source.get('priority', 'primary') == 'default' else 'extra-'}index-url {source['url']}"
        for source in poetry.get("source", [])
        if "url" in source
    ]
    lines = list(map(without_credentials, lines))
    for table in [poetry, *_chosen(poetry.get("group", {}), groups, "group")]:
        for name, given in table.get("dependencies", {}).items():
            for each in given if isinstance(given, list) else [given]:
                details = each if isinstance(each, dict) else {"version": each}
                if name != "python" and (not details.get("optional") or name.lower() in wanted):
                    lines.append(_requirement(name, details))
    return lines


@dataclass
class Declared:
    folder: str  # in which uv runs
    named: list[str] = field(default_factory=list)  # the files that the user is told of
    kind: str = "resolve"
    sources: list[str] = field(default_factory=list)
    lines: str = ""  # requirements of our own
    requires: str | None = None  # requires-python
    inline: str | None = None  # a script's own metadata
    files: list[str] = field(default_factory=list)  # requirements.txt and those that it names
    pyproject: dict[str, Any] = field(default_factory=dict)
    selected: bool = False  # `lines` already has the extras and groups
    default_groups: list[str] = field(default_factory=list)  # those that uv installs by itself only from a lock


def text(snapshot: Snapshot, path: str) -> str:
    if not (file := snapshot.entries.get(path)):
        return ""
    if file.id not in _texts:
        data = snapshot.read(path)
        encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        _texts[file.id] = data.decode(encoding, errors="replace").replace("\r\n", "\n")
    return _texts[file.id]


def find(snapshot: Snapshot, entry: Entry, settings: Settings) -> Declared:
    if settings.requirements:
        return _in_file(snapshot, entries.file(snapshot, settings, settings.requirements, entry["folder"]), settings)
    script = entry["script"] if entry["kind"] == "script" else None
    inline = _in_script(snapshot, entry["folder"], script) if script else None
    if inline:
        return inline
    found = _in_project(snapshot, entry["folder"], settings, with_requirements=True)
    if not _lists_packages(snapshot, found):
        # A project's own file has to lie beside it, as both have paths from there.
        folders = [found.folder] if found.named or not script else ancestors(posixpath.dirname(script) or ".")
        for path in (at(folder, name) for folder in folders for name in _CONDA_FILES):
            if is_conda_environment(_list(snapshot, path)):
                return _with_conda(snapshot, found, path)
    return found


def _lists_packages(snapshot: Snapshot, found: Declared) -> bool:
    """Returns whether the project names its dependencies in a file that uv reads."""
    project = found.pyproject.get("project", {})
    setup = "".join(text(snapshot, at(found.folder, name)) for name in ("setup.py", "setup.cfg"))
    return bool(
        found.kind == "lock"
        or found.files
        or project.get("dependencies")
        or "dependencies" in [*project.get("dynamic", []), *found.pyproject.get("tool", {}).get("poetry", {})]
        or "install_requires" in setup
    )


def _toml(content: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(content)
    except tomllib.TOMLDecodeError as error:
        raise PodplayError(f"{where} is not valid TOML: {error}.") from None


def _in_file(snapshot: Snapshot, path: str, settings: Settings) -> Declared:
    beside, name = posixpath.dirname(path) or ".", posixpath.basename(path)
    if name in ("pyproject.toml", "uv.lock", "setup.py", "setup.cfg"):
        found = _in_project(snapshot, beside, settings, with_requirements=False)
        if not found.named:
            raise PodplayError(f"{path} describes no project. Give --requirements the file that lists the packages.")
        return found
    if re.fullmatch(r"pylock\.([^.]+\.)?toml", name):
        requires = _toml(text(snapshot, path), path).get("requires-python")
        return Declared(beside, [path], "pylock", [name], requires=requires, files=[path])
    folder = entries.project_above(beside, snapshot.entries.__contains__)
    if name.endswith(".py") and (inline := _in_script(snapshot, folder, path)):
        return inline
    if name.endswith((".yml", ".yaml")) and is_conda_environment(_list(snapshot, path)):
        return _with_conda(snapshot, Declared(folder), path)
    if name.endswith((".py", ".toml", ".lock", ".yml", ".yaml", ".json")) or name == "Pipfile":
        raise PodplayError(
            f"uv cannot install from {path}. --requirements takes a list of requirements, pyproject.toml, uv.lock, "
            "pylock.toml, setup.py, conda's environment.yml or a script with inline metadata."
        )
    return _with_list(snapshot, Declared(folder), path)


def _in_script(snapshot: Snapshot, folder: str, script: str) -> Declared | None:
    source = text(snapshot, script)
    blocks = (_INLINE_BODY.match(comments) for comments in _INLINE_START.findall(source))
    if not (block := next(filter(None, blocks), None)):
        if re.search(r"^# /// script\s*$", source, re.MULTILINE):
            report.warn(f"The inline metadata of {script} is ignored: it needs comment lines up to a closing `# ///`.")
        return None
    body = "".join(row[2:] or "\n" for row in block[1].splitlines(keepends=True))
    requires = _toml(body, f"The inline metadata of {script}").get("requires-python")
    return Declared(folder, [script], "inline", [f"./{posixpath.relpath(script, folder)}"], "", requires, body)


def _list(snapshot: Snapshot, path: str) -> str:
    """Returns the text of a list of packages, unless the file is too long to be one."""
    if path in snapshot.entries and snapshot.entries[path].size > _LONGEST_LIST:
        raise PodplayError(f"{path} is longer than the limit of 5 MB. Check that it is a list of requirements.")
    return text(snapshot, path)


def _add_named_files(snapshot: Snapshot, found: Declared, folder: str, content: str) -> None:
    """Adds the files that `content` names with -r or -c, and those that they name."""
    for path in (at(folder, name) for name in _NAMED_FILE.findall(content)):
        if path in snapshot.entries and path not in found.files:
            found.files.append(path)
            _add_named_files(snapshot, found, posixpath.dirname(path), _list(snapshot, path))


def _with_list(snapshot: Snapshot, found: Declared, path: str) -> Declared:
    found.named.append(path)
    found.sources.append(re.sub("^-", "./-", posixpath.relpath(path, found.folder)))
    found.files = [path]
    _add_named_files(snapshot, found, posixpath.dirname(path), _list(snapshot, path))
    return found


def _with_conda(snapshot: Snapshot, found: Declared, path: str) -> Declared:
    environment = read_conda(text(snapshot, path), path)
    found.named.append(path)
    found.folder = posixpath.dirname(path) or "."  # where conda runs pip
    found.lines += "".join(f"{without_credentials(line)}\n" for line in environment.pip)
    found.requires = environment.python or found.requires
    _add_named_files(snapshot, found, found.folder, found.lines)
    if environment.packages:
        more = f" and {len(environment.packages) - 20} more" if len(environment.packages) > 20 else ""
        report.warn(
            f"The conda packages of {path} are not installed: {', '.join(environment.packages[:20])}{more}. "
            "Put those that the job needs in its `pip:` section, or add them with --with."
        )
    if environment.variables:
        report.warn(f"The variables of {path} are not set: {', '.join(environment.variables)}. Give them with --env.")
    return found


def _default_groups(pyproject: dict[str, Any]) -> list[str]:
    """Returns the dependency groups that `uv run` installs."""
    options = pyproject.get("tool", {}).get("uv", {})
    groups = [*pyproject.get("dependency-groups", {}), *(["dev"] if options.get("dev-dependencies") else [])]
    chosen = options.get("default-groups", ["dev"] if "dev" in groups else [])
    return list(dict.fromkeys(groups if chosen == "all" else chosen))


def _lock_folder(snapshot: Snapshot, folder: str) -> str | None:
    """Returns the folder of the project's uv.lock: its own, or that of the workspace whose lock has it as a member."""
    for above in ancestors(folder):
        if at(above, "uv.lock") in snapshot.entries:
            member = re.escape(posixpath.relpath(folder, above))
            listed = rf'^source = {{ (editable|virtual) = "{member}" }}'
            if above == folder or re.search(listed, text(snapshot, at(above, "uv.lock")), re.MULTILINE):
                return above
    return None


def _in_project(snapshot: Snapshot, folder: str, settings: Settings, with_requirements: bool) -> Declared:
    path, setup, requirements = (at(folder, name) for name in ("pyproject.toml", "setup.py", "requirements.txt"))
    pyproject = _toml(text(snapshot, path), path)
    project, tools = pyproject.get("project"), pyproject.get("tool", {})
    options, of_poetry = tools.get("uv", {}), tools.get("poetry", {})
    python = poetry_specifier(of_poetry.get("dependencies", {}).get("python", "")) or None
    found = Declared(folder, requires=(project or {}).get("requires-python", python), pyproject=pyproject)
    if pyproject and (locked := _lock_folder(snapshot, folder)):
        found.kind, found.named = "lock", [at(locked, "uv.lock")]
        return found
    builds = of_poetry.get("package-mode", True)
    if not builds and "dependencies" not in (project or {}):
        lines = "".join(f"{line}\n" for line in poetry_requirements(of_poetry, settings.extra, settings.group))
        found.named, found.lines, found.selected = [path], lines, True
        return found
    if options.get("package", builds and ("build-system" in pyproject or setup in snapshot.entries)):
        found.lines = "-e .\n"
    if project is not None:
        found.sources.append("pyproject.toml")
    elif found.lines and settings.extra:  # uv takes --extra only with a source that can have extras
        found.sources.append("setup.py" if setup in snapshot.entries else "pyproject.toml")
    found.default_groups = _default_groups(pyproject)
    if project is not None or found.lines or found.default_groups:
        found.named.append(setup if project is None and setup in snapshot.entries else path)
    declares = project is not None and "dependencies" in [*project, *project.get("dynamic", [])]
    if with_requirements and requirements in snapshot.entries and not declares:
        _with_list(snapshot, found, requirements)
    return found
