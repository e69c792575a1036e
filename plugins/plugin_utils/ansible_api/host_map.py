"""Maps the inventory's hosts to pods and worker numbers, and explains why a pod is missing."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection

from ..model import values
from ..model.cloud import DEAD, CloudFacts, CloudLink, Location, ambiguity, unique_names
from ..model.errors import Exit, PodplayError, suggestion
from ..model.pod import NoWorkers
from .play import Play

PLAIN = "tpu"  # the pod's name for hosts that have no tpu_pod


def not_ready(name: str, state: str) -> tuple[str, Exit]:
    does = "replaces it" if state in DEAD else "starts it" if state == "STOPPED" else "waits for it"
    return f"The pod {name} is {state}, not READY. `podplay up` {does}.", Exit.NOT_STARTED


def _why_missing(facts: CloudFacts, wanted: Location | str | None) -> tuple[str, Exit]:
    seen, zones = facts["pods"], facts["options"]["zones"] or ["all"]
    if isinstance(wanted, Location):
        namesakes = [pod for pod in seen if pod["name"] == wanted.name]
        seen = [pod for pod in seen if pod not in namesakes or Location.of(pod) == wanted]
        if namesakes and not any(pod in seen for pod in namesakes):
            place = f"{wanted.project}/{wanted.zone}"
            return f"The inventory has no pod {wanted.name} in {place}, only another of that name.", Exit.USAGE
        wanted = wanted.name
    named = [wanted] if wanted else facts["options"]["pods"] or []
    unready = [
        pod for pod in seen if pod["state"] != "READY" and (pod["name"] in named or (not named and len(seen) == 1))
    ]
    if unready:
        return not_ready(unready[0]["name"], unready[0]["state"])
    if facts["silent"]:
        return f"No answer came from {', '.join(facts['silent'])}, where the pod may be. Try again.", Exit.UNREACHABLE
    where = "any zone" if "all" in zones else ", ".join(zones)
    if any(pod["name"] in named for pod in seen):
        return f"The inventory's labels or states leave out the pod {named[0]}. Change them.", Exit.USAGE
    there = ", ".join(f"{pod['name']} ({pod['zone']}, {pod['state']})" for pod in seen)
    hint = suggestion(named[0], [pod["name"] for pod in seen]) if named else ""
    which = f"no pod {', '.join(named)}" if named else "no pod that matches the inventory"
    rest = f"There are: {there}.{hint}" if there else "`podplay ls` looks in every zone, and `podplay up` creates one."
    if not (named or seen) and facts["options"]["api"] == "tpu":
        rest += " For Compute Engine's pods too, set `api: both` in the inventory."
    return f"There is {which} in {where}. {rest}", Exit.USAGE


@functools.cache
def _linked(described: str) -> Location:
    link: CloudLink = json.loads(described)
    return Location("") if link["from_metadata"] else Location.of(link["pod"])


def pod_of(play: Play, name: str) -> Location:
    """Returns a host's pod. The location is read from the host's own groups, as a view of the host is slow to make."""
    host = play.inventory.get_host(name)
    holders = [host, *sorted(host.groups, key=lambda group: -group.depth)]
    place = next((_linked(each.vars["__podplay_pod"]) for each in holders if "__podplay_pod" in each.vars), None)
    return (place or Location(""))._replace(name=str(play.own_variable(name, "tpu_pod") or PLAIN))


def pods(play: Play) -> dict[Location, list[str]]:
    """Returns the pods of which the play has any host, each with those hosts."""
    found: dict[Location, list[str]] = {}
    for host in play.candidates():
        found.setdefault(pod_of(play, host), []).append(host)
    return found


def _meant(play: Play, known: dict[Location, list[str]], wanted: Location | str | None) -> list[Location]:
    """Returns the pods that fit what is wanted. Among namesakes, podplay_zone and podplay_project choose."""
    if isinstance(wanted, Location):
        return [wanted] if wanted in known else [pod for pod in known if pod.may_be(wanted)]

    def is_in_its_place(pod: Location) -> bool:
        settings = play.view(known[pod][0]).settings
        zones = values.names(settings.zone or "all")
        return bool({"all", pod.zone} & set(zones)) and settings.project in (None, pod.project)

    named = [pod for pod in known if wanted in (None, pod.name)]
    if len(named) > 1 and len({pod.name for pod in named}) == 1:
        return [pod for pod in named if is_in_its_place(pod)] or named
    return named


def choose(play: Play, wanted: Location | str | None, present: Collection[str]) -> tuple[Location, list[str]]:
    """Returns the wanted pod, or else the only pod of which any host is `present`, and that pod's hosts."""
    if instead := play.first.variables.get("__podplay_no_workers"):
        raise PodplayError(instead)
    known, name = pods(play), wanted.name if isinstance(wanted, Location) else wanted
    if not (meant := _meant(play, known, wanted)):
        if facts := play.cloud:
            raise NoWorkers(*_why_missing(facts, wanted))
        if not known:
            raise NoWorkers("The inventory has no workers: its group `tpu` is empty. Give one with -i, or use --local.")
        names = [pod.name for pod in known]
        raise NoWorkers(f"There is no pod {name}. There are: {', '.join(names)}.{suggestion(str(name), names)}")
    in_play = [pod for pod in meant if any(host in present for host in known[pod])]
    if not in_play:
        raise PodplayError(f"--limit leaves no worker of {name or 'any pod'}. Drop it, or limit to a whole pod.")
    if len({pod.name for pod in in_play}) > 1:
        several = ", ".join(unique_names(in_play).values())
        raise PodplayError(f"There are several pods: {several}. Choose one with --pod or -e pod=NAME.")
    if len(in_play) > 1:
        raise ambiguity(in_play)
    return in_play[0], known[in_play[0]]


def numbered(play: Play, pod: Location, hosts: list[str]) -> dict[int, str]:
    """Returns the pod's hosts by `tpu_worker`, even those that the play leaves out. Without that variable, order counts."""
    if play.own_variable(hosts[0], "tpu_worker") is None:
        return dict(enumerate(hosts))
    known = set(hosts)
    # Reading the variables of every host of a large inventory would be slow.
    in_group = {host.name for host in group.get_hosts()} if (group := play.inventory.groups.get("tpu")) else set()
    others = [
        name
        for name, host in ({} if play.group else play.inventory.hosts).items()
        if name not in known and ("tpu_worker" in host.vars or name in in_group)
        if pod_of(play, name) == pod and play.own_variable(name, "tpu_worker") is not None
    ]
    found: dict[int, str] = {}
    for host in hosts + others:
        try:
            number = values.count(play.own_variable(host, "tpu_worker"))
        except ValueError as error:
            raise PodplayError(f"The tpu_worker of {host} {error}.") from None
        if found.setdefault(number, host) != host:
            raise PodplayError(
                f"{found[number]} and {host} both have the tpu_worker {number}. Number them apart, or give each its tpu_pod."
            )
    return dict(sorted(found.items()))
