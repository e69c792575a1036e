"""Connects to a pod's workers. Once SSH has worked, it calls the cloud only to renew a key."""

from __future__ import annotations

import functools
import time

from ...module_utils.diagnosis import text
from ...module_utils.protocol import calls
from ...module_utils.system import backoff
from ..model.cloud import DEAD, CloudLink, PodInfo, is_same
from ..model.errors import Exit, PodplayError
from ..model.target import Target
from ..output import report
from ..transport.fleet import Fleet
from . import factory
from .compute import worker_numbers
from .google import access

_ASKING = 5.0  # seconds between calls to the cloud, while a worker does not answer
_ADMITTING = 20.0  # seconds between tries at adding a key, while it is refused


def connect(target: Target, booting: bool = False, may_fork: bool = False, lazily: bool = False) -> Fleet:
    """Returns the fleet of the target's workers. On a cloud pod it may add the user's SSH key, except in a dry run.

    With `lazily` the logins wait for the fleet's first call, which saves a round trip.
    """
    pod = target.pod()
    if pod.cloud and factory.cloud(pod.cloud["options"]).discover_login(pod.cloud, may_change=not target.check_mode):
        pod = target.describe_again()
    fleet = Fleet(pod, traceless=target.check_mode, may_fork=may_fork)
    if not pod.cloud:
        return fleet
    get_in = functools.partial(_get_in, fleet, target, pod.cloud, booting)
    is_unnumbered = any(node.get("unnumbered") for node in pod.cloud["pod"]["nodes"])
    if lazily and not (is_unnumbered or _is_renewal_due(pod.cloud)):  # a renewal may take minutes
        fleet.get_in = get_in
        return fleet
    get_in()
    if is_unnumbered and not fleet.down and _learn_order(fleet, pod.cloud["pod"]):
        fleet.close()
        return connect(target.other(pod.cloud["pod"], afresh=True), booting, may_fork)
    return fleet


def _learn_order(fleet: Fleet, pod: PodInfo) -> bool:
    """Asks the workers for their numbers where the API shows none. Returns True if the inventory guessed them wrong."""
    told = fleet.call(calls.HARDWARE, {"platform": "tpu"}).values
    numbers = [number for _, answer in sorted(told.items()) if (number := answer["number"]) is not None]
    guessed = list(range(len(pod["nodes"][0]["workers"])))
    if sorted(numbers) != guessed:
        report.warn(f"Neither the API nor the workers of {pod['name']} tell their numbers, so their order is a guess.")
        return False
    worker_numbers.remember(pod, numbers)
    return numbers != guessed


def _get_in(fleet: Fleet, target: Target, cloud: CloudLink, booting: bool) -> None:
    """Adds the user's key if it is refused, and waits until every worker takes it."""
    deadline = time.monotonic() + target.settings.ssh_timeout
    may_admit, repinned = cloud["our_key"] and not target.check_mode, False
    admitted, asked = None, time.monotonic()
    pauses = backoff.pauses(1.0, 10.0, 1.3)  # each try is a login to every worker, and through IAP a gcloud for each
    while failed := fleet.call(
        calls.HELLO, {}, [w for w in fleet.workers if w.number not in fleet.sessions]
    ).unreachable:
        refused = [number for number, reason in failed.items() if "Permission denied" in reason]
        if any("Host key verification failed" in reason for reason in failed.values()):
            if repinned or not (repinned := _pin_anew(cloud)):
                return
        elif time.monotonic() > deadline:
            return
        elif refused and may_admit and (admitted is None or time.monotonic() > admitted + _ADMITTING):
            _admit(cloud, fleet.workers[0].user)
            fleet.pod = target.describe_again()  # OS Login may have named another user
            if admitted is None:
                report.say(f"Waiting for {text.workers(refused)} to accept the SSH key.")
            fleet.workers, admitted = fleet.pod.workers, time.monotonic()
        elif booting or (refused and admitted is not None):
            report.progress("ssh", len(fleet.workers) - len(failed), len(fleet.workers))
            time.sleep(next(pauses))
            if time.monotonic() > asked + _ASKING:
                _require_up(cloud)
                asked = time.monotonic()
        else:
            return
        fleet.down.clear()
    if may_admit:
        _renew(cloud, fleet.workers[0].user)


def _pin_anew(cloud: CloudLink) -> bool:
    """Pins the host keys that the API now publishes, since a repair replaces them. Returns whether they changed."""
    pod, before = cloud["pod"], access.trusted(cloud["pod"])
    try:
        factory.cloud(cloud["options"]).pin_host_keys(pod, cloud["iap"])
    except PodplayError as error:
        report.warn(f"The host keys of {pod['name']} cannot be fetched again. {error}")
    if changed := access.trusted(pod) != before:
        report.say(f"The pod {pod['name']} publishes new host keys, as after a repair. They are now the pinned ones.")
    return changed


def _admit(cloud: CloudLink, user: str | None) -> None:
    try:
        factory.cloud(cloud["options"]).add_ssh_key(cloud, user)
    except PodplayError as error:
        if not cloud["from_metadata"]:
            raise
        raise PodplayError(
            f"The workers do not accept this machine's SSH key, and it cannot be added. {error}\n"
            "Or log in here with your own key forwarded (ssh -A).",
            Exit.UNREACHABLE,
        ) from None
    access.note_let_in(cloud["pod"])


def _is_renewal_due(cloud: CloudLink) -> bool:
    since = access.let_in_at(cloud["pod"])
    return bool(since and not access.is_fresh(since + access.LIFETIME))


def _renew(cloud: CloudLink, user: str | None) -> None:
    """Renews an SSH key that podplay made, so that it does not expire while a run is being followed."""
    since = access.let_in_at(cloud["pod"])
    if since and not _is_renewal_due(cloud):
        return
    access.note_let_in(cloud["pod"])
    if since and access.key_file().exists() and access.expiry():
        try:
            factory.cloud(cloud["options"]).add_ssh_key(cloud, user)
        except PodplayError as error:
            report.warn(f"Your SSH key will expire on {cloud['pod']['name']}, as it cannot be renewed. {error}")


def _require_up(cloud: CloudLink) -> None:
    pod = cloud["pod"]
    try:
        found = factory.cloud(cloud["options"]).look(pod)
    except PodplayError:
        return
    if not found or found["state"] in DEAD or not is_same(pod, found):
        raise PodplayError(
            f"The pod {pod['name']} went away before its workers answered. `podplay up` recreates it.",
            Exit.UNREACHABLE,
        )
