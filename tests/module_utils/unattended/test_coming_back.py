"""An unattended run from its launch to its end, with real startup scripts and the Cloud Run job's real command."""

import json
import shutil

import pytest

from tests.support.jobs import needs_root, script
from tests.support.pods import eventually
from tests.support.watching import everything_in, stored_log, tick_until, unattended_user, whole_cloud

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
def test_a_run_and_its_queue_come_back_with_no_controller_and_leave_only_the_store(world, tmp_path):
    cloud, gate = world.cloud, tmp_path / "gate"
    user = unattended_user(tmp_path / "ada", world, "tpu")
    own = user.write("../startup", "echo hunter2-script > ~/booted")
    user.podplay("up", "--pod", "p", "--accelerator-type", "v4-16", "--spot", "--startup-script", own)
    asked = [gate, "--recover", "2", "--unattended", "--down-after", "--secret", "API_TOKEN"]

    shown = user.run(JOB, *asked, "--dry-run", API_TOKEN="hunter2-token").err
    print(shown)
    assert all(each in shown for each in ("Cloud Scheduler", "Cloud Run", "run's secrets", "roles/tpu.admin"))
    assert (world.scheduling.left(), world.bucket.names()) == ([], [])

    launched = user.run(JOB, *asked, "-d", API_TOKEN="hunter2-token")
    print(launched)
    run, behind = launched.out.strip(), user.start(JOB, gate, "--queue")
    eventually(lambda: stored_log(world, run, 1).count("attempt 1") == 2)
    assert "hunter2" not in json.dumps([world.scheduling.jobs, world.scheduling.schedules])
    assert not [name for name in world.bucket.names("unattended") if b"hunter2" in world.bucket.read(name)]
    shutil.rmtree(user.env["PODPLAY_HOME"])

    cloud.preempt("p")
    tick_until(world, lambda: stored_log(world, run, 2) == "attempt 2 root hunter2-script 13\n" * 2)
    gate.touch()
    tick_until(world, lambda: not everything_in(world))
    assert stored_log(world, behind, 2) == "attempt 2 root hunter2-script 0\n" * 2
    assert [user.status(each)["state"] for each in (run, behind)] == ["succeeded"] * 2
