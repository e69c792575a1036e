"""Finds pods, across projects and zones or one by its name."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from . import credentials, pods, surroundings
from .api import Api


class Found(NamedTuple):
    """A pod with the API's own words for it."""

    pod: Json
    nodes: list[Json]
    resource: Json | None


def projects(options: Json) -> list[str]:
    found = options["projects"] or list(filter(None, [surroundings.default_project()]))
    if not found:
        raise PodplayError(
            "No project is set. Give -p, or run `gcloud config set project ID`. With no TPU, try --local."
        )
    return list(found)


def everything(options: Json, zones: list[str], queued: bool) -> tuple[list[Json], list[str]]:
    """The pods, and the zones that did not answer. With `queued`, also those that have no node yet or any more."""

    def one(place: tuple[str, str]) -> tuple[list[Json], list[str]]:
        api = Api(place[0], options)
        nodes, silent = api.nodes(place[1])
        # Only its queued resource knows whether a pod of several slices is whole.
        several = {node["name"].split("/")[3] for node in nodes if node.get("multislice_node")}
        resources = []
        for zone in [place[1]] if queued else sorted(several):
            more, also_silent = api.queued_resources(zone)
            resources += more
            silent += also_silent
        return pods.gather(place[0], nodes, resources), silent

    places = [(project, "-" if zone == "all" else zone) for project in projects(options) for zone in zones]
    credentials.find(options["api_endpoint"])
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(one, places))
    silent = sorted({zone for _, some in results for zone in some})
    if silent and "all" not in zones:
        raise unanswered(silent)
    return [pod for some, _ in results for pod in some], silent


def unanswered(zones: list[str]) -> PodplayError:
    return PodplayError(
        f"No answer came from {', '.join(zones)}, so the pods there are unknown. Try again.", Exit.UNREACHABLE
    )


def find(api: Api, zone: str, name: str) -> Found | None:
    node = api.node(zone, name)
    queue = pods.last(node.get("queued_resource", "")) if node else name
    resource = api.queued_resource(zone, queue) if queue else None
    if node and node.get("multislice_node"):
        raise PodplayError(f"{name} is one slice of the pod {queue}. Use that name.")
    if node:  # its queued resource may hold other nodes, which are pods of their own
        alone = len(pods.slice_names(resource or {})) <= 1
        return Found(pods.describe(api.project, [node], resource if alone else None), [node], resource)
    return _whole(api, zone, resource) if resource else None


def again(api: Api, pod: Json) -> Found | None:
    """What has the place of a pod that was seen. A queued resource need not be named after its node."""
    resource = api.queued_resource(pod["zone"], pod["queued_resource"]) if pod["queued_resource"] else None
    return _whole(api, pod["zone"], resource) if resource else find(api, pod["zone"], pod["name"])


def _whole(api: Api, zone: str, resource: Json) -> Found:
    nodes = [node for name in pods.slice_names(resource) if name and (node := api.node(zone, name))]
    return Found(pods.describe(api.project, nodes, resource), nodes, resource)
