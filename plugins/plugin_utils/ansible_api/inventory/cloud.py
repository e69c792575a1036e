"""A cloud's pods, as hosts that SSH can reach."""

from __future__ import annotations

import fnmatch
import json
import shlex
from typing import NamedTuple

from ansible import context as command_line

from ...model.cloud import CloudFacts, CloudLink, PodInfo, only_for
from ...model.errors import PodplayError
from ...model.inventory import Options
from ...providers import choice
from ...providers.google import access
from .. import private
from .hosts import Cache, Hosts, PodHosts, Variables, documented


class _Supplied(NamedTuple):
    """SSH settings from the command line or configuration. An inventory's variables would override them."""

    remote_user: str | None
    private_key_file: str | None
    ssh_common_args: str | None


def _wanted(pod: PodInfo, options: Options) -> bool:
    states = [state.upper() for state in options["states"] or ["READY"]]
    return (
        any(fnmatch.fnmatchcase(pod["name"], pattern) for pattern in options["pods"] or ["*"])
        and ("ALL" in states or pod["state"] in states)
        and all(pod["labels"].get(key) == value for key, value in (options["labels"] or {}).items())
    )


def hosts(options: Options, cache: Cache) -> Hosts:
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
        [_pod_hosts(pod, facts, survey["from_metadata"]) for pod in chosen], {"__podplay_cloud": json.dumps(facts)}
    )


def _pod_hosts(pod: PodInfo, facts: CloudFacts, from_metadata: bool) -> PodHosts:
    supplied = _Supplied(
        *(command_line.CLIARGS.get(option) or private.ssh_setting(option) for option in _Supplied._fields)
    )
    route = facts["options"]["connect_with"] or ("internal" if choice.is_own(pod) else "auto")
    learned = access.known(pod)
    if route == "iap" and not learned and pod["state"] == "READY":
        learned = choice.cloud(facts["api"]).pin(pod, iap=True)
    workers = []
    for index, node in enumerate(pod["nodes"]):
        for number, addresses in enumerate(node["workers"]):
            if route == "external" and not addresses["external"]:
                raise PodplayError(
                    f"The pod {pod['name']} has no external addresses. Set connect_with to internal or iap."
                )
            # A cached address may be another machine's by now, so no unknown host key is accepted there.
            ours = access.ssh_options(pod, node, number, learned, route == "iap", strict=facts["cached"])
            workers.append(
                {
                    **documented(pod, index, addresses),
                    "ansible_host": (route in ("auto", "external") and addresses["external"]) or addresses["internal"],
                    "__podplay_ssh_args": f"{supplied.ssh_common_args or ''} {shlex.join(ours)}".strip(),
                }
            )
    defaults: Variables = {"ansible_ssh_common_args": private.as_template("{{ __podplay_ssh_args }}")}
    user = None if supplied.remote_user else (learned or {}).get("user") or access.default_user()
    if user:
        defaults["ansible_user"] = user
    if not supplied.private_key_file:
        defaults["ansible_private_key_file"] = str(access.key_file())  # of its two spellings, the one that yields
    link: CloudLink = {
        "pod": pod,
        "options": only_for(pod, facts["api"]),
        "iap": route == "iap",
        "from_metadata": from_metadata,
        "user": user,
        "supplied_args": supplied.ssh_common_args or "",
    }
    # As one string: ansible-inventory copies and tags every part of a structure again for each host.
    return PodHosts(pod["name"], workers, {**defaults, "__podplay_pod": json.dumps(link)})
