"""--down-after: the pod is deleted, or the user hears that it is still billing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ...module_utils.diagnosis import restarts
from ...module_utils.protocol import calls
from ...module_utils.protocol.job import ApiOptions, Job
from ..backends.factory import Attached
from ..cloud import factory
from ..model.cloud import DEAD, CloudLink, PodInfo, PodPlace, node_ids
from ..model.errors import Exit, PodplayError
from ..model.run import Run
from ..model.target import Target, pod_if_there
from ..output import report
from ..store.repository import RunRepository
from ..transport.fleet import Fleet
from .follow import Ended
from .teardown import PodKept, Policy, pending_recoveries, teardown

_FOR_THE_CONTROLLER = 120.0  # a controller that follows the run collects it, and deletes the pod itself


@dataclass
class DownAfter:
    owed: CloudLink | None = None  # the pod that still has to be deleted
    run: str | None = None  # that keeps it from being deleted now
    by_the_pod: bool = False  # which then goes whatever becomes of this controller

    def promise(self, target: Target, run: str | None = None) -> None:
        """Notes that the pod is to be deleted, so that a command which ends early says that it is still billing.

        The launcher says so for a command that it interrupts.
        """
        if not target.settings.down_after:
            return
        cloud = pod.cloud if not target.cluster and (pod := pod_if_there(target)) else None
        if not cloud or target.check_mode or factory.is_own(cloud["pod"]):
            report.send(billing=None)
            return
        name, first = cloud["pod"]["name"], self.owed is None
        self.owed, self.run = cloud, run
        if self.by_the_pod:
            report.send(billing=None)
        elif not report.send(billing=_still_billing(name, run)) and first and not run:
            report.say(
                f"If this playbook is interrupted, the pod {name} stays and bills until `podplay down --pod {name}`."
            )

    def follow(self, zone: str) -> None:
        """Notes the zone in which a recovery has the pod now. Until a run starts there, the pod does not delete itself."""
        if self.owed:
            self.owed, self.by_the_pod = {**self.owed, "pod": {**self.owed["pod"], "zone": zone}}, False

    def require_possible(self, target: Target, run: Run | None = None) -> None:
        """Refuses --down-after where it cannot work. `run` is one that was started earlier, perhaps long ago."""
        if not target.settings.down_after:
            return
        if not run and target.settings.detach and not target.settings.store:
            raise PodplayError(
                "With --detach, --down-after needs a --store, in which the pod leaves the logs before it deletes itself."
            )
        if target.cluster:
            raise PodplayError("--down-after does not apply on Kubernetes.")
        if run and not pod_if_there(target):
            report.warn(f"--down-after deletes nothing, as the pod {run.job['pod']} is not READY. See `podplay ls`.")
            return
        pod = target.pod()
        if not pod.cloud or factory.is_own(pod.cloud["pod"]):
            raise PodplayError(
                "--down-after can only delete a Cloud TPU pod, and not from one of that pod's own workers. "
                "Drop the flag."
            )
        now = pod.cloud_ref()
        if run and run.job["cloud"] and now and run.job["cloud"]["nodes"] != now["nodes"]:
            raise PodplayError(f"The run {run.id} ran on an earlier pod of this name, so --down-after does not apply.")

    def leave_to_the_pod(self, target: Target, fleet: Fleet, job: Job) -> float | None:
        """Returns the idle time after which the pod is to delete itself, if it is. A worker that could not do so refuses."""
        if not (job.get("down_after") and job["cloud"]):
            return None
        problem = fleet.call(calls.CHECK_DOWN_AFTER, job).problem()
        self.by_the_pod = not problem
        if problem and job["attempt"] == 1:
            raise PodplayError(f"The pod could not delete itself, so nothing was started.\n{problem}", Exit.NOT_STARTED)
        if problem:
            report.warn(f"The pod will not delete itself after this attempt.\n{problem}")
            return None
        return 0.0 if target.settings.detach or not self.owed else _FOR_THE_CONTROLLER

    def started(self, job: Job) -> None:
        if self.by_the_pod:
            report.send(billing=None)
            report.say(f"The pod {job['pod']} deletes itself once its runs have ended and are in the store.")

    def warn_of_old_runs(self, store: RunRepository, job: Job) -> None:
        """Warns of a run that was preempted and then forgotten, which would keep every later pod of the name billing."""
        if self.owed and job["attempt"] == 1 and (why := _awaited_from_earlier_pods(store, self.owed["pod"])):
            report.warn(f"The pod {job['pod']} may stay after this run, and go on billing.\n{why}")

    @contextlib.contextmanager
    def told_of_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._give_up()
            raise

    def carry_out(self, attached: Attached, ended: Ended) -> bool:
        """Deletes the pod, and returns whether it did. It comes after the verdict, which a refusal here does not hide."""
        if not self.owed:
            return False
        self.run = None
        if ended.status["state"] == "preempted" and restarts.may_recover(attached.run.job):
            report.warn(f"The pod is kept for `podplay recover {attached.run.id}`.")
        elif self.by_the_pod:
            return self._after_the_others(attached, self.owed)
        elif not ended.collected:
            again = f"`podplay collect {attached.run.id}`"
            report.warn(f"The pod was not deleted, because not all of the run was collected. See {again}.")
        elif _delete(attached, self.owed, must=ended.status["state"] == "succeeded"):
            self.owed = None
            return True
        self._give_up()
        return False

    def _after_the_others(self, attached: Attached, cloud: CloudLink) -> bool:
        """Deletes the pod at once if nothing keeps it. Otherwise the pod's own monitors go on waiting."""
        self.owed, name = None, cloud["pod"]["name"]
        attached.backend.close()  # or it would count as a login
        try:
            policy = Policy(only_if_idle=True, reason="down_after")
            teardown(attached.target, attached.store, cloud["options"], cloud["pod"], policy)
        except PodplayError as error:
            why = str(error).partition("\nThe pod was not deleted.")[0]
            report.say(f"{why}\nThe pod {name} deletes itself once it is idle and its runs are saved.")
            return False
        return True

    def _give_up(self) -> None:
        if cloud := self.owed:
            self.owed = None
            tell_what_is_left(cloud["pod"], cloud["options"], self.run)


def _awaited_from_earlier_pods(store: RunRepository, pod: PodInfo) -> str | None:
    """Says which run of an earlier pod of this name a recovery would bring back, or why the store cannot tell."""
    from ...module_utils.autostop import pending_recovery
    from ...module_utils.store import run_index
    from ...module_utils.store.interface import StoreError

    try:
        for job in pending_recoveries(store, pod):
            is_earlier = job["cloud"] and job["cloud"]["nodes"] != node_ids(pod)
            if is_earlier and not (store.objects and run_index.live_state(store.objects, job)):
                return pending_recovery.explain(job)
    except (PodplayError, StoreError) as error:
        return str(error)
    return None


def _still_billing(pod: str, run: str | None = None) -> str:
    later = f", and so does `podplay wait {run} --down-after` once the run has ended" if run else ""
    return f"The pod {pod} was not deleted and is still billing. `podplay down --pod {pod}` deletes it{later}."


def tell_what_is_left(pod: PodPlace, options: ApiOptions, run: str | None = None) -> None:
    name = pod["name"]
    try:
        found = factory.cloud(options).look(pod)
        state = found["state"] if found else None
    except PodplayError:
        state = "READY"
    if state in DEAD:
        report.warn(f"The pod {name} is {state}, and uses quota until `podplay down --pod {name}`.")
    elif state == "READY":
        report.warn(_still_billing(name, run))
    elif state and state != "DELETING":
        report.warn(f"The pod {name} is {state}, and is billing once it is up. `podplay down --pod {name}` deletes it.")
    report.send(billing=None)


def _delete(attached: Attached, cloud: CloudLink, must: bool) -> bool:
    pod = cloud["pod"]
    report.send(billing=f"The pod {pod['name']} may still be billing. `podplay down --pod {pod['name']}` deletes it.")
    try:
        teardown(attached.target, attached.store, cloud["options"], pod, Policy(reason="down_after"))
    except PodplayError as error:
        if must and not isinstance(error, PodKept):
            raise
        report.warn(str(error))
        return False
    report.send(billing=None)
    return True
