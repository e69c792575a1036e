"""A day on a pod that three Unix users share."""

import csv
import json

import pytest

from tests.support.jobs import needs_root
from tests.support.plays import perform, play, role
from tests.support.pods import eventually
from tests.support.team import Team
from tests.support.webhook import Webhook

pytestmark = needs_root

JOB = """
    import getpass, os, sys, time
    print("as", getpass.getuser(), *sys.argv[1:])
    open(os.environ["PODPLAY_OUTPUT"] + "/model", "w").write("weights")
    while "slow" in sys.argv and not os.path.exists(sys.argv[2]):
        time.sleep(0.1)
"""


@pytest.fixture
def team(tmp_path, base_env):
    made = Team(tmp_path, base_env, 2)
    yield made
    made.close()


@pytest.fixture
def hook():
    with Webhook() as receiver:
        yield receiver


def test_a_day_of_a_team(team, hook):
    ada, bob, olga = team.users
    policy = {"max_run_time": "1h", "max_waiting": 3, "high_priority": ["olga"], "notify": hook.url}
    applied = perform(olga, play(role("host", vars={"podplay_policy": policy})), args=["-v", "--diff"])
    assert applied.hosts_that("changed") == ["node0", "node1"] and hook.url not in applied.out

    # Ada's sweep does not hold Bob up, and the policy holds for both.
    gate = team.store / "gate"
    ada.write("lines", f"slow {gate}\nsecond\nthird")
    sweep = ada.start(JOB, "--sweep", "lines", "--label", "team==vision")
    eventually(lambda: hook.bodies)
    assert "3 runs waiting" in ada.run(JOB, "--sweep", "lines", "-d", code=3).err
    assert "only olga" in bob.run(JOB, "--queue", "--priority", "high", code=3).err
    dropped = bob.start(JOB, "--queue", "--priority", "low", "--secret", "KEY", KEY="a-token-7f3e91c2")
    bobs = bob.start(JOB, "--queue")
    urgent = olga.start(JOB, "--queue", "--priority", "high")
    order = [urgent, bobs, f"{sweep}-02", f"{sweep}-03"]
    waiting = sorted((each for each in olga.status("--all") if "place" in each), key=lambda each: each["place"])
    assert [each["run"] for each in waiting] == [*order, dropped]
    assert waiting[2]["waiting_for"] == (
        f"It waits for {sweep}-01 of ada@example.org to end, and for 1 run of higher priority, "
        "and for 1 turn of other owners."
    )

    # Only the operator reaches into other users' runs, and drains the pod.
    assert "another Unix user" in bob.podplay("cancel", f"{sweep}-01", "--force", code=3).err
    assert "sudo" in bob.podplay("drain", "--reason", "mine", code=3).err
    assert olga.podplay("logs", f"{sweep}-01", "-w", 1).out == f"[w1] as ada slow {gate}\n"
    drained = olga.podplay("drain", "--reason", "new kernel", "--json").json()
    assert (drained["running"], drained["lost_at_reboot"]) == ([f"{sweep}-01"], [dropped])
    assert "drained by olga@example.org" in ada.run(JOB, code=3).err
    gate.touch()
    patches = olga.write("patches.yml", json.dumps([{"copy": {"content": "x", "dest": "/var/tmp/patched"}}]))
    maintain = ["maintain", "-e", f"podplay_patch_tasks={patches.name}"]
    assert f"{dropped} would not" in olga.playbook(*maintain, code=2).out and not team.reboots
    assert olga.podplay("cancel", dropped, "--force", "--json").json()["state"] == "cancelled"
    olga.playbook(*maintain)
    assert team.reboots == 2 and team.file(1, "/var/tmp/patched").exists()

    # The pod was drained before the maintenance, so it still is. Its queue then goes on in its order.
    assert "drain by olga@example.org (new kernel)" in bob.status(bobs)["waiting_for"]
    olga.podplay("undrain")
    olga.podplay("wait", sweep)
    assert (olga.repo / f"podplay-logs/{sweep}-03/attempt-1/worker-1/output/model").read_text() == "weights"
    eventually(lambda: any(body["event"] == "sweep" for body in hook.bodies))
    started = [body["run"] for body in hook.bodies if body["event"] == "started"]
    assert started[:2] == [f"{sweep}-01", urgent] and sorted(started[2:]) == sorted(order[1:])
    assert {body["run"] for body in hook.bodies if body["event"] == "ended"} == {*started, dropped}

    rows = list(csv.DictReader(olga.podplay("usage", "--by", "owner,label:team", "--csv").out.splitlines()))
    counted = {(row["owner"], row["label:team"]): int(row["runs"]) for row in rows}
    assert counted[("ada@example.org", "'=vision")] == 3 and counted[("olga@example.org", "")] == 1
    assert float(rows[-1]["idle_hours"]) > 0
    trail = [(each["action"], each.get("run")) for each in bob.podplay("usage", "--audit", "--json").json()["events"]]
    assert [each for each in trail if each[0] != "drained"] == [("cancelled", dropped), ("undrained", None)]
    assert trail[0] == ("drained", None)
