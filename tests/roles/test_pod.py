"""The role `pod` in a play on the pod that it is to delete."""

from tests.support.plays import note, perform, play, role
from tests.support.pods import eventually

LIVE = ["-i", "inventory.tpu.yml"]
DELETE = role("pod", vars={"podplay_pod_state": "absent", "podplay_yes": True})


def then_delete(*tasks, **variables):
    return {"block": list(tasks), "always": [{**DELETE, "vars": {**DELETE["vars"], **variables}}]}


def names(cloud):
    return [name for *_, name in cloud.nodes]


def test_always_deletes_the_plays_pod_after_a_failed_job_and_the_play_still_fails(customer, cloud):
    cloud.add("mine"), cloud.add("theirs", "v4-8")
    customer.write("job.py", "raise SystemExit('bad batch')")
    job = role("job", vars={"podplay_script": "job.py"})
    perform(customer, play(then_delete(job), hosts="pod_mine"), args=LIVE, code=2)
    assert names(cloud) == ["theirs"]


def test_the_rest_of_always_runs_and_one_hosts_failure_is_not_forgotten(customer, cloud):
    cloud.add("mine")
    task = then_delete({"fail": {}, "when": "tpu_worker == 1"})
    task["always"].append(note("deleted", "podplay_result.deleted"))
    played = perform(customer, play(task, hosts="pod_mine"), args=LIVE, code=2)
    assert played.notes("deleted") == {"mine-w0": ["mine"], "mine-w1": ["mine"]}


def test_a_play_on_localhost_drops_the_hosts_of_the_pod_that_it_deletes(customer, cloud):
    cloud.add("mine", "v4-8")
    delete = play(DELETE, hosts="localhost", vars={"podplay_pod": "mine"})
    assert perform(customer, delete, play(note("later", "1")), args=LIVE).notes("later") == {}


def test_a_worker_that_failed_earlier_is_saved_and_does_not_keep_the_pod(customer, cloud):
    cloud.add("mine")
    run = customer.start("print('up')")
    customer.podplay("wait", "--logs-dir", "elsewhere")
    first = {"fail": {}, "when": "tpu_worker == 0"}
    perform(customer, play(first, then_delete({"debug": {}})), args=LIVE, code=2)
    assert names(cloud) == []
    assert (customer.repo / f"podplay-logs/{run}/attempt-1/worker-0.log").read_text() == "up\n"


def test_an_unreachable_worker_keeps_the_pod_unless_forced_and_the_play_says_so(customer, cloud):
    cloud.add("mine")
    cloud.workers("mine")[0].stop()
    touch = role("workers", "exec", vars={"podplay_argv": "true"})
    kept = perform(customer, play(then_delete(touch), hosts="pod_mine"), args=LIVE, code=4)
    assert "`podplay down --pod mine --force` deletes it anyway" in kept.fatal("mine-w1")
    assert names(cloud) == ["mine"]

    cloud.workers("mine")[1].stop()  # Ansible runs `always` for no unreachable host, so only localhost is left
    on_workers = {**touch, "when": "inventory_hostname != 'localhost'"}
    perform(customer, play(then_delete(on_workers, podplay_force=True), hosts="pod_mine:localhost"), args=LIVE, code=4)
    assert names(cloud) == []


def test_a_pod_that_is_preempted_during_the_play_is_deleted_with_no_force(customer, cloud):
    node = cloud.add("mine", "v4-8")

    def preempt_once_listed(*exchange):
        cloud.on_answer = lambda *exchange: None
        cloud.preempt("mine")
        eventually(lambda: node["state"] == "PREEMPTED")

    cloud.on_answer = preempt_once_listed
    perform(customer, play(then_delete({"fail": {}}), hosts="pod_mine"), args=LIVE, code=2)
    assert (node["state"], names(cloud)) == ("DELETING", [])


def test_a_play_that_is_not_on_one_whole_pod_has_to_name_it(customer, cloud):
    cloud.real_workers = False
    cloud.add("mine"), cloud.add("theirs", "v4-8")
    lose_mine = {"fail": {}, "when": "tpu_pod == 'mine'"}
    forced = then_delete({"debug": {}}, podplay_force=True)
    for each in (play(lose_mine, forced), play(forced, hosts="pod_mine", serial=1), play(forced, hosts="localhost")):
        assert "Say which pod" in perform(customer, each, args=LIVE, code=2).out
    assert not cloud.changes()
