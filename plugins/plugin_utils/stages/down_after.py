"""--down-after: the pod is deleted, or the user hears that it is still billing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...module_utils.protocol.wire import Json
from ..context import Context
from ..model.cloud import DEAD
from ..model.errors import PodplayError
from ..output import report
from ..providers import choice

if TYPE_CHECKING:
    from ..runs import Run


def promise(context: Context, run: str | None = None) -> None:
    """From here on, a command that ends early says what it left. The launcher does so for one that it interrupts."""
    if not context.settings.down_after:
        return
    cloud = context.pod.cloud if context.has_workers() else None
    if not cloud or context.pretend or choice.is_own(cloud["pod"]):
        report.send(billing=None)
        return
    name, first = cloud["pod"]["name"], context.to_delete is None
    context.to_delete = {"cloud": cloud, "run": run}
    if not report.send(billing=_still_billing(name, run)) and first and not run:
        report.say(f"If this playbook is interrupted, the pod {name} stays and bills until `podplay down`.")


def _still_billing(pod: str, run: str | None = None) -> str:
    later = f", and so does `podplay wait {run} --down-after` once the run has ended" if run else ""
    return f"The pod {pod} was not deleted and is still billing. `podplay down --pod {pod}` deletes it{later}."


def tell_what_is_left(cloud: Json, run: str | None = None) -> None:

    pod = cloud["pod"]
    try:
        found = choice.cloud(cloud["options"]).look(pod)
        state = found["state"] if found else None
    except PodplayError:
        state = "READY"
    if state in DEAD:
        report.warn(f"The pod {pod['name']} is {state}, and uses quota until `podplay down --pod {pod['name']}`.")
    elif state == "READY":
        report.warn(_still_billing(pod["name"], run))
    elif state and state != "DELETING":
        report.warn(
            f"The pod {pod['name']} is {state}, and is billing once it is up. "
            f"`podplay down --pod {pod['name']}` deletes it."
        )
    report.send(billing=None)


def give_up(context: Context) -> None:
    if owed := context.to_delete:
        context.to_delete = None
        tell_what_is_left(owed["cloud"], owed["run"])


def require_possible(context: Context, run: Run) -> None:
    """For `wait`, whose run may be of long ago."""
    if not context.has_workers():
        report.warn(f"--down-after deletes nothing, as the pod {run.job['pod']} is not READY. See `podplay ls`.")
        return
    cloud = context.pod.cloud
    if not cloud or choice.is_own(cloud["pod"]):
        raise PodplayError("--down-after deletes a Cloud TPU pod, and not the one that it runs on. Drop it here.")
    ran_on = run.job["cloud"]
    if ran_on and ran_on["nodes"] != {node["name"]: node["id"] for node in cloud["pod"]["nodes"]}:
        raise PodplayError(f"The run {run.id} ran on an earlier pod of this name, so --down-after does not apply.")


def carry_out(context: Context, run: Run, status: Json) -> None:
    """After the verdict, which a refusal here does not hide."""
    if not context.to_delete:
        return
    context.to_delete["run"] = None
    if status["state"] == "preempted" and run.job["attempt"] <= (run.job["recover"] or 0):
        report.warn(f"The pod is kept for `podplay recover {run.id}`.")
    elif not context.state.get("collected"):
        report.warn("The pod was not deleted, because not all of the run was collected. See `podplay collect`.")
    else:
        _delete(context, context.to_delete["cloud"], status)
    give_up(context)


def _delete(context: Context, cloud: Json, status: Json) -> None:
    from . import saving

    pod = cloud["pod"]
    report.send(billing=f"The pod {pod['name']} may still be billing. `podplay down --pod {pod['name']}` deletes it.")
    try:
        saving.before_deletion(context, pod, force=False)
    except PodplayError as error:
        report.warn(str(error))
        return
    try:
        choice.cloud(cloud["options"]).delete(pod)
    except PodplayError as error:
        if status["state"] == "succeeded":
            raise
        report.warn(str(error))
        return
    context.changed, context.to_delete = True, None
    report.send(billing=None)
    report.say(f"The pod {pod['name']} is deleted.")
