"""The two steps of a start: every worker gets ready, and only then all go."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time

from . import guard, procs, shell_lines, tree, uv, venv
from .agent import Agent
from .protocol import withheld
from .protocol.states import FORMAT
from .protocol.wire import Json
from .records import Attempt
from .system import files
from .system.files import Refusal

BOOT = os.path.join(os.path.dirname(__file__), "boot")
_STACK_SIGNAL = int(signal.SIGRTMIN) + 9 if procs.LINUX else int(signal.SIGUSR2)


def _task_order(agent: Agent, job: Json, task: Json, attempt: Attempt, secrets: dict[str, str]) -> Json:
    top = tree.folder(agent, job["code"])
    entry = job["entry"]
    cwd = os.path.normpath(os.path.join(top, entry["folder"]))
    own = {**task["env"], **secrets, "PODPLAY_OUTPUT": attempt.output}
    boot = {**task["boot"], "task": task["task"], "control": attempt.control, "stack_signal": _STACK_SIGNAL}
    line = shell_lines.of(job)
    own["_PODPLAY_BOOT"] = json.dumps({**boot, "line": line})
    order = {"cwd": cwd, "shell": bool(line), "line": line, "stack_signal": _STACK_SIGNAL}
    if job["image"]:
        from . import containers

        return {**order, **containers.order(agent, job, task, attempt, [top, BOOT], cwd, own)}
    env = venv.folder(agent, job["code"], job["packages"])
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("SSH_", *task["unset"]))}
    variables.update(own, VIRTUAL_ENV=env, UV_PROJECT_ENVIRONMENT=env, UV_NO_SYNC="1", PWD=cwd)
    tools = os.path.dirname(uv.binary(agent, **job["uv"]))
    variables["PATH"] = os.pathsep.join([os.path.join(env, "bin"), variables.get("PATH", os.defpath), tools])
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [BOOT, variables.get("PYTHONPATH")]))
    if line:
        from .boot import _podplay_line

        _podplay_line.plant(venv.site_folders(env))
        variables[_podplay_line.HOOKS] = BOOT
        return {**order, "argv": _podplay_line.shell_argv("bash", entry["argv"], line), "env": variables}
    python = [os.path.join(env, "bin", "python")]
    if entry["kind"] == "builtin":
        python.append(os.path.join(BOOT, f"_podplay_{entry['name']}.py"))
    return {**order, "argv": python + entry["argv"], "env": variables}


def prepare(agent: Agent, job: Json, worker: int, tasks: list[Json], channel: Json, secrets: Json) -> bool:
    """Leaves a supervisor waiting for `go`. Returns whether it reached worker 0's."""
    claim = agent.held_claim()
    attempt = Attempt(agent.root, job["run"], job["attempt"])
    os.makedirs(attempt.output)
    os.makedirs(os.path.dirname(attempt.unfinished), exist_ok=True)
    os.mkfifo(attempt.control, 0o600)
    control = os.open(attempt.control, os.O_RDWR)
    try:
        whole = withheld.revealed(job, secrets["texts"])
        orders = [_task_order(agent, whole, task, attempt, secrets["env"]) for task in tasks]
        record = {
            "format": FORMAT,
            "run": job["run"],
            "attempt": job["attempt"],
            "worker": worker,
            "state": "starting",
            "created": time.time(),
            "boot": procs.boot_id(),
            "stop": None,
            "tasks": [{"task": task["task"], "log": task["log"], "exit_code": None} for task in tasks],
            "containers": [order["container"] for order in orders if "container" in order],
        }
        files.write_json(attempt.unfinished, {})
        files.write_json(attempt.path("job.json"), job)
        files.write_json(attempt.path("record.json"), record)
        attempt.reserve_space()
        order = {
            **job["limits"],
            **channel,
            "worker_count": job["worker_count"],
            "tasks": orders,
            "secrets": dict(enumerate(secrets["masks"])),
        }
        agent.supervisor = guard.detach(order, attempt, record, [control, claim.fd], agent.listener)
    finally:
        os.close(control)
        os.close(claim.fd)
        if agent.listener:
            agent.listener.close()
        agent.claim = agent.listener = None
    return agent.supervisor.recv(1) == b"L"


def go(agent: Agent, run: str, attempt: int, linked: bool) -> None:
    if agent.supervisor is None:
        raise Refusal("The connection dropped during the start.")
    with agent.supervisor as supervisor, contextlib.suppress(OSError):
        agent.supervisor = None
        supervisor.send(b"L" if linked else b"B")
        if supervisor.recv(1) == b"S":
            return
    # A task that failed at once on a quicker worker is the run's failure, not the start's.
    stop = (Attempt(agent.root, run, attempt).record() or {}).get("stop") or {}
    if stop.get("kind") != "failure":
        raise Refusal("The supervisor was stopped before the job could start.")
