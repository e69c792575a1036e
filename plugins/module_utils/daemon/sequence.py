"""The sequence that starts every attempt: a preflight, and then a start in two phases.

A controller takes the daemons through it over SSH while it has the pod's claims. For a run that has waited or is
restarted, the leader on worker 0 does so over the daemons' channel.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from ..diagnosis import start_checks

if TYPE_CHECKING:
    from ..protocol.answers import PreflightResult
    from ..protocol.job import Job
    from ..protocol.record import Stop
    from ..protocol.requests import Preflight, Task
    from ..protocol.submit import Go, LaunchOptions, Prepare

_RELEASE_LAG = 2.0  # a chip can stay busy for a moment after its holder has gone


class Halt(Exception):
    """The attempt cannot start. `stop` is the reason that its records get."""

    def __init__(self, why: str, worker: int | None = None, stop: Stop | None = None) -> None:
        super().__init__(why)
        self.stop: Stop = stop or {"kind": "refused", "worker": worker, "why": why[:3000]}


class Workers(Protocol):
    """The workers of an attempt. Each method asks them all at once, and raises unless all agree."""

    def preflight(self) -> Mapping[int, PreflightResult]: ...

    def prepare(self, request: Prepare) -> Mapping[int, bool]:
        """Has each start a supervisor that waits. Returns whether each has reached worker 0."""

    def go(self, request: Go) -> None: ...


def preflight_request(job: Job, worker: int, tasks: Sequence[Task], options: LaunchOptions) -> Preflight:
    return {
        "code": job["code"],
        "packages": None if job["image"] else job["packages"],
        "chips": job["split"]["chips"],
        "ports": [port for task in tasks for port in task["ports"]],
        "min_disk": options["min_disk"],
        "coordinator": options["coordinator_port"] if worker == options["coordinator"] else None,
    }


def preflight(workers: Workers, job: Job) -> Mapping[int, PreflightResult]:
    """Raises Halt unless all workers have the same packages and free chips."""
    deadline = time.monotonic() + _RELEASE_LAG
    while (busy := start_checks.held_chips(results := workers.preflight())) and time.monotonic() < deadline:
        time.sleep(0.5)
    if problem := busy or start_checks.odd_packages(results, job):
        raise Halt(problem)
    return results


def start(
    workers: Workers, job: Job, checked: Mapping[int, PreflightResult], needs_channel: bool, task: int | None = None
) -> list[int]:
    """Has every worker get ready, and only then all go. Returns the workers that cannot reach worker 0."""
    coordinator = next(filter(None, (each["coordinator"] for each in checked.values())), None)
    linked = workers.prepare({"run": job["run"], "task": task, "coordinator": coordinator})
    blocked = [number for number, is_linked in linked.items() if not is_linked]
    if blocked and needs_channel:
        raise Halt(f"{start_checks.blocked(blocked)}.", blocked[0])
    workers.go({"run": job["run"], "attempt": job["attempt"], "linked": not blocked})
    return blocked
