"""The practice pod as a Provider: one pod that is always there, whose workers are processes on this machine."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils.protocol.job import Job
from ..model import accelerators
from ..model.cloud import CloudLink, Learned, PodInfo, PodPlace, PodRequest, is_same
from ..model.errors import Exit, PodplayError
from .seam import Changed, Created, Listing

NAME = "practice"


class Practice:
    """It is in no project and no zone, so it is found in any."""

    def __init__(self, accelerator_type: str | None) -> None:
        shape = accelerators.parse(accelerator_type or "v4-32")
        self._pod: PodInfo = {
            "name": NAME,
            "project": "",
            "zone": "",
            "queued_resource": None,
            "state": "READY",
            "health": None,
            "accelerator_type": shape.name,
            "topology": None,
            "slices": 1,
            "tier": "on-demand",
            "labels": {},
            "owner": None,
            "created": None,
            "nodes": [
                {
                    "name": NAME,
                    "id": shape.name,
                    "workers": [{"internal": "127.0.0.1", "external": None}] * shape.workers,
                }
            ],
        }

    def _named(self, name: str) -> PodInfo:
        if name != NAME:
            raise PodplayError(f"This machine has only the pod {NAME}. {name} needs a cloud.", Exit.NOT_STARTED)
        return self._pod

    def pods(self, projects: list[str], zones: list[str], waiting: bool) -> Listing:
        return Listing([self._pod], [])

    def look(self, pod: PodPlace) -> PodInfo | None:
        return self._pod if pod["name"] == NAME else None

    def create(
        self, project: str, zones: list[str], name: str, request: PodRequest, limit: float | None, pretend: bool
    ) -> Created:
        pod, kind = self._named(name), request["accelerator_type"]
        asked = {**request, "accelerator_type": kind and accelerators.parse(kind).name}
        if differing := [key for key, value in asked.items() if value and value != pod.get(key)]:
            raise PodplayError(
                f"The pod {NAME} differs from the request: {', '.join(differing)}. It has only a shape, "
                "which is the inventory's accelerator_type.",
                Exit.NOT_STARTED,
            )
        return Created(False, pod, pod)

    def restore(self, pod: PodPlace, limit: float | None, begun: bool, beginning: Callable[[], None]) -> PodInfo:
        return self._named(pod["name"])

    def delete(self, pod: PodInfo, limit: float | None = None, pretend: bool = False) -> None:
        if not is_same(pod, self._named(pod["name"])):
            raise Changed(f"The pod {NAME} has another shape now, so it was left.", Exit.NOT_STARTED)
        raise PodplayError(f"The pod {NAME} is this machine, and costs nothing. `podplay prune` frees its disk.")

    # Its workers are not reached by SSH, and nothing takes them away.

    def published(self, pod: PodInfo, attribute: str) -> list[str | None]:
        return [None for node in pod["nodes"] for _ in node["workers"]]

    def pin(self, pod: PodInfo, iap: bool) -> Learned:
        return {}

    def introduce(self, link: CloudLink, may_change: bool) -> bool:
        return False

    def admit(self, link: CloudLink, user: str | None) -> None:
        return None

    def fate(self, job: Job, until: float | None = None) -> str | None:
        return None
