"""The first question of a launch: claim the worker, and say what it has and lacks."""

from __future__ import annotations

import os
import socket
import time

from . import claims, runs, shell, tree, uv, venv
from .agent import Agent, hello
from .wire import Json


def claim_folder(agent: Agent) -> str:
    return str(agent.config["claim_dir"] or agent.path("claims"))


def address(agent: Agent) -> str:
    """Where the other workers reach this one: as configured, else the address at which SSH arrived."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    return str(agent.config["address"] or (connection[2] if connection else socket.gethostname()))


def claimed(agent: Agent) -> list[Json]:
    return claims.live(claim_folder(agent))


def hardware(agent: Agent, platform: str) -> Json:
    """What a split has to know: the number of GPUs, or how the host's own chips lie."""
    if platform == "gpu":
        return {"gpus": sum(line.startswith("GPU ") for line in shell.run(["nvidia-smi", "-L"]).splitlines())}
    from . import metadata

    return {"bounds": metadata.tpu_env().get("CHIPS_PER_HOST_BOUNDS")}


def ask(agent: Agent, claim: Json, take: bool, patience: float, wanted: Json) -> Json:
    if take and agent.claim is None:
        info = {**claim, "user": hello(agent), "root": agent.root, "since": time.time()}
        deadline = time.monotonic() + patience
        while isinstance(outcome := claims.take(claim_folder(agent), info), list):
            if time.monotonic() > deadline:
                return {"busy": outcome}
            time.sleep(0.05)
        agent.claim = outcome
        runs.sweep(agent, claim["owner"])
    system = os.uname()
    answer: Json = {
        "address": address(agent),
        "system": f"{system.sysname}-{system.machine}",
        "uv": uv.present(agent, **wanted["uv"]),
    }
    if "code" in wanted:
        answer["tree"] = tree.state(agent, wanted["code"])
    if "packages" in wanted:
        answer["venv"] = venv.state(agent, wanted["code"], wanted["packages"])
    if agent.claim and "code" in wanted:  # `prune` and `doctor` go by these times
        for path in filter(
            os.path.isdir, (tree.slot_folder(agent, wanted["code"]), answer.get("venv", {}).get("path", ""))
        ):
            os.utime(path)
    return answer
