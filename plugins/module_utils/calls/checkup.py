"""What `doctor` asks of a worker."""

from __future__ import annotations

import glob
import os
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ..system import chips, files, network, particulars
from ..workspace import environment

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from ..protocol.particulars import CloselyExamined
    from .visit import Emit, Visit


def clock(visit: Visit, request: requests.Nothing, emit: Emit[answers.Clock]) -> None:
    emit({"time": time.time()}, b"")


def examine(visit: Visit, request: requests.Examine) -> answers.Examined:
    """Also listens, so that the others can try to reach this worker."""
    address = network.address(visit.config["address"])
    visit.listener = network.bound(address, request["port"])
    visit.listener.listen(1024)
    slots = glob.glob(os.path.join(glob.escape(visit.root), "projects/*/slot-*"))
    latest = max(slots, key=os.path.getmtime, default=None)
    envs = glob.glob(os.path.join(glob.escape(latest), "envs/*")) if latest else []
    found: answers.Examined = {
        "python": ".".join(map(str, sys.version_info[:3])),
        "git": bool(shutil.which("git")),
        "free": files.free_megabytes(visit.root),
        "devices": len(chips.devices(visit.config["devices"])),
        "chips": chips.look(visit.config, visit.claim_folder, None),
        "endpoint": (address, visit.listener.getsockname()[1]),
        "commit": files.read_text(f"{latest}/tree/.git/HEAD").strip()[:12] if latest else "",
        "packages": environment.installed(max(envs, key=os.path.getmtime)) if envs else [],
    }
    if not request.get("closely"):
        return found
    closely: CloselyExamined = {**found, "particulars": particulars.describe(address)}
    return closely


def reach(visit: Visit, request: requests.Reach) -> list[int]:
    """The workers that cannot be reached from here."""
    endpoints = request["endpoints"]

    def fails(number: str) -> bool:
        address, port = endpoints[number]
        try:
            socket.create_connection((address, port), 4).close()
        except OSError:
            return True
        return False

    with ThreadPoolExecutor(32) as pool:
        return [int(number) for number, failed in zip(endpoints, pool.map(fails, endpoints)) if failed]
