"""The variables that PyTorch's processes expect: torchrun's, and on a TPU those of TorchTPU. Pure."""

from __future__ import annotations

from .accelerators import Shape

PER_RANK = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK", "NODE_RANK")
_LATER = "<set at the start>"  # by the daemon, for each attempt


def of_node(node: int, nodes: int, master: str | None) -> dict[str, str]:
    """Returns what all ranks of a node share. With no `master` the node is a job of its own, and any port will do."""
    return {
        "MASTER_ADDR": master or "127.0.0.1",
        "MASTER_PORT": _LATER if master else "0",
        "NNODES": str(nodes),
        "NODE_RANK": str(node),
    }


def of_rank(node: int, nodes: int, local_rank: int, per_node: int, restarts: int) -> dict[str, str]:
    """Returns what torchrun would give a rank. There is no agent, so rank 0 serves the store."""
    rank, world = node * per_node + local_rank, nodes * per_node
    variables = {
        "RANK": rank,
        "LOCAL_RANK": local_rank,
        "WORLD_SIZE": world,
        "LOCAL_WORLD_SIZE": per_node,
        "GROUP_RANK": node,
        "GROUP_WORLD_SIZE": nodes,
        "ROLE_NAME": "default",
        "ROLE_RANK": rank,
        "ROLE_WORLD_SIZE": world,
        "TORCHELASTIC_RUN_ID": _LATER,
        "TORCHELASTIC_RESTART_COUNT": _LATER,
        "TORCHELASTIC_MAX_RESTARTS": restarts,
        "TORCHELASTIC_USE_AGENT_STORE": False,
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": 1,
    }
    if per_node > 1:
        variables["OMP_NUM_THREADS"] = 1
    return {name: str(value) for name, value in variables.items()}


def of_slice(shape: Shape, addresses: list[str], ports: list[int]) -> dict[str, str]:
    """Returns what TorchTPU's ranks have to agree on. It hands the topology to libtpu as it is, so that has commas."""
    cores = shape.generation.devices_per_chip
    hosts = addresses if len(addresses) > 1 else ["localhost"]
    return {
        "TORCH_TPU_SLICEBUILDER_ADDRESSES": ",".join(f"{host}:{port}" for host in hosts for port in ports),
        "TORCH_TPU_TOPOLOGY": ",".join(map(str, [*shape.chip_grid, cores] if cores > 1 else shape.chip_grid)),
        "TORCH_TPU_XPROF_SESSION_ID": _LATER,
    }
