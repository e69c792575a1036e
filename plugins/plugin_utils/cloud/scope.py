"""Where in the cloud `up`, `down` and `ls` look, and for which pod."""

from __future__ import annotations

import glob
from typing import NamedTuple

from ..model import values
from ..model.cloud import ChosenApi, CloudFacts, Location
from ..model.errors import PodplayError
from ..model.target import Target, pod_if_there
from . import factory
from .interface import Listing
from .provider import Provider


class Scope(NamedTuple):
    provider: Provider
    facts: CloudFacts
    projects: list[str]
    zones: list[str]

    def name(self, target: Target, may_guess: bool) -> str:
        listed = [name for name in self.facts["options"]["pods"] or [] if not glob.has_magic(name)]
        asked = target.name or (target.own_pod.name if target.own_pod else None)
        named = [asked] if asked else listed
        if len(named) == 1:
            return named[0]
        if not named and may_guess and (pod := pod_if_there(target)):
            return pod.name
        raise PodplayError("Say which pod, with --pod NAME.")

    def covers(self, pod: Location) -> bool:
        return pod.project in self.projects and bool({"all", pod.zone} & set(self.zones))

    def narrowed(self, target: Target, name: str) -> Scope:
        """Returns the place of the play's own pod if that has the name, so that no namesake is taken for it."""
        own, settings = target.own_pod, target.settings
        if not own or own.name != name:
            return self
        if self.covers(own):
            options: ChosenApi = {**self.facts["api"], "api": own.api}
            return self._replace(provider=factory.cloud(options), projects=[own.project], zones=[own.zone])
        if target.name and (settings.zone or settings.project):
            return self
        raise PodplayError(
            f"The play is on the pod {name} in {own.project}/{own.zone}, but this task looks in "
            f"{', '.join(self.projects)}/{', '.join(self.zones)}, so nothing was done. Drop the project or zone from "
            "its `environment` or variables, or act on the other pod from a play on localhost."
        )

    def everything(self, target: Target) -> Listing:
        """Lists the pods in every zone, unless some zones were asked for."""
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
    listed_zones, listed_projects = facts["options"]["zones"] or ["all"], factory.projects(facts["options"])
    chosen = target.chosen_by_environment
    project, zone = settings.project or chosen.project, settings.zone or chosen.zone
    zones = values.names(zone) if zone else listed_zones
    # From group_vars these never reached the inventory, which would then not find a pod that we made.
    unlisted = "all" not in listed_zones and set(zones) - set(listed_zones)
    if unlisted or (project and project not in listed_projects):
        raise PodplayError(
            f"podplay_zone, podplay_project or `environment` names {zone if unlisted else project}, which the "
            "inventory does not list. Add it there."
        )
    if chosen.endpoint not in (None, facts["api"]["api_endpoint"]):
        raise PodplayError(f"`environment` names the endpoint {chosen.endpoint}, and the inventory another. Drop one.")
    provider = factory.cloud(facts["api"], [target.name] if target.name else facts["options"]["pods"] or [])
    return Scope(provider, facts, [project] if project else listed_projects, zones)
