"""Whole lives of pods that delete themselves: the real commands, a bucket, and only the roles that the manual names."""

import json
import shutil

import pytest

from tests.module_utils.autostop import test_autostop
from tests.playbooks.test_provisioning import on_localhost
from tests.support.bucket import EVERYTHING, FakeBucket
from tests.support.cloud import cloud_user
from tests.support.documented import as_documented
from tests.support.emulator import DEFAULT_ACCOUNT
from tests.support.jobs import GATED, needs_root, script
from tests.support.pods import eventually

cloud, hook = test_autostop.cloud, test_autostop.hook
pytestmark = [needs_root, pytest.mark.usefixtures("bucket", as_documented.__name__)]
ROLES = {"tpu": {"roles/tpu.admin"}, "compute": {"roles/compute.instanceAdmin.v1"}}
SHAPES = {"tpu": ["v4-16", "--queued"], "compute": ["tpu7x-16"]}


@pytest.fixture
def bucket(cloud):
    made = FakeBucket()
    cloud.env.update(made.env)
    made.before = lambda *_: made.rights.update(dict.fromkeys(list(cloud.tokens), EVERYTHING))
    yield made
    made.close()


def grant(cloud, api):
    cloud.roles[DEFAULT_ACCOUNT] = ROLES[api]


def until_nothing_bills(cloud):
    eventually(lambda: not (cloud.nodes or cloud.queues or cloud.billed()), 240)


@pytest.mark.parametrize("api", ["tpu", "compute"])
def test_a_nights_work_ends_with_nothing_but_the_store(customer, cloud, bucket, hook, tmp_path, api):
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: both")
    customer.podplay("up", "--pod", "p", "--accelerator-type", *SHAPES[api])
    gate, asked = tmp_path / "gate", ["--down-after", "--store", bucket.address, "--notify", hook.url]
    cloud.roles[DEFAULT_ACCOUNT], (remedy,) = set(), ROLES[api]
    assert remedy in customer.run(GATED, "-d", *asked, "--", gate, code=3).err
    grant(cloud, api)
    run = customer.start(GATED, *asked, "--", gate)
    trial = script(f"""
        open(os.environ['PODPLAY_OUTPUT'] + '/model', 'w').write(sys.argv[1])
        open(f"{gate}.{{sys.argv[1]}}{{me}}", "w").close()
        while not os.path.exists(f"{gate}.{{sys.argv[1]}}{{1 - me}}"):  # or the first to fail would stop the other too soon
            time.sleep(0.05)
        sys.exit(sys.argv[1] == 'b')
    """)
    sweep = customer.start(trial, *asked, "--sweep", customer.write("../lines", "a\nb"))
    beside = [[name for name in test_autostop.names(vm) if name.startswith("podplay")] for vm in cloud.workers("p")]
    assert [sorted(names) for names in beside] == [["podplay-daemon", "podplay-guard", "podplay-run"]] * 2

    (listed,) = customer.podplay("ls", "--json").json()
    assert (listed["use"], [each["run"] for each in listed["used_by"]], listed["queued_runs"]) == ("busy", [run], 2)
    dropped = f"would drop 2 queued runs: {sweep}-01, {sweep}-02."
    assert dropped in customer.podplay("down", "--dry-run").err
    assert dropped in customer.podplay("down", "--pod", "p", "-y", code=3).err

    shutil.rmtree(customer.home)
    gate.touch()
    until_nothing_bills(cloud)
    assert sorted(body["event"] for body in hook.bodies) == ["ended", "pod_deleted", "sweep"]
    colleague, store = cloud_user(tmp_path / "grace", cloud), ["--store", bucket.address]
    states = {
        each["run"]: each["state"] for each in colleague.podplay("runs", "--json", "--all-projects", *store).json()
    }
    assert states.items() >= {run: "succeeded", f"{sweep}-01": "succeeded", f"{sweep}-02": "failed"}.items()
    colleague.podplay("collect", f"{sweep}-02", *store)
    assert [(colleague.logs() / f"worker-{n}/output/model").read_text() for n in (0, 1)] == ["b", "b"]


def test_down_after_can_be_called_off_and_a_followed_run_does_not_wait_for_the_pod(customer, cloud, bucket, tmp_path):
    cloud.add("p")
    gate, asked = tmp_path / "gate", ["--down-after", "--store", bucket.address]
    customer.start(GATED, *asked, "--", gate)
    customer.podplay("exec", "--", "rm", "-r", ".podplay/down-after")
    gate.touch()
    eventually(lambda: not any(vm.processes() for vm in cloud.workers("p")))
    assert cloud.nodes
    customer.run("print('done')", *asked)
    assert not cloud.nodes


@pytest.mark.parametrize(("api", "through"), [("tpu", "role"), ("compute", "module")])
def test_a_play_makes_a_pod_that_goes_when_idle(customer, cloud, bucket, hook, tmp_path, api, through):
    grant(cloud, api)
    customer.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\napi: {api}")
    gate, own = tmp_path / "gate", f"until [ -e {tmp_path}/gate ]; do sleep 0.5; done"
    asked = {"accelerator_type": SHAPES[api][0], "down_when_idle": "3s", "store": bucket.address, "notify": hook.url}
    if through == "module":
        task = {"podplay.tpu.pod": {**asked, "name": "p", "api": api, "startup_script": own}}
    else:
        asked |= {"pod": "p", "queued": True, "startup_script": str(customer.write("../startup", own))}
        task = {"import_role": {"name": "podplay.tpu.pod"}, "vars": {f"podplay_{k}": v for k, v in asked.items()}}
    result = on_localhost(customer, [task], "-i", "inventory.tpu.yml", "-v")
    assert "hunter2" not in result.out + result.err + json.dumps([*cloud.things.values(), *cloud.nodes.values()])
    assert "changed=0" in on_localhost(customer, [task], "-i", "inventory.tpu.yml").out
    shutil.rmtree(customer.home)
    gate.touch()
    until_nothing_bills(cloud)
    assert [(body["event"], body["reason"]) for body in hook.bodies] == [("pod_deleted", "idle")]


def test_down_idle_from_cron_saves_a_slices_runs_to_the_store(customer, cloud, bucket, tmp_path):
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: both")
    customer.podplay("up", "--pod", "p", "--accelerator-type", "tpu7x-16")
    run, store = customer.start(script("print('ran', me)")), ["--store", bucket.address]
    eventually(lambda: not any(vm.processes() for vm in cloud.workers("p")))
    cron = cloud_user(tmp_path / "cron", cloud)
    cron.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: both")
    assert "It was made" in cron.podplay("down", "--idle", "2h", "-y", *store).err
    assert "Would delete p" in customer.podplay("down", "--idle", "1", "--dry-run", *store).err
    assert not bucket.names()
    cron.podplay("down", "--idle", "1", "-y", *store)
    assert not cloud.things
    assert "ran 1" in cloud_user(tmp_path / "grace", cloud).podplay("logs", run, *store).out


def test_a_pod_that_a_recovery_made_again_still_goes_when_idle_and_says_so(customer, cloud, bucket, hook, tmp_path):
    gate, asked = tmp_path / "gate", ["--store", bucket.address, "--notify", hook.url]
    own = customer.write("../startup", f"until [ -e {gate} ]; do sleep 0.5; done")
    shape = ["--pod", "p", "--spot", "--queued", "--accelerator-type", "v4-8"]
    customer.podplay("up", *shape, "--down-when-idle", "3", "--startup-script", own, *asked)
    run = customer.start(GATED, "--recover", "1", *asked, "--", gate)
    cloud.preempt("p")
    eventually(lambda: not cloud.nodes)
    assert "attempt 2" in customer.podplay("recover", run, PODPLAY_NOTIFY=hook.url).err
    gate.touch()
    until_nothing_bills(cloud)
    assert [body["event"] for body in hook.bodies[-2:]] == ["ended", "pod_deleted"]
