"""Pure functions from the desired state, its runs' phases and the pod's state to the next desired state and one action."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ..diagnosis import text
from ..gcp.errors import Error
from ..protocol.desired_state import Asked, DesiredState, Host, PodState, RecreateSpec, Resource, WantedRun
from ..protocol.states import FORMAT
from ..store.run_phase import RunPhase

DELETED = "somebody deleted or emptied its pod"
DOWNED = "its pod was deleted with `down`"
SILENCE = 900.0  # a worker writes far more often than this
LAST_TIDYING = 86400.0  # for so long after the desired state expires, a tick tries to delete a pod that it asked for
BECOMING_READY = 3600.0  # for so long after its boot, a worker waits for the API to call its pod ready
QUOTA_TIMEOUT = 43200.0  # a colleague's pod may hold the quota for a night
QUEUE_TIMEOUT = 600.0  # for so long a queued resource waits in one zone, if it may go to another
_REFUSALS = 5  # fewer never give a run up, however far apart they are
_APPEARING = 60.0  # a pod that was just asked for may not show yet


class ObservedState(NamedTuple):
    state: PodState
    identity: str | None = None
    error: Error | None = None  # that the pod tells of, or the operation of the last request
    outcome: str | None = None  # of that operation, once it has ended: succeeded or failed
    vacant: Sequence[str] = ()  # the other zones that answer, and have no pod of the name


class Decision(NamedTuple):
    desired: DesiredState
    action: Literal["wait", "delete", "ask", "pause", "close"]  # it pauses once every zone has been asked in vain
    message: str


def zone_of(spec: RecreateSpec) -> str:
    found = re.search(r"/(?:zones|locations)/([-a-z0-9]+)/", spec["pod"]["url"])
    return found[1] if found else ""


def specs_of(desired: DesiredState) -> list[RecreateSpec]:
    return [desired["recipe"], *desired["other_zones"]]


def new_state(
    pod: str, specs: Sequence[RecreateSpec], hosts: list[Host], schedule: list[str], expires: float, timeout: float
) -> DesiredState:
    """Returns a state with no runs. The pod is in the zone of the first spec."""
    return {
        "format": FORMAT,
        "pod": pod,
        "attended": False,
        "recipe": specs[0],
        "other_zones": list(specs[1:]),
        "tried": [],
        "hosts": hosts,
        "runs": [],
        "expires": expires,
        "patience": timeout,
        "schedule": schedule,
        "litter": [],
        "replacing": False,
        "paid": False,
        "asked": None,
        "operation": None,
        "refused": None,
        "holder": None,
        "busy": 0.0,
        "trouble": None,
        "dropped": {},
        "closed": False,
    }


def closed_state(pod: str) -> DesiredState:
    """Returns a state that wants nothing and describes no pod. It is there for its lease."""
    nothing = Resource(url="", create="", delete="", body={})
    spec = RecreateSpec(pod=nothing, needs=[], signs=[], identity="", vanishes=False, secret=None, slices=[])
    return {**new_state(pod, [spec], [], [], 0.0, 0.0), "closed": True}


def new_run(run: str, launch: str, recover: int, secret: str | None, now: float, expires: float) -> WantedRun:
    return WantedRun(
        run=run,
        order=launch,
        recover=recover,
        used=0,
        attempt=1,
        since=now,
        expires=expires,
        secret=secret,
        unclear=None,
        silent=False,
    )


def drop(desired: DesiredState, run: WantedRun, why: str) -> None:
    desired["runs"].remove(run)
    desired["dropped"][run["run"]] = why
    if run["secret"] and all(other["secret"] != run["secret"] for other in desired["runs"]):
        desired["litter"].append(run["secret"])


def drop_all(desired: DesiredState, why: str) -> None:
    for run in list(desired["runs"]):
        drop(desired, run, why)


def is_wanted(desired: DesiredState) -> bool:
    return any(run["recover"] for run in desired["runs"])


def drop_ended(desired: DesiredState, phases: Mapping[str, RunPhase], now: float) -> None:
    for run in list(desired["runs"]):
        if phases[run["run"]].state == "over":
            drop(desired, run, phases[run["run"]].why)
        elif now > run["expires"]:
            drop(desired, run, "podplay_unattended_for has run out")


def count_recovery(desired: DesiredState, phases: Mapping[str, RunPhase]) -> None:
    """Counts a recovery for each run that a lost pod took with it, or else for the first in the queue.

    Drops the runs that have no recovery left, or that may have ended before the pod did.
    """
    paid, trouble = False, f", and the last failed: {desired['trouble'].rstrip('.')}" if desired["trouble"] else ""
    for run in list(desired["runs"]):
        phase = phases[run["run"]]
        if phase.ending or (run["silent"] and not (phase.warned or phase.sending)):
            sign = phase.ending or "the pod stayed up after the run's last write to the store"
            drop(desired, run, f"it may have ended before its pod did: {sign}")
        elif _has_started(run, phase) or (run["recover"] and not paid):
            if run["used"] < run["recover"]:
                run.update({"used": run["used"] + 1, "unclear": None})
                paid = True
            elif not run["recover"]:
                drop(desired, run, "it had started, and was not launched with --unattended")
            else:
                drop(desired, run, f"it has used its {text.counted(run['recover'], 'recovery', 'recoveries')}{trouble}")
    desired["paid"] = True


def _has_started(run: WantedRun, phase: RunPhase) -> bool:
    return phase.started and phase.attempt >= run["attempt"]


def _is_stopped(run: WantedRun, phase: RunPhase) -> bool:
    return phase.state == "unclear" and phase.attempt >= run["attempt"]


def _is_waiting(run: WantedRun, phase: RunPhase, now: float) -> bool:
    return phase.state == "live" and phase.attempt >= run["attempt"] and now - (phase.written or 0) < SILENCE


def _note_what_lives(desired: DesiredState, phases: Mapping[str, RunPhase], now: float) -> None:
    """Notes which runs are silent or unclear on a ready pod that owes no start, and drops those that have timed out."""
    for run in list(desired["runs"]):
        phase = phases[run["run"]]
        unheard = phase.written is None or phase.attempt < run["attempt"]
        run["silent"] = phase.state == "live" and not unheard and now - (phase.written or now) > SILENCE
        run["unclear"] = (run["unclear"] or now) if phase.state == "unclear" and not unheard else None
        if unheard and now - run["since"] > desired["patience"]:
            drop(desired, run, "it never started")
        elif run["unclear"] and now - run["unclear"] > desired["patience"]:
            drop(desired, run, f"{phase.why} on a pod that is still up")


def note_error(desired: DesiredState, error: Error, now: float) -> None:
    """Counts a refusal. A request that only lacks capacity has passed Google's other checks, which ends the count."""
    if error.kind == "capacity":
        desired["refused"] = None
    elif error.kind != "passing":
        is_quota, earlier = error.kind == "quota", desired["refused"]
        since, count = (earlier["since"], earlier["count"]) if earlier and earlier["is_quota"] == is_quota else (now, 0)
        desired["refused"] = {"since": since, "count": count + 1, "why": error.message, "is_quota": is_quota}


def note_tried(desired: DesiredState) -> None:
    """Notes that the current zone has not given the pod."""
    desired["tried"] = sorted({*desired["tried"], zone_of(desired["recipe"])})


def untried(desired: DesiredState, observed: ObservedState) -> list[RecreateSpec]:
    return [spec for spec in desired["other_zones"] if zone_of(spec) in set(observed.vacant) - set(desired["tried"])]


def _ask(desired: DesiredState, observed: ObservedState) -> Decision:
    """Asks for an absent pod in the current zone, or in the next if that has been tried."""
    if zone_of(desired["recipe"]) in desired["tried"]:
        if not (left := untried(desired, observed)):
            tried, desired["tried"] = desired["tried"], []
            return Decision(desired, "pause", f"Google Cloud could not provide the pod in {', '.join(tried)}.")
        desired["other_zones"].remove(left[0])
        desired["other_zones"].append(desired["recipe"])
        desired["recipe"] = left[0]
    return Decision(desired, "ask", f"Asking for the pod in {zone_of(desired['recipe'])}.")


def _waits_in_vain(asked: Asked, observed: ObservedState, now: float) -> bool:
    """Returns whether a pod that was asked for waits for its zone's capacity or quota, which it would do forever."""
    if observed.state == "queued":
        return now > asked["time"] + QUEUE_TIMEOUT
    return observed.state == "coming" and bool(observed.error and observed.error.kind != "passing")


def _see_outcome(desired: DesiredState, observed: ObservedState, now: float) -> None:
    """Notes what came of the last request, and gives the runs up once Google has refused for long enough."""
    if observed.outcome:
        desired["operation"] = None
        if desired["asked"] and observed.outcome == "succeeded":
            desired["asked"]["made"] = True
    if observed.state == "ready":
        desired.update({"refused": None, "tried": []})
    elif observed.error:
        note_error(desired, observed.error, now)
    if observed.outcome == "failed" and observed.state == "absent":
        note_tried(desired)
    if (refused := desired["refused"]) and refused["count"] >= _REFUSALS:
        limit = max(QUOTA_TIMEOUT, desired["patience"]) if refused["is_quota"] else desired["patience"]
        if now - refused["since"] > limit:
            drop_all(desired, f"for {text.age(limit)} Google Cloud has refused to replace its pod: {refused['why']}")


def reconcile(before: DesiredState, phases: Mapping[str, RunPhase], observed: ObservedState, now: float) -> Decision:
    """Decides the next step. A follower, `recover` and the schedule all bring a pod back by repeating this."""
    desired, state = copy.deepcopy(before), observed.state
    drop_ended(desired, phases, now)
    _see_outcome(desired, observed, now)
    if state == "left" and desired["replacing"] and (not desired["asked"] or desired["asked"]["doomed"]):
        # A tick's own deletion passes through the states that a user's leaves. If it has ended there, it is repeated.
        state = "going" if desired["operation"] else "failed"
    if asked := desired["asked"]:
        in_use = asked["handed"] and any(_has_started(run, phases[run["run"]]) for run in before["runs"])
        foreign = observed.identity and asked["identity"] not in (None, observed.identity)
        is_heard_of = asked["identity"] or asked["handed"] or observed.outcome == "failed"
        if state == "absent" and not is_heard_of and now < asked["time"] + _APPEARING:
            state = "coming"
        asked["identity"] = observed.identity or asked["identity"]
        if in_use or foreign:
            desired["asked"] = None
        elif state == "coming" and desired["trouble"] and not asked["doomed"] and now > asked["time"] + BECOMING_READY:
            _mark_for_deletion(desired, asked, phases)  # its workers bill, and will resume nothing
        elif observed.vacant and not (asked["ready"] or asked["handed"]) and _waits_in_vain(asked, observed, now):
            asked["doomed"] = True  # which uses no recovery
            note_tried(desired)
    if state == "ready":
        _see_ready(desired, phases, now)
    elif state in ("lost", "failed", "absent", "left"):
        _see_dead(desired, phases, state)
    asked, dead = desired["asked"], state in ("lost", "failed")
    if not is_wanted(desired):
        unused = asked and not (asked["handed"] and desired["runs"])
        half_gone = desired["replacing"] and (dead or state == "going")
        if not (unused or half_gone) or now > desired["expires"] + LAST_TIDYING:
            close(desired, "no unattended run is left ahead of it in the queue")
            return Decision(desired, "close", "No run needs the pod any more.")
        if asked:
            asked["doomed"] = desired["replacing"] = True
    if dead:
        return Decision(desired, "delete", "Deleting the pod, which is dead.")
    if asked and asked["doomed"] and observed.identity and state != "going":
        return Decision(desired, "delete", "Deleting the new pod, on which nothing has run.")
    if state == "absent":
        return _ask(desired, observed)
    return Decision(desired, "wait", f"The pod is {state}.")


def close(desired: DesiredState, why: str) -> None:
    drop_all(desired, why)
    desired["litter"] += [*filter(None, [desired["recipe"]["secret"]]), *desired["schedule"]]
    desired["closed"], desired["schedule"], desired["recipe"]["secret"] = True, [], None


def _see_ready(desired: DesiredState, phases: Mapping[str, RunPhase], now: float) -> None:
    if not (asked := desired["asked"]):
        desired["replacing"] = False
        return _note_what_lives(desired, phases, now)
    ready = asked["ready"] = asked["ready"] or now
    if asked["handed"] and desired["runs"] and all(_is_stopped(run, phases[run["run"]]) for run in desired["runs"]):
        desired["trouble"] = desired["trouble"] or "its set-up did not finish. See `podplay logs`"
    if asked["doomed"] or not (desired["trouble"] or now - ready > desired["patience"]):
        return
    if asked["handed"] and any(_is_waiting(run, phases[run["run"]], now) for run in desired["runs"]):
        desired["asked"] = None  # behind somebody else's run, or in a long install
    else:
        _mark_for_deletion(desired, asked, phases)


def _mark_for_deletion(desired: DesiredState, asked: Asked, phases: Mapping[str, RunPhase]) -> None:
    asked["doomed"] = desired["replacing"] = True
    count_recovery(desired, phases)


def _see_dead(desired: DesiredState, phases: Mapping[str, RunPhase], state: PodState) -> None:
    asked, desired["asked"] = desired["asked"], None
    if asked and asked["doomed"]:  # its recovery is counted already
        return
    was_up = not desired["replacing"] or bool(
        asked and (asked["ready"] or state == "lost" or (state == "absent" and asked["made"]))
    )
    if state == "left" or (was_up and state == "absent" and not desired["recipe"]["vanishes"]):
        drop_all(desired, DELETED)
    elif was_up:
        for run in list(desired["runs"]) if state == "absent" else ():  # as when it deletes itself after its run
            if (phase := phases[run["run"]]).outlived and phase.attempt >= run["attempt"]:
                drop(desired, run, f"{phase.why} before its pod was lost")
        count_recovery(desired, phases)
        desired["replacing"] = is_wanted(desired) or bool(asked)  # what a tick asked for, it clears away
    elif asked:
        note_tried(desired)


def hand_over(desired: DesiredState, phases: Mapping[str, RunPhase], now: float, busy: bool = False) -> list[WantedRun]:
    """Returns the runs that a pod which has just booted is to resume, each now with its next attempt.

    `phases` has only the runs that are not on the pod already. With `busy`, somebody else has begun to use the pod.
    """
    if desired["closed"] or (desired["asked"] and desired["asked"]["doomed"]):
        return []
    others = [run for run in desired["runs"] if run["run"] not in phases]
    desired["runs"] = [run for run in desired["runs"] if run["run"] in phases]
    drop_ended(desired, phases, now)
    if desired["runs"] and not desired["paid"]:  # a reboot, which no tick has seen
        count_recovery(desired, phases)
    taken = desired["runs"] if is_wanted(desired) else []
    latest: dict[str, int] = {}
    for run in taken:
        latest[run["order"]] = max(latest.get(run["order"], 0), run["attempt"], phases[run["run"]].attempt)
    for run in taken:
        run.update({"attempt": latest[run["order"]] + 1, "since": now, "unclear": None, "silent": False})
    desired.update({"runs": desired["runs"] + others, "paid": False})
    if taken:
        desired["replacing"] = False
        if desired["asked"]:
            desired["asked"]["handed"] = True
    if busy:
        desired.update({"asked": None, "replacing": False})
    return taken
