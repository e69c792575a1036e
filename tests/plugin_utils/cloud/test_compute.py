"""Compute Engine's provider, and the choice between the two APIs, called directly."""

import json
import re
import time
import types

import pytest
from ansible_collections.podplay.tpu.plugins.action import pod as pod_action
from ansible_collections.podplay.tpu.plugins.module_utils.gcp import rest
from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.factory import repository_for
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory, recreate
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.compute.adapter import Compute
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google import polling
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.interface import CapacityError, PodChangedError
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.scope import Scope
from ansible_collections.podplay.tpu.plugins.plugin_utils.commands import down as down_verb
from ansible_collections.podplay.tpu.plugins.plugin_utils.commands import up as up_verb
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.cloud import PodRequest, is_same
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import Exit, PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import report

from tests.plugin_utils.cloud import test_contract
from tests.plugin_utils.cloud.test_contract import job_on
from tests.support.compute_emulator import EXHAUSTED, QUOTA, Denied, metadata_of, now
from tests.support.emulator import PROJECT, ZONE, Refused

OTHER = "us-east5-b"
cloud, options = test_contract.cloud, test_contract.options


class CutOff(BaseException):
    pass


@pytest.fixture
def said(monkeypatch):
    lines = []
    monkeypatch.setattr(report, "say", lines.append)
    return lines


@pytest.fixture
def using(options, cloud, monkeypatch, said):
    """Makes a provider, whose pauses are short."""
    cloud.real_workers = False
    hasty = types.SimpleNamespace(sleep=lambda seconds: time.sleep(0.02), monotonic=time.monotonic, time=time.time)
    for module in (rest, polling):
        monkeypatch.setattr(module, "time", hasty)
    return lambda api, *named: factory.cloud({**options, "api": api}, named)


def up(provider, name, kind=None, zones=(ZONE,), limit=200, **asked):
    request = {**dict.fromkeys(PodRequest.__annotations__), "accelerator_type": kind, **asked}
    return provider.create(PROJECT, list(zones), name, request, limit, False)


def listed(provider, zone="all", waiting=True):
    return {pod["name"]: pod for pod in provider.pods([PROJECT], [zone], waiting).pods}


def inner(pod):
    return [worker["internal"] for worker in pod["nodes"][0]["workers"]]


def addresses(cloud, name):
    return [vm["networkInterfaces"][0]["networkIP"] for vm in cloud.vms(name)]


def test_what_is_a_pod_and_what_is_left_alone(using, cloud):
    cloud.page_size = 7
    cloud.add("node", "v4-8")
    cloud.add_group("slice", "tpu7x-standard-4t", "2x2x4", 4, labels={"podplay-owner": "ada"})
    cloud.add_group("regional", "ct6e-standard-4t", "2x4", 2, zone=OTHER, regional=True)
    cloud.add_group("empty", "ct5p-hightpu-4t", "2x2x2", 0)
    cloud.add_group("singles", "ct6e-standard-1t", None, 1)
    cloud.add_vm("lone", "ct5p-hightpu-4t-tpu")
    cloud.add_group("gke-pool", "ct6e-standard-4t", "2x4", 2, labels={"goog-gke-node": ""})
    cloud.add_group("gke-empty", "ct6e-standard-4t", "2x4", 0, labels={"goog-gke-node": ""})
    cloud.add_group("gpus", "a4x-highgpu-4g", "1x72", 2)
    cloud.add_vm("web", "e2-standard-4")
    single, pods = cloud.vms("singles")[0]["name"], listed(using("both"))
    assert {name: (pod["api"], pod["accelerator_type"], pod["state"], pod["zone"]) for name, pod in pods.items()} == {
        "node": ("tpu", "v4-8", "READY", ZONE),
        "slice": ("compute", "tpu7x-32", "READY", ZONE),
        "regional": ("compute", "v6e-8", "READY", OTHER),
        "empty": ("compute", "v5p-16", "STOPPED", ZONE),
        single: ("compute", "v6e-1", "READY", ZONE),
        "lone": ("compute", "v5p-8", "READY", ZONE),
    }
    assert (inner(pods["slice"]), pods["slice"]["owner"]) == (addresses(cloud, "slice"), "ada")
    assert inner(pods["slice"]) != sorted(inner(pods["slice"]))
    compute = using("compute")
    assert listed(compute, OTHER) == {"regional": pods["regional"]}
    assert listed(compute, ZONE, waiting=False).keys() == {"slice", single, "lone"}
    with pytest.raises(PodplayError, match="instance group singles"):
        compute.delete(pods[single])

    cloud.silent_zones = {OTHER}
    assert compute.pods([PROJECT], ["all"], True).silent == [OTHER]
    with pytest.raises(PodplayError) as silence:
        listed(using("both"), OTHER)
    assert silence.value.code == Exit.UNREACHABLE
    cloud.silent_zones = set()
    compute.delete(pods["regional"])
    assert "regional" not in listed(compute)
    assert "regional-t" in cloud.named("instanceTemplates"), "it is somebody else's"


def test_each_api_is_asked_only_when_it_may_help(using, cloud):
    def forbid(method, path):
        raise Denied(403, "forbidden", "Required 'compute.instances.list' permission")

    cloud.add("node", "v4-8")
    cloud.add_vm("lone")
    assert listed(using("tpu", "node", "n*"), ZONE).keys() == {"node"}
    assert not up(using("tpu"), "node").changed
    assert not cloud.calls
    assert (
        listed(using("tpu", "lone"), ZONE).keys() == listed(using("compute", "node"), ZONE).keys() == {"node", "lone"}
    )
    assert up(using("tpu"), "lone").pod["api"] == "compute"
    with pytest.raises(PodplayError, match="belongs to the Cloud TPU"):
        up(using("both"), "node", flex_start=True)
    for asked in (
        {"kind": "tpu7x-8"},
        {"kind": "v6e-4", "flex_start": True},
        {"kind": "v6e-4", "max_run_duration": 60},
    ):
        with pytest.raises(PodplayError, match="set `api: both`"):
            up(using("tpu"), "new", **asked)
    assert up(using("both"), "seven", "tpu7x-8").pod["api"] == "compute"

    cloud.hitch = forbid
    assert listed(using("both"), ZONE).keys() == listed(using("tpu", "lone"), ZONE).keys() == {"node"}
    assert up(using("both"), "six", "v6e-4").pod["api"] == "tpu"
    with pytest.raises(PodplayError, match=r"roles/compute\.instanceAdmin\.v1"):
        up(using("both"), "new", "tpu7x-8")
    cloud.trouble = lambda method, path: Refused(
        403, "Cloud TPU API has not been used in project 1", "SERVICE_DISABLED"
    )
    with pytest.raises(PodplayError, match=r"(?s)gcloud services enable tpu.*roles/compute"):
        listed(using("both"), ZONE)
    cloud.hitch = lambda method, path: None
    assert listed(using("both"), ZONE).keys() == {"lone", "seven"}
    assert up(using("both"), "new", "v6e-4").pod["api"] == "compute"


def test_each_way_to_pay_and_each_option_arrives(using, cloud):
    compute = using("compute")
    cases = {
        "flex": ("tpu7x-16", {"flex_start": True}, "flex-start", "FLEX_START", "604800"),
        "flex-one": ("v6e-1", {"flex_start": True, "max_run_duration": 3600.0}, "flex-start", "FLEX_START", "3600"),
        "kept": ("v5p-16", {"reservation": "ours", "data_disks": ["books:ro"]}, "reserved", "RESERVATION_BOUND", None),
        "x" * 63: ("v6e-16", {"max_run_duration": 600.0, "subnetwork": "lab"}, "on-demand", "STANDARD", "600"),
    }
    for name, (kind, asked, tier, model, seconds) in cases.items():
        pod = up(compute, name, kind, **asked).pod
        scheduling = cloud.vms(name)[0]["scheduling"]
        assert (pod["accelerator_type"], pod["tier"], scheduling["provisioningModel"]) == (kind, tier, model)
        assert scheduling.get("maxRunDuration", {}).get("seconds") == seconds
        assert up(compute, name, kind, **asked) == (False, pod, pod, {})
    assert cloud.vms("kept")[0]["reservationAffinity"]["values"] == ["ours"]

    asked = {"network": "lab", "internal_ips": True, "service_account": "a@b.c", "startup_script": "secret"}
    pod = up(compute, "one", "v6e-4", labels={"team": "a"}, data_disks=["notes"], **asked).pod
    (vm,) = cloud.vms("one")
    assert pod["nodes"][0]["workers"][0]["external"] is None
    assert (vm["serviceAccounts"][0]["email"], metadata_of(vm)["startup-script"]) == ("a@b.c", "secret")
    assert "ssh-rsa" in metadata_of(vm)["ssh-keys"]
    assert "secret" not in json.dumps(pod)
    assert not up(compute, "one", data_disks=["notes:rw"], **asked).changed
    other = {"network": "n", "internal_ips": False, "service_account": "d@e.f", "startup_script": "another secret"}
    other |= {"tier": "spot", "labels": {"team": "b"}, "data_disks": [], "max_run_duration": 60}
    with pytest.raises(PodplayError, match="differs") as refusal:
        up(compute, "one", **other)
    assert set(re.findall(r"\n  (\w+):", str(refusal.value))) == other.keys()
    assert "secret" not in str(refusal.value)
    assert up(compute, "one", labels={"team": "b"}, relabel=True).pod["labels"] == {**pod["labels"], "team": "b"}

    changes = cloud.compute_changes()
    for remedy, kind, asked in [
        ("api: both", "v4-8", {}),
        ("several slices", "v6e-16", {"slices": 2}),
        ("--flex-start waits", "v6e-16", {"queued": True}),
        ("--reservation NAME", "v6e-16", {"tier": "reserved"}),
        ("either flex-start or spot", "v6e-16", {"tier": "spot", "flex_start": True}),
        ("7 days", "v6e-16", {"flex_start": True, "max_run_duration": 8 * 86400}),
        ("30 seconds to 120 days", "v6e-4", {"max_run_duration": 29}),
        ("30 seconds to 120 days", "v6e-16", {"max_run_duration": 121 * 86400}),
        ("is an image", "v6e-16", {"runtime_version": "v2-alpha-tpuv6e"}),
        ("NAME:ro", "v6e-16", {"data_disks": ["books"]}),
        ("which kind", None, {}),
    ]:
        with pytest.raises(PodplayError, match=remedy):
            up(compute, "bad", kind, **asked)
    assert cloud.compute_changes() == changes


@pytest.mark.parametrize("tier", [{"tier": "spot"}, {"reservation": "ours"}])
def test_only_a_lone_spot_or_reserved_vm_can_have_a_time_limit(using, cloud, tier):
    for api in ("tpu", "both", "compute"):
        with pytest.raises(PodplayError, match=r"no --max-run-duration on a .* --down-when-idle"):
            up(using(api), "slice", "v6e-16", max_run_duration=3600, **tier)
    assert cloud.compute_changes() == cloud.changes() == []
    up(using("both"), "lone", "v6e-8", max_run_duration=3600, **tier)
    assert cloud.vms("lone")[0]["scheduling"]["maxRunDuration"] == {"seconds": "3600"}


def test_a_slice_may_have_any_even_sides(using, cloud):
    for kind in ("v5p", "tpu7x"):
        pod = up(using("compute"), kind, kind, topology="2x2x6").pod
        assert (pod["accelerator_type"], len(inner(pod))) == (f"{kind}-48", 6)
    for kind, topology in (("v5p", "2x2x3"), ("v4", "2x4x8")):
        with pytest.raises(PodplayError, match="have the topology"):
            up(using("both"), "odd", kind, topology=topology)


def test_a_refused_group_leaves_nothing(using, cloud):
    def refuse(method, path):
        if method == "POST" and path == f"zones/{ZONE}/instanceGroupManagers":
            raise denial

    cloud.hitch, denial = refuse, Denied(403, "forbidden", "Required 'compute.instanceGroupManagers.create'")
    with pytest.raises(PodplayError, match=r"roles/compute\.instanceAdmin"):
        up(using("compute"), "p", "v6e-16", [ZONE, OTHER])
    assert not cloud.things
    denial = Denied(400, "invalid", "Invalid value for field 'machineType': it does not exist in zone")
    assert up(using("compute"), "p", "v6e-16", [ZONE, OTHER]).pod["zone"] == OTHER


def test_a_shortage(using, cloud, said):
    compute = using("compute")
    cloud.obstacles = {ZONE: EXHAUSTED, OTHER: QUOTA}
    for kind in ("v6e-4", "v6e-16"):  # an operation that fails with HTTP 200, and a group for which no call fails
        with pytest.raises(CapacityError, match=rf"(?s)In {ZONE}: .*no capacity.*In {OTHER}: .*quota"):
            up(compute, "p", kind, [ZONE, OTHER])
        assert not cloud.things
    del cloud.obstacles[OTHER]
    assert up(compute, "p", "v6e-16", [ZONE, OTHER]).pod["zone"] == OTHER
    assert len(cloud.named("instanceTemplates")) == len(cloud.named("resourcePolicies")) == 1

    for _ in range(20):  # on a busy machine the first tries may run out before the group is made
        with pytest.raises(PodplayError, match=r"(?s)q is still .*bills.*down --pod q") as timeout:
            up(compute, "q", "v6e-16", limit=0.5)
        if f"q waits for capacity in {ZONE}." in said:
            break
    assert "WAITING_FOR_RESOURCES" in str(timeout.value)
    assert any("q bills" in line for line in said)
    assert listed(compute)["q"]["state"] == "WAITING_FOR_RESOURCES"
    cloud.obstacles.clear()
    assert up(compute, "q", "v6e-16").pod["state"] == "READY"


def test_up_and_down_may_be_cut_off_after_any_change(using, cloud, monkeypatch):
    def cut_off(after, work):
        """False once the work needs no more changes than that."""
        left = [after]

        def send(client, method, *args, **more):
            reply = request(client, method, *args, **more)
            left[0] -= method != "GET"
            if not left[0]:
                raise CutOff
            return reply

        with monkeypatch.context() as patched:
            patched.setattr(rest.Client, "request", send)
            try:
                work()
            except CutOff:
                return True
        return False

    def down():
        if pod := listed(compute, ZONE).get("p"):
            try:
                compute.delete(pod)
            except PodChangedError:  # it has come up meanwhile, and the user is told to repeat the command
                compute.delete(listed(compute, ZONE)["p"])

    compute, request = using("compute"), rest.Client.request
    for after in (1, 2, 3):
        assert cut_off(after, lambda: up(compute, "p", "v6e-16"))
        down()
        assert not cloud.things
        assert cut_off(after, lambda: up(compute, "p", "v6e-16"))
        kind = "v5p-16" if after == 2 else "v6e-16"  # what is left of another request is not used
        assert up(compute, "p", kind).pod["accelerator_type"] == kind
        assert cut_off(after, down)
        down()
        assert not cloud.things
    assert not cut_off(4, lambda: up(compute, "p", "v6e-16", tier="spot"))

    for after in (1, 2):
        pod = listed(compute, ZONE)["p"]
        cloud.take_away("p")
        assert cut_off(after, lambda: up(compute, "p", "v6e-16", tier="spot"))
        assert not is_same(pod, up(compute, "p", "v6e-16", tier="spot").pod)


@pytest.mark.parametrize("kind", ["v6e-16", "v5p-16", "v6e-4"])
def test_what_a_slice_that_deleted_itself_has_left_is_reused_or_removed_by_the_next_up(using, cloud, kind):
    compute = using("compute")
    up(compute, "p", "v6e-16")
    adapter = Compute(PROJECT, compute._options)
    polling.Poller("p").for_operation(
        adapter, adapter.change("DELETE", f"zones/{ZONE}/instanceGroupManagers/p"), "going"
    )
    assert (cloud.billed(), len(cloud.things), listed(compute)["p"]["state"]) == ([], 2, "INCOMPLETE")
    pod = up(compute, "p", kind).pod
    assert (pod["accelerator_type"], pod["state"]) == (kind, "READY")
    assert len(cloud.things) - len(cloud.billed()) == (0 if kind == "v6e-4" else 2)
    compute.delete(pod)
    assert not cloud.things


def test_a_lost_reply_or_a_rate_limit_does_nothing_twice(using, cloud):
    def once(denial):
        seen = set()

        def hitch(method, path):
            if method != "GET" and path not in seen:
                seen.add(path)
                raise denial

        return hitch

    cloud.hitch = once(Denied(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries'"))
    cloud.lost_reply = once(Denied(503, "backendError", "Try again"))
    compute = using("compute")
    compute.delete(up(compute, "p", "v6e-16").pod)
    assert not cloud.things
    assert len(cloud.work) == 6


def test_a_dead_pod_comes_back_as_it_was_but_for_what_is_asked(using, cloud):
    compute = using("compute")
    up(compute, "p", "v6e-16", tier="spot", startup_script="true", internal_ips=True)
    up(compute, "p", labels={"team": "a"}, relabel=True)
    group = cloud.group("p")
    cloud.take_away("p")
    assert listed(compute)["p"]["state"] == "FAILED"
    pod = up(compute, "p").pod
    assert (cloud.group("p") is group, pod["tier"], pod["labels"]["team"]) == (True, "spot", "a")
    cloud.take_away("p")
    pod = up(compute, "p", "v5p-16").pod
    assert (pod["accelerator_type"], pod["tier"], pod["labels"]["team"]) == ("v5p-16", "spot", "a")
    vm = cloud.vms("p")[0]
    assert (metadata_of(vm)["startup-script"], "accessConfigs" in vm["networkInterfaces"][0]) == ("true", False)
    cloud.take_away("p")
    with pytest.raises(PodplayError, match=r"--max-run-duration .*spot"):
        up(compute, "p", max_run_duration=3600)
    pod = up(compute, "p", flex_start=True, max_run_duration=3600).pod

    cloud.group("p")["status"]["appliedAcceleratorTopologies"][0]["state"] = "REACTIVATING"
    assert compute.preemption_reason(job_on(pod)) == "is REPAIRING"
    assert compute.preemption_reason(job_on(pod), until=time.time() - 3600) is None
    cloud.group("p")["status"]["appliedAcceleratorTopologies"][0]["state"] = "ACTIVE_DEGRADED"
    for vm in cloud.vms("p"):
        vm["resourceStatus"]["scheduling"]["terminationTimestamp"] = now(-1)
    assert compute.look(pod)["health"] == "DEGRADED"
    with pytest.raises(PodplayError, match="max run duration"):
        recreate.of(pod, {"api_endpoint": cloud.endpoint, "api_timeout": 30}, None)


def module(provider, zones=(ZONE,), plugin=pod_action, check_mode=False, **args):
    """The module `pod` or another, without a play."""
    action = object.__new__(plugin.ActionModule)
    action._task, action._options = types.SimpleNamespace(check_mode=check_mode), provider._options
    action._display = types.SimpleNamespace(warning=report.warn)
    action.target = lambda pod: types.SimpleNamespace(settings=types.SimpleNamespace(store=None))
    action.repository = lambda address: repository_for(action.target(None), address)
    defaults = {name: spec.get("default") for name, spec in action.ARGUMENTS.items()}
    given = {**defaults, "api": None, "api_endpoint": provider._options["api_endpoint"], "api_timeout": 30}
    return action.perform({**given, "access": False, **args}, provider, PROJECT, list(zones))


def test_the_modules_options_for_compute_engine_arrive(using, cloud):
    module(using("both"), name="flex", accelerator_type="v6e-4", flex_start=True, max_run_duration=600.0)
    scheduling = cloud.vms("flex")[0]["scheduling"]
    assert (scheduling["provisioningModel"], scheduling["maxRunDuration"]) == ("FLEX_START", {"seconds": "600"})
    module(using("both"), name="kept", accelerator_type="v6e-4", api="compute", reservation="ours")
    assert cloud.vms("kept")[0]["reservationAffinity"]["values"] == ["ours"]
    with pytest.raises(PodplayError, match="seconds above 0"):
        module(using("both"), name="endless", accelerator_type="v6e-4", max_run_duration=0.0)


def test_what_is_left_of_a_pod_hides_no_pod_and_binds_no_request(using, cloud):
    def refuse(method, path):
        if method == "POST" and path.endswith("resourcePolicies"):
            raise Denied(503, "backendError", "Try again")

    both, cloud.hitch = using("both"), refuse
    with pytest.raises(PodplayError, match="p may come up"):
        up(both, "p", "tpu7x-16")
    cloud.hitch = lambda method, path: None
    cloud.add_vm("p", zone=OTHER)
    assert module(both, [ZONE, OTHER], name="p", state="absent")["diff"]["before"]["zone"] == OTHER
    assert (cloud.vms("p"), listed(both)["p"]["state"]) == ([], "INCOMPLETE")
    assert up(both, "p", "v4-8").pod["api"] == "tpu"
    assert not up(using("compute"), "p").changed
    where = Scope(both, {}, [PROJECT], [ZONE])
    assert [pod["api"] for pod in down_verb._named(where, "p")] == ["tpu"]
    cloud.add_vm("p")
    with pytest.raises(PodplayError, match=r"p\.compute, p\.tpu\..*`api`"):
        down_verb._named(where, "p")


def test_up_makes_no_second_pod_in_the_first_of_several_projects():
    facts = {"pods": [{"name": "p", "project": "second", "zone": OTHER, "state": "READY"}]}
    assert up_verb._place(Scope(None, facts, ["first", "second"], ["all"]), "p") == ("second", [OTHER])
    assert up_verb._place(Scope(None, facts, ["first", "second"], [ZONE]), "q") == ("first", [ZONE])
    assert up_verb._place(Scope(None, facts, ["first"], [ZONE]), "p") == ("first", [ZONE])


def test_a_name_that_something_else_has(using, cloud):
    def kept_disk(method, path):
        if method == "POST":
            raise Denied(409, "alreadyExists", f"The resource 'zones/{ZONE}/disks/p' already exists")

    cloud.add_vm("web", "e2-standard-4")
    cloud.add_group("gpus", "a4x-highgpu-4g", "1x72", 2)
    before = set(cloud.things)
    for name, kind in (("web", "v6e-4"), ("gpus", "v6e-16")):
        with pytest.raises(PodplayError, match=f"called {name},"):
            up(using("compute"), name, kind)
    cloud.hitch = kept_disk
    with pytest.raises(PodplayError, match=r"disks/p' already exists\. Delete that"):
        up(using("compute"), "p", "v6e-4")
    assert set(cloud.things) == before


def test_people_may_write_into_created_by(using, cloud):
    for name, machine in (("web", "e2-standard-4"), ("lone", "ct6e-standard-4t")):
        cloud.add_vm(name, machine, metadata={"items": [{"key": "created-by", "value": "team/ada"}]})
    assert listed(using("compute")).keys() == {"lone"}


def test_a_named_pod_is_not_called_absent_in_silence_while_the_other_api_is_down(using, cloud, monkeypatch):
    def deny(method, path):
        raise denial

    warnings = []
    monkeypatch.setattr(report, "warn", warnings.append)
    cloud.hitch, denial = deny, Denied(403, "forbidden", "Required 'compute.instances.list' permission")
    assert (listed(using("tpu", "p"), ZONE), warnings) == ({}, [])
    denial = Denied(503, "backendError", "Try again")
    assert not listed(using("tpu", "p"), ZONE)
    assert len(warnings) == 1 and warnings[0].startswith("p ") and "Compute Engine" in warnings[0]


@pytest.mark.parametrize("api", ["tpu", "both"])
def test_no_way_to_delete_a_pod_succeeds_while_its_api_is_down(using, cloud, api):
    def deny(method, path):
        raise Denied(503, "backendError", "Try again")

    cloud.add_vm("p")
    cloud.hitch, provider = deny, using(api, "p")
    for delete in (
        lambda: down_verb._named(Scope(provider, {}, [PROJECT], [ZONE]), "p"),
        lambda: module(provider, name="p", state="absent"),
    ):
        with pytest.raises(PodplayError) as raised:
            delete()
        assert raised.value.code == Exit.UNREACHABLE


def test_host_keys_are_asked_for_again_only_where_they_may_come(using, cloud, options):
    cloud.add_vm("mute", metadata={"items": []})
    cloud.add_vm("late")
    compute, again = using("compute"), {}
    for name, pod in listed(compute).items():
        link = {"pod": pod, "options": options, "iap": False, "from_metadata": False}
        assert compute.discover_login(link, False)
        calls = len(cloud.calls)
        again[name] = (compute.discover_login(link, False), len(cloud.calls) > calls)
    assert again == {"mute": (False, False), "late": (True, True)}


def test_os_login_with_the_sites_own_user_is_learned_once(using, cloud, options, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_CORE_ACCOUNT", "ada@example.com")
    cloud.project_metadata["enable-oslogin"] = "TRUE"
    cloud.add_vm("lone", metadata={"items": []})
    compute = using("compute")
    link = {"pod": listed(compute)["lone"], "options": options, "iap": False, "from_metadata": False}
    link |= {"our_key": True, "our_user": False}
    assert [compute.discover_login(link, True) for _ in range(2)] == [True, False]
    assert [compute.discover_login({**link, "our_user": True}, True) for _ in range(2)] == [True, False]
