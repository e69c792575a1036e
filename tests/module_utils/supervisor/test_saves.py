"""A stop lets saves finish within the run's grace, names those that it kills, and waits for nothing else."""

import os
import textwrap

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis.explanation import explain
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import stopping

from tests.support.jax_run import ending, flights_in
from tests.support.jobs import script
from tests.support.pods import WORKER_PYTHON, eventually
from tests.support.tasks import Job

# Worker 1 gets ready and waits. The failure grace is 1 s, and each save takes 3 s.
PRELUDE = """
    import atexit, queue, threading
    def ready():
        open(sys.argv[1].strip('"') + str(me), "w").close()
    def crash():
        while not os.path.exists(sys.argv[1].strip('"') + "1"):
            time.sleep(0.02)
        raise ValueError("no evaluation set")
    def finish(seconds=3):
        time.sleep(seconds)
        print("saved")
    def trickle(*_):
        with open("weights", "wb", 0) as file:
            for _ in range(30):
                file.write(bytes(1000)), time.sleep(0.1)
        print("saved")
    def write_checkpoint():
        finish()
"""


@pytest.fixture
def fly(tmp_path, base_env):
    with flights_in(tmp_path, base_env) as start:

        def run(on_0, on_1="ready(); time.sleep(600)", grace=600):
            bodies = [textwrap.indent(textwrap.dedent(body), "    ") for body in (on_0, on_1)]
            source = script(PRELUDE) + "if __name__ != '__main__':\n    pass\nelif me == 0:\n{}\nelse:\n{}\n".format(
                *bodies
            )
            (tmp_path / "script.py").write_text(source)
            return start(2, str(tmp_path / "ready"), files=[tmp_path / "script.py"], python=WORKER_PYTHON, grace=grace)

        yield run


@pytest.mark.parametrize(
    "bodies",
    [
        ["threading.Thread(target=finish).start(); crash()"],
        ["atexit.register(finish); crash()"],
        ["crash()", "threading.Thread(target=write_checkpoint).start(); ready(); time.sleep(600)"],
        ["crash()", "signal.signal(15, lambda *_: (finish(), sys.exit())); ready(); time.sleep(600)"],
        ["crash()", "signal.signal(15, lambda *_: None); ready(); signal.pause(); trickle()"],
    ],
    ids=["thread", "exit hook", "another worker's thread", "TERM handler", "writes after TERM"],
)
def test_a_save_outlasts_the_failure_grace(fly, bodies):
    flight = fly(*bodies)
    status = ending(flight)
    assert "saved" in flight.logs() and "killed" not in explain(status), flight.logs()
    assert status["cause"]["summary"] == "ValueError: no evaluation set"


def test_threads_that_only_wait_do_not_keep_the_pod(fly):
    waiting = "threading.Thread(target=lambda: queue.Queue().get()).start()\n"
    status = ending(fly(f"{waiting}crash()", f"{waiting}signal.signal(15, lambda *_: None); ready(); time.sleep(600)"))
    assert [worker["exit_code"] for worker in status["workers"]] == [-9, -9]
    assert "killed" not in explain(status)


def test_a_save_that_outlasts_the_grace_is_named(fly):
    words = explain(ending(fly("threading.Thread(target=finish, args=[600]).start(); crash()", grace=3)))
    assert "at work" in words and "On worker 0: `finish` (train.py:" in words


CHILD = """
import signal, sys, time, train
signal.signal(15, lambda *_: (train.finish({}), sys.exit()))
print("up")
time.sleep(600)
"""


@pytest.mark.parametrize(("seconds", "grace"), [(3, 600), (600, 3)])
def test_a_launchers_child_has_the_runs_grace(fly, seconds, grace):
    flight = fly(f"subprocess.run([sys.executable, '-c', {CHILD.format(seconds)!r}])", grace=grace)
    eventually(lambda: "up" in flight.logs())
    stopping.stop(flight.attempts[0], {"kind": "cancel", "by": "o"}, wait=False)
    words = explain(ending(flight))
    assert ("saved" in flight.logs(), "On worker 0: `python" in words) == (seconds < grace, seconds > grace)


def test_a_child_that_is_writing_when_the_script_ends_finishes_and_an_idle_one_is_ended(fly):
    source = """
        subprocess.Popen([sys.executable, "-c", "import train; train.trickle()"])
        subprocess.Popen(["sleep", "600"])
        while not os.path.exists("weights"):
            time.sleep(0.02)
    """
    flight = fly(source, "pass")
    assert ending(flight)["state"] == "succeeded" and "saved" in flight.logs()


def test_a_failed_python_in_a_shell_line_finishes_its_save(tmp_path, base_env):
    job = Job(tmp_path, base_env)
    try:
        job.run(
            script(PRELUDE) + "threading.Thread(target=finish).start()\n1 / 0",
            "python job.py || true",
            grace=1,
            env={"PODPLAY_WORKER": "0"},
        )
        assert "\nsaved\n" in job.log  # the shell may go on to say how its Python ended
    finally:
        job.close()


def test_a_log_is_for_its_owner_alone(fly):
    flight = fly("print('private')", "pass")
    ending(flight)
    assert os.stat(flight.attempts[0].path("worker-0.0.log")).st_mode & 0o777 == 0o600
