"""A run's results are its own and come back, with nobody watching."""

import json
import shutil
import stat

from tests.support.emulator import DEFAULT_ACCOUNT
from tests.support.jobs import GATED, script
from tests.support.plays import perform, play
from tests.support.pods import eventually
from tests.support.user import User

RESULT = script("""
    print("found", os.path.exists("result.json"), open("data.txt").read())
    if sys.argv[1] != "none":
        open("result.json", "w").write(sys.argv[1])
""")


def until_idle(hosts):
    eventually(lambda: not any(host.processes() for host in hosts), 180)


def collected(user, run, name):
    return [path.read_text() for path in sorted(user.repo.glob(f"podplay-logs/{run}/attempt-*/worker-*/{name}"))]


def test_trials_and_queued_runs_get_their_own_files_and_no_others(user, pod, tmp_path):
    gate, lines = tmp_path / "gate", user.write("../lines", "a\nb\nc\nnone")
    user.start(GATED + "open('data.txt', 'w').write('data')", "--", gate)
    asked = ["--queue", "--output", "result.json"]
    runs = [user.start(RESULT, *asked, "--", word) for word in ("first", "second", "none")]
    sweeps = [user.start(RESULT, *asked, "--sweep", lines, *more) for more in ([], ["--independent"])]
    gate.touch()
    until_idle(pod.hosts)

    said = [user.podplay("collect", each).err for each in (*runs, *sweeps)]
    assert [collected(user, run, "workdir/result.json") for run in runs] == [["first"] * 3, ["second"] * 3, []]
    assert "files of --output" in said[2]
    assert (user.repo / f"podplay-logs/{runs[1]}/attempt-1/worker-0.log").read_text() == "found True data\n"
    for sweep, copies in zip(sweeps, (3, 1), strict=True):
        found = [collected(user, f"{sweep}-0{number}", "workdir/result.json") for number in (1, 2, 3, 4)]
        assert found == [["a"] * copies, ["b"] * copies, ["c"] * copies, []]
        assert {log.read_text() for log in user.repo.glob(f"podplay-logs/{sweep}-*/*/*.log")} == {"found False data\n"}
    assert stat.S_IMODE((pod[0].root / "runs").stat().st_mode) == 0o700


RESUMING = script("""
    import pathlib
    attempt, shared = os.environ["PODPLAY_ATTEMPT"], pathlib.Path(sys.argv[1])
    step = pathlib.Path(os.environ["PODPLAY_OUTPUT"], "step")
    print("from", step.read_text() if step.exists() else 0, len(list(shared.glob("1-*"))) if attempt == "2" else 0)
    step.write_text(attempt)
    (shared / f"{attempt}-{me}").touch()
    while len(list(shared.glob(f"{attempt}-*"))) < int(os.environ["PODPLAY_WORKER_COUNT"]):
        time.sleep(0.05)
    if attempt == "1" and me == 0:
        os.abort()
""")
EXPANDED = ["--restarts", "1", "--expand", "--", "$PODPLAY_CHECKPOINTS"]


def test_a_restart_finds_its_output_and_checkpoints_that_all_workers_share(user, pod, tmp_path):
    refused = user.run(RESUMING, *EXPANDED, code=2).err
    assert "has no $PODPLAY_CHECKPOINTS" in refused and "--store" in refused
    assert user.run("import os; print(os.environ.get('PODPLAY_CHECKPOINTS'))").out == "[w0-2] None\n"

    store = tmp_path / "store"
    run = user.run(RESUMING, "--store", store, "--json", *EXPANDED).json()["run"]
    assert [host.log(run, 2) for host in pod.hosts] == ["from 1 3\n"] * 3
    assert len(list((store / f"runs/{run}/checkpoints").iterdir())) == 6

    until_idle(pod.hosts)
    (pod[1].attempt(run, 2) / "output/step").unlink()
    shutil.rmtree(user.repo / "podplay-logs")
    user.podplay("collect", run, "--store", store)
    assert collected(user, run, "output/step") == ["1"] * 3 + ["2"] * 3


def test_checkpoints_on_the_practice_pod_and_on_a_single_host_are_collected(user, new_pod):
    user.run(RESUMING, "--local", "--accelerator-type", "v4-16", *EXPANDED)
    assert sorted(path.name for path in user.logs(2).glob("worker-0/checkpoints/*")) == ["1-0", "1-1", "2-0", "2-1"]
    user.run(RESUMING, "-i", new_pod(1).inventory, *EXPANDED)
    assert sorted(path.name for path in user.logs(2).glob("worker-0/checkpoints/*")) == ["1-0", "2-0"]


WRITING = script("""
    for name in ("checkpoints/model.bin", "data/shard"):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        open(name, "w").write(f"{name} of {me}")
""")


def test_a_pod_that_deletes_itself_saves_the_working_files_or_stays(customer, cloud, tmp_path):
    store, gate = tmp_path / "store", tmp_path / "gate"
    cloud.add("p")
    cloud.roles[DEFAULT_ACCOUNT] = {"roles/tpu.admin"}
    run = customer.start(WRITING + GATED, "--down-after", "--store", store, "--discard", "data", "--", gate)
    obstacle = cloud.workers("p")[1].attempt(run) / "leftovers.json"
    obstacle.mkdir()
    gate.touch()
    log = cloud.workers("p")[0].root / "daemon.log"
    eventually(lambda: "cannot be saved" in log.read_text())
    assert cloud.nodes
    obstacle.rmdir()
    eventually(lambda: not cloud.nodes, 120)

    customer.podplay("collect", run, "--store", store)
    assert collected(customer, run, "workdir/*/*") == ["checkpoints/model.bin of 0", "checkpoints/model.bin of 1"]
    (blueprint,) = store.glob("pods/*.json")
    assert list(json.loads(blueprint.read_text())) == ["deleted"]


def test_down_idle_keeps_a_pod_for_a_run_that_is_to_be_recovered(customer, cloud, tmp_path):
    shape, store = ["--pod", "p", "--accelerator-type", "v4-8", "--spot"], ["--store", tmp_path / "store"]
    customer.podplay("up", *shape)
    run = customer.start(GATED, "--recover", "1", *store, "--", tmp_path / "never")
    cloud.preempt("p")
    customer.podplay("up", *shape)
    idle, kept = ["--pod", "p", "--idle", "0.001", "-y"], f"{run} of ada@example.org"
    assert kept in customer.podplay("down", *idle).err  # by this machine's records
    assert kept in customer.podplay("down", *idle, *store, PODPLAY_HOME=str(tmp_path / "cron")).err
    customer.podplay("cancel", run)
    customer.podplay("down", *idle, *store)
    assert not cloud.nodes


def test_another_unix_users_run_shows_its_true_state_and_is_not_called_cancelled(user, pod, tmp_path, base_env):
    def inventory(name, **more):
        return pod.write_inventory(name, lambda host: {"podplay_claim_dir": f"{host.home}/claims"}, **more)

    gate, store = tmp_path / "gate", ["--store", tmp_path / "store"]
    user.inventory = inventory("ada")
    bob = User(tmp_path / "bob", base_env, inventory("bob", podplay_root="~/bob"), "bob")
    running, waiting = (user.start(GATED, *store, "--queue", "--", gate) for _ in range(2))
    pod.until_all_print(running, "up")
    eventually(lambda: bob.status(running, *store)["state"] == "running")
    listed = {each["run"]: each["state"] for each in bob.status("--all", *store)}
    assert listed == {running: "running", waiting: "queued"}
    for run in (running, waiting):
        assert "another Unix user" in bob.podplay("cancel", run, "--force", *store, code=3).err
        entry = json.loads((tmp_path / f"store/runs/{run}.json").read_text())
        assert not (entry.get("status") or entry.get("cancelled"))
    waiter = bob.background("wait", waiting, *store)
    gate.touch()
    assert waiter.wait(120) == 0, waiter.output.read_text()


def test_down_with_nobody_asked_keeps_a_pod_until_another_unix_users_results_are_saved(customer, cloud, tmp_path):
    cloud.add("p", "v4-8")
    shared, store = ["-e", f"podplay_claim_dir={tmp_path}/claims"], ["--store", tmp_path / "store"]
    (tmp_path / "store").mkdir()
    run = customer.start(WRITING, *shared, "-e", "podplay_root=~/bob")
    until_idle(cloud.workers("p"))
    down = ["--pod", "p", "-y", *shared, "-e", "podplay_root=~/ada"]
    assert "Unix user's results" in customer.podplay("down", *down, code=3).err
    customer.podplay("down", *down, *store)
    assert not cloud.nodes
    assert (tmp_path / f"store/runs/{run}/attempt-1/worker-0/workdir/checkpoints/model.bin").exists()


def test_state_absent_cancels_saves_and_records_the_deletion_or_keeps_the_pod(customer, cloud, tmp_path):
    store = tmp_path / "store"
    customer.podplay("up", "--pod", "p", "--accelerator-type", "v4-16", "--spot")
    run = customer.start(WRITING + GATED, "--recover", "1", "--store", store, "--", tmp_path / "never")
    eventually(lambda: all(list(host.root.rglob("model.bin")) for host in cloud.workers("p")))
    obstacle = cloud.workers("p")[1].attempt(run) / "leftovers.json"
    obstacle.mkdir()
    inventory = ["-i", "inventory.tpu.yml"]
    absent = play({"podplay.tpu.pod": {"name": "p", "state": "absent"}}, hosts="localhost")
    assert "not deleted" in perform(customer, absent, args=inventory, code=2).fatal("localhost")
    assert cloud.nodes
    obstacle.rmdir()
    perform(customer, absent, args=inventory)
    assert not cloud.nodes

    (blueprint,) = store.glob("pods/*.json")
    assert "deleted" in json.loads(blueprint.read_text())
    customer.podplay("collect", run, "--store", store, PODPLAY_HOME=str(tmp_path / "colleague"))
    assert collected(customer, run, "workdir/checkpoints/*") == [f"checkpoints/model.bin of {n}" for n in (0, 1)]
