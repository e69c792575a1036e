"""The log of what podplay does on a worker with nobody watching."""

import os
import subprocess
from pathlib import Path

from ansible_collections.podplay.tpu.plugins import module_utils

from tests.support.pods import WORKER_PYTHON, eventually
from tests.support.webhook import Webhook


def test_logs_shows_it_without_the_webhooks_secret_and_collect_brings_it(user, pod):
    with Webhook(400) as hook:
        run = user.start("", "--notify", hook.url)
        eventually(lambda: "could not be delivered" in (pod[0].root / "daemon.log").read_text())
    shown = user.podplay("logs", "--daemon").out
    assert [line[:4] for line in shown.splitlines() if f"Attempt 1 of {run} has started" in line] == [
        "[w0]",
        "[w1]",
        "[w2]",
    ]
    assert any(f"`ended` of {run}" in line and "answered 400" in line for line in shown.splitlines())
    assert "hunter2" not in shown
    assert [line[:4] for line in user.podplay("logs", "--daemon", "-w", "1", "--tail", "1").out.splitlines()] == [
        "[w1]"
    ]
    assert "--worker and --tail" in user.podplay("logs", "--daemon", "-f", code=2).err
    user.podplay("collect")
    assert f"{run}.1 is submitted" in (user.logs() / "worker-0/daemon.log").read_text()


def test_it_stays_small_and_keeps_the_latest_lines_and_a_crash(tmp_path):
    program = """if True:
        import logging, sys
        sys.path.insert(0, sys.argv[1])
        from module_utils.system import daemon_log
        daemon_log.start("daemon.log")
        for number in range(3000):
            logging.info("line %d %s", number, "x" * 1000)
        raise RuntimeError("a crash")
    """
    argv = [WORKER_PYTHON, "-I", "-S", "-B", "-c", program, Path(module_utils.__file__).parents[1]]
    assert subprocess.run(argv, cwd=tmp_path).returncode == 1
    assert sorted(os.listdir(tmp_path)) == ["daemon.log", "daemon.log.1"]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 600_000
    assert "line 2999 " in (latest := (tmp_path / "daemon.log").read_text())
    assert latest.endswith("RuntimeError: a crash\n")
