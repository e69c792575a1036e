"""What it takes to log in to a pod's workers: their host keys, a user, and that user's key on them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ...module_utils.protocol.wire import Json
from ..model.cloud import CloudLink, Learned, PodInfo
from ..model.errors import Exit, PodplayError
from ..output import report
from ..store import pod_specs
from . import lifecycle
from .google import access, failures, login
from .interface import Forbidden, Found

if TYPE_CHECKING:
    from .lifecycle import Api


def find(api: Api, pod: PodInfo) -> Found:
    if not (found := api.members_of(pod)) or not found.members:
        raise PodplayError(f"The pod {pod['name']} has just been deleted or recreated.", Exit.UNREACHABLE)
    return found


def _by_worker(pod: PodInfo, found: Found, read: Callable[[Json], list[dict[str, str]]]) -> list[dict[str, str]]:
    """Reads the guest attributes of all members at once, and returns a map for each worker."""
    size = sum(len(node["workers"]) for node in pod["nodes"]) // len(found.members)
    with ThreadPoolExecutor(8) as pool:
        return [each[n] if n < len(each) else {} for each in pool.map(read, found.members) for n in range(size)]


def guest_attribute(api: Api, pod: PodInfo, attribute: str) -> list[str | None]:
    namespace = attribute.partition("/")[0]
    published = _by_worker(pod, find(api, pod), lambda member: api.guest_attributes(member, namespace))
    return [each.get(attribute) for each in published]


def pin_host_keys(api: Api, pod: PodInfo, iap: bool, found: Found | None = None) -> Learned:
    def host_keys(member: Json) -> list[dict[str, str]]:
        try:
            return api.guest_attributes(member, "hostkeys")
        except PodplayError as error:
            if iap or isinstance(error, failures.TransientError):
                raise
            return []

    return access.pin_host_keys(pod, iap, _by_worker(pod, found or find(api, pod), host_keys))


def uses_os_login(api: Api, member: Json) -> bool | None:
    """Returns whether a member uses OS Login. None if a project that cannot be read decides that."""
    known = login.effective(member, "enableOslogin")
    return login.os_login_state(api, api.metadata_of(member)) if known is None else known


def project_keys(api: Api, member: Json) -> str:
    """Returns the project's `ssh-keys`, unless the member blocks them."""
    blocks = api.metadata_of(member).get("block-project-ssh-keys", "").lower() == "true"
    blocked = blocks or login.effective(member, "blockProjectSshKeys")
    return "" if blocked else login.project_metadata(api).get("ssh-keys", "")


def is_known(link: CloudLink) -> bool:
    learned = access.known(link["pod"]) or {}
    return link["from_metadata"] or (
        access.knows_login(learned, link) and learned.get("unpublished", not learned["unpinned"])
    )


def discover_login(api: Api, link: CloudLink, may_change: bool) -> None:
    """Learns and saves the host keys, the login user and the spec of this incarnation of the pod."""
    pod = link["pod"]
    found = find(api, pod)
    learned = pin_host_keys(api, pod, link["iap"], found)
    if all(login.effective(member, "enableGuestAttributes") is False for member in found.members):
        access.remember(pod, {"unpublished": True})
    if access.knows_login(learned, link):
        return
    if learned["unpinned"]:
        report.warn(f"Not all of {pod['name']}'s host keys are published, so those are trusted on first use.")
    with contextlib.suppress(Forbidden):  # whoever may not read it could not make it again either
        pod_specs.save(pod, api.spec_of(found))
    if (os_login := uses_os_login(api, found.members[0])) is None:
        report.warn(
            f"Whether {api.project} uses OS Login is not known, as {api.identity()} cannot read the project. "
            "That needs compute.projects.get, and the Compute Engine API. A key in the metadata is tried first."
        )
    asked = os_login and link.get("our_key") and link.get("our_user")
    user = login.os_login_user(api, may_change) if asked else None
    if user or not asked:
        access.remember(pod, {"os_login": bool(os_login), "user": user})


def add_ssh_key(api: Api, pod: PodInfo, given: str | None) -> None:
    """Adds the user's SSH key to the pod's own metadata, or to OS Login. gcloud would open the whole project to the key."""
    access.require_usable_key()
    member, learned = find(api, pod).members[0], access.known(pod) or {}
    # A name that came from OS Login is of no use in the metadata.
    user = given if given and given != learned.get("user") else access.default_user()
    os_login, own = uses_os_login(api, member), api.metadata_of(member)
    # If the project cannot be read, OS Login and a key in the metadata are tried in turn.
    in_vain = not learned.get("os_login") and access.has_key(own.get("ssh-keys", ""), user)
    if os_login or (os_login is None and in_vain):
        with contextlib.suppress(*([] if os_login else [PodplayError])):
            access.remember(pod, {"os_login": True, "user": login.os_login_user(api, may_change=True)})
        return
    if learned.get("os_login"):
        access.remember(pod, {"os_login": False, "user": None})
    if access.has_key(project_keys(api, member), user):
        return

    def with_key(metadata: dict[str, str]) -> dict[str, str]:
        keys = metadata.get("ssh-keys", "")
        return metadata if access.has_key(keys, user) else {**metadata, "ssh-keys": access.with_key(keys, user)}

    lifecycle.update_metadata(api, pod, with_key, "getting your SSH key")
