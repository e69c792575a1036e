"""A run outlives its pod and the machine that launched it."""

import json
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
    if attempt == "1" and me == 1:
        os.abort()
    time.sleep(600 * (attempt != "3"))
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
    launch = ["--store", bucket.address, "--env-file", "keys.env", "--recover", "1", "--restarts", "1", "--name", "big"]
    bucket.others = {"get", "list"}
    refused = customer.run(TRAINING, *launch, code=3).err
    assert "workers 0-1" in refused and "roles/storage.objectUser" in refused and not bucket.names()
    bucket.others = EVERYTHING
    run = customer.start(TRAINING, *launch)
    eventually(lambda: len(bucket.names(f"runs/{run}/attempt-2/records/")) == 2, 200)  # a restart is no recovery
    for vm in cloud.workers("my-tpu"):
        vm.give_notice()
    for number in range(2):
        eventually(lambda n=number: bucket.read(f"runs/{run}/attempt-2/logs/worker-{n}.log/000000"), 200)
        # A restart begins with the last attempt's file, which may be uploaded first.
        eventually(lambda n=number: bucket.read(f"runs/{run}/attempt-2/worker-{n}/output/weights") == b"2")
        eventually(lambda n=number: b"weights" in (bucket.read(f"runs/{run}/attempt-2/manifests/{n}.json") or b""))
    eventually(lambda: len(bucket.names(f"runs/{run}/attempt-1/whole/")) == 2, 200)
    cloud.preempt("my-tpu")
    shutil.rmtree(customer.folder)

    bob = cloud_user(tmp_path / "bob", cloud)
    bob.env["PODPLAY_USER"] = "bob"
    bob.write("group_vars/all.yml", f"podplay_store: {bucket.address}\n")
    shown = bob.podplay("logs", "big")
    assert "attempt 2 on 1 ********" in shown.out and "may end early" in shown.err
    both = [bob.background("recover", run, TOKEN=SECRET, PODPLAY_HOME=str(tmp_path / name)) for name in ("one", "two")]
    said = "".join(each.output.read_text() for each in both if each.wait(300) == 0)
    assert said.count("is now on attempt 3") == 1 and said.count(f"The run {run}") == 2, said
    assert "metadata wandb" in said
    eventually(lambda: b'"seen"' in bucket.read(f"runs/{run}.json"), 200)
    assert not any(SECRET.encode() in data for data, _ in bucket.objects.values())

    cloud.preempt("my-tpu")
    (listed,) = bob.podplay("runs", "--all-projects", "--json").json()
    assert (listed["state"], listed["attempt"], listed["owner"]) == ("succeeded", 3, "ada@example.org")
    assert "attempt 2 on 0" in bob.podplay("logs", run, "--attempt", "2").out
    assert bob.podplay("collect", run, "--json").json()["missing"] == []
    for attempt in (1, 2, 3):
        assert (bob.logs(attempt) / "worker-1/output/weights").read_text() == str(attempt)
        assert f"attempt {attempt}" in (bob.logs(attempt) / "worker-1.log").read_text()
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


WAITING = script("""
    attempt = os.environ["PODPLAY_ATTEMPT"]
    print(*sys.argv[1:], "in attempt", attempt)
    open(os.environ["PODPLAY_OUTPUT"] + "/result", "w").write(sys.argv[1])
    while sys.argv[1].startswith("/") and not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
    if sys.argv[1] == "crash" and attempt == "1":
        os.abort()
    sys.exit(sys.argv[1] == "bad" and "a bad trial")
""")


def test_a_queue_is_in_the_store_from_its_submission_to_its_last_attempt(user, pod, tmp_path):
    shared, store = tmp_path / "shared", ["--store", tmp_path / "shared"]

    def stored(name):
        return json.loads((shared / "runs" / name).read_text()) if (shared / "runs" / name).exists() else {}

    (tmp_path / "lines").write_text("good\ncrash\nbad\nnever\n")
    user.start(WAITING, *store, "--", tmp_path / "go")
    refused = user.start(WAITING, *store, "--queue", "-e", "podplay_min_disk=999999999", "--", "refused")
    sweep = user.start(WAITING, *store, "--sweep", tmp_path / "lines", "--independent", "--restarts", 1)
    trials = [f"{sweep}-0{number}" for number in range(1, 5)]
    assert [stored(f"{run}.json")["job"]["run"] for run in (refused, *trials)] == [refused, *trials]
    eventually(lambda: all(stored(f"{run}/attempt-1/records/0.json").get("state") == "queued" for run in trials))
    user.podplay("cancel", trials[3])
    (tmp_path / "go").touch()
    pod.until_over(refused)
    shutil.rmtree(user.home / ".local/state/podplay")
    for host in pod.hosts:
        assert "Traceback" not in (host.root / "daemon.log").read_text()
        shutil.rmtree(host.root / "runs")

    states = {each["run"]: (each["state"], each["attempt"]) for each in user.podplay("runs", "--json", *store).json()}
    assert [states[run] for run in (refused, *trials)] == [
        ("failed", 1),
        ("succeeded", 1),
        ("succeeded", 2),
        ("failed", 1),
        ("cancelled", 1),
    ]
    collected = user.podplay("collect", sweep, "--json", *store).json()
    assert ([each["run"] for each in collected["trials"]], collected["missing"]) == (trials, [])
    logs = sorted(path.read_text().partition("\n")[0] for path in user.repo.glob("podplay-logs/*/*/*.log"))
    assert logs == ["bad in attempt 1", "crash in attempt 1", "crash in attempt 2", "good in attempt 1"]
    assert len(list(user.repo.glob("podplay-logs/*/*/*/output/result"))) == 4
    again = user.podplay("rerun", sweep, "--failed", "--json", *store, "-e", "tpu_pod=another", code=1).json()
    assert [each["args"] for each in again["trials"]] == [["bad"], ["never"]]


def test_a_sweep_that_lost_its_pod_is_preempted_and_has_each_trials_log(customer, cloud, bucket, tmp_path):
    cloud.add("my-tpu", "v4-16", schedulingConfig={"spot": True})
    bucket.others, store = EVERYTHING, ["--store", bucket.address]
    (tmp_path / "lines").write_text("bad\n/one\n/two\nnever\n")
    sweep = customer.start(WAITING, *store, "--sweep", tmp_path / "lines", "--independent")
    eventually(lambda: b'"seen"' in bucket.read(f"runs/{sweep}-01.json"), 200)
    eventually(lambda: len(bucket.names(f"runs/{sweep}-04/attempt-1/records/")) == 2, 200)
    for vm in cloud.workers("my-tpu"):
        vm.give_notice()
    eventually(lambda: all(bucket.names(f"runs/{sweep}-0{number}/attempt-1/logs/") for number in (2, 3)), 200)
    cloud.preempt("my-tpu")
    elsewhere = {"PODPLAY_HOME": str(tmp_path / "elsewhere")}
    trials = customer.podplay("status", sweep, "--json", *store, **elsewhere).json()["trials"]
    assert [each["state"] for each in trials] == ["failed", "preempted", "preempted", "preempted"]
    assert f"{sweep}-04 is not wholly" not in customer.podplay("collect", sweep, *store, **elsewhere).err
    logs = sorted(path.read_text().partition(" ")[0] for path in customer.repo.glob("podplay-logs/*/*/*.log"))
    assert logs == ["/one", "/two", "bad"]


def test_a_queued_run_that_is_recovered_waits_its_turn_again(customer, cloud, tmp_path):
    cloud.add("my-tpu", "v4-8", schedulingConfig={"spot": True})
    store = ["--store", tmp_path / "shared"]
    runs = [customer.start(WAITING, *store, "--queue", "--", word) for word in (tmp_path / "go", "second")]
    cloud.preempt("my-tpu")
    elsewhere = {"PODPLAY_HOME": str(tmp_path / "elsewhere")}
    states = [customer.podplay("recover", run, "--json", *store, **elsewhere).json()["state"] for run in runs]
    assert states[1] == "queued"
    (tmp_path / "go").touch()
    assert "second in attempt 2" in customer.podplay("logs", runs[1], "-f", *store, **elsewhere).out
