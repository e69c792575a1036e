"""Hands Jobs to Kueue, which resumes each when its turn has come, and reads from its Workloads why they wait.

It needs only the rights of Kueue's role for batch users, who may read LocalQueues and Workloads and change neither.
"""

from __future__ import annotations

import time

from ....module_utils.diagnosis import text
from ....module_utils.protocol.job import Job
from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from ...model.settings import Options
from ...output import report
from .cluster import KUEUE, Cluster, Refused

_QUEUE, _PRIORITY, _JOB_UID = (f"{KUEUE}/{name}" for name in ("queue-name", "priority-class", "job-uid"))
_FOR_A_WORKLOAD = 20.0  # seconds


def priority_classes(options: Options) -> dict[str, str]:
    """Returns the WorkloadPriorityClass of each priority that has one."""
    given = options["priority_classes"] or {}
    if wrong := given.keys() - {"high", "normal", "low"}:
        raise PodplayError(f"The option 'priority_classes' takes the keys high, normal and low, not '{min(wrong)}'.")
    return {"high": "high", "low": "low", **given}


def labels(job: Job, options: Options) -> dict[str, str]:
    """Returns the labels that hand a Job to Kueue, or none for a run that is to start at once."""
    if not (options["local_queue"] or job["queue"] or job["priority"] != "normal"):
        return {}
    priority = priority_classes(options).get(job["priority"])
    return {_QUEUE: options["local_queue"] or "default", **({_PRIORITY: priority} if priority else {})}


def _require_among(found: list[Json], name: str, missing: str, option: str) -> Json:
    by_name = {each["metadata"]["name"]: each for each in found}
    if name not in by_name:
        others = f"There are: {', '.join(sorted(by_name))}." if by_name else "There is none: ask the cluster's admin."
        raise PodplayError(f"{missing} '{name}'. Name one with the inventory's {option}. {others}", Exit.NOT_STARTED)
    return by_name[name]


def require_queue(cluster: Cluster, job: Json) -> None:
    """Refuses a Job whose queue or priority class does not exist. Kueue would accept it, and never resume it."""
    asked = job["metadata"]["labels"]
    if not cluster.kueue_version:
        raise PodplayError(
            "The cluster has no Kueue, which --queue, --sweep, --priority and the inventory's local_queue need. "
            "Have it installed, or drop them.",
            Exit.NOT_STARTED,
        )
    name, missing = asked.get(_QUEUE, "default"), f"The namespace {cluster.namespace} has no LocalQueue"
    queue = _require_among(cluster.kueue_objects("localqueues"), name, missing, "local_queue")
    if (active := _conditions(queue).get("Active")) and active["status"] == "False":
        report.warn(f"The LocalQueue {name} admits nothing for now: {_sentence(active['message'])}")
    if _PRIORITY in asked:
        try:
            classes = cluster.kueue_objects("workloadpriorityclasses", namespaced=False)
        except Refused as error:
            if error.status == 403:  # then `require_workload` finds out
                return
            raise
        _require_among(classes, asked[_PRIORITY], "The cluster has no WorkloadPriorityClass", "priority_classes")


def require_workload(cluster: Cluster, job: Json) -> None:
    """Waits until Kueue has made the Job's Workload, and refuses if it makes none."""
    deadline = time.monotonic() + _FOR_A_WORKLOAD
    while not _workloads(cluster, [job]):
        warnings = cluster.warnings(job["metadata"]["name"])
        if warnings or time.monotonic() > deadline:
            priority = job["metadata"]["labels"].get(_PRIORITY)
            of_class = f", and that the WorkloadPriorityClass '{priority}' exists" if priority else ""
            advice = f"Check that it runs, that it manages batch/job in the namespace {cluster.namespace}{of_class}."
            raise PodplayError("\n".join([f"Kueue has not taken the Job. {advice}", *warnings[-1:]]), Exit.NOT_STARTED)
        time.sleep(0.2)


def _workloads(cluster: Cluster, jobs: list[Json]) -> dict[str, Json]:
    """Returns Workloads, with those of these Jobs among them, by the uid of their Job."""
    selector = f"{_JOB_UID}={jobs[0]['metadata']['uid']}" if len(jobs) == 1 else _JOB_UID
    found = cluster.kueue_objects("workloads", label_selector=selector) if jobs else []
    return {each["metadata"]["labels"][_JOB_UID]: each for each in found}


def _conditions(thing: Json) -> dict[str, Json]:
    return {each["type"]: each for each in thing.get("status", {}).get("conditions", [])}


def _sentence(message: str) -> str:
    return text.harmless(" ".join(message.split())).rstrip(".") + "."


def reason(workload: Json | None) -> str:
    """Returns why the Job of this Workload is suspended."""
    if not workload:
        return "Its Job is suspended, and Kueue has no Workload for it."
    name, conditions = workload["metadata"]["name"], _conditions(workload)
    true = {kind: each["message"] for kind, each in conditions.items() if each["status"] == "True"}
    if "Finished" in true or workload["spec"].get("active") is False:
        why = true.get("Finished") or true.get("Evicted") or "it is deactivated"
        return f"Kueue will not start its Workload {name}: {_sentence(why)} Cancel it, and run again."
    checks = [each for each in workload.get("status", {}).get("admissionChecks", []) if each["state"] != "Ready"]
    if "QuotaReserved" in true and checks:
        return _sentence(f"Kueue waits for the admission check {checks[0]['name']}. {checks[0]['message']}")
    if "QuotaReserved" in conditions and "QuotaReserved" not in true:
        return f"Kueue says: {_sentence(conditions['QuotaReserved']['message'])}"
    if "Evicted" in true:
        return f"Kueue says: {_sentence(true['Evicted'])}"
    return f"It waits for its turn in the LocalQueue {workload['spec'].get('queueName')}."


def reasons(cluster: Cluster, jobs: list[Json]) -> list[str]:
    """Returns for each of these suspended Jobs why it waits."""
    try:
        workloads = _workloads(cluster, jobs)
    except Refused as error:
        return [f"Its Job is suspended, and its Workload cannot be read. {error}"] * len(jobs)
    return [reason(workloads.get(job["metadata"]["uid"])) for job in jobs]
