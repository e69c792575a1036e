"""A project's one stable environment on a worker. One worker resolves; all install that resolution."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, cast

from ..system import files, subprocesses
from ..system.files import WorkerError
from . import checkout
from .indexes import Indexes, with_logins, without_editable_git, without_logins

if TYPE_CHECKING:
    from ..protocol.answers import EnvironmentState
    from ..protocol.job import Packages, Resolution, Resolved, UvTool
    from ..protocol.requests import InProject
    from .checkout import Slot

_MARKER = "podplay.json"
_UV_NEWS = r"(?m)^ *((?:Download|Build)(?:ing|ed) [\w.-]+(?: \(\w[\w.]*\))?)(?= |$)"  # a name and a size, never a URL
_UV_CHATTER = r"(?m)^ *(Using Python .* environment at|Resolved \d+ package|Download(ing|ed) [\w.-]+( \(|$)).*\n"
_TIDIED = ".podplay.py"
_PYLOCK = "pylock.podplay.toml"  # its paths are relative to the project, so it has to lie there
_TOP = "/<checkout>"  # in a resolution, in place of the folder in which it was made


def uv_path(root: str, tool: UvTool) -> str:
    return os.path.expanduser(tool["path"]) if tool["path"] else os.path.join(root, "uv", tool["version"], "uv")


def has_uv(root: str, tool: UvTool) -> bool:
    program = uv_path(root, tool)
    return os.access(program, os.X_OK) and os.path.getsize(program) > 0


def download_uv(root: str, version: str, sha256: str, url: str) -> None:
    import urllib.request

    with urllib.request.urlopen(url, timeout=5) as reply:
        install_uv(root, version, sha256, iter(lambda: reply.read(1 << 20), b""))


def install_uv(root: str, version: str, sha256: str, chunks: Iterable[bytes]) -> None:
    """Installs uv from the chunks of a wheel, after checking its SHA-256."""
    import hashlib
    import io
    import zipfile

    wheel = b"".join(chunks)
    found = hashlib.sha256(wheel).hexdigest()
    if found != sha256:
        raise WorkerError(f"The uv wheel has the SHA-256 {found}, not {sha256}. Check podplay_uv_mirror.")
    target = uv_path(root, {"version": version, "path": None})
    os.makedirs(os.path.dirname(target), exist_ok=True)
    staging = f"{target}.{os.getpid()}"
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive, open(staging, "wb") as file:
            file.write(archive.read(f"uv-{version}.data/scripts/uv"))
        os.chmod(staging, 0o755)
        os.replace(staging, target)
    finally:
        files.remove(staging)


# Reads the options that a lock was made with. uv calls the lock stale unless it is given them again.

_FLAGS = {
    "prerelease-mode": "--prerelease",
    "resolution-mode": "--resolution",
    "fork-strategy": "--fork-strategy",
    "exclude-newer": "--exclude-newer",
}


def _lock_options(project: str, given: list[str]) -> list[str]:
    """Returns the options of the project's uv.lock, or its workspace's, that are not in `given`."""
    from pathlib import Path  # which a relaunch has no other use for

    locks = (folder / "uv.lock" for folder in (Path(project), *Path(project).parents))
    lock = next((path.read_text("utf-8") for path in locks if path.is_file()), "")
    table = re.search(r"(?m)^\[options\]\n((?:[^[\n].*\n)*)", lock)  # Python 3.9 has no tomllib
    options = dict(re.findall(r'(?m)^([\w-]+) = "([^"]*)"', table[1] if table else ""))
    if span := options.get("exclude-newer-span"):
        options["exclude-newer"] = span
    named = {word.partition("=")[0] for word in given}
    return [f"{flag}={options[key]}" for key, flag in _FLAGS.items() if key in options and flag not in named]


def site_folders(env: str) -> list[str]:
    return [f"{env}/lib/{python}/site-packages" for python in files.names_in(f"{env}/lib")]


def installed(env: str) -> list[str]:
    """Returns each distribution in an environment, as NAME-VERSION."""
    names = [name for site in site_folders(env) for name in files.names_in(site)]
    return [name[: -len(".dist-info")] for name in names if name.endswith(".dist-info")]


def library_path(env: str, variables: Mapping[str, str], framework: str | None = None) -> dict[str, str]:
    """Returns LD_LIBRARY_PATH for torch_xla, whose libpython the loader does not find beside a Python other than the system's.

    Other jobs go without: such a folder may hold libraries that would take the place of the system's.
    """
    folder = os.path.normpath(os.path.join(os.path.realpath(os.path.join(env, "bin", "python")), "../../lib"))
    shared = any(name.startswith("libpython") and ".so" in name for name in files.names_in(folder))
    if shared and (framework == "torch-xla" or any(name.startswith("torch_xla-") for name in installed(env))):
        return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [variables.get("LD_LIBRARY_PATH"), folder]))}
    return {}


def activated(
    env: str, variables: Mapping[str, str], tools: str | None, framework: str | None = None
) -> dict[str, str]:
    """Returns the variables of a program that runs in the environment. `tools` is the folder of uv."""
    path = os.pathsep.join(filter(None, [os.path.join(env, "bin"), variables.get("PATH", os.defpath), tools]))
    ours = {"VIRTUAL_ENV": env, "UV_PROJECT_ENVIRONMENT": env, "UV_NO_SYNC": "1", "PATH": path}
    return {**variables, **ours, **library_path(env, variables, framework)}


def state(slot: Slot, packages: Packages) -> EnvironmentState:
    """Returns the environment's path, and the id of its resolution if that is for these inputs and nothing has changed it."""
    env = slot.environment(packages)
    marker = files.read_json(os.path.join(env, _MARKER)) or {}
    sound = marker.get("installed") == installed(env) and os.path.exists(os.path.join(env, "bin", "python"))
    sound = sound and checkout.has_its_binaries(slot.checkout, env)
    return {"path": env, "resolution": marker["id"] if sound and marker.get("inputs") == packages["inputs"] else None}


def recall(root: str, resolution: str) -> Resolution | None:
    return cast("Resolution | None", files.read_json(os.path.join(root, "resolutions", resolution + ".json")))


class _Uv:
    """uv, set to work on one environment and on the project in the tree `top`."""

    def __init__(
        self, slot: Slot, packages: Packages, tool: UvTool, uv_env: dict[str, str], env: str, top: str
    ) -> None:
        self.program = uv_path(slot.root, tool)
        self.packages = packages
        self.env = env
        self.top = top
        self.project = os.path.join(self.top, packages["folder"])
        self.variables = {**os.environ, **uv_env, "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
        self.variables.update(VIRTUAL_ENV=env, UV_PROJECT_ENVIRONMENT=env)
        self.added = without_editable_git("".join(f"{line}\n" for line in packages.get("added", [])))
        self.locked = packages["kind"] in ("lock", "pylock")
        sources = [] if self.locked else [os.path.join(self.project, name) for name in packages["sources"]]
        declaring = [os.path.join(top, name) for name in packages.get("declared_in", []) if packages["lines"]]
        lines = with_logins(packages["lines"], os.path.join(self.project, "pyproject.toml"), *declaring)
        self.lines = without_editable_git(lines) + self.added
        self.indexes = Indexes(self.project, sources, self.lines, self.variables)

    def __call__(self, *args: str, data: str = "") -> str:
        try:
            return subprocesses.run([self.program, *args], self.project, self.variables, data.encode(), _UV_NEWS)
        except WorkerError as error:  # without this worker's own paths, equal errors fold into one
            message = re.sub(_UV_CHATTER, "", without_logins(str(error))).replace(_TIDIED, "")
            raise WorkerError(message.replace(self.top, ".").replace(self.env, "the environment")) from None

    def create(self, python: str | None) -> str:
        """Makes the environment anew, and returns its Python's exact version as uv would be asked for it."""
        import shutil

        shutil.rmtree(self.env, ignore_errors=True)
        self("venv", "-q", "--no-project", *(["--python", python] if python else []), self.env)
        about = subprocesses.run([os.path.join(self.env, "bin", "python"), "-VV"])
        return about.split()[1] + ("t" if "free-threading" in about else "")

    def selection(self) -> list[str]:
        extras = [f"--extra={name}" for name in self.packages["extras"]]
        return extras + [f"--group={name}" for name in self.packages["groups"]] + list(self.packages["uv_args"])

    def sync_lock(self, *more: str) -> None:
        omitted = [f"--no-install-package={name}" for name in self.packages["omit"]]
        as_locked = _lock_options(self.project, self.packages["uv_args"])
        self("sync", "--locked", f"--python={self.env}/bin/python", *as_locked, *omitted, *self.selection(), *more)

    def compile(self, lines: str, omit: list[str], *args: str) -> str:
        with _scratch_file(os.path.join(self.env, "omit.txt"), "\n".join([*self.packages["omit"], *omit])) as omitted:
            options = ["-q", "--no-header", "--format=pylock.toml", f"--python={self.env}/bin/python"]
            return self("pip", "compile", *options, f"--excludes={omitted}", "-", *args, data=lines)

    def pip_install(self, *args: str) -> None:
        self("pip", "install", f"--python={self.env}/bin/python", *args)


@contextlib.contextmanager
def _scratch_file(path: str, text: str) -> Iterator[str]:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
            file.write(text)
        yield path
    finally:
        files.remove(path)


@contextlib.contextmanager
def _rewritten(path: str, text: str) -> Iterator[None]:
    os.replace(path, path + ".podplay")
    try:
        with _scratch_file(path, text):
            yield
    finally:
        os.replace(path + ".podplay", path)


@contextlib.contextmanager
def _sources(run: _Uv) -> Iterator[list[str]]:
    """Yields the files to resolve from, in a form that uv takes."""
    if run.packages["kind"] != "inline":
        with contextlib.ExitStack() as stack:
            for path, text in run.indexes.files.items():
                if (plain := without_editable_git(text)) != text:
                    stack.enter_context(_rewritten(path, plain))
            yield run.packages["sources"]
        return
    # uv reads inline metadata only in a .py file, and only if no space follows its first or last line.
    script = os.path.join(run.project, run.packages["sources"][0])
    comments = [
        row.rstrip() if row.startswith("#") else "" for row in files.read_text(script).lstrip("\ufeff").split("\n")
    ]
    with _scratch_file(script + _TIDIED, "\n".join(comments)) as tidied:
        yield [os.path.join(".", os.path.relpath(tidied, run.project))]


def _beside_lock(run: _Uv) -> str:
    """Resolves what --with adds. It keeps to the lock's versions where it can, and to the project's own packages always."""
    if run.packages["kind"] == "lock":
        locked = run("export", "-q", "--frozen", "--format=pylock.toml", *run.selection())
    else:
        locked = files.read_text(os.path.join(run.project, run.packages["sources"][0]))
    local = re.findall(r'(?m)^name = "(.+)"\n(?:(?!name = ).+\n)*?directory = ', locked)
    with _scratch_file(os.path.join(run.project, _PYLOCK), locked) as path:
        run.compile(run.added, local, "--output-file", path)
        return files.read_text(path)


def _tree(slot: Slot, env: str, in_place: bool) -> contextlib.AbstractContextManager[str]:
    from . import build_copy

    return contextlib.nullcontext(slot.checkout) if in_place else build_copy.made(slot, env)


def _moved(pylock: str, old: str, new: str) -> str:
    """Replaces a folder in the absolute paths of a lock, which a requirement such as `lib @ file:lib` gives."""
    from urllib.parse import quote

    return pylock.replace(f'"file://{quote(old)}', f'"file://{quote(new)}').replace(f'"{old}', f'"{new}')


def resolve(slot: Slot, packages: Packages, tool: UvTool, uv_env: dict[str, str], in_place: bool = False) -> Resolved:
    """Settles the Python and the packages in a scratch environment, so that a failure leaves the real one alone.

    `in_place` is for a checkout in which nothing has run. Otherwise uv works in a clean copy.
    """
    import shutil

    scratch = slot.environment(packages) + ".resolving"
    with _tree(slot, scratch, in_place) as top:
        run = _Uv(slot, packages, tool, uv_env, scratch, top)
        try:
            version = run.create(packages["python"])
            if packages["kind"] == "lock":
                run.sync_lock("--dry-run")
            if run.locked:
                pylock = _beside_lock(run) if run.added else None
            else:
                with _sources(run) as sources:
                    pylock = run.compile(run.lines, [], *sources, *run.selection())
            return {"python": version, "pylock": pylock and _moved(run.indexes.concealed(pylock), top, _TOP)}
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _install_packages(run: _Uv, resolution: Resolution) -> None:
    packages = run.packages
    request = packages["python"] if "/" in (packages["python"] or "") else resolution["python"]
    version = run.create(request)
    if version != resolution["python"]:
        raise WorkerError(f"{request} is Python {version} here and {resolution['python']} on another worker.")
    if packages["kind"] == "lock":
        run.sync_lock()
    elif packages["kind"] == "pylock":
        run.pip_install("-r", packages["sources"][0], *run.selection())
    if "[[packages]]" in (pylock := _moved(resolution["pylock"] or "", _TOP, run.top)):
        run.variables.update(run.indexes.variables())
        with _scratch_file(os.path.join(run.project, _PYLOCK), run.indexes.revealed(pylock)) as lock:
            run.pip_install("-r", lock, *([] if run.locked else packages["uv_args"]))


def install(
    slot: Slot, packages: Packages, tool: UvTool, uv_env: dict[str, str], resolution: Resolution, in_place: bool = False
) -> None:
    """Makes the environment anew. `in_place` is as for `resolve`."""
    from . import build_copy

    env = slot.environment(packages)
    files.remove(os.path.join(env, _MARKER))
    build_copy.undo_last_build(slot, env)
    with _tree(slot, env, in_place) as top:
        run = _Uv(slot, packages, tool, uv_env, env, top)
        _install_packages(run, resolution)
        built = [] if in_place else build_copy.adopt(slot, top, site_folders(env))
    run.variables.update(library_path(env, run.variables, packages["framework"]))
    path = os.pathsep.join([os.path.join(env, "bin"), os.path.dirname(run.program), os.environ.get("PATH", os.defpath)])
    project = os.path.join(slot.checkout, packages["folder"])
    try:
        for command in packages["post_install"]:
            subprocesses.run(["/bin/sh", "-c", f"exec 1>&2\n{command}"], project, {**run.variables, "PATH": path})
    except WorkerError as error:
        raise WorkerError(f"The post-install command `{command}` failed:\n{error}") from None
    finally:
        checkout.record_built(slot.checkout, env, built)  # only now, as a command may build them again
    os.makedirs(os.path.join(slot.root, "resolutions"), exist_ok=True)
    files.write_json(os.path.join(slot.root, "resolutions", resolution["id"] + ".json"), resolution)
    marker = {"inputs": packages["inputs"], "id": resolution["id"], "installed": installed(env)}
    files.write_json(os.path.join(env, _MARKER), marker)


# Finds a project's working folder and environment for the user's own commands and files. It needs no claim.


def _last_used(folder: str, pattern: str, having: str) -> str | None:
    """Returns the newest matching folder that has the file `having`. Every launch touches its slot and its environment."""
    found = [path[: -len(having) - 1] for path in glob.glob(f"{glob.escape(folder)}/{pattern}/{having}")]
    return max(found, key=os.path.getmtime, default=None)


def _slot(root: str, wanted: InProject) -> str:
    if slot := _last_used(os.path.join(root, "projects", wanted["project"]), "slot-*", "tree"):
        return slot
    raise WorkerError("This project has no checkout here. `podplay setup` makes one, and so does a run.")


def project_folder(root: str, wanted: InProject) -> str:
    path = os.path.normpath(os.path.join(_slot(root, wanted), "tree", wanted["folder"]))
    if not os.path.isdir(path):
        raise WorkerError(f"The checkout here has no folder {wanted['folder']}. `podplay setup` brings it up to date.")
    return path


def project_path(root: str, wanted: InProject, written: str) -> str:
    """Returns a path from the working folder, or unchanged if it starts at the home folder."""
    return written if written.partition("/")[0] == "~" else os.path.join(project_folder(root, wanted), written)


def project_variables(root: str, wanted: InProject) -> dict[str, str] | None:
    """Returns the variables of the folder's environment, else of the last one used.

    Returns None if there is none, as with an image.
    """
    envs = os.path.join(_slot(root, wanted), "envs")
    env = _last_used(envs, wanted["environment"], "podplay.json") or _last_used(envs, "*", "podplay.json")
    tools = _last_used(os.path.join(root, "uv"), "*", "uv")
    return activated(env, os.environ, tools) if env else None
