"""What happens while a recovery is under way."""

import contextlib
import json
import signal
import threading
import time

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler.state_store import StateStore, folder_of
from ansible_collections.podplay.tpu.plugins.module_utils.store import addresses
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import cancellation, lease
from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository

from tests.support.cloud import cloud_user
from tests.support.compute_emulator import EXHAUSTED, ComputeEmulator
from tests.support.emulator import PROJECT, ZONE
from tests.support.jobs import script
from tests.support.pods import eventually, send

RUN = "20260101-000000-abcdef"
FIRST_ATTEMPT_WAITS = script("print('up'); time.sleep(600 * (os.environ['PODPLAY_ATTEMPT'] == '1'))")


def test_a_cancel_breaks_into_any_wait(tmp_path, monkeypatch):
    monkeypatch.setenv("PODPLAY_HOME", str(tmp_path))
    store = RunRepository()
    with cancellation.interruptible(store, RUN):
        cancel = threading.Timer(0.1, store.save, [RUN, {"cancelled": True}])

    def wait_long():
        with cancellation.interruptible(store, RUN):
            cancel.start()
            time.sleep(100)
            pytest.fail("it slept on")

    with pytest.raises(cancellation.Cancelled):
        wait_long()


def preempted_run(customer, cloud, *args):
    """Returns the controller, and the file that holds up the set-up of the next pod for as long as it exists."""
    cloud.add("my-tpu", "v4-8", schedulingConfig={"spot": True})
    hold = customer.folder / "hold"
    customer.write("job.py", FIRST_ATTEMPT_WAITS)
    waits = {"podplay_post_install": f"while test -e {hold}; do touch {hold}.reached; sleep 0.1; done"}
    run = customer.background("run", "job.py", "-e", json.dumps(waits), *args)
    eventually(lambda: "] up" in run.output.read_text(), 200)
    hold.touch()
    return run, hold


def test_cancel_while_the_pod_is_being_created(customer, cloud):
    run, _ = preempted_run(customer, cloud, "--recover", "3")
    cloud.create_delay = 600
    cloud.preempt("my-tpu")
    eventually(lambda: "is coming" in run.output.read_text(), 200)
    customer.podplay("cancel")
    assert run.wait(200) == 5, run.output.read_text()
    assert "once it is up. `podplay down --pod my-tpu`" in run.output.read_text()


def test_a_second_preemption_uses_a_recovery_and_a_cancel_during_set_up_starts_nothing(customer, cloud):
    run, hold = preempted_run(customer, cloud, "--recover", "2")
    for _ in range(2):
        cloud.preempt("my-tpu")
        hold.with_suffix(".reached").unlink(missing_ok=True)
        eventually(lambda: hold.with_suffix(".reached").exists() or run.poll() is not None, 200)
    assert run.poll() is None, run.output.read_text()
    assert "used a recovery" in run.output.read_text()
    assert customer.podplay("cancel", "--json").json()["attempt"] == 2
    assert run.wait(200) == 5, run.output.read_text()
    assert "still billing. `podplay down --pod my-tpu`" in run.output.read_text()
    assert not list(cloud.workers("my-tpu")[0].root.glob("runs/*"))


def test_the_last_recovery_is_preempted_before_ssh_answers(customer, cloud):
    run, _ = preempted_run(customer, cloud, "--recover", "1", "--down-after")
    first = cloud.node("my-tpu")

    def take_the_next(method, path):
        if "GuestAttr" in path and cloud.node("my-tpu") is not first:
            cloud.trouble = lambda method, path: None
            cloud.workers("my-tpu")[0].stop()
            threading.Timer(1, cloud.preempt, ["my-tpu"]).start()

    cloud.trouble = take_the_next
    cloud.preempt("my-tpu")
    assert run.wait(200) == 75, run.output.read_text()
    assert "uses quota" in run.output.read_text()


def test_a_recovery_replaces_no_other_run(customer, cloud, monkeypatch):
    run, hold = preempted_run(customer, cloud, "--recover", "1", "--replace", "--force")
    hold.unlink()
    monkeypatch.setenv("PODPLAY_HOME", home := str(customer.home / ".local/state/podplay"))
    with lease.hold(StateStore(addresses.open_store(home), folder_of(PROJECT, ZONE, "my-tpu")), "my-tpu", wait=True):
        cloud.preempt("my-tpu")
        eventually(lambda: "Recovering it" in run.output.read_text(), 200)
        cloud.add("my-tpu", "v4-8")
        other = customer.start(FIRST_ATTEMPT_WAITS, PODPLAY_USER="grace")
    assert run.wait(200) == 3, run.output.read_text()
    assert "no other run" in run.output.read_text()
    assert json.loads((cloud.workers("my-tpu")[0].attempt(other) / "record.json").read_text())["state"] == "running"


def test_recover_saves_a_pod_that_still_answers_or_leaves_it(customer, cloud):
    node = cloud.add("my-tpu", "v4-8", schedulingConfig={"spot": True})
    earlier = customer.start("print('never followed')")
    (host,) = cloud.workers("my-tpu")
    eventually(lambda: not host.processes())
    run = customer.start(FIRST_ATTEMPT_WAITS, "--recover", "1")
    eventually(lambda: (host.attempt(run) / "worker-0.log").read_text() == "up\n")
    send(host.processes())
    (host.attempt(run) / "record.json").write_text("")
    logs = customer.repo / "podplay-logs"
    (logs / earlier / "attempt-1").mkdir(parents=True)
    (logs / earlier / "attempt-1/worker-0").symlink_to("/dev/null/nowhere")

    def die_once_listed(method, path):
        if path.endswith("/nodes/my-tpu"):
            node["state"] = "PREEMPTED"

    cloud.trouble = die_once_listed
    assert "was not replaced" in customer.podplay("recover", run, code=75).err
    assert cloud.node("my-tpu") is node
    assert (logs / run / "attempt-1/worker-0.log").read_text() == "up\n"
    assert (logs / earlier / "attempt-1/worker-0.log").read_text() == "never followed\n"


def test_a_preemption_that_the_api_admits_late_uses_only_one_recovery(customer, cloud):
    node = cloud.add("my-tpu", "v4-8", schedulingConfig={"spot": True})
    run = customer.start(FIRST_ATTEMPT_WAITS, "--recover", "1")
    (worker,) = cloud.workers("my-tpu")
    send([worker.outside_pid(worker.record(run)["supervisor_pid"])], signal.SIGTERM)
    customer.podplay("wait", code=75)
    cloud.preempt("my-tpu", admitted_after=999)

    def admit_once_the_old_pod_was_taken_for_restored(method, path):
        if list(customer.home.glob(".local/state/podplay/pins/*")) and path.endswith("/nodes"):
            cloud.trouble = lambda method, path: None
            threading.Timer(1, node.update, [{"state": "PREEMPTED"}]).start()

    cloud.trouble = admit_once_the_old_pod_was_taken_for_restored
    said = customer.podplay("recover", "-e", "podplay_preemption_wait=1").err
    assert "now says" in said
    assert "attempt 2" in said


FAR = "europe-west4-a"


@pytest.fixture
def both_apis(tmp_path, base_env):
    with contextlib.closing(ComputeEmulator(tmp_path / "cloud", base_env)) as cloud:
        yield cloud


def user_of_two_zones(folder, cloud, api, *up):
    user = cloud_user(folder, cloud)
    user.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\napi: {api}\nzones: [{ZONE}, {FAR}]\n")
    user.podplay("up", "--pod", "p", "--spot", *up)
    return user


def test_recover_asks_each_allowed_zone_once_and_the_next_call_goes_on(both_apis, tmp_path):
    cloud, store, own = both_apis, tmp_path / "store", tmp_path / "startup"
    own.write_text("true hunter2")
    user = user_of_two_zones(tmp_path / "ada", cloud, "tpu", "--accelerator-type", "v4-8", "--startup-script", own)
    run = user.start(FIRST_ATTEMPT_WAITS, "--recover", "1", "--store", store)
    cloud.full_zones = {ZONE, FAR}
    cloud.preempt("p")
    assert f"in {FAR}, {ZONE}" in user.podplay("recover", run, code=3).err
    cloud.full_zones = {ZONE}
    user.podplay("recover", run)
    assert user.podplay("wait", "--json").json()["attempt"] == 2
    assert [(key[1], node["metadata"]["startup-script"]) for key, node in cloud.nodes.items()] == [
        (FAR, "true hunter2")
    ]
    assert not [path for path in store.rglob("*.json") if "hunter2" in path.read_text()]


def test_a_follower_goes_with_its_run_to_a_zone_that_has_capacity_and_deletes_the_pod_there(both_apis, tmp_path):
    cloud, user = both_apis, user_of_two_zones(tmp_path / "ada", both_apis, "compute", "--accelerator-type", "v6e-4")
    user.write("job.py", FIRST_ATTEMPT_WAITS)
    follower = user.background("run", "job.py", "--recover", "1", "--down-after")
    eventually(lambda: "] up" in follower.output.read_text(), 200)
    cloud.obstacles = {ZONE: EXHAUSTED}
    cloud.take_away("p")
    assert follower.wait(200) == 0, follower.output.read_text()
    assert f"pod in {FAR}" in follower.output.read_text()
    assert not cloud.things


def test_recover_uses_the_pod_that_up_has_made_in_another_zone(both_apis, tmp_path):
    cloud, user = both_apis, user_of_two_zones(tmp_path / "ada", both_apis, "tpu", "--accelerator-type", "v4-8")
    run = user.start(FIRST_ATTEMPT_WAITS)
    cloud.full_zones = {ZONE}
    cloud.preempt("p")
    eventually(lambda: cloud.node("p")["state"] == "PREEMPTED")
    user.podplay("up", "--pod", "p")
    assert "attempt 2" in user.podplay("recover", run).err
    assert [key[1] for key in cloud.nodes] == [FAR]


def test_a_pod_that_is_lost_while_it_comes_up_uses_a_recovery(customer, cloud):
    run, _ = preempted_run(customer, cloud, "--recover", "1")
    cloud.held = {"booted"}
    cloud.preempt("my-tpu")
    eventually(lambda: "is coming" in run.output.read_text() and cloud.hosts, 200)
    cloud.preempt("my-tpu")
    assert run.wait(200) == 75, run.output.read_text()
    assert (customer.status()["attempt"], len([each for each in cloud.changes() if each[1].endswith("/nodes")])) == (
        2,
        1,
    )
