"""A job's tasks as the workers get them: placement, variables, log names and what the bootstrap has to know."""

from __future__ import annotations

from collections import Counter

from ..module_utils.wire import Json
from . import placement
from .context import Context
from .errors import PodplayError


def _hosts(context: Context, split: placement.Split) -> placement.Hosts:
    pod, surveyed = context.pod, context.state.get("survey", {})
    addresses = [
        worker.address if pod.practice else surveyed.get(worker.number, {}).get("address", worker.address)
        for worker in pod.workers
    ]
    # A type that is newer than our table still runs, as long as its chips are not split.
    needs_shape = pod.platform == "cpu" or split != placement.Split()
    return placement.Hosts(pod.platform, addresses, pod.shape() if needs_shape else None, pod.slices)


def describe(context: Context, job: Json) -> list[Json]:
    split = placement.Split(**job["split"])
    placed = placement.place(_hosts(context, split), split)
    if context.settings.coordinator >= context.pod.size:
        raise PodplayError(f"podplay_coordinator names a worker that the pod lacks: it has {context.pod.size}.")
    per_worker = Counter(task.worker for task in placed)
    described = []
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
                "unset": [],
                "ports": task.ports,
                "peers": task.peers,
                "log": f"worker-{task.worker}{f'.{task.task}' if several else ''}.log",
                "boot": {"needs_chips": job["platform"] != "cpu" and not wants_cpu},
            }
        )
    return described


def _endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def introduce(tasks: list[Json], platform: str, addresses: dict[int, str], coordinator: int, gate: Json) -> None:
    """Tells the bootstraps where JAX's coordinator is. Process 0 is the first task of the worker `coordinator`."""
    first = next(task["task"] for task in tasks if task["worker"] == coordinator)
    for task in tasks:
        host = addresses[task["worker"]]
        if task["peers"] == "given":
            task["boot"]["join"] = {
                "address": _endpoint(addresses[coordinator], gate["coordinator"]),
                "bind": _endpoint(gate["bind"], gate["coordinator"]),
                "count": len(tasks),
                "id": (task["task"] - first) % len(tasks),
                "host": host,
                "implicit": platform != "tpu",  # libtpu joins its processes by itself
            }
        elif task["peers"] == "none":
            alone = {"address": None, "bind": None, "count": 1, "id": 0, "host": "127.0.0.1", "implicit": False}
            task["boot"]["join"] = alone
