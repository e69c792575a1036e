"""Works out how a task is started: its command, folder and variables, in its environment or in a container."""

from __future__ import annotations

import json
import os
import signal
from typing import TYPE_CHECKING, NamedTuple

from ..protocol import placeholders
from ..protocol.states import USUAL_DEBUG_TIMEOUT
from ..system import procs
from ..workspace import environment, flight_recorder, reports

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.messages import BootConfig
    from ..protocol.requests import Task
    from ..workspace.attempts import Attempt
    from ..workspace.checkout import Slot
    from .supervisor_config import Invocation

BOOT = os.path.join(os.path.dirname(os.path.dirname(__file__)), "job_hooks")
_STACK_SIGNAL = int(signal.SIGRTMIN) + 9 if procs.LINUX else int(signal.SIGUSR2)
# An image for a shell line need not have a Python.
_LINE_STARTER = 'command -v python3 >/dev/null && exec python3 -I -B "$0" sh "$@"; exec sh "$@"'


class Folders(NamedTuple):
    slot: Slot
    tree: str  # the checkout, or a trial's own view of it
    checkpoints: str | None


def variables(folders: Folders, task: Task, attempt: Attempt) -> dict[str, str]:
    """Returns a task's variables, without its secrets. A PODPLAY_CHECKPOINTS that the user has set stands."""
    shared = {"PODPLAY_CHECKPOINTS": folders.checkpoints} if folders.checkpoints else {}
    return {**shared, **task["env"], "PODPLAY_OUTPUT": attempt.output}


def _plain(folders: Folders, job: Job, task: Task, attempt: Attempt, secrets: dict[str, str]) -> Invocation:
    """Returns an invocation with only the entry's own arguments and the job's own variables."""
    line = reports.shell_line(job)
    boot: BootConfig = {
        **task["boot"],
        "task": task["task"],
        "control": attempt.control,
        "stack_signal": _STACK_SIGNAL,
        "line": line,
        "flight": flight_recorder.path(attempt, task["task"]),
        "step_program": job.get("step_program"),
        "debug_timeout": job["limits"].get("debug_timeout", USUAL_DEBUG_TIMEOUT),
    }
    argv, env = placeholders.filled(
        job, {**variables(folders, task, attempt), **secrets, "PODPLAY_OUTPUT": attempt.output}
    )
    if job["entry"]["kind"] == "builtin":
        argv = [os.path.join(BOOT, f"_podplay_{job['entry']['name']}.py"), *argv]
    return {
        "argv": argv,
        "cwd": os.path.normpath(os.path.join(folders.tree, job["entry"]["folder"])),
        "env": {**env, "_PODPLAY_BOOT": json.dumps(boot)},
        "line": line,
        "container": None,
        "stack_signal": _STACK_SIGNAL,
    }


def in_environment(folders: Folders, job: Job, task: Task, attempt: Attempt, secrets: dict[str, str]) -> Invocation:
    plain = _plain(folders, job, task, attempt, secrets)
    env = folders.slot.environment(job["packages"])
    environ = {key: value for key, value in os.environ.items() if not key.startswith(("SSH_", *task["unset"]))}
    environ.update(plain["env"], PWD=plain["cwd"])
    tools = os.path.dirname(environment.uv_path(folders.slot.root, job["uv"]))
    environ = environment.activated(env, environ, tools, job.get("framework"))
    environ["PYTHONPATH"] = os.pathsep.join(filter(None, [BOOT, environ.get("PYTHONPATH")]))
    if plain["line"]:
        from ..job_hooks import _podplay_shell

        _podplay_shell.plant(environment.site_folders(env))
        environ[_podplay_shell.HOOKS] = BOOT
        return {**plain, "argv": _podplay_shell.shell_argv("bash", plain["argv"], plain["line"]), "env": environ}
    return {**plain, "argv": [os.path.join(env, "bin", "python"), *plain["argv"]], "env": environ}


def in_container(
    folders: Folders,
    job: Job,
    task: Task,
    attempt: Attempt,
    secrets: dict[str, str],
    engine: list[str],
    driver_logs: str | None,
) -> Invocation:
    """Returns the invocation of a task in a container. Paths are the same inside as outside."""
    from ..job_hooks._podplay_cache import FOLDER as CACHE
    from ..job_hooks._podplay_shell import HOOKS
    from ..system import mounts

    plain, image, entry = _plain(folders, job, task, attempt, secrets), job["image"], job["entry"]
    assert image
    name, cwd, env = f"podplay-{job['run']}-{job['attempt']}-{task['task']}", plain["cwd"], plain["env"]
    argv = [*engine, "run", "--rm", "--init", f"--name={name}", "--network=host", "--ipc=host", f"--workdir={cwd}"]
    if job["platform"] == "tpu":
        argv += ["--privileged", "--ulimit=memlock=-1:-1"]
    elif job["platform"] == "gpu":
        argv.append("--gpus=all" if "docker" in map(os.path.basename, engine) else "--device=nvidia.com/gpu=all")
    optional = [path for path in (driver_logs, folders.checkpoints) if path and os.path.isdir(path)]
    volumes = [folders.slot.checkout, folders.tree, BOOT, attempt.folder, *optional, *mounts.shared_paths()]
    argv += [f"--volume={path}:{path}" for path in dict.fromkeys(volumes)]
    if job.get("compile_cache"):
        cache = os.path.join(folders.slot.root, CACHE)
        os.makedirs(cache, 0o700, exist_ok=True)  # by us, so that `prune` can delete what root writes there
        argv.append(f"--volume={cache}:{cache}")
    env["PYTHONPATH"] = ":".join(filter(None, [BOOT, env.get("PYTHONPATH", image["pythonpath"])]))
    command = ["python3", *plain["argv"]]
    if entry["kind"] == "command":
        env[HOOKS] = BOOT
        command = ["sh", "-c", _LINE_STARTER, os.path.join(BOOT, "_podplay_container.py"), *plain["argv"][1:]]
    argv += [f"--env={key}" if key in job["secrets"] else f"--env={key}={value}" for key, value in env.items()]
    return {
        **plain,
        "argv": [*argv, *image["args"], f"--entrypoint={command[0]}", image["id"], *command[1:]],
        "env": {**os.environ, **{key: env[key] for key in job["secrets"]}, "PODPLAY_OUTPUT": attempt.output},
        "container": (engine, name),
    }
