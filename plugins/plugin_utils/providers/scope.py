"""Where in the cloud `up`, `down` and `ls` look, and for which pod."""

from __future__ import annotations

import glob
from typing import NamedTuple

from ..model import values
from ..model.cloud import CloudFacts
from ..model.errors import PodplayError
from ..model.target import Target, pod_if_there
from . import choice
from .seam import Listing, Provider


class Scope(NamedTuple):
    provider: Provider
    facts: CloudFacts
    projects: list[str]
    zones: list[str]

    def name(self, target: Target, may_guess: bool) -> str:
        listed = [name for name in self.facts["options"]["pods"] or [] if not glob.has_magic(name)]
        named = [target.name] if target.name else listed
        if len(named) == 1:
            return named[0]
        if not named and may_guess and (pod := pod_if_there(target)):
            return pod.name
        raise PodplayError("Say which pod, with --pod NAME.")

    def everything(self, target: Target) -> Listing:
        """In every zone, unless some were asked for."""
        found = self.provider.pods(self.projects, self.zones if target.settings.zone else ["all"], waiting=True)
        return found._replace(pods=sorted(found.pods, key=lambda pod: (pod["project"], pod["zone"], pod["name"])))


def of(target: Target) -> Scope:
    if target.cluster:
        target.pod()  # which says what there is on a cluster
    facts, settings = target.cloud, target.settings
    if not facts:
        raise PodplayError(
            "This works on Cloud TPU pods, and the inventory has no cloud source. `podplay init` writes one."
        )
    listed_zones, listed_projects = facts["options"]["zones"] or ["all"], choice.projects(facts["options"])
    zones = values.names(settings.zone) if settings.zone else listed_zones
    # From group_vars these never reached the inventory, which would then not find a pod that we made.
    unlisted = "all" not in listed_zones and set(zones) - set(listed_zones)
    if unlisted or (settings.project and settings.project not in listed_projects):
        raise PodplayError(
            "podplay_zone or podplay_project names a place that the inventory does not list. Add it there."
        )
    provider = choice.cloud(facts["api"], [target.name] if target.name else facts["options"]["pods"] or [])
    return Scope(provider, facts, [settings.project] if settings.project else listed_projects, zones)
