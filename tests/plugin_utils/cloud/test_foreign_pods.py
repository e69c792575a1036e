"""Pods with more to them than podplay gives its own: newer types, encrypted disks and other startup scripts."""

import hashlib
import json
import zipfile

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.gcp import bootstrap
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler import decisions
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import recreate
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google import startup
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import pod_specs

from tests.plugin_utils.cloud import test_compute
from tests.plugin_utils.cloud.test_compute import listed, up
from tests.support import iam
from tests.support.compute_emulator import items, metadata_of
from tests.support.emulator import PROJECT, ZONE
from tests.support.jobs import needs_root
from tests.support.pods import eventually
from tests.support.whole_cloud import whole_cloud

cloud, options, said, using = test_compute.cloud, test_compute.options, test_compute.said, test_compute.using
KEY = "projects/keys/locations/us-central1/keyRings/ring/cryptoKeys/key"
RESUMING = startup.Resuming(f"#!/bin/sh\n{startup.MARK}\n", "gs://lab/team", {"hosts": "h", "orders": {}}, ())


def test_pods_of_unknown_types_are_listed_and_deleted(using, cloud):
    cloud.add("node", "tpu8t-16")
    cloud.add("grid").update(acceleratorType="", acceleratorConfig={"type": "V8", "topology": "2x2x2"})
    cloud.add_vm("lone", "tpu7-standard-1t")
    cloud.add_group("slice", "tpu8t-standard-4t", "2x2x2", 2)
    cloud.add_group("metal", "tpu8i-standard-metal", "2x2x2", 2)
    cloud.add_vm("web", "t2a-standard-4")
    provider = using("both")
    pods = listed(provider)
    assert {name: (pod["accelerator_type"], len(pod["nodes"][0]["workers"])) for name, pod in pods.items()} == {
        "node": ("tpu8t-16", 2),
        "grid": ("v8", 2),
        "lone": ("tpu7-standard-1t", 1),
        "slice": ("tpu8t-standard-4t", 2),
        "metal": ("tpu8i-standard-metal", 2),
    }
    cloud.take_away("slice")
    cloud.node("node")["state"] = "PREEMPTED"
    for name in ("node", "slice"):
        again = up(provider, name).pod
        assert (again["state"], again["accelerator_type"]) == ("READY", pods[name]["accelerator_type"])
    for pod in listed(provider).values():
        provider.delete(pod)
    assert (cloud.nodes, cloud.named("instances")) == ({}, ["web"])


def test_the_commands_warn_once_of_an_unknown_type_and_work_on_it(customer, cloud):
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: both\npods: [next]")
    cloud.add_vm("next", "tpu7-standard-4t")
    cloud.real_workers = False
    cloud.add("node", "tpu8t-16")
    shown = customer.podplay("ls")
    for kind in ("tpu7-standard-4t", "tpu8t-16"):
        assert kind in shown.out and shown.err.count(f"has the type {kind}, which") == 1, shown
    assert "does not know" in customer.podplay("doctor", "--report", "report.json").err
    assert json.loads((customer.repo / "report.json").read_text())["pod"]["accelerator_type"] == "tpu7-standard-4t"


def test_a_boot_disk_keeps_its_key_when_the_pod_is_made_again(using, cloud, options):
    provider, encrypted = using("both"), {"customerEncryptionKey": {"kmsKeyName": KEY}}
    cloud.add("node", bootDiskConfig=json.loads(json.dumps(encrypted)), schedulingConfig={"spot": True})
    pod = listed(provider)["node"]
    assert recreate.of(pod, options, RESUMING).specs[0]["pod"]["body"]["bootDiskConfig"] == encrypted
    cloud.node("node")["state"] = "PREEMPTED"
    up(provider, "node", "v4-8")
    assert cloud.node("node")["bootDiskConfig"]["customerEncryptionKey"] == {"kmsKeyName": f"{KEY}/cryptoKeyVersions/1"}

    made = {"sourceImage": "global/images/own", "diskType": "hyperdisk-balanced"}
    boot = {"boot": True, "autoDelete": True, "initializeParams": made, "diskEncryptionKey": {"kmsKeyName": KEY}}
    cloud.add_vm("vm", disks=[boot])
    for kind in (None, "v6e-1"):
        cloud.take_away("vm")
        up(provider, "vm", kind)
        assert cloud.vms("vm")[0]["disks"][0]["diskEncryptionKey"] == {"kmsKeyName": f"{KEY}/cryptoKeyVersions/1"}


@pytest.mark.parametrize("idle", [None, {"pod": "p", "idle": 3600, "store": "/nowhere", "code": "0"}])
@pytest.mark.parametrize("api", ["tpu", "compute"])
def test_an_empty_startup_script_removes_the_old_one(using, cloud, api, idle):
    up(using(api), "p", "v6e-8", startup_script="echo old", down_when_idle=idle)
    for script, remains in ((None, True), ("", False)):
        cloud.node("p").update(state="PREEMPTED") if api == "tpu" else cloud.take_away("p")
        up(using(api), "p", startup_script=script)
        metadata = cloud.node("p").get("metadata", {}) if api == "tpu" else metadata_of(cloud.vms("p")[0])
        assert ("echo old" in metadata.values()) == remains
    assert not up(using(api), "p", startup_script="").changed


NEAR, FAR = "us-central1-b", "europe-west4-a"


@pytest.mark.parametrize("api", ["tpu", "compute"])
@pytest.mark.parametrize(
    ("asked", "others"),
    [
        ({}, [FAR, NEAR]),
        ({"network": "lab", "subnetwork": "lab"}, [FAR, NEAR]),
        ({"network": "lab", "subnetwork": "tpus"}, [NEAR]),
        ({"data_disks": ["corpus"]}, []),
        ({"reservation": "ours"}, []),
    ],
)
def test_a_pod_may_go_only_to_zones_that_have_what_it_is_attached_to(using, options, api, asked, others):
    pod = up(using(api), "p", "v6e-8", **asked).pod
    specs = recreate.of(pod, options, RESUMING, [FAR, ZONE, "all", NEAR]).specs
    assert [decisions.zone_of(spec) for spec in specs] == [ZONE, *others]
    assert not [spec for spec in specs if FAR in spec["pod"]["url"] and "us-central1" in json.dumps(spec)]


def test_a_pod_that_is_not_alone_in_its_group_or_queued_resource_is_not_recreated(using, cloud, options):
    cloud.add_group("wide", "ct6e-standard-4t", "4x4", 4, regional=True)
    cloud.add_queue("both", ["one", "two"])
    for name, api in (("wide", "compute"), ("one", "tpu")):
        pod = {"name": name, "project": PROJECT, "zone": ZONE, "queued_resource": None, "api": api}
        with pytest.raises(PodplayError, match="cannot replace"):
            recreate.of(pod, options, RESUMING)


def with_idle_watcher(metadata, store="/nowhere"):
    order = {"pod": "p", "idle": 3600, "store": store, "code": "0"}
    return startup.written(metadata, {"startup_script": None, "down_when_idle": order}, "compute")


@needs_root
def test_the_scripts_that_google_would_have_run_still_run(tmp_path, base_env):
    with whole_cloud(tmp_path, base_env) as world:
        for whose in ("project", "own"):
            world.bucket.objects[f"{whose} script"] = f"echo {whose}-url >> ~/ran".encode(), 1
        world.cloud.project_metadata = {
            "startup-script": "\n #!/bin/sh\necho project >> ~/ran; exit 3",
            "startup-script-url": "gs://lab/project script",
        }
        url = {"startup-script-url": "https://storage.googleapis.com/lab/own script"}
        script = {"startup-script": "echo own >> ~/ran"}
        cases = {"project project-url": {}, "own": script, "own-url": url, "own own-url": script | url}
        account = {"email": "default", "scopes": [iam.EVERY_API]}
        for number, own in enumerate(cases.values()):
            world.cloud.add_vm(
                f"p{number}", metadata={"items": items(with_idle_watcher(own))}, serviceAccounts=[account]
            )
        for number, expected in enumerate(cases):
            (vm,) = world.cloud.workers(f"p{number}")
            eventually(lambda vm=vm: vm.script.poll() is not None)
            assert (vm.home / "ran").read_text().split() == expected.split(), vm.startup_log()


@pytest.mark.parametrize("own", [{}, {"startup-script": "hunter2", "startup-script-url": "https://a/?hunter2"}])
def test_wrapping_again_changes_nothing_and_only_the_users_scripts_are_secret(own):
    for metadata in (own, with_idle_watcher(own), with_idle_watcher(RESUMING.within(own))):
        wrapped = RESUMING.within(metadata)
        assert RESUMING.within(wrapped) == wrapped
        assert startup.users_script(wrapped) == own.get("startup-script")
        assert "startup-script-url" not in wrapped  # which the guest agent would run after the resumption
        assert {value for key, value in wrapped.items() if not pod_specs.is_public(key, value)} == {*own.values()}


IDLE = {"podplay-idle": json.dumps({"pod": "p", "idle": 3600, "store": "/nowhere", "code": "0"})}
OLD_IDLE = '#!/usr/bin/env python3\n"""The startup script of a pod that podplay made with --down-when-idle.\n'
OLD_RESUMING = "#!/bin/sh\n# podplay resumes its unattended runs from here\nexec python3\n"


@pytest.mark.parametrize(
    ("nested", "key"),
    [
        ({"startup-script": OLD_IDLE, **IDLE}, "podplay-idle-then"),
        ({"startup-script": OLD_RESUMING}, "podplay-startup-script"),
        ({"startup-script": OLD_RESUMING, "podplay-startup-script": OLD_IDLE, **IDLE}, "podplay-idle-then"),
    ],
)
def test_the_users_script_is_found_within_those_of_an_earlier_release(nested, key):
    old = {**nested, key: "mine"}
    assert [name for name, value in old.items() if not pod_specs.is_public(name, value)] == [key]
    for asked, expected in ((None, old), ("new", {**nested, key: "new"}), ("", nested)):
        assert startup.written(old, {"startup_script": asked}, "tpu") == expected
    for new in (RESUMING.within(old), with_idle_watcher(old)):
        assert (startup.MARK in new["startup-script"], new[bootstrap.SCRIPT]) == (True, "mine")
        assert not {"podplay-idle-then", "podplay-startup-script"} & new.keys()


@needs_root
def test_a_boot_runs_only_the_pinned_code_and_keeps_it_for_when_the_store_is_gone(tmp_path, base_env):
    """Autostop's own pin is that of an earlier release, so it takes the code of the resumption."""
    store, ran = tmp_path / "store", tmp_path / "ran"
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for module in ("autostop/down_when_idle", "reconciler/boot"):
            archive.writestr(f"{bootstrap.PACKAGE}/{module.partition('/')[0]}/__init__.py", "")
            source = f"def main(*args):\n    with open({str(ran)!r}, 'a') as file: file.write({module!r} + '\\n')"
            archive.writestr(f"{bootstrap.PACKAGE}/{module}.py", source)
        archive.writestr(f"{bootstrap.PACKAGE}/__init__.py", "")
    code = (tmp_path / "code.zip").read_bytes()
    stored = store / bootstrap.code_name(digest := hashlib.sha256(code).hexdigest())
    stored.parent.mkdir(parents=True)
    stored.write_bytes(code + b"changed")
    resuming = RESUMING._replace(script=startup.script(["python3"], str(store), digest))
    old = {"startup-script": OLD_IDLE, **IDLE, "podplay-idle-then": f"echo own >> {ran}"}
    with whole_cloud(tmp_path, base_env) as world:
        world.cloud.add("p", "v4-8", metadata=resuming.within(old))
        (vm,) = world.cloud.workers("p")
        eventually(lambda: "has been changed" in vm.startup_log() and vm.guest_attributes)
        assert ran.read_text() == "own\n"
        for prepare in (lambda: stored.write_bytes(code), stored.unlink):
            vm.power_off()
            ran.write_text("")
            prepare()
            vm.reboot()
            eventually(lambda: len(ran.read_text().split()) == 3)
            assert [each for each in ran.read_text().split() if "autostop" not in each] == ["own", "reconciler/boot"]
