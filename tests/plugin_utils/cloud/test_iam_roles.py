"""The roles in examples/iam: each suffices for its work on the emulator, and has no permission that the work leaves unused."""

import pytest
import yaml
from ansible_collections.podplay.tpu.plugins.action import pod_info
from ansible_collections.podplay.tpu.plugins.module_utils.gcp import own_pod
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import StoreError
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.compute import recreate
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google import schedule
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.interface import Forbidden
from ansible_collections.podplay.tpu.plugins.plugin_utils.launch import reconciler_client
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError

from tests.module_utils.reconciler import test_reconcile
from tests.module_utils.reconciler.test_reconcile import ACCOUNT, KINDS
from tests.plugin_utils.cloud import test_compute
from tests.plugin_utils.cloud.test_compute import module, up
from tests.plugin_utils.cloud.test_declared_pods import GRACE, access, preempt
from tests.support import iam
from tests.support.discovery import document
from tests.support.emulator import PROJECT
from tests.support.user import ROOT

cloud, options, said, using = test_compute.cloud, test_compute.options, test_compute.said, test_compute.using
scene = test_reconcile.scene
ACT_AS = "iam.serviceAccounts.actAs"  # which is granted on the pod's account alone
MORE = {"vm": {"data_disks": ["data:rw"]}, "group": {"data_disks": ["data:ro"]}}


def role(name):
    content = yaml.safe_load((ROOT / f"examples/iam/{name}.yml").read_text())
    document("iam.v1").check_request("POST", f"/v1/projects/{PROJECT}/roles", {}, {"roleId": name, "role": content})
    return set(content["includedPermissions"])


def act_as(cloud, permissions):
    cloud.users_roles, cloud.granted_to_all, cloud.needed = [*permissions], set(), set()


def test_a_viewer_reads_and_a_researcher_logs_in_and_neither_changes_a_pod(using, cloud, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_CORE_ACCOUNT", "ada@example.org")
    provider, cloud.profile_user = using("both"), "ada_example_org"
    pods = [module(provider, name=kind, **KINDS[kind])["pod"] for kind in KINDS]
    cloud.project_metadata["enable-oslogin"] = "TRUE"
    cloud.add_group("empty", "ct6e-standard-4t", "4x4", 0)

    def view():
        found = module(provider, ["all"], pod_info, name=None, api="both")["pods"]
        return {pod["name"] for pod in found if "network_tags" in pod}

    act_as(cloud, role("viewer"))
    assert view() == {*KINDS, "empty"} and cloud.needed == role("viewer")
    assert not cloud.admitted({})

    act_as(cloud, [*role("researcher"), ACT_AS])
    view()
    for pod in pods:
        provider.discover_login({"pod": pod, "iap": False, "from_metadata": False, "our_key": 1, "our_user": 1}, True)
    assert [user for user, *_ in cloud.admitted({})] == ["ada_example_org"]
    # OS Login itself asks for these two.
    assert role("researcher") - cloud.needed == {"compute.instances.osLogin", "compute.instances.get"}
    for pod in pods:
        with pytest.raises(Forbidden):
            provider.delete(pod)
        with pytest.raises(Forbidden):
            up(provider, pod["name"], labels={"a": "b"}, relabel=True)
        with pytest.raises(Forbidden):
            up(provider, "new", **KINDS[pod["name"]])
    act_as(cloud, [*role("researcher") - {"compute.instances.osLogin"}, ACT_AS])
    assert not cloud.admitted({})


def test_an_operator_takes_pods_through_their_lives(using, cloud):
    provider = using("both")
    act_as(cloud, [*role("operator"), ACT_AS])
    for kind in KINDS:
        asked = {"name": "p", "tier": "spot", "network_tags": ["ssh"], **KINDS[kind], **MORE.get(kind, {})}
        preempt(cloud, provider, module(provider, **asked)["pod"])
        module(provider, **asked)
        if kind == "node":
            cloud.node("p")["state"] = "STOPPED"
        pod = module(provider, name="p", labels={"a": "b"})["pod"]
        assert access(provider, user="grace", key=GRACE) and access(provider, user="grace", state="absent")
        provider.delete(pod)
    of_schedules = {each for rights in schedule.needs("", [], secrets=True).launcher.values() for each in rights}
    of_a_follower = {"compute.instanceGroupManagers.get", "run.jobs.get", "secretmanager.versions.access"}
    unused = role("operator") - cloud.needed - role("researcher") - of_schedules - of_a_follower
    assert unused == {"compute.instances.osAdminLogin"}  # which gives sudo
    for lacking in ("compute.instances.setTags", "compute.subnetworks.useExternalIp", ACT_AS):
        act_as(cloud, {*role("operator"), ACT_AS} - {lacking})
        with pytest.raises(PodplayError, match=f"{lacking}|access to the account"):
            module(provider, name="p", network_tags=["ssh"], **KINDS["vm"])


@pytest.mark.parametrize("kind", KINDS)
def test_an_operator_schedules_a_recovery_and_the_pods_account_carries_it_out(scene, monkeypatch, kind):
    monkeypatch.setitem(KINDS, kind, {**KINDS[kind], **MORE.get(kind, {}), "network_tags": ["ssh"]})
    scene = scene(kind)
    cloud, needs = scene.cloud, schedule.needs(scene.recreation.role, scene.recreation.permissions, secrets=True)
    act_as(cloud, [*role("operator"), ACT_AS])
    assert not scene.services.lacking(needs.launcher, ACCOUNT)
    scene.services.make_schedule(scene.services.region_for("us-central1", None), "other", ACCOUNT, "pass", "")
    scene.services.make_secret("other", b"x", scene.now + 1e6, "us-central1")
    scene.recreation.install()

    cloud.roles[ACCOUNT] = {*role("pod"), ACT_AS}
    assert {each for rights in needs.pod.values() for each in rights} <= cloud.roles[ACCOUNT]
    scene.revive()
    cloud.roles[ACCOUNT].remove("tpu.nodes.delete" if scene.pod["api"] == "tpu" else "compute.instances.create")
    scene.record(*scene.boot(), "running", "running")
    scene.preempt()
    scene.until(lambda: "denied" in (scene.desired()["refused"] or {}).get("why", ""))
    assert scene.cancel() and scene.desired()["closed"]  # as the operator


def test_a_pod_has_no_more_than_its_checks_ask_for_and_what_its_disks_and_subnetwork_need(scene):
    node = scene("node")
    of_a_slice = recreate.permissions({"topology": "4x4", "properties": {"tags": {"items": ["ssh"]}}})
    needs = schedule.needs("", [*node.recreation.permissions, *of_a_slice], secrets=True).pod
    checked = {each for rights in needs.values() for each in rights} - {ACT_AS}
    assert {*own_pod._OF_A_NODE, *(f"compute.{each}" for each in own_pod._OF_A_VM + own_pod._OF_A_GROUP)} <= checked
    assert all(iam.granted(node.cloud.granted_to_all, each) for each in role("pod") - checked)

    bucket, objects = node.world.bucket, reconciler_client._open(node.world.bucket.address)
    bucket.rights[None] = {each.rpartition(".")[2] for each in iam.ROLES["roles/storage.objectViewer"]}
    assert objects.list("runs/")
    with pytest.raises(StoreError, match=r"storage\.objects"):
        objects.write("runs/new", b"")
