"""Which of the inventory's hosts are which pod's workers."""

from __future__ import annotations

from collections.abc import Collection

from ..model import values
from ..model.errors import PodplayError, suggestion
from ..model.pod import NoWorkers
from . import absence
from .play import Play

PLAIN = "tpu"  # the name of a pod of hosts that do not say which pod they are


def pod_of(play: Play, host: str) -> str:
    return str(play.own_variable(host, "tpu_pod") or PLAIN)


def pods(play: Play) -> dict[str, list[str]]:
    """Those of which the play has any host, each with those hosts."""
    found: dict[str, list[str]] = {}
    for host in play.candidates():
        found.setdefault(pod_of(play, host), []).append(host)
    return found


def choose(play: Play, wanted: str | None, present: Collection[str]) -> tuple[str, list[str]]:
    """The pod that is named, or else the only one of which any host is `present`."""
    if instead := play.first.variables.get("__podplay_no_workers"):
        raise PodplayError(instead)
    known = pods(play)
    in_play = [name for name, hosts in known.items() if any(host in present for host in hosts)]
    if (facts := play.cloud) and (not known or (wanted and wanted not in known)):
        raise NoWorkers(*absence.absence(facts, wanted))
    if not known:
        raise NoWorkers("The inventory has no workers: its group `tpu` is empty. Give one with -i, or use --local.")
    if wanted and wanted not in known:
        raise NoWorkers(f"There is no pod {wanted}. There are: {', '.join(known)}.{suggestion(wanted, known)}")
    if not in_play or (wanted and wanted not in in_play):
        raise PodplayError(f"--limit leaves no worker of {wanted or 'any pod'}. Drop it, or limit to a whole pod.")
    if not wanted and len(in_play) > 1:
        raise PodplayError(f"There are several pods: {', '.join(in_play)}. Choose one with --pod or -e pod=NAME.")
    name = wanted or in_play[0]
    return name, known[name]


def numbered(play: Play, pod: str, hosts: list[str]) -> dict[int, str]:
    """The pod's hosts by `tpu_worker`, with those that the play leaves out; or, if they have none, by their order."""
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
