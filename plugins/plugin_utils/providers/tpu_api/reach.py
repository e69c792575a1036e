"""Makes sure that SSH to a cloud pod works. Once it has, this asks nothing of the API."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ....module_utils.protocol import calls
from ...model import text
from ...model.cloud import DEAD, CloudLink, is_same
from ...model.errors import Exit, PodplayError
from ...output import report
from .provider import TpuApi

if TYPE_CHECKING:
    from ...context import Context

_ASKING = 5.0  # between questions to the cloud, while a worker does not answer


def connect(context: Context, cloud: CloudLink, patient: bool) -> None:
    """Adds the user's key if it is refused, and waits until every worker takes it. A new pod needs patience as it boots."""
    fleet = context.fleet
    deadline = time.monotonic() + context.settings.ssh_timeout
    authorized, asked = False, time.monotonic()
    while failed := fleet.call(calls.HELLO, {}).unreachable:
        refused = [number for number, reason in failed.items() if "Permission denied" in reason]
        if any("Host key verification failed" in reason for reason in failed.values()) or time.monotonic() > deadline:
            return
        if refused and not authorized and cloud["our_key"] and not cloud["from_metadata"] and not context.pretend:
            TpuApi(cloud["options"]).admit(cloud, context.pod.workers[0].user)
            del context.state["pod"]  # OS Login may have named another user
            fleet.pod = context.pod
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


def _require_up(cloud: CloudLink) -> None:

    pod = cloud["pod"]
    try:
        found = TpuApi(cloud["options"]).look(pod)
    except PodplayError:
        return
    if not found or found["state"] in DEAD or not is_same(pod, found):
        raise PodplayError(
            f"The pod {pod['name']} went away before its workers answered. `podplay up` makes it again.",
            Exit.UNREACHABLE,
        )
