"""--all-pods: one step on each of the inventory's pods in turn, whatever has become of it on the others."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from ..model.errors import PodplayError
from ..output import report
from . import roster
from .play import Play
from .roll_call import TaskResult

_STEPS = ("status", "doctor", "exec", "prune")


def is_asked(play: Play, step: str) -> bool:
    return step in _STEPS and play.lead().settings.all_pods


def in_turn(play: Play, step: str, present: Collection[str]) -> Iterator[tuple[str, set[str]]]:
    """Each pod, with those of its hosts that are present. What is reported meanwhile goes under its name."""
    settings = play.lead().settings
    if step == "status" and settings.run:
        raise PodplayError(f"The run {settings.run} is on one pod. Name the run or give --all-pods, not both.")
    pods = {name: set(hosts) & set(present) for name, hosts in sorted(roster.pods(play).items())}
    if not any(pods.values()):
        roster.choose(play, None, present)  # which says why
    for pod in play.cloud["pods"] if play.cloud else ():
        if pod["state"] != "READY":
            report.warn(f"The pod {pod['name']} is {pod['state']}, and is left out.")
    documents = {}
    for name, hosts in pods.items():
        if hosts:
            report.send(pod=name)
            with report.section(name, heading=not settings.json) as section:
                yield name, hosts
            documents[name] = {"result": section.result, "error": section.error}
    if settings.json:
        report.result(documents)


def merged(results: Mapping[str, TaskResult]) -> TaskResult:
    """For a task that runs once."""
    total: TaskResult = {"changed": any(each["changed"] for each in results.values()), "pods": results}
    if failed := {pod: each for pod, each in results.items() if each.get("failed")}:
        message = "\n".join(f"{pod}: {each['msg']}" for pod, each in failed.items())
        total.update(failed=True, msg=message, exit_code=next(iter(failed.values()))["exit_code"])
    return total
