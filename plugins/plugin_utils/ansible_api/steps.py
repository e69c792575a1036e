"""The steps that the roles' tasks can name, and how one is carried out for a pod. A verb is imported when its step runs."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from .. import commands
from ..backends.factory import repository_for
from ..launch.sequence import Launch, Progress
from ..model.errors import PodplayError, explained
from ..model.pod import Pod
from ..model.settings import of_roles
from ..model.target import PerWorker, Result
from ..transport import connection_holder
from ..transport.fleet import Fleet, raise_file_limit
from .target import PlayTarget


class Reach(Enum):
    EACH = "the hosts that run the task, each with a result of its own"
    ALL = "the hosts that run the task, which have to be a whole pod"
    POD = "the pod of the hosts that run the task, whichever of its workers those are"
    CLOUD = "a pod that the play need have no host of"
    HERE = "no pod: only what the controller remembers"


class Step(NamedTuple):
    work: Callable[[Launch], Result | PerWorker]
    reach: Reach
    shaped_by: tuple[str, ...] = ()  # hosts that differ in one of these settings are served apart


def _function(name: str) -> Callable[..., Result | PerWorker]:
    """Imports a function of commands/, given as FILE.FUNCTION."""
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f"{commands.__name__}.{module}"), function)  # type: ignore[no-any-return]


def _step(name: str, reach: Reach, *shaped_by: str) -> Step:
    return Step(lambda launch: _function(name)(launch), reach, shaped_by)


def _verb(name: str, reach: Reach, *shaped_by: str) -> Step:
    return Step(lambda launch: _function(name)(launch.target, launch.store), reach, shaped_by)


def _to_its_state(launch: Launch) -> Result | PerWorker:
    return STEPS["down" if launch.target.settings.pod_state == "absent" else "up"].work(launch)


def _start_and_follow(launch: Launch) -> Result | PerWorker:
    started = _function("run.start")(launch)
    return started if launch.target.check_mode else _function("run.follow")(launch)


STEPS: dict[str, Step] = {
    # A launch, in its order.
    "recall": _step("rerun.recall", Reach.POD),
    "plan": _step("run.prepare", Reach.ALL),
    "plan_setup": _step("setup.prepare", Reach.EACH),
    "host": _step("setup.find_host_needs", Reach.EACH),
    "forget_logins": _step("setup.forget_logins", Reach.EACH),
    "uv": _step("setup.install_uv", Reach.EACH, *of_roles("uv")),
    "checkout": _step("setup.check_out", Reach.EACH, *of_roles("checkout")),
    "venv": _step("setup.install_packages", Reach.EACH, *of_roles("uv", "checkout", "venv"), "script", "image"),
    "finish_setup": _step("setup.finish", Reach.EACH),
    "start": _step("run.start", Reach.ALL),
    "follow": _step("run.follow", Reach.POD),
    # A run.
    "status": _verb("status.status", Reach.POD),
    "logs": _verb("logs.logs", Reach.POD),
    "wait": _verb("wait.wait", Reach.POD),
    "collect": _verb("collect.collect", Reach.POD),
    "cancel": _verb("cancel.cancel", Reach.POD),
    "recover": _verb("recover.recover", Reach.POD),
    "profile": _verb("profile.profile", Reach.POD),
    "stacks": _verb("stacks.stacks", Reach.POD),
    "top": _verb("top.top", Reach.POD),
    "debug": _verb("debug.debug", Reach.POD),
    "shell": _verb("shell.shell", Reach.ALL),
    "metrics": _verb("metrics.metrics", Reach.POD),
    "tensorboard": _verb("tensorboard.tensorboard", Reach.POD),
    "report": _verb("report.write_report", Reach.POD),
    # History.
    "runs": _verb("runs.runs", Reach.HERE),
    "diff": _verb("diff.diff", Reach.HERE),
    "usage": _verb("usage.usage", Reach.HERE),
    # The modules `run` and `run_info`.
    "find": _verb("runs.on_the_pod", Reach.POD),
    "start_and_follow": Step(_start_and_follow, Reach.ALL),
    # Chores.
    "drain": _verb("drain.drain", Reach.POD),
    "undrain": _verb("drain.undrain", Reach.POD),
    "exec": _step("exec.execute", Reach.EACH, "worker", "in_project", "repo"),
    "cp": _verb("cp.copy", Reach.EACH, "worker", "paths", "in_project", "repo"),
    "free": _verb("free.free", Reach.EACH, "worker", "chips", "force"),
    "prune": _verb("prune.prune", Reach.EACH, "worker", "older_than", "force", "yes"),
    "doctor": _verb("doctor.doctor", Reach.EACH, "min_disk"),
    "ssh": _verb("ssh.ssh", Reach.ALL),
    "forward": _verb("ssh.forward", Reach.ALL),
    # Pods.
    "pod": Step(_to_its_state, Reach.CLOUD),
    "up": _verb("up.up", Reach.CLOUD),
    "down": _verb("down.down", Reach.CLOUD),
    "ls": _verb("ls.ls", Reach.CLOUD),
}


class Outcome(NamedTuple):
    result: Result | PerWorker | None  # None: it failed as a whole
    problem: PodplayError | None


class _Carried(NamedTuple):
    progress: Progress
    pod: Pod | None


def resumed(target: PlayTarget, playbook: str) -> Launch | None:
    """Returns the launch that an earlier task has left, with its connections and so its claims."""
    raise_file_limit()
    if not (kept := connection_holder.take(playbook)):
        return None
    carried: _Carried = kept[0]
    target.described, fleet = carried.pod, None
    if carried.pod:
        fleet = Fleet(carried.pod, traceless=target.check_mode, may_fork=True)
        fleet.sessions = kept[1]
    return Launch(target, repository_for(target), carried.progress, fleet)


def perform(step: Step, target: PlayTarget, launch: Launch | None, apart: bool, playbook: str | None) -> Outcome:
    """Runs a step. With `playbook`, a launch that is not finished is left for the next task."""
    try:
        launch = launch or Launch(target, repository_for(target))
        launch.apart = apart
        with launch.progress.down_after.told_of_failure():
            result = step.work(launch)
        problem = result.problem if isinstance(result, PerWorker) else None
        if playbook and not problem and (isinstance(result, PerWorker) or not result.get("finished")):
            fleet = launch.open_fleet()
            connection_holder.leave(
                playbook, _Carried(launch.progress, fleet.pod if fleet else None), fleet.sessions if fleet else {}
            )
            return Outcome(result, None)
        if not target.check_mode:
            launch.store.flush_outbox()
    except Exception as error:
        result, problem = None, explained(error)
        if (earlier := launch and launch.problem()) and earlier is not problem:
            problem = earlier.and_also(problem)
    if launch:
        launch.backend.close()
    return Outcome(result, problem)


def abandon(playbook: str) -> None:
    """Releases the claims of a launch whose last steps did not run."""
    for session in kept[1].values() if (kept := connection_holder.take(playbook)) else ():
        session.close()
