"""The requests that a controller would send for a start, made from a ticket. Pure."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from ..protocol.endpoints import endpoint

if TYPE_CHECKING:
    from ..protocol import requests
    from ..protocol.job import Job
    from ..protocol.tickets import Step, Ticket


def gate(job: Job, ticket: Ticket, shares: bool) -> requests.Gate:
    terms, worker = ticket["terms"], ticket["worker"]
    return {
        "job": job,
        "ports": [port for task in ticket["tasks"] for port in task["ports"]],
        "min_disk": terms["min_disk"],
        "linger": terms["linger"],
        "hub": terms["channel_port"] if worker == 0 and job["worker_count"] > 1 and not shares else None,
        "coordinator": terms["coordinator_port"] if worker == terms["coordinator"] else None,
    }


def prepare(job: Job, ticket: Ticket, step: Step) -> requests.Prepare:
    addresses = [steward["address"] for steward in ticket["stewards"]]
    tasks = [copy.deepcopy(task) for task in ticket["tasks"] if step.get("seat", task["task"]) == task["task"]]
    for task in tasks:
        task["env"].update(PODPLAY_RUN=job["run"], PODPLAY_ATTEMPT=str(job["attempt"]))
        if task["peers"] == "given" and (bound := step.get("coordinator")):
            join = task["boot"]["join"]
            join["address"] = endpoint(addresses[ticket["terms"]["coordinator"]], bound[1])
            join["bind"], join["host"] = endpoint(*bound), addresses[ticket["worker"]]
    return {
        "job": job,
        "worker": ticket["worker"],
        "tasks": tasks,
        "channel": {"token": step["token"], "address": addresses[0], "port": step.get("hub")},
        "secrets": ticket["secrets"],
    }
