"""Asks the cloud for a second opinion on a run that ended without a clear cause."""

from __future__ import annotations

import datetime
import re
import time

from ...module_utils.protocol.wire import Json
from ..model.errors import PodplayError
from ..output import report

_UNCLEAR = ("lost", "unreachable", "unknown", "never_met", "signal", "supervisor", "undone", "chip_fault")
_JUST_NOW = 60.0


def reason(job: Json, until: float | None = None) -> str | None:
    """What took the pod from under a run. None also when the API cannot say, so a lost network is never a preemption."""
    from .tpu_api.api import Api

    cloud = job["cloud"]
    try:
        api = Api(cloud["project"], cloud["options"])
        nodes = [(api.node(cloud["zone"], name), identity) for name, identity in cloud["nodes"].items()]
    except PodplayError:
        return None
    for node, identity in nodes:
        event = re.search(r"maintenance event at (\S+?)\.?$", (node or {}).get("health_description", ""))
        if event and job["created"] <= _seconds(event[1]) <= (until or time.time()):
            return f"had a maintenance event at {event[1]}"
        if until and time.time() - until > _JUST_NOW:  # what holds now says nothing of a run that ended long ago
            continue
        if node is None or str(node.get("id")) != identity:
            return "is gone"
        if isinstance(node.get("state"), str) and node["state"] != "READY":
            return f"is {node['state']}"
        if node.get("health") == "UNHEALTHY_MAINTENANCE":
            return "is under maintenance"
    return None


def _seconds(moment: str) -> float:
    try:
        return datetime.datetime.fromisoformat(moment).timestamp()
    except ValueError:
        return 0.0


def await_reason(job: Json, patience: float) -> str | None:
    deadline, pause = time.monotonic() + patience, 0.5
    while not (found := reason(job)) and time.monotonic() < deadline:
        if pause == 0.5:
            report.say(f"Asking Google Cloud, for up to {patience:g} s, whether the pod was preempted.")
        time.sleep(pause)
        pause = min(5.0, pause * 1.5)
    return found


def review(job: Json, status: Json, patience: float) -> Json:
    """A bug, a cancel or a timeout stands whatever became of the pod, and so does a run that is still live."""
    cause = status["cause"] or {}
    if status["state"] == "succeeded":  # trainers that are warned save their state and exit with 0
        found = reason(job, status["ended"])
    elif status["state"] in ("lost", "failed") and cause.get("kind") in _UNCLEAR:
        recent = status["ended"] is None or time.time() - status["ended"] < _JUST_NOW
        found = await_reason(job, patience) if recent or status["state"] == "lost" else reason(job, status["ended"])
    else:
        found = None
    return preempted(job, status, found) if found else status


def preempted(job: Json, status: Json, found: str) -> Json:
    cause: Json = {
        "worker": None,
        "kind": "preempted",
        "summary": f"The pod {job['pod']} {found}.",
        "remedy": "`podplay recover` brings it back and starts the run again.",
        "detail": "",
        "echoes": [],
    }
    return {**status, "state": "preempted", "cause": cause}
