"""Chooses the provider, and the projects and zones that it is asked about."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils.protocol.job import ApiOptions
from ..model import accelerators
from ..model.cloud import APIS, ChosenApi, FoundPods, PodInfo
from ..model.errors import PodplayError
from ..model.settings import Options
from ..output import report
from .compute import current_vm
from .google import gcloud_config
from .provider import Provider


def cloud(options: ApiOptions, named: Sequence[str] = ()) -> Provider:
    """Returns the provider for these options. It lists the pods in `named` whichever API they belong to."""
    return Provider(options, named)


@functools.cache
def _own_pod() -> PodInfo | None:
    own = gcloud_config.own_pod()
    return current_vm.corrected(own) if own else None


def clear_caches() -> None:
    """Drops what this process has concluded from its environment, for when that changes."""
    from .google import credentials  # google-auth is slow to import

    for cached in (credentials.find, gcloud_config.own_pod, _own_pod):
        cached.cache_clear()


def is_own(pod: PodInfo) -> bool:
    """Returns whether this machine is one of the pod's workers."""
    own = _own_pod()
    return own is not None and own["zone"] == pod["zone"] and any(node["name"] == own["name"] for node in pod["nodes"])


def warn_of_unknown_types(pods: Sequence[PodInfo]) -> None:
    for pod in pods:
        if not accelerators.known(pod["accelerator_type"], pod["topology"]):
            _warn_once(
                f"The pod {pod['name']} has the type {pod['accelerator_type']}, which this podplay does not know. "
                "It can use and delete the pod, but cannot create that type or split its chips. Try a newer podplay."
            )


@functools.cache
def _warn_once(text: str) -> None:
    report.warn(text)


def default_project() -> str:
    if project := gcloud_config.default_project():
        return project
    raise PodplayError("No project is set. Give -p, or run `gcloud config set project ID`. With no TPU, try --local.")


def projects(options: Options) -> list[str]:
    return options["projects"] or [default_project()]


def zones(given: list[str] | None) -> list[str]:
    return given or [gcloud_config.defaults().zone or "all"]


def api_options(given: Mapping[str, Any]) -> ChosenApi:
    """Reads the three options that an inventory and the modules share."""
    if (api := given["api"]) not in (None, *APIS):
        raise PodplayError(f"The option 'api' is tpu, compute or both, not '{api}'.")
    endpoint = given["api_endpoint"] or gcloud_config.defaults().endpoint
    endpoint = endpoint.rstrip("/") if endpoint else None
    return {"api_endpoint": endpoint, "api_timeout": given["api_timeout"] or 30.0, "api": api or "tpu"}


def complete(options: Options) -> Options:
    """Fills in unset options from gcloud's settings, then from our defaults. Projects can cost a call: see `projects`."""
    return {**options, **api_options(options), "zones": zones(options["zones"])}


def find_pods(options: Options) -> FoundPods:
    """Lists the pods in an inventory's places. On a worker it returns that worker's pod, unless the options point elsewhere."""
    if own := _own_if_meant(options):
        return {"pods": [own], "silent": [], "from_metadata": True}
    provider = cloud(api_options(options), options["pods"] or [])
    found = provider.pods(projects(options), zones(options["zones"]), waiting=False)
    if found.silent:
        report.warn(str(found.unanswered()))
    return {"pods": found.pods, "silent": found.silent, "from_metadata": False}


def _own_if_meant(options: Options) -> PodInfo | None:
    own = _own_pod()
    if not own or own["slices"] > 1 or options["labels"]:  # metadata tells of no other slice, and of no label
        return None
    pairs = ((options["pods"], own["name"]), (options["zones"], own["zone"]), (options["projects"], own["project"]))
    if any(wanted and wanted != [value] for wanted, value in pairs):
        return None
    return own if options["pods"] or not (options["zones"] or options["projects"]) else None
