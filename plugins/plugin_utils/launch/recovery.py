"""Brings a preempted run back from a controller. The reconciler restores the pod, and a launch starts the next attempt."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import cast

from ...module_utils.diagnosis import restarts, text
from ...module_utils.diagnosis.status import Status
from ...module_utils.protocol.desired_state import DesiredState, RecreateSpec
from ...module_utils.protocol.job import CloudRef, Job
from ...module_utils.protocol.wire import Json
from ...module_utils.reconciler import decisions
from ...module_utils.reconciler.reconcile import Ticked
from ...module_utils.reconciler.state_store import StateStore, folder_of
from ...module_utils.store.interface import ObjectStore, StoreError
from ...module_utils.system import backoff
from ..backends.factory import Attached
from ..backends.workers.backend import Workers
from ..cloud import factory, preemption, recreate, scope
from ..cloud.google.failures import TransientError
from ..cloud.google.polling import Poller
from ..cloud.interface import CapacityError
from ..model.cloud import LEFT_OVER, PodInfo, PodPlace, is_usable, label_value, node_ids, place_of, pod_of, timestamp
from ..model.errors import Exit, PodplayError
from ..model.run import Run
from ..model.target import pod_if_there
from ..output import report
from ..store import cancellation, lease, pod_specs
from ..store.repository import keep_end
from . import down_after, prepare_host, save_results
from .follow import NextAttempt
from .plan import Plan
from .reconciler_client import ReconcilerClient
from .sequence import Launch, Progress

_FOREVER = 1e9  # the controller keeps its own timeouts
_UP_FIRST = "If you still want the run, run `podplay up`, then recover again."


def bring_back(
    attached: Attached, status: Status, allowed: int, patient: bool, moved: Callable[[str], None] | None = None
) -> NextAttempt | None:
    """Starts the run's next attempt, with `allowed` recoveries in all. The backend is then connected to the new pod.

    With `patient` it waits for capacity, and for another process that is recovering a run of the pod. Otherwise it
    asks each zone once, and returns None if another process is at work or has been quicker. `moved` is told the zone
    in which the pod is, or was last asked for, however the recovery ends.
    """
    store, job = attached.store, attached.run.job
    objects = remote.objects if job["store"] and (remote := store.remote(job["run"])) else store.home
    client = _client(job, objects, patient) if job["cloud"] else None
    state_store = client.state_store if client else StateStore(objects, folder_of("none", "none", job["pod"]))
    recovery = _Recovery(attached, status, allowed, patient)
    with lease.hold(state_store, job["pod"], wait=patient) as holder:
        if not holder or recovery.is_overtaken():
            return recovery.take_up() if patient else None
        try:
            return recovery.run(client, holder)
        except cancellation.Cancelled:
            if cloud := job["cloud"]:
                zone = recovery.zone or cloud["zone"]
                down_after.tell_what_is_left({**place_of(job["pod"], cloud), "zone": zone}, cloud["options"])
                report.say("A pod that was requested just now may still come up. `podplay ls` shows it.")
            raise _cancelled(job["run"]) from None
        finally:
            if moved and recovery.zone:
                moved(recovery.zone)


def _client(job: Job, objects: ObjectStore, patient: bool) -> ReconcilerClient:
    """Finds the pod's desired state. With `patient`, it waits for a store that is down."""
    pauses, told = backoff.pauses(0.3, 15.0), False
    while True:
        try:
            return ReconcilerClient.of(job, objects)
        except TransientError as error:
            if not patient:
                raise error.framed(
                    remedy="Without the store, podplay cannot tell whether another process is recovering the run. "
                    "Nothing was changed."
                ) from None
            if not told:
                report.warn(f"{error} The recovery waits for the store, as another process may be recovering the run.")
            told = True
        time.sleep(next(pauses))


def _cancelled(run: str) -> PodplayError:
    return PodplayError(
        f"The run {run} was cancelled, so it is not recovered. `podplay rerun {run}` repeats it.", Exit.CANCELLED
    )


def _attended(before: DesiredState, job: Job, specs: list[RecreateSpec], allowed: int) -> DesiredState:
    """Returns a desired state with this run alone. It goes on with a replacement of the pod that another has begun."""
    now = time.time()
    state = decisions.new_state(job["pod"], specs, [], [], now + _FOREVER, _FOREVER)
    run = decisions.new_run(job["run"], job["run"], allowed, None, now, state["expires"])
    run.update({"attempt": job["attempt"], "used": restarts.recoveries_used(job)})
    is_same_zone = decisions.zone_of(before["recipe"]) == decisions.zone_of(specs[0])
    if _is_later(before, job) and is_same_zone and not before["closed"]:
        run["used"] = max([run["used"], *(each["used"] for each in before["runs"] if each["run"] == job["run"])])
        state.update({"replacing": before["replacing"], "asked": before["asked"], "operation": before["operation"]})
    decisions.close(before, "")  # which leaves any schedule and secret of its last runs to be deleted
    state.update({"holder": before["holder"], "busy": before["busy"], "litter": before["litter"]})
    return {**state, "attended": True, "runs": [run]}


def _is_later(state: DesiredState, job: Job) -> bool:
    """Returns whether the state is that of a recovery which began after the attempt did, and so knows where the pod is."""
    return state["attended"] and state["expires"] - _FOREVER > job["created"]


def _moved(place: PodPlace, cloud: CloudRef, zones: list[str], since: float, owners: set[str | None]) -> PodInfo | None:
    """Returns the pod that has taken the place of an absent one in another zone, as `up` may have made it.

    It may still be on its way. One that is older than `since`, or that none of the `owners` has, is only a namesake.
    """
    provider, others = factory.cloud(cloud["options"]), [zone for zone in zones if zone not in (place["zone"], "all")]
    for zone in others if others and not provider.look(place) else ():
        with contextlib.suppress(PodplayError):  # the zone may be closed to the project
            pod = provider.look({**place, "zone": zone})
            created = pod["created"] if pod and _is_up_or_coming(pod) and pod["owner"] in owners else None
            if created and timestamp(created) > since:
                return pod
    return None


def _is_up_or_coming(pod: PodInfo) -> bool:
    return is_usable(pod) and pod["state"] not in (LEFT_OVER, "STOPPED", "STOPPING")


def _close(state: DesiredState) -> None:
    if state["attended"]:
        decisions.close(state, "it is recovered")


class _Recovery:
    """One recovery. `job` and `status` are those of the run's latest attempt, which has ended."""

    def __init__(self, attached: Attached, status: Status, allowed: int, patient: bool) -> None:
        self.target, self.store, self.workers = attached.target, attached.store, cast(Workers, attached.backend)
        self.job, self.status, self.allowed, self.patient = attached.run.job, status, allowed, patient
        self.zone: str | None = None  # in which the pod was last asked for

    def _attached(self, run: Run) -> Attached:
        return Attached(self.target, self.store, self.workers, run)

    def _latest(self) -> Job:
        if remote := self.store.remote(self.job["run"]):
            remote.invalidate(self.job["run"])
        return self.store.load(self.job["run"]).get("job", self.job)

    def is_overtaken(self) -> bool:
        """Returns whether another controller has begun a later attempt, as when our lease lapsed while this one slept."""
        return self._latest()["attempt"] > self.job["attempt"]

    def take_up(self) -> NextAttempt:
        self.target = self.target.other(pod_of(self._latest()), afresh=True)
        self.workers.retarget(self.target)
        return NextAttempt(self._attached(self.workers.observe(self.job["run"])))

    def _interruptible(self) -> contextlib.AbstractContextManager[None]:
        return cancellation.interruptible(self.store, self.job["run"])

    def run(self, client: ReconcilerClient | None, holder: str) -> NextAttempt:
        if cancellation.asked(self.store, self.job["run"]):
            raise _cancelled(self.job["run"])
        self.target.secrets(self.job)
        report.send(recovering=self.job["run"])
        self.workers.retarget(self.target)
        cloud = first = self.job["cloud"]
        if cloud:
            with self._interruptible():
                self._save_what_is_left(cloud)
        while restarts.recoveries_used(self.job) < self.allowed:
            if client and first:
                with self._interruptible():
                    pod = self._await_pod(client, holder, first)
                if not pod:
                    break
                cloud = {**first, "zone": pod["zone"], "nodes": node_ids(pod)}
            if started := self._start(cloud):
                if client:
                    with contextlib.suppress(StoreError):  # a state that is older than the attempt is not used
                        client.state_store.update(_close)
                return started
        return NextAttempt(self._attached(Run(self.job, settled=self.status)), self.status)

    def _save_what_is_left(self, cloud: CloudRef) -> None:
        """Collects from the workers that still answer, and refuses to replace a pod on which one has something unsaved."""
        job, target = self.job, self.target
        with contextlib.closing(Workers(target, self.store)) as workers:
            refusals = save_results.everything(target, self.store, workers)[0] if pod_if_there(target) else {}
        if self.status["cause"] and self.status["cause"]["kind"] == "shutdown":  # a host that is going can look READY
            preemption.await_reason(job, target.settings.preemption_wait)
        if refusals and not is_usable(factory.cloud(cloud["options"]).look(place_of(job["pod"], cloud))):
            raise PodplayError(
                f"{text.fold(refusals)}\nSo the pod {job['pod']} was not replaced. "
                f"`podplay recover {job['run']}` tries again.",
                Exit.PREEMPTED,
            )

    def _next_job(self) -> Job:
        job = self.job
        return {**job, "attempt": job["attempt"] + 1, "earlier": restarts.earlier_than_next(job, self.status)}

    def _note_loss(self, job: Job, reason: str) -> None:
        """Records an attempt that lost its pod before it could start."""
        run = Run(job, {}, dict.fromkeys(range(job["worker_count"]), reason))
        self.job, self.status = job, preemption.preempted(job, run.status(), reason)
        keep_end(self.store, run, self.status)
        report.say(f"The pod {job['pod']} {reason}. That used a recovery before the run could start.")

    def _saved_spec(self, place: PodPlace) -> Json | None:
        """Returns the pod's spec, which is gone once `down` has deleted the pod, here or on another machine."""
        self.store.ask(lambda objects: pod_specs.adopt(objects, place), self.job["run"])
        return pod_specs.load(place)

    def _save_spec(self, place: PodPlace, spec: Json) -> None:
        pod_specs.save(place, spec)
        self.store.ask(lambda objects: pod_specs.put(objects, place), self.job["run"])

    def _refreshed(self, place: PodPlace, cloud: CloudRef, spec: Json, poller: Poller) -> Json:
        remote = self.store.remote(self.job["run"]) if self.job["store"] else None
        while True:
            with poller.asking():
                return recreate.refreshed(place, cloud["options"], spec, remote.objects if remote else None)

    def _in_place(self, place: PodPlace, cloud: CloudRef, poller: Poller) -> PodInfo:
        """Returns a pod that the reconciler cannot replace, once it is READY. Raises unless it can be started or refilled."""
        pauses, name = backoff.pauses(5.0, 300.0, 2), place["name"]
        while True:
            spec = self._saved_spec(place)
            try:
                limit = self.target.settings.up_timeout
                if spec and (pod := recreate.repair(place, cloud["options"], spec, limit, self.store)):
                    return pod
            except CapacityError as error:
                if not self.patient:
                    raise
                poller.pause("without capacity")
                report.say(f"{error} Trying again in {(pause := next(pauses)):g} s.")
                time.sleep(pause)
                continue
            if (pod := factory.cloud(cloud["options"]).look(place)) and pod["state"] == "READY":
                return pod
            why = recreate.obstacle(name, spec) or f"The pod {name} cannot be started."
            raise PodplayError(f"{why} {_UP_FIRST}", Exit.NOT_STARTED)

    def _await_pod(self, client: ReconcilerClient, holder: str, cloud: CloudRef) -> PodInfo | None:
        """Reconciles the pod until it is READY. Returns None if the pods that were lost meanwhile have used all recoveries."""
        place, provider = place_of(self.job["pod"], cloud), factory.cloud(cloud["options"])
        allowed, own = scope.of(self.target).zones if self.target.cloud else [], (self.job["cloud"] or cloud)["zone"]
        poller, spec = Poller(place["name"], self.target.settings.up_timeout), self._saved_spec(place)
        owners: set[str | None] = {label_value(self.job["owner"])}
        if spec:
            owners.add(recreate.planned(place, cloud["options"], spec)["owner"])
        others = allowed
        with contextlib.suppress(StoreError):  # the reconciler sees to a replacement that it has begun
            if (begun := client.state_store.read()[0]) and begun["replacing"] and not begun["closed"]:
                others = [zone for zone in allowed if zone != decisions.zone_of(begun["recipe"])]
        while pod := _moved(place, cloud, others, self.job["created"], owners):
            self.zone = pod["zone"]
            if pod["state"] == "READY":
                return pod
            poller.pause(pod["state"])
        if not spec or recreate.obstacle(place["name"], spec):
            return self._in_place(place, cloud, poller)
        spec = self._refreshed({**place, "zone": own}, cloud, spec, poller)
        masked, hidden = pod_specs.masked(spec)
        client.attend(holder, hidden)
        here = place.copy()  # where the pod is to come up, and so where `down` would delete it

        def join(before: DesiredState) -> None:
            if before["attended"] or not before["runs"]:  # or else the pod comes back for an unattended run
                at = decisions.zone_of(before["recipe"])
                here["zone"] = at = at if _is_later(before, self.job) and at in (place["zone"], *allowed) else own
                specs = recreate.attended_specs(place, cloud["options"], masked, [at, *allowed])
                specs.sort(key=lambda each: decisions.zone_of(each) != at)
                before.update(_attended(before, self.job, specs, self.allowed))
                client.checksum(before)

        pauses, must_join = backoff.pauses(5.0, 300.0, 2), True
        while True:
            with poller.asking():
                if must_join:
                    client.change(join)
                    must_join = False
                if not self._saved_spec(here):
                    if (pod := provider.look(place)) and pod["state"] == "READY":  # `up` has made it since
                        self.zone = pod["zone"]
                        return pod
                    raise PodplayError(f"{recreate.obstacle(place['name'], None)} {_UP_FIRST}", Exit.NOT_STARTED)
                ticked = client.tick()
                state = ticked.desired or decisions.closed_state(place["name"])
                self.zone = zone = decisions.zone_of(state["recipe"]) or here["zone"]
                must_join = state["closed"] and not state["attended"]
                if must_join and decisions.DOWNED in state["dropped"].values():
                    raise PodplayError(
                        f"The pod {place['name']} was deleted with `down`. {_UP_FIRST}", Exit.NOT_STARTED
                    )
                if state["attended"] and zone != here["zone"]:
                    here["zone"] = zone
                    self._save_spec(here, spec)
                if state["attended"] and not self._count(state):
                    return None
                if ticked.pod == "stopped" and state["attended"] and zone == own:
                    return self._in_place(here, cloud, poller)
                if ticked.pod == "ready" and not (state["asked"] and state["asked"]["doomed"]):
                    pod = provider.look({**place, "zone": zone})
                    if pod and zone != own and pod["owner"] not in owners and not client.has_asked(state):
                        self.zone = None
                        why = f"The pod {pod['name']} in {zone} is {pod['owner'] or 'somebody else'}'s, so it is not used."
                        raise PodplayError(f"{why} Recover again with zones that leave {zone} out.", Exit.NOT_STARTED)
                    if pod and pod["state"] == "READY":
                        return pod
                self._require_hope(ticked, state, pauses)
                poller.pause(ticked.pod)

    def _count(self, state: DesiredState) -> bool:
        """Records an attempt for each new pod that the reconciler has seen lost. Returns whether a recovery is left."""
        if state["dropped"].get(self.job["run"]) == decisions.DELETED:
            why = f"The pod was not preempted, so somebody deleted {self.job['pod']} or emptied it."
            raise PodplayError(f"{why} {_UP_FIRST}", Exit.NOT_STARTED)
        lost = state["runs"][0]["used"] - 1 if state["runs"] else self.allowed
        while restarts.recoveries_used(self.job) < lost:
            self._note_loss(self._next_job(), "was lost while it came up")
        return bool(state["runs"])

    def _require_hope(self, ticked: Ticked, state: DesiredState, pauses: Iterator[float]) -> None:
        """Raises if waiting will not bring the pod. Sleeps once every zone has been asked in vain."""
        name, refused, again = self.job["pod"], state["refused"], f"`podplay recover {self.job['run']}` tries again."
        if ticked.pod == "stopped":
            raise PodplayError(f"The pod {name} is stopped. {_UP_FIRST}", Exit.NOT_STARTED)
        if refused and not refused["is_quota"] and refused["count"] > len(state["other_zones"]):
            why = f"Google Cloud refuses to replace the pod {name}: {refused['why']}."
            raise PodplayError(f"{why}\n`podplay ls` shows what is left of it, and {again}", Exit.NOT_STARTED)
        if (ticked.paused and not self.patient) or (ticked.trouble and not state["attended"]):
            raise PodplayError(f"{ticked.message}\n{again}", Exit.NOT_STARTED)
        if ticked.paused:
            report.say(f"Trying again in {(pause := next(pauses)):g} s.")
            time.sleep(pause)

    def _start(self, cloud: CloudRef | None) -> NextAttempt | None:
        """Sets the pod up and starts one attempt. Returns None if the pod is lost first."""
        job: Job = {**self._next_job(), "cloud": cloud, "created": time.time()}
        is_set_up = False
        try:
            with self._interruptible():
                launch, is_set_up = self._set_up(job), True
            if self.is_overtaken():
                return self.take_up()
            launch.start()  # brief, and not to be broken off halfway
        except PodplayError as error:
            self.workers.retarget(self.target)
            timeout = self.target.settings.preemption_wait if error.code == Exit.UNREACHABLE else 0
            with self._interruptible():
                reason = cloud and preemption.await_reason(job, timeout)
            if not (cloud and reason):
                raise
            if not is_set_up and self.job["cloud"] and self.job["cloud"]["nodes"] == cloud["nodes"]:
                report.say(f"Google Cloud now says that the pod {job['pod']} {reason}.")  # which uses no recovery
            else:
                self._note_loss(job, reason)
            return None
        if cancellation.asked(
            self.store, job["run"]
        ):  # too late to prevent the start, and perhaps too early to find it
            self.workers.stop(Run(job))
        return NextAttempt(self._attached(Run(job)))

    def _set_up(self, job: Job) -> Launch:
        self.target = self.target.other(pod_of(job), afresh=bool(job["cloud"]))
        self.workers.retarget(self.target, prepare_host.wait_for_ssh(self.target)[0] if job["cloud"] else None)
        launch = Launch(self.target, self.store, Progress(Plan(job)))
        launch.backend = self.workers
        job["created"], job["cloud"] = time.time(), self.workers.place().cloud
        launch.validate()
        launch.announce()
        launch.install_packages()
        return launch
