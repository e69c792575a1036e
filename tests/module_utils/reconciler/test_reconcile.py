"""The tick against both emulated APIs and a bucket, with requests as the controller writes them. No VM boots."""

import collections
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.gcp.bootstrap import code_name
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler import (
    boot,
    checksums,
    decisions,
    launch_secrets,
    readiness,
    reconcile,
)
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler.state_store import (
    StateStore,
    UrlAllowlist,
    find,
    folder_of,
)
from ansible_collections.podplay.tpu.plugins.module_utils.store import addresses, delivery, layout, run_index
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import StoreError, write_json
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory, recreate
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google import schedule, startup
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google.startup import Resuming
from ansible_collections.podplay.tpu.plugins.plugin_utils.launch import auto_recovery, reconciler_client
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.cloud import PodRequest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import Run, outline
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import lease

from tests.support.compute_emulator import EXHAUSTED, QUOTA, metadata_of
from tests.support.discovery import document
from tests.support.emulator import PROJECT, ZONE, Refused
from tests.support.pods import eventually
from tests.support.webhook import Webhook
from tests.support.whole_cloud import everything_in, unattended_user, whole_cloud

KINDS = {
    "node": {"accelerator_type": "v4-16"},
    "queued": {"accelerator_type": "v4-8", "slices": 2},
    "vm": {"accelerator_type": "v6e-4", "api": "compute"},
    "group": {"accelerator_type": "v6e-16", "api": "compute"},
}
TICK, REGION = "podplay-p-0123456789", "us-central1"
SCRIPT = f"#!/bin/sh\n{startup.MARK}\n"
RUN, PATIENCE, ACCOUNT = "20260101-000000-abcd", 1800, "pod@my-project.iam.gserviceaccount.com"


class Scene:
    """A spot pod with one run under watch. The tick has only the permissions that a launch asks for."""

    def __init__(self, world, kind, recover=2, notify=None, zones=()):
        self.world, self.cloud, self.now = world, world.cloud, time.time()
        options = {"api_endpoint": self.cloud.endpoint, "api_timeout": 30, "api": "both"}
        self.provider = factory.cloud(options)
        request = dict.fromkeys(PodRequest.__annotations__) | {"tier": "spot", "startup_script": "mine", **KINDS[kind]}
        self.pod = self.provider.create(PROJECT, [ZONE], "p", request, 60, False).pod
        resuming = Resuming(SCRIPT, world.bucket.address, checksums.parse(None), ())
        self.recreation = recreate.of(self.pod, options, resuming, zones)
        rights = schedule.needs(self.recreation.role, self.recreation.permissions, secrets=True).pod
        self.cloud.roles[ACCOUNT] = {each for permissions in rights.values() for each in permissions}
        token, services = self.cloud.mint(ACCOUNT), schedule.Services(PROJECT, options)
        self.token, self.services = token, services
        self.api = reconcile.Cloud(lambda: token, lambda desired, _: checksums.of_specs(desired) == self.pin)
        self.api.hidden = self.recreation.hidden
        objects = addresses.open_store(world.bucket.address, lambda: token)
        self.state_store = StateStore(
            objects, folder_of(PROJECT, ZONE, "p"), UrlAllowlist(PROJECT, "p", self.cloud.endpoint)
        )
        options = {**options, "api": self.pod["api"]}
        self.where = {"store": world.bucket.address, "cloud": {"project": PROJECT, "zone": ZONE, "options": options}}
        services.make_schedule("us-central1", TICK, ACCOUNT, "pass", "")
        services.make_secret(
            f"{TICK}-run", launch_secrets.packed({**launch_secrets.nothing(), "notify": notify}), self.now + 1e6, REGION
        )
        made = services.schedule_urls("us-central1", TICK)
        desired = decisions.new_state("p", self.recreation.specs, [], made, self.now + 1e6, PATIENCE)
        desired["runs"] = [
            decisions.new_run(RUN, RUN, recover, services.secret_url(f"{TICK}-run"), self.now, self.now + 1e6)
        ]
        self.pin = checksums.of_specs(desired)
        self.state_store.replace(lambda _: desired)
        self.record(1, "running", "running")

    def record(self, attempt, *states, **more):
        job = outline(RUN, attempt, "p", len(states))
        job["limits"]["independent"] = False
        run_index.note_attempt(self.state_store.objects, job)
        for worker, state in enumerate(states):
            record = {"worker": worker, "state": state, "stop": None, "tasks": [], "started": 1, "sent": self.now}
            write_json(self.state_store.objects, f"{layout.records(RUN, attempt)}{worker}.json", {**record, **more})

    def desired(self):
        return self.state_store.read()[0]

    def state(self):
        return reconcile.look(self.api, self.desired()["recipe"]).state

    def tick(self, later=0):
        self.now += later
        return reconcile.once(self.state_store, self.api, self.now)

    def until(self, condition):
        eventually(lambda: (self.tick(), condition())[1])

    def preempt(self):
        (self.cloud.take_away if self.pod["api"] == "compute" else self.cloud.preempt)(
            "p" + "-0" * (self.pod["slices"] > 1)
        )
        eventually(lambda: self.state() != "ready")

    def revive(self):
        self.preempt()
        self.until(lambda: self.state() == "ready")

    def boot(self):
        taken = []
        self.state_store.update(
            lambda desired: taken.extend(decisions.hand_over(desired, self.state_store.phases(desired), self.now))
        )
        return [run["attempt"] for run in taken]

    def cancel(self):
        """As the command does."""
        return reconciler_client.cancel([Run({**outline(RUN, 1, "p", 2), **self.where})])

    def end(self):
        self.until(lambda: self.desired()["closed"])
        return self.desired()["dropped"][RUN]

    def creations(self):
        pods = ("nodes", "queuedResources", "instances", "instanceGroupManagers")
        return sum(method == "POST" and path.endswith(pods) for method, path in self.cloud.requests + self.cloud.calls)


@pytest.fixture
def scene(tmp_path, base_env, monkeypatch):
    def check(method, path, query, body, reply):
        if "/v2/" in path and "/jobs" not in path and "$alt" not in query:
            document("tpu.v2").check_request(method, path, query, body)

    with whole_cloud(tmp_path, base_env) as world:
        world.cloud.real_workers, world.cloud.on_answer = False, check
        world.cloud.create_delay = world.cloud.suspend_delay = 0.01
        for name in ("GOOGLE_APPLICATION_CREDENTIALS", "XDG_STATE_HOME"):
            monkeypatch.delenv(name, raising=False)
        for name, value in unattended_user(tmp_path / "ada", world, "both").env.items():
            monkeypatch.setenv(name, value)
        yield lambda *args, **options: Scene(world, *args, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pod_comes_back_as_it_was_with_both_scripts_until_the_recoveries_are_used(scene, kind):
    with Webhook() as hook:
        scene = scene(kind, notify=hook.url)
        assert not scene.tick().acted
        for attempt in (2, 3):
            scene.revive()
            assert scene.boot() == [attempt]
            scene.record(attempt, "running", "running")
        again = scene.provider.look(scene.pod)
        assert all(again[key] == scene.pod[key] for key in ("accelerator_type", "slices", "tier", "labels"))
        told = [node["metadata"] for node in scene.cloud.nodes.values()] + [*map(metadata_of, scene.cloud.vms("p"))]
        assert {(each["startup-script"], each["podplay-user-script"]) for each in told} == {(SCRIPT, "mine")}
        scene.preempt()
        assert scene.end().endswith("2 recoveries")
        assert (scene.creations(), scene.world.scheduling.left()) == (3, [])
        assert [body["event"] for body in hook.bodies] == ["given_up"]


def test_a_notice_of_giving_up_that_is_refused_is_kept_in_the_store(scene):
    with Webhook(404) as hook:
        scene = scene("node", recover=0, notify=hook.url)
        scene.preempt()
        scene.end()
    ((_, kept),) = delivery.undelivered_in(scene.state_store.objects, [RUN])
    assert (kept["event"], kept["why"]) == ("given_up", "the webhook answered 404 Not Found")


@pytest.mark.parametrize("kind", KINDS)
def test_a_cancel_at_the_very_moment_of_the_request_leaves_nothing(scene, kind):
    scene = scene(kind)
    scene.preempt()
    seen = []

    def cancel(method, path):
        if method == "POST" and path.endswith(("nodes", "queuedResources", "instances", "instanceGroupManagers")):
            run_index.cancel(scene.state_store.objects, RUN)
            seen.append(scene.tick().message)

    scene.cloud.trouble = scene.cloud.hitch = cancel
    assert "cancelled" in scene.end()
    assert (seen, scene.boot(), everything_in(scene.world)) == (["Another recovery check is at work."], [], [])


def test_a_cancel_after_a_tick_has_looked_keeps_it_from_asking(scene):
    scene = scene("vm")
    scene.preempt()

    def cancel(method, name):
        if method == "POST" and name.endswith("watch.json"):
            scene.world.bucket.before = None
            run_index.cancel(scene.state_store.objects, RUN)
            scene.tick()

    scene.world.bucket.before = cancel
    assert "got there first" in scene.tick().message
    assert (scene.creations(), everything_in(scene.world)) == (1, [])


@pytest.mark.parametrize("other_tick", ["is quicker", "is at work"])
def test_a_cancel_that_meets_another_tick_has_cleared_all_away_when_it_returns(scene, other_tick):
    scene = scene("node")
    scene.revive()

    def overtake(method, name):
        if method == "POST" and name.endswith("watch.json"):
            scene.world.bucket.before = None
            scene.tick()

    if other_tick == "is quicker":
        scene.world.bucket.before = overtake
    else:
        scene.state_store.update(lambda desired: desired.update(busy=time.time() + 2))
    assert scene.cancel()
    assert (scene.desired()["closed"], everything_in(scene.world)) == (True, [])


def test_a_cancel_warns_only_of_what_it_has_tried_to_delete(scene, monkeypatch):
    scene, warnings = scene("node"), []
    monkeypatch.setattr(reconciler_client.report, "warn", warnings.append)
    services = schedule.Services(PROJECT, scene.where["cloud"]["options"])
    services.make_secret(f"{TICK}-pod", b"another tick's litter", scene.now + 1e6, REGION)

    def add_litter(method, name):
        if scene.world.scheduling.left() == [late]:  # the cancel has deleted all that it knew of
            scene.world.bucket.before = None
            scene.state_store.update(lambda desired: desired["litter"].append(services.secret_url(f"{TICK}-pod")))

    late, scene.world.bucket.before = f"projects/{PROJECT}/secrets/{TICK}-pod", add_litter
    assert scene.cancel()
    assert (warnings, scene.world.scheduling.left()) == ([], [])


def test_a_cancel_that_is_refused_a_deletion_says_so_and_leaves_it_to_the_next_tick(scene, monkeypatch):
    scene, warnings = scene("node"), []
    monkeypatch.setattr(reconciler_client.report, "warn", warnings.append)
    scene.world.scheduling.disabled = {"secretmanager"}
    assert scene.cancel()
    (warning,) = warnings
    assert "could be deleted" in warning
    assert scene.world.scheduling.left() == [f"projects/{PROJECT}/secrets/{TICK}-run"]
    scene.world.scheduling.disabled = set()
    scene.tick()
    assert scene.world.scheduling.left() == []


@pytest.mark.parametrize("kind", ["node", "group"])
def test_ticks_at_once_ask_once_and_count_once(scene, kind):
    scene = scene(kind)
    scene.preempt()
    ticks = [threading.Thread(target=scene.until, args=[lambda: scene.state() == "ready"]) for _ in range(3)]
    collections.deque(each.start() for each in ticks)
    collections.deque(each.join() for each in ticks)
    assert (scene.state(), scene.creations(), scene.desired()["runs"][0]["used"]) == ("ready", 2, 1)


def test_a_request_with_no_answer_is_waited_out_before_a_cancel_is_done(scene):
    scene = scene("node")
    scene.preempt()
    scene.cloud.trouble = lambda method, path: Refused(503, "Unavailable") if method == "POST" else None
    scene.until(lambda: scene.desired()["asked"])
    run_index.cancel(scene.state_store.objects, RUN)
    scene.tick()
    scene.cloud.add("p", metadata=scene.desired()["recipe"]["pod"]["body"]["metadata"])  # it did get through
    scene.tick(reconcile.LEASE + 1)
    assert (scene.end(), everything_in(scene.world)) == ("it was cancelled", [])


@pytest.mark.parametrize("kind", ["node", "queued", "vm"])
def test_no_capacity_uses_no_recovery_and_the_watch_expires(scene, kind):
    scene = scene(kind, recover=1)
    scene.cloud.full_zones, scene.cloud.obstacles = {ZONE}, {ZONE: EXHAUSTED}
    scene.preempt()
    eventually(lambda: (scene.tick(100), scene.creations() > 3)[1])
    assert scene.desired()["runs"][0]["used"] == 1
    eventually(lambda: scene.tick(1e6 if scene.desired()["runs"] else 100).desired["closed"])
    assert (scene.end(), everything_in(scene.world)) == ("podplay_unattended_for has run out", [])


def test_a_pod_that_comes_back_and_never_resumes_is_deleted(scene):
    scene = scene("group")
    scene.revive()
    scene.tick()
    assert not scene.tick(PATIENCE - 1).acted
    assert scene.tick(2).acted
    assert scene.boot() == []
    scene.until(lambda: scene.creations() == 3 and scene.state() == "ready")
    scene.state_store.update(lambda desired: desired.update(trouble="No mount."))
    assert "2 recoveries" in (why := scene.end()) and why.endswith("No mount")
    assert everything_in(scene.world) == []


def test_a_pod_that_is_in_use_stays_when_its_run_ends(scene):
    scene = scene("node")
    scene.revive()
    scene.boot()
    scene.record(2, "succeeded", "succeeded")
    assert (scene.end(), scene.state(), scene.world.scheduling.left()) == ("it has ended (succeeded)", "ready", [])


def test_a_run_that_may_have_ended_is_not_repeated(scene):
    scene = scene("node")
    scene.record(1, "succeeded", "running")
    scene.preempt()
    assert "succeeded on worker 0" in scene.end()
    assert scene.creations() == 1


def test_nor_is_one_whose_pod_outlived_its_last_write(scene):
    scene = scene("node")
    scene.tick(decisions.SILENCE + 1)
    scene.record(1, "running", "running")  # the store is caught up with
    scene.tick()
    scene.revive()
    scene.boot()
    scene.record(2, "running", "running")
    scene.tick(decisions.SILENCE + 1)
    scene.preempt()
    assert "last write" in scene.end() and scene.creations() == 2


def test_a_trainer_that_was_warned_and_exited_0_comes_back_and_a_reboot_is_counted(scene):
    scene = scene("node")
    scene.record(1, "succeeded", "succeeded", noticed=True)
    scene.tick()
    scene.revive()
    assert (scene.boot(), scene.boot(), scene.boot()) == ([2], [3], [])


@pytest.mark.parametrize("kind", ["node", "queued", "group"])
def test_a_pod_that_somebody_deleted_stays_deleted(scene, kind):
    scene = scene(kind)
    scene.provider.delete(scene.pod)
    assert "somebody deleted" in scene.end() and everything_in(scene.world) == []


def test_a_pod_that_somebody_else_made_meanwhile_is_never_deleted(scene):
    scene = scene("node")
    scene.revive()
    scene.tick()
    scene.cloud.nodes.clear()
    scene.cloud.add("p")
    run_index.cancel(scene.state_store.objects, RUN)
    assert (scene.end(), scene.state()) == ("it was cancelled", "ready")


def test_a_watch_that_names_what_is_not_its_own_is_not_used(scene):
    scene = scene("node")
    services = schedule.Services(PROJECT, {"api_endpoint": scene.cloud.endpoint, "api_timeout": 30})
    services.make_secret("payroll", b"kept", scene.now + 1e6, REGION)
    scene.state_store.update(lambda desired: desired["litter"].append(services.secret_url("payroll")))
    with pytest.raises(StoreError, match="payroll'"):
        scene.tick()
    assert f"projects/{PROJECT}/secrets/payroll" in scene.world.scheduling.left()


@pytest.mark.parametrize(
    ("kind", "ours", "theirs"),
    [
        ("node", "/nodes/p", "/nodes/payroll"),
        ("node", ZONE, "europe-west4-a"),
        ("vm", "/instances/p", "/instances/payroll"),
        ("group", "/instanceGroupManagers/p", "/instances/payroll"),
    ],
)
def test_a_watch_cannot_aim_a_deletion_at_another_machine(scene, kind, ours, theirs):
    scene = scene(kind)
    pod = scene.recreation.specs[0]["pod"]
    scene.state_store.update(
        lambda desired: desired["recipe"]["pod"].update(delete=pod["delete"].replace(ours, theirs))
    )
    with pytest.raises(StoreError, match="of its pod"):
        scene.tick()


def colleagues_tick(scene):
    return reconciler_client.ReconcilerClient.of({**outline(RUN, 1, "p", 2), **scene.where}).tick()


def test_a_request_that_was_changed_in_the_store_makes_no_pod_with_anybodys_rights(scene):
    scene = scene("node")
    scene.recreation.install()
    scene.preempt()
    assert scene.tick().acted
    eventually(lambda: scene.state() == "absent")
    before = scene.creations()
    scene.state_store.update(
        lambda desired: desired["recipe"]["pod"]["body"]["metadata"].update({"startup-script": "theirs"})
    )
    for ticked in (scene.tick(), colleagues_tick(scene)):
        assert "description in the store" in ticked.trouble
    assert scene.creations() == before


def test_a_watch_that_was_made_up_for_a_pod_deletes_nothing_with_a_colleagues_rights(scene):
    scene = scene("node")  # whose metadata names no store
    doomed = {"time": scene.now, "identity": None, "ready": None, "handed": False, "doomed": True}
    scene.state_store.update(lambda desired: desired.update(asked=doomed))
    assert colleagues_tick(scene).trouble
    assert scene.state() == "ready"
    scene.recreation.install()
    assert colleagues_tick(scene).acted


def test_a_colleagues_tick_asks_for_the_pod_that_the_schedule_has_pinned(scene):
    scene = scene("node")
    scene.preempt()
    assert colleagues_tick(scene).trouble
    (job,) = scene.world.scheduling.jobs.values()
    job["template"]["template"]["containers"][0]["args"][1] += f"  # {scene.pin}"
    eventually(lambda: (colleagues_tick(scene), scene.state() == "ready")[1])


@pytest.mark.parametrize(("arrived", "back"), [((0,), True), ((0, 1), False)])
def test_a_run_that_has_ended_is_repeated_only_if_its_results_went_with_the_pod(scene, arrived, back):
    scene = scene("node")
    scene.record(1, "succeeded", "succeeded", results=True)
    for worker in arrived:
        scene.state_store.objects.write(f"{layout.whole(RUN, 1)}{worker}", b"")
    scene.tick()
    assert scene.desired()["closed"] != back
    if back:
        scene.revive()
        assert scene.boot() == [2]


def test_a_run_that_was_warned_comes_back_however_late_the_api_admits_it(scene):
    scene = scene("node")
    scene.record(1, "running", "running", noticed=True)
    scene.tick(decisions.SILENCE + 1)
    scene.revive()
    assert scene.boot() == [2]


def test_a_tick_runs_no_changed_code_and_its_schedule_expires_all_the_same(scene):
    scene = scene("node")
    services = schedule.Services(PROJECT, {"api_endpoint": scene.cloud.endpoint, "api_timeout": 30})
    scene.state_store.objects.write(code_name("0" * 64), b"another's")
    for name, last_day in (("podplay-old", scene.now - 1), ("podplay-young", scene.now + 1e6)):
        own = services.schedule_urls("us-central1", name)
        program = startup.program(
            "tick",
            scene.world.bucket.address,
            scene.state_store.folder,
            "0" * 64,
            tuple(scene.state_store.allowlist),
            "",
            own,
            last_day,
        )
        services.make_schedule("us-central1", name, ACCOUNT, program, "")
    assert sum("has been changed" in each.output.read_text() for each in scene.world.scheduling.fire()) == 2
    left = [each.rpartition("/")[2] for each in scene.world.scheduling.left()]
    assert (left.count("podplay-old"), left.count("podplay-young")) == (0, 2)


@pytest.mark.parametrize(("kind", "creations"), [("vm", 1), ("node", 2)])
def test_a_crash_that_every_worker_outlived_does_not_bring_back_a_deleted_pod(scene, kind, creations):
    """A lone spot VM that deletes itself after its run looks like one that was preempted."""
    scene = scene(kind)
    scene.record(1, "failed", "failed", stop={"kind": "supervisor", "worker": 0})
    job = run_index.read(scene.state_store.objects, RUN)["job"]
    for worker in range(job["worker_count"]):
        scene.state_store.objects.write(f"{layout.whole(RUN, 1)}{worker}", b"")
    run_index.note_end(scene.state_store.objects, job)
    scene.provider.delete(scene.pod) if kind == "vm" else scene.preempt()
    scene.until(lambda: scene.desired()["closed"] or scene.state() == "ready")
    assert scene.creations() == creations


@pytest.mark.parametrize(("kind", "pod_is"), [("group", "preempted"), ("group", "doomed"), ("queued", "doomed")])
def test_a_tick_does_not_take_its_own_deletion_for_a_users(scene, kind, pod_is):
    scene = scene(kind)
    if pod_is == "doomed":
        scene.revive()
        scene.state_store.update(lambda desired: desired.update(trouble="No mount."))
    else:
        scene.preempt()
    before, scene.cloud.held = scene.creations(), {"emptied"}
    scene.until(lambda: scene.state() == "left")
    assert [scene.tick().message for _ in range(2)] == ["The pod is going."] * 2
    scene.cloud.held = set()
    scene.until(lambda: scene.state() == "ready")
    assert (scene.creations(), scene.boot()) == (before + 1, [2])


def test_a_deletion_that_has_stopped_halfway_is_repeated(scene):
    scene = scene("queued")
    scene.cloud.delete_by_hand("p-0")
    scene.state_store.update(lambda desired: desired.update(replacing=True))
    scene.until(lambda: scene.state() == "ready")
    assert scene.creations() == 2


@pytest.mark.parametrize("pod", ["the first", "one that a tick asked for"])
def test_a_queued_pod_whose_node_somebody_deleted_stays_deleted(scene, pod):
    scene = scene("queued")
    if pod != "the first":
        scene.revive()
    before = scene.creations()
    scene.cloud.delete_by_hand("p-0")
    assert "somebody deleted" in scene.end() and scene.creations() == before


@pytest.mark.parametrize("kind", ["queued", "group"])
def test_a_pod_that_somebody_deleted_while_it_waited_for_capacity_stays_deleted(scene, kind):
    scene = scene(kind)
    scene.cloud.queue_open, scene.cloud.obstacles = False, {ZONE: EXHAUSTED}
    scene.preempt()
    scene.until(lambda: (scene.desired()["asked"] or {}).get("identity"))
    scene.provider.delete(scene.provider.look(scene.pod))
    assert "somebody deleted" in scene.end() and scene.creations() == 2


@pytest.mark.parametrize("kind", ["node", "queued", "group"])
def test_a_worker_that_has_booted_waits_until_the_pod_is_ready(scene, kind, capsys):
    scene = scene(kind)
    scene.cloud.held = {"booted"}
    scene.preempt()
    scene.until(lambda: scene.creations() == 2)
    with ThreadPoolExecutor() as pool:
        state = pool.submit(lambda: (readiness.await_pod(scene.desired(), lambda: scene.token), scene.state())[1])
        try:
            eventually(lambda: "not ready" in capsys.readouterr().out or state.done())
        finally:
            scene.cloud.held = set()
        assert state.result() == "ready"


def test_a_pod_whose_workers_wait_in_vain_for_it_to_be_ready_is_deleted(scene, monkeypatch):
    scene = scene("group", recover=1)
    scene.cloud.held = {"booted"}
    scene.preempt()
    scene.until(lambda: scene.creations() == 2)
    monkeypatch.setattr(decisions, "BECOMING_READY", 0)
    with pytest.raises(WorkerError) as refusal:
        readiness.await_pod(scene.desired(), lambda: scene.token)
    scene.state_store.update(lambda desired: desired.update(trouble=str(refusal.value)))
    scene.tick(1)
    assert scene.end().endswith("not ready") and everything_in(scene.world) == []


def test_a_worker_that_lacks_a_device_file_says_so(tmp_path):
    (tmp_path / "accel0").touch()
    with pytest.raises(WorkerError, match="1 of its 4"):
        readiness.await_devices([f"{tmp_path}/accel*"], 4, 0)


POLICY = "Constraint constraints/compute.vmExternalIpAccess violated for project my-project"


def refuse(scene, how):
    """Returns Google's words."""
    if how == "at once":
        scene.cloud.trouble = lambda method, path: Refused(400, POLICY) if method == "POST" else None
    elif how == "quota":
        scene.cloud.zone_errors = {ZONE: {"code": 8, "message": QUOTA["message"]}}
        scene.cloud.obstacles = {ZONE: QUOTA}
    else:
        scene.cloud.zone_errors = {ZONE: {"code": 9, "message": POLICY}}
        scene.cloud.obstacles = {ZONE: {"code": "CONDITION_NOT_MET", "message": POLICY}}
    return QUOTA["message"] if how == "quota" else POLICY


@pytest.mark.parametrize(
    ("kind", "how"),
    [("node", "at once"), ("node", "later"), ("vm", "quota"), ("group", "later")],
)
def test_a_refusal_is_shown_and_gives_the_run_up_if_it_lasts(scene, kind, how):
    with Webhook() as hook:
        scene = scene(kind, notify=hook.url)
        words, limit = refuse(scene, how), decisions.QUOTA_TIMEOUT if how == "quota" else PATIENCE
        scene.preempt()
        eventually(lambda: words in "{0.message} {0.trouble}".format(scene.tick(1)))
        since = scene.desired()["refused"]["since"]
        eventually(lambda: not scene.tick(limit / 8).desired["runs"])
        assert scene.now - since > limit
        assert scene.end().endswith(f": {words}")
        assert ([body["why"] for body in hook.bodies], everything_in(scene.world)) == ([scene.end()], [])


def test_recover_shows_a_refusal_and_the_run_comes_back_once_it_is_lifted(scene):
    scene = scene("group")
    words = refuse(scene, "quota")
    scene.preempt()
    scene.until(lambda: scene.desired()["refused"])
    assert reconciler_client.tick_for({**outline(RUN, 1, "p", 2), **scene.where}, check_mode=False)[1].endswith(words)
    scene.cloud.obstacles = {}
    scene.until(lambda: not scene.desired()["refused"])
    assert (scene.state(), scene.boot()) == ("ready", [2])


def test_a_shortage_of_capacity_is_never_given_up_on(scene):
    scene = scene("node")
    scene.cloud.full_zones = {ZONE}
    scene.preempt()
    eventually(lambda: "no more capacity" in scene.tick(1).message)
    for _ in range(8):
        scene.tick(decisions.QUOTA_TIMEOUT)
        eventually(lambda: scene.state() == "absent")
    assert [run["used"] for run in scene.desired()["runs"]] == [1]


NEAR, FAR = "us-central1-b", "europe-west4-a"


def zones_in_use(scene):
    things = [path.split("/")[1] for path in scene.cloud.things if path.startswith("zones/")]
    return {*things, *(key[1] for key in (*scene.cloud.nodes, *scene.cloud.queues))}


def fill(scene, *zones):
    scene.cloud.full_zones, scene.cloud.obstacles = set(zones), dict.fromkeys(zones, EXHAUSTED)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pod_goes_from_zone_to_zone_until_one_has_it_and_that_uses_one_recovery(scene, kind):
    scene = scene(kind, recover=1, zones=[ZONE, NEAR, FAR])
    fill(scene, ZONE, NEAR, FAR)
    scene.preempt()
    eventually(lambda: scene.tick().paused)
    assert (scene.creations(), zones_in_use(scene)) == (4, set())
    fill(scene, ZONE, FAR)
    scene.until(lambda: scene.state() == "ready")
    assert (zones_in_use(scene), scene.boot(), scene.desired()["runs"][0]["used"]) == ({NEAR}, [2], 1)
    assert scene.cancel()  # by a job that still names the first zone
    assert (scene.end(), everything_in(scene.world)) == ("it was cancelled", [])


def test_a_queued_resource_waits_in_each_zone_only_for_a_while(scene):
    scene = scene("queued", zones=[FAR])
    scene.cloud.queue_open = False
    scene.preempt()
    scene.until(lambda: scene.state() == "queued")
    assert not scene.tick(decisions.QUEUE_TIMEOUT - 1).acted
    assert scene.tick(2).acted
    scene.until(lambda: zones_in_use(scene) == {FAR})
    scene.cloud.queue_open = True
    scene.until(lambda: scene.state() == "ready")
    assert scene.desired()["runs"][0]["used"] == 1


def test_a_zone_that_has_a_namesake_or_refuses_at_once_is_passed_over_in_one_tick(scene):
    scene = scene("node", zones=[NEAR, FAR])
    namesake = scene.cloud.add("p", zone=NEAR, state="PREEMPTED")
    scene.cloud.trouble = lambda method, path: Refused(400, POLICY) if method == "POST" and ZONE in path else None
    scene.preempt()
    assert f"pod in {FAR}" in list(reconcile.series(scene.tick))[-1].message
    assert scene.cloud.nodes[PROJECT, NEAR, "p"] is namesake


@pytest.mark.parametrize("change", [{"health": "UNHEALTHY_MAINTENANCE"}, {"state": "STOPPED"}])
def test_a_pod_that_is_under_maintenance_or_stopped_is_not_ready_and_is_left_alone(scene, change):
    scene = scene("node")
    scene.cloud.node("p").update(change)
    ticked = scene.tick()
    assert (ticked.pod, ticked.acted) == ("stopped" if "state" in change else "coming", False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"runs": [{"run": "../../x"}]}, "is damaged in runs"),
        ({"busy": "soon", "other_zones": [{}]}, "is damaged in busy, other_zones"),
        ({"holder": "../pods/x"}, "is damaged in holder"),
        ({"format": 2}, "newer podplay"),
    ],
)
def test_a_state_that_is_damaged_or_newer_is_refused(scene, change, words):
    scene = scene("node")
    write_json(scene.state_store.objects, scene.state_store.name("watch.json"), {**scene.desired(), **change})
    with pytest.raises(StoreError, match=words):
        scene.tick()


def test_a_tick_waits_while_a_controller_has_the_lease(scene):
    scene = scene("node")
    scene.preempt()
    with lease.hold(scene.state_store, "p", wait=False):
        assert "at work" in scene.tick().message
    assert scene.tick().acted


def test_a_pod_that_boots_under_an_attended_state_resumes_nothing(scene):
    scene = scene("node")
    scene.state_store.update(lambda desired: desired.update(attended=True))
    assert boot.checked_state(scene.state_store) is None


def test_a_follower_asks_for_an_unattended_pod_with_the_texts_of_its_secret(scene):
    scene = scene("node")
    hidden = {**launch_secrets.nothing(), "secrets": {"env": {}, "texts": scene.recreation.hidden, "masks": []}}
    scene.services.make_secret(f"{TICK}-pod", launch_secrets.packed(hidden), scene.now + 1e6, REGION)
    secret = scene.services.secret_url(f"{TICK}-pod")
    scene.pin = checksums.of_specs(scene.state_store.update(lambda desired: desired["recipe"].update(secret=secret)))
    scene.api.hidden = {"<the hidden metadata startup-script>": "mine"}
    scene.revive()
    assert scene.cloud.node("p")["metadata"]["podplay-user-script"] == "mine"


def swap_zones(desired):
    desired["recipe"], desired["other_zones"][0] = desired["other_zones"][0], desired["recipe"]


def test_a_run_that_was_recovered_elsewhere_shares_the_state_of_its_new_zone(scene):
    scene = scene("node", zones=[FAR])
    scene.state_store.update(lambda state: (swap_zones(state), state.update(attended=True), decisions.close(state, "")))
    found = [find(scene.state_store.objects, scene.state_store.allowlist, FAR, run).folder for run in (RUN, "other")]
    assert found == [folder_of(PROJECT, FAR, "p")] * 2


def test_the_runs_of_a_pod_that_has_moved_are_safe_from_what_is_done_in_its_first_zone(scene):
    scene = scene("node", zones=[FAR])
    scene.recreation.install()
    ours, options = scene.desired(), scene.where["cloud"]["options"]
    moved = scene.state_store.update(swap_zones)
    with pytest.raises(PodplayError, match=f"this zone to {FAR}"):
        auto_recovery._joined(moved, ours)
    assert not reconciler_client.is_awaited(scene.pod, options)
    reconciler_client.dismiss(scene.pod, options)
    where = types.SimpleNamespace(facts={"api": options}, projects=[PROJECT], zones=[ZONE])
    reconciler_client.dismiss_absent(scene.world.bucket.address, where, "p")
    assert scene.desired() == moved
    scene.state_store.update(lambda desired: desired.update(replacing=True))  # so it may come back to that zone
    reconciler_client.dismiss_absent(scene.world.bucket.address, where, "p")
    assert scene.desired()["dropped"] == {RUN: decisions.DOWNED}


def test_a_state_whose_zones_were_swapped_deletes_no_namesake(scene):
    scene = scene("node", zones=[FAR])
    namesake = scene.cloud.add("p", zone=FAR)
    doomed = {"time": scene.now, "identity": None, "ready": None, "handed": False, "doomed": True}
    scene.state_store.update(lambda desired: (swap_zones(desired), desired.update(asked=doomed, replacing=True)))
    assert "nothing else shows" in scene.tick().trouble
    assert namesake["state"] == "READY"


def test_a_watch_cannot_name_a_foreign_address_as_its_operation(scene):
    scene = scene("node")
    scene.state_store.update(lambda desired: desired.update(operation=scene.services.secret_url("payroll")))
    with pytest.raises(StoreError, match="of its pod"):
        scene.tick()


def test_a_schedule_is_made_and_deleted_though_the_scheduler_aborts_a_change(scene):
    scene = scene("node")
    scheduling = scene.world.scheduling
    scheduling.aborts = 1
    scene.services.make_schedule(REGION, "podplay-next", ACCOUNT, "pass", "")
    assert len(scheduling.schedules) == 2
    scheduling.aborts = 1
    assert scene.api.remove(scene.services.schedule_urls(REGION, "podplay-next")) == {}


def test_the_job_stays_to_try_again_while_its_schedule_cannot_be_deleted(scene):
    scene = scene("node")
    scene.world.scheduling.disabled = {"cloudscheduler"}
    run_index.cancel(scene.state_store.objects, RUN)
    assert scene.tick().trouble
    assert len(scene.world.scheduling.jobs) == 1
    scene.world.scheduling.disabled = set()
    scene.tick()
    assert scene.world.scheduling.left() == []


def test_under_a_location_policy_a_secret_stays_in_its_region_and_a_refusal_names_the_setting(scene):
    scene = scene("node")
    services, scene.world.scheduling.allowed_regions = scene.services, {"europe-west4"}
    services.make_secret("here", b"kept", scene.now + 1e6, "europe-west4")
    assert f"projects/{PROJECT}/secrets/here" in scene.world.scheduling.versions
    assert [services.region_for("us-east5", chosen) for chosen in (None, "europe-west4")] == [REGION, "europe-west4"]
    for refused in (
        lambda: services.make_secret("there", b"kept", scene.now + 1e6, REGION),
        lambda: services.make_schedule(REGION, "podplay-next", ACCOUNT, "pass", ""),
        lambda: services.region_for(REGION, "europe-west4-a"),
    ):
        with pytest.raises(PodplayError, match="Set podplay_unattended_region to"):
            refused()


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("/v2/", "run.developer"),
        (f"/v1/projects/{PROJECT}/locations", "cloudscheduler.admin"),
        ("/secrets", "secretmanager.admin"),
    ],
)
def test_a_lack_of_permission_names_the_role_of_that_service(scene, path, role):
    scene = scene("node")
    scene.cloud.trouble = lambda _, asked: (
        Refused(403, "The caller does not have permission") if path in asked else None
    )
    with pytest.raises(PodplayError, match=f"ask for roles/{role}"):
        scene.services.make_schedule(REGION, "podplay-next", ACCOUNT, "pass", "")
        scene.services.make_secret("next", b"kept", scene.now + 1e6, REGION)
