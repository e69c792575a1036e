"""Pods of the Cloud TPU API, or the pod that this machine belongs to."""

from __future__ import annotations

import fnmatch
import json
import shlex
from typing import Any

from ansible import constants
from ansible import context as command_line
from ansible.plugins.loader import connection_loader
from ansible.template import trust_as_template

from ...module_utils.protocol.wire import Json
from ..model.errors import PodplayError
from ..output import report
from ..providers.tpu_api import access, surroundings
from . import Listed, Listing


def complete(options: Json) -> Json:
    """The options with gcloud's settings, and then ours, where they are silent."""
    endpoint = options["api_endpoint"] or surroundings.gcloud("api_endpoint_overrides", "tpu")
    return {
        **options,
        "zones": options["zones"] or [surroundings.gcloud("compute", "zone") or "all"],
        "api_endpoint": endpoint.rstrip("/") if endpoint else None,
        "api_timeout": options["api_timeout"] or 30.0,
    }


def _own(options: Json) -> Json | None:
    own = surroundings.own_pod()
    if not own or own["slices"] > 1 or options["labels"]:  # metadata tells of no other slice, and of no label
        return None
    wanted = {"pods": own["name"], "zones": own["zone"], "projects": own["project"]}
    if any(options[key] not in (None, [], [value]) for key, value in wanted.items()):
        return None
    if not options["pods"] and (options["zones"] or options["projects"]):
        return None
    workers = [{"internal": address, "external": None} for address in own["addresses"]]
    return {
        **own,
        "state": "READY",
        "labels": {},
        "nodes": [{"name": own["name"], "id": own["id"], "workers": workers}],
    }


def fetch(options: Json) -> Json:
    if own := _own(options):
        return {"pods": [own], "silent": [], "from_metadata": True}
    from ..providers.tpu_api import listing

    options = complete(options)
    found, silent = listing.everything(options, options["zones"], queued=False)
    if silent:
        report.warn(str(listing.unanswered(silent)))
    return {"pods": found, "silent": silent, "from_metadata": False}


def _wanted(pod: Json, options: Json) -> bool:
    states = [state.upper() for state in options["states"] or ["READY"]]
    return (
        any(fnmatch.fnmatchcase(pod["name"], pattern) for pattern in options["pods"] or ["*"])
        and ("ALL" in states or pod["state"] in states)
        and all(pod["labels"].get(key) == value for key, value in (options["labels"] or {}).items())
    )


def arrange(options: Json, fetched: Json, cached: bool) -> Listing:
    options = complete(options)
    chosen = [pod for pod in fetched["pods"] if _wanted(pod, options)]
    names = [pod["name"] for pod in chosen]
    if twice := next((name for name in names if names.count(name) > 1), None):
        places = ", ".join(f"{pod['project']}/{pod['zone']}" for pod in chosen if pod["name"] == twice)
        raise PodplayError(f"There are several pods called {twice}: in {places}. List only one of those places.")
    seen = [{key: pod[key] for key in ("name", "project", "zone", "state")} for pod in fetched["pods"]]
    facts = {"options": options, "pods": seen, "silent": fetched["silent"], "cached": cached}
    supplied = _supplied() if chosen else {}
    return Listing(
        [_listed(pod, options, fetched, cached, supplied) for pod in chosen], {"__podplay_cloud": json.dumps(facts)}
    )


def _supplied() -> dict[str, Any]:
    """SSH settings from the command line or configuration. An inventory's variables would override them."""
    name = connection_loader.get("ssh", class_only=True)._load_name
    return {
        option: command_line.CLIARGS.get(option)
        or constants.config.get_config_value(option, plugin_type="connection", plugin_name=name)
        for option in ("remote_user", "private_key_file", "ssh_common_args")
    }


def _listed(pod: Json, options: Json, fetched: Json, cached: bool, supplied: Json) -> Listed:
    route = options["connect_with"] or ("internal" if surroundings.is_own(pod) else "auto")
    learned = access.known(pod)
    if route == "iap" and not learned and pod["state"] == "READY":
        from ..providers.tpu_api.api import Api

        learned = access.pin(Api(pod["project"], options), pod, iap=True)
    workers = []
    for index, node in enumerate(pod["nodes"]):
        for number, addresses in enumerate(node["workers"]):
            if route == "external" and not addresses["external"]:
                raise PodplayError(
                    f"The pod {pod['name']} has no external addresses. Set connect_with to internal or iap."
                )
            # A cached address may be another machine's by now, so no unknown host key is accepted there.
            ours = access.ssh_options(pod, node, number, learned, route == "iap", strict=cached)
            workers.append(
                {
                    "tpu_slice": index,
                    "tpu_project": pod["project"],
                    "tpu_zone": pod["zone"],
                    "tpu_accelerator_type": pod["accelerator_type"],
                    "tpu_state": pod["state"],
                    "tpu_labels": pod["labels"],
                    "tpu_internal_ip": addresses["internal"],
                    "tpu_external_ip": addresses["external"],
                    "ansible_host": (route in ("auto", "external") and addresses["external"]) or addresses["internal"],
                    "__podplay_ssh_args": f"{supplied['ssh_common_args'] or ''} {shlex.join(ours)}".strip(),
                }
            )
    defaults: Json = {"ansible_ssh_common_args": trust_as_template("{{ __podplay_ssh_args }}")}
    if not supplied["remote_user"]:
        defaults["ansible_user"] = (learned or {}).get("user") or access.default_user()
    if not supplied["private_key_file"]:
        defaults["ansible_private_key_file"] = str(access.key_file())  # of its two spellings, the one that yields
    about = {
        "pod": pod,
        "options": {key: options[key] for key in ("api_endpoint", "api_timeout")},
        "iap": route == "iap",
        "from_metadata": fetched["from_metadata"],
        "user": defaults.get("ansible_user"),
        "supplied_args": supplied["ssh_common_args"] or "",
    }
    # As one string: ansible-inventory copies and tags every part of a structure again for each host.
    return Listed(pod["name"], workers, {**defaults, "__podplay_pod": json.dumps(about)})
