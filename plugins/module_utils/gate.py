"""The last look at a worker before a start."""

from __future__ import annotations

import errno
import os
import socket

from . import shell, survey, tree, venv
from .agent import Agent
from .protocol.wire import Json
from .system.files import Refusal


def bound(address: str, port: int) -> socket.socket:
    """A socket on this worker's address, or on all if that address belongs to a router in front of it."""
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((address, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            listener.close()
            raise Refusal(f"Port {port} is taken. `podplay exec -- ss -ltnp` shows by whom.") from None
        listener.bind(("", port))
    return listener


def free_megabytes(path: str) -> int:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize // 1_000_000


def _try_lingering(agent: Agent) -> None:
    """Without it, logging out removes a detached job's shared memory. Tried once: it needs no root, but may be refused."""
    if not os.path.exists(agent.path("lingering-tried")):
        shell.attempt(["loginctl", "--no-ask-password", "enable-linger"])
        open(agent.path("lingering-tried"), "w").close()


def check(
    agent: Agent, job: Json, ports: list[int], min_disk: int, linger: bool, hub: int | None, coordinator: int | None
) -> Json:
    """Refuses what this worker can judge alone, and reports the rest. Opens the ports that it is asked to."""
    agent.held_claim()
    if not tree.holds(agent, job["code"]):
        raise Refusal("The checkout changed during the launch. Run again.")
    if (room := free_megabytes(agent.root)) < min_disk:
        raise Refusal(
            f"Only {room} MB of disk are free. `podplay prune` makes room; podplay_min_disk ({min_disk}) is the limit."
        )
    if linger:
        _try_lingering(agent)
    answer: Json = {"installed": None, "chips": None}
    if not job["image"]:
        state = venv.state(agent, job["code"], job["packages"])
        if state["resolution"] != job["resolution"]:
            raise Refusal("The environment changed during the launch. Run again.")
        answer["installed"] = venv.installed(state["path"])
    if agent.config["devices"]:
        from . import chips

        answer["chips"] = chips.look(agent, job["split"]["chips"])
        if answer["chips"]["holders"]:
            return answer
    address = survey.address(agent)
    for port in ports:
        bound(address, port).close()
    if hub is not None:
        agent.listener = bound(address, hub)
        agent.listener.listen(1024)
        answer["hub"] = agent.listener.getsockname()[1]
    if coordinator is not None:
        with bound(address, coordinator) as probe:
            answer["coordinator"] = probe.getsockname()[1]
            answer["bind"] = probe.getsockname()[0]
    return answer
