"""What the provider and its adapters return and raise."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils.protocol.wire import Json
from ..model.cloud import PodInfo, api_of
from ..model.errors import Exit, PodplayError

JUST_NOW = 60.0  # for so many seconds after a run has ended, the state of its pod may be the reason


class CapacityError(PodplayError):
    """No capacity or quota. Another zone may have some."""


class Forbidden(PodplayError):
    """A permission is lacking, so the resource that was asked about may still exist."""


class PodChangedError(PodplayError):
    """The pod is no longer the one that was to be deleted."""


Differences = dict[str, tuple[object, object]]  # by option: what the pod has, and what was asked for


class DriftError(PodplayError):
    """A healthy pod differs from the request in what cannot be changed in place."""

    def __init__(self, name: str, differing: Differences) -> None:
        rows = "".join(f"\n  {key}: it has {has}, you asked for {wants}" for key, (has, wants) in differing.items())
        super().__init__(
            f"The pod {name} exists and differs from the request:{rows}\n"
            "It was left as it is. To replace it, run `podplay down` first.",
            Exit.NOT_STARTED,
        )
        self.differing = differing


class Listing(NamedTuple):
    pods: list[PodInfo]
    silent: list[str]  # zones that did not answer
    doubt: str | None = None  # why a named pod that is not listed may still exist

    def unanswered(self) -> PodplayError:
        zones = ", ".join(self.silent)
        return PodplayError(f"No answer came from {zones}, so the pods there are unknown. Try again.", Exit.UNREACHABLE)


class Created(NamedTuple):
    changed: bool
    before: PodInfo | None
    pod: PodInfo
    differing: Differences  # in which a dead pod's replacement is unlike it


class Found(NamedTuple):
    """A pod with the API's resources that make it up."""

    pod: PodInfo
    members: list[Json]  # its nodes or VMs, in the workers' order
    group: Json | None  # its queued resource or instance group
    model: Json  # a member, or else what the members are made from

    @property
    def is_left_over(self) -> bool:
        """Whether this is only the template, and perhaps the policy, of a slice."""
        return not (self.members or self.group)

    @property
    def is_refillable(self) -> bool:
        """Whether dead members can be replaced in place, as an instance group's can."""
        return bool(self.group) and api_of(self.pod) == "compute"
