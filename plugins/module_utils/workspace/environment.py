"""A project's one stable environment on a worker. One worker resolves; all install that resolution."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from ..system import files, programs
from ..system.files import Refusal
from . import uv_binary

if TYPE_CHECKING:
    from ..protocol.answers import EnvironmentState
    from ..protocol.job import Packages, Resolution, Resolved, UvTool
    from .slots import Slot

_MARKER = "podplay.json"


def site_folders(env: str) -> list[str]:
    return [f"{env}/lib/{python}/site-packages" for python in files.names_in(f"{env}/lib")]


def installed(env: str) -> list[str]:
    """Each distribution in an environment, as NAME-VERSION."""
    names = [name for site in site_folders(env) for name in files.names_in(site)]
    return [name[: -len(".dist-info")] for name in names if name.endswith(".dist-info")]


def state(slot: Slot, packages: Packages) -> EnvironmentState:
    """The id of the resolution that is installed for these inputs, if the environment is still as we left it."""
    env = slot.environment(packages)
    marker = files.read_json(os.path.join(env, _MARKER)) or {}
    sound = marker.get("installed") == installed(env) and os.path.exists(os.path.join(env, "bin", "python"))
    return {"path": env, "resolution": marker["id"] if sound and marker.get("inputs") == packages["inputs"] else None}


def recall(root: str, resolution: str) -> Resolution | None:
    return cast("Resolution | None", files.read_json(os.path.join(root, "resolutions", resolution + ".json")))


class _Uv:
    """uv, set to work on one project and environment."""

    def __init__(self, slot: Slot, packages: Packages, tool: UvTool, uv_env: dict[str, str], env: str) -> None:
        self.program = uv_binary.path(slot.root, tool)
        self.packages = packages
        self.env = env
        self.top = slot.checkout
        self.project = os.path.join(self.top, packages["folder"])
        self.variables = {**os.environ, **uv_env, "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
        self.variables.update(VIRTUAL_ENV=env, UV_PROJECT_ENVIRONMENT=env)

    def __call__(self, *args: str, data: str = "") -> str:
        try:
            return programs.run([self.program, *args], self.project, self.variables, data.encode())
        except Refusal as error:  # without this worker's own paths, equal complaints fold into one
            raise Refusal(str(error).replace(self.top, ".").replace(self.env, "the environment")) from None

    def create(self, python: str | None) -> str:
        """Makes the environment anew, and returns its Python's exact version as uv would be asked for it."""
        import shutil

        shutil.rmtree(self.env, ignore_errors=True)
        self("venv", "-q", "--no-project", *(["--python", python] if python else []), self.env)
        about = programs.run([os.path.join(self.env, "bin", "python"), "-VV"])
        return about.split()[1] + "t" * ("free-threading" in about)

    def selection(self) -> list[str]:
        extras = [f"--extra={name}" for name in self.packages["extras"]]
        return extras + [f"--group={name}" for name in self.packages["groups"]] + list(self.packages["uv_args"])

    def sync_lock(self, *more: str) -> None:
        omitted = [f"--no-install-package={name}" for name in self.packages["omit"]]
        self("sync", "--locked", f"--python={self.env}/bin/python", *omitted, *self.selection(), *more)


@contextlib.contextmanager
def _scratch_file(path: str, text: str) -> Iterator[str]:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        yield path
    finally:
        files.remove(path)


def resolve(slot: Slot, packages: Packages, tool: UvTool, uv_env: dict[str, str]) -> Resolved:
    """Settles the Python and the packages in a scratch environment, so that a failure leaves the real one alone."""
    import shutil

    scratch = slot.environment(packages) + ".resolving"
    run = _Uv(slot, packages, tool, uv_env, scratch)
    try:
        version = run.create(packages["python"])
        if packages["kind"] == "lock":
            run.sync_lock("--dry-run")
            return {"python": version, "pylock": None}
        with _scratch_file(os.path.join(scratch, "omit.txt"), "\n".join(packages["omit"])) as omit:
            sources = [*packages["sources"], f"--excludes={omit}", *run.selection()]
            options = ["-q", "--no-header", "--format=pylock.toml", f"--python={scratch}/bin/python"]
            return {"python": version, "pylock": run("pip", "compile", *options, "-", *sources, data=packages["lines"])}
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def install(slot: Slot, packages: Packages, tool: UvTool, uv_env: dict[str, str], resolution: Resolution) -> None:
    env = slot.environment(packages)
    run = _Uv(slot, packages, tool, uv_env, env)
    request = packages["python"] if "/" in (packages["python"] or "") else resolution["python"]
    version = run.create(request)
    if version != resolution["python"]:
        raise Refusal(f"{request} is Python {version} here and {resolution['python']} on another worker.")
    rebuilt = [f"--reinstall-package={name}" for name in packages["rebuild"]]
    if resolution["pylock"] is None:
        run.sync_lock(*rebuilt)
    elif "[[packages]]" in resolution["pylock"]:
        # Paths in the lock are relative to the project, so the file has to lie there.
        with _scratch_file(os.path.join(run.project, "pylock.podplay.toml"), resolution["pylock"]) as lock:
            run("pip", "install", "-q", f"--python={env}/bin/python", "-r", lock, *rebuilt, *packages["uv_args"])
    path = os.pathsep.join([os.path.join(env, "bin"), os.path.dirname(run.program), os.environ.get("PATH", os.defpath)])
    for command in packages["post_install"]:
        try:
            programs.run(["/bin/sh", "-c", f"exec 1>&2\n{command}"], run.project, {**run.variables, "PATH": path})
        except Refusal as error:
            raise Refusal(f"The post-install command `{command}` failed:\n{error}") from None
    os.makedirs(os.path.join(slot.root, "resolutions"), exist_ok=True)
    files.write_json(os.path.join(slot.root, "resolutions", resolution["id"] + ".json"), resolution)
    marker = {"inputs": packages["inputs"], "id": resolution["id"], "installed": installed(env)}
    files.write_json(os.path.join(env, _MARKER), marker)
