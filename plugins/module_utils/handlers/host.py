"""Examines and prepares the machine itself, for `doctor`, `free`, `logs --daemon`, a split of its chips and the role `host`."""

from __future__ import annotations

import glob
import os
import platform
import re
import shutil
import socket
import sys
import time
from typing import TYPE_CHECKING

from ..supervisor import stopping
from ..system import chips, daemon_log, files, metadata, network, os_settings, pools, subprocesses, systemd
from ..workspace import environment

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from ..protocol.inspection import CloselyExamined, Metadata, SystemInfo
    from .context import Context, Emit


# Describes this machine for a bug report. A value is included only if it is known not to be private.

_PROGRAMS = ("apt-get", "bash", "docker", "gcloud", "gcsfuse", "git", "loginctl", "mount.nfs", "podman", "sudo")
_ATTRIBUTES = (
    *("accelerator-type", "agent-worker-number", "created-by", "enable-guest-attributes", "enable-oslogin"),
    *("instance-id", "ssh-keys", "startup-script", "tpu-env", "worker-network-endpoints"),
)
_PLAIN = re.compile(r"ACCELERATOR_TYPE|TOPOLOGY|TYPE|WORKER_ID|WRAP|\w+_BOUNDS|MEGASCALE_(NUM_SLICES|SLICE_ID)")


def _form(text: str) -> str:
    return re.sub(r"[^\s.,:/]+", lambda word: "N" if word[0].isdigit() else "x", text)


def _metadata(address: str) -> Metadata | None:
    if (names := metadata.get("instance/attributes/")) is None:
        return None
    listed = metadata.get("instance/attributes/worker-network-endpoints")
    endpoints = listed.split(",") if listed else []
    return {
        "attributes": [name for name in _ATTRIBUTES if name in names.split()],
        "accelerator_type": metadata.get("instance/attributes/accelerator-type"),
        "worker_number": metadata.get("instance/attributes/agent-worker-number"),
        "endpoints": len(endpoints),
        "endpoint_form": _form(endpoints[0]) if endpoints else "",
        "own_endpoint": next((at for at, each in enumerate(endpoints) if address in each.split(":")), None),
        "tpu_env": {key: value if _PLAIN.fullmatch(key) else _form(value) for key, value in metadata.tpu_env().items()},
    }


def _pci_devices() -> list[str]:
    def read(folder: str, name: str) -> str:
        return files.read_text(f"{folder}/{name}").strip()

    googles = [folder for folder in glob.glob("/sys/bus/pci/devices/*") if read(folder, "vendor") == "0x1ae0"]
    return sorted(f"{read(folder, 'device')}:{read(folder, 'subsystem_device')}" for folder in googles)


def _system_info(address: str) -> SystemInfo:
    system = re.search(r'(?m)^PRETTY_NAME="?([^"\n]*)', files.read_text("/etc/os-release"))
    path = os.environ.get("PATH", "") + ":/usr/sbin:/sbin:/snap/bin"
    return {
        "system": system[1] if system else "",
        "kernel": platform.release(),
        "machine": platform.machine(),
        "libc": " ".join(platform.libc_ver()),
        "systemd": systemd.is_running(),
        "huge_pages": files.read_text("/sys/kernel/mm/transparent_hugepage/enabled").strip(),
        "programs": [name for name in _PROGRAMS if shutil.which(name, path=path)],
        "device_files": sorted(glob.glob("/dev/accel*") + glob.glob("/dev/vfio/*")),
        "pci_devices": _pci_devices(),
        "metadata": _metadata(address),
    }


def clock(context: Context, request: requests.Nothing, emit: Emit[answers.Clock]) -> None:
    emit({"time": time.time()}, b"")


def examine(context: Context, request: requests.Examine) -> answers.Examined:
    """Describes this worker, and opens a port so that the others can try to reach it."""
    address = network.address(context.config["address"])
    context.listener = network.listening(address, network.ports_from(request["port"]))
    slots = glob.glob(os.path.join(glob.escape(context.root), "projects/*/slot-*"))
    latest = max(slots, key=os.path.getmtime, default=None)
    envs = glob.glob(os.path.join(glob.escape(latest), "envs/*")) if latest else []
    found: answers.Examined = {
        "python": ".".join(map(str, sys.version_info[:3])),
        "git": bool(shutil.which("git")),
        "free": files.free_megabytes(context.root),
        "devices": len(chips.devices(context.config["devices"])),
        "chips": chips.look(context.config, context.claim_folder, None),
        "endpoint": (address, context.listener.getsockname()[1]),
        "commit": files.read_text(f"{latest}/tree/.git/HEAD").strip()[:12] if latest else "",
        "packages": environment.installed(max(envs, key=os.path.getmtime)) if envs else [],
    }
    if not request.get("closely"):
        return found
    closely: CloselyExamined = {**found, "system_info": _system_info(address)}
    return closely


def reach(context: Context, request: requests.Reach) -> list[int]:
    """Returns the workers that cannot be reached from here."""
    endpoints = request["endpoints"]

    def fails(number: str) -> bool:
        address, port = endpoints[number]
        try:
            socket.create_connection((address, port), 4).close()
        except OSError:
            return True
        return False

    return [int(number) for number, failed in pools.each(fails, endpoints, 32).items() if failed]


def hardware(context: Context, request: requests.Hardware) -> answers.Hardware:
    if request["platform"] == "gpu":
        listed = subprocesses.run(["nvidia-smi", "-L"]).splitlines()
        return {"gpus": sum(line.startswith("GPU ") for line in listed), "bounds": None, "number": None}
    return {"gpus": None, "bounds": metadata.tpu_env().get("CHIPS_PER_HOST_BOUNDS"), "number": metadata.worker_number()}


def look_at_chips(context: Context, request: requests.LookAtChips) -> answers.Chips:
    return chips.look(context.config, context.claim_folder, request["chips"])


def free_chips(context: Context, request: requests.FreeChips) -> answers.Freed:
    """Ends the given holders and the owner's leftovers, removes a lock that nobody holds, and looks again."""
    swept = stopping.sweep(context.root, request["owner"])
    chips.end(request["targets"])
    after, lock = look_at_chips(context, request), context.config["lock_file"]
    removed = lock is not None and after["lock"] in ("stale", "foreign") and chips.remove_lock(lock)
    return {**after, "lock": "absent" if removed else after["lock"], "lock_removed": removed, "swept": swept}


# Gives the operating system what long jobs need. It is asked of an agent that runs as root.


def prepare_host(context: Context, request: requests.PrepareHost) -> list[str]:
    changes = os_settings.Changes(request["check_mode"])
    os_settings.converge(changes, request)
    return changes.made


def read_daemon_log(context: Context, request: requests.Nothing) -> str:
    return daemon_log.read(context.root)
