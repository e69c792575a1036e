import json
import os

import pytest

from tests.support.jobs import GATED, script
from tests.support.pods import eventually
from tests.support.user import User

TRIAL = script("""
    print(os.environ["PODPLAY_RUN"][-2:], sys.argv[1:])
    while "wait" in sys.argv:
        time.sleep(1)
    if "crash" in sys.argv and os.environ["PODPLAY_ATTEMPT"] == "1":
        os.abort()
    sys.exit("bad" in sys.argv and not os.path.exists(sys.argv[1]) and "a bad trial")
""")


def test_a_sweep_is_waited_for_and_its_failures_repeated_as_one(user, pod, tmp_path, hook):
    (tmp_path / "lines").write_bytes(b"\xef\xbb\xbf# rates\r\n--lr 1 '$(x) y'\r\n\r\nbad  # why not\r\n--lr 3\r\n")
    said = user.run(TRIAL, "--sweep", tmp_path / "lines", "--notify", hook.url, "--", tmp_path / "fixed", code=1).err
    (sweep,) = {path.name[:-3] for path in (user.repo / "podplay-logs").glob("2*")}
    assert f"{sweep} of job.py: 2 succeeded, 1 failed" in said
    assert next(row for row in said.splitlines() if row.startswith(f"{sweep}-02")).endswith("a bad trial")
    log = user.repo / f"podplay-logs/{sweep}-01/attempt-1/worker-2.log"
    assert log.read_text() == f"01 {[str(tmp_path / 'fixed'), '--lr', '1', '$(x) y']}\n"
    eventually(lambda: not any(host.processes() for host in pod.hosts))
    ((event, trials),) = [(body["event"], body["trials"]) for body in hook.bodies]
    assert (event, [each["state"] for each in trials]) == ("sweep", ["succeeded", "failed", "succeeded"])

    (tmp_path / "fixed").touch()
    (again,) = user.podplay("rerun", "--failed", "--json").json()["trials"]
    assert (again["state"], again["args"][1:]) == ("succeeded", ["bad"])


def test_independent_trials_fill_the_tasks_as_they_come_free(user, pod, tmp_path):
    lines = ["wait", "crash", "bad", *map(str, range(8)), "wait", "wait", "never", "never"]
    (tmp_path / "lines").write_text("\n".join(lines))
    sweep = user.start(TRIAL, "--sweep", tmp_path / "lines", "--independent", "--restarts", 1)
    eventually(lambda: any(host.log(f"{sweep}-13") for host in pod.hosts), 180)
    assert user.podplay("cancel", f"{sweep}-14", "--json").json()["state"] == "cancelled"
    trials = user.status(sweep)["trials"]
    states = ["running", "succeeded", "failed", *["succeeded"] * 8, "running", "running", "cancelled", "queued"]
    assert [each["state"] for each in trials] == states
    assert (trials[1]["attempt"], len(trials[1]["workers"])) == (2, 1)
    assert {trials[number]["workers"][0]["worker"] for number in (0, 11, 12)} == {0, 1, 2}

    assert "9 succeeded, 5 cancelled, 1 failed" in user.podplay("cancel").err
    assert not any(os.listdir(host.root / "unfinished") for host in pod.hosts)
    assert not any(host.log(f"{sweep}-15") for host in pod.hosts)
    user.podplay("wait", code=1)
    first = user.repo / f"podplay-logs/{sweep}-02/attempt-1/status.json"
    assert "SIGABRT" in json.loads(first.read_text())["cause"]["summary"]


def test_trials_that_share_the_pod_give_way_to_another_owner_and_to_a_drain(user, pod, base_env, tmp_path):
    def started():
        return sorted(run for run in (f"{sweep}-0{n}" for n in range(1, 8)) if any(host.log(run) for host in pod.hosts))

    bob, gates = User(tmp_path / "bob", base_env, pod.inventory, "bob"), [tmp_path / "first", tmp_path / "second"]
    (tmp_path / "lines").write_text("\n".join(map(str, [gates[0]] * 3 + [gates[1]] * 4)))
    sweep = user.start(GATED, "--sweep", tmp_path / "lines", "--independent")
    bobs = bob.start("print('between')", "--queue")
    gates[0].touch()
    eventually(lambda: len(started()) == 6)
    assert pod[0].record(bobs)["state"] == "succeeded"

    try:
        user.podplay("drain", "--reason", "repairs", "--wait", "--timeout", 0, code=124)
        gates[1].touch()
        assert user.podplay("drain", "--reason", "repairs", "--wait", "--json").json()["queued"] == [f"{sweep}-07"]
    finally:
        user.podplay("undrain")
    user.podplay("wait", sweep)


@pytest.mark.parametrize("rebooted", [0, 1])
def test_the_notice_keeps_the_verdicts_of_trials_that_ended_before_a_worker_went(user, pod, tmp_path, hook, rebooted):
    (tmp_path / "lines").write_text("good\nnever bad\nwait")
    sweep = user.start(TRIAL, "--sweep", tmp_path / "lines", "--notify", hook.url, "--", tmp_path / "fixed")
    eventually(lambda: all(host.log(f"{sweep}-03") for host in pod.hosts), 180)
    eventually(
        lambda: all(f"The verdict of {sweep}-02" in (host.root / "daemon.log").read_text() for host in pod.hosts)
    )
    pod[rebooted].power_off()
    pod[rebooted].start()
    (notice,) = eventually(lambda: hook.bodies)
    shown = user.status(sweep)
    states = [[each["state"] for each in said["trials"]] for said in (notice, shown)]
    assert states == [["succeeded", "failed", "lost"]] * 2
    assert notice["cause"]["summary"] == shown["cause"]["summary"]
