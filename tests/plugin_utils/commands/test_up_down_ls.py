"""up, down, ls and the modules."""

import json
import shutil
import signal
import threading

import pytest

from tests.support.documented import as_documented
from tests.support.emulator import PROJECT, ZONE, Refused
from tests.support.jobs import STUBBORN
from tests.support.pods import eventually
from tests.support.user import ROOT

pytestmark = pytest.mark.usefixtures(as_documented.__name__)
UP = ["--pod", "my-tpu", "--accelerator-type"]


def test_up_run_ls_down(customer, cloud):
    cloud.warm_workers = False
    (customer.repo / "inventory.tpu.yml").unlink()
    shutil.copytree(ROOT / "examples", customer.repo, dirs_exist_ok=True)
    customer.write("cfg.yaml", "steps: 10")
    commit = customer.commit()
    flags = ["--tpu-name", "my-tpu", "-z", ZONE, "-p", PROJECT, "-e", "@group_vars/tpu.yml"]
    customer.podplay("up", *flags, "--accelerator-type", "v4-16", "--spot")
    node = cloud.node("my-tpu")
    assert (node["runtimeVersion"], node["schedulingConfig"]) == ("tpu-ubuntu2204-base", {"spot": True})
    assert node["networkConfig"] == {"enableExternalIps": True}
    assert [method for method, _ in cloud.changes()] == ["POST"]  # the key went in with the node
    assert all(list(host.root.glob("uv/*/uv")) for host in cloud.workers("my-tpu"))

    line = ["--commit", commit[:6], "--script", "train.py", "--config", "cfg.yaml"]
    assert "step 10 loss" in customer.podplay("run", *flags, *line).out
    assert customer.podplay("ls").out.splitlines()[1].split()[:6] == [
        "my-tpu",
        ZONE,
        "v4-16",
        "READY",
        "spot",
        "ada_example_org",
    ]

    run = customer.start(STUBBORN, *flags, "--grace", "0")
    assert "Say which pod" in customer.podplay("down", "-y", code=2).err
    assert "add --yes" in customer.podplay("down", *flags, code=3).err
    assert f"{run} of ada@example.org is live" in customer.podplay("down", *flags, "-y", code=3).err
    customer.podplay("down", *flags, "-y", "--force")
    assert not cloud.nodes
    assert (customer.logs() / "worker-1.log").read_text().startswith("up\n")
    assert customer.status(*flags)["state"] == "cancelled"


def test_no_run_starts_on_a_pod_that_is_being_deleted(customer, cloud):
    cloud.add("my-tpu", "v4-8")
    asked, allowed = threading.Event(), threading.Event()

    def hold_the_deletion(method, path):
        if method == "DELETE":
            asked.set()
            allowed.wait(60)

    cloud.trouble = hold_the_deletion
    down = customer.background("down", "--pod", "my-tpu", "-y")
    eventually(asked.is_set)
    try:
        assert "`podplay down` of ada@" in customer.run("", code=3).err
    finally:
        allowed.set()
    assert down.wait() == 0


def test_zones_are_tried_in_turn_and_a_healthy_pod_is_never_replaced(customer, cloud):
    cloud.full_zones = {"a", "b"}
    assert "In b: There is no capacity" in customer.podplay("up", *UP, "v5e-4", "-z", "a,b", code=3).err
    startup = customer.write("boot.sh", "echo hello")
    options = [
        "--internal-ips",
        "--network",
        "net",
        "--service-account",
        "s@x",
        "--label",
        "team=a",
        "--data-disk",
        "d:ro",
    ]
    made = customer.podplay("up", *UP, "v5e-4", "-z", "a,c", *options, "--startup-script", startup, "--reserved")
    assert "need Cloud NAT" in made.err
    node = cloud.nodes[PROJECT, "c", "my-tpu"]
    assert (node["acceleratorType"], node["runtimeVersion"]) == ("v5litepod-4", "v2-alpha-tpuv5-lite")
    assert (node["networkConfig"], node["serviceAccount"]) == (
        {"network": "net", "enableExternalIps": False},
        {"email": "s@x"},
    )
    assert node["dataDisks"] == [{"sourceDisk": f"projects/{PROJECT}/zones/c/disks/d", "mode": "READ_ONLY"}]
    assert (node["metadata"]["startup-script"], node["labels"]["team"]) == ("echo hello", "a")
    changes = cloud.changes()
    customer.podplay("up", *UP, "v5e-4", "-z", "a,c", *options)
    differs = customer.podplay("up", *UP, "v6e-4", "-z", "a,c", "--spot", code=3).err
    assert (
        "accelerator_type: it has v5litepod-4, you asked for v6e-4\n  tier: it has reserved, you asked for spot"
        in differs
    )
    assert cloud.changes() == changes

    cloud.preempt("my-tpu")
    eventually(lambda: node["state"] == "PREEMPTED")
    customer.podplay("up", *UP, "v5e-4", "-z", "c")
    again = cloud.node("my-tpu")
    assert again["id"] != node["id"]
    assert all(
        again[key] == node[key] for key in ("dataDisks", "metadata", "schedulingConfig", "labels", "networkConfig")
    )


def test_a_queued_multislice_pod_through_an_interrupt_and_its_death(customer, cloud):
    cloud.queue_open = False
    request = [*UP, "v5p", "--topology", "2x2x1", "--slices", "2", "--spot"]
    waiting = customer.background("up", *request)
    eventually(lambda: "my-tpu is WAITING_FOR_RESOURCES" in waiting.output.read_text())
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait() == 130
    assert "2 x v5p-8  WAITING_FOR_RESOURCES  spot, queued" in customer.podplay("ls").out
    resumed = customer.background("up", *request)
    eventually(lambda: "WAITING_FOR_RESOURCES" in resumed.output.read_text())
    cloud.queue_open = True
    assert resumed.wait() == 0, resumed.output.read_text()
    assert [path for _, path in cloud.changes()].count(f"/v2/projects/{PROJECT}/locations/{ZONE}/queuedResources") == 1
    shown = customer.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--host", "my-tpu-w1").json()
    assert (shown["tpu_slice"], shown["tpu_worker"], shown["tpu_worker_count"]) == (1, 1, 2)
    assert customer.run("import os; print(os.environ['PODPLAY_WORKER_COUNT'])").out == "[w0-1] 2\n"

    cloud.preempt("my-tpu-1")
    cloud.real_workers = False
    cloud.add("fine"), cloud.add("gone", zone="elsewhere", state="PREEMPTED")
    assert customer.podplay("ls").out.count("uses quota") == 2
    customer.playbook("down", "-i", "inventory.tpu.yml", "-e", "podplay_dead=true", "-e", "podplay_yes=true")
    assert ([key[2] for key in cloud.nodes], cloud.queues) == (["fine"], {})


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["--pod", "My_TPU", "--accelerator-type", "v4-8"], 2, "Try my-tpu."),
        ([*UP, "v4-30"], 2, "mean v4-32?"),
        ([*UP, "v4-8", "--startup-script", "/bin/sh"], 2, "is not UTF-8 text"),
        ([*UP, "v4-8"], 3, "podplay down --dead"),
    ],
)
def test_a_bad_request_and_no_quota(customer, cloud, args, code, message):
    quota = Refused(429, "Quota limit 'TPUV4sPodPerProjectPerZoneForTPUAPI' has been exceeded.")
    cloud.trouble = lambda method, path: quota if method == "POST" else None
    assert message in customer.podplay("up", *args, code=code).err
    assert len(cloud.changes()) == (code == 3)


def test_the_modules_are_idempotent_with_check_mode_and_diff(customer, cloud):
    cloud.real_workers = False
    tasks = []
    for state in ("present", "absent"):
        shape = {"name": "m", "accelerator_type": "v4-8", "queued": True}
        module = {"podplay.tpu.pod": {**shape, "state": state, "access": state == "present"}}
        for check_mode, changed, pods in (
            (True, True, state == "absent"),
            (False, True, state == "present"),
            (False, False, state == "present"),
        ):
            tasks += [
                {
                    **module,
                    "check_mode": check_mode,
                    "register": "result",
                    "failed_when": f"result.failed or result.changed != {changed}",
                },
                {
                    "podplay.tpu.pod_info": {"zones": "all"},
                    "register": "info",
                    "failed_when": f"info.pods | length != {int(pods)}",
                },
            ]
    play = customer.write("site.yml", json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    out = customer.playbook(play, "--diff").out
    assert '+    "accelerator_type": "v4-8"' in out
    assert '-    "state": "READY"' in out
    assert not cloud.queues
    assert "tier" in customer.shell("ansible-doc", "podplay.tpu.pod").out
