"""Turns an inventory file into hosts and their variables: a cloud's pods, the practice pod or a cluster."""

from __future__ import annotations

import fnmatch
import functools
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from ansible.errors import AnsibleError

from ..cloud import factory
from ..cloud.google import access
from ..model import accelerators, values
from ..model.cloud import (
    Addresses,
    CloudFacts,
    CloudLink,
    FoundPods,
    Location,
    PodInfo,
    Seen,
    api_of,
    is_same,
    only_for,
    unique_names,
)
from ..model.errors import PodplayError, suggestion
from ..model.pod import PRACTICE_POD
from ..model.settings import Options
from ..output import report
from . import logins, private
from .play import Play, group_of

_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("accelerator_type", "api", "api_endpoint", "connect_with"), values.exact),
    **dict.fromkeys(("projects", "zones", "pods", "states"), values.names),
    **dict.fromkeys(
        ("context", "namespace", "kubeconfig", "machine", "topology", "git_secret", "local_queue"), values.text
    ),
    **dict.fromkeys(("gpu_type", "base_image", "tcpx_plugin_image", "tcpx_daemon_image"), values.exact),
    **dict.fromkeys(("nodes", "gpus"), values.count),
    "pod_patch": values.mapping,
    **dict.fromkeys(("labels", "priority_classes"), values.pairs),
    "api_timeout": values.seconds,
}
# The options that a flag replaces.
_FLAGS = {
    "podplay_accelerator_type": "accelerator_type",
    "podplay_project": "projects",
    "podplay_zone": "zones",
    "podplay_pod": "pods",
}
Variables = dict[str, object]
# Lists the pods or takes them from Ansible's cache, and says whether they were cached.
Cache = Callable[[Callable[[], FoundPods]], tuple[FoundPods, bool]]
LISTED = False  # whether this run of Ansible has listed the pods. If not, its inventory was stored by another run.


def rendered(written: Mapping[str, Any], templar: Any) -> dict[str, Any]:
    """Returns the options with their templates filled in."""
    options = dict(written)
    for key, value in written.items():
        # Ansible renders the first three for each host, and braces inside a pod's spec are for another program.
        if key in ("compose", "groups", "keyed_groups") or (key == "pod_patch" and isinstance(value, Mapping)):
            continue
        try:
            options[key] = private.rendered(templar, value)
        except AnsibleError as error:
            raise PodplayError(f"The option '{key}' cannot be read: {error}") from None
    return options


def read_options(written: Mapping[str, Any], known: Mapping[str, Any], extra: Mapping[str, Any]) -> Options:
    for key in written:
        if key not in known:
            raise PodplayError(f"There is no option '{key}'.{suggestion(str(key), known)}")
    given = {**written, **{option: extra[flag] for flag, option in _FLAGS.items() if extra.get(flag)}}
    options = {}
    for key, read in _READERS.items():
        try:
            options[key] = None if given.get(key) is None else read(given[key])
        except ValueError as error:
            raise PodplayError(f"The option '{key}' {error}.") from None
    return cast(Options, options)


class PodHosts(NamedTuple):
    location: Location
    workers: list[Variables]  # in the pod's order
    defaults: Variables  # which anything that the user sets will override


class Hosts(NamedTuple):
    pods: list[PodHosts]
    facts: Variables  # for every host, localhost included, for verbs that need no worker


def listed_pods(inventory: Any) -> dict[str, PodInfo]:
    """Returns the cloud pods that an inventory has, by the names that their hosts begin with."""
    groups = [group.vars for group in inventory.groups.values() if "__podplay_pod" in group.vars]
    pods = [json.loads(each["__podplay_pod"])["pod"] for each in groups]
    return {each.get("__podplay_name", pod["name"]): pod for each, pod in zip(groups, pods, strict=True)}


def names_in(inventory: Any, pods: Sequence[Location]) -> dict[Location, str]:
    """Returns the names for these pods' hosts. Pods that the inventory has already keep theirs."""
    taken = {Location.of(pod): name for name, pod in listed_pods(inventory).items()}
    return {**unique_names([*pods, *taken]), **taken}


def add_group(inventory: Any, pod: Location, name: str) -> str:
    """Adds a pod's group. Pods that share a name also get a parent group of that name, so that its variables apply."""
    group: str = inventory.add_group(group_of(name))
    if name != pod.name:
        inventory.groups[group].set_variable("__podplay_name", name)
        inventory.groups[inventory.add_group(group_of(pod.name))].add_child_group(inventory.groups[group])
    return group


def documented(pod: PodInfo, slice_number: int, addresses: Addresses) -> Variables:
    return {
        "tpu_slice": slice_number,
        "tpu_project": pod["project"] or None,
        "tpu_zone": pod["zone"] or None,
        "tpu_accelerator_type": pod["accelerator_type"],
        "tpu_state": pod["state"],
        "tpu_labels": pod["labels"],
        "tpu_internal_ip": addresses["internal"],
        "tpu_external_ip": addresses["external"],
    }


def is_selected(pod: PodInfo, options: Options) -> bool:
    """Tells whether the options `pods` and `labels` select a pod, whatever its state."""
    has_name = any(fnmatch.fnmatchcase(pod["name"], pattern) for pattern in options["pods"] or ["*"])
    return has_name and all(pod["labels"].get(key) == value for key, value in (options["labels"] or {}).items())


def _wanted(pod: PodInfo, options: Options) -> bool:
    states = [state.upper() for state in options["states"] or ["READY"]]
    return is_selected(pod, options) and ("ALL" in states or pod["state"] in states)


def _seen(pod: PodInfo) -> Seen:
    name, zone, project, api = Location.of(pod)
    return Seen(name=name, zone=zone, project=project, api=api, queued_resource=None, state=pod["state"])


def _cloud_hosts(options: Options, cache: Cache) -> Hosts:
    global LISTED
    LISTED = True
    found, cached = cache(lambda: factory.find_pods(options))
    chosen = [pod for pod in found["pods"] if _wanted(pod, options)]
    factory.warn_of_unknown_types(chosen)
    facts: CloudFacts = {
        "options": factory.complete(options),
        "api": factory.api_options(options),
        "pods": [_seen(pod) for pod in found["pods"]],
        "silent": found["silent"],
        "cached": cached,
    }
    return Hosts(
        [pod_hosts(pod, facts, found["from_metadata"]) for pod in chosen], {"__podplay_cloud": json.dumps(facts)}
    )


def pod_hosts(pod: PodInfo, facts: CloudFacts, from_metadata: bool) -> PodHosts:
    route = facts["options"]["connect_with"] or ("internal" if factory.is_own(pod) else "auto")
    options = only_for(pod, facts["api"])
    if route == "iap" and pod["state"] == "READY" and not (access.known(pod) or {}).get("instances"):
        factory.cloud(options).pin_host_keys(pod, iap=True)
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
    defaults = {**logins.cloud_variables(facts["cached"]), "__podplay_pod": json.dumps(link)}
    return PodHosts(Location.of(pod), workers, defaults)


def _practice_hosts(options: Options, cache: Cache) -> Hosts:
    shape = accelerators.parse(options["accelerator_type"] or "v4-32")
    variables: Variables = {
        "tpu_slice": 0,
        "tpu_project": None,
        "tpu_zone": None,
        "tpu_accelerator_type": shape.name,
        "tpu_state": "READY",
        "tpu_labels": {},
        "tpu_internal_ip": "127.0.0.1",
        "tpu_external_ip": None,
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "__podplay_practice": True,
    }
    return Hosts([PodHosts(Location(PRACTICE_POD), [dict(variables) for _ in range(shape.workers)], {})], {})


# A Kubernetes cluster. It gives no hosts, as pods exist only during a run and are not reached by SSH.

_NO_WORKERS = (
    "This command does not apply on Kubernetes, where podplay supports run, rerun, runs, status, logs, metrics, wait, "
    "collect and cancel. Use kubectl."
)


def _cluster_hosts(options: Options, cache: Cache) -> Hosts:
    from ..backends.kubernetes import kueue, manifests

    manifests.choose_machine(options)
    kueue.priority_classes(options)
    return Hosts([], {"__podplay_kubernetes": options, "__podplay_no_workers": _NO_WORKERS})


SOURCES: dict[str, Callable[[Options, Cache], Hosts]] = {
    "cloud": _cloud_hosts,
    "local": _practice_hosts,
    "kubernetes": _cluster_hosts,
}


# Brings the pods of a stored inventory up to date, for this task's process alone.
#
# AWX keeps what `ansible-inventory` printed and replays it, so reading that again shows no pod that was made since.


@functools.lru_cache(maxsize=1)
def catch_up(play: Play, wanted: Location | str | None) -> None:
    """Updates a stored inventory's pods from the cloud. Of the pods that it lacks, only the wanted one is added."""
    if LISTED or not (facts := play.cloud):
        return
    try:
        found = factory.find_pods({**facts["options"], "api": facts["options"].get("api")})
    except PodplayError as error:
        report.warn(f"The stored inventory could not be refreshed, so it may be out of date. {error}")
        return
    if not _changes(play, found["pods"], found["silent"], wanted):
        return
    play.refresh()
    for name, pod in _changes(play, found["pods"], found["silent"], wanted).items():
        put_pod(play, name, pod, facts, found["from_metadata"])


def _changes(play: Play, listed: list[PodInfo], silent: list[str], wanted: Location | str | None) -> dict[str, PodInfo]:
    """Returns the pods that have changed or are to be added, by the names for their hosts."""
    kept, changed = listed_pods(play.inventory), {}
    known = {Location.of(pod) for pod in kept.values()}
    new = [pod for pod in listed if Location.of(pod) not in known]
    for name, was in kept.items():
        namesakes = [pod for pod in listed if Location.of(pod) == Location.of(was)]
        if not namesakes and (moved := next((pod for pod in new if pod["name"] == was["name"]), None)):
            namesakes = [moved]  # made again in another zone
            new.remove(moved)
        now = next((pod for pod in namesakes if is_same(was, pod)), namesakes[0] if namesakes else None)
        if now is None and was["zone"] not in silent:
            now = {**was, "state": "GONE"}
        if now and now["state"] != "READY":
            now = {**was, "state": now["state"]}
        if now and (now["state"], now["nodes"]) != (was["state"], was["nodes"]):
            changed[name] = now
    if wanted not in {pod.name for pod in known}:
        added = {Location.of(pod): pod for pod in new if pod["state"] == "READY"}
        added = {place: pod for place, pod in added.items() if wanted in (place, place.name)}
        names = names_in(play.inventory, list(added))
        changed.update({names[place]: pod for place, pod in added.items()})
    return changed


def put_pod(play: Play, unique_name: str, pod: PodInfo, facts: CloudFacts, from_metadata: bool) -> None:
    """Adds or updates a pod's hosts as the inventory plugin would. They must not have been viewed since `Play.refresh`."""
    inventory, described = play.inventory, pod_hosts(pod, facts, from_metadata)
    inventory.add_group("tpu")
    group = inventory.groups[add_group(inventory, described.location, unique_name)]
    for name, value in described.defaults.items():
        if name == "__podplay_pod" or name not in group.vars:
            group.set_variable(name, private.as_data(value))
    names = [f"{unique_name}-w{number}" for number in range(len(described.workers))]
    for host in [host for host in group.hosts if host.name not in names]:
        for each in list(host.groups):
            each.remove_host(host)
        del inventory.hosts[host.name]
    for number, (name, own) in enumerate(zip(names, described.workers, strict=True)):
        inventory.add_host(name, "tpu")
        inventory.add_host(name, group.name)
        host = inventory.hosts[name]
        if host.vars.get("ansible_host", "") == host.vars.get("tpu_internal_ip"):  # as `compose` may have chosen
            own = {**own, "ansible_host": own["tpu_internal_ip"]}
        host.vars.update(tpu_pod=pod["name"], tpu_worker=number, tpu_worker_count=len(names), **private.as_data(own))
    inventory.reconcile_inventory()
