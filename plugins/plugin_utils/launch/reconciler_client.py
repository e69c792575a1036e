"""Runs the reconciler on a controller, with the user's rights, and follows and cancels the runs of a desired state."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

from ...module_utils.diagnosis.explanation import explain
from ...module_utils.diagnosis.status import Status
from ...module_utils.gcp.rest import Failure
from ...module_utils.protocol.desired_state import DesiredState
from ...module_utils.protocol.job import ApiOptions, Job
from ...module_utils.protocol.wire import Json
from ...module_utils.reconciler import checksums, decisions, reconcile, state_store
from ...module_utils.reconciler.state_store import UrlAllowlist
from ...module_utils.store import addresses, run_index, run_phase
from ...module_utils.store.interface import ObjectStore, Outage, StoreError
from ...module_utils.system import backoff, files
from .. import home
from ..backends.factory import Attached
from ..backends.workers.backend import Workers
from ..cloud import recreate
from ..cloud.google.failures import TransientError
from ..cloud.google.schedule import Services
from ..cloud.google.tokens import UserToken
from ..model.cloud import PodInfo, PodPlace, place_of, pod_of
from ..model.errors import Exit, PodplayError
from ..model.run import Run
from ..output import report

if TYPE_CHECKING:
    from ..cloud.scope import Scope

_TIDYING = 300.0
_LONGEST_PAUSE = 15.0


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (StoreError, Failure) as error:
        if isinstance(error, Outage) or (isinstance(error, Failure) and error.passing):
            raise TransientError(str(error), Exit.UNREACHABLE) from None
        raise PodplayError(str(error), Exit.NOT_STARTED) from None


def _open(store: str) -> ObjectStore:
    return addresses.open_store(store, UserToken())


class ReconcilerClient:
    """Reads and reconciles one pod's desired state. It runs the same tick as the schedule does, so the two cannot conflict."""

    def __init__(self, objects: ObjectStore, pod: PodPlace, options: ApiOptions, run: str | None = None) -> None:
        self.services = Services(pod["project"], options)
        self.allowlist = UrlAllowlist(pod["project"], pod["name"], self.services.endpoint)
        with explained():
            self.state_store = state_store.find(objects, self.allowlist, pod["zone"], run)
        self._place, self._options = pod, options
        self._pin_file = f"{self.state_store.folder.split('/')[1]}.json"
        self._cloud, self._last_message = reconcile.Cloud(self.services.token, self._trusts, self.services.headers), ""

    def attend(self, holder: str, hidden: dict[str, str]) -> None:
        """Makes the ticks from now on use a lease that this process holds, and metadata that the state only has markers of."""
        self._cloud.holder, self._cloud.hidden = holder, hidden
        self._cloud.asked = self._pins().get("asked")

    def has_asked(self, desired: DesiredState) -> bool:
        return self._cloud.has_asked(desired)

    def is_elsewhere(self, desired: DesiredState) -> bool:
        """Returns whether the state is that of a pod which has left this zone, and so not that of the pod which is here now."""
        return decisions.zone_of(desired["recipe"]) != self._place["zone"]

    def _pins(self) -> Json:
        return files.read_json(str(home.path("pins", self._pin_file))) or {}

    def _pin(self, **pins: object) -> None:
        files.write_json(str(home.folder("pins") / self._pin_file), {**self._pins(), **pins})

    def checksum(self, desired: DesiredState) -> str:
        """Records on this machine that the state's specs are of its own making, and returns their checksum."""
        self._pin(recipe=checksums.of_specs(desired))
        return checksums.of_specs(desired)

    def _trusts(self, desired: DesiredState, action: str) -> bool:
        """Returns whether something outside the store confirms what the user's credentials are about to be used for.

        This machine's own record does, and so does the program of the schedule's job. To delete a pod by its own name,
        it is enough that the pod's metadata names this store.
        """
        digest, pod = checksums.of_specs(desired), desired["recipe"]["pod"]
        if self._pins().get("recipe") == digest:
            return True
        is_by_name = pod["delete"].partition("?")[0].endswith(f"/{self.allowlist.pod}")
        store, place = self.state_store.objects.address, self._place.copy()
        place["zone"] = decisions.zone_of(desired["recipe"])
        if action == "delete" and is_by_name and recreate.state_store_of(place, self._options) == store:
            return True
        with contextlib.suppress(Failure):
            jobs = (self._cloud.client.get(url) for url in desired["schedule"] if "/v2/" in url)
            return any(digest in json.dumps(job) for job in jobs)
        return False

    @classmethod
    def of(cls, job: Job, objects: ObjectStore | None = None) -> ReconcilerClient:
        if not (cloud := job["cloud"]):
            raise PodplayError(f"The run {job['run']} is not on a Google Cloud pod.")
        return cls(objects or _open(job["store"] or ""), place_of(job["pod"], cloud), cloud["options"], job["run"])

    def read_state(self) -> DesiredState | None:
        """Returns the state of the pod's unattended runs."""
        with explained():
            desired = self.state_store.read()[0]
        return None if desired and desired["attended"] else desired

    def change(self, change: Callable[[DesiredState], object]) -> None:
        with explained():
            self.state_store.update(change)

    def tick(self) -> reconcile.Ticked:
        asked = self._cloud.asked
        try:
            with explained():
                ticked = reconcile.once(self.state_store, self._cloud)
        finally:
            if self._cloud.holder and self._cloud.asked != asked:
                self._pin(asked=self._cloud.asked)
        message = f"{ticked.message} {ticked.trouble or ''}".strip()
        if (
            ticked.acted or ticked.trouble or ticked.paused or _refusal(ticked.desired)
        ) and self._last_message != message:
            report.say(message)
            self._last_message = message
        return ticked

    def rounds(self, deadline: float | None, acting: bool = True) -> Iterator[DesiredState | None]:
        """Yields the desired state until the deadline, after a tick each time if `acting`. An outage is waited out."""
        pauses = backoff.pauses(0.3, _LONGEST_PAUSE, 1.3)
        while deadline is None or time.monotonic() < deadline:
            try:
                desired = self.tick().desired if acting else self.read_state()
            except PodplayError as error:
                if error.code != Exit.UNREACHABLE:
                    raise
                report.send(waiting=str(error))
            else:
                yield desired
            time.sleep(next(pauses))

    def tidy(self, change: Callable[[DesiredState], object], ended: Sequence[Run] = ()) -> None:
        """Changes the desired state, and takes the steps that follow. What is left undone is left to the next tick.

        Waits until the `ended` runs are dropped too, which our tick does not do while another is at work or is quicker.
        """
        why = "the pod that was requested for it cannot be deleted yet"
        tried: list[str] = []
        try:
            self.change(change)
            for desired in self.rounds(time.monotonic() + _TIDYING):
                if not desired:
                    return
                if desired["closed"] or (
                    decisions.is_wanted(desired) and not any(_has(desired, run.id) for run in ended)
                ):
                    if not desired["litter"]:
                        return
                    if desired["litter"] == tried:  # or else another tick may have only just added to it
                        why = "not all of its cloud resources could be deleted"
                        break
                    tried = desired["litter"]
        except PodplayError as error:
            why = str(error).rstrip(".")
        report.warn(
            f"The clean-up after the unattended run is incomplete: {why}. The scheduled recovery check keeps trying. "
            "`podplay ls` shows what is still billing."
        )


def _refusal(desired: DesiredState | None) -> str | None:
    """Returns why Google Cloud refuses to replace the pod, if it does and a run is still wanted."""
    refused = desired["refused"] if desired and decisions.is_wanted(desired) else None
    return refused["why"] if refused else None


def _has(desired: DesiredState | None, run: str) -> bool:
    return bool(desired and any(each["run"] == run for each in desired["runs"]))


def _note_use(desired: DesiredState, runs: Sequence[Run]) -> None:
    """Records that a run has started on the new pod, so that no tick deletes it. The store may not show the start yet."""
    started = {run.id: run.job["attempt"] for run in runs if any("started" in each for each in run.reached().values())}
    in_use = any(started.get(each["run"], 0) >= each["attempt"] for each in desired["runs"])
    if in_use and desired["asked"] and desired["asked"]["handed"]:
        desired["asked"] = None


def drop_launch(desired: DesiredState, order: str) -> None:
    for run in [run for run in desired["runs"] if run["order"] == order]:
        decisions.drop(desired, run, "its launch failed")


def withdraw(job: Job) -> None:
    ReconcilerClient.of(job).tidy(lambda desired: drop_launch(desired, job["run"]))


def cancel(runs: Sequence[Run]) -> bool:
    try:
        client = ReconcilerClient.of(runs[0].job)
        desired = client.read_state()
        wanted = [run for run in runs if _has(desired, run.id)]
        with explained():
            for run in wanted:
                run_index.cancel(client.state_store.objects, run.id)
    except PodplayError as error:
        if not runs[0].job.get("unattended"):
            report.warn(str(error))
            return False
        raise PodplayError(f"{error}\nSo the run may still come back by itself. Cancel it again.", error.code) from None
    why = desired and desired["dropped"].get(runs[0].id)  # a tick may have seen the cancel already
    if wanted or (desired and why and (desired["litter"] or not desired["closed"])):
        client.tidy(lambda now: _note_use(now, wanted), wanted)
    return bool(wanted) or why == run_phase.CANCELLED


def tick_for(job: Job, check_mode: bool) -> tuple[bool, str] | None:
    client = ReconcilerClient.of(job)
    if not _has(client.read_state(), job["run"]):
        return None
    if check_mode:
        return False, "comes back by itself, and a dry run does not run its recovery check"
    acted = False
    for ticked in reconcile.series(client.tick):
        acted |= ticked.acted
    if ticked.trouble:
        raise PodplayError(
            f"The run {job['run']} is not back yet. The next recovery check tries again.", Exit.PREEMPTED
        )
    if why := ticked.desired and ticked.desired["dropped"].get(job["run"]):
        return acted, f"does not come back by itself: {why}"
    if why := _refusal(ticked.desired):
        return acted, f"comes back by itself only if Google Cloud stops refusing its pod: {why}"
    return acted, "comes back by itself" + (" once the pod is up" if acted else f". {ticked.message.rstrip('.')}")


def _take_up(attached: Attached, job: Job) -> Attached | None:
    """Finds the run again, on the pod that `job` names and in the store. Returns None if there is no more to follow."""
    target = attached.target.other(pod_of(job), afresh=True)
    cast(Workers, attached.backend).retarget(target)
    latest = attached._replace(target=target).again()
    return latest if latest.run.job["attempt"] > attached.run.job["attempt"] or latest.run.is_live() else None


def _await_next(attached: Attached, client: ReconcilerClient, deadline: float | None) -> Attached | None:
    run, objects = attached.run, client.state_store.objects
    for desired in client.rounds(deadline, acting=run.job["owner"] == home.owner()):
        with contextlib.suppress(PodplayError), explained():  # the pod may be going again
            job = run_index.read(objects, run.id).get("job", run.job)
            is_back = job["attempt"] > run.job["attempt"] and run_index.records(objects, job)
            if is_back and (latest := _take_up(attached, job)):
                report.say(f"The run {run.id} is back, on attempt {latest.run.job['attempt']}.")
                return latest
        if not _has(desired, run.id):
            why = (desired and desired["dropped"].get(run.id)) or "the store no longer lists it as unattended"
            if why == run_phase.CANCELLED:
                raise PodplayError(f"The run {run.id} was cancelled, so it is not recovered.", Exit.CANCELLED)
            report.say(f"The run {run.id} will not be recovered: {why}.")
            return None
        report.send(waiting=f"{run.job['pod']} is coming back")
    raise PodplayError(f"The run {run.id} has not ended yet, and comes back by itself.", Exit.STILL_RUNNING)


def next_attempt(attached: Attached, status: Status, deadline: float | None) -> Attached | None:
    run = attached.run
    try:
        client = ReconcilerClient.of(run.job)
        desired, objects = client.read_state(), client.state_store.objects
        if not desired or not (_has(desired, run.id) or run.id in desired["dropped"]):
            return None
        with explained():
            warned = any(record.get("noticed") for record in run_index.records(objects, run.job).values())
    except PodplayError as error:
        report.warn(f"{error}\nWhether the run comes back by itself is unknown.")
        return None
    cause = status["cause"]
    on_a_bad_pod = (
        cause and cause["kind"] == "setup" and (desired["asked"] or desired["replacing"])
    )  # which is replaced
    if status["state"] == "preempted" or on_a_bad_pod or (warned and status["state"] != "cancelled"):
        if cause and _has(desired, run.id):
            report.say(explain({**status, "cause": {**cause, "remedy": "Waiting for it to come back."}}))
        return _await_next(attached, client, deadline)
    if status["state"] == "lost":  # which may be this machine's network, or an attempt that has only just been begun
        with contextlib.suppress(PodplayError):
            if latest := _take_up(attached, run.job):
                return latest
        if _has(desired, run.id):
            report.warn(f"The run still comes back if its pod was preempted. `podplay cancel {run.id}` gives that up.")
        return None

    def let_go(now: DesiredState) -> None:
        _note_use(now, [run])
        for each in [each for each in now["runs"] if each["run"] == run.id and each["attempt"] <= run.job["attempt"]]:
            decisions.drop(now, each, f"it has ended ({status['state']})")

    if _has(desired, run.id) and run.job["owner"] == home.owner():
        client.tidy(let_go)
    return None


def is_awaited(pod: PodInfo, options: ApiOptions) -> bool:
    try:
        store = recreate.state_store_of(pod, options)
        client = ReconcilerClient(_open(store), pod, options) if store else None
        if not (client and (desired := client.read_state())) or client.is_elsewhere(desired):
            return False
    except PodplayError as error:
        report.warn(
            f"podplay cannot tell whether {pod['name']} has an unattended run. "
            f"If it has, deleting the pod gives up that run's recovery.\n{error}"
        )
        return False
    return decisions.is_wanted(desired) and desired["expires"] > time.time()


def dismiss(pod: PodInfo, options: ApiOptions) -> None:
    """Drops the unattended runs of a pod. The pod's own metadata names the store that has its desired state."""
    try:
        if store := recreate.state_store_of(pod, options):
            _dismiss(ReconcilerClient(_open(store), pod, options), by_hand=True)
    except PodplayError as error:
        report.warn(
            f"If {pod['name']} has an unattended run, its recovery could not be turned off. Cancel that run.\n{error}"
        )


def dismiss_absent(store: str, where: Scope, name: str) -> None:
    options = where.facts["api"]
    for project in where.projects:
        with explained():
            objects = _open(addresses.normal(store))
            found = state_store.states_of(objects, UrlAllowlist(project, name, Services(project, options).endpoint))
        for _, desired in found:
            zones = [decisions.zone_of(spec) for spec in decisions.specs_of(desired)]
            if {*(zones if desired["replacing"] else zones[:1]), "all"} & set(where.zones):
                pod = PodPlace(name=name, project=project, zone=zones[0], queued_resource=None)
                pod["api"] = "compute" if "/compute/" in desired["recipe"]["pod"]["url"] else "tpu"
                _dismiss(ReconcilerClient(objects, pod, options), by_hand=False)


def _dismiss(client: ReconcilerClient, by_hand: bool) -> None:
    """Drops all of a pod's runs. With `by_hand`, the caller goes on to delete the pod, which a tick then leaves alone."""

    def drop(desired: DesiredState) -> None:
        decisions.drop_all(desired, decisions.DOWNED)
        if by_hand and desired["busy"] < time.time():
            desired.update({"asked": None, "replacing": False})

    if (desired := client.read_state()) and not desired["closed"] and not client.is_elsewhere(desired):
        client.tidy(drop)
        for run in desired["runs"]:
            report.say(f"The run {run['run']} will not come back by itself.")
