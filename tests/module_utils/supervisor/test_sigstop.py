"""Frozen agents and supervisors, and damaged files on a worker: nothing hangs, and no verb claims what is not so."""

import ctypes
import os
import shutil
import signal
import subprocess

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import calls
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import stopping
from ansible_collections.podplay.tpu.plugins.module_utils.system import claims, files, procs
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import attempts
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.pod import Pod, Worker
from ansible_collections.podplay.tpu.plugins.plugin_utils.transport import fleet

from tests.support.jobs import CHECKPOINTING, GATED, STUBBORN, needs_root
from tests.support.pods import WORKER_PYTHON, alive, below, eventually, send

QUICK = ["-e", "podplay_failure_grace=1"]
RAISING = GATED + "assert me != 2, 'bad batch'\ntime.sleep(600)\n"
PTRACE_ATTACH = 16


def freeze(host, run):
    """The guard, the supervisor and the tasks."""
    guard = host.record(run)["guard_pid"]
    frozen = [guard, *below(guard)]
    send(frozen, signal.SIGSTOP)
    return frozen


@pytest.fixture
def local_fleet(tmp_path):
    made = []

    def make(*pythons):
        config = {"root": str(tmp_path / "root"), "home": str(tmp_path), "environment": {}, "claim_dir": None}
        workers = [Worker(n, "", None, None, each, None, config, "") for n, each in enumerate(pythons)]
        made.append(fleet.Fleet(Pod("local", workers, len(workers), "cpu", False, None, None, 1, None)))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def bystander():
    process = subprocess.Popen(["sleep", "600"])
    yield process
    process.kill()
    process.wait()


def test_a_frozen_agent_is_unreachable_while_a_long_quiet_call_goes_on(local_fleet, monkeypatch, tmp_path):
    monkeypatch.setattr(fleet, "_SILENCE", 6)
    workers = local_fleet([WORKER_PYTHON], [WORKER_PYTHON], ["sh", "-c", "cat >/dev/null"])
    lines = ["sleep 9", f"echo $PPID > {tmp_path}/agent; kill -STOP $PPID", "true"]
    try:
        replies = workers.call(
            calls.EXECUTE, lambda worker: {"argv": ["sh", "-c", lines[worker.number]], "env": {}, "two_streams": False}
        )
    finally:
        send([int((tmp_path / "agent").read_text())])
    assert replies.values == {0: 0}
    assert replies.unreachable == {1: "no sign of life in 6 s", 2: "no login in 6 s"}
    assert "may be frozen" in str(replies.problem())


def test_a_claim_does_not_wait_for_ever_on_a_frozen_agents_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "_LOCK_TIMEOUT", 0.1)
    with claims._exclusive(str(tmp_path)), pytest.raises(files.WorkerError, match="seems frozen"):
        claims.live(str(tmp_path))


def test_damaged_agent_files_heal(local_fleet, tmp_path):
    def works():
        return local_fleet([WORKER_PYTHON]).call(calls.FIND_RUNS, {"run": None, "owner": "", "history": True}).all()

    assert works() == {0: []}
    [folder] = tmp_path.glob("root/agent/*/podplay_worker")
    whole = {path: path.read_bytes() for path in folder.rglob("*.py")}
    for damage in (
        lambda: os.truncate(folder / "agent/server.py", 0),
        lambda: os.truncate(folder / "job_hooks/sitecustomize.py", 100),
        lambda: (folder / "handlers/find_runs.py").write_bytes(bytes(len(whole[folder / "handlers/find_runs.py"]))),
        lambda: os.truncate(next(folder.glob("workspace/__pycache__/attempts.*")), 100),
        lambda: shutil.rmtree(folder / "job_hooks"),
    ):
        damage()
        assert works() == {0: []}
        assert {path: path.read_bytes() for path in folder.rglob("*.py")} == whole


def test_with_worker_0_frozen_a_follower_gives_the_verdict_and_leaves_the_pod_free(user, pod):
    gate = user.folder / "gate"
    run = user.start(RAISING, *QUICK, "--heartbeat-timeout", "600", "--", gate)
    pod.until_all_print(run, "up")
    freeze(pod[0], run)
    gate.touch()
    report = user.podplay("wait", code=1).err
    assert "On worker 2: AssertionError: bad batch" in report
    assert "supervisor on worker 0" in report
    assert [record["state"] for record in pod.until_over(run)] == ["failed"] * 3


def test_with_another_worker_frozen_status_gives_the_verdict_and_cancel_clears_up(user, pod):
    gate = user.folder / "gate"
    run = user.start(RAISING, *QUICK, "--", gate)
    pod.until_all_print(run, "up")
    frozen = freeze(pod[1], run)
    gate.touch()
    eventually(lambda: not pod[0].processes() and not pod[2].processes())
    result = user.podplay("status", "--json")
    assert (result.json()["state"], result.json()["cause"]["worker"]) == ("failed", 2)
    assert f"`podplay cancel {run} -i {pod.inventory}`" in result.err
    assert "already ended (failed);" in user.podplay("cancel").err
    assert not any(map(alive, frozen))


def test_a_supervisor_that_pauses_at_the_end_loses_nothing_and_is_woken_by_its_guard(user, pod):
    gate = user.folder / "gate"
    run = user.start(GATED, "--heartbeat-timeout", "4", "--", gate)
    pod.until_all_print(run, "up")
    send([pod[0].record(run)["supervisor_pid"]], signal.SIGSTOP)
    gate.touch()
    assert [record["state"] for record in pod.until_over(run)] == ["succeeded"] * 3
    user.podplay("wait")


@needs_root
def test_a_supervisor_that_cannot_be_woken_is_killed_and_a_recycled_pid_is_not(user, pod, bystander, monkeypatch):
    run = user.start(STUBBORN, *QUICK)
    pod.until_all_print(run, "up")
    record = pod[1].record(run)
    ours = [record["guard_pid"], *below(record["guard_pid"])]
    assert ctypes.CDLL(None).ptrace(PTRACE_ATTACH, record["supervisor_pid"], 0, 0) == 0
    os.waitpid(record["supervisor_pid"], 0)
    recycled = dict.fromkeys(("supervisor_pid", "guard_pid"), bystander.pid)
    tasks = [{**task, "pid": bystander.pid} for task in record["tasks"]]
    files.write_json(str(pod[1].attempt(run) / "record.json"), {**record, **recycled, "tasks": tasks})
    monkeypatch.setattr(stopping, "_OVERDUE", 0)
    assert stopping.stop(attempts.latest(str(pod[1].root), run), {"kind": "cancel", "grace": 0}, wait=True)
    os.waitpid(record["supervisor_pid"], 0)
    assert not any(map(alive, ours))
    assert pod[1].record(run)["state"] == "cancelled"
    assert not claims.live(str(pod[1].root / "claims"))
    seen = procs.look_up(bystander.pid)
    seen._replace(born=seen.born - 1).send(signal.SIGKILL)
    bystander.terminate()
    assert bystander.wait() == -signal.SIGTERM


def test_an_emptied_job_file_never_makes_a_verb_pick_the_run_before(user, pod):
    earlier = user.start("")
    pod.until_over(earlier)
    run = user.start(CHECKPOINTING)
    pod.until_all_print(run, "up")
    for host in pod.hosts:
        (host.attempt(run) / "job.json").write_text("")
    elsewhere = {"PODPLAY_HOME": str(user.folder / "elsewhere")}
    assert f"job.json of the run {run}" in user.podplay("cancel", code=2, **elsewhere).err
    listed = [(each["run"], each["owner"]) for each in user.status("--all", **elsewhere)]
    assert listed == [(run, "unknown"), (earlier, "ada@example.org")]
    freeze(pod[0], run)
    assert f"{run} is cancelled" in user.podplay("cancel").err
    assert not any(host.processes() for host in pod.hosts)
    assert all("saved" in host.log(run) for host in pod.hosts)
    user.podplay("wait", run, code=5, **elsewhere)


def test_a_cancel_that_misses_a_worker_does_not_say_cancelled(user, pod):
    run = user.start(STUBBORN)
    pod.until_all_print(run, "up")
    frozen = freeze(pod[1], run)
    pod[1].stop()
    result = user.podplay("cancel", "--grace", "0", "--json", code=4)
    assert result.json()["state"] == "stopping"
    assert "have processes" in result.err
    pod[1].start()
    assert "is cancelled" in user.podplay("cancel", "--grace", "0").err
    assert not any(map(alive, frozen))
