"""What is made of a Job's pods, from one look at them to the next, and of its Workload."""

import json

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.kubernetes import kueue
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.kubernetes.manifests import (
    CANCELLED_BY,
    RESTART_COUNT,
)
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.kubernetes.watch import JobWatcher, by_attempt
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import outline

JOB = outline("r", 1, "p", 1)


def pod(restarts=0, **end):
    notes = {"batch.kubernetes.io/job-completion-index": "0", RESTART_COUNT: str(restarts)}
    state = {"terminated": {"exitCode": 1, "message": json.dumps(end)}} if end else {"running": {}}
    status = {"phase": "Running", "containerStatuses": [{"name": "job", "state": state}]}
    return {"metadata": {"annotations": notes}, "status": status}


def test_a_pod_that_was_last_seen_with_only_its_sidecar_running_has_ended_once_it_is_gone():
    job = {"metadata": {"annotations": {CANCELLED_BY: "ada"}}, "spec": {}, "status": {}}
    watch = JobWatcher(None, lambda: JOB)
    looks = [pod(exit_code=0, stopped=True)], []
    assert [watch.see(job, pods, None).status()["state"] for pods in looks] == ["stopping", "cancelled"]


def test_pods_belong_to_their_attempts_even_when_the_jobs_count_starts_over():
    first, second = (
        pod(n - 1, restart={"attempt": n + 1, "restarted": n, "earlier": [{"attempt": n}]}) for n in (1, 2)
    )
    job, attempts = by_attempt(JOB, [first, second])
    assert (job["attempt"], job["earlier"]) == (3, [{"attempt": 1}, {"attempt": 2}])
    assert attempts == {1: {0: first}, 2: {0: second}, 3: {}}
    assert by_attempt({**job, "attempt": 4}, [first, second, resumed := pod()])[1] == {4: {0: resumed}}


@pytest.mark.parametrize(
    ("spec", "conditions", "checks", "words"),
    [
        ({}, [], [], "It waits for its turn in the LocalQueue q."),
        ({}, [("QuotaReserved", "False", "ClusterQueue c is inactive")], [], "Kueue says: ClusterQueue c is inactive."),
        ({}, [("QuotaReserved", "True", "")], [{"name": "dws", "state": "Pending", "message": ""}], "check dws."),
        (
            {"active": False},
            [("Evicted", "True", "The workload is deactivated")],
            [],
            "deactivated. Cancel it, and run again.",
        ),
    ],
)
def test_why_a_workload_waits(spec, conditions, checks, words):
    status = {"conditions": [dict(zip(("type", "status", "message"), each, strict=True)) for each in conditions]}
    workload = {
        "metadata": {"name": "w"},
        "spec": {"queueName": "q", **spec},
        "status": {**status, "admissionChecks": checks},
    }
    assert kueue.reason(workload).endswith(words)
