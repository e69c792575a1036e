"""This machine's pod, where Compute Engine made it. The metadata there has other keys than on a node."""

from __future__ import annotations

from ....module_utils.system import metadata
from ...model.cloud import PodInfo, last


def corrected(own: PodInfo) -> PodInfo:
    """Corrects `own`, which was read as a Cloud TPU API node, if Compute Engine made this machine."""
    env = metadata.tpu_env()
    if "WORKER_ID" in env or "TPU_WORKER_ID" not in env:
        return own
    (node,) = own["nodes"]
    link = metadata.get("instance/attributes/created-by" if len(node["workers"]) > 1 else "instance/name")
    name = last(link or "own")
    kind = own["accelerator_type"] or env.get("TPU_ACCELERATOR_TYPE")
    return {**own, "name": name, "api": "compute", "accelerator_type": kind, "nodes": [{**node, "name": name}]}
