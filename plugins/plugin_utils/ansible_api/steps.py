"""The steps that the roles' tasks can name. Each lambda puts off the import of its verb."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from .. import verbs
from ..launch.sequence import Launch
from ..model.results import PerWorker, Result
from ..model.settings import of_roles
from ..model.target import Target
from ..store.seam import RunStore

Work = Callable[[Launch], Result | PerWorker]
Verb = Callable[[Target, RunStore], Result | PerWorker]


class Reach(Enum):
    EACH = "the hosts that run the task, each with a result of its own"
    ALL = "the hosts that run the task, which have to be a whole pod"
    POD = "the pod of the hosts that run the task, whichever of its workers those are"
    CLOUD = "a pod that the play need have no host of"
    HERE = "no pod: only what the controller remembers"


class Step(NamedTuple):
    work: Work
    reach: Reach
    shaped_by: tuple[str, ...] = ()  # hosts that differ in one of these settings are served apart


def _step(find: Callable[[], Work], reach: Reach, *shaped_by: str) -> Step:
    return Step(lambda launch: find()(launch), reach, shaped_by)


def _verb(find: Callable[[], Verb], reach: Reach, *shaped_by: str) -> Step:
    return Step(lambda launch: find()(launch.target, launch.store), reach, shaped_by)


def _to_its_state(target: Target, store: RunStore) -> Result:
    return (verbs.down.down if target.settings.pod_state == "absent" else verbs.up.up)(target, store)


STEPS = {
    # A launch, in its order.
    "recall": _step(lambda: verbs.rerun.recall, Reach.POD),
    "plan": _step(lambda: verbs.run.prepare, Reach.ALL),
    "plan_setup": _step(lambda: verbs.setup.prepare, Reach.EACH),
    "host": _step(lambda: verbs.setup.size_up_hosts, Reach.EACH),
    "forget_logins": _step(lambda: verbs.setup.forget_logins, Reach.EACH),
    "uv": _step(lambda: verbs.setup.install_uv, Reach.EACH, *of_roles("uv")),
    "checkout": _step(lambda: verbs.setup.check_out, Reach.EACH, *of_roles("checkout")),
    "venv": _step(
        lambda: verbs.setup.install_packages, Reach.EACH, *of_roles("uv", "checkout", "venv"), "script", "image"
    ),
    "finish_setup": _step(lambda: verbs.setup.finish, Reach.EACH),
    "start": _step(lambda: verbs.run.start, Reach.ALL),
    "follow": _step(lambda: verbs.run.follow, Reach.POD),
    # A run.
    "status": _verb(lambda: verbs.status.status, Reach.POD),
    "logs": _verb(lambda: verbs.logs.logs, Reach.POD),
    "wait": _verb(lambda: verbs.wait.wait, Reach.POD),
    "collect": _verb(lambda: verbs.collect.collect, Reach.POD),
    "cancel": _verb(lambda: verbs.cancel.cancel, Reach.POD),
    "recover": _verb(lambda: verbs.recover.recover, Reach.POD),
    "profile": _verb(lambda: verbs.profile.profile, Reach.POD),
    "stacks": _verb(lambda: verbs.stacks.stacks, Reach.POD),
    "top": _verb(lambda: verbs.top.top, Reach.POD),
    "debug": _verb(lambda: verbs.debug.debug, Reach.POD),
    # History.
    "runs": _verb(lambda: verbs.runs.runs, Reach.HERE),
    "diff": _verb(lambda: verbs.diff.diff, Reach.HERE),
    # Chores.
    "exec": Step(
        lambda launch: verbs.exec.execute(launch.target, two_streams=launch.apart),
        Reach.EACH,
        ("worker", "in_project", "repo"),
    ),
    "cp": _verb(lambda: verbs.cp.copy, Reach.EACH, "worker", "paths", "in_project", "repo"),
    "free": _verb(lambda: verbs.free.free, Reach.EACH, "worker", "chips", "force"),
    "prune": _verb(lambda: verbs.prune.prune, Reach.EACH, "worker", "older_than", "force", "yes"),
    "doctor": _verb(lambda: verbs.doctor.doctor, Reach.EACH, "min_disk"),
    "ssh": _verb(lambda: verbs.ssh.ssh, Reach.ALL),
    # Pods.
    "pod": _verb(lambda: _to_its_state, Reach.CLOUD),
    "up": _verb(lambda: verbs.up.up, Reach.CLOUD),
    "down": _verb(lambda: verbs.down.down, Reach.CLOUD),
    "ls": _verb(lambda: verbs.ls.ls, Reach.CLOUD),
}
