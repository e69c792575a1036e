"""Puts somebody's SSH key on a pod, or takes keys off it for good."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils.reconciler import revoked_keys, state_store
from ...module_utils.reconciler.revoked_keys import SSH_KEYS
from ...module_utils.store.interface import ObjectStore, read_json
from ..model.cloud import GOING, PodInfo, api_of, is_usable
from ..model.errors import Exit, PodplayError
from . import lifecycle, ssh_access
from .google import access

if TYPE_CHECKING:
    from .lifecycle import Api

_BY_IAM = "uses OS Login, so IAM decides who can log in, and keys in its metadata have no effect."


class Whose(NamedTuple):
    """A Unix user, a public key, or one key of one user."""

    user: str | None
    key: str | None

    def check(self) -> None:
        if self.user is not None and not re.fullmatch(r"\w[\w.-]*", self.user, re.ASCII):
            raise PodplayError(f"'{self.user}' is not the name of a Unix user. Give it as the pod's `ssh-keys` has it.")
        if self.key is not None and not re.fullmatch(r"(ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]+( [^\r\n]*)?", self.key):
            raise PodplayError(
                "`key` is not one public key. Give the line of a .pub file, as in `ssh-ed25519 AAAA...`."
            )

    def covers(self, identity: str) -> bool:
        user, _, key = identity.partition(":")
        return self.user in (None, user) and (self.key is None or self.key.split()[:2] == key.split())


def _record(
    stores: Sequence[ObjectStore], project: str, name: str, change: Callable[[set[str]], set[str]], check_mode: bool
) -> bool:
    """Changes the list of a pod's revoked keys in each store. Returns whether any of them was behind."""
    behind = [each for each in stores if change(keys := revoked_keys.read(each, project, name)) != keys]
    for objects in [] if check_mode else behind:
        revoked_keys.update(objects, project, name, change)
    return bool(behind)


def grant(api: Api, pod: PodInfo, whose: Whose, stores: Sequence[ObjectStore], check_mode: bool) -> bool:
    """Adds one user's key to the pod's metadata, and returns whether that changed anything."""
    identity, members = revoked_keys.identity(f"{whose.user}:{whose.key}"), ssh_access.find(api, pod).members
    line = f"{identity} {access.GRANTED}"
    if ssh_access.uses_os_login(api, members[0]):
        raise PodplayError(f"The pod {pod['name']} {_BY_IAM} Grant a role in place of a key.", Exit.NOT_STARTED)

    def with_key(metadata: dict[str, str]) -> dict[str, str]:
        if identity in revoked_keys.keys_in(metadata):
            return metadata
        return {**metadata, SSH_KEYS: "\n".join([*metadata.get(SSH_KEYS, "").splitlines(), line])}

    lacking = any(identity not in revoked_keys.keys_in(member) for member in members)
    if lacking and not check_mode:
        lifecycle.update_metadata(api, pod, with_key, "getting an SSH key")
    return _record(stores, pod["project"], pod["name"], lambda keys: keys - {identity}, check_mode) or lacking


def _saved_keys(api: Api, objects: ObjectStore, name: str) -> set[str]:
    """Returns the keys in a store's specs and desired states of the pod, in any zone."""
    form = rf"{re.escape(api.project)}\.[-a-z0-9]+\.{re.escape(name)}(\.compute)?\.json"
    specs = [read_json(objects, f"pods/{each}") for each in objects.list("pods/") if re.fullmatch(form, each)]
    states = state_store.states_of(objects, state_store.UrlAllowlist(api.project, name, api.endpoint))
    return revoked_keys.keys_in([*specs, *(state for _, state in states)])


def revoke(
    api: Api, name: str, pod: PodInfo | None, whose: Whose, stores: Sequence[ObjectStore], check_mode: bool
) -> bool:
    """Takes keys off a pod, which may be dead or absent just now. Returns whether that changed anything.

    They are listed in the stores first, so that a recovery which begins meanwhile leaves them out.
    """
    found = lifecycle.look(api, pod) if pod else None
    members = found.members if found else []
    known = revoked_keys.keys_in([members, api.spec_of(found) if found and not found.is_left_over else None])
    revoked = set(filter(whose.covers, known.union(*(_saved_keys(api, objects, name) for objects in stores))))
    changed = _record(stores, api.project, name, lambda keys: keys | revoked, check_mode)
    if not (pod and members) or pod["state"] in GOING or (api_of(pod) == "tpu" and not is_usable(pod)):
        return changed  # a dead node takes no update
    is_there = bool(revoked & revoked_keys.keys_in(members))
    if is_there and not check_mode:
        lifecycle.remove_keys(api, pod, revoked)
    if ssh_access.uses_os_login(api, members[0]):
        raise PodplayError(f"The pod {name} {_BY_IAM} Take the person's role away.", Exit.NOT_STARTED)
    if any(map(whose.covers, revoked_keys.keys_in({SSH_KEYS: ssh_access.project_keys(api, members[0])}))):
        raise PodplayError(
            f"The key was removed from the pod {name}, but the project's metadata still lets it in to every VM of "
            f"{api.project}. Remove it from `ssh-keys` there, with `gcloud compute project-info add-metadata`.",
            Exit.NOT_STARTED,
        )
    return changed or is_there
