"""Which pod a follower or `recover` brings back, against both emulated APIs. No VM boots, and no run starts."""

import time
import types

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler import decisions
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler.state_store import StateStore, folder_of
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import Outage
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import recreate
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google.polling import Poller
from ansible_collections.podplay.tpu.plugins.plugin_utils.launch import recovery
from ansible_collections.podplay.tpu.plugins.plugin_utils.launch.down_after import DownAfter
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.cloud import OWNER_LABEL, is_same, only_for
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import Exit, PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import Run, outline
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import report
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import pod_specs
from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository

from tests.plugin_utils.cloud import test_compute
from tests.plugin_utils.cloud.test_compute import listed, up
from tests.support.compute_emulator import now
from tests.support.emulator import PROJECT, ZONE
from tests.support.pods import eventually

cloud, options, said, using = test_compute.cloud, test_compute.options, test_compute.said, test_compute.using
RUN, FAR = "20260101-000000-abcdef", "europe-west4-a"


@pytest.fixture
def provider(using, cloud):
    cloud.create_delay = cloud.suspend_delay = 0.01
    return using("both")


@pytest.fixture
def bring_back(provider, options, monkeypatch):
    """Recovers a run of a pod up to its set-up, and returns the pod on which that would be."""

    def bring_back(pod, zones=(), limit=200, start=lambda self, cloud: cloud, **more):
        where = {"project": PROJECT, "zone": pod["zone"], "options": only_for(pod, options), "nodes": {}}
        job = {**outline(RUN, 1, pod["name"], 1, time.time() - 60), "cloud": where, "owner": "ada"}
        target = types.SimpleNamespace(cloud=True, settings=types.SimpleNamespace(up_timeout=limit), secrets=id)
        monkeypatch.setattr(recovery.scope, "of", lambda _: types.SimpleNamespace(zones=list(zones)))
        monkeypatch.setattr(recovery._Recovery, "_save_what_is_left", lambda self, cloud: None)
        monkeypatch.setattr(recovery._Recovery, "_start", start)
        attached = recovery.Attached(target, RunRepository(), types.SimpleNamespace(retarget=id), Run(job))
        found = recovery.bring_back(attached, Run(job).status(), 3, **{"patient": False, **more})
        return provider.look({**pod, "zone": found["zone"]})

    return bring_back


def on_pause(monkeypatch, state, work):
    """Does the work once, when a recovery first waits for a pod in this state."""
    pause, left = Poller.pause, [work]

    def pausing(self, seen):
        if seen == state and left:
            left.pop()()
        pause(self, seen)

    monkeypatch.setattr(Poller, "pause", pausing)


@pytest.mark.parametrize(("api", "kind"), [("tpu", "v4-8"), ("compute", "v6e-16"), ("compute", "v6e-8")])
def test_a_pod_that_was_taken_comes_back_and_one_that_down_deleted_does_not(using, cloud, bring_back, api, kind):
    pod = up(using(api), "p", kind, tier="spot").pod
    assert bring_back(pod) == pod
    (cloud.preempt if api == "tpu" else cloud.take_away)("p")
    eventually(lambda: using(api).look(pod) != pod)
    again = bring_back(pod)
    assert (again["state"], again["tier"], is_same(pod, again)) == ("READY", "spot", False)
    using(api).delete(again)
    with pytest.raises(PodplayError, match="was deleted with `down`"):
        bring_back(pod)
    assert not (cloud.nodes or cloud.things)


def test_a_spot_node_that_is_simply_absent_comes_back(provider, cloud, bring_back):
    pod = up(provider, "p", "v4-8", tier="spot").pod
    cloud.nodes.clear()
    assert bring_back(pod)["state"] == "READY"


@pytest.mark.parametrize(
    "asked", [{}, {"tier": "spot", "queued": True}, {"tier": "spot", "kind": "v6e-16", "api": "compute"}]
)
def test_a_pod_that_google_never_removes_is_not_restored(provider, cloud, bring_back, asked):
    pod = up(provider, "p", **{"kind": "v4-8", **asked}).pod
    cloud.nodes.clear()
    cloud.queues.clear()
    cloud.things.pop(f"zones/{ZONE}/instanceGroupManagers/p", None)
    with pytest.raises(PodplayError, match="somebody deleted p"):
        bring_back(pod)


def test_a_queued_spot_pod_whose_node_somebody_deleted_is_not_restored(provider, cloud, bring_back):
    pod = up(provider, "p", "v4-8", tier="spot", queued=True).pod
    cloud.delete_by_hand("p")
    eventually(lambda: not cloud.nodes)
    with pytest.raises(PodplayError, match="deleted p"):
        bring_back(pod)


def test_a_stopped_node_is_started(provider, cloud, bring_back):
    pod = up(provider, "p", "v4-8", tier="spot").pod
    cloud.node("p")["state"] = "STOPPED"
    again = bring_back(pod)
    assert (again["state"], is_same(pod, again)) == ("READY", True)


@pytest.mark.parametrize(("tier", "status"), [("spot", "STOPPED"), ("on-demand", "TERMINATED")])
def test_a_stopped_vm_is_replaced(using, cloud, bring_back, tier, status):
    pod = up(using("compute"), "p", "v6e-4", tier=tier).pod
    cloud.vms("p")[0]["status"] = status
    again = bring_back(pod)
    assert (again["state"], is_same(pod, again)) == ("READY", False)


def test_a_regional_group_is_refilled_until_its_max_run_duration(provider, cloud, options, bring_back):
    cloud.add_group("p", "ct6e-standard-4t", "2x4", 2, regional=True)
    pod = listed(provider)["p"]
    api = recreate._api(pod, options)
    pod_specs.save(pod, api.spec_of(api.find(ZONE, "p")))
    cloud.take_away("p")
    again = bring_back(pod)
    assert (again["state"], is_same(pod, again)) == ("READY", False)
    pod_specs.save(pod, {**pod_specs.load(pod), "expires": now(-1)})
    assert bring_back(pod) == again
    cloud.take_away("p")
    with pytest.raises(PodplayError, match="max run duration"):
        bring_back(pod)


def test_a_pod_under_maintenance_is_waited_for_and_replaced_only_if_it_dies(provider, cloud, bring_back, monkeypatch):
    pod, node = up(provider, "p", "v4-8", tier="spot").pod, cloud.node("p")
    node["health"] = "UNHEALTHY_MAINTENANCE"
    with pytest.raises(PodplayError, match="is still"):
        bring_back(pod, limit=0.1)
    on_pause(monkeypatch, "coming", lambda: node.pop("health"))
    assert bring_back(pod) == pod
    node["health"] = "UNHEALTHY_MAINTENANCE"
    on_pause(monkeypatch, "coming", lambda: node.update(state="TERMINATED"))
    assert not is_same(pod, bring_back(pod))


@pytest.mark.parametrize("zone", [ZONE, FAR])
def test_a_pod_that_down_deletes_while_it_comes_up_stays_deleted(provider, cloud, bring_back, monkeypatch, zone):
    pod = up(provider, "p", "v4-8", tier="spot").pod
    cloud.nodes.clear()
    cloud.full_zones = {ZONE} - {zone}
    tick = recovery.ReconcilerClient.tick

    def tick_and_down(client):
        ticked = tick(client)
        new = provider.look({**pod, "zone": zone})
        if new and not ticked.acted:
            provider.delete(eventually(lambda: (found := provider.look(new))["state"] == "READY" and found))
            return ticked._replace(pod="coming")
        return ticked

    monkeypatch.setattr(recovery.ReconcilerClient, "tick", tick_and_down)
    for _ in range(2):
        with pytest.raises(PodplayError, match="was deleted with `down`"):
            bring_back(pod, [FAR])
    assert not cloud.nodes


@pytest.mark.parametrize("made_by", ["the recovery", "up"])
def test_down_after_tells_of_a_pod_that_has_moved_and_cannot_be_set_up(
    provider, cloud, options, bring_back, monkeypatch, made_by
):
    pod, warnings = up(provider, "p", "v4-8", tier="spot").pod, []
    monkeypatch.setattr(report, "warn", warnings.append)
    cloud.nodes.clear()
    cloud.full_zones = {ZONE}
    if made_by == "up":
        up(provider, "p", "v4-8", [FAR])

    def fail(self, cloud):
        raise PodplayError("no set-up")

    deletion = DownAfter({"pod": pod, "options": options})
    with pytest.raises(PodplayError, match="no set-up"), deletion.told_of_failure():
        bring_back(pod, [FAR], start=fail, moved=deletion.follow)
    assert "is still billing" in warnings[-1]


def test_a_pod_in_another_zone_is_waited_for_only_if_it_is_the_owners(provider, cloud, bring_back, monkeypatch):
    pod = up(provider, "p", "v4-8", tier="spot").pod
    cloud.nodes.clear()
    other = cloud.add("p", zone=FAR, labels={OWNER_LABEL: "ada"}, state="CREATING")
    on_pause(monkeypatch, "CREATING", lambda: other.update(state="READY"))
    assert (bring_back(pod, [FAR])["zone"], len(cloud.nodes)) == (FAR, 1)
    other["labels"] = {OWNER_LABEL: "grace"}
    assert bring_back(pod, [FAR])["zone"] == ZONE


def test_a_follower_waits_for_a_store_that_is_down_and_recover_refuses(provider, bring_back, monkeypatch):
    pod, kind = up(provider, "p", "v4-8").pod, type(RunRepository().home)
    real, outages = kind.list, [Outage("It is down.")] * 2

    def listing(self, folder, **how):
        if folder == "unattended/" and outages:
            raise outages.pop()
        return real(self, folder, **how)

    monkeypatch.setattr(kind, "list", listing)
    with pytest.raises(PodplayError, match="Nothing was changed") as refusal:
        bring_back(pod)
    assert (refusal.value.code, bring_back(pod, patient=True), outages) == (Exit.UNREACHABLE, pod, [])


@pytest.mark.parametrize("allowed", [[], [FAR]])
def test_a_state_that_was_made_up_deletes_no_namesake(provider, cloud, options, bring_back, said, allowed):
    pod, namesake = up(provider, "p", "v4-8", tier="spot").pod, cloud.add("p", zone=FAR)
    pod_specs.save({**pod, "zone": FAR}, spec := pod_specs.load(pod))
    specs = recreate.specs({**pod, "zone": FAR}, options, spec, [])
    state = decisions.new_state("p", specs, [], [], time.time() + 1e9, 1e9)
    doomed = {"time": time.time(), "identity": None, "ready": None, "handed": False, "doomed": True}
    state.update(attended=True, replacing=True, asked=doomed)
    StateStore(RunRepository().home, folder_of(PROJECT, ZONE, "p")).replace(lambda _: state)
    if allowed:
        with pytest.raises(PodplayError, match="is still"):
            bring_back(pod, allowed, limit=0.2)
        assert any("nothing else shows" in line for line in said)
    else:
        assert bring_back(pod) == pod
    assert namesake["state"] == "READY"
