"""Lays a job's tasks out on a pod, asking its workers only what a split or PyTorch has to know."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ....module_utils.diagnosis import text
from ....module_utils.protocol import calls
from ....module_utils.protocol.answers import Hardware
from ....module_utils.protocol.job import Job
from ....module_utils.protocol.requests import Task
from ...model import placement
from ...model.errors import Exit, PodplayError
from ...model.pod import Pod
from ...model.settings import Settings
from ...transport.fleet import Fleet


def tasks(
    job: Job, pod: Pod, settings: Settings, connect: Callable[[], Fleet], addresses: Mapping[int, str] | None = None
) -> list[Task]:
    """Returns the job's tasks. `addresses` are those that the workers have given, which may be better than the inventory's."""
    pod.require_whole()
    if settings.coordinator >= pod.size:
        raise PodplayError(f"podplay_coordinator names a worker that the pod lacks: it has {pod.size}.")
    if settings.coordinator and placement.uses_torch(job):
        raise PodplayError("PyTorch's rank 0 is always on worker 0. Unset podplay_coordinator.")
    counts_devices = placement.uses_torch(job) or placement.Split(**job["split"]) != placement.Split()
    known = addresses if addresses and not pod.practice else {}
    hosts = placement.Hosts(
        pod.platform,
        [known.get(worker.number, worker.address) for worker in pod.workers],
        # A type that is newer than our table still runs, as long as its chips are not split.
        pod.shape() if pod.platform == "cpu" or counts_devices else None,
        pod.slices,
        settings.gpus,
    )

    def hardware() -> dict[int, Hardware]:
        return connect().call(calls.HARDWARE, {"platform": pod.platform}).all()

    return placement.for_workers(job, _measured(hosts, bool(pod.cloud), hardware) if counts_devices else hosts)


def _measured(hosts: placement.Hosts, in_cloud: bool, hardware: Callable[[], dict[int, Hardware]]) -> placement.Hosts:
    if hosts.platform == "gpu" and hosts.gpus is None:
        counts = {number: found["gpus"] for number, found in hardware().items()}
        if len(set(counts.values())) > 1:
            listing = text.fold({number: str(count) for number, count in counts.items()})
            raise PodplayError(
                f"The workers have different numbers of GPUs. Set podplay_gpus.\n{listing}", Exit.NOT_STARTED
            )
        return hosts._replace(gpus=counts[0])
    # Published sources disagree on how the chips of an 8-chip v5e lie, so such a host is asked.
    asks = hosts.platform == "tpu" and in_cloud and hosts.shape and hosts.shape.chips_per_worker == 8
    if asks and (bounds := hardware()[0]["bounds"]):
        x, y, z = map(int, bounds.split(","))
        return hosts._replace(worker_bounds=(x, y, z))
    return hosts
