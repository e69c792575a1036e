"""A pod's metadata: the user's keys beside podplay's own, and the startup script.

For autostop and unattended runs, gcp/bootstrap.py takes the place of the user's script.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ....module_utils.diagnosis import text
from ....module_utils.protocol import autostop
from ....module_utils.protocol.desired_state import CHECKSUMS_KEY, STATE_STORE_KEY
from ...model.cloud import OUR_SCRIPT, PodRequest
from ...model.errors import PodplayError

if TYPE_CHECKING:
    from ....module_utils.reconciler.checksums import Checksums

_SCRIPT = "startup-script"
MARK = "# podplay runs the other startup scripts, autostop and unattended runs from here"
# As the bootstrap reads them. It imports urllib, which most commands can do without.
_AUTOSTOP, _USERS = "podplay-idle", "podplay-user-script"
_NESTED = ("podplay-idle-then", "podplay-startup-script")  # where the scripts of earlier releases keep the user's
_URL, _OS_LOGIN = f"{_SCRIPT}-url", "enable-oslogin"
SET_BY_GOOGLE = ("accelerator-type", "agent-worker-number", "worker-network-endpoints", "tpu-env", "created-by")
_MOST_BYTES = 256 << 10


def _reserved(key: str) -> str | None:
    """Returns why a key is not the user's to set, if it is not."""
    if key.startswith("podplay-"):
        return "Keys that begin with podplay- are podplay's own"
    return {
        _SCRIPT: "Use --startup-script, or the module's `startup_script`",
        _OS_LOGIN: "Use --os-login, or the module's `os_login`",
        "ssh-keys": "podplay adds your key there, and the module podplay.tpu.access adds and removes those of others",
        **dict.fromkeys(SET_BY_GOOGLE, "Google sets it"),
    }.get(key)


def check(metadata: dict[str, str]) -> None:
    for key, value in metadata.items():
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,127}", key):
            raise PodplayError(f"'{key[:130]}' cannot be a key of metadata: use up to 127 letters, digits, - and _.")
        if why := _reserved(key):
            raise PodplayError(f"The metadata cannot have the key {key}. {why}.")
        if len(value.encode()) > _MOST_BYTES:
            raise PodplayError(f"The metadata {key} is longer than Google's limit of 256 KiB. Put it in a bucket.")


def program(function: str, *args: object) -> str:
    """Returns the bootstrap's source, followed by a call of one of its functions."""
    source = (Path(autostop.__file__).parents[1] / "gcp/bootstrap.py").read_text()
    return f"{source}\n\n{function}({', '.join(map(repr, args))})\n"


def script(python: Sequence[str], *resume: object) -> str:
    return f"#!/bin/sh\n{MARK}\nexec {shlex.join([*python, '-I', '-c', program('boot', *resume)])}\n"


def _users_key(metadata: dict[str, str]) -> str:
    """Returns the key from which the user's script is run."""
    chain = [_SCRIPT] if MARK in metadata.get(_SCRIPT, "") else [_SCRIPT, _NESTED[0 if _AUTOSTOP in metadata else 1]]
    return next((key for key in chain if not OUR_SCRIPT.match(metadata.get(key, ""))), _USERS)


def users_script(metadata: dict[str, str]) -> str | None:
    return metadata.get(_users_key(metadata)) or None


def _wrapped(metadata: dict[str, str], ours: str) -> dict[str, str]:
    """Returns the metadata with our startup script, which runs the user's.

    That includes `startup-script-url`, which the guest agent would run only after the runs have resumed.
    """
    moved = {_USERS: users_script(metadata), f"{_USERS}-url": metadata.get(_URL)}
    rest = {key: value for key, value in metadata.items() if key not in (*_NESTED, _URL)}
    return rest | {_SCRIPT: ours} | {key: value for key, value in moved.items() if value}


def written(metadata: dict[str, str], request: PodRequest, api: str) -> dict[str, str]:
    """Returns the metadata with what the request asks for, and all else as it was."""
    metadata = metadata | (request.get("metadata") or {})
    if _URL in metadata and MARK in metadata.get(_SCRIPT, ""):
        metadata = _wrapped(metadata, metadata[_SCRIPT])
    if (os_login := request.get("os_login")) is not None:
        metadata[_OS_LOGIN] = str(os_login).upper()
    if order := request.get("down_when_idle"):
        if MARK not in metadata.get(_SCRIPT, ""):
            metadata = _wrapped(metadata, script(["python3"]))
        metadata = metadata | {_AUTOSTOP: json.dumps({**order, "api": api})}
    if (asked := request["startup_script"]) is None:
        return metadata
    key = _users_key(metadata)
    return {name: value for name, value in metadata.items() if name != key} | ({key: asked} if asked else {})


class Resuming(NamedTuple):
    """The startup script that resumes unattended runs, with what it checks them against."""

    script: str  # it has MARK
    store: str
    pinned: Checksums  # of the new launch. If it has no checksum for the hosts, the old one stays
    kept: Container[str]  # the earlier launches that are still in the desired state, whose checksums stay

    def within(self, metadata: dict[str, str]) -> dict[str, str]:
        from ....module_utils.reconciler import checksums

        before = checksums.parse(metadata.get(CHECKSUMS_KEY))
        orders = {name: pin for name, pin in before["orders"].items() if name in self.kept} | self.pinned["orders"]
        pinned = json.dumps(
            checksums.Checksums(hosts=self.pinned["hosts"] or before["hosts"], orders=orders), sort_keys=True
        )
        return _wrapped(metadata, self.script) | {STATE_STORE_KEY: self.store, CHECKSUMS_KEY: pinned}


def _describe_idle(order: autostop.IdleMetadata | None) -> str:
    return f"{text.age(order['idle'])} ({order['idle']:g} s) with {order['store']}" if order else "none"


def as_options(metadata: dict[str, str]) -> dict[str, Any]:
    """Returns the options of the module `pod` that give this metadata."""
    users = {key: value for key, value in metadata.items() if not _reserved(key)}
    if url := metadata.get(f"{_USERS}-url"):
        users[_URL] = url
    try:
        order = json.loads(metadata.get(_AUTOSTOP, ""))
        idle, store = order["idle"], order["store"]
    except (ValueError, LookupError, TypeError):
        idle = store = None
    return {
        "metadata": users,
        "os_login": metadata[_OS_LOGIN].lower() == "true" if _OS_LOGIN in metadata else None,
        "startup_script": users_script(metadata),
        "down_when_idle": idle,
        "store": store,
    }


def differences(request: PodRequest, metadata: dict[str, str]) -> dict[str, tuple[object, object]]:
    found: dict[str, tuple[object, object]] = {}
    own = as_options(metadata)
    for key, value in (request.get("metadata") or {}).items():
        if own["metadata"].get(key) != value:
            found[f"metadata.{key}"] = ("one value", "another") if key in own["metadata"] else ("none", "a value")
    if request.get("os_login") not in (None, own["os_login"]):
        found["os_login"] = (
            "the project's setting" if own["os_login"] is None else own["os_login"],
            request["os_login"],
        )
    if request["startup_script"] is not None and (request["startup_script"] or None) != users_script(metadata):
        found["startup_script"] = ("one script", "another")  # either may hold secrets
    try:
        has = _describe_idle(json.loads(metadata.get(_AUTOSTOP, "null")))
    except (ValueError, LookupError, TypeError):
        has = "one that cannot be read"
    if (order := request.get("down_when_idle")) and has != _describe_idle(order):
        found["down_when_idle"] = (has, f"{_describe_idle(order)}. `podplay down --idle` works on any pod")
    return found
