"""The Cloud TPU API's ways, with no workers behind its nodes."""

import time

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory, preemption
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.interface import CapacityError
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.tpu_api.pods import STATES
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.cloud import PodRequest, is_same
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError

from tests.support.documented import as_documented
from tests.support.emulator import PROJECT, ZONE, Refused
from tests.support.pods import eventually

pytestmark = pytest.mark.usefixtures(as_documented.__name__)
NO_QUEUE = "User does not have permission to submit requests into this queue for accelerator type v4-8 in location b."
NO_QUEUEING = 'Cloud TPU received an invalid argument. Queueing is not supported for accelerator type "v4-8".'


@pytest.fixture
def api(customer, cloud, monkeypatch):
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "PODPLAY_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in customer.env.items():
        monkeypatch.setenv(name, value)
    cloud.real_workers = False
    return factory.cloud({"api_endpoint": cloud.endpoint, "api_timeout": 30})


def create(api, zones=(ZONE,), check_mode=False, **asked):
    request = {**dict.fromkeys(PodRequest.__annotations__), "accelerator_type": "v4-8", **asked}
    return api.create(PROJECT, list(zones), "p", request, 120, check_mode)


def after_reads(cloud, count, work):
    """Changes the cloud once it has been asked so many more times."""
    first = len(cloud.requests)
    cloud.trouble = lambda method, path: work() and None if len(cloud.requests) == first + count else None


def test_a_pod_under_maintenance_is_waited_for_and_replaced_only_if_it_dies(api, cloud):
    pod = create(api, tier="spot").pod
    node, changes = cloud.node("p"), cloud.changes()
    node["health"] = "UNHEALTHY_MAINTENANCE"
    after_reads(cloud, 4, lambda: node.pop("health"))
    assert create(api).pod == pod
    assert cloud.changes() == changes

    node["health"] = "UNHEALTHY_MAINTENANCE"
    with pytest.raises(PodplayError, match="still under maintenance"):
        api.create(PROJECT, [ZONE], "p", dict.fromkeys(PodRequest.__annotations__), 0.1, False)
    after_reads(cloud, 3, lambda: node.update(state="TERMINATED"))
    again = create(api).pod
    assert (again["state"], again["health"], is_same(pod, again)) == ("READY", None, False)


def test_a_queued_resource_is_deleted_once_it_has_stopped_suspending(api, cloud):
    key, cloud.suspend_delay = (PROJECT, ZONE, "p"), 600
    pod = create(api, tier="spot", queued=True).pod
    cloud.preempt("p")
    eventually(lambda: cloud.node("p")["state"] == "PREEMPTED")
    after_reads(cloud, 9, lambda: cloud.suspend(key))
    pod = create(api).pod
    assert [method for method, _ in cloud.changes()] == ["POST", "DELETE", "POST"]

    def begin_as_the_deletion_arrives(method, path):
        if method == "DELETE":
            cloud.queues[key]["state"] = {"state": "SUSPENDING"}
            after_reads(cloud, 3, lambda: cloud.suspend(key))

    cloud.trouble = begin_as_the_deletion_arrives
    api.delete(pod, 120)
    assert not cloud.queues


def test_zones_that_refuse_the_type_are_passed_over_each_with_its_remedy(api, cloud):
    def refuse(method, path):
        if "/locations/a/" in path:
            return Refused(403, "Permission denied on 'locations/a' (or it may not exist).", "LOCATION_POLICY_VIOLATED")
        return Refused(400, NO_QUEUEING) if "/locations/c/" in path and method == "POST" else None

    cloud.trouble = refuse
    cloud.zone_errors = {
        "b": {"code": 7, "message": NO_QUEUE},
        "d": {"code": 8, "message": "You have reached IN_USE_ADDRESSES limit."},
    }
    with pytest.raises(CapacityError) as refusal:
        create(api, "abcd", queued=True)
    a, b, c, d = str(refusal.value).splitlines()
    assert "may not use" in a
    assert all("Choose a zone" in each and "roles/" not in each for each in (b, c))
    assert ("--internal-ips" in d, "Cloud NAT" in d, "down --dead" in d) == (True, True, False)
    assert create(api, "abcde").pod["zone"] == "e"
    assert [pod["zone"] for pod in api.pods([PROJECT], ["a", "e"], waiting=False).pods] == ["e"]


def test_a_lack_of_rights_is_not_taken_for_a_zones_fault(api, cloud):
    cloud.trouble = lambda method, path: Refused(403, "Permission 'tpu.nodes.create' denied") if method == "POST" else 0
    with pytest.raises(PodplayError, match=r"roles/tpu\.admin"):
        create(api, "ab")
    assert len(cloud.changes()) == 1


def test_labels_are_changed_in_place_on_every_slice_only_when_that_is_asked_for(api, cloud):
    pod = create(api, slices=2, labels={"team": "a", "kept": "yes"}).pod
    changes, asked = cloud.changes(), {"labels": {"team": "b"}, "relabel": True}
    with pytest.raises(PodplayError, match="labels: it has"):
        create(api, labels={"team": "b"})
    with pytest.raises(PodplayError, match="tier: it has"):
        create(api, tier="spot", **asked)
    expected = (True, pod, {**pod, "labels": {**pod["labels"], "team": "b"}}, {})
    assert create(api, check_mode=True, **asked) == expected
    assert cloud.changes() == changes
    assert create(api, **asked) == expected
    assert [node["labels"] for node in cloud.nodes.values()] == [expected[2]["labels"]] * 2
    assert not create(api, **asked).changed


def test_a_reservation_is_named_and_kept(api, cloud, customer):
    for asked, remedy in (
        ({"reservation": "ours", "queued": False}, "Allow `queued`"),
        ({"reservation": "ours", "tier": "spot"}, "either reserved or spot"),
    ):
        with pytest.raises(PodplayError, match=remedy):
            create(api, **asked)
    create(api, check_mode=True, reservation="ours")
    assert not cloud.changes()
    assert not (customer.home / ".ssh").exists()

    pod = create(api, reservation="ours").pod
    assert (pod["tier"], create(api, reservation="ours").changed) == ("reserved", False)
    with pytest.raises(PodplayError, match=r"reservation: .*ours.*theirs"):
        create(api, reservation="theirs")
    cloud.suspend((PROJECT, ZONE, "p"))
    create(api)
    (queue,) = cloud.queues.values()
    assert queue["reservationName"] == f"projects/{PROJECT}/locations/{ZONE}/reservations/ours"


@pytest.mark.parametrize(
    ("recover", "worker", "patience"), [(1, "unreachable", 600), (0, "unreachable", 60), (1, "lost", 60)]
)
def test_the_api_is_given_longer_when_a_worker_is_gone_and_a_recovery_is_left(monkeypatch, recover, worker, patience):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    job = {"run": "r", "pod": "p", "attempt": 1, "recover": recover}
    status = {"state": "lost", "cause": {"kind": "lost"}, "ended": None, "workers": [{"state": worker}]}
    for admitted, state in ((patience - 1, "preempted"), (patience + 30, "lost")):
        clock[0] = 0
        monkeypatch.setattr(preemption, "reason", lambda job, at=admitted: "is PREEMPTED" if clock[0] > at else None)
        assert preemption.review(job, status, 60)["state"] == state


def test_a_list_says_of_a_pod_what_googles_client_does(api, cloud):
    from google.cloud import tpu_v2

    more = {"labels": {"camelCase": "kept"}, "schedulingConfig": {"spot": True}, "createTime": "2026-01-02T03:04:05Z"}
    cloud.add("grid", **more, acceleratorConfig={"type": "V4", "topology": "2x2x2"}).pop("acceleratorType")
    cloud.add("plain", **more, health="TIMEOUT")
    cloud.page_size = 1
    listed = api.pods([PROJECT], [ZONE], waiting=True).pods
    assert [pod["accelerator_type"] for pod in listed] == ["v4-16", "v4-16"]
    assert listed == [api.look(pod) for pod in listed]
    known = {state.name for kind in (tpu_v2.Node, tpu_v2.QueuedResourceState) for state in kind.State if state}
    assert known <= set(STATES)


def test_listing_does_not_import_the_client(customer, cloud):
    cloud.real_workers = False
    cloud.add("a")
    listed = customer.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--graph", PYTHONPROFILEIMPORTTIME="1")
    assert "a-w1" in listed.out and "google.auth" in listed.err
    assert "google.api_core" not in listed.err and "google.protobuf" not in listed.err


@pytest.mark.parametrize(
    ("zone", "asked", "expected"),
    [
        (ZONE, {}, {"network": "old", "subnetwork": "old-a"}),
        (ZONE, {"network": "new"}, {"network": "new"}),
        (ZONE, {"network": "new", "subnetwork": "old-a"}, {"network": "new", "subnetwork": "old-a"}),
        ("us-east5-b", {}, {"network": "old"}),
    ],
)
def test_a_subnetwork_stays_only_with_its_network_and_region(api, cloud, zone, asked, expected):
    create(api, network="old", subnetwork="old-a")
    cloud.node("p")["state"] = "PREEMPTED"
    cloud.full_zones = {ZONE} - {zone}
    assert create(api, dict.fromkeys([ZONE, zone]), **asked).pod["zone"] == zone
    assert cloud.node("p")["networkConfig"] == {**expected, "enableExternalIps": True}
