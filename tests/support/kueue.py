"""A stand-in for Kueue's controllers, after its jobframework reconciler and its scheduler. It has no webhooks.

All LocalQueues share one quota, which is counted in pods.
"""

import threading
import time

from tests.support.emulator import now
from tests.support.pods import eventually

GROUP = "kueue.x-k8s.io"
API, JOB_UID = f"/apis/{GROUP}/v1beta2", f"{GROUP}/job-uid"
_KINDS = {"LocalQueue": "localqueues", "Workload": "workloads", "WorkloadPriorityClass": "workloadpriorityclasses"}


def _is(thing, kind):
    return any(
        each["type"] == kind and each["status"] == "True" for each in thing.get("status", {}).get("conditions", [])
    )


class Kueue:
    def __init__(self, plane, namespace):
        self.plane, self.namespace = plane, namespace
        self.quota, self.manages = 0, True
        self.admitted, self.preempted = [], set()  # the names of Jobs
        self._jobs, self._own = f"/apis/batch/v1/namespaces/{namespace}/jobs", f"{API}/namespaces/{namespace}"
        self._closed = False
        self.install()
        eventually(lambda: all(plane.call("GET", f"{API}/{plural}") for plural in _KINDS.values()))
        threading.Thread(target=self._serve, daemon=True).start()

    def install(self):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        version = {"name": "v1beta2", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
        for kind, plural in _KINDS.items():
            scope = "Cluster" if kind == "WorkloadPriorityClass" else "Namespaced"
            spec = {"group": GROUP, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]}
            definition = {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec}
            self.plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)

    def add(self, kind, name, metadata=(), **body):
        place = API if kind == "WorkloadPriorityClass" else self._own
        whole = {"apiVersion": f"{GROUP}/v1beta2", "kind": kind, "metadata": {"name": name, **dict(metadata)}, **body}
        assert self.plane.call("POST", f"{place}/{_KINDS[kind]}?fieldValidation=Strict", whole)

    def close(self):
        self._closed = True

    def _serve(self):
        while not self._closed:
            if self.manages:
                self._reconcile()
            time.sleep(0.2)

    def _reconcile(self):
        jobs = self.plane.call("GET", f"{self._jobs}?labelSelector={GROUP}/queue-name")["items"]
        workloads = self.plane.call("GET", f"{self._own}/workloads")["items"]
        by_uid = {each["metadata"]["labels"][JOB_UID]: each for each in workloads}
        used, waiting = 0, []
        for job in jobs:
            name, count, workload = (
                job["metadata"]["name"],
                job["spec"]["parallelism"],
                by_uid.get(job["metadata"]["uid"]),
            )
            if _is(job, "Complete") or _is(job, "Failed"):
                if workload and not _is(workload, "Finished"):
                    self._set(workload, "Finished", "True", "Succeeded" if _is(job, "Complete") else "Failed", "")
            elif not workload or workload["spec"]["podSets"][0]["count"] != count:
                self._suspend(job, True)
                if workload:
                    self.plane.call("DELETE", f"{self._own}/workloads/{workload['metadata']['name']}")
                elif not job["status"].get("active"):
                    self._make_workload(job)
            elif _is(workload, "QuotaReserved"):
                used += count
                self._suspend(job, name in self.preempted)
                if name in self.preempted and job["spec"]["suspend"] and not job["status"].get("active"):
                    self._set(workload, "QuotaReserved", "False", "Pending", "Preempted to accommodate a workload")
            else:
                self._suspend(job, True)
                waiting += [] if name in self.preempted else [(-workload["spec"]["priority"], name, count, workload)]
        for _, name, count, workload in sorted(waiting):
            if (lacking := used + count - self.quota) > 0 and count:
                why = f"insufficient unused quota for pods in flavor default, {lacking} more needed"
                self._set(
                    workload, "QuotaReserved", "False", "Pending", f"couldn't assign flavors to pod set main: {why}"
                )
            else:
                used += count
                self.admitted += [name] if count else []
                self._set(workload, "QuotaReserved", "True", "QuotaReserved", "Quota reserved in ClusterQueue team")

    def _suspend(self, job, suspend):
        if job["spec"]["suspend"] != suspend:
            path = f"{self._jobs}/{job['metadata']['name']}"
            self.plane.call("PATCH", path, {"spec": {"suspend": suspend}})
            if suspend:
                self.plane.call("PATCH", f"{path}/status", {"status": {"startTime": None}})

    def _make_workload(self, job):
        about, priority = job["metadata"], {"value": 0}
        if wanted := about["labels"].get(f"{GROUP}/priority-class"):
            priority = self.plane.call("GET", f"{API}/workloadpriorityclasses/{wanted}")
        if priority:  # without its class, a Job gets no Workload and stays suspended
            owner = {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "name": about["name"],
                "uid": about["uid"],
                "controller": True,
            }
            pods = {
                "name": "main",
                "count": job["spec"]["parallelism"],
                "template": {"spec": job["spec"]["template"]["spec"]},
            }
            spec = {
                "queueName": about["labels"][f"{GROUP}/queue-name"],
                "priority": priority["value"],
                "podSets": [pods],
            }
            self.add(
                "Workload",
                f"job-{about['name']}",
                {"labels": {JOB_UID: about["uid"]}, "ownerReferences": [owner]},
                spec=spec,
            )

    def _set(self, workload, kind, status, reason, message):
        condition = {"type": kind, "status": status, "reason": reason, "message": message}
        if not any(condition.items() <= each.items() for each in workload.get("status", {}).get("conditions", [])):
            path = f"{self._own}/workloads/{workload['metadata']['name']}/status?fieldValidation=Strict"
            self.plane.call("PATCH", path, {"status": {"conditions": [{**condition, "lastTransitionTime": now()}]}})
