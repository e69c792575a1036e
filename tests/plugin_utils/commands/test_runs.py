"""cancel, status, wait, rerun, logs and collect."""

import filecmp
import json
import shutil
import subprocess

from tests.support.jobs import CHECKPOINTING, GATED, STUBBORN, needs_root, script
from tests.support.pods import alive, eventually
from tests.support.user import User


def test_cancel_gives_grace_ends_every_descendant_and_no_bystander(user, pod):
    escape = "subprocess.run('env -i setsid sh -c \"trap : TERM; sleep 600 & echo pid \\\\$!; wait\" &', shell=True)\n"
    run = user.start(script(escape) + CHECKPOINTING)
    pod.until_all_print(run, "up")
    pod.until_all_print(run, "pid")
    escaped = [int(host.log(run).partition("pid ")[2].split()[0]) for host in pod.hosts]
    assert all(map(alive, escaped))
    with subprocess.Popen(["sleep", "600"]) as bystander:
        user.playbook("cancel")
        assert bystander.poll() is None
        bystander.kill()
    assert not any(map(alive, escaped))
    assert all("saved" in host.log(run) for host in pod.hosts)
    assert user.podplay("wait", "--json", code=5).json()["cause"]["summary"] == "Cancelled by ada@example.org."


def test_a_recorded_pid_is_not_trusted_after_a_reboot(user, pod):
    run = user.start(STUBBORN)
    pod.until_all_print(run, "up")
    pod.close()
    pod.reset()
    with subprocess.Popen(["sleep", "600"]) as bystander:
        for host in pod.hosts:
            record = {**host.record(run), "boot": "earlier", "state": "running", "stop": None}
            record["supervisor_pid"] = record["guard_pid"] = record["tasks"][0]["pid"] = bystander.pid
            (host.attempt(run) / "record.json").write_text(json.dumps(record))
        assert user.podplay("cancel", "--json").json()["state"] == "preempted"
        assert bystander.poll() is None
        bystander.kill()


def test_a_busy_pod_is_refused_and_only_ones_own_run_is_replaced(user, pod):
    first = user.start(CHECKPOINTING)
    assert f"{first} of ada@example.org" in user.run("", code=3).err
    assert "--replace --force" in user.run("", "--replace", code=3, PODPLAY_USER="grace").err
    assert "--force" in user.podplay("cancel", first, code=3, PODPLAY_USER="grace").err
    second = user.start(CHECKPOINTING, "--replace")
    user.run("", "--replace", "--force", PODPLAY_USER="grace")
    history = user.status("--all")
    assert [(each["run"], each["state"]) for each in history[1:]] == [(second, "cancelled"), (first, "cancelled")]
    assert user.status()["run"] == second
    assert user.status(first[-6:])["run"] == first
    assert "only one" in user.podplay("status", "2", code=2).err


def test_of_two_launches_at_once_exactly_one_starts(user, pod):
    user.write("job.py", STUBBORN)
    both = [user.background("run", "job.py", "-d") for _ in range(2)]
    assert sorted(launch.wait() for launch in both) == [0, 3]
    assert len({path.name for host in pod.hosts for path in host.root.glob("runs/*")}) == 1


def test_a_second_controller_can_watch_wait_and_rerun(user, pod, base_env):
    gate = user.folder / "gate"
    user.write("requirements.txt", "tiny==1.0")
    run = user.start(
        GATED + "import tiny; print(tiny.VERSION, sys.argv[2], os.environ['A'])", "--env", "A=b", "--", gate, "x"
    )
    second = User(user.folder / "second", base_env, user.inventory)
    second.podplay("wait", "--timeout", "1", code=124)
    pod[1].stop()
    status = second.status(code=4)
    assert (status["run"], status["state"]) == (run, "running")
    assert [worker["state"] for worker in status["workers"]] == ["running", "unreachable", "running"]
    assert "1       unreachable" in second.podplay("status", code=4).out
    gate.touch()
    pod.until_over(run)
    assert second.status(code=4)["state"] == "lost"
    pod[1].start()
    assert "succeeded" in second.playbook("wait").out

    user.write("requirements.txt", "tiny==2.0")
    user.run("print('changed')")
    assert "[w0-2] 1.0 x b" in second.podplay("rerun", run).out
    shutil.rmtree(pod[2].root / "projects")
    shutil.rmtree(user.repo / ".git")
    assert "[w0-2] 1.0 x b" in user.playbook("rerun", "-e", f"podplay_run={run}").out
    assert "no run 20200101" in user.podplay("status", "20200101-000000-000000", code=2).err


def test_logs_are_folded_selected_and_harmless(user):
    source = script(r"""
        print("same")
        print("mine", me)
        if me == 1:
            os.write(1, b"\x1b]0;title\x07\x1b[31mred\x1b[0m \xff\n" + b"1%\r50%\r100%\n")
        print("end")
    """)
    user.run(source)
    assert user.podplay("logs").out.splitlines() == [
        *("[w0-2] same", "[w0] mine 0", "[w1] mine 1", "[w2] mine 2"),
        *("[w1] red \ufffd", "[w1] 100%", "[w0-2] end"),
    ]
    assert user.podplay("logs", "-w", "0,2", "--tail", "2").out == "[w0] mine 0\n[w2] mine 2\n[w0,2] end\n"
    assert "[w0-2] end" in user.playbook("logs").out
    assert b"\x1b[31mred\x1b[0m \xff\n1%\r50%" in (user.logs() / "worker-1.log").read_bytes()
    assert "no worker 3" in user.podplay("logs", "-w", "3", code=2).err


def test_a_huge_line_and_a_huge_log(user, pod):
    run = user.start(script("if me == 0: print('x' * 10_000_000)"))
    pod.until_over(run)
    assert user.podplay("logs").out.count("x") == 10_000_000
    with (pod[1].attempt(run) / "worker-1.log").open("ab") as log:
        log.truncate(1_000_000_000)
        log.write(b"\nlast\n")
    assert user.podplay("logs", "-w", "1", "--tail", "1").out == "[w1] last\n"


def test_following_is_live_and_survives_dropped_connections(user, pod):
    gate = user.folder / "gate"
    source = script("""
        number = 0
        while not os.path.exists(sys.argv[1]):
            print(me, number)
            number += 1
            time.sleep(0.01)
    """)
    run = user.start(source, "--", gate)
    follower = user.background("logs", "-f")
    local = user.repo / "podplay-logs" / run / "attempt-1/worker-1.log"
    for _ in range(3):
        shown = follower.output.read_text().count("[w1]")
        eventually(lambda: follower.output.read_text().count("[w1]") > shown + 100)  # noqa: B023
        assert local.stat().st_size
        pod[1].cut()
    gate.touch()
    assert follower.wait() == 0
    lines = [line[5:] for line in follower.output.read_text().splitlines() if line.startswith("[w1] ")]
    assert lines == pod[1].log(run).splitlines() == local.read_text().splitlines()


def test_collect_is_exact_incremental_and_partial_when_it_must_be(user, pod):
    source = script("""
        os.chdir(os.environ["PODPLAY_OUTPUT"])
        os.makedirs("deep/er")
        open("deep/er/weights", "wb").write(os.urandom(700_000))
        os.symlink("deep/er/weights", "latest")
        open(sys.argv[1] + f"/tpu_driver.{me}", "w").write("driver")
        os.write(1, os.urandom(5000))
    """)
    drivers = user.folder / "tpu_logs"
    drivers.mkdir()
    user.inventory = pod.write_inventory("drivers", podplay_devices=["/nowhere"], podplay_driver_logs=drivers)
    run = user.start(source, "--", drivers)
    pod.until_over(run)
    pod[2].stop()
    partial = user.podplay("collect", "--json")
    assert partial.json()["missing"] == [2]
    assert "Only part" in partial.err
    weights = user.logs() / "worker-0/output/deep/er/weights"
    first_copy = weights.stat().st_ino
    pod[2].start()
    user.playbook("collect")
    assert weights.stat().st_ino == first_copy
    for number, host in enumerate(pod.hosts):
        here = user.logs() / f"worker-{number}"
        assert here.with_suffix(".log").read_bytes() == (host.attempt(run) / f"worker-{number}.log").read_bytes()
        assert (here / "output/latest").read_bytes() == (host.attempt(run) / "output/latest").read_bytes()
        assert (here / f"tpu_logs/tpu_driver.{number}").read_text() == "driver"
        assert json.loads((here / "record.json").read_text()) == host.record(run)


@needs_root
def test_a_full_disk_on_the_controller_costs_the_copies_but_not_the_verdict(user):
    user.write(
        "job.py",
        script("open(os.environ['PODPLAY_OUTPUT'] + '/big', 'wb').write(bytes(300_000))\nprint('x' * 300_000)"),
    )
    small = ["unshare", "--mount", "sh", "-c", 'mkdir -p "$0" && mount -t tmpfs -o size=100k small "$0" && exec "$@"']
    where = ["-i", user.inventory, "--logs-dir", user.folder / "small"]
    result = user.shell(*small, where[-1], "podplay", "run", "job.py", *where)
    assert "Only part" in result.err
    assert "succeeded" in result.err
    assert "No space left" in user.shell(*small, where[-1], "podplay", "collect", *where, code=1).err
    assert "write to job.py/logs" in user.podplay("run", "job.py", "--logs-dir", "job.py/logs", code=2).err


def test_two_collectors_at_once_both_get_every_byte(user, pod):
    run = user.start(
        script("open(os.environ['PODPLAY_OUTPUT'] + '/big', 'wb').write(os.urandom(60_000_000 * (me == 0)))")
    )
    pod.until_over(run)
    assert [each.wait() for each in [user.background("collect") for _ in range(2)]] == [0, 0]
    assert filecmp.cmp(user.logs() / "worker-0/output/big", pod[0].attempt(run) / "output/big", shallow=False)
