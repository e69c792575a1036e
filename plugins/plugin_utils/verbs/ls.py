"""Lists the pods and queued resources of every zone."""

from __future__ import annotations

import datetime
import time

from ..model import text
from ..model.cloud import DEAD, PodInfo
from ..model.results import Result
from ..model.target import Target
from ..output import report
from ..providers import scope
from ..store.seam import RunStore


class Listed(PodInfo):
    dead: bool


class Pods(Result):
    pods: list[Listed]


def ls(target: Target, store: RunStore) -> Pods:
    listing = scope.of(target).everything(target)
    pods: list[Listed] = [{**pod, "dead": pod["state"] in DEAD} for pod in listing.pods]
    table = text.table(("POD", "ZONE", "TYPE", "STATE", "TIER", "OWNER", "AGE", ""), map(_row, pods))
    report.either(target.settings.json, pods, table)
    if any(pod["dead"] for pod in pods) and not target.settings.json:
        report.say("`podplay down --dead` removes the dead ones.")
    if listing.silent:
        raise listing.unanswered()
    return {"changed": False, "pods": pods}


def _row(pod: Listed) -> list[str | None]:
    kind = (f"{pod['slices']} x " if pod["slices"] > 1 else "") + str(pod["accelerator_type"])
    tier = pod["tier"] + (", queued" if pod["queued_resource"] else "")
    age = text.age(time.time() - datetime.datetime.fromisoformat(pod["created"]).timestamp()) if pod["created"] else ""
    note = "<- dead, and still uses quota" if pod["dead"] else ""
    return [pod["name"], pod["zone"], kind, pod["state"], tier, pod["owner"], age, note]
