"""What `doctor` asks of a worker."""

from __future__ import annotations

import glob
import os
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from . import chips, gate, survey, venv
from .agent import Agent
from .protocol.wire import Json
from .system import files


def clock(agent: Agent) -> None:
    agent.emit({"time": time.time()})


def examine(agent: Agent, port: int) -> Json:
    """Also listens, so that the others can try to reach this worker."""
    agent.listener = gate.bound(survey.address(agent), port)
    agent.listener.listen(1024)
    slots = glob.glob(os.path.join(glob.escape(agent.root), "projects/*/slot-*"))
    latest = max(slots, key=os.path.getmtime, default=None)
    envs = glob.glob(os.path.join(glob.escape(latest), "envs/*")) if latest else []
    return {
        "python": ".".join(map(str, sys.version_info[:3])),
        "git": bool(shutil.which("git")),
        "free": gate.free_megabytes(agent.root),
        "devices": len(chips.devices(agent)),
        "chips": chips.look(agent, None),
        "endpoint": [survey.address(agent), agent.listener.getsockname()[1]],
        "commit": files.read_text(f"{latest}/tree/.git/HEAD").strip()[:12] if latest else "",
        "packages": venv.installed(max(envs, key=os.path.getmtime)) if envs else [],
    }


def reach(agent: Agent, endpoints: dict[str, list[object]]) -> list[int]:
    """The workers that cannot be reached from here."""

    def fails(number: str) -> bool:
        try:
            socket.create_connection(tuple(endpoints[number]), 4).close()  # type: ignore[arg-type]
        except OSError:
            return True
        return False

    with ThreadPoolExecutor(32) as pool:
        return [int(number) for number, failed in zip(endpoints, pool.map(fails, endpoints)) if failed]
