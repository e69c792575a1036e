import math
import re

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators, placement
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.placement import Hosts, Split, place
from hypothesis import given
from hypothesis import strategies as st


def hosts(name, platform="tpu", **more):
    shape = accelerators.parse(name)
    return Hosts(platform, [f"h{number}" for number in range(shape.workers)], shape, **more)


def bounds(tasks):
    return {(task.env["TPU_CHIPS_PER_PROCESS_BOUNDS"], task.env["TPU_PROCESS_BOUNDS"]) for task in tasks}


def numbers(text):
    return [int(number) for number in text.split(",")]


@pytest.mark.parametrize(
    ("name", "reported", "size", "chip_bounds", "process_bounds"),
    [
        ("v4-8", None, 1, "1,1,1", "2,2,1"),
        ("v3-8", None, 2, "1,2,1", "2,1,1"),
        ("v6e-8", None, 1, "1,1,1", "2,4,1"),
        ("v6e-8", None, 4, "2,2,1", "1,2,1"),
        ("v5e-8", None, 1, "1,1,1", "2,4,1"),
        ("v5e-8", (4, 2, 1), 1, "1,1,1", "4,2,1"),
        ("v5e-8", (4, 2, 1), 4, "2,2,1", "2,1,1"),
        ("v4-32", None, 1, "1,1,1", "2,2,4"),
        ("v3-32", None, 1, "1,1,1", "4,4,1"),
    ],
)
def test_the_published_bounds_of_cooperating_processes(name, reported, size, chip_bounds, process_bounds):
    assert bounds(place(hosts(name, worker_bounds=reported), Split(size))) == {(chip_bounds, process_bounds)}


@pytest.mark.parametrize(
    ("name", "reported", "size", "chip_bounds"),
    [
        ("v4-8", None, 4, "2,2,1"),
        ("v6e-8", None, 8, "2,4,1"),
        ("v5e-8", (4, 2, 1), 8, "4,2,1"),
        ("v6e-8", None, 2, "1,2,1"),
    ],
)
def test_the_published_bounds_of_processes_that_stand_alone(name, reported, size, chip_bounds):
    assert bounds(place(hosts(name, worker_bounds=reported), Split(size, independent=True))) == {(chip_bounds, "1,1,1")}


def test_one_chip_to_a_process_across_a_pod():
    task = place(hosts("v4-16"), Split(1))[5]
    assert task.env["TPU_PROCESS_ADDRESSES"] == ",".join(f"h{w}:{port}" for w in (0, 1) for port in range(8476, 8480))
    keys = ("CLOUD_TPU_TASK_ID", "TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES", "TPU_PROCESS_PORT")
    assert (task.worker, *(task.env[key] for key in keys)) == (1, "5", "1", "1", "8477")


def test_a_whole_host_is_left_to_libtpu_and_a_lone_pod_worker_is_not():
    assert place(hosts("v4-32"), Split(4))[0].env == {"JAX_PLATFORMS": "tpu,cpu"}
    alone = place(hosts("v4-32"), Split(independent=True))[3].env
    keys = (
        "TPU_SKIP_MDS_QUERY",
        "TPU_HOST_BOUNDS",
        "TPU_CHIPS_PER_HOST_BOUNDS",
        "TPU_WORKER_HOSTNAMES",
        "TPU_WORKER_ID",
    )
    assert [alone[key] for key in keys] == ["1", "1,1,1", "2,2,1", "localhost", "0"]
    for pod, worker in (("v4-32", "v4-8"), ("v5litepod-16", "v5litepod-4"), ("v6e-16", "v6e-4")):
        assert place(hosts(pod), Split(independent=True))[3].env["TPU_ACCELERATOR_TYPE"] == worker


def test_a_v3_chip_is_two_devices():
    assert place(hosts("v3-8", "cpu"), Split(2))[1].env["JAX_NUM_CPU_DEVICES"] == "4"


@pytest.mark.parametrize(
    ("name", "split", "message"),
    [
        ("v4-8", Split(3), "can be 1, 2, 4."),
        ("v6e-8", Split(2), "can be 1, 4, 8."),
        ("v4-32", Split(2), "can be 1, 4."),
        ("v4-8", Split(chips=[1, 2]), "0,1 or 2,3 or 0,1,2,3"),
        ("v4-8", Split(chips=[4]), "no chip 4"),
        ("v4-32", Split(chips=[0]), "single host"),
    ],
)
def test_what_the_hardware_cannot_do_is_refused_with_what_it_can(name, split, message):
    with pytest.raises(PodplayError, match=message):
        place(hosts(name), split)


@given(
    st.sampled_from(["v2-8", "v3-32", "v4-8", "v4-64", "v5e-1", "v5e-4", "v5e-8", "v5p-16", "v6e-8", "v6e-32"]),
    st.sampled_from([None, 1, 2, 4, 8]),
    st.booleans(),
    st.none() | st.sampled_from([[0], [3], [0, 1], [2, 3], [0, 3], [0, 1, 2, 3], [4, 5, 6, 7]]),
)
def test_each_chip_once_no_port_twice_and_bounds_that_multiply_out(name, size, independent, chips):
    pod = hosts(name)
    try:
        tasks = place(pod, Split(size, independent, chips))
    except PodplayError:
        return
    assert [task.task for task in tasks] == list(range(len(tasks)))
    ports = [(task.worker, port) for task in tasks for port in task.ports]
    assert len(ports) == len(set(ports))
    if "TPU_VISIBLE_CHIPS" not in tasks[0].env:
        assert len(tasks) == pod.shape.workers
        return
    used = [(task.worker, chip) for task in tasks for chip in numbers(task.env["TPU_VISIBLE_CHIPS"])]
    assert used == [(w, chip) for w in range(pod.shape.workers) for chip in chips or range(pod.shape.chips_per_worker)]
    for task in tasks:
        assert math.prod(numbers(task.env["TPU_CHIPS_PER_PROCESS_BOUNDS"])) == len(
            numbers(task.env["TPU_VISIBLE_CHIPS"])
        )
        together = 1 if independent else len(tasks)
        assert (
            math.prod(numbers(task.env["TPU_PROCESS_BOUNDS"]))
            == together
            == len(task.env["TPU_PROCESS_ADDRESSES"].split(","))
        )


def test_gpus_by_host_or_one_by_one():
    pod = Hosts("gpu", ["a", "b"], gpus=2)
    assert [task.env for task in place(pod, Split())] == [{}, {}]
    assert [(task.worker, task.env["CUDA_VISIBLE_DEVICES"]) for task in place(pod, Split(1))] == [
        (0, "0"),
        (0, "1"),
        (1, "0"),
        (1, "1"),
    ]


@pytest.mark.parametrize(("platform", "workers", "size"), [("gpu", 1, 10), ("gpu", 2, 0), ("cpu", 2, 10)])
def test_gpu_tasks_that_compile_together_have_no_cache(platform, workers, size):
    job = {"run": "r", "attempt": 1, "code": {"commit": "c"}, "env": {}, "split": {}, "framework": "jax"}
    job.update(platform=platform, worker_count=workers, profile=False, compile_cache=10, chips_per_worker=None)
    tasks = placement.for_workers(job, Hosts(platform, ["h"] * workers))
    assert {task["boot"]["compile_cache"] for task in tasks} == {size}


def for_torch(pod, torchrun=False, split=None, **more):
    job = {"run": "r", "attempt": 1, "code": {"commit": "c"}, "env": {}, "secrets": [], "limits": {}, "restarts": 0}
    job.update(framework="torch", entry={"kind": "command", "torchrun": torchrun}, split=Split(**split or {})._asdict())
    job.update(platform=pod.platform, worker_count=len(pod.addresses), profile=False, compile_cache=10)
    return placement.for_workers({**job, "chips_per_worker": None, **more}, pod)


def values(tasks, *names):
    return [" ".join(task["env"].get(name, "-") for name in names) for task in tasks]


@pytest.mark.parametrize(
    ("name", "topology", "per_worker"),
    [("v6e-1", "1,1,1", 1), ("v5e-8", "2,4,1", 8), ("v4-32", "2,2,4", 4), ("tpu7x-16", "2,2,2,2", 8)],
)
def test_torch_tpu_finds_each_ranks_port_at_the_ranks_place_in_the_list(name, topology, per_worker):
    tasks = for_torch(pod := hosts(name))
    assert len(tasks) == math.prod(numbers(topology))
    assert len(set(values(tasks, "TORCH_TPU_SLICEBUILDER_ADDRESSES", "MASTER_ADDR"))) == 1
    addresses = tasks[0]["env"]["TORCH_TPU_SLICEBUILDER_ADDRESSES"].split(",")
    assert len(set(addresses)) == len(tasks)
    for rank, (task, address) in enumerate(zip(tasks, addresses, strict=True)):
        assert values([task], "RANK", "LOCAL_RANK", "WORLD_SIZE", "TORCH_TPU_TOPOLOGY", "JAX_PLATFORMS") == [
            f"{rank} {rank % per_worker} {len(tasks)} {topology} -"
        ]
        host, port = address.split(":")
        assert host == (f"h{task['worker']}" if len(pod.addresses) > 1 else "localhost")
        assert int(port) in task["ports"]


@pytest.mark.parametrize("how", [{"torchrun": True}, {"split": {"chips_per_process": 4}}])
def test_a_launcher_of_ranks_runs_once_on_each_worker(how):
    tasks = for_torch(hosts("v4-16"), **how)
    shown = values(tasks, "NODE_RANK", "NNODES", "PET_NPROC_PER_NODE", "TORCH_TPU_TOPOLOGY", "RANK")
    assert shown == ["0 2 4 2,2,2 -", "1 2 4 2,2,2 -"]


def test_torchs_ranks_see_all_the_chosen_gpus_and_independent_ones_their_own():
    pod, names = Hosts("gpu", ["a"], gpus=4), ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK", "WORLD_SIZE")
    assert values(for_torch(pod, split={"chips": [2, 3]}), *names) == ["2,3 0 2", "2,3 1 2"]
    alone = for_torch(pod, split={"chips": [2, 3], "chips_per_process": 1, "independent": True})
    assert values(alone, *names, "MASTER_PORT") == ["2 0 1 0", "3 0 1 0"]


@pytest.mark.parametrize(
    ("pod", "how", "words"),
    [
        (hosts("v3-8"), {}, "v4 or newer"),
        (Hosts("tpu", ["a"]), {}, "--accelerator-type"),
        (hosts("v4-8", slices=2), {}, "one slice"),
        (hosts("v4-16")._replace(addresses=["a"]), {}, "has 2 workers"),
        (Hosts("gpu", ["a"], gpus=0), {}, "podplay_gpus"),
        (hosts("v4-8"), {"split": {"chips": [2, 3]}}, "whole slice"),
        (hosts("v4-8"), {"split": {"chips_per_process": 2}}, "can be 1, or 4"),
        (hosts("v4-8"), {"split": {"independent": True}}, "a rank has one"),
        (hosts("v4-8"), {"secrets": ["RANK"]}, "podplay sets RANK"),
        (hosts("v4-8"), {"limits": {"hang_timeout": 60}}, "--stall-timeout"),
        (hosts("v4-8"), {"profile": True}, "--profile"),
    ],
)
def test_what_torch_cannot_do_is_refused(pod, how, words):
    with pytest.raises(PodplayError, match=re.escape(words)):
        for_torch(pod, **how)
