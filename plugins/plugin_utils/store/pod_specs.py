"""Saves what a pod is made from: in PODPLAY_HOME, and without the metadata that may be secret in a shared store."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from ...module_utils.protocol.shapes import fits
from ...module_utils.protocol.states import FORMAT
from ...module_utils.protocol.wire import Json
from ...module_utils.store import layout
from ...module_utils.store.interface import ObjectStore, StoreError, read_json, read_versioned, write_json
from ...module_utils.system import files
from .. import home
from ..model.cloud import OUR_SCRIPT, PodPlace, api_of
from ..output import report

_PUBLIC = re.compile(r"enable-[a-z0-9-]+|block-project-ssh-keys|ssh-keys|podplay-idle|podplay-watch|podplay-pins")
_SCRIPTS = ("startup-script", "podplay-idle-then", "podplay-startup-script")
_OF_A_NODE = {"node": {"metadata": (None, dict)}, "tier": str, "slices": int, "queued": bool}
_METADATA = (None, {"items": (None, [{"key": str, "value": (None, str)}])})
_OF_A_VM = {
    "properties": {"machineType": str, "disks": [dict], "networkInterfaces": [dict], "metadata": _METADATA},
    "topology": (None, str),
    "size": int,
    "expires": (None, str),
}


def _name(pod: PodPlace) -> str:
    return layout.pod_spec(pod["project"], pod["zone"], pod["name"], api_of(pod))


def _file(pod: PodPlace) -> Path:
    os.chmod(home.folder("pods"), 0o700)  # a pod's metadata is part of its spec
    return home.path(_name(pod))


def save(pod: PodPlace, spec: Json) -> None:
    files.write_json(str(_file(pod)), {"format": FORMAT, "api": api_of(pod), **spec})


def _in_camel_case(value: Any, field: str = "") -> Any:
    """Respells the fields of a node that an earlier release saved. The keys of the two maps are the user's, and stay."""
    if isinstance(value, list):
        return [_in_camel_case(item) for item in value]
    if not isinstance(value, dict) or field in ("labels", "metadata"):
        return value
    return {re.sub("_(.?)", lambda m: m[1].upper(), key): _in_camel_case(item, key) for key, item in value.items()}


def load(pod: PodPlace) -> Json | None:
    spec = files.read_json(str(_file(pod)))
    return {**spec, "node": _in_camel_case(spec["node"])} if spec and "node" in spec else spec


def forget(pod: PodPlace) -> None:
    """Deletes the saved spec of a pod that was deleted on purpose, so that `recover` leaves the pod deleted."""
    _file(pod).unlink(missing_ok=True)


def metadata_of(spec: Json) -> dict[str, str]:
    if "node" in spec:
        return dict(spec["node"].get("metadata", {}))
    return {item["key"]: item.get("value", "") for item in spec["properties"].get("metadata", {}).get("items", [])}


def with_metadata(spec: Json, metadata: dict[str, str]) -> Json:
    if "node" in spec:
        return {**spec, "node": {**spec["node"], "metadata": metadata}}
    items = [{"key": key, "value": value} for key, value in metadata.items()]
    return {**spec, "properties": {**spec["properties"], "metadata": {"items": items}}}


def is_public(key: str, value: str) -> bool:
    return not value or bool(OUR_SCRIPT.match(value) if key in _SCRIPTS else _PUBLIC.fullmatch(key))


def masked(spec: Json) -> tuple[Json, dict[str, str]]:
    """Returns the spec with markers in place of the metadata that may be secret, and the values by their markers."""
    metadata = metadata_of(spec)
    markers = {key: f"<the hidden metadata {key}>" for key, value in metadata.items() if not is_public(key, value)}
    return with_metadata(spec, metadata | markers), {marker: metadata[key] for key, marker in markers.items()}


def put(objects: ObjectStore, pod: PodPlace) -> None:
    """Copies a pod's spec to a store without the metadata that may be secret, whose keys `withheld` lists."""
    if spec := load(pod):
        given = metadata_of(spec)
        kept = {key: value for key, value in given.items() if is_public(key, value)}
        public = {**with_metadata(spec, kept), "withheld": sorted({*spec.get("withheld", []), *given} - set(kept))}
        if read_json(objects, _name(pod)) != public:
            write_json(objects, _name(pod), public)


def adopt(objects: ObjectStore, pod: PodPlace) -> None:
    """Copies the store's spec of a pod to this machine, before a recovery.

    A spec that is already here is preferred, unless the pod has been deleted since it was written.
    """
    path = _file(pod)
    spec = read_versioned(objects, _name(pod))[0] or {}
    shape = _OF_A_VM if api_of(pod) == "compute" else _OF_A_NODE
    if spec and not fits(
        spec, {"deleted": (int, float)} if "deleted" in spec else {**shape, "withheld": (None, [str])}
    ):
        raise StoreError(f"{objects.address}/{_name(pod)} is damaged, so it is not used.")
    if "deleted" in spec:
        if path.exists() and path.stat().st_mtime < spec["deleted"]:
            path.unlink()
    elif spec and not path.exists():
        files.write_json(str(path), spec)
        if withheld := spec.get("withheld"):
            report.warn(
                f"The store does not have the metadata {', '.join(withheld)} of {pod['name']}, which may be secret. "
                "A recreated pod will lack that metadata, unless it can still be read from the dead pod. "
                "To give the new pod a startup script, run `podplay up` before the recovery."
            )
