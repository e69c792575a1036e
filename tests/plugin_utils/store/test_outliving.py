"""A run outlives its pod and the machine that launched it."""

import shutil

import pytest

from tests.support.bucket import EVERYTHING, FakeBucket
from tests.support.cloud import cloud_user
from tests.support.emulator import Emulator
from tests.support.jobs import script
from tests.support.pods import eventually

TRAINING = script("""
    attempt = os.environ["PODPLAY_ATTEMPT"]
    open(os.environ["PODPLAY_OUTPUT"] + "/weights", "w").write(attempt)
    print("attempt", attempt, "on", me, os.environ["TOKEN"])
    time.sleep(600 * (attempt == "1"))
""")
SECRET = "hunter2-of-the-lab"


@pytest.fixture
def bucket():
    fake = FakeBucket()
    yield fake
    fake.close()


@pytest.fixture
def cloud(tmp_path, base_env, bucket):
    emulator = Emulator(tmp_path / "cloud", {**base_env, **bucket.env})
    yield emulator
    emulator.close()


def test_a_colleague_recovers_a_run_with_nothing_but_the_bucket(customer, cloud, bucket, tmp_path):
    cloud.add("my-tpu", "v4-16", schedulingConfig={"spot": True}, metadata={"wandb": SECRET})
    customer.write("keys.env", f"TOKEN={SECRET}\n")
    launch = ["--store", bucket.address, "--env-file", "keys.env", "--recover", "2", "--name", "big"]
    bucket.others = {"get", "list"}
    refused = customer.run(TRAINING, *launch, code=3).err
    assert "workers 0-1" in refused and "roles/storage.objectUser" in refused and not bucket.names()
    bucket.others = EVERYTHING
    run = customer.start(TRAINING, *launch)
    for vm in cloud.workers("my-tpu"):
        vm.give_notice()
    for number in range(2):
        eventually(lambda n=number: bucket.read(f"runs/{run}/attempt-1/logs/worker-{n}.log/000000"), 200)
        eventually(lambda n=number: b"weights" in (bucket.read(f"runs/{run}/attempt-1/manifests/{n}.json") or b""))
    cloud.preempt("my-tpu")
    shutil.rmtree(customer.folder)

    bob = cloud_user(tmp_path / "bob", cloud)
    bob.env["PODPLAY_USER"] = "bob"
    bob.write("group_vars/all.yml", f"podplay_store: {bucket.address}\n")
    shown = bob.podplay("logs", "big")
    assert "attempt 1 on 1 ********" in shown.out and "may end early" in shown.err
    both = [bob.background("recover", run, TOKEN=SECRET, PODPLAY_HOME=str(tmp_path / name)) for name in ("one", "two")]
    said = "".join(each.output.read_text() for each in both if each.wait(300) == 0)
    assert said.count("is on its attempt 2") == 1 and said.count(f"The run {run}") == 2, said
    assert "does not have the metadata wandb" in said
    eventually(lambda: b'"seen"' in bucket.read(f"runs/{run}.json"), 200)
    assert not any(SECRET.encode() in data for data, _ in bucket.objects.values())

    cloud.preempt("my-tpu")
    (listed,) = bob.podplay("runs", "--all-projects", "--json").json()
    assert (listed["state"], listed["attempt"], listed["owner"]) == ("succeeded", 2, "ada@example.org")
    assert "attempt 1 on 0" in bob.podplay("logs", run, "--attempt", "1").out
    assert bob.podplay("collect", run, "--json").json()["missing"] == []
    for attempt in (1, 2):
        assert (bob.logs(attempt) / "worker-1/output/weights").read_text() == str(attempt)
        assert f"attempt {attempt}" in (bob.logs(attempt) / "worker-0.log").read_text()
    (project,) = tmp_path.glob("*/code/*.git")
    assert "keys.env" not in bob.git("-C", project, "ls-tree", "-r", next(project.glob("kept/*")).name)


def test_a_folder_is_enough_to_judge_compare_and_repeat_a_run_on_another_pod(user, pod, tmp_path):
    store = ["--store", tmp_path / "shared"]
    run = user.start(script("print('from', me)\nif me == 1: raise ValueError(sys.argv[1])"), *store, "--", "first")
    eventually(lambda: '"seen"' in (tmp_path / f"shared/runs/{run}.json").read_text(), 200)
    shutil.rmtree(user.home / ".local/state/podplay")
    for host in pod.hosts:
        shutil.rmtree(host.root / "runs")
    cause = user.status(run, *store)["cause"]
    assert (cause["worker"], cause["summary"]) == (1, "ValueError: first")
    user.write("job.py", "edited")
    assert "+edited" in user.podplay("diff", run, *store).out
    elsewhere = ["-e", "tpu_pod=another"]
    assert "ValueError: again" in user.podplay("rerun", run, *store, *elsewhere, "--", "again", code=1).err
