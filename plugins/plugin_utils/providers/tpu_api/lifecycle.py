"""Brings a pod up or down. Each step starts from what the cloud says now, so an interrupted one can be repeated."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from ....module_utils.protocol.wire import Json
from ...model import text
from ...model.errors import Exit, PodplayError
from ...output import report
from . import blueprint, failures, listing, pods
from .api import Api
from .listing import Found

_REMINDER = 300.0
_OUTAGE = 600.0
_GOING = ("DELETING", "SUSPENDING")


class Waiting:
    """Paces a wait that may last hours, says how it stands, and rides out a lapse of the API."""

    def __init__(self, name: str, limit: float | None = None) -> None:
        self._name = name
        self._limit = limit
        self._began = self._said = self._answered = time.monotonic()
        self._pause = 0.2
        self._state = ""

    def pause(self, state: str) -> None:
        now = time.monotonic()
        waited = text.age(now - self._began)
        if self._limit is not None and now - self._began > self._limit:
            raise PodplayError(
                f"{self._name} is still {state} after {waited}. Repeat the command to wait on.", Exit.NOT_STARTED
            )
        if state != self._state or now - self._said > _REMINDER:
            report.say(f"{self._name} is {state}" + (f", after {waited}." if now - self._began > 10 else "."))
            self._state, self._said = state, now
        report.send(waiting=f"{self._name} is {state} ({waited})")
        time.sleep(self._pause)
        self._pause = min(20.0, self._pause * 1.4)

    @contextlib.contextmanager
    def asking(self) -> Iterator[None]:
        try:
            yield
            self._answered = time.monotonic()
        except failures.Passing:
            if time.monotonic() - self._answered > _OUTAGE:
                raise
            self.pause("out of sight, as the API does not answer")

    def for_operation(self, api: Api, operation: str, state: str) -> None:
        while True:
            with self.asking():
                if api.finished(operation):
                    return
                self.pause(state)


def locate(api: Api, zones: list[str], name: str) -> Found | None:
    found = [each for zone in zones if (each := listing.find(api, zone, name))]
    return min(found, key=lambda each: each.pod["state"] in pods.DEAD, default=None)


def refuse_differences(request: Json, found: Found) -> None:
    if differing := blueprint.differences(request, found):
        rows = "".join(f"\n  {key}: it has {has}, you asked for {wants}" for key, (has, wants) in differing.items())
        raise PodplayError(
            f"The pod {found.pod['name']} exists and differs from the request:{rows}\n"
            "It was left as it is. To replace it, run `podplay down` first.",
            Exit.NOT_STARTED,
        )


def is_usable(found: Found | None) -> bool:
    return found is not None and found.pod["state"] not in (*pods.DEAD, *_GOING)


def ensure(api: Api, zones: list[str], name: str, design: Callable[[str], Json], limit: float | None) -> Found:
    """Returns the pod once it is READY. `design` gives its blueprint for a zone, should it have to be created."""
    waiting = Waiting(name, limit)
    found = locate(api, zones, name)
    untried, shortages = list(zones), []
    if found and is_usable(found):
        zone = found.pod["zone"]
        try:
            return _until_ready(api, zone, name, waiting)
        except failures.NoRoom as error:
            shortages.append(f"In {zone}: {error}")
            untried.remove(zone)
    elif found:
        design(zones[0])  # a bad request is refused before anything is deleted
        report.say(f"{name} is {found.pod['state']}, so it is being replaced.")
        try:
            delete(api, found.pod, limit)
        except failures.Changed:  # another controller was quicker
            return ensure(api, zones, name, design, limit)
    for zone in untried:
        try:
            _create(api, zone, name, design(zone), waiting)
            return _until_ready(api, zone, name, waiting)
        except failures.NoRoom as error:
            shortages.append(f"In {zone}: {error}")
            if zone != untried[-1]:
                report.say(f"{zone} has no room, so the next zone is tried.")
            if (left := listing.find(api, zone, name)) and not is_usable(left):
                with contextlib.suppress(failures.Changed):
                    delete(api, left.pod, limit)
    raise failures.NoRoom("\n".join(shortages), Exit.NOT_STARTED)


def _create(api: Api, zone: str, name: str, design: Json, waiting: Waiting) -> None:
    report.say(f"Creating {name} in {zone}: {pods.type_of(design['node'])}, {design['tier']}.")
    try:
        if design["queued"]:
            operation = api.create_queued_resource(
                zone, name, blueprint.as_queued_resource(design, api.parent(zone), name)
            )
        else:
            operation = api.create_node(zone, name, blueprint.as_node(design))
    except failures.Conflict:  # an earlier try got through, or another controller's
        return
    waiting.for_operation(api, operation, "CREATING")


def _until_ready(api: Api, zone: str, name: str, waiting: Waiting) -> Found:
    while True:
        with waiting.asking():
            found = listing.find(api, zone, name)
            if found is None:  # what becomes of a node for which there was no capacity
                raise failures.NoRoom(f"{name} vanished while it was being created. Try again.", Exit.NOT_STARTED)
            state = found.pod["state"]
            if state == "READY":
                blueprint.save(found)
                return found
            if state in pods.DEAD:
                error = (found.resource or {}).get("state", {}).get("failed_data", {}).get("error")
                try:
                    delete(api, found.pod, None)
                except failures.Changed:
                    continue
                reason = api.failure(error) if error else f"{name} became {state} before it was ready."
                raise failures.NoRoom(str(reason), Exit.NOT_STARTED)
            if state == "STOPPED":
                waiting.for_operation(api, api.start_node(zone, found.pod["nodes"][0]["name"]), "STARTING")
            waiting.pause(state)


def require_unchanged(api: Api, pod: Json) -> Found | None:
    """Raises unless deleting the pod now would delete what was seen, and no more."""
    found = listing.again(api, pod)
    if found is None:
        return None
    name, was, state = pod["name"], pod["state"], found.pod["state"]
    if not pods.is_same(pod, found.pod):
        raise failures.Changed(f"The pod {name} has been made again meanwhile, so it was left.", Exit.NOT_STARTED)
    if state != was and (state == "READY" or (was in (*pods.DEAD, *_GOING) and is_usable(found))):
        raise failures.Changed(f"The pod {name} was {was} and is {state} now, so it was left.", Exit.NOT_STARTED)
    if found.pod["slices"] > pod["slices"]:
        queue, nodes = found.pod["queued_resource"], ", ".join(pods.slice_names(found.resource or {}))
        raise PodplayError(
            f"{name} is one node of the queued resource {queue}, which can only be deleted with all of {nodes}. "
            f"`podplay down --pod {queue}` does that.",
            Exit.NOT_STARTED,
        )
    return found


def delete(api: Api, pod: Json, limit: float | None, for_good: bool = False) -> None:
    """Returns once neither a node nor a queued resource is left of the pod that was seen."""
    waiting, checked = Waiting(pod["name"], limit), False
    while True:
        with waiting.asking():
            found = listing.again(api, pod) if checked else require_unchanged(api, pod)
            checked = True
            if for_good:
                blueprint.forget(pod["project"], pod["zone"], pod["name"])
                for_good = False
            if found is None or not pods.is_same(pod, found.pod):
                return
            if found.pod["state"] in (*_GOING, "PROVISIONING"):  # the API refuses to delete these
                waiting.pause(found.pod["state"])
            else:
                _ask_to_delete(api, found, waiting)


def _ask_to_delete(api: Api, found: Found, waiting: Waiting) -> None:
    zone, queue = found.pod["zone"], found.pod["queued_resource"] if found.resource else None
    try:
        operation = api.delete_queued_resource(zone, queue) if queue else api.delete_node(zone, found.pod["name"])
        waiting.for_operation(api, operation, "DELETING")
    except (failures.Missing, failures.Conflict):
        waiting.pause("busy with another change")


def present(api: Api, zones: list[str], name: str, request: Json, limit: float | None, pretend: bool) -> Json:
    """Brings a pod up as requested. One that is dead comes back as it was, but for what the request changes."""
    found = locate(api, zones, name)
    if found and is_usable(found):
        refuse_differences(request, found)
    elif not found:
        blueprint.check_name(name)

    def design(zone: str) -> Json:
        return blueprint.amended(found, request, zone) if found else blueprint.requested(request, api.project, zone)

    before = found.pod if found else None
    if before and before["state"] == "READY":
        return {"changed": False, "before": before, "pod": before}
    if not pretend:
        return {"changed": True, "before": before, "pod": ensure(api, zones, name, design, limit).pod}
    if found and is_usable(found):
        return {"changed": True, "before": before, "pod": {**found.pod, "state": "READY"}}
    planned = design(zones[0])
    pod = {"name": name, "zone": zones[0], "state": "READY", "accelerator_type": pods.type_of(planned["node"])}
    return {"changed": True, "before": before, "pod": {**pod, "tier": planned["tier"], "slices": planned["slices"]}}
