"""Opens the way to a pod's workers. Once SSH has worked, this asks nothing of the cloud."""

from __future__ import annotations

import time

from ...module_utils.protocol import calls
from ..model import text
from ..model.cloud import DEAD, CloudLink, is_same
from ..model.errors import Exit, PodplayError
from ..model.target import Target
from ..output import report
from ..transport.fleet import Fleet
from . import choice

_ASKING = 5.0  # between questions to the cloud, while a worker does not answer


def connect(target: Target, booting: bool = False) -> Fleet:
    """On a cloud pod this may add the user's key, unless the target only pretends."""
    pod = target.pod()
    if pod.cloud and choice.cloud(pod.cloud["options"]).introduce(pod.cloud, may_change=not target.pretend):
        pod = target.describe_again()
    fleet = Fleet(pod, traceless=target.pretend)
    if pod.cloud:
        _get_in(fleet, target, pod.cloud, booting)
    return fleet


def _get_in(fleet: Fleet, target: Target, cloud: CloudLink, booting: bool) -> None:
    """Adds the user's key if it is refused, and waits until every worker takes it."""
    deadline = time.monotonic() + target.settings.ssh_timeout
    admitted, asked = False, time.monotonic()
    while failed := fleet.call(calls.HELLO, {}).unreachable:
        refused = [number for number, reason in failed.items() if "Permission denied" in reason]
        if any("Host key verification failed" in reason for reason in failed.values()) or time.monotonic() > deadline:
            return
        if refused and not admitted and cloud["our_key"] and not cloud["from_metadata"] and not target.pretend:
            choice.cloud(cloud["options"]).admit(cloud, fleet.workers[0].user)
            fleet.pod = target.describe_again()  # OS Login may have named another user
            fleet.workers, admitted = fleet.pod.workers, True
            report.say(f"Waiting for {text.workers(refused)} to take the key.")
        elif booting or (refused and admitted):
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
        found = choice.cloud(cloud["options"]).look(pod)
    except PodplayError:
        return
    if not found or found["state"] in DEAD or not is_same(pod, found):
        raise PodplayError(
            f"The pod {pod['name']} went away before its workers answered. `podplay up` makes it again.",
            Exit.UNREACHABLE,
        )
