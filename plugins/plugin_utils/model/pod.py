"""A pod and its workers, as a play describes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from ...module_utils.diagnosis import text
from ...module_utils.protocol.job import CloudRef
from ...module_utils.protocol.policy import Login
from ...module_utils.protocol.requests import AgentConfig
from . import accelerators
from .cloud import CloudLink, node_ids
from .errors import PodplayError
from .values import parse_ranges

MOST_WORKERS = 1024
PRACTICE_POD = "practice"


class Become(NamedTuple):
    """Ansible's `become`, as a command that prints `success` and then starts the agent."""

    command: str
    success: str
    password: str | None


RunCommand = Callable[[list[str], bytes | None], bytes]  # from a command and its input to its output


class Plugin(Protocol):
    """A connection that is neither ssh nor local."""

    def connected(self) -> AbstractContextManager[RunCommand]: ...


class Worker(NamedTuple):
    number: int
    name: str
    ssh: list[str] | None  # None: it has a plugin, or is this machine
    password: str | None
    python: list[str]
    environment: dict[str, str] | None  # of a worker on this machine
    config: AgentConfig
    address: str  # as far as the inventory knows it
    user: str | None = None
    become: Become | None = None
    plugin: Plugin | None = None

    @property
    def remote(self) -> bool:
        return bool(self.ssh or self.plugin)


class Pod(NamedTuple):
    name: str
    workers: list[Worker]  # those that take part
    size: int
    platform: str
    practice: bool
    accelerator_type: str | None
    topology: str | None
    slices: int
    cloud: CloudLink | None

    def shape(self) -> accelerators.Shape | None:
        """Returns None if the pod has no type, or if the cloud gives it one that is newer than our table."""
        if not self.cloud:
            return accelerators.parse(self.accelerator_type, self.topology) if self.accelerator_type else None
        shape = accelerators.known(self.accelerator_type, self.topology)
        return shape.on(self.size // self.slices) if shape else None

    def tpus_per_worker(self) -> int | None:
        try:
            shape = self.shape() if self.platform == "tpu" else None
        except PodplayError:  # a type that is newer than our table
            return None
        return shape.chips_per_worker if shape else None

    def cloud_ref(self) -> CloudRef | None:
        if not self.cloud or self.cloud["from_metadata"]:
            return None
        pod = self.cloud["pod"]
        nodes = node_ids(pod)
        return {"project": pod["project"], "zone": pod["zone"], "nodes": nodes, "options": self.cloud["options"]}

    def select(self, choice: str) -> list[Worker]:
        numbers = set(parse_ranges(choice, self.size))
        chosen = [worker for worker in self.workers if worker.number in numbers]
        if not chosen:
            raise NoneChosen(f"--limit leaves out {text.workers(numbers)}. Drop either --limit or --worker.")
        return chosen

    def seen_by(self, logins: Mapping[int, Login]) -> Pod:
        """Returns the pod with agents that run as another Unix user, through sudo. They get none of the play's variables."""

        def switched(worker: Worker) -> Worker:
            login = logins.get(worker.number) or logins[min(logins)]
            user = f"#{login['user']}" if login["user"].isdigit() else login["user"]
            python = ["sudo", "-n", "-H", "-u", user, "--", "sh", "-c", 'cd / && exec "$@"', "-", *worker.python]
            config: AgentConfig = {**worker.config, "root": login["root"], "environment": {}}
            return worker._replace(python=python, config=config, become=None)

        return self._replace(workers=list(map(switched, self.workers)))

    def require_whole(self) -> None:
        missing = set(range(self.size)) - {worker.number for worker in self.workers}
        if missing:
            raise PodplayError(
                f"The play has only part of the pod {self.name}: it lacks {text.workers(missing)}. A run needs them "
                "all, so none may be left out by `hosts`, --limit, `serial` or `when`, or have failed."
            )
        if self.size > MOST_WORKERS:
            raise PodplayError(f"The pod {self.name} has {self.size} workers. The limit is {MOST_WORKERS}.")


class NoWorkers(PodplayError):
    """The inventory has no worker of the pod."""


class NoneChosen(PodplayError):
    """None of the workers that were asked for takes part."""
