"""What the specs of both APIs share: the reading of a request, and its comparison with a pod."""

from __future__ import annotations

import re
from typing import Any

from .. import home
from ..model import accelerators
from ..model.cloud import OWNER_LABEL, PodRequest, api_of, label_value, last, unversioned_key
from ..model.errors import PodplayError
from .google import startup
from .interface import Differences, Found

_SCOPE = "https://www.googleapis.com/auth/"
EVERY_API = f"{_SCOPE}cloud-platform"
_SCOPE_ALIASES = {  # those of gcloud's that are not the end of the scope's URL
    "compute-ro": "compute.readonly",
    "compute-rw": "compute",
    "logging-write": "logging.write",
    "monitoring-write": "monitoring.write",
    "storage-full": "devstorage.full_control",
    "storage-ro": "devstorage.read_only",
    "storage-rw": "devstorage.read_write",
}
_KEY = r"projects/[^/\s]+/locations/[^/\s]+/keyRings/[^/\s]+/cryptoKeys/[^/\s]+"


def scopes(written: list[str] | None) -> list[str]:
    """Returns the URLs of access scopes, which may be given by their ends."""
    if written is None:
        return [EVERY_API]
    return sorted({each if "://" in each else _SCOPE + _SCOPE_ALIASES.get(each, each) for each in written})


def check(request: PodRequest) -> None:
    """Refuses options that neither API takes, or that do not go together."""
    startup.check(request.get("metadata") or {})
    for tag in request.get("network_tags") or []:
        if not re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", tag):
            raise PodplayError(
                f"'{tag}' cannot be a network tag: use up to 63 of a-z, digits and hyphens, a letter first."
            )
    if (key := request.get("encryption_key")) is not None and not re.fullmatch(_KEY, unversioned_key(key)):
        raise PodplayError(
            "An encryption key is named as projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY."
        )
    if request.get("scopes") == []:
        raise PodplayError("Name at least one scope. The Cloud TPU API would read an empty list as all scopes.")
    if request.get("down_when_idle") and EVERY_API not in scopes(request.get("scopes")):
        raise PodplayError(
            "A pod that deletes itself needs the scope cloud-platform. Add it, and limit its account's role."
        )


def shape(request: PodRequest) -> accelerators.Shape:
    if not request["accelerator_type"]:
        raise PodplayError("To create a pod, say which kind: --accelerator-type v6e-16, for instance.")
    return accelerators.parse(request["accelerator_type"], request["topology"])


def tier(request: PodRequest) -> str | None:
    """Returns the tier that the request names or implies, if any."""
    implied = "flex-start" if request.get("flex_start") else None, "reserved" if request.get("reservation") else None
    tiers = sorted({tier for tier in (request["tier"], *implied) if tier})
    if len(tiers) > 1:
        raise PodplayError(f"A pod is either {' or '.join(tiers)}.")
    return next(iter(tiers), None)


def labels(request: PodRequest) -> dict[str, str]:
    return {OWNER_LABEL: label_value(home.owner()), **(request["labels"] or {})}


def data_disk(written: str) -> tuple[str, str]:
    """Returns a data disk's name, and its mode in the words of both APIs."""
    name, _, mode = written.partition(":")
    if mode not in ("", "rw", "ro"):
        raise PodplayError(f"The data disk '{written}' is not NAME, NAME:rw or NAME:ro.")
    return name, "READ_ONLY" if mode == "ro" else "READ_WRITE"


def written_disk(source: str, mode: str | None) -> str:
    return source.rpartition("/v1/")[2] + (":ro" if mode == "READ_ONLY" else ":rw")


def _comparable(key: str, value: Any) -> object:
    if key == "data_disks":
        return sorted(f"{last(name)} {mode}" for name, mode in map(data_disk, value))
    if key == "network_tags":
        return sorted(set(value))
    if key == "scopes":
        return scopes(value or [])
    if value and key == "encryption_key":
        return unversioned_key(value)
    if key in ("network", "subnetwork"):
        return last(value or "default")
    if value and key in ("reservation", "runtime_version"):
        return last(value)
    return f"{round(value)}s" if value and key == "max_run_duration" else value


def differences(request: PodRequest, found: Found, own: dict[str, Any]) -> Differences:
    """Returns what the pod has and what was asked for, for each field in which they differ. `own` is its `as_request`."""
    pod, wants = found.pod, dict[str, Any](request, tier=tier(request), metadata=None)
    has = {key: pod[key] for key in ("accelerator_type", "topology", "slices", "tier")} | own
    has["labels"] = {key: pod["labels"].get(key) for key in request["labels"] or {}}
    if request["accelerator_type"]:
        wants["accelerator_type"] = shape(request).name
    if api_of(pod) == "compute" and not found.group and "/family/" in (request["runtime_version"] or ""):
        wants["runtime_version"] = None  # a disk knows its image, and not the family
    asked = {
        key: (_comparable(key, has[key]), _comparable(key, wants[key])) for key in has if wants.get(key) is not None
    }
    differing = {key: pair for key, pair in asked.items() if pair[0] != pair[1]}
    return differing | startup.differences(request, own["metadata"])
