"""Pods that delete themselves, with their real watchers on emulated VMs."""

import contextlib
import json
import os
import signal
import time

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.gcp import own_pod
from ansible_collections.podplay.tpu.plugins.module_utils.system import claims, files
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import outline

from tests.plugin_utils.cloud import test_contract
from tests.plugin_utils.cloud.test_compute import module
from tests.support import iam
from tests.support.bucket import EVERYTHING, FakeBucket
from tests.support.cloud import log_in
from tests.support.discovery import document
from tests.support.emulator import DEFAULT_ACCOUNT, PROJECT, ZONE
from tests.support.jobs import GATED, needs_root, script
from tests.support.pods import eventually, send
from tests.support.webhook import Webhook

cloud, options = test_contract.cloud, test_contract.options


@pytest.fixture
def hook():
    with Webhook() as made:
        yield made


def standing(store, worker):
    found = list(store.glob(f"leaving/*/workers/{worker}.json"))
    return json.loads(found[0].read_text())["why"] if found else "nothing yet"


def names(vm):
    return [files.read_text(f"/proc/{pid}/comm").strip() for pid in vm.processes()]


def stored_logs(store, run):
    return "".join(path.read_text() for path in sorted(store.glob(f"runs/{run}/attempt-1/logs/*/*")))


@needs_root
def test_an_idle_slice_leaves_nothing_that_bills(customer, cloud, tmp_path, hook):
    store, gate = tmp_path / "store", tmp_path / "gate"
    store.mkdir()
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: compute")
    own = customer.write("../startup", f"echo ran >> ~/booted\nuntil [ -e {gate} ]; do sleep 0.2; done")
    asked = ["--pod", "p", "--accelerator-type", "tpu7x-16", "--store", store]
    made = customer.podplay("up", *asked, "--down-when-idle", "2", "--startup-script", own, PODPLAY_NOTIFY=hook.url)
    assert "deletes itself" in made.err
    assert "hunter2" not in json.dumps(cloud.things)
    run = customer.start(script("print('with no store', me)"), "--pod", "p")
    first, second = cloud.workers("p")
    eventually(lambda: "startup script" in standing(store, 1))

    first.reboot()
    eventually(lambda: (first.home / "booted").read_text() == "ran\nran\n")
    with log_in(customer, second) as login:
        gate.touch()
        eventually(lambda: stored_logs(store, run) == "with no store 0\n")  # so the first worker is ready
        eventually(lambda: "root is logged in" in (first.folder / "layers/var/log/podplay-idle.log").read_text())
        assert not [call for call in cloud.calls if call[0] == "DELETE"]
        login.stdin.close()
    eventually(lambda: not cloud.billed())
    assert stored_logs(store, run) == "with no store 0\nwith no store 1\n"
    assert [(body["event"], body["reason"], body["pod"]) for body in hook.bodies] == [("pod_deleted", "idle", "p")]
    assert "template and policy" in hook.bodies[0]["text"]
    assert len(cloud.things) == 2
    customer.podplay("down", "--pod", "p", "-y")
    assert not cloud.things


@needs_root
def test_the_module_proves_the_rights_and_several_slices_go_together(options, cloud, monkeypatch):
    bucket = FakeBucket()
    monkeypatch.setenv(*next(iter(bucket.env.items())))
    cloud.env.update(bucket.env)
    bucket.before = lambda *_: bucket.rights.update(dict.fromkeys(list(cloud.tokens), EVERYTHING))
    cloud.on_answer = lambda method, path, query, body, reply: (
        document("tpu.v2").check_request(method, path, query, body) if method == "DELETE" else None
    )
    provider, asked = factory.cloud(options), {"name": "p", "accelerator_type": "v4-8", "slices": 2}
    with pytest.raises(PodplayError, match="needs a store"):
        module(provider, **asked, down_when_idle="1")
    assert not cloud.changes()

    cloud.roles[DEFAULT_ACCOUNT] = {"roles/tpu.viewer"}
    with pytest.raises(PodplayError, match=r"(?s)lacks tpu\.nodes\.delete.*--role roles/tpu\.admin.*up and billing"):
        module(provider, **asked, down_when_idle="1", store=bucket.address)
    with pytest.raises(PodplayError, match="\n  down_when_idle"):
        module(provider, **asked, down_when_idle="2h", store=bucket.address)

    (last,) = cloud.workers("p-1")
    claim = claims.take(str(last.root / "claims"), {"run": "20260101-000000-abcdef", "owner": "grace", "chips": [0]})
    cloud.roles[DEFAULT_ACCOUNT] = {"roles/tpu.admin"}
    name = f"leaving/{PROJECT}.us-central1-a.p/workers/1.json"
    eventually(lambda: b"of grace is live or waits" in (bucket.read(name) or b""))
    assert len(cloud.nodes) == 2
    os.close(claim.fd)
    eventually(lambda: not cloud.nodes and not cloud.queues)
    bucket.close()


def test_down_after_waits_for_a_recovery_and_for_a_colleague(customer, cloud, tmp_path, hook):
    store, gate = tmp_path / "store", tmp_path / "gate"
    store.mkdir()
    cloud.add("p")
    assert "needs a --store" in customer.run(GATED, "-d", "--down-after", code=2).err
    asked = ["--down-after", "--store", store, "--", gate]
    cloud.roles[DEFAULT_ACCOUNT] = set()
    assert "roles/tpu.admin" in customer.run(GATED, "-d", *asked, code=3).err
    assert not list(cloud.workers("p")[0].root.glob("runs/*"))

    cloud.roles[DEFAULT_ACCOUNT] = {"roles/tpu.admin"}
    lost, earlier = "20200101-000000-abcdef", {"project": PROJECT, "zone": ZONE, "nodes": {"p": "1"}, "options": {}}
    entry = {"job": {**outline(lost, 1, "p", 2), "owner": "grace", "recover": 1, "cloud": earlier}}
    entry["job"]["limits"]["independent"] = False
    (store / "runs").mkdir(exist_ok=True)
    (store / f"runs/{lost}.json").write_text(json.dumps(entry))
    started = customer.run(GATED, "-d", *asked, PODPLAY_NOTIFY=hook.url)
    run, (first, second) = started.out.strip(), cloud.workers("p")
    assert "deletes itself once" in started.err
    assert "still billing" not in started.err
    assert f"`podplay cancel {lost}` gives that up" in started.err

    def heard(words):
        return eventually(lambda: words in (first.root / "daemon.log").read_text())

    gate.touch()
    heard(f"{lost} of grace")
    claim = claims.take(str(second.root / "claims"), {"run": "20260101-000000-abcdef", "owner": "bob", "chips": None})
    (store / f"runs/{lost}.json").write_text(json.dumps({**entry, "cancelled": True}))
    heard("of bob is live")
    assert cloud.nodes
    os.close(claim.fd)
    eventually(lambda: not cloud.nodes)
    assert stored_logs(store, run) == "up\nup\n"
    assert [body["event"] for body in hook.bodies] == ["ended", "pod_deleted"]
    assert not [path for path in tmp_path.rglob("*.[jl]*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("how", ["orderly", "reset", "preempted"])
def test_down_after_and_a_sweep_outlast_a_reboot_but_not_a_preemption(customer, cloud, tmp_path, hook, how):
    store, gate = tmp_path / "store", tmp_path / "gate"
    store.mkdir()
    cloud.add("p", "v4-8")
    cloud.roles[DEFAULT_ACCOUNT] = {"roles/tpu.admin"}
    asked = ["--down-after", "--store", store, "--sweep", customer.write("../lines", "a\nb"), "--", gate]
    sweep, (only,) = customer.start(GATED, *asked, PODPLAY_NOTIFY=hook.url), cloud.workers("p")
    eventually(lambda: "up" in only.log(f"{sweep}-01"))
    if how == "preempted":
        only.give_notice()
    if how != "reset":
        send(only.processes(), signal.SIGTERM)
        (notice,) = eventually(lambda: hook.bodies)
        assert [each["state"] for each in notice["trials"]] == ["preempted", "queued" if how == "orderly" else how]
        eventually(lambda: not only.processes())
    only.reboot()
    gate.touch()
    customer.podplay("exec", "--", "true")  # in place of systemd, which tests/vm has
    if how == "preempted":
        eventually(lambda: not only.processes())
        assert cloud.nodes
    else:
        eventually(lambda: not cloud.nodes)
        assert stored_logs(store, f"{sweep}-02") == "up\n"


def test_down_idle_deletes_only_what_is_idle_on_every_worker(customer, cloud):
    old = {"createTime": "2020-01-01T00:00:00Z"}
    for name in ("idle", "mute", "used"):
        cloud.add(name, **old)
    cloud.add("young", "v4-8")
    run = customer.start(script("print('ran')"), "--pod", "idle")
    eventually(lambda: not any(vm.processes() for vm in cloud.workers("idle")))
    assert "It was used" in customer.podplay("down", "--idle", "1h", "--pod", "idle", "-y").err
    for path in (vm.root / name for vm in cloud.workers("idle") for name in ("claims", "unfinished")):
        os.utime(path, (time.time() - 7200,) * 2)
    cloud.node("young")["createTime"] = "2999-01-01T00:00:00Z"
    customer.podplay("exec", "--pod", "used", "--", "true")
    cloud.workers("mute")[1].stop()

    with log_in(customer, cloud.workers("used")[1]) as login, Webhook(404) as hook:
        asked = ["--idle", "5", "-e", "podplay_ssh_timeout=5"]
        assert "Would delete idle" in customer.podplay("down", *asked, "--pod", "idle", "--dry-run").err
        said = customer.podplay("down", *asked, "-y", PODPLAY_NOTIFY=hook.url).err
        login.stdin.close()
    assert sorted(key[2] for key in cloud.nodes) == ["mute", "used", "young"], said
    for words in ("mute stays, as", "is logged in", "young stays. It was made"):
        assert words in said
    assert (customer.repo / f"podplay-logs/{run}/attempt-1/worker-1.log").read_text() == "ran\n"
    assert [body["pod"] for body in hook.bodies] == ["idle"]
    assert [each["event"] for each in customer.status(run)["undelivered"]] == ["pod_deleted"]


def test_a_vm_refuses_what_it_could_not_do_or_would_take_others_with_it(cloud, monkeypatch):
    def find(name, api, vm=None):
        monkeypatch.setenv("GCE_METADATA_HOST", cloud.workers(vm or name)[0].metadata_address)
        return own_pod.find({"pod": name, "project": PROJECT, "api": api, "endpoint": cloud.endpoint})

    def account(scopes):
        return [{"email": "default", "scopes": scopes}]

    cloud.add_queue("both", ["a", "b"])
    cloud.add_vm("bare")
    cloud.add_vm("narrow", serviceAccounts=account(iam.NARROW))
    cloud.add_group("herd", "ct6e-standard-4t", None, 1, serviceAccounts=account([iam.EVERY_API]))
    for name, api, why in (
        ("a", "tpu", "all of a, b"),
        ("bare", "compute", "no service account"),
        ("narrow", "compute", "lacks the scope"),
        (cloud.vms("herd")[0]["name"], "compute", "instance group herd"),
    ):
        with pytest.raises(WorkerError, match=why):
            find(name, api)

    cloud.add_vm("lone", serviceAccounts=account([iam.EVERY_API]))
    cloud.roles[DEFAULT_ACCOUNT] = {"roles/compute.instanceAdmin.v1"}
    monkeypatch.setattr(own_pod, "_OPERATION_LIMIT", 1)
    with contextlib.suppress(WorkerError):  # this process outlives the VM and its token, and so may not hear of the end
        find("lone", "compute").delete()
    eventually(lambda: "lone" not in cloud.named("instances") + cloud.named("disks"))
