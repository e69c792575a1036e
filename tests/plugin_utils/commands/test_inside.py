"""`stacks` and the debugger, through real sshd and on a real terminal."""

import re
import signal

import pexpect

from tests.support.jobs import GATED, script
from tests.support.pods import eventually, send

STUCK = script("""
    import ctypes, threading
    def load():
        threading.Event().wait()
    def in_native_code():
        print("up"); ctypes.PyDLL(None).flock(os.open(".", 0), 2)
    def step():
        print("up"); time.sleep(600)
    threading.Thread(target=load, name="loader", daemon=True).start()
    if me == 2:
        import fcntl
        fcntl.flock(os.open(".", 0), fcntl.LOCK_EX)
    in_native_code() if me == 2 else step()
""")

PAUSING = script("""
    def step(x):
        breakpoint()
        print("after", x)
    step(40 + me)
    if me == 1:
        import pdb; pdb.set_trace()
        print("last")
""")


def terminal(user, verb, *args):
    argv = [verb, "-i", str(user.inventory), *args]
    env = {**user.env, "TERM": "dumb"}
    return pexpect.spawn("podplay", argv, cwd=user.repo, env=env, encoding="utf-8", timeout=120, dimensions=(24, 200))


def ask(screen, line):
    screen.sendline(line)
    screen.expect_exact("(Pdb) ")
    return screen.before


def test_stacks_are_folded_with_the_odd_one_first_and_the_run_goes_on(user, pod):
    user.write("stuck.py", STUCK)
    run = user.start("import stuck")
    pod.until_all_print(run, "up")
    odd, usual = user.podplay("stacks").out.split("\n\n")
    assert odd.startswith("On worker 2:\n    job.py:"), odd
    assert "in in_native_code\n    (native code holds the GIL)" in odd
    assert usual.startswith("On workers 0-1:")
    assert "in step\n    Thread loader:" in usual
    assert "_podplay" not in odd + usual and "importlib" not in odd + usual

    send([pod[0].record(run)["tasks"][0]["pid"]], signal.SIGSTOP)
    pod[2].stop()
    found = user.podplay("stacks", "--json", code=4).json()
    stopped, running = found["stacks"]
    assert "SIGSTOP" in stopped["pythons"][0]["problem"]
    assert running["pythons"][0]["threads"][0]["frames"][-1]["function"] == "step"
    assert found["missing"] == [2]
    assert [(host.log(run), host.record(run)["state"]) for host in pod.hosts] == [("up\n", "running")] * 3


def test_a_follower_attaches_and_a_dropped_session_is_taken_up_again(user, pod):
    user.write("job.py", PAUSING)
    screen = terminal(user, "run", "job.py")
    screen.expect(r"Attached to worker (\d)")
    screen.expect_exact("(Pdb) ")
    (run,) = (path.name for path in (pod[0].root / "runs").iterdir())
    eventually(lambda: all("paused" in host.record(run)["tasks"][0] for host in pod.hosts))
    assert "private 2" in ask(screen, "print('private', 1 + 1)")
    screen.sendline("print('sleep' + 'ing'); time.sleep(600)")
    screen.expect("sleeping")
    screen.sendintr()
    screen.expect(r"KeyboardInterrupt.*\(Pdb\) ")
    ask(screen, "task 2")
    assert "42" in ask(screen, "x")
    screen.sendeof()
    screen.expect("Still paused: .*podplay debug")

    second = terminal(user, "debug", "-w", "1")
    second.expect_exact("(Pdb) ")
    ask(second, "x = 77")
    pod[1].cut()
    second.expect("cut off")
    assert second.wait() == 4

    third = terminal(user, "debug")
    third.expect_exact("(Pdb) ")
    assert "after 40" in ask(third, "return")
    third.sendline("continue")
    screen.expect("Attached to worker 1")
    screen.expect_exact("(Pdb) ")
    screen.sendline("continue")
    screen.expect("succeeded")
    assert (screen.wait(), third.wait()) == (0, 0)
    assert [host.log(run) for host in pod.hosts] == ["after 40\n", "after 77\nlast\n", "after 42\n"]


def test_a_run_fails_if_nobody_attaches(user):
    failed = user.run(script("if me == 1:\n    breakpoint()\ntime.sleep(600)"), "-e", "podplay_debug_timeout=5", code=1)
    # Before Python 3.13, pdb stops at the line after a breakpoint.
    assert re.search(r"worker 1 at job.py:[45] in <module>.*`podplay debug", failed.err)
    assert "attached within 5 s" in failed.err
    assert "has ended" in user.podplay("stacks", code=1).err
    assert "no terminal" in user.playbook("debug", code=2).out


def test_the_run_that_has_processes_is_taken_and_not_the_latest(user, pod, tmp_path):
    gate, lines = tmp_path / "gate", tmp_path / "lines"
    first = user.start(GATED, "--", gate)
    lines.write_text("pause\nsleep\n")
    trial = script("breakpoint() if 'pause' in sys.argv else time.sleep(600)\nprint('went on')")
    sweep = user.start(trial, "--sweep", lines, "--independent")
    pod.until_all_print(first, "up")
    assert user.podplay("stacks", "--json").json()["run"] == first
    assert f"{first} of ada@" in user.podplay("top", PODPLAY_USER="grace").err
    assert f"{sweep}-01 is queued" in user.podplay("stacks", sweep, code=1).err

    gate.touch()
    eventually(lambda: [path for host in pod.hosts for path in host.attempt(f"{sweep}-01").glob("*.paused")])
    eventually(
        lambda: any("Attach with" in note for note in user.podplay("top", f"{sweep}-01", "--json").json()["notes"])
    )
    assert f"`podplay status {sweep} -i {user.inventory}`" in user.podplay("top", sweep).out
    assert ", paused at a breakpoint:\n    job.py:" in user.podplay("stacks", f"{sweep}-01").out
    assert "no run of grace" in user.podplay("debug", code=2, PODPLAY_USER="grace").err
    user.shell("sh", "-c", 'echo continue | podplay debug -i "$0"', user.inventory)
    eventually(lambda: any(host.log(f"{sweep}-01") == "went on\n" for host in pod.hosts))
