"""Runs and events as a store holds them, for any time in the past."""

import os

from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import restarts
from ansible_collections.podplay.tpu.plugins.module_utils.store import layout
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import outline

HOUR, DAY, MARCH = 3600, 86400, 1772323200  # 2026-03-01, in UTC


def facts(created, tier, accelerator_type="v5litepod-16"):
    return {"accelerator_type": accelerator_type, "tier": tier, "chips": 16, "labels": {}, "created": created}


def stored_run(created, hours, owner, pod, pod_facts, state="succeeded", queued=0):
    """Returns the name and the record of a run on four workers of four chips."""
    run, start = f"{layout.first_id(created)}-{os.urandom(3).hex()}", created + queued * HOUR
    job = {**outline(run, 1, pod, 4, created), "owner": owner, "chips_per_worker": 4, "pod_facts": pod_facts}
    job.update(queue=bool(queued), split={"chips": None}, code={**job["code"], "project": "model-0123abcd"})
    times = {"created": created, "turn": start, "started": start, "ended": start + hours * HOUR}
    records = {n: {"worker": n, "state": state, "stop": None, "tasks": [], **times} for n in range(4)}
    return layout.entry(run), {"format": 1, "job": job, "seen": restarts.status(job, records, {})}


def event(when, action, pod, **details):
    name = f"{layout.AUDIT}{layout.first_id(when)}-0.{action}.json"
    return name, {"time": when, "action": action, "by": "olga", "pod": pod, **details}
