"""The Target of a task in a play, which describes a pod's workers from their hosts' variables."""

from __future__ import annotations

import functools
import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Container
from pathlib import Path

from ...module_utils.protocol.job import Job
from ...module_utils.protocol.requests import AgentConfig
from .. import home
from ..cloud.google import access
from ..model.cloud import CloudFacts, CloudLink, Learned, Location, PodPlace
from ..model.errors import PodplayError
from ..model.pod import Pod, Worker
from ..model.settings import Options, Settings
from ..model.target import CloudDefaults, JobSecrets
from ..transport import ssh
from . import host_map, inventory, logins, secret_values
from .play import HostView, Play

_TPU_DEVICES = ["/dev/accel*", "/dev/vfio/[0-9]*"]

# A worker's login has none of the controller's variables. The practice pod keeps only those that find tools and packages.
# Google's clients take their servers from the last two, so a job has to see them as it would in the user's shell.
_PRACTICE_KEEPS = (
    "PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|TMPDIR|TZ|TZDIR|(LC|SSL_CERT|UV|PYENV|XDG)_.*|(?i:.*_proxy)"
    "|STORAGE_EMULATOR_HOST|GCE_METADATA_HOST"
)


def _describe(play: Play, name: str, hosts: dict[int, str], taking_part: Container[str]) -> Pod:
    views = {number: play.view(host) for number, host in hosts.items() if host in taking_part}
    first = next(iter(views.values()))
    practice = bool(first.variables.get("__podplay_practice"))
    platform = "cpu" if practice else first.settings.platform
    accelerator_type = first.get("tpu_accelerator_type") or first.settings.accelerator_type
    cloud = logins.cloud_link(play, first)
    learned = (access.known(cloud["pod"]) or {}) if cloud else {}
    return Pod(
        name=name,
        workers=[
            _practice_worker(play, view, number) if practice else _worker(play, view, number, platform, cloud, learned)
            for number, view in views.items()
        ],
        size=max(max(hosts) + 1, int(first.get("tpu_worker_count") or 0)),
        platform=platform,
        practice=practice,
        accelerator_type=str(accelerator_type) if accelerator_type else None,
        topology=cloud["pod"]["topology"] if cloud else None,
        slices=len(cloud["pod"]["nodes"]) if cloud else 1,
        cloud=cloud,
    )


def _agent_config(play: Play, host: HostView, platform: str) -> AgentConfig:
    settings = host.settings
    devices = settings.devices if settings.devices is not None else _TPU_DEVICES if platform == "tpu" else []
    return {
        "root": settings.root,
        "address": settings.address or str(host.get("tpu_internal_ip") or "") or None,
        "claim_dir": settings.claim_dir or (None if platform == "cpu" else "/tmp/podplay-claims"),
        "home": "~",
        "engine": settings.engine,
        "devices": devices,
        "lock_file": settings.lock_file if devices else None,
        "driver_logs": settings.driver_logs if devices else None,
        "environment": play.keywords(host.name).environment,
    }


def _practice_worker(play: Play, host: HostView, number: int) -> Worker:
    root = str(home.folder("practice", str(host.get("tpu_pod"))) / f"w{number}")
    config: AgentConfig = {
        **_agent_config(play, host, "cpu"),
        "root": root,
        "home": root,
        "address": "127.0.0.1",
        "claim_dir": None,
        "devices": [],
        "lock_file": None,
        "driver_logs": None,
    }
    kept = {name: value for name, value in os.environ.items() if re.fullmatch(_PRACTICE_KEEPS, name)}
    kept["PATH"] = os.pathsep.join([kept.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    become = logins.become(play, host, None, [sys.executable])
    return Worker(number, host.name, None, None, [sys.executable], kept, config, host.name, become=become)


def _worker(
    play: Play, host: HostView, number: int, platform: str, cloud: CloudLink | None, learned: Learned
) -> Worker:
    config, connection = _agent_config(play, host, platform), logins.connection(host, play.keywords(host.name))
    interpreter = str(host.get("ansible_python_interpreter") or "auto")
    python = ["python3"] if interpreter.startswith("auto") else shlex.split(interpreter)
    if connection == "local":
        become = logins.become(play, host, None, python)
        return Worker(
            number, host.name, None, None, python, None, config, config["address"] or host.name, become=become
        )
    if connection not in ("ssh", "smart") or logins.needs_ssh_plugin(host):
        plugin = logins.connection_plugin(play, host, connection)
        address, user = config["address"] or plugin.login["remote_addr"], plugin.login.get("remote_user")
        become = logins.become(play, host, user, python)
        return Worker(number, host.name, None, None, python, None, config, address, user, become, plugin)
    options = logins.ssh_options(play, host)
    address = config["address"] or ssh.destination(host.name, options)
    ours = logins.cloud_ssh_options(cloud, learned, number, options) if cloud else ()
    argv, user = ssh.command(host.name, options, ours), options.get("remote_user")
    become = logins.become(play, host, user, python)
    return Worker(number, host.name, argv, options.get("password"), python, None, config, address, user, become)


class PlayTarget:
    """A Target for the hosts in `present`, which the task acts for. They also choose the pod if no name does.

    With `only_those`, no other worker takes part. Otherwise every worker that --limit allows does, even a failed one.
    """

    def __init__(
        self, play: Play, wanted: Location | str | None, present: Collection[str] | None, only_those: bool = False
    ) -> None:
        self._play, self._wanted, self._present, self._only_those = play, wanted, present, only_those
        self.described: Pod | None = None

    @property
    def name(self) -> str | None:
        return self._wanted.name if isinstance(self._wanted, Location) else self._wanted

    @property
    def own_pod(self) -> Location | None:
        in_batches = self._play.task.get_play().serial  # the first batch does not speak for the others
        return self._play.own_pods[0] if len(self._play.own_pods) == 1 and not in_batches else None

    @property
    def chosen_by_environment(self) -> CloudDefaults:
        return self._play.chosen_by_environment

    def _taking_part(self) -> Collection[str]:
        return self._present if self._present is not None and self._only_those else self._play.allowed()

    def hosts(self) -> tuple[str, dict[int, str]]:
        """Returns the pod's name, and its hosts by their numbers."""
        inventory.catch_up(self._play, self._wanted)
        present = self._play.allowed() if self._present is None else self._present
        pod, hosts = host_map.choose(self._play, self._wanted, present)
        return pod.name, host_map.numbered(self._play, pod, hosts)

    @functools.cached_property
    def _host(self) -> HostView:
        """The first worker that takes part, whose variables hold for the pod."""
        if self.described:
            return self._play.view(self.described.workers[0].name)
        try:
            hosts, taking_part = self.hosts()[1], self._taking_part()
            return self._play.view(next(host for host in hosts.values() if host in taking_part))
        except PodplayError:  # raised again when the pod itself is needed
            return self._play.stand_in(self.name)

    @property
    def settings(self) -> Settings:
        return self._host.settings

    @property
    def check_mode(self) -> bool:
        return self._play.keywords(self._host.name).check_mode or self.settings.dry_run

    @property
    def skipped(self) -> set[str]:
        tags = self._play.first.variables.get("ansible_skip_tags", [])
        return {tag.removeprefix("podplay_") for tag in tags if tag.startswith("podplay_")}

    @property
    def cloud(self) -> CloudFacts | None:
        return self._play.cloud

    @property
    def cluster(self) -> Options | None:
        return json.loads(json.dumps(self._play.first.variables.get("__podplay_kubernetes")))  # type: ignore[no-any-return]

    def pod(self) -> Pod:
        return self.described or self.describe_again()

    def pod_names(self) -> list[str]:
        return [pod.name for pod in host_map.pods(self._play)]

    def settings_of(self, worker: Worker) -> Settings:
        return self._play.view(worker.name).settings

    def describe_again(self) -> Pod:
        (name, hosts), taking_part = self.hosts(), self._taking_part()
        for host in filter(taking_part.__contains__, hosts.values()):
            logins.leave_to_the_site(self._play, self._play.view(host))
        self.described = _describe(self._play, name, hosts, taking_part)
        return self.described

    def other(self, pod: PodPlace | str, afresh: bool = False) -> PlayTarget:
        if afresh:
            self._play.refresh()
            inventory.catch_up.cache_clear()
        if afresh or not self._play.group:
            self._play.group = "tpu" if self._play.cloud else self._play.group  # the play may have none of its hosts
        return PlayTarget(self._play, pod if isinstance(pod, str) else Location.of(pod), None)

    def secrets(self, job: Job | None = None) -> JobSecrets:
        return secret_values.gather(self._host, job)

    def password_files(self) -> list[Path]:
        return secret_values.password_files()

    def variable_names(self) -> list[str]:
        return list(self._host.variables)
