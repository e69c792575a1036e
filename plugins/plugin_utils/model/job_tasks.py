"""A job's tasks as the workers get them: placement, variables, log names and what the bootstrap has to know."""

from __future__ import annotations

from collections import Counter
from typing import cast

from ...module_utils.protocol import answers, calls, requests
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.wire import Json
from ..context import Context
from . import placement, text
from .errors import Exit, PodplayError

_BREAKS_TORCH_XLA = (
    "TPU_PROCESS_BOUNDS",
    "TPU_CHIPS_PER_PROCESS_BOUNDS",
    "TPU_PROCESS_ADDRESSES",
    "TPU_PROCESS_PORT",
    "TPU_VISIBLE_CHIPS",
    "CLOUD_TPU_TASK_ID",
    "MASTER_ADDR",
)


def _hosts(context: Context, split: placement.Split) -> placement.Hosts:
    pod, surveyed = context.pod, context.state.get("survey", {})
    addresses = [
        worker.address if pod.practice else surveyed.get(worker.number, {}).get("address", worker.address)
        for worker in pod.workers
    ]
    # A type that is newer than our table still runs, as long as its chips are not split.
    needs_shape = pod.platform == "cpu" or split != placement.Split()
    hosts = placement.Hosts(
        pod.platform, addresses, pod.shape() if needs_shape else None, pod.slices, context.settings.gpus
    )
    if split == placement.Split():
        return hosts
    if pod.platform == "gpu" and hosts.gpus is None:
        counts = {number: found["gpus"] for number, found in context.once("hardware", _hardware).items()}
        if len(set(counts.values())) > 1:
            said = text.fold({number: str(count) for number, count in counts.items()})
            raise PodplayError(
                f"The workers have different numbers of GPUs. Set podplay_gpus.\n{said}", Exit.NOT_STARTED
            )
        return hosts._replace(gpus=counts[0])
    # Published sources disagree on how the chips of an 8-chip v5e lie, so such a host is asked.
    asks = pod.platform == "tpu" and pod.cloud and hosts.shape and hosts.shape.chips_per_worker == 8
    if asks and (bounds := context.once("hardware", _hardware)[0]["bounds"]):
        x, y, z = map(int, bounds.split(","))
        return hosts._replace(worker_bounds=(x, y, z))
    return hosts


def _hardware(context: Context) -> dict[int, answers.Hardware]:
    return context.fleet.call(calls.HARDWARE, {"platform": context.pod.platform}).all()


def _for_torch_xla(job: Job, placed: list[placement.Task]) -> list[placement.Task]:
    """One process on each host, from which torch_xla starts its own."""
    if placement.Split(**job["split"]) != placement.Split():
        raise PodplayError(
            "PyTorch/XLA splits a host's chips itself. Drop --chips-per-process, --chips and --independent."
        )
    if job["profile"]:
        raise PodplayError(
            "--profile is for JAX. Have the script trace into $PODPLAY_OUTPUT, where `profile` finds it."
        )
    if harmful := sorted(set(job["env"]) & set(_BREAKS_TORCH_XLA)):
        raise PodplayError(
            f"{harmful[0]} would be shared by all of torch_xla's processes and break them. Do not set it."
        )
    env = {"PJRT_DEVICE": {"tpu": "TPU", "gpu": "CUDA", "cpu": "CPU"}[job["platform"]]}
    if job["platform"] == "cpu":
        env.update(TPU_SKIP_MDS_QUERY="1", CPU_NUM_DEVICES=placed[0].env.get("JAX_NUM_CPU_DEVICES", "1"))
    return [task._replace(env=env, peers="found") for task in placed]


def describe(context: Context, job: Json) -> list[requests.Task]:
    if context.settings.coordinator >= context.pod.size:
        raise PodplayError(f"podplay_coordinator names a worker that the pod lacks: it has {context.pod.size}.")
    return for_workers(cast(Job, job), _hosts(context, placement.Split(**job["split"])))


def for_workers(job: Job, hosts: placement.Hosts) -> list[requests.Task]:
    placed = placement.place(hosts, placement.Split(**job["split"]))
    torch_xla = job["framework"] == "torch-xla"
    if torch_xla:
        placed = _for_torch_xla(job, placed)
    per_worker = Counter(task.worker for task in placed)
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
        env = {**task.env, **job["env"], **{name: str(value) for name, value in ours.items()}}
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
                },
            }
        )
    return described


def _endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def introduce(
    tasks: list[requests.Task], platform: str, addresses: dict[int, str], coordinator: int, bind: str, port: int
) -> None:
    """Tells the bootstraps where JAX's coordinator is. Process 0 is the first task of the worker `coordinator`."""
    first = next(task["task"] for task in tasks if task["worker"] == coordinator)
    for task in tasks:
        host = addresses[task["worker"]]
        if task["peers"] == "given":
            task["boot"]["join"] = {
                "address": _endpoint(addresses[coordinator], port),
                "bind": _endpoint(bind, port),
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
