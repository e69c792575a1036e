"""What every Provider promises. Each begins with one v4-16 that is READY."""

import subprocess
import sys
import time

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory, recreate
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.interface import PodChangedError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.cloud import Addresses, PodInfo, PodRequest, is_same
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import Exit, PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import pod_specs

from tests.support.compute_emulator import ComputeEmulator
from tests.support.emulator import PROJECT, ZONE
from tests.support.user import ROOT

NAME = "my-tpu"


@pytest.fixture
def cloud(tmp_path, base_env):
    emulator = ComputeEmulator(tmp_path / "cloud", base_env)
    yield emulator
    emulator.close()


@pytest.fixture
def options(customer, cloud, monkeypatch):
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "PODPLAY_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in customer.env.items():
        monkeypatch.setenv(name, value)
    return {"api_endpoint": cloud.endpoint, "api_timeout": 30}


@pytest.fixture
def tpu_api(options, cloud):
    cloud.add(NAME, "v4-16", schedulingConfig={"spot": True})
    return factory.cloud(options)


@pytest.fixture
def compute(options, cloud):
    cloud.add_group(NAME, "ct4p-hightpu-4t", "2x2x2", 2)
    return factory.cloud({**options, "api": "compute"})


@pytest.fixture(params=["tpu_api", "compute"])
def provider(request):
    return request.getfixturevalue(request.param)


def only_pod(provider):
    (pod,) = provider.pods([PROJECT], [ZONE], waiting=True).pods
    return pod


def create(provider, name, check_mode=False, **asked):
    return provider.create(
        PROJECT, [ZONE], name, {**dict.fromkeys(PodRequest.__annotations__), **asked}, 120, check_mode
    )


def link_to(pod):
    return {"pod": pod, "iap": False, "from_metadata": False}


def job_on(pod):
    nodes = {node["name"]: node["id"] for node in pod["nodes"]}
    return {"created": time.time(), "cloud": {"project": pod["project"], "zone": pod["zone"], "nodes": nodes}}


def test_a_pod_is_the_same_however_it_is_found(provider):
    pod = only_pod(provider)
    assert pod.keys() | {"api"} == PodInfo.__annotations__.keys()
    assert (pod["name"], pod["state"], pod["accelerator_type"], pod["slices"]) == (NAME, "READY", "v4-16", 1)
    assert [worker.keys() for worker in pod["nodes"][0]["workers"]] == [Addresses.__annotations__.keys()] * 2
    assert provider.pods([PROJECT], ["all"], waiting=False) == ([pod], [], None)
    assert provider.look(pod) == pod
    assert provider.look({**pod, "name": "other"}) is None


def test_a_healthy_pod_is_kept_whatever_is_asked_for_or_was_seen_before(provider):
    pod = only_pod(provider)
    for check_mode in (True, False):
        assert create(provider, NAME, check_mode, accelerator_type="v4-16") == (False, pod, pod, {})
        with pytest.raises(PodplayError, match=r"(?s)differs.*accelerator_type") as refusal:
            create(provider, NAME, check_mode, accelerator_type="v4-32")
        assert refusal.value.code == Exit.NOT_STARTED
        with pytest.raises(PodChangedError):
            provider.delete({**pod, "nodes": [{**pod["nodes"][0], "id": "earlier"}]}, check_mode=check_mode)
    assert provider.look(pod) == pod


def test_a_pod_that_stands_is_introduced_once(provider):
    pod = only_pod(provider)
    provider.discover_login(link_to(pod), may_change=False)
    assert not provider.discover_login(link_to(pod), may_change=True)
    assert not provider.pin_host_keys(pod, iap=False).get("unpinned")
    assert provider.preemption_reason(job_on(pod)) is None


@pytest.mark.parametrize(
    ("api", "kind", "loss"),
    [("tpu", "v4-8", "is PREEMPTED"), ("compute", "v6e-16", "is FAILED"), ("compute", "v6e-8", "is gone")],
)
def test_a_cloud_says_what_it_has_taken_and_a_deleted_pods_spec_is_forgotten(options, cloud, api, kind, loss):
    def changes():
        return cloud.changes() + cloud.compute_changes()

    cloud.real_workers = False
    provider = factory.cloud({**options, "api": api})
    planned = create(provider, "p", check_mode=True, accelerator_type=kind, tier="spot").pod
    assert not changes()
    changed, before, pod, _ = create(provider, "p", accelerator_type=kind, tier="spot")
    assert (changed, before, pod["api"]) == (True, None, api)
    assert {key for key in pod if planned[key] != pod[key]} == {"created", "nodes"}

    if api == "tpu":
        cloud.node("p")["state"] = "PREEMPTED"
    else:
        cloud.take_away("p")
    assert provider.preemption_reason(job_on(pod)) == loss
    assert pod_specs.load(pod)
    again = create(provider, "p", accelerator_type=kind, tier="spot").pod
    assert (again["state"], again["tier"], is_same(pod, again)) == ("READY", "spot", False)
    assert provider.preemption_reason(job_on(pod)) == "is gone"

    provider.delete(again, check_mode=True)
    assert provider.look(pod) == again
    provider.delete(again)
    assert provider.look(pod) is None
    assert not (cloud.nodes or cloud.things)
    assert "was deleted with `down`" in recreate.obstacle("p", pod_specs.load(pod))


@pytest.mark.parametrize("provider", ["tpu_api", "compute"], indirect=True)
def test_a_known_pod_costs_no_import_of_googles_client(provider, options):
    link = link_to(only_pod(provider))
    assert provider.discover_login(link, may_change=False)
    program = f"""
import sys
sys.path.insert(0, {str(ROOT / ".collections")!r})
from ansible_collections.podplay.tpu.plugins.plugin_utils.commands import init
assert "ansible" not in sys.modules
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory, preemption
assert not factory.cloud({options!r}).discover_login({link!r}, True)
assert not {{"google.auth", "google.cloud.tpu_v2", "requests"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
