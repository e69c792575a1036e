"""`down` saves many runs in several processes."""

import json
import time

from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import preemption

from tests.support.pods import eventually


def test_down_loses_none_of_many_runs_and_asks_the_cloud_once_for_all(customer, cloud):
    cloud.add("a", "v4-8")
    run, (host,) = customer.start("print('done')"), cloud.workers("a")
    eventually(lambda: not host.processes())
    names = host.copy_run(run, 120)
    in_the_way = customer.write(f"podplay-logs/{names[1]}", "")  # of a forked share
    refused = customer.podplay("down", "--pod", "a", "--yes", code=3)
    assert names[1] in refused.err and "not deleted" in refused.err
    in_the_way.unlink()

    asked = len(cloud.requests)
    played = customer.playbook("down", "-i", "inventory.tpu.yml", "-e", "podplay_pod=a podplay_yes=true")
    assert "a is deleted" in played.out
    assert len(cloud.requests) - asked < 20
    for name in (run, *names):
        folder = customer.repo / "podplay-logs" / name / "attempt-1"
        assert played.out.count(f"Collected the run {name} ") == 1
        assert "done" in (folder / "worker-0.log").read_text()
        assert json.loads((folder / "status.json").read_text())["state"] == "succeeded"


def test_no_run_is_spared_on_a_pod_that_anything_has_befallen_since_the_first(monkeypatch):
    event = time.time()
    monkeypatch.setattr(preemption, "reason", lambda job: "had maintenance" if job["created"] < event else None)
    runs = {"before": ("a", event - 1), "after": ("a", event + 1), "elsewhere": ("b", event + 1)}
    jobs = [{"run": run, "cloud": {"pod": pod}, "created": created} for run, (pod, created) in runs.items()]
    assert preemption.spared(jobs[::-1]) == {"elsewhere"}
