import json
import re
import signal

from tests.support.jobs import GATED, script
from tests.support.pods import eventually, free_port, send

BY_ATTEMPT = script("""
    attempt = int(os.environ["PODPLAY_ATTEMPT"])
    print("attempt", attempt)
    os.makedirs(f"{sys.argv[1]}/{attempt}/{me}")
    while len(os.listdir(f"{sys.argv[1]}/{attempt}")) < 3:
        time.sleep(0.05)
    if attempt == 1 and me == 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    if attempt == 3 and me == 2:
        raise ValueError("<!channel> <users/all> @here ```")
    time.sleep(600)
""")


def test_a_crash_and_a_stall_are_restarted_and_the_scripts_own_error_is_not(user, pod, hook, tmp_path):
    flags = ("--restarts", 5, "--stall-timeout", "4s", "--notify", hook.url)
    said = user.run(BY_ATTEMPT, *flags, "--", tmp_path / "up", code=1)
    assert list(dict.fromkeys(re.findall(r"attempt (\d)", said.out))) == ["1", "2", "3"]
    assert re.search(r"Attempt 1 .*worker 1 .*SIGSEGV.*\nRestart 1 of 5", said.err)
    assert "--restart-on any" in said.err
    causes = [json.loads((user.logs(number) / "status.json").read_text())["cause"]["kind"] for number in (1, 2, 3)]
    assert causes == ["signal", "stall", "exception"]
    assert "attempt 1" in (user.logs(1) / "worker-0.log").read_text()

    eventually(lambda: not any(host.processes() for host in pod.hosts))
    assert [(body["event"], body["attempt"]) for body in hook.bodies] == [
        ("restarted", 1),
        ("restarted", 2),
        ("ended", 3),
    ]
    words = hook.bodies[-1]["text"]
    assert "channel" in words
    assert not any(mention in words for mention in ("<", "@here"))
    assert words.count("```") == 2


def test_attempts_that_die_at_once_end_early_and_a_dead_receiver_holds_nothing(user, pod):
    source = script("os.kill(os.getpid(), signal.SIGKILL) if me == 2 else time.sleep(600)")
    run = user.start(source, "--restarts", 100, "--notify", f"http://127.0.0.1:{free_port()}/hook")
    said = user.podplay("wait", run, code=1).err
    assert "4 attempts" in said
    assert "Worker 2 was to blame" in said
    assert sorted(path.name for path in user.logs().parent.glob("attempt-*")) == [f"attempt-{n}" for n in (1, 2, 3, 4)]
    user.run("")


def test_a_killed_supervisor_is_restarted_and_a_cancel_that_comes_second_still_holds(user, pod, tmp_path):
    stubborn = GATED.replace('print("up")', 'signal.signal(signal.SIGTERM, lambda *_: print("TERM")); print("up")')
    run = user.start(stubborn, "--restarts", 5, "-e", "podplay_failure_grace=600", "--", tmp_path / "go")
    pod.until_all_print(run, "up")
    send([pod[0].record(run)["supervisor_pid"]])
    eventually(lambda: "TERM" in pod[1].log(run))
    send([host.record(run)["tasks"][0]["pid"] for host in pod.hosts[1:]])
    eventually(lambda: all("up" in host.log(run, 2) for host in pod.hosts))
    assert "Attempt 1 failed on worker 0" in user.podplay("status").out
    send([eventually(lambda: pod[1].record(run, 2)["tasks"][0].get("pid"))])
    eventually(lambda: "TERM" in pod[0].log(run, 2))
    status = user.podplay("cancel", "--grace", 0, "--json").json()
    eventually(lambda: not any(host.processes() for host in pod.hosts))
    assert (status["attempt"], status["restarts"]["earlier"][0]["kind"]) == (2, "supervisor")
    assert not any(host.attempt(run, 3).exists() for host in pod.hosts)


def test_a_shutdown_is_told_while_the_job_is_still_saving(user, pod, tmp_path, hook):
    source = script("signal.signal(signal.SIGTERM, signal.SIG_IGN); print('up'); time.sleep(600)")
    run = user.start(source, "--restarts", 5, "--grace", 600, PODPLAY_NOTIFY=hook.url)
    pod.until_all_print(run, "up")
    send([pid for host in pod.hosts for pid in host.processes()], signal.SIGTERM)
    assert eventually(lambda: hook.bodies)[0]["event"] == "preempted"
    assert pod[0].record(run)["state"] == "stopping"


def test_a_storage_error_is_restarted_and_with_restart_on_any_a_bug_too(user):
    source = script("""
        if me == 1 and os.environ["PODPLAY_ATTEMPT"] == "1":
            raise KeyError("shard") from eval(sys.argv[1])
    """)
    assert user.run(source, "--restarts", 1, "--json", "--", "OSError('503')").json()["attempt"] == 2
    assert user.run(source, "--restarts", 1, "--restart-on", "any", "--json", "--", "None").json()["attempt"] == 2
