"""The watchers of two workers, step by step, with a real store and real claims."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.autostop import (
    down_after,
    down_when_idle,
    idle_config,
    idleness,
    monitor,
)
from ansible_collections.podplay.tpu.plugins.module_utils.gcp.own_pod import OwnPod
from ansible_collections.podplay.tpu.plugins.module_utils.protocol.states import ONLY_LOOKING
from ansible_collections.podplay.tpu.plugins.module_utils.store import addresses, delivery
from ansible_collections.podplay.tpu.plugins.module_utils.system import claims, procs, turns
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError

from tests.support.pods import eventually
from tests.support.webhook import Webhook

RUN = {"run": "20260101-000000-abcdef", "owner": "grace", "chips": None}


class Pod:
    def __init__(self, folder, hook):
        self.store, self.hook, self.deletions = folder / "store", hook, 0
        self.roots = [folder / f"w{n}" for n in (0, 1)]
        for each in (self.store, *self.roots):
            each.mkdir()
        self.first, self.second = map(self.boot, (0, 1))

    def boot(self, number):
        wish = monitor.Policy(
            {"pod": "p", "project": "lab", "api": "tpu", "store": str(self.store), "idle": 0},
            "key",
            lambda: self.hook.url,
        )
        ground = idleness.WorkerPaths(str(self.roots[number]), None, [], None)
        return monitor.Monitor(wish, OwnPod("z", number, 2, self.delete), lambda: ground)

    def delete(self):
        self.deletions += 1
        raise WorkerError("No deleting.")

    def claim(self, number):
        return claims.take(str(self.roots[number] / "claims"), RUN)

    def grow_old(self, number):
        path = self.store / f"leaving/key/workers/{number}.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), "at": time.time() - 1000}))

    def told(self):
        return [body["text"] for body in self.hook.bodies]


@pytest.fixture
def two(tmp_path, monkeypatch):
    monkeypatch.setattr(procs, "everything", lambda: [procs.look_up(1)])  # this machine's logins are not the workers'
    monkeypatch.setattr(monitor, "_GRACE_PERIOD", 0)
    with Webhook() as hook:
        yield Pod(tmp_path, hook)


def test_a_worker_that_fell_silent_in_a_run_is_told_of_once(two):
    claim = two.claim(1)
    two.second.step(), two.first.step()
    assert not two.told()
    os.close(claim.fd)
    two.grow_old(1)
    two.first.step(), two.first.step()
    (said,) = two.told()
    assert "still billing" in said
    assert "does not report" in said
    assert not two.deletions


def test_the_second_worker_tells_of_a_silent_first(two):
    claim = two.claim(0)
    two.first.step(), two.second.step()
    assert not two.told()
    os.close(claim.fd)
    two.grow_old(0)
    two.second.step()
    (said,) = two.told()
    assert "orker 0: Its autostop monitor" in said


def test_what_an_earlier_pod_left_in_the_store_deletes_nothing_and_holds_no_claim(two, monkeypatch):
    monkeypatch.setattr(monitor, "_ANSWER_LIMIT", 0)
    two.second.step()
    call = two.store / "leaving/key/call.json"
    call.write_text(json.dumps({"id": "old", "until": time.time() + 1000}))
    claim = two.claim(0)
    two.first.step()
    assert json.loads(call.read_text()) == {}
    os.close(claim.fd)
    two.first.step()
    assert "from worker 1" in two.told()[-1]
    assert not two.deletions


def test_a_run_that_cannot_be_read_keeps_the_pod(two):
    attempt = two.roots[1] / "runs" / RUN["run"] / "attempt-1"
    attempt.mkdir(parents=True)
    (attempt / "job.json").write_text("{")
    (attempt / "worker-1.log").write_text("precious")
    two.second.step(), two.first.step()
    assert f"{RUN['run']} is not in" in two.told()[-1]
    assert not two.deletions


def test_a_deletion_that_google_refuses_is_told_and_frees_the_pod(two):
    with ThreadPoolExecutor() as pool:
        two.first.step(), two.second.step()
        leading = pool.submit(two.first.step)
        eventually(lambda: two.second.step() or leading.done())
        leading.result()
    assert [body["event"] for body in two.hook.bodies[-2:]] == ["pod_deleted", "pod_kept"]
    assert "No deleting" in two.told()[-1]
    assert [claims.live(str(root / "claims")) for root in two.roots] == [[], []]


def test_the_later_of_two_launches_keeps_down_after_and_no_notice_is_forgotten(tmp_path):
    config = {"root": str(tmp_path), "claim_dir": None, "devices": [], "driver_logs": None}
    job = {"attempt": 1, "pod": "p", "store": "s", "cloud": {"project": "lab", "options": {"api_endpoint": None}}}

    undoings = []

    def left_after(run, notifies):
        undoings.append(down_after.save({"job": {**job, "run": run}, "config": config, "had_url": notifies}, 0))
        saved = json.loads((tmp_path / "down-after/pod.json").read_text())
        return saved["run"], saved["notifies"]

    assert [left_after(*each) for each in (("2", True), ("1", False), ("3", False))] == [("2", True)] * 2 + [
        ("3", True)
    ]
    undoings[2](), undoings[1]()  # as when those launches fail
    assert json.loads((tmp_path / "down-after/pod.json").read_text())["run"] == "2"
    undoings[0]()
    assert not list((tmp_path / "down-after").iterdir())


@pytest.mark.parametrize(("last_word", "counts"), [("podplay", True), (ONLY_LOOKING, False)])
def test_a_glance_is_no_login(two, monkeypatch, last_word, counts):
    with subprocess.Popen(
        ["sh", "-c", "echo; read _", last_word], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as agent:
        agent.stdout.readline()
        door = procs.Process(2**30, 0, 1, "sshd", False)
        seen = [procs.look_up(1), door, procs.look_up(agent.pid)._replace(parent=door.pid)]
        monkeypatch.setattr(procs, "everything", lambda: seen)
        assert bool(procs.logged_in_users()) == counts


def test_a_recovery_leaves_its_url_only_on_a_pod_that_deletes_itself_and_has_none(tmp_path, monkeypatch):
    monkeypatch.setattr(idle_config, "FOLDER", str(tmp_path / "notes"))
    idle_config.replace_lost_url("http://first")
    assert idle_config.url() is None
    (tmp_path / "notes").mkdir()
    idle_config.replace_lost_url("http://second")
    idle_config.replace_lost_url("http://third")
    assert idle_config.url() == "http://second"
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "notes").iterdir()] == [0o600]


def test_a_note_leads_the_watcher_only_where_anyone_may_write(tmp_path, monkeypatch):
    monkeypatch.setattr(idle_config, "FOLDER", str(tmp_path))
    monkeypatch.setattr(idleness.user_dirs, "in_homes", list)
    for name, mode in (("open", 0o777), ("closed", 0o755), ("absent", None)):
        if mode:
            (tmp_path / name).mkdir()
            (tmp_path / name).chmod(mode)
        idle_config.leave({"root": str(tmp_path / "root"), "claim_dir": str(tmp_path / name), "devices": []})
    assert idleness.places(idleness.WorkerPaths(None, None, [], None)).claim_folders == [str(tmp_path / "open")]


def test_others_find_a_root_by_its_note_whatever_the_umask_and_the_owners_name(tmp_path, monkeypatch):
    monkeypatch.setattr(idle_config, "FOLDER", str(tmp_path / "absent"))
    monkeypatch.setattr(idleness.user_dirs, "in_homes", list)
    for name in ("claims", "root/runs"):
        (tmp_path / name).mkdir(parents=True)
    usual = os.umask(0o077)
    try:
        idle_config.leave({"root": str(tmp_path / "root"), "claim_dir": str(tmp_path / "claims"), "devices": []})
        turns.note(str(tmp_path / "claims"), "root")
    finally:
        os.umask(usual)
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "claims").iterdir()] == [0o644] * 2
    found, _, _ = idleness.places(idleness.WorkerPaths(None, str(tmp_path / "claims"), [], None))
    assert [each["path"] for each in found] == [str(tmp_path / "root")]


def test_a_notice_that_is_refused_is_kept_in_the_store(two):
    claim = two.claim(1)
    two.second.step()
    os.close(claim.fd)
    two.grow_old(1)
    with Webhook(400) as two.hook:
        two.first.step()
    ((_, kept),) = delivery.undelivered_in(
        addresses.open_store(str(two.store)), [delivery.pod_subject("lab", "z", "p")]
    )
    assert (kept["event"], kept["why"]) == ("pod_kept", "the webhook answered 400 Bad Request")


def test_the_idle_watcher_heeds_the_claims_on_chips_that_appear_after_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(down_when_idle, "TPU_DEVICES", [f"{tmp_path}/accel*"])
    monkeypatch.setattr(down_when_idle, "TPU_CLAIMS", str(tmp_path / "claims"))
    wish = monitor.Policy({"pod": "p", "store": str(tmp_path), "idle": 60}, "key", lambda: None)
    watch = monitor.Monitor(wish, OwnPod("z", 1, 2, pytest.fail), down_when_idle._worker_paths)
    (tmp_path / "accel0").touch()
    claim = claims.take(str(tmp_path / "claims"), RUN)
    watch.step()
    os.close(claim.fd)
    assert f"The run {RUN['run']}" in (tmp_path / "leaving/key/workers/1.json").read_text()
