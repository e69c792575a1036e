"""Lists the pods and queued resources of every zone, and who is using them."""

from __future__ import annotations

import time

from ...module_utils.diagnosis import admission, text
from ..backends.workers import occupancy
from ..cloud import factory, scope
from ..model.cloud import DEAD, Location, PodInfo, differing, timestamp
from ..model.target import Result, Target
from ..output import report
from ..store.repository import RunRepository


class Listed(PodInfo, occupancy.PodUse):
    dead: bool


class Pods(Result):
    pods: list[Listed]


def ls(target: Target, store: RunRepository) -> Pods:
    listing = scope.of(target).everything(target)
    factory.warn_of_unknown_types(listing.pods)
    uses = occupancy.of(target, listing.pods)
    pods: list[Listed] = [
        {**pod, **use, "dead": pod["state"] in DEAD} for pod, use in zip(listing.pods, uses, strict=True)
    ]
    places = [Location.of(pod) for pod in pods]
    telling = {field for pod in places for field in differing(each for each in places if each.name == pod.name)}
    more: list[str] = [field for field in ("project", "api") if field in telling]  # for namesakes
    header = ("POD", "ZONE", *map(str.upper, more), "TYPE", "STATE", "TIER", "OWNER", "AGE", "USE")
    table = text.table(header, (_row(pod, more) for pod in pods))
    report.json_or_text(target.settings.json, pods, table)
    if any(pod["dead"] for pod in pods) and not target.settings.json:
        report.say("`podplay down --dead` removes the dead ones.")
    if listing.silent:
        raise listing.unanswered()
    return {"changed": False, "pods": pods}


def _row(pod: Listed, more: list[str]) -> list[str | None]:
    kind = (f"{pod['slices']} x " if pod["slices"] > 1 else "") + str(pod["accelerator_type"])
    tier = pod["tier"] + (", queued" if pod["queued_resource"] else "")
    age = text.age(time.time() - timestamp(pod["created"])) if pod["created"] else ""
    note = "<- dead, and still uses quota" if pod["dead"] else _use(pod) if pod["state"] == "READY" else ""
    place = [getattr(Location.of(pod), field) for field in ("name", "zone", *more)]
    return [*place, kind, pod["state"], tier, pod["owner"], age, note]


def _use(pod: Listed) -> str:
    def lasting(since: float | None) -> str:
        return f" for {text.age(time.time() - since)}" if since else ""

    users = [f"{each['run'] or 'a process'} of {each['owner']}{lasting(each['since'])}" for each in pod["used_by"]]
    users += [f"{pod['queued_runs']:,} queued"] if pod["queued_runs"] else []
    parts = [admission.drained(pod["drain"])] if pod["drain"] else []
    parts += [f"busy: {', '.join(dict.fromkeys(users))}"] if users else []
    return "; ".join(parts) or pod["use"] + lasting(pod["idle_since"])
