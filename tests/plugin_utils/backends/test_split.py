"""Several processes on a host, GPU hosts, and PyTorch/XLA's launcher."""

import json

from tests.plugin_utils.backends.test_preflight import as_tpu, hold  # noqa: F401
from tests.support.jobs import GATED, script
from tests.support.pods import alive

LOCAL = ["--local", "--accelerator-type"]


def on_practice_workers(user):
    return list(user.home.glob(".local/state/podplay/practice/*/*"))


def test_split_processes_really_run_as_one_job_or_as_a_sweep(examples):
    assert examples.podplay("run", *LOCAL, "v3-8", "--chips-per-process", "2", "hello.py").out == "[w0 t0] 8\n"
    assert sorted(path.name for path in examples.logs().glob("*.log")) == ["worker-0.0.log", "worker-0.1.log"]
    sweep = examples.podplay("run", *LOCAL, "v4-8", "--chips-per-process", "2", "--independent", "sweep.py").out
    assert "[w0 t0] rate 0.3 on 2 devices" in sweep
    assert "[w0 t1] rate 0.1 on 2 devices" in sweep


def test_a_dry_run_shows_a_real_pods_variables_and_starts_nothing(user):
    tasks = user.run("", *LOCAL, "v4-32", "--chips-per-process", "1", "--dry-run", "--json").json()["tasks"]
    assert [(task["worker"], task["task"]) for task in tasks] == [(number // 4, number) for number in range(16)]
    assert (tasks[6]["env"]["TPU_PROCESS_BOUNDS"], tasks[6]["env"]["TPU_VISIBLE_CHIPS"]) == ("2,2,4", "2")
    assert not on_practice_workers(user)
    assert "1, 2, 4" in user.run("", *LOCAL, "v4-8", "--chips-per-process", "3", code=2).err


def test_one_failure_does_not_stop_independent_processes(user):
    source = script("task = os.environ['PODPLAY_TASK']\nassert task != '1'\ntime.sleep(2)\nprint('through')")
    result = user.run(
        source, *LOCAL, "v4-8", "--chips-per-process", "1", "--independent", "-e", "podplay_failure_grace=0", code=1
    )
    assert "[w0 t0,2-3] through" in result.out
    assert on_practice_workers(user)
    assert "On worker 0, task 1: AssertionError" in result.err
    assert "Tasks that ended with 0: 0,2-3." in result.err
    rows = [row.split() for row in user.podplay("status", *LOCAL, "v4-8").out.splitlines()]
    assert [row[2] for row in rows if row and row[-1].endswith(".log") and row[0].isdigit()] == ["0", "1", "0", "0"]


def test_runs_of_different_commits_share_a_host_by_chip(user, new_pod, hold):  # noqa: F811
    pod, gate = new_pod(1), user.folder / "gate"
    as_tpu(user, pod, tpu_accelerator_type="v4-8")
    source = GATED + "print(open('word').read(), os.environ['TPU_VISIBLE_CHIPS'])"
    user.write("word", "first")
    first = user.start(source, "--chips", "0,1", "--", gate)
    assert f"{first} of ada@example.org on chips 0-1" in user.run(source, "--chips", "1", code=3).err
    holder = hold(pod[0].folder / "dev/accel3")
    user.write("word", "second")
    second = user.start(source, "--chips", "2", "--", gate)
    assert f"pid {holder.pid}" in user.run(source, "--chips", "3", code=3).err
    user.podplay("free", "--chips", "3", "--force")
    assert not alive(holder.pid)
    gate.touch()
    pod.until_over(first)
    assert (pod[0].log(first), pod[0].log(second)) == ("up\nfirst 0,1\n", "up\nsecond 2\n")


def test_gpu_hosts_by_host_or_by_gpu(user, new_pod):
    pod = new_pod(2)
    for host in pod.hosts:
        (host.folder / "bin/nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A'; echo 'GPU 1: B'\n")
        (host.folder / "bin/nvidia-smi").chmod(0o755)
    user.inventory = pod.write_inventory(
        "gpu", lambda host: {"podplay_claim_dir": host.folder / "claims"}, podplay_platform="gpu"
    )
    source = "import os; print(os.environ.get('CUDA_VISIBLE_DEVICES'))"
    assert user.run(source).out == "[w0-1] None\n"
    assert sorted(user.run(source, "--chips-per-process", "1").out.splitlines()) == ["[w0-1 t0,2] 0", "[w0-1 t1,3] 1"]


def test_torch_xla_is_noticed_and_its_childs_failure_is_the_cause(user, pod, base_env):
    """The package here has only the shape of torch_xla's launcher: a pool whose results are taken in order."""
    user.write(
        "lib/pyproject.toml",
        '[project]\nname = "torch_xla"\nversion = "1"\n'
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"',
    )
    user.write("lib/torch_xla/__init__.py", "")
    user.write(
        "lib/torch_xla/_internal/pjrt.py",
        """
        import concurrent.futures, multiprocessing
        def run_multiprocess(work):
            with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
                return list(pool.map(work, range(2)))
        """,
    )
    user.write("requirements.txt", "torch_xla @ ./lib")
    source = script("""
        from torch_xla._internal import pjrt
        def work(index):
            if (me, index) == (2, 1):
                raise ValueError("in a child")
            time.sleep(600)
        if __name__ == "__main__":
            print(os.environ["PJRT_DEVICE"], os.environ.get("MASTER_ADDR"))
            pjrt.run_multiprocess(work)
    """)
    login = pod.write_inventory(
        "login", ansible_python_interpreter="env MASTER_ADDR=stale python3", podplay_failure_grace=1
    )
    result = user.run(source, "-i", login, code=1)
    assert "On worker 2: ValueError: in a child" in result.err
    assert (user.logs() / "worker-2.log").read_text().startswith("CPU None\n")
    on_tpu = user.podplay("run", "job.py", "--dry-run", "--json", "-e", "podplay_platform=tpu").json()["tasks"]
    assert [[name for name in task["env"] if not name.startswith("PODPLAY")] for task in on_tpu] == [
        ["TPU_RUNTIME_METRICS_PORTS", "PJRT_DEVICE"]
    ] * 3
    assert json.dumps(on_tpu).count('"TPU"') == 3
    assert "splits a host's chips itself" in user.podplay("run", "job.py", "--independent", code=2).err


def test_the_framework_is_told_by_the_back_ends_that_are_asked_for(user):
    extras = '{pt = ["torch_xla[tpu]"], native = ["torch-tpu>=0.2"]}'
    user.write(
        "pyproject.toml",
        f'[project]\nname = "a"\nversion = "1"\ndependencies = ["torch"]\noptional-dependencies = {extras}',
    )
    user.write("train.sh", "# torchrun is in the other script\nsh scripts/go.sh")
    user.write("scripts/go.sh", "# torchrun train.py\npython train.py")
    native = ("run", "train.sh", "--dry-run", "--json", "--extra", "native")
    assert [task["env"]["RANK"] for task in user.podplay(*native).json()["tasks"]] == ["0", "1", "2"]
    user.write("scripts/go.sh", "uv run torchrun train.py")
    assert [task["env"]["PET_NPROC_PER_NODE"] for task in user.podplay(*native).json()["tasks"]] == ["1"] * 3
    assert "JAX_PLATFORMS=cpu" in user.run("", "--dry-run").out
    assert "PJRT_DEVICE=CPU" in user.run("", "--dry-run", "--extra", "pt").out
