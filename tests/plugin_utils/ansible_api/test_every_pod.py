"""--all-pods."""

from tests.support.emulator import PROJECT, ZONE
from tests.support.plays import Played, note, perform, play, role


def test_a_chore_goes_to_every_pod_whatever_becomes_of_it_on_one(user, new_pod):
    pod = new_pod(3)
    places = dict(zip(pod.hosts, [("a", 0), ("b", 0), ("b", 1)], strict=True))
    user.inventory = pod.write_inventory(
        "two", lambda host: dict(zip(("tpu_pod", "tpu_worker"), places[host], strict=True))
    )
    run = user.run("", "--pod", "b", "--json").json()["run"]

    failing = user.podplay(
        "exec", "--all-pods", "--", "echo of $PODPLAY_WORKER_COUNT; [ $PODPLAY_WORKER_COUNT = 2 ]", code=1
    )
    assert failing.out == "== a\n[w0] of 1\n== b\n[w0-1] of 2\n"
    assert "a: On worker 0: exit code 1" in failing.err

    assert user.status("--all-pods")["a"] == {"result": None, "error": None}
    assert user.podplay("prune", "--all-pods", "--json", "--older-than", "0", "--dry-run").json()["b"]["result"]
    states = perform(
        user,
        play(
            role("job", "status"),
            note("run", "podplay_result.status.run | default('')"),
            vars={"podplay_all_pods": True},
        ),
    )
    assert states.notes("run") == {"node0": "", "node1": run, "node2": run}

    pod[0].stop()
    report = user.podplay("doctor", "--all-pods", "--json", code=4).json()
    assert (report["a"]["error"], report["b"]["error"]) == ("Failed: SSH.", None)
    assert "not both" in user.podplay("status", run, "--all-pods", code=2).err
    assert "with --pod" in user.podplay("status", "--pod", "a", "--all-pods", code=2).err


def test_a_pod_that_is_not_ready_fails_each_verb_and_keeps_it_from_no_other(customer, cloud):
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\npods: 'ours-*'")
    cloud.add("ours-fine", "v4-8")
    cloud.real_workers = False
    cloud.add("ours-spot", state="PREEMPTED"), cloud.add("theirs", state="PREEMPTED")
    cloud.add_queue("ours-queued", ["ours-queued"])
    cloud.suspend((PROJECT, ZONE, "ours-queued"))  # it then has no node, so no inventory sees it

    for verb, *args in (("doctor",), ("status",), ("prune", "--dry-run"), ("exec", "--", "true")):
        report = customer.podplay(verb, "--all-pods", "--json", *args, code=3).json()
        errors = {name: each["error"] for name, each in report.items()}
        assert errors.keys() == {"ours-fine", "ours-queued", "ours-spot"} and errors["ours-fine"] is None
        for name, state in (("ours-queued", "SUSPENDED"), ("ours-spot", "PREEMPTED")):
            assert f"{name} is {state}" in errors[name] and "`podplay up` replaces" in errors[name]
    every = ["-i", "inventory.tpu.yml", "-e", "podplay_all_pods=true"]
    played = Played(customer.playbook("status", *every, code=2))
    assert played.hosts_that("failed") == ["localhost"]
    assert "ours-spot is PREEMPTED" in played.fatal("localhost")
    assert "ours-spot" in customer.podplay("status", "--all-pods", "--limit", "pod_ours_fine").err


def test_a_zone_that_does_not_answer_is_a_failure(customer, cloud):
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nzones: all")
    cloud.add("fine", "v4-8")
    cloud.silent_zones = {"asia-east1-c"}
    result = customer.podplay("exec", "--all-pods", "--", "echo here", code=4)
    assert (result.out, "asia-east1-c" in result.err) == ("== fine\n[w0] here\n", True)
