"""Decides which SSH keys a pod keeps when it is replaced. What it was made from may have keys that were revoked since."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...module_utils.protocol.wire import Json
from ...module_utils.reconciler import revoked_keys
from ...module_utils.reconciler.revoked_keys import SSH_KEYS
from ...module_utils.store.interface import ObjectStore, Outage, StoreError
from ..model.cloud import PodPlace
from ..model.errors import Exit, PodplayError
from ..store import pod_specs
from ..store.home_store import HomeStore
from .google import access
from .google.failures import TransientError

if TYPE_CHECKING:
    from .adapter import Adapter
    from .interface import Found


def for_replacement(
    api: Adapter[Any], pod: PodPlace, found: Found | None, spec: Json, shared: ObjectStore | None
) -> Json:
    """Returns the spec with the keys that the dead pod has, or else with its own, and with none that was revoked.

    If neither a worker nor a shared store can tell what another machine has revoked, the keys that podplay added for
    others are left out. Their controllers, or the playbook that granted them, add them again if they still may.
    """
    metadata = pod_specs.metadata_of(spec)
    if found and found.members:
        metadata[SSH_KEYS] = api.metadata_of(found.members[0]).get(SSH_KEYS, "")
    elif not shared:
        others = access.added_for_others(metadata.get(SSH_KEYS, ""))
        metadata = revoked_keys.filtered(metadata, lambda line: line not in others)
    try:
        for objects in filter(None, (HomeStore(), shared)):
            metadata = revoked_keys.without(metadata, revoked_keys.read(objects, pod["project"], pod["name"]))
    except StoreError as error:
        why = f"Which SSH keys were revoked is unknown, so the pod {pod['name']} was not replaced."
        if isinstance(error, Outage):
            raise TransientError(f"{error}\n{why}", Exit.UNREACHABLE) from None
        raise PodplayError(f"{error}\n{why}", Exit.NOT_STARTED) from None
    if not metadata.get(SSH_KEYS):
        metadata.pop(SSH_KEYS, None)
    return pod_specs.with_metadata(spec, metadata)
