"""Real JAX, on the practice pod and over SSH."""

import os
import re
import shutil
import sys

import pytest

from tests.support.user import ROOT


def losses(result):
    return [float(loss) for loss in re.findall(r"loss ([\d.]+)", result.out)]


@pytest.mark.main
def test_the_main_command_and_the_examples_on_the_practice_pod(user):
    ours = [ROOT / name for name in ("examples", "group_vars", "ansible.cfg", "inventory.tpu.yml", "playbooks")]
    for path in ours:
        (shutil.copytree if path.is_dir() else shutil.copy)(path, user.repo / path.name)
    user.inventory = None
    user.write("group_vars/tpu.yml", f"podplay_python: {os.path.realpath(sys.executable)}")  # and so its JAX
    out = user.playbook("playbooks/run.yml", "-e", "script=pmap.py").out
    assert "No TPU" in out
    assert [line for line in out.splitlines() if line.startswith("[")] == [
        "[w0] global device count: 16",
        "[w0] local device count: 4",
        "[w0] pmap result: [16. 16. 16. 16.]",
    ]
    assert sorted(path.name for path in user.logs().glob("*.log")) == [f"worker-{n}.log" for n in range(4)]
    assert user.podplay("run", "--local", "hello.py").out == "[w0] 16\n"
    first, *_, last = losses(user.podplay("run", "train.py", "--config", "train.yaml"))
    assert last < first / 3
    assert "podplay-logs" not in user.git("status", "--short")


def test_the_examples_on_six_ssh_workers_with_five_forks(examples, new_pod):
    pod = new_pod(6)
    examples.inventory = pod.write_inventory("six", podplay_coordinator=4, podplay_env={"JAX_NUM_CPU_DEVICES": 2})
    out = examples.playbook("run", "-e", "script=pmap.py").out
    assert "[w4] global device count: 12\n[w4] local device count: 2\n[w4] pmap result: [12. 12.]\n" in out
    assert "Gloo" not in out
    assert examples.podplay("run", "hello.py").out == "[w4] 12\n"
    assert examples.podplay("logs", "--process", "0").out == "[w4] 12\n"
    assert [worker["tasks"][0]["process"] for worker in examples.status()["workers"]] == [2, 3, 4, 5, 0, 1]
    examples.write("six.yaml", "batch_size: 240\nsteps: 30")
    first, *_, last = losses(examples.podplay("run", "train.py", "--config", "six.yaml"))
    assert last < first / 3

    examples.write("bad.py", "import os, sys; sys.exit(os.environ['PODPLAY_WORKER'] == '5')")
    assert "On worker 5:" in examples.playbook("run", "-e", "script=bad.py", code=2).out
    assert "On worker 5" in examples.podplay("run", "bad.py", code=1).err
