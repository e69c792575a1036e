"""Real DDP over gloo on the practice pod."""

import re
import zipfile

import pytest

from tests.support.pods import eventually
from tests.support.user import ROOT, User, make_wheel

TORCH = ROOT / ".tools/torch"
# Two workers of a v4-16 would start eight PyTorches. Taken for v5e-1 hosts, they have one device each.
POD = ("--local", "--accelerator-type", "v4-16", "-e", "tpu_accelerator_type=v5e-1")
TRAIN = """
    import os, signal, sys, time
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank, path = dist.get_rank(), os.environ["PODPLAY_CHECKPOINTS"] + "/state.pt"
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer, first = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9), 0
    if os.path.exists(path):
        weights, momentum, first = torch.load(path)
        model.load_state_dict(weights)
        optimizer.load_state_dict(momentum)
    for step in range(first, 8):
        if sys.argv[1] == "die" and (rank, step, os.environ["TORCHELASTIC_RESTART_COUNT"]) == (1, 4, "0"):
            os.kill(os.getpid(), signal.SIGKILL)
        torch.manual_seed(100 * step + rank)
        optimizer.zero_grad()
        batch = torch.randn(8, 4)
        (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
        optimizer.step()
        if rank == 0:
            torch.save([model.state_dict(), optimizer.state_dict(), step + 1], path)
        dist.barrier()
    where = f"rank {rank} of {dist.get_world_size()}"
    os.write(1, f"{where}, from step {first}: {model.module.weight.tolist()}\\n".encode())
    dist.barrier()

    def evaluate():
        while not os.path.exists(sys.argv[2]):
            time.sleep(0.05)
        raise ValueError("a bad batch")

    if sys.argv[1] == "raise":
        try:
            evaluate() if rank == 1 else dist.barrier()
        finally:
            dist.destroy_process_group()
    else:
        dist.destroy_process_group()
"""


@pytest.fixture
def user(tmp_path, base_env):
    """Its project's `torch` only points at the one copy of PyTorch, so that no worker unpacks or compiles it."""
    assert (TORCH / ".complete").exists(), "Run this test with `make test-extra`, which installs PyTorch."
    user = User(tmp_path / "ada", base_env)
    make_wheel(user.repo, "torch_link", "1")
    with zipfile.ZipFile(user.repo / "torch_link-1-py3-none-any.whl", "a") as wheel:
        wheel.writestr("torch_link.pth", f"{TORCH}\n")
        wheel.writestr(
            "torch_link-1.dist-info/entry_points.txt", "[console_scripts]\ntorchrun = torch.distributed.run:main\n"
        )
    user.write("requirements.txt", "./torch_link-1-py3-none-any.whl")
    user.write("train.py", TRAIN)
    return user


def ends(log):
    return sorted(re.findall(r"rank (\d) of 2, from step (\d): (.*)", log))


def test_ddp_is_killed_and_resumed_to_the_weights_that_torchrun_reaches_unbroken(user):
    resumed = user.podplay("run", *POD, "--framework", "torch", "--restarts", "1", "train.py", "--", "die")
    status = user.status(*POD)
    (killed,) = status["restarts"]["earlier"]
    assert killed["worker"] == 1 and "SIGKILL" in killed["summary"]
    assert [[task["process"] for task in worker["tasks"]] for worker in status["workers"]] == [[0], [1]]
    weights = ends(resumed.out)[0][2]
    assert ends(resumed.out) == [("0", "4", weights), ("1", "4", weights)]

    gate = user.folder / "gate"
    run = user.background("run", *POD, "--command", f"torchrun train.py raise {gate}")
    try:
        eventually(lambda: len(ends(run.output.read_text())) == 2 or run.poll() is not None, 180)
        assert ends(run.output.read_text()) == [("0", "0", weights), ("1", "0", weights)]
        assert "evaluate" in user.podplay("stacks", *POD).out
    finally:
        gate.touch()
        run.wait(120)
    assert run.returncode == 1
    assert "On worker 1: ValueError: a bad batch" in run.output.read_text()


def test_a_rank_that_is_killed_below_torchrun_is_the_cause_and_not_its_neighbours_echo(user):
    user.write(
        "crash.py",
        """
        import os, signal
        import torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        dist.barrier()
        """,
    )
    user.write("go.sh", "set -e\npython -m torch.distributed.run --nproc-per-node 2 crash.py\necho done")
    failed = user.podplay("run", "--local", "--accelerator-type", "v5e-1", "--framework", "torch", "go.sh", code=1)
    assert "On worker 0: Rank 1" in failed.err and "SIGKILL" in failed.err
