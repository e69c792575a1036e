"""A cloud's pods, as hosts that SSH can reach."""

from __future__ import annotations

import fnmatch
import json

from ...model.cloud import CloudFacts, CloudLink, PodInfo, api_of, only_for
from ...model.errors import PodplayError
from ...model.inventory import Options
from ...providers import choice
from ...providers.google import access
from .. import cloud_login
from .hosts import Cache, Hosts, PodHosts, documented

LISTED = False  # by this run of Ansible. If not, what it knows of the cloud was stored by another.


def _wanted(pod: PodInfo, options: Options) -> bool:
    states = [state.upper() for state in options["states"] or ["READY"]]
    return (
        any(fnmatch.fnmatchcase(pod["name"], pattern) for pattern in options["pods"] or ["*"])
        and ("ALL" in states or pod["state"] in states)
        and all(pod["labels"].get(key) == value for key, value in (options["labels"] or {}).items())
    )


def hosts(options: Options, cache: Cache) -> Hosts:
    global LISTED
    LISTED = True
    survey, cached = cache(lambda: choice.survey(options))
    chosen = [pod for pod in survey["pods"] if _wanted(pod, options)]
    names = [pod["name"] for pod in chosen]
    if twice := next((name for name in names if names.count(name) > 1), None):
        places = ", ".join(f"{pod['project']}/{pod['zone']}" for pod in chosen if pod["name"] == twice)
        raise PodplayError(f"There are several pods called {twice}: in {places}. List only one of those places.")
    facts: CloudFacts = {
        "options": choice.complete(options),
        "api": choice.api_options(options["api_endpoint"], options["api_timeout"], options["api"]),
        "pods": [
            {"name": pod["name"], "project": pod["project"], "zone": pod["zone"], "state": pod["state"]}
            for pod in survey["pods"]
        ],
        "silent": survey["silent"],
        "cached": cached,
    }
    return Hosts(
        [pod_hosts(pod, facts, survey["from_metadata"]) for pod in chosen], {"__podplay_cloud": json.dumps(facts)}
    )


def pod_hosts(pod: PodInfo, facts: CloudFacts, from_metadata: bool) -> PodHosts:
    route = facts["options"]["connect_with"] or ("internal" if choice.is_own(pod) else "auto")
    options = only_for(pod, facts["api"])
    if route == "iap" and pod["state"] == "READY" and not (access.known(pod) or {}).get("instances"):
        choice.cloud(options).pin(pod, iap=True)
    workers = []
    for index, node in enumerate(pod["nodes"]):
        for addresses in node["workers"]:
            if route == "external" and not addresses["external"]:
                raise PodplayError(
                    f"The pod {pod['name']} has no external addresses. Set connect_with to internal or iap."
                )
            address = (route in ("auto", "external") and addresses["external"]) or addresses["internal"]
            workers.append({**documented(pod, index, addresses), "tpu_api": api_of(pod), "ansible_host": address})
    link: CloudLink = {
        "pod": pod,
        "options": options,
        "iap": route == "iap",
        "from_metadata": from_metadata,
    }
    # As one string: ansible-inventory copies and tags every part of a structure again for each host.
    defaults = {**cloud_login.variables(facts["cached"]), "__podplay_pod": json.dumps(link)}
    return PodHosts(pod["name"], workers, defaults)
