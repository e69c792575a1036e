"""What a release left in a store opens after an upgrade, on a machine that has nothing else."""

from types import SimpleNamespace

import pytest

from tests.released.interface import RELEASED, holds
from tests.released.recordings import ORIGIN, Recording, check_collected, first_line
from tests.support.emulator import PROJECT, ZONE
from tests.support.whole_cloud import unattended_user, whole_cloud

EXIT = RELEASED["exit_codes"]
TRIALS = {"01": "first", "02": "raise", "03": "third"}


@pytest.fixture
def old(tmp_path, base_env):
    """The bucket, the preempted pod `p` and its unattended run's schedule and secret, as a7ec2f5 left them."""
    with whole_cloud(tmp_path, base_env) as world:
        user = unattended_user(tmp_path / "ada", world, "tpu")
        user.git("remote", "add", "origin", ORIGIN)
        key = " ".join((user.home / ".ssh/google_compute_engine.pub").read_text().split()[:2])
        recording = Recording("a7ec2f5", "store", tmp_path, endpoint=world.cloud.endpoint, user_key=key)
        world.bucket.objects.update({f"team/{name}": (data, 1) for name, data in recording.files("bucket").items()})
        world.cloud.nodes[PROJECT, ZONE, "p"] = recording.value("node")
        next(world.cloud._ids)  # the recorded pod has the first id
        for kind, names in recording.value("scheduling").items():
            getattr(world.scheduling, kind).update({name: {"name": name} for name in names})
        yield SimpleNamespace(**vars(world), user=user, runs=recording.runs)


def test_ended_runs_are_listed_shown_compared_and_collected(old):
    user, runs = old.user, old.runs
    listed = {each["run"]: each["state"] for each in user.podplay("runs", "--json").json()}
    assert listed.pop(runs["wait"]) in ("running", "unknown", "preempted")  # by how long ago it was recorded
    trials = {
        f"{runs['sweep']}-{number}": "failed" if word == "raise" else "succeeded" for number, word in TRIALS.items()
    }
    assert listed == {runs["crash"]: "succeeded", runs["output"]: "succeeded", **trials}

    restarted = holds("status after a restart", user.status(runs["crash"]))
    assert (restarted["state"], restarted["attempt"]) == ("succeeded", 2)
    assert f"[w0-1] {first_line('crash', 2)}" in user.podplay("logs", runs["crash"]).out
    assert f"[w0-1] {first_line('crash', 1)}" in user.podplay("logs", runs["crash"], "--attempt", "1").out
    user.podplay("collect", runs["crash"])
    check_collected(user, runs["crash"], "crash", attempt=1)
    check_collected(user, runs["crash"], "crash", attempt=2)
    user.podplay("collect", "baseline")
    check_collected(user, runs["output"], "output")
    assert user.podplay("diff", runs["crash"], "baseline", "--json").json()["code"].endswith("\n+# an edit\n")


def test_a_sweep_is_shown_and_collected_and_its_failed_trial_repeated(old):
    user, sweep = old.user, old.runs["sweep"]
    status = holds("status of a sweep", user.status(sweep))
    assert (status["state"], status["cause"]["summary"]) == ("failed", "KeyError: 'mine'")
    assert [(each["trial"], each["args"], each["state"]) for each in status["trials"]] == [
        (1, ["first"], "succeeded"),
        (2, ["raise"], "failed"),
        (3, ["third"], "succeeded"),
    ]
    assert holds("collect of a sweep", user.podplay("collect", sweep, "--json").json())["missing"] == []
    for number, word in TRIALS.items():
        check_collected(user, f"{sweep}-{number}", word)

    old.cloud.add("new", "v4-16")
    again = user.podplay("rerun", sweep, "--failed", "--pod", "new", "--json", code=EXIT["failed"]).json()
    assert [(each["args"], each["cause"]["summary"]) for each in again["trials"]] == [(["raise"], "KeyError: 'mine'")]


def test_a_run_is_repeated_on_another_pod_with_its_code_packages_and_output_paths(old):
    old.cloud.add("new", "v4-16")
    again = old.user.podplay("rerun", "baseline", "--pod", "new", "--json").json()
    check_collected(old.user, again["run"], "output")


def test_an_unattended_run_between_two_pods_is_shown_and_cancelled(old):
    user, run = old.user, old.runs["wait"]
    status = user.status(run)
    assert (status["state"], status["cause"]["kind"]) == ("preempted", "preempted")
    assert f"[w0-1] {first_line('wait')}" in user.podplay("logs", run).out
    user.podplay("collect", run)
    check_collected(user, run, "wait")
    assert "unattended run" in user.podplay("down", "--dead", "--yes").err
    assert len(old.scheduling.left()) == 3

    assert "not come back" in user.podplay("cancel", run).err
    assert old.scheduling.left() == []
    user.podplay("down", "--dead", "--yes")
    assert not old.cloud.nodes
