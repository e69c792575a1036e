"""A Python in a shell line has what a script has: its peers, a prompt report, and its grace."""

import contextlib
import json
import os
import signal
import subprocess

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis.explanation import explain
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import invocation
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import reports

from tests.support.tasks import Job


@pytest.fixture
def job(tmp_path, base_env):
    with contextlib.closing(Job(tmp_path, base_env)) as made:
        yield made


BAD = "raise ValueError('bad size')"
CAUSE = ("exception", "ValueError: bad size")
LINGERING = f"import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\n{BAD}"
SAVING = """
import signal, subprocess, sys, time
loader = subprocess.Popen(["sleep", "600"])
terms = []
signal.signal(signal.SIGTERM, lambda *_: terms.append(1))
print("up")
while not terms:
    time.sleep(0.01)
time.sleep(0.3)
print("saved", len(terms), loader.poll())
loader.kill()
"""
UV = "uv run -q --no-project"


@pytest.mark.parametrize(
    "line",
    [
        "PYTHONPATH=. python job.py",
        "unset PYTHONPATH; python -I job.py",
        f"PYTHONPATH=. {UV} python job.py",
        "PYTHONPATH=.:$PYTHONPATH python job.py",
    ],
)
def test_the_bootstrap_is_there_whatever_becomes_of_pythonpath(job, line):
    job.write("sitecustomize.py", "")
    source = "import os, sys\nprint('_podplay_boot' in sys.modules, [key for key in os.environ if '_PODPLAY' in key])"
    assert job.run(source, line).log == "True []\n"


@pytest.mark.parametrize(
    "line",
    [
        "python job.py",
        "python job.py 2>&1 | tee log",
        "python job.py | head",
        "true && python job.py && echo next",
        "cd .; export A='|| x'\npython job.py | tee log",
        f"timeout 600 {UV} python job.py | tee log",
    ],
)
def test_a_python_that_fails_the_line_is_reported_while_it_lingers(job, line):
    job.start(LINGERING, line).until(lambda: "failure" in job.entry)
    assert job.task.running
    assert job.cause == CAUSE


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (BAD, "python job.py || true", None),
        (BAD, "python job.py | tee log || true", None),
        (BAD, "if python job.py; then false; fi", None),
        (BAD, 'echo "$(python job.py)"', None),
        (BAD, "bash forgiving.sh", None),
        (BAD, "bash forgiving.sh && true", None),
        (LINGERING, "python job.py || true", None),
        ("while True: print(1)", "python job.py | head -1", None),
        ("while True: print(1)", "python job.py | tee log | head -1", None),
        ("while True: print(1)", "python job.py | grep -q 1", None),
        ("", "yes | head -1 && python job.py | tee log", None),
        ("", 'x="$(yes | head -1)" && python job.py | tee log', None),
        ("", "echo a | grep b | wc -l", None),
        (BAD, "python job.py || true; false", ("exit", "It exited with 1.")),
        (BAD, "false || true; python job.py | tee log", CAUSE),
        (BAD, "bash strict.sh", CAUSE),
        (LINGERING, "bash strict.sh", CAUSE),
        (BAD, "ls; python job.py | tee log", CAUSE),
        ("exit(3)", "python job.py | head", ("exit", "It exited with 3.")),
        ("import os; os.abort()", "python job.py | tee log", ("exit", "It exited with 134, as after SIGABRT.")),
    ],
)
def test_what_fails_a_line(job, source, line, cause):
    job.write("forgiving.sh", "python job.py || true")
    job.write("strict.sh", "set -e\npython job.py\necho next")
    assert job.run(source, line, grace=1).cause == cause


def test_a_failure_that_the_line_passes_over_is_mentioned(job):
    words = explain(job.run(BAD, "python job.py; echo next").status)
    assert words.endswith(
        "succeeded.\nOn worker 0 a Python process failed, but its shell line or launcher went on: ValueError: bad size"
    )


@pytest.mark.parametrize(
    "line",
    [
        "python job.py",
        "python job.py 2>&1 | tee log",
        "python job.py > >(tee log); echo next",
        "python job.py && echo next",
        "timeout 600 python job.py | cat; echo next",
        f"{UV} python job.py; echo next",
        "timeout 600 bash steps.sh; echo next",
        "sleep 600 & python job.py & wait; echo next",
        "seq 2 | while read n; do python job.py; done",
    ],
)
def test_term_reaches_the_python_once_and_alone_and_the_line_goes_no_further(job, line):
    job.write("steps.sh", "python job.py | tee log\necho next")
    job.start(SAVING, line).until(lambda: "up" in job.log).task.send(signal.SIGTERM)
    assert job.finish().log == "up\nsaved 1 None\n"
    assert "failure" not in job.entry


def test_an_error_in_answer_to_term_is_not_one_that_the_line_passed_over(job):
    job.start(SAVING + BAD, "python job.py; echo next").until(lambda: "up" in job.log).task.send(signal.SIGTERM)
    assert "ValueError" in job.finish().log
    assert "went on" not in explain(job.status)


def test_term_reaches_other_programs_and_kill_a_python_that_outlives_its_shell(job):
    source = "import signal, time\nsignal.signal(15, lambda *_: print('no'))\nprint('up')\ntime.sleep(600)"
    job.start(source, "(trap 'echo bye; exit' TERM; echo ready; sleep 600 & wait) & python job.py; echo next")
    job.until(lambda: "up" in job.log and "ready" in job.log).task.send(signal.SIGTERM)
    job.until(lambda: "no" in job.log and "bye" in job.log and job.entry["exit_code"] is not None)
    assert job.task.running
    job.task.send(signal.SIGKILL)
    assert "next" not in job.finish().log


def test_a_containers_first_process_gives_a_line_the_same(job):
    line = "PYTHONPATH=. python job.py | tee log; echo next"
    job.write("job.py", SAVING)
    boot = {"task": 0, "control": "none", "stack_signal": int(signal.SIGUSR2), "line": reports.read_shell_line(line)}
    env = {
        "PATH": f"{job.folder}/env/bin:{os.defpath}",
        "_PODPLAY_HOOKS": invocation.BOOT,
        "_PODPLAY_BOOT": json.dumps(boot),
    }
    argv = ["python", "-I", "-B", f"{invocation.BOOT}/_podplay_container.py", "sh", "-c", line, "podplay"]
    with subprocess.Popen(argv, env=env, cwd=job.folder, text=True, stdout=-1, stderr=-1) as first:
        assert first.stdout.readline() == "up\n"
        first.send_signal(signal.SIGUSR2)
        assert "most recent call first" in first.stderr.readline()
        first.terminate()
        assert first.wait() == 143
        assert (job.folder / "log").read_text() == "up\nsaved 1 None\n"
        assert "next" not in first.stdout.read()


def test_on_a_pod_a_line_has_its_peers_and_its_grace(examples, pod):
    examples.write("job.py", f"import jax\nprint(jax.process_count())\n{SAVING}")
    run = examples.podplay("run", "-d", "--command", "PYTHONPATH=. python job.py | tee log; echo next").out.strip()
    pod.until_all_print(run, "up")
    examples.podplay("cancel")
    for host in pod.hosts:
        assert {"3", "saved 1 None", "next"} & set(host.log(run).splitlines()) == {"3", "saved 1 None"}
