"""An unattended run from its launch to its end, with real startup scripts and the Cloud Run job's real command."""

import json
import shutil
import tempfile
import threading
from pathlib import Path

import pytest

from benchmarks import preemptions
from tests.support.compute_emulator import EXHAUSTED
from tests.support.emulator import DEFAULT_ACCOUNT, ZONE
from tests.support.jobs import needs_root, script
from tests.support.pods import WORKER_PYTHON, eventually
from tests.support.whole_cloud import (
    everything_in,
    stored_log,
    take_away,
    tick_until,
    unattended_user,
    what_was_said,
    whole_cloud,
)

FAR = "europe-west4-a"
JOB = script("""
    import getpass
    booted = open(os.path.expanduser("~/booted")).read().strip()
    print("attempt", os.environ["PODPLAY_ATTEMPT"], getpass.getuser(), booted, len(os.environ.get("API_TOKEN", "")))
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
""")


@pytest.fixture
def world(tmp_path, base_env):
    with whole_cloud(tmp_path, base_env) as made:
        yield made


@needs_root
def test_a_run_and_its_queue_come_back_in_another_zone_with_no_controller_and_leave_only_the_store(world, tmp_path):
    cloud, gate = world.cloud, tmp_path / "gate"
    user = unattended_user(tmp_path / "ada", world, "tpu")
    user.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\nzones: [{ZONE}, {FAR}]\n")
    own = user.write("../startup", "echo hunter2-script > ~/booted")
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-16", "--spot", "--startup-script", own)
    asked = [gate, "--recover", "2", "--unattended", "--down-after", "--secret", "API_TOKEN"]

    shown = user.run(JOB, *asked, "--dry-run", API_TOKEN="hunter2-token").err
    assert all(each in shown for each in ("Cloud Scheduler", "Cloud Run", "run's secrets", "roles/tpu.admin"))
    assert not world.scheduling.left() and [name.split("/")[0] for name in world.bucket.names()] == ["audit"]

    run, behind = user.start(JOB, *asked, API_TOKEN="hunter2-token"), user.start(JOB, gate, "--queue")
    eventually(lambda: stored_log(world, run, 1).count("attempt 1") == 2)
    assert "hunter2" not in json.dumps([world.scheduling.jobs, world.scheduling.schedules])
    assert not [name for name in world.bucket.names("unattended") if b"hunter2" in world.bucket.read(name)]
    shutil.rmtree(user.env["PODPLAY_HOME"])

    written = []
    world.bucket.before = lambda *_: written.extend(map(world.bucket.read, world.bucket.names("unattended/my-project")))
    cloud.full_zones = {ZONE}
    cloud.preempt("p")
    assert "unattended run" in user.podplay("down", "--dead", "--yes").err
    tick_until(world, lambda: stored_log(world, run, 2) == "attempt 2 root hunter2-script 13\n" * 2)
    world.bucket.before = None
    assert ([key[1] for key in cloud.nodes], user.status(run)["state"]) == ([FAR], "running")
    assert any(b'"nodes"' in each for each in filter(None, written))
    assert not any(b'"token"' in each for each in filter(None, written))  # of a daemon
    gate.touch()
    tick_until(world, lambda: not everything_in(world))
    assert stored_log(world, behind, 2) == "attempt 2 root hunter2-script 0\n" * 2
    assert [user.status(each)["state"] for each in (run, behind)] == ["succeeded"] * 2


@needs_root
def test_a_training_on_compute_engine_ends_with_the_same_weights(tmp_path, base_env):
    preemptions.live(tmp_path, base_env, "compute", ["tick", "request"], seed=1)


@pytest.fixture
def open_world(base_env):
    """Whose VMs a user other than root can use."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        env = {key: value for key, value in base_env.items() if key not in ("UV_CACHE_DIR", "UV_CONFIG_FILE")}
        with whole_cloud(Path(name), env) as made:
            yield made


@needs_root
def test_it_comes_back_as_its_user_and_its_follower_stays_with_it_until_a_cancel(open_world, tmp_path):
    world, user = open_world, unattended_user(tmp_path / "ada", open_world, "compute")
    user.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\napi: compute\nzones: [{ZONE}, {FAR}]\n")
    user.env["ANSIBLE_REMOTE_USER"] = "grace"
    with (user.repo / "group_vars/tpu.yml").open("a") as variables:
        variables.write("ansible_python_interpreter: /usr/bin/python3\npodplay_unattended_tick: cron\n")
        variables.write("podplay_uv_env: {UV_OFFLINE: '1', UV_PYTHON_DOWNLOADS: never}\n")  # a login forgets the VM's
    fault = world.cloud.folder / "fault"
    own = user.write(
        "../startup",
        f"""
        ln -sf /usr/bin/python3 ~/../bin/python3
        if rm {fault}; then mkdir -p /etc/uv; echo "not TOML" > /etc/uv/uv.toml; fi
        echo up > ~/booted
        chown -R 4321 ~
        useradd -M -d ~ -p '*' -u 4321 grace
        """,
    )
    user.podplay("up", "--pod", "p", "--accelerator-type", "v6e-4", "--spot", "--startup-script", own)
    user.write("job.py", JOB)
    follower = user.background("run", "job.py", "/nowhere", "--recover", "3", "--unattended")
    try:
        eventually(lambda: "attempt 1 grace" in follower.output.read_text() or follower.poll())
        assert follower.poll() is None, follower.output.read_text()
        fault.touch()  # the next pod cannot install packages
        world.cloud.obstacles = {ZONE: EXHAUSTED}
        take_away(world, "p")
        eventually(lambda: "attempt 3 grace" in follower.output.read_text() or follower.poll(), 180)
        assert follower.poll() is None, follower.output.read_text()
        world.cloud.obstacles = dict.fromkeys((ZONE, FAR), EXHAUSTED)
        take_away(world, "p")
        eventually(lambda: "could not provide" in follower.output.read_text() or follower.poll())
        (tick,) = [world.bucket.read(name) for name in world.bucket.names() if name.endswith("tick.py")]
        assert user.shell(WORKER_PYTHON, "-S", "-c", tick.decode(), CLOUDSDK_AUTH_ACCESS_TOKEN="ada").out
        assert "not come back" in user.podplay("cancel").err
        assert follower.wait(60) == 5
    finally:
        follower.kill()
        follower.wait()
    assert everything_in(world) == []


def test_a_launch_that_could_not_come_back_is_refused_and_leaves_nothing(world, tmp_path):
    user = unattended_user(tmp_path / "ada", world, "tpu")
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-8", "--spot")
    assert "Add --recover N" in user.run("", "--unattended", code=2).err
    world.cloud.roles[DEFAULT_ACCOUNT] = {"roles/tpu.admin", "roles/iam.serviceAccountUser"}
    refused = user.run("", "--recover", "1", "--unattended", code=3).err
    assert f"--member serviceAccount:{DEFAULT_ACCOUNT} --role roles/run.developer" in refused
    world.cloud.roles[DEFAULT_ACCOUNT] = {"roles/editor"}
    world.scheduling.job_error = {"code": 9, "message": "The image is not allowed"}
    refused = user.run("", "--recover", "1", "--unattended", "--secret", "KEY", KEY="hunter2-token", code=3).err
    assert "The image is not allowed" in refused
    assert world.scheduling.left() == []
    assert not list(world.cloud.workers("p")[0].root.glob("runs/*"))


@needs_root
def test_a_reboot_resumes_a_run_and_a_cancel_wins_against_a_pod_that_is_about_to_start_it(world, tmp_path):
    user = unattended_user(tmp_path / "ada", world, "tpu")
    variables = user.repo / "group_vars/tpu.yml"
    variables.write_text(variables.read_text().replace("podplay_host: false", "podplay_driver_logs: /run/tpu_logs"))
    own = user.write("../startup", "echo up >> ~/booted")
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-8", "--spot", "--startup-script", own)
    run = user.start(
        JOB, "/nowhere", "--recover", "5", "--unattended", "--secret", "API_TOKEN", API_TOKEN="hunter2-token"
    )
    eventually(lambda: stored_log(world, run, 1))
    world.cloud.workers("p")[0].reboot()
    assert eventually(lambda: stored_log(world, run, 2)) == "attempt 2 root up\nup 13\n"

    offered, cancelled = threading.Event(), threading.Event()

    def hold(method, name):
        if method == "POST" and name.endswith("/plan"):
            offered.set()
            cancelled.wait()

    world.bucket.before = hold
    try:
        world.cloud.preempt("p")
        tick_until(world, offered.is_set)
        assert (world.cloud.workers("p")[0].folder / "layers/etc/tmpfiles.d/podplay.conf").exists()
        assert "Deleting the new pod" in user.podplay("cancel").err
    finally:
        cancelled.set()
    assert (everything_in(world), stored_log(world, run, 3)) == ([], "")
    assert user.status()["state"] == "cancelled"


@needs_root
def test_restarts_in_place_go_on_after_it_came_back_and_use_up_no_recovery(world, tmp_path):
    user = unattended_user(tmp_path / "ada", world, "tpu")
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-8", "--spot")
    job = script("""
        import signal
        attempt = int(os.environ["PODPLAY_ATTEMPT"])
        print("attempt", attempt, flush=True)
        if attempt % 2:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600 if attempt == 2 else 0)
    """)
    run = user.start(job, "--restarts", "2", "--recover", "1", "--unattended", "--down-after")
    eventually(lambda: stored_log(world, run, 1) and stored_log(world, run, 2))
    shutil.rmtree(user.env["PODPLAY_HOME"])

    world.cloud.preempt("p")
    tick_until(world, lambda: not everything_in(world))
    assert [stored_log(world, run, each) for each in (1, 2, 3, 4)] == [f"attempt {each}\n" for each in (1, 2, 3, 4)]
    assert user.status(run)["state"] == "succeeded"


@needs_root
def test_a_new_pod_resumes_only_once_it_is_ready_and_has_its_chips_whatever_its_metadata_server_does(world, tmp_path):
    cloud, chip = world.cloud, tmp_path / "accel0"
    user = unattended_user(tmp_path / "ada", world, "tpu")
    with (user.repo / "group_vars/tpu.yml").open("a") as variables:
        variables.write(f"podplay_devices: ['{tmp_path}/accel*']\npodplay_unattended_region: europe-west4\n")
        variables.write(f"podplay_lock_file: {tmp_path}/lock\npodplay_driver_logs: {tmp_path}/logs\n")
    world.scheduling.allowed_regions = {"europe-west4"}
    chip.touch()
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-8", "--spot")
    job = "import time; print('up'); time.sleep(600)"
    run = user.start(job, "--recover", "1", "--unattended", "--secret", "API_TOKEN", API_TOKEN="hunter2-token")
    eventually(lambda: stored_log(world, run, 1))

    def says(words):
        return lambda: words in what_was_said(world)

    cloud.held, cloud.metadata_troubles = {"booted"}, [("podplay-pins", 503), ("/ip", None), ("instance/id", 404)]
    cloud.preempt("p")
    chip.unlink()
    tick_until(world, says("not ready"))
    cloud.held, cloud.full_zones = set(), {ZONE}  # so its creation fails after its workers have booted
    eventually(lambda: not cloud.nodes)
    cloud.full_zones = set()
    rewrite(world, "watch.json", lambda watch: watch["asked"].update(time=0))  # as a minute later
    tick_until(world, says("0 of its 1"))
    assert not world.bucket.names(f"runs/{run}/attempt-2")
    chip.touch()
    assert eventually(lambda: stored_log(world, run, 2)) == "up\n"


def rewrite(world, ending, change):
    (name,) = [name for name in world.bucket.names() if name.endswith(ending) and name.count("/") < 4]
    found = json.loads(world.bucket.read(name))
    change(found)
    world.bucket.objects[f"team/{name}"] = json.dumps(found).encode(), 1


@needs_root
def test_whoever_can_write_to_the_store_chooses_neither_the_code_nor_the_user(world, tmp_path):
    user = unattended_user(tmp_path / "ada", world, "tpu")
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-8", "--spot")
    run = user.start("import time; print('ours'); time.sleep(600)", "--recover", "5", "--unattended")
    eventually(lambda: stored_log(world, run, 1))
    (vm,), theirs = world.cloud.workers("p"), ["-c", "print('theirs')"]

    rewrite(world, f"runs/{run}.json", lambda entry: entry["job"]["entry"].update(argv=theirs))
    vm.reboot()
    assert eventually(lambda: stored_log(world, run, 2)) == "ours\n"

    rewrite(world, f"orders/{run}.json", lambda order: order["job"]["entry"].update(argv=theirs))
    vm.reboot()
    eventually(lambda: f"{run} has been changed" in vm.startup_log())
    rewrite(world, "watch.json", lambda watch: watch["hosts"][0].update(user="intruder"))
    vm.reboot()
    eventually(lambda: "hosts has been changed" in vm.startup_log())
    assert not vm.attempt(run, 3).exists()
    assert "intruder" not in (vm.folder / "layers/etc/passwd").read_text()
