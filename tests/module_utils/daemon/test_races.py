"""Moments that the seeded schedules came upon, each played in this process."""

import errno
import os

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.daemon.executor import Executor
from ansible_collections.podplay.tpu.plugins.module_utils.daemon.submissions import Submission
from ansible_collections.podplay.tpu.plugins.module_utils.daemon.threads import Threads
from ansible_collections.podplay.tpu.plugins.module_utils.system import files
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import attempts

JOB = {"run": "r", "attempt": 1, "owner": "ada", "split": {"chips": None}}
RESTART = {"attempt": 2, "restarted": 1, "created": 1.0, "earlier": []}


def full(path, value):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def executor(tmp_path):
    root, spec = str(tmp_path), {"worker": 0, "daemons": [], "notify": None, "options": {"timeout": 1}}
    config = {"root": root, "claim_dir": None, "devices": []}
    saved = {
        "job": JOB,
        "trials": [],
        "spec": spec,
        "config": config,
        "had_url": False,
        "had_pod_url": False,
        "devices": 0,
    }
    made = Executor(Threads(root), Submission(root, saved, dict(os.environ)), None)
    made.create_attempts()
    yield made
    made.let_go(made.turns)


@pytest.fixture
def failed(executor):
    executor.held["r"].note({"state": "failed"})
    executor.held["r"].has_ended = True
    return executor


def test_a_restart_on_a_full_disk_leaves_the_last_attempt_in_view(tmp_path, monkeypatch, failed):
    monkeypatch.setattr(files, "write_json", full)
    with pytest.raises(OSError, match="No space left"):
        failed.begin({"run": "r", "restart": RESTART})
    assert attempts.latest(str(tmp_path), "r").record()["state"] == "failed"
    assert os.listdir(tmp_path / "daemon/held") == ["r.1"]


def test_a_restart_that_is_asked_for_twice_happens_once(tmp_path, failed):
    assert [failed.begin({"run": "r", "restart": RESTART}) for _ in range(2)] == [True, True]
    assert sorted(os.listdir(tmp_path / "runs/r")) == ["attempt-1", "attempt-2"]
    assert os.listdir(tmp_path / "daemon/held") == ["r.2"]


@pytest.mark.parametrize("damage", [b"", b"\xff{garbled"])
def test_a_run_whose_record_is_damaged_ends_with_a_whole_one(tmp_path, executor, damage):
    attempt = executor.held["r"].attempt
    before = attempt.record()
    (tmp_path / "runs/r/attempt-1/record.json").write_bytes(damage)
    executor.close({"run": "r", "stop": {"kind": "cancel"}})
    assert attempt.record().keys() >= before.keys()
    assert (attempt.record()["state"], attempt.record()["created"], attempt.alive()) == (
        "cancelled",
        before["created"],
        False,
    )


@pytest.mark.parametrize("more", [{"entry": {"argv": ["theirs"]}}, {"restarted": "1"}, {"earlier": ["text"]}])
def test_the_port_cannot_change_what_the_next_attempt_runs(tmp_path, failed, more):
    with pytest.raises(files.WorkerError, match="may differ"):
        failed.begin({"run": "r", "restart": {**RESTART, **more}})
    assert attempts.latest(str(tmp_path), "r").number == 1


def test_a_waiting_run_that_is_cancelled_on_a_full_disk_says_so(monkeypatch, executor):
    attempt = executor.held["r"].attempt
    monkeypatch.setattr(files, "write_json", full)
    executor.look_for_cancels([{"run": "r", "stop": {"kind": "cancel", "by": "ada"}}])
    assert (attempt.record()["state"], attempt.alive()) == ("cancelled", False)
