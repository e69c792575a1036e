"""The first question of a launch: claim the worker, and say what it has and lacks."""

from __future__ import annotations

import os
import socket
import time

from . import claims, runs, shell, tree, uv, venv
from .agent import Agent, hello
from .protocol.wire import Json
from .system import files
from .system.files import Refusal


def claim_folder(agent: Agent) -> str:
    return str(agent.config["claim_dir"] or agent.path("claims"))


def address(agent: Agent) -> str:
    """Where the other workers reach this one: as configured, else the address at which SSH arrived."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    return str(agent.config["address"] or (connection[2] if connection else socket.gethostname()))


def claimed(agent: Agent) -> list[Json]:
    return claims.live(claim_folder(agent))


def _take(agent: Agent, claim: Json, patience: float) -> list[Json]:
    """Returns the claims in the way, if any."""
    info = {**claim, "user": hello(agent), "root": agent.root, "since": time.time()}
    deadline = time.monotonic() + patience
    while isinstance(outcome := claims.take(claim_folder(agent), info), list):
        if time.monotonic() > deadline:
            return outcome
        time.sleep(0.05)
    agent.claim = outcome
    return []


def reserve(agent: Agent, claim: Json, patience: float) -> list[Json]:
    """Keeps runs off a worker that is about to be deleted. Returns those that are on it."""
    try:
        return [] if agent.claim else _take(agent, claim, patience)
    except OSError:  # a full disk must not keep a pod alive, and lets no run start either
        return claimed(agent)


def hardware(agent: Agent, platform: str) -> Json:
    """What a split has to know: the number of GPUs, or how the host's own chips lie."""
    if platform == "gpu":
        return {"gpus": sum(line.startswith("GPU ") for line in shell.run(["nvidia-smi", "-L"]).splitlines())}
    from .system import metadata

    return {"bounds": metadata.tpu_env().get("CHIPS_PER_HOST_BOUNDS")}


def ask(agent: Agent, claim: Json, take: bool, patience: float, wanted: Json, first: bool = False) -> Json:
    """The `first` worker is asked before the others, and leaves a mark that they must not see."""
    if take and agent.claim is None:
        mark = agent.path("launch.json")
        if not first and files.read_json(mark) == claim:
            raise Refusal(
                "Its podplay_root is the first worker's too, as on a shared home folder. Give each worker its own, "
                "such as /var/tmp/podplay or '~/.podplay/{{ inventory_hostname }}'."
            )
        if busy := _take(agent, claim, patience):
            return {"busy": busy}
        if first:
            files.write_json(mark, claim)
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
