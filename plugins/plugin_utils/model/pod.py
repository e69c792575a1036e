"""Chooses one pod from the play's hosts, and describes its workers."""

from __future__ import annotations

import json
import os
import shlex
import sys
from typing import Any, NamedTuple, cast

from ...module_utils.protocol.wire import Json
from .. import home
from ..ansible_api import absence
from ..ansible_api.play import HostView, Play
from ..providers.google import access
from ..transport import ssh
from . import accelerators, text
from .cloud import CloudFacts
from .errors import Exit, PodplayError, suggestion

MOST_WORKERS = 1024
PLAIN = "tpu"  # the name of a pod of hosts that do not say which pod they are
_TPU_DEVICES = ["/dev/accel*", "/dev/vfio/[0-9]*"]

# A worker's login has none of the controller's variables. The practice pod keeps only those that find tools and packages.
_PRACTICE_KEEPS = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_",
    "TMPDIR",
    "TZ",
    "SSL_CERT_",
    "UV_",
    "PYENV_",
    "XDG_",
)


class Worker(NamedTuple):
    number: int
    name: str
    ssh: list[str] | None  # None: it is this machine
    password: str | None
    python: list[str]
    environment: dict[str, str] | None  # of a worker on this machine
    config: Json  # for its agent
    address: str  # as far as the inventory knows it
    user: str | None = None


class Pod(NamedTuple):
    name: str
    workers: list[Worker]  # those in the play
    size: int
    platform: str
    practice: bool
    accelerator_type: str | None
    topology: str | None
    slices: int
    cloud: Any

    def shape(self) -> accelerators.Shape | None:
        return accelerators.parse(self.accelerator_type, self.topology) if self.accelerator_type else None

    def select(self, choice: str) -> list[Worker]:
        numbers = set(text.parse_ranges(choice, self.size))
        chosen = [worker for worker in self.workers if worker.number in numbers]
        if not chosen:
            raise PodplayError(f"--limit leaves out {text.workers(numbers)}. Drop the one or the other.")
        return chosen

    def require_whole(self) -> None:
        missing = set(range(self.size)) - {worker.number for worker in self.workers}
        if missing:
            raise PodplayError(
                f"The play has only part of the pod {self.name}: it lacks {text.workers(missing)}. "
                "A run needs them all. Drop --limit and serial, or limit to a whole pod."
            )
        if self.size > MOST_WORKERS:
            raise PodplayError(f"The pod {self.name} has {self.size} workers. The limit is {MOST_WORKERS}.")


class NoWorkers(PodplayError):
    pass


def _pod_of(play: Play, host: str) -> str:
    return str(play.inventory_variables(host).get("tpu_pod") or play.view(host).get("tpu_pod") or PLAIN)


def find_hosts(play: Play, wanted: str | None) -> tuple[str, list[str]]:
    """The chosen pod's name and all its hosts."""
    play.require_workers()
    pods: dict[str, list[str]] = {}
    for host in play.members():
        pods.setdefault(_pod_of(play, host), []).append(host)
    chosen = play.chosen()
    in_play = [name for name, hosts in pods.items() if chosen.intersection(hosts)]
    if (facts := play.cloud) and (not pods or (wanted and wanted not in pods)):
        raise NoWorkers(*absence.absence(cast(CloudFacts, facts), wanted))
    if not pods:
        raise NoWorkers("The inventory has no workers: its group `tpu` is empty. Give one with -i, or use --local.")
    if wanted and wanted not in pods:
        raise NoWorkers(f"There is no pod {wanted}. There are: {', '.join(pods)}.{suggestion(wanted, pods)}")
    if not in_play or (wanted and wanted not in in_play):
        raise PodplayError(f"--limit leaves no worker of {wanted or 'any pod'}. Drop it, or limit to a whole pod.")
    if not wanted and len(in_play) > 1:
        raise PodplayError(f"There are several pods: {', '.join(in_play)}. Choose one with --pod or -e pod=NAME.")
    name = wanted or in_play[0]
    return name, pods[name]


def build(play: Play, name: str, hosts: list[str]) -> Pod:
    chosen = play.chosen()
    views = {index: play.view(host) for index, host in enumerate(hosts) if host in chosen}
    first = next(iter(views.values()))
    practice = bool(first.variables.get("__podplay_practice"))
    platform = "cpu" if practice else first.settings.platform
    accelerator_type = first.get("tpu_accelerator_type") or first.settings.accelerator_type
    cloud = _cloud(play, first)
    return Pod(
        name=name,
        workers=[_worker(play, view, index, platform, practice, cloud) for index, view in views.items()],
        size=max(len(hosts), int(first.get("tpu_worker_count") or 0)),
        platform=platform,
        practice=practice,
        accelerator_type=str(accelerator_type) if accelerator_type else None,
        topology=cloud["pod"]["topology"] if cloud else None,
        slices=len(cloud["pod"]["nodes"]) if cloud else 1,
        cloud=cloud,
    )


def _cloud(play: Play, first: HostView) -> Json | None:
    if "__podplay_pod" not in first.variables:
        return None
    cloud: Json = json.loads(first.variables["__podplay_pod"])
    pod = cloud["pod"]
    if pod["state"] != "READY":
        raise NoWorkers(f"The pod {pod['name']} is {pod['state']}, not READY. See `podplay up`.", Exit.NOT_STARTED)
    options = play.ssh_options(first)
    cloud["our_key"] = options.get("private_key_file") == str(access.key_file())
    cloud["our_user"] = cloud["user"] is not None and options.get("remote_user") == cloud["user"]
    cloud["learned"] = access.known(pod) or {}
    return cloud


def _through_cloud(cloud: Json, host: HostView, number: int, options: Json) -> list[str]:
    """Puts what has been learned of the pod in place of the inventory's guesses, never of the user's settings."""
    if options.get("ssh_common_args") == host.variables["__podplay_ssh_args"]:
        options["ssh_common_args"] = cloud["supplied_args"]
    if cloud["our_user"]:
        options["remote_user"] = cloud["learned"].get("user") or cloud["user"]
    if cloud["iap"]:
        options.setdefault("timeout", 60)  # each tunnel is a gcloud that has to start
    nodes = cloud["pod"]["nodes"]
    node, within = divmod(number, len(nodes[0]["workers"]))
    ours = access.ssh_options(cloud["pod"], nodes[node], within, cloud["learned"], cloud["iap"], strict=False)
    only_our_key = cloud["our_key"] and cloud["our_user"] and not cloud["from_metadata"]
    return ours + ssh.as_options(["IdentitiesOnly=yes"] * only_our_key)


def _agent_config(host: HostView, platform: str) -> Json:
    settings = host.settings
    devices = settings.devices if settings.devices is not None else _TPU_DEVICES if platform == "tpu" else []
    return {
        "root": settings.root,
        "address": settings.address or _text(host.get("tpu_internal_ip")),
        "claim_dir": settings.claim_dir or (None if platform == "cpu" else "/tmp/podplay-claims"),
        "home": "~",
        "engine": settings.engine,
        "devices": devices,
        "lock_file": settings.lock_file if devices else None,
        "driver_logs": settings.driver_logs if devices else None,
    }


def _text(value: Any) -> str | None:
    return str(value) if value else None


def _worker(play: Play, host: HostView, number: int, platform: str, practice: bool, cloud: Json | None) -> Worker:
    config = _agent_config(host, platform)
    if practice:
        root = str(home.folder("practice", str(host.get("tpu_pod"))) / f"w{number}")
        config.update(
            root=root, home=root, address="127.0.0.1", claim_dir=None, devices=[], lock_file=None, driver_logs=None
        )
        kept = {k: v for k, v in os.environ.items() if k.startswith(_PRACTICE_KEEPS) or k.lower().endswith("_proxy")}
        kept["PATH"] = os.pathsep.join([kept.get("PATH", os.defpath), os.path.dirname(sys.executable)])
        return Worker(number, host.name, None, None, [sys.executable], kept, config, host.name)
    interpreter = str(host.get("ansible_python_interpreter") or "auto")
    python = ["python3"] if interpreter.startswith("auto") else shlex.split(interpreter)
    connection = play.connection(host)
    if connection == "local":
        return Worker(number, host.name, None, None, python, None, config, config["address"] or host.name)
    if connection not in ("ssh", "smart"):
        raise PodplayError(f"{host.name} uses the connection {connection}. podplay reaches workers by ssh or local.")
    options = play.ssh_options(host)
    address = config["address"] or ssh.destination(host.name, options)
    argv = ssh.command(host.name, options, _through_cloud(cloud, host, number, options) if cloud else ())
    return Worker(
        number, host.name, argv, options.get("password"), python, None, config, address, options.get("remote_user")
    )
