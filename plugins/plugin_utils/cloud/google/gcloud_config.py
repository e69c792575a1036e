"""What this machine already knows of Google Cloud: gcloud's configuration and, on a TPU VM, its own pod."""

from __future__ import annotations

import configparser
import functools
import os
import re
from pathlib import Path

from ....module_utils.system import metadata
from ...model.cloud import Addresses, PodInfo, last
from ...model.target import CloudDefaults

# gcloud's properties for the fields of CloudDefaults.
DEFAULTS = (("core", "project"), ("compute", "zone"), ("api_endpoint_overrides", "tpu"))


def gcloud_folder() -> Path:
    return Path(os.environ.get("CLOUDSDK_CONFIG") or "~/.config/gcloud").expanduser()


def variable(section: str, name: str) -> str:
    """Returns the environment variable that sets one of gcloud's properties."""
    return f"CLOUDSDK_{section}_{name}".upper()


def gcloud(section: str, name: str) -> str | None:
    """Returns a gcloud property, found as gcloud finds it but without the second that gcloud takes to start."""
    if value := os.environ.get(variable(section, name)):
        return value
    pointer = gcloud_folder() / "active_config"
    active = os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or (pointer.read_text().strip() if pointer.exists() else "")
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(gcloud_folder() / "configurations" / f"config_{active or 'default'}", encoding="utf-8-sig")
    except configparser.Error:
        return None
    return parser.get(section, name, fallback=None) or None


def defaults() -> CloudDefaults:
    """Returns what gcloud's configuration and the environment choose. It asks no server."""
    project, zone, endpoint = (gcloud(*each) for each in DEFAULTS)
    return CloudDefaults(project or os.environ.get("GOOGLE_CLOUD_PROJECT"), zone, endpoint and endpoint.rstrip("/"))


def default_project() -> str | None:
    if chosen := defaults().project:
        return chosen
    return own["project"] if (own := own_pod()) else metadata.get("project/project-id")


@functools.cache
def own_pod() -> PodInfo | None:
    """Returns the slice that this machine is a worker of, as far as its metadata tells."""
    endpoints = metadata.get("instance/attributes/worker-network-endpoints")
    if not endpoints:
        return None
    env = metadata.tpu_env()
    name = env.get("NODE_ID") or metadata.get("instance/attributes/instance-id") or "own"
    first = re.sub(r"[^\w.-]", "_", endpoints.split(",")[0])
    workers: list[Addresses] = [
        {"internal": entry.strip().rpartition(":")[2], "external": None} for entry in endpoints.split(",")
    ]
    return {
        "name": name,
        # The VM itself lives in a project of Google's.
        "project": env.get("CONSUMER_PROJECT_ID") or metadata.get("project/project-id") or "",
        "zone": env.get("ZONE") or last(metadata.get("instance/zone") or ""),
        "state": "READY",
        "health": None,
        "accelerator_type": env.get("ACCELERATOR_TYPE") or metadata.get("instance/attributes/accelerator-type"),
        "topology": env.get("TOPOLOGY"),
        "slices": int(env.get("MEGASCALE_NUM_SLICES") or 1),
        "tier": "unknown",
        "labels": {},
        "owner": None,
        "created": None,
        "queued_resource": None,
        "nodes": [{"name": name, "id": f"own.{metadata.get('instance/id') or first}", "workers": workers}],
    }
