"""The SSH keys that were taken off a pod, and that no saved description of the pod may bring back.

The list only takes keys away, so it needs no checksum, and a tick can apply it to requests that are pinned.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from ..protocol.shapes import fits
from ..protocol.states import FORMAT
from ..store.interface import ObjectStore, StoreError, compare_and_swap, read_versioned

SSH_KEYS = "ssh-keys"


def identity(line: str) -> str:
    """Returns USER:TYPE KEY of a line of `ssh-keys`, without its comment or expiry."""
    user, _, key = line.partition(":")
    return f"{user.strip()}:{' '.join(key.split()[:2])}"


def filtered(value: Any, keeps: Callable[[str], bool]) -> Any:
    """Returns a copy of a request or resource of either API, with only the lines of `ssh-keys` that pass."""
    if isinstance(value, list):
        return [filtered(each, keeps) for each in value]
    if not isinstance(value, dict):
        return value
    result = {key: filtered(each, keeps) for key, each in value.items()}
    field = "value" if value.get("key") == SSH_KEYS else SSH_KEYS
    if isinstance(value.get(field), str):
        result[field] = "\n".join(line for line in value[field].split("\n") if not line.strip() or keeps(line))
    return result


def without(value: Any, revoked: Collection[str]) -> Any:
    return filtered(value, lambda line: identity(line) not in revoked)


def keys_in(value: Any) -> set[str]:
    """Returns the identities of all the SSH keys in a request or resource."""
    found: set[str] = set()

    def note(line: str) -> bool:
        found.add(identity(line))
        return True

    filtered(value, note)
    return found


def _name(project: str, pod: str) -> str:
    """Returns the name of a pod's list. It has no zone, since a recovery may move the pod."""
    return f"revoked/{project}.{pod}.json"


def read(objects: ObjectStore, project: str, pod: str) -> set[str]:
    stored = read_versioned(objects, _name(project, pod))[0] or {"keys": []}
    if not fits(stored, {"keys": [str]}):
        raise StoreError(f"{objects.address}/{_name(project, pod)} is damaged. Delete it, and revoke its keys again.")
    return set(stored["keys"])


def update(objects: ObjectStore, project: str, pod: str, change: Callable[[set[str]], set[str]]) -> None:
    def changed(stored: dict[str, Any] | None) -> dict[str, Any]:
        return {"format": FORMAT, "keys": sorted(change(set(stored["keys"] if stored else [])))}

    compare_and_swap(objects, _name(project, pod), changed)
