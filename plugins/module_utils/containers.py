"""Runs a task in a Docker or Podman container. A container is known by its engine's command and its name."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
from typing import TYPE_CHECKING

from . import mounts, shell
from .boot._podplay_line import HOOKS
from .protocol.wire import Json
from .records import Attempt
from .system.files import Refusal

if TYPE_CHECKING:
    from .agent import Agent

# An image for a shell line need not have a Python.
_LINE_STARTER = 'command -v python3 >/dev/null && exec python3 -I -B "$0" sh "$@"; exec sh "$@"'


def _engine(agent: Agent) -> list[str]:
    if not agent.config["engine"]:
        # sudo -E hands the secrets on in the environment. Named one by one, sudo would log their values.
        choices = [["docker"], ["sudo", "-n", "-E", "docker"], ["podman"]]
        usable = (
            each for each in choices if shutil.which(each[-1]) and not shell.attempt([*each, "ps", "-q"]).returncode
        )
        agent.config["engine"] = next(usable, None)
    if not agent.config["engine"]:
        raise Refusal(
            "Neither Docker nor Podman works here. Install one, for instance with podplay_apt, or set podplay_engine."
        )
    return list(agent.config["engine"])


def _inspect(engine: list[str], ref: str) -> Json | None:
    result = shell.attempt([*engine, "image", "inspect", "--", ref])
    return None if result.returncode else dict(json.loads(result.stdout)[0])


def pull(agent: Agent, ref: str, wanted: str | None) -> Json:
    engine = _engine(agent)
    image = before = (_inspect(engine, wanted) if wanted else None) or _inspect(engine, ref)
    # A tag can move, so it is pulled again, unless the image was built on the worker and came from no registry.
    if image is None or not (
        wanted or "@sha256:" in ref or ref.startswith("localhost/") or not image.get("RepoDigests")
    ):
        image = _inspect(engine, shell.run([*engine, "pull", "-q", "--", ref]).split()[-1])
    if image is None:
        raise Refusal(f"The image {ref} is not there after its pull.")
    variables = dict(entry.partition("=")[::2] for entry in (image.get("Config") or {}).get("Env") or [])
    return {
        "id": image["Id"].rpartition(":")[2],
        "digest": next(iter(image.get("RepoDigests") or []), None),
        "pythonpath": variables.get("PYTHONPATH"),
        "new": before is None or before["Id"] != image["Id"],
    }


def order(
    agent: Agent, job: Json, task: Json, attempt: Attempt, folders: list[str], cwd: str, env: dict[str, str]
) -> Json:
    """Paths are the same inside as outside. `folders` are the checkout and then the bootstrap's."""
    engine, image, entry = _engine(agent), job["image"], job["entry"]
    name = f"podplay-{job['run']}-{job['attempt']}-{task['task']}"
    argv = [*engine, "run", "--rm", "--init", f"--name={name}", "--network=host", "--ipc=host", f"--workdir={cwd}"]
    if job["platform"] == "tpu":
        argv += ["--privileged", "--ulimit=memlock=-1:-1"]
    elif job["platform"] == "gpu":
        argv.append("--gpus=all" if "docker" in map(os.path.basename, engine) else "--device=nvidia.com/gpu=all")
    logs = [path for path in [agent.config["driver_logs"]] if path and os.path.isdir(path)]
    argv += [f"--volume={path}:{path}" for path in [*folders, attempt.folder, *logs, *mounts.shared_paths()]]
    env = {**env, "PYTHONPATH": ":".join(filter(None, [folders[-1], env.get("PYTHONPATH", image["pythonpath"])]))}
    command = ["python3", *entry["argv"]]
    if entry["kind"] == "command":
        env[HOOKS] = folders[-1]
        command = ["sh", "-c", _LINE_STARTER, os.path.join(folders[-1], "_podplay_container.py"), *entry["argv"][1:]]
    argv += [f"--env={key}" if key in job["secrets"] else f"--env={key}={value}" for key, value in env.items()]
    return {
        "argv": [*argv, *image["args"], f"--entrypoint={command[0]}", image["id"], *command[1:]],
        "env": {**os.environ, **{key: env[key] for key in job["secrets"]}, "PODPLAY_OUTPUT": attempt.output},
        "container": [engine, name],
    }


def _quietly(argv: list[str]) -> None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)


def send(container: tuple[list[str], str], number: int) -> None:
    _quietly([*container[0], "kill", f"--signal={int(number)}", container[1]])


def remove(containers: list[tuple[list[str], str]]) -> None:
    for container in containers:
        send(container, 9)
        _quietly([*container[0], "rm", "--force", container[1]])
