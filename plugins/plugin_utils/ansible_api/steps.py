"""The steps that the roles' tasks can name."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from ..launch.sequence import Launch
from ..model.results import PerWorker, Result
from ..model.settings import of_roles
from ..model.target import Target
from ..store.seam import RunStore
from ..verbs import (
    cancel,
    collect,
    cp,
    debug,
    diff,
    doctor,
    down,
    free,
    logs,
    ls,
    profile,
    prune,
    recover,
    rerun,
    run,
    runs,
    setup,
    ssh,
    stacks,
    status,
    top,
    up,
    wait,
)
from ..verbs.exec import execute

Verb = Callable[[Target, RunStore], Result | PerWorker]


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


def _verb(verb: Verb, reach: Reach, *shaped_by: str) -> Step:
    return Step(lambda launch: verb(launch.target, launch.store), reach, shaped_by)


def _to_its_state(target: Target, store: RunStore) -> Result:
    return down.down(target, store) if target.settings.pod_state == "absent" else up.up(target, store)


STEPS = {
    # A launch, in its order.
    "recall": Step(rerun.recall, Reach.POD),
    "plan": Step(run.prepare, Reach.ALL),
    "plan_setup": Step(setup.prepare, Reach.EACH),
    "host": Step(setup.size_up_hosts, Reach.EACH),
    "forget_logins": Step(setup.forget_logins, Reach.EACH),
    "uv": Step(setup.install_uv, Reach.EACH, of_roles("uv")),
    "checkout": Step(setup.check_out, Reach.EACH, of_roles("checkout")),
    "venv": Step(setup.install_packages, Reach.EACH, (*of_roles("uv", "checkout", "venv"), "script", "image")),
    "finish_setup": Step(setup.finish, Reach.EACH),
    "start": Step(run.start, Reach.ALL),
    "follow": Step(run.follow, Reach.POD),
    # A run.
    "status": _verb(status.status, Reach.POD),
    "logs": _verb(logs.logs, Reach.POD),
    "wait": _verb(wait.wait, Reach.POD),
    "collect": _verb(collect.collect, Reach.POD),
    "cancel": _verb(cancel.cancel, Reach.POD),
    "recover": _verb(recover.recover, Reach.POD),
    "profile": _verb(profile.profile, Reach.POD),
    "stacks": _verb(stacks.stacks, Reach.POD),
    "top": _verb(top.top, Reach.POD),
    "debug": _verb(debug.debug, Reach.POD),
    # History.
    "runs": _verb(runs.runs, Reach.HERE),
    "diff": _verb(diff.diff, Reach.HERE),
    # Chores.
    "exec": Step(
        lambda launch: execute(launch.target, two_streams=launch.apart), Reach.EACH, ("worker", "in_project", "repo")
    ),
    "cp": _verb(cp.copy, Reach.EACH, "worker", "paths", "in_project", "repo"),
    "free": _verb(free.free, Reach.EACH, "worker", "chips", "force"),
    "prune": _verb(prune.prune, Reach.EACH, "worker", "older_than", "force", "yes"),
    "doctor": _verb(doctor.doctor, Reach.EACH, "min_disk"),
    "ssh": _verb(ssh.ssh, Reach.ALL),
    # Pods.
    "pod": _verb(_to_its_state, Reach.CLOUD),
    "up": _verb(up.up, Reach.CLOUD),
    "down": _verb(down.down, Reach.CLOUD),
    "ls": _verb(ls.ls, Reach.CLOUD),
}
