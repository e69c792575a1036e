"""Decides which process runs where, on which chips and with which variables, and describes it for its worker. Pure."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from ...module_utils.diagnosis import text
from ...module_utils.protocol import requests
from ...module_utils.protocol.job import Job
from ...module_utils.system.chip_use import METRICS_PORTS, METRICS_VARIABLE
from . import torch_variables
from .accelerators import Bounds, Shape
from .errors import PodplayError

FIRST_PORT = 8476
_WHOLE_HOST_PORTS = (8471, 8476, 8482)  # libtpu's slice builder, and JAX's coordinator before and from 0.8.1
_BLOCKS: dict[int, Bounds] = {1: (1, 1, 1), 2: (1, 2, 1), 4: (2, 2, 1)}
_BREAKS_TORCH_XLA = (
    "TPU_PROCESS_BOUNDS",
    "TPU_CHIPS_PER_PROCESS_BOUNDS",
    "TPU_PROCESS_ADDRESSES",
    "TPU_PROCESS_PORT",
    "TPU_VISIBLE_CHIPS",
    "CLOUD_TPU_TASK_ID",
    "MASTER_ADDR",
)


class Split(NamedTuple):
    chips_per_process: int | None = None
    independent: bool = False
    chips: list[int] | None = None


class Hosts(NamedTuple):
    platform: str
    addresses: list[str]
    shape: Shape | None = None
    slices: int = 1
    gpus: int | None = None
    worker_bounds: Bounds | None = None  # as the host itself reports them


class Task(NamedTuple):
    worker: int
    task: int
    env: dict[str, str]
    ports: tuple[int, ...]  # that must be free
    peers: str  # "found" by JAX itself, "given" by us, or "none" for a job of one process
    torch: str | None = None  # for plain PyTorch: whether it is a "rank", or a "launcher" of ranks


def place(hosts: Hosts, split: Split) -> list[Task]:
    if split.chips_per_process == 0:
        raise PodplayError("--chips-per-process must be 1 or more.")
    if split.chips is not None and len(hosts.addresses) > 1:
        raise PodplayError(f"--chips shares a single host, and this pod has {len(hosts.addresses)} workers.")
    if split.chips_per_process is None and split.chips is None and not split.independent:
        return _whole_hosts(hosts)
    if hosts.platform == "gpu":
        return _gpus(hosts, split)
    if hosts.shape is None:
        if hosts.platform == "cpu" and split == Split(independent=True):
            return [task._replace(peers="none") for task in _whole_hosts(hosts)]
        raise PodplayError("To split chips, podplay has to know the pod's type. Give --accelerator-type.")
    return _chips(hosts, hosts.shape, split)


def _platform_env(hosts: Hosts, chips: int | None) -> dict[str, str]:
    if hosts.platform == "tpu":
        return {"JAX_PLATFORMS": "tpu,cpu"}  # a backend that is named and fails raises, where the default falls back
    if hosts.platform == "gpu":
        return {}
    env = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
    # From JAX 0.12, CPU collectives hang between programs whose source paths differ, as the practice pod's do.
    env["JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX"] = ".*/"
    if hosts.shape and chips:
        env["JAX_NUM_CPU_DEVICES"] = str(chips * hosts.shape.generation.devices_per_chip)
    return env


def _whole_hosts(hosts: Hosts) -> list[Task]:
    env = _platform_env(hosts, hosts.shape.chips_per_worker if hosts.shape else None)
    on_tpu = hosts.platform == "tpu"
    peers = "found" if on_tpu else "given" if len(hosts.addresses) > 1 else "none"
    return [Task(n, n, dict(env), _WHOLE_HOST_PORTS if on_tpu else (), peers) for n in range(len(hosts.addresses))]


def _groups(chips: list[int], size: int) -> list[list[int]]:
    return [chips[start : start + size] for start in range(0, len(chips), size)]


def _listed(numbers: list[int] | Bounds) -> str:
    return ",".join(map(str, numbers))


def _refuse(size: int, where: str, possible: list[int]) -> PodplayError:
    return PodplayError(
        f"{where} cannot be split into processes of {size}. --chips-per-process can be {', '.join(map(str, possible))}."
    )


def _gpus(hosts: Hosts, split: Split) -> list[Task]:
    chosen = split.chips if split.chips is not None else list(range(hosts.gpus or 0))
    if not chosen or max(chosen) >= (hosts.gpus or 0):
        raise PodplayError(f"A worker has {hosts.gpus or 0} GPUs, too few for this split. Check podplay_gpus.")
    size = split.chips_per_process or len(chosen)
    if len(chosen) % size:
        raise _refuse(size, f"{len(chosen)} GPUs", [n for n in range(1, len(chosen) + 1) if len(chosen) % n == 0])
    places = [(worker, group) for worker in range(len(hosts.addresses)) for group in _groups(chosen, size)]
    peers = "none" if split.independent or len(places) == 1 else "given"
    return [
        Task(worker, number, {"CUDA_VISIBLE_DEVICES": _listed(group)}, (), peers)
        for number, (worker, group) in enumerate(places)
    ]


def _possible_sizes(shape: Shape, chosen: int, independent: bool) -> list[int]:
    sizes = [size for size in (1, 2, 4, 8) if chosen % size == 0]
    if independent:
        return sizes
    if shape.workers > 1:  # across a pod, only one chip to a process has a reference implementation
        return [1, chosen]
    return [size for size in sizes if (chosen, size) != (8, 2)]


def _check_neighbours(group: list[int], per_worker: int) -> None:
    size = len(group)
    if size not in (1, 2, 4, 8) or group[0] % size or group != list(range(group[0], group[0] + size)):
        blocks = [_listed(block) for n in (2, 4, 8) if n <= per_worker for block in _groups(list(range(per_worker)), n)]
        raise PodplayError(
            f"The chips {_listed(group)} cannot work together. These can: any one, or {' or '.join(blocks)}."
        )


def _chips(hosts: Hosts, shape: Shape, split: Split) -> list[Task]:
    if hosts.slices > 1 and not split.independent:
        raise PodplayError("A pod of several slices runs one process on each worker, or --independent ones.")
    if len(hosts.addresses) != shape.workers * hosts.slices:
        raise PodplayError(
            f"A {shape.name} has {text.counted(shape.workers, 'worker')}, but this pod has {len(hosts.addresses)}."
        )
    per_worker = shape.chips_per_worker
    chosen = split.chips if split.chips is not None else list(range(per_worker))
    if max(chosen) >= per_worker:
        raise PodplayError(f"There is no chip {max(chosen)}: a {shape.name} has {_listed(list(range(per_worker)))}.")
    size = split.chips_per_process or len(chosen)
    if not split.independent or split.chips_per_process is None:
        _check_neighbours(chosen, per_worker)
    possible = _possible_sizes(shape, len(chosen), split.independent)
    if size not in possible:
        raise _refuse(size, f"{len(chosen)} chips of a {shape.name}", possible)
    if size == per_worker and not split.independent:
        return _whole_hosts(hosts)
    groups = _groups(chosen, size)
    for group in groups:
        _check_neighbours(group, per_worker)

    whole = hosts.worker_bounds or shape.worker_bounds
    block = whole if size == per_worker else _BLOCKS[size]
    alone = split.independent or (len(groups) == 1 and shape.workers == 1)
    # A port is counted from the run's own chips, so that runs side by side never share one.
    ports = [FIRST_PORT + chip for chip in chosen[: len(groups)]]
    places = [(worker, *each) for worker in range(len(hosts.addresses)) for each in zip(groups, ports, strict=True)]
    grid = shape.chip_grid if shape.workers > 1 else whole if len(chosen) == per_worker else _BLOCKS.get(len(chosen))
    names = hosts.addresses if len(hosts.addresses) > 1 else ["localhost"]
    addresses = ",".join(f"{names[worker]}:{port}" for worker, _, port in places)
    tasks = []
    for number, (worker, group, port) in enumerate(places):
        env = _platform_env(hosts, size)
        devices = (
            group if shape.generation.prefix != "tpu7x" else [2 * chip + half for chip in group for half in (0, 1)]
        )
        env.update(TPU_VISIBLE_CHIPS=_listed(group), TPU_VISIBLE_DEVICES=_listed(devices), TPU_PROCESS_PORT=str(port))
        env.update(TPU_CHIPS_PER_PROCESS_BOUNDS=_listed(block), ALLOW_MULTIPLE_LIBTPU_LOAD="1")
        if alone:
            env.update(_alone_env(shape, block, port, on_pod=len(hosts.addresses) > 1))
        else:
            assert grid
            bounds = [side // own for side, own in zip(grid, block, strict=True)]
            assert math.prod(bounds) == len(places)
            env.update(
                TPU_PROCESS_BOUNDS=_listed(bounds), TPU_PROCESS_ADDRESSES=addresses, CLOUD_TPU_TASK_ID=str(number)
            )
        tasks.append(
            Task(worker, number, env, (port,) if hosts.platform == "tpu" else (), "none" if alone else "given")
        )
    return tasks


def _alone_env(shape: Shape, block: Bounds, port: int, on_pod: bool) -> dict[str, str]:
    env = {
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "TPU_HOST_BOUNDS": "1,1,1",
        "TPU_CHIPS_PER_HOST_BOUNDS": _listed(block),
        "TPU_PROCESS_ADDRESSES": f"localhost:{port}",
        "CLOUD_TPU_TASK_ID": "0",
    }
    if on_pod:  # or libtpu would wait for the pod's other workers
        env.update(TPU_SKIP_MDS_QUERY="1", TPU_WORKER_HOSTNAMES="localhost", TPU_WORKER_ID="0")
        # libtpu can no longer ask for the type, and is given that of one such worker, to go with the bounds.
        generation = shape.generation
        env["TPU_ACCELERATOR_TYPE"] = f"{generation.prefix}-{shape.chips_per_worker * generation.counts_per_chip}"
    return env


def _for_torch_xla(job: Job, placed: list[Task]) -> list[Task]:
    """Adapts the tasks to torch_xla: one process on each host, from which torch_xla starts its own."""
    if Split(**job["split"]) != Split():
        raise PodplayError(
            "PyTorch/XLA splits a host's chips itself. Drop --chips-per-process, --chips and --independent."
        )
    if harmful := sorted(set(job["env"]) & set(_BREAKS_TORCH_XLA)):
        raise PodplayError(
            f"{harmful[0]} would be shared by all of torch_xla's processes and break them. Do not set it."
        )
    env = {"PJRT_DEVICE": {"tpu": "TPU", "gpu": "CUDA", "cpu": "CPU"}[job["platform"]]}
    if job["platform"] == "cpu":
        env.update(TPU_SKIP_MDS_QUERY="1", CPU_NUM_DEVICES=placed[0].env.get("JAX_NUM_CPU_DEVICES", "1"))
    return [task._replace(env=env, peers="found") for task in placed]


def uses_torch(job: Job) -> bool:
    """Returns whether the job is plain PyTorch. The all-reduce of `doctor` is JAX's in any project."""
    return job["framework"] == "torch" and (job["entry"]["kind"] != "builtin" or job["entry"]["name"] == "session")


def _check_torch(job: Job, hosts: Hosts) -> None:
    if fixed := sorted({*job["env"], *job["secrets"]} & set(torch_variables.PER_RANK)):
        raise PodplayError(f"podplay sets {fixed[0]} for each of PyTorch's ranks. Do not set it.")
    if job["limits"].get("hang_timeout"):
        raise PodplayError("--hang-timeout follows JAX's programs. For PyTorch, use --stall-timeout.")
    if hosts.platform == "gpu" and not hosts.gpus:
        raise PodplayError("PyTorch gets a rank for each GPU, and the workers have none. Check podplay_gpus.")
    if hosts.platform != "tpu":
        return
    if hosts.shape is None:
        raise PodplayError("To place PyTorch's ranks, podplay has to know the pod's type. Give --accelerator-type.")
    if hosts.shape.generation.prefix in ("v2", "v3"):
        raise PodplayError(f"TorchTPU needs a v4 or newer. On a {hosts.shape.name}, use PyTorch/XLA.")
    if hosts.slices > 1 and not job["split"]["independent"]:
        raise PodplayError("podplay joins PyTorch's ranks within one slice. Use a pod of one slice.")
    if len(hosts.addresses) != hosts.shape.workers * hosts.slices:
        raise PodplayError(
            f"A {hosts.shape.name} has {text.counted(hosts.shape.workers, 'worker')}, but this pod has "
            f"{len(hosts.addresses)}."
        )


def _for_torch(job: Job, hosts: Hosts) -> list[Task]:
    """Places a rank on each device, or a launcher of ranks on each node. A node is a worker, or an independent part of one."""
    _check_torch(job, hosts)
    split, shape = Split(**job["split"]), None if hosts.platform == "gpu" else hosts.shape
    nodes = place(hosts, split if split.independent else Split(chips=split.chips))
    per_worker = shape.chips_per_worker if shape else (hosts.platform == "gpu" and hosts.gpus) or 1
    chips = (split.independent and split.chips_per_process) or len(split.chips or range(per_worker))
    devices = chips * (shape.generation.devices_per_chip if shape else 1)
    if split.chips_per_process not in (None, 1, chips):
        raise PodplayError(
            f"With PyTorch, --chips-per-process can be 1, or {chips} for a program that starts its own ranks."
        )
    is_launcher = job["entry"].get("torchrun") or (chips > 1 and split.chips_per_process == chips)
    if split.independent and devices > 1 and not is_launcher:
        raise PodplayError(
            f"An independent task would have {devices} devices, and a rank has one. "
            "Give --chips-per-process 1, or start torchrun with --command."
        )
    shared: dict[str, str] = {}
    ports: list[int] = []
    if hosts.platform == "tpu" and shape:
        if not split.independent and chips == per_worker:
            ports = [FIRST_PORT + number for number in range(devices)]
            shared = torch_variables.of_slice(shape, hosts.addresses, ports)
        elif devices > 1:
            raise PodplayError(
                "TorchTPU's ranks take a whole slice, or one device alone. Drop --chips and --independent, "
                "or give a task only one device."
            )

    tasks: list[Task] = []
    for number, node in enumerate(nodes):
        index, count, master = (0, 1, None) if split.independent else (number, len(nodes), hosts.addresses[0])
        env = {name: value for name, value in node.env.items() if not name.startswith("JAX_")}
        env.update({**shared, **torch_variables.of_node(index, count, master)})
        node = node._replace(ports=tuple(ports) or node.ports, peers="given" if master else "none")
        if is_launcher:
            tasks.append(node._replace(env={**env, "PET_NPROC_PER_NODE": str(devices)}, torch="launcher"))
            continue
        for local in range(devices):
            own = torch_variables.of_rank(index, count, local, devices, job["restarts"])
            tasks.append(node._replace(task=len(tasks), env={**env, **own}, torch="rank"))
    return tasks


def for_workers(job: Job, hosts: Hosts) -> list[requests.Task]:
    if job["profile"] and job["framework"] != "jax":
        raise PodplayError(
            "--profile is for JAX. Have the script trace into $PODPLAY_OUTPUT, where `profile` finds it."
        )
    placed = _for_torch(job, hosts) if uses_torch(job) else place(hosts, Split(**job["split"]))
    torch_xla = job["framework"] == "torch-xla"
    if torch_xla:
        placed = _for_torch_xla(job, placed)
    per_worker = Counter(task.worker for task in placed)
    # GPU tasks share the tuning of a program, so one that compiles would wait for ever for one that had it cached.
    cache = 0 if job["platform"] == "gpu" and len(placed) > 1 else job["compile_cache"]
    # Some images leave it unset, and libtpu may then serve no metrics.
    ports = ",".join(map(str, METRICS_PORTS[: job["chips_per_worker"] or 4]))
    metrics = {METRICS_VARIABLE: ports} if job["platform"] == "tpu" else {}
    described: list[requests.Task] = []
    for task in placed:
        ours = {
            "PODPLAY_RUN": job["run"],
            "PODPLAY_ATTEMPT": job["attempt"],
            "PODPLAY_WORKER": task.worker,
            "PODPLAY_WORKER_COUNT": job["worker_count"],
            "PODPLAY_TASK": task.task,
            "PODPLAY_TASK_COUNT": len(placed),
            "PODPLAY_COMMIT": job["code"]["commit"],
        }
        env = {**metrics, **task.env, **job["env"], **{name: str(value) for name, value in ours.items()}}
        several = per_worker[task.worker] > 1
        wants_cpu = job["env"].get("JAX_PLATFORMS", "").startswith("cpu")
        described.append(
            {
                "worker": task.worker,
                "task": task.task,
                "env": env,
                "unset": list(_BREAKS_TORCH_XLA) if torch_xla else [],
                "ports": list(task.ports),
                "peers": task.peers,
                "log": f"worker-{task.worker}{f'.{task.task}' if several else ''}.log",
                "boot": {
                    "needs_chips": job["platform"] != "cpu" and not (wants_cpu or torch_xla),
                    "profile": job["profile"],
                    "compile_cache": cache,
                },
            }
        )
        if task.torch:
            described[-1]["boot"].update({"torch": task.torch, "compile_cache": 0})
    return described


def assign_peers(tasks: list[requests.Task], platform: str, addresses: dict[int, str], coordinator: int) -> None:
    """Tells the bootstraps where JAX's coordinator is. Process 0 is the first task of the worker `coordinator`.

    The daemon fills in the coordinator's address, as its port is known only at the start.
    """
    first = next(task["task"] for task in tasks if task["worker"] == coordinator)
    for task in tasks:
        host = addresses[task["worker"]]
        if task["peers"] == "given":
            task["boot"]["join"] = {
                "address": None,
                "bind": None,
                "count": len(tasks),
                "id": (task["task"] - first) % len(tasks),
                "host": host,
                "implicit": platform != "tpu",  # libtpu joins its processes by itself
            }
        elif task["peers"] == "none":
            alone: requests.Join = {
                "address": None,
                "bind": None,
                "count": 1,
                "id": 0,
                "host": "127.0.0.1",
                "implicit": False,
            }
            task["boot"]["join"] = alone
