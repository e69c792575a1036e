"""Saves what is on a pod, and deletes it."""

from __future__ import annotations

from ..launch import saving
from ..model.cloud import DEAD, PodInfo, api_of, meant
from ..model.errors import Exit, PodplayError, suggestion
from ..model.results import Result
from ..model.target import Target
from ..output import report
from ..providers import choice, scope
from ..providers.seam import Changed, Provider
from ..store.seam import RunStore


class Deleted(Result):
    deleted: list[str]


def down(target: Target, store: RunStore) -> Deleted:
    where, settings = scope.of(target), target.settings
    if settings.dead:
        dead = [pod for pod in where.everything(target).pods if pod["state"] in DEAD]
        doomed = [pod for pod in dead if target.name in (None, pod["name"])]
    else:
        doomed = _named(where, where.name(target, may_guess=not settings.yes))  # the only pod may be a colleague's
    for pod in filter(choice.is_own, doomed):
        raise PodplayError(f"This machine is a worker of {pod['name']}. Delete it from another one.", Exit.NOT_STARTED)
    listed = ", ".join(
        f"{pod['name']} ({pod['zone']}, {pod['state']}, of {pod['owner'] or 'nobody known'})" for pod in doomed
    )
    if doomed and target.pretend:
        report.say(f"Would delete {listed}.")
    elif doomed:
        if not settings.yes:
            for pod in doomed:
                saving.tell_what_would_go(target, store, pod)
            report.confirm(f"Delete {listed}, and all that is on its disks?", "add --yes, or -e podplay_yes=true")
        doomed = [pod for pod in doomed if _delete(target, store, where.provider, pod)]
    elif settings.dead:
        report.say("No pod is dead.")
    return {"changed": bool(doomed), "deleted": [pod["name"] for pod in doomed]}


def _named(where: scope.Scope, name: str) -> list[PodInfo]:
    listing = where.provider.pods(where.projects, where.zones, waiting=True)
    found = meant([pod for pod in listing.pods if name in (pod["name"], pod["queued_resource"])])
    if listing.silent and not found:
        raise listing.unanswered()
    if not found:
        zones = ", ".join(where.zones).replace("all", "any zone")
        report.say(f"There is no pod {name} in {zones}.{suggestion(name, [pod['name'] for pod in listing.pods])}")
    if len(set(map(api_of, found))) > len({(pod["project"], pod["zone"]) for pod in found}):
        raise PodplayError(f"Both APIs have a pod called {name}. Set `api` in the inventory to tpu or compute.")
    if len(found) > 1:
        raise PodplayError(f"There are pods called {name} in {', '.join(pod['zone'] for pod in found)}. Give -z.")
    return found


def _delete(target: Target, store: RunStore, provider: Provider, pod: PodInfo) -> bool:
    try:
        provider.delete(pod, pretend=True)  # the question may have stood for hours
        with saving.before_deletion(target, store, pod, target.settings.force, told=not target.settings.yes):
            provider.delete(pod)
    except Changed as change:
        if not target.settings.dead:
            raise PodplayError(f"{change} See `podplay ls`, and repeat the command.", change.code) from None
        report.say(str(change))
        return False
    report.say(f"The pod {pod['name']} is deleted.")
    return True
