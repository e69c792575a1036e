"""Makes sure that SSH to a cloud pod works. Once it has, this asks nothing of the API."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ....module_utils.protocol.wire import Json
from ...model import text
from ...model.errors import Exit, PodplayError
from ...output import report
from . import access, pods

if TYPE_CHECKING:
    from ...context import Context
    from .api import Api

_ASKING = 5.0  # between questions to the cloud, while a worker does not answer


def api_for(cloud: Json) -> Api:
    from .api import Api

    return Api(cloud["pod"]["project"], cloud["options"])


def introduce(cloud: Json, may_change: bool) -> bool:
    """Learns an incarnation's host keys, who logs in, and what it is made from. False if all that was known."""
    pod = cloud["pod"]
    learned = access.known(pod) or {}
    if cloud["from_metadata"] or ("os_login" in learned and not learned["unpinned"]):
        return False
    from . import blueprint, listing, login

    api = api_for(cloud)
    if access.pin(api, pod, cloud["iap"])["unpinned"] and "os_login" not in learned:
        report.warn(f"Not all of {pod['name']}'s host keys are published, so those are trusted on first use.")
    if "os_login" in learned:
        return True
    found = listing.find(api, pod["zone"], pod["name"])
    if not found or not found.nodes:
        raise PodplayError(f"The pod {pod['name']} has just been deleted.", Exit.UNREACHABLE)
    blueprint.save(found)
    os_login = login.uses_os_login(api, found.nodes[0])
    asked = os_login and cloud["our_key"] and cloud["our_user"]
    user = login.os_login_user(api, may_change) if asked else None
    if user or not os_login:
        access.remember(pod, os_login=os_login, user=user)
    return True


def connect(context: Context, cloud: Json, patient: bool) -> None:
    """Adds the user's key if it is refused, and waits until every worker takes it. A new pod needs patience as it boots."""
    fleet = context.fleet
    deadline = time.monotonic() + context.settings.ssh_timeout
    authorized, asked = False, time.monotonic()
    while failed := fleet.call("agent.hello", {}).unreachable:
        refused = [number for number, reason in failed.items() if "Permission denied" in reason]
        if any("Host key verification failed" in reason for reason in failed.values()) or time.monotonic() > deadline:
            return
        if refused and not authorized and cloud["our_key"] and not cloud["from_metadata"] and not context.pretend:
            _authorize(cloud, context.pod.workers[0].user)
            del context.state["pod"]  # OS Login may have named another user
            fleet.workers = context.pod.workers
            authorized = True
            report.say(f"Waiting for {text.workers(refused)} to take the key.")
        elif patient or (refused and authorized):
            report.progress("ssh", len(fleet.workers) - len(failed), len(fleet.workers))
            time.sleep(1)
            if time.monotonic() > asked + _ASKING:
                _require_up(cloud)
                asked = time.monotonic()
        else:
            return
        fleet.down.clear()


def _require_up(cloud: Json) -> None:
    from . import listing

    pod = cloud["pod"]
    try:
        found = listing.again(api_for(cloud), pod)
    except PodplayError:
        return
    if not found or found.pod["state"] in pods.DEAD or not pods.is_same(pod, found.pod):
        raise PodplayError(
            f"The pod {pod['name']} went away before its workers answered. `podplay up` makes it again.",
            Exit.UNREACHABLE,
        )


def _authorize(cloud: Json, user: str | None) -> None:
    from . import login

    access.require_usable_key()
    api = api_for(cloud)
    if login.uses_os_login(api, api.node(cloud["pod"]["zone"], cloud["pod"]["nodes"][0]["name"]) or {}):
        access.remember(cloud["pod"], os_login=True, user=login.os_login_user(api, may_change=True))
    else:
        login.add_to_metadata(api, cloud["pod"], user or access.default_user())
