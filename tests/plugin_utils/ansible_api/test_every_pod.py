"""--all-pods."""

from tests.support.plays import note, perform, play, role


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
    assert "does not go with --pod" in user.podplay("status", "--pod", "a", "--all-pods", code=2).err
