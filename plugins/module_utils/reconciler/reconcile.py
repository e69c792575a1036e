"""The tick: compares a pod with its desired state, and makes at most one change a step. Any number may run at once.

Before it changes the cloud, a tick records that in the desired state, on condition that the state is as it was read.
That takes the lease, and decides between two ticks, and between a tick and a cancel. A controller that attends to a
recovery holds the same lease for longer, until it has started the run.
"""

from __future__ import annotations

import functools
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..diagnosis import notices
from ..gcp import errors, rest
from ..protocol import redaction
from ..protocol.desired_state import STATE_STORE_KEY, Asked, DesiredState, PodState, RecreateSpec, Resource, WantedRun
from ..protocol.wire import Json
from ..store import addresses, delivery
from ..system import backoff
from . import checksums, decisions, launch_secrets, revoked_keys
from .decisions import ObservedState
from .state_store import StateStore, UrlAllowlist

_log = logging.getLogger(__name__)

LEASE = 120.0
_SERIES = 90.0
_UNPINNED = (
    "The pod's description in the store is not the one that this recovery check was set up with. "
    "Either it has been changed in the store, or a later launch replaced it."
)
_NOT_OURS = (
    "The store marks a live pod for deletion, but nothing else shows that a recovery has created that pod, so it is "
    "not deleted."
)


class Ticked(NamedTuple):
    desired: DesiredState | None
    message: str
    acted: bool = False
    trouble: str | None = None
    midway: bool = False  # the next step follows soon
    pod: PodState = "unknown"
    paused: bool = False  # every zone has been asked in vain


class Cloud:
    """A tick's access to Google Cloud. `trusts` says whether a state's specs may be used to `delete` or `ask` for its pod."""

    holder: str | None = None  # the name under which a controller holds the lease already
    hidden: dict[str, str] | None = None  # the texts for the bodies' markers, if that controller has them
    asked: list[str | float] | None = None  # the URL of the pod that this machine asked for last, and when

    def __init__(
        self,
        token: rest.Token | None,
        trusts: Callable[[DesiredState, str], bool],
        headers: dict[str, str] | None = None,
    ) -> None:
        token = token or rest.VmToken()
        self.trusts = trusts
        self.client, self.once = rest.Client(token, headers=headers), rest.Client(token, tries=1, headers=headers)

    def has_asked(self, desired: DesiredState) -> bool:
        """Returns whether the state's request for the pod is the one that this machine sent."""
        return bool(desired["asked"] and self.asked == [desired["recipe"]["pod"]["url"], desired["asked"]["time"]])

    def remove(self, urls: Iterable[str]) -> dict[str, str]:
        """Deletes the resources in order. Returns those that are left, and why.

        A Cloud Run job stays while its schedule does, as it is the job that tries again.
        """
        left: dict[str, str] = {}
        for url in urls:
            if same := [each for each in left if each.rpartition("/")[2] == url.rpartition("/")[2] and "/jobs/" in url]:
                left[url] = left[same[0]]
                continue
            try:
                self.client.json("DELETE", url)
                _log.info("Deleted %s.", url)
            except rest.Failure as failure:
                if failure.status != 404:
                    _log.info("%s cannot be deleted: %s", url, failure)
                    left[url] = str(failure)
        return left


def look(cloud: Cloud, spec: RecreateSpec) -> ObservedState:
    get = functools.cache(cloud.client.get)
    if (pod := get(spec["pod"]["url"])) is None:
        return ObservedState("absent")
    fitting = (rule for rule in spec["signs"] if errors.at(get(rule["url"]), *rule["path"]) in rule["values"])
    state = next(fitting, None)
    return ObservedState(state["means"] if state else "coming", pod.get(spec["identity"]), errors.within(pod))


def _is_vacant(cloud: Cloud, spec: RecreateSpec) -> bool:
    """Returns whether a zone is open and has no pod of the name, which would be somebody else's."""
    try:
        return not any(map(cloud.client.get, {spec["pod"]["url"], *(url for _, url in spec["slices"] if url)}))
    except rest.Failure as failure:
        _log.info("%s is left out: %s", decisions.zone_of(spec), failure)
        return False


def _is_ours(cloud: Cloud, desired: DesiredState, store: str) -> bool:
    """Returns whether something outside the store shows that a recovery has made the live pod that the state names."""
    if desired["attended"]:
        return cloud.has_asked(desired)
    spec = desired["recipe"]
    url = (spec["needs"] or [spec["pod"]])[0]["url"]  # of a slice's template
    holder = json.dumps(cloud.client.get(url), sort_keys=True)
    forms = {STATE_STORE_KEY: store}, {"key": STATE_STORE_KEY, "value": store}  # of the two APIs' metadata
    return any(json.dumps(form)[1:-1] in holder for form in forms)


def _look_after_request(cloud: Cloud, desired: DesiredState) -> ObservedState:
    """Reads the last request's operation, and then the pod, which therefore shows all that the operation has done."""
    operation = None
    if url := desired["operation"]:
        try:
            operation = cloud.client.json("GET", url)
        except rest.Failure as failure:  # the pod's own state is enough to go on with
            _log.info("The last request's operation cannot be read: %s", failure)
    observed = look(cloud, desired["recipe"])
    if observed.state != "ready":
        vacant = [decisions.zone_of(spec) for spec in desired["other_zones"] if _is_vacant(cloud, spec)]
        observed = observed._replace(vacant=vacant)
    if operation and errors.is_done(operation):
        error = errors.within(operation)
        return observed._replace(error=error or observed.error, outcome="failed" if error else "succeeded")
    return observed


def _request(state_store: StateStore, cloud: Cloud, spec: RecreateSpec, action: str) -> tuple[Resource, Json | None]:
    """Returns the part to create and its body, or the part to delete and None."""
    if action == "delete":
        return spec["pod"], None
    lacking, pod = spec["pod"], state_store.allowlist
    revoked = revoked_keys.read(state_store.objects, pod.project, pod.pod) if pod else set()
    for part in spec["needs"]:
        if (there := cloud.client.get(part["url"])) is None:
            lacking = part
            break
        if there.get("description", "") != part["body"].get("description", "") or revoked & revoked_keys.keys_in(there):
            return part, None
    texts = launch_secrets.fetch(cloud.client, spec["secret"])["secrets"]["texts"] if spec["secret"] else cloud.hidden
    return lacking, revoked_keys.without(redaction.revealed(lacking["body"], texts or {}), revoked)


def _send(
    state_store: StateStore, cloud: Cloud, desired: DesiredState, part: Resource, body: Json | None, now: float
) -> str | None:
    """Sends a request, notes its outcome in `desired` and in the store, and returns what went wrong.

    A tick tries once, so a name that is taken was taken by somebody else. A controller would hold up its user.
    """
    method, url = ("DELETE", part["delete"]) if body is None else ("POST", part["create"])
    client, refusal, operation = cloud.client if cloud.holder else cloud.once, None, None
    try:
        has_slept = time.time() > desired["busy"] - LEASE / 2
        if not has_slept and (name := client.json(method, url, body).get("name")):
            operation = f"{part['url'].rsplit('/', 2)[0]}/operations/{name.rpartition('/')[2]}"
    except rest.Failure as failure:
        if failure.status in (0, 408) or failure.status >= 500:  # it may yet get through, so the lease stays
            return str(failure)
        refusal = errors.of(failure.status, {"message": str(failure), **failure.error})

    def note(latest: DesiredState) -> None:
        if latest["holder"] != desired["holder"]:
            return
        latest["operation"] = operation
        if desired["holder"] != cloud.holder:
            latest["busy"] = 0.0
        if refusal:
            decisions.note_error(latest, refusal, now)
        if refusal and body is not None and refusal.kind != "passing":
            decisions.note_tried(latest)
        if refusal and url == desired["recipe"]["pod"]["create"]:
            latest["asked"] = None

    desired.update(state_store.update(note) or desired)
    return f"Google Cloud refused: {refusal.message}." if refusal else None


def _step(state_store: StateStore, cloud: Cloud, now: float) -> Ticked:
    before, generation = state_store.read()
    has_lease = bool(before and cloud.holder and before["holder"] == cloud.holder)
    if not before or before["closed"] or (before["attended"] and not has_lease):
        return Ticked(before, "No run needs the pod.")
    if before["busy"] > now and not has_lease:
        return Ticked(before, "Another recovery check is at work.")
    trouble = None
    try:
        observed = _look_after_request(cloud, before)
    except rest.Failure as failure:  # the desired state expires all the same
        if cloud.holder:
            raise
        observed, trouble = ObservedState("unknown"), str(failure)
    # Read after the pod, which may delete itself once a run has ended.
    phases = state_store.phases(before)
    desired, action, message = decisions.reconcile(before, phases, observed, now)
    if action in ("delete", "ask") and not cloud.trusts(before, action):
        return Ticked(before, "The pod is left as it is.", trouble=_UNPINNED)
    is_live = observed.state not in ("lost", "failed", "left")
    if action == "delete" and is_live and not _is_ours(cloud, before, state_store.objects.address):
        return Ticked(before, "The pod is left as it is.", trouble=_NOT_OURS)
    spec = desired["recipe"]
    request = _request(state_store, cloud, spec, action) if action in ("delete", "ask") else None
    is_for_pod = bool(request and action == "ask" and request[0] is spec["pod"])
    if request:
        desired.update(
            {"holder": cloud.holder if has_lease else os.urandom(8).hex(), "busy": now + LEASE, "operation": None}
        )
        if is_for_pod:
            desired["asked"] = Asked(time=now, identity=None, made=False, ready=None, handed=False, doomed=False)
            desired["trouble"], cloud.asked = None, [spec["pod"]["url"], now]
        elif action == "ask":
            message = "Creating the resources that the pod depends on."
    if desired != before and not state_store.write(desired, generation):
        return Ticked(before, "Another recovery check got there first.")
    given_up = [
        run for run in before["runs"] if run["run"] in desired["dropped"] and phases[run["run"]].state != "over"
    ]
    has_left_zone = spec["pod"]["url"] != before["recipe"]["pod"]["url"]
    if has_left_zone or (action == "close" and observed.state == "absent" and before["replacing"]):
        cloud.remove(part["delete"] for part in reversed(before["recipe"]["needs"]))
    if request:
        trouble = _send(state_store, cloud, desired, *request, now)
    if observed.error and observed.state != "ready" and not desired["closed"]:
        message = f"Google Cloud says: {observed.error.message}. {message}"
    _notify(state_store, cloud, desired, given_up)
    lines = [f"The run {run['run']} will not be recovered: {desired['dropped'][run['run']]}." for run in given_up]
    if trouble:
        midway = decisions.zone_of(spec) in desired["tried"] and bool(decisions.untried(desired, observed))
    else:
        midway = not is_for_pod if request else observed.state == "going" or action == "pause"
    message, midway = " ".join([*lines, message]), midway and not desired["closed"]
    return Ticked(desired, message, bool(request), trouble, midway, observed.state, action == "pause")


def _notify(state_store: StateStore, cloud: Cloud, desired: DesiredState, given_up: list[WantedRun]) -> None:
    """Sends one notice for each launch that was given up. Nothing else would, as its daemons have gone."""
    for run in {run["order"]: run for run in given_up}.values():
        try:
            if url := launch_secrets.fetch(cloud.client, run["secret"])["notify"]:
                notice = notices.of_giving_up(run["run"], desired["pod"], desired["dropped"][run["run"]])
                delivery.send(url, notice, run["run"], state_store.objects)
        except rest.Failure as failure:
            _log.info("No notice is sent for %s, as its secrets cannot be read: %s", run["run"], failure)


def once(state_store: StateStore, cloud: Cloud, now: float | None = None, own: Sequence[str] = ()) -> Ticked:
    """Takes one step, and then deletes the resources that are no longer needed. Raises StoreError and rest.Failure.

    `own` are the schedule and the job that run this tick. They go last, as the tick ends with its job.
    """
    ticked = _step(state_store, cloud, time.time() if now is None else now)
    if not ticked.desired or not (pending_deletes := ticked.desired["litter"]):
        return ticked
    left = cloud.remove(sorted(pending_deletes, key=lambda url: url in own))

    def forget(desired: DesiredState) -> None:
        desired["litter"] = [url for url in desired["litter"] if url in left or url not in pending_deletes]

    return ticked._replace(
        desired=state_store.update(forget), trouble=ticked.trouble or next(iter(left.values()), None)
    )


def series(step: Callable[[], Ticked]) -> Iterator[Ticked]:
    """Yields steps for as long as another follows soon, so that a pod's replacement need not wait a tick for each."""
    deadline, pauses = time.monotonic() + _SERIES, backoff.pauses(0.2, 10.0)
    yield (ticked := step())
    while ticked.midway and time.monotonic() < deadline:
        time.sleep(next(pauses))
        yield (ticked := step())


def main(store: str, folder: str, allowlist: tuple[str, str, str | None], pin: str, own: list[str]) -> int:
    """Runs one tick and returns its exit code. `pin` is the checksum of the only specs that this tick acts on."""
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
    given = os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN")
    token = (lambda: given) if given else rest.VmToken()
    cloud = Cloud(token, lambda desired, _: checksums.of_specs(desired) == pin)
    state_store = StateStore(addresses.open_store(store, token), folder, UrlAllowlist(*allowlist))
    for ticked in series(lambda: once(state_store, cloud, own=own)):
        _log.info("%s %s", ticked.message, ticked.trouble or "")
    if not ticked.desired or not set(own) <= {*ticked.desired["schedule"], *ticked.desired["litter"]}:
        cloud.remove(own)  # the desired state has no use for them, and no longer knows of them
    return 1 if ticked.trouble else 0
