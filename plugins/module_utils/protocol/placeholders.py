"""Values that only a worker knows, in a job's arguments and variables. They are filled in as a task starts."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .job import Job

CHECKPOINTS = "PODPLAY_CHECKPOINTS"  # unset where the workers share no place
_ALWAYS = ("RUN", "ATTEMPT", "WORKER", "WORKER_COUNT", "TASK", "TASK_COUNT", "COMMIT", "OUTPUT")
OF_TASK = (*(f"PODPLAY_{name}" for name in _ALWAYS), CHECKPOINTS)
OF_WORKER = ("HOME", "USER", *OF_TASK)
_TYPED = r"\$(?:(PODPLAY_\w+)|\{(PODPLAY_\w+)\})"
_MARKER = r"<(\w+), on the worker>"


def marker(name: str) -> str:
    """Returns the marker for a variable in a value of the env file, where a ${NAME} that is left is meant literally."""
    return f"<{name}, on the worker>"


def unmarked(text: str, known: Mapping[str, str]) -> str:
    return re.sub(_MARKER, lambda found: known.get(found[1], found[0]), text)


def names_in(text: str) -> list[str]:
    return [bare or braced for bare, braced in re.findall(_TYPED, text)]


def values(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the placeholders' values on this worker, for the task that has these variables."""
    import getpass

    of_task = {name: variables[name] for name in OF_TASK if name in variables}
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container may run as a number that has no name
        user = str(os.getuid())
    return {"HOME": os.path.expanduser("~"), "USER": user, **of_task}


def filled(job: Job, variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Returns a task's arguments and variables with the placeholders filled in. `variables` must include the secrets."""
    argv, env = job["entry"]["argv"], dict(variables)

    def expanded(text: str) -> str:
        return re.sub(_TYPED, lambda found: variables.get(found[1] or found[2], found[0]), text)

    if job.get("expand"):
        own = len(argv) - len(job["entry"].get("args", []))
        argv = [*argv[:own], *map(expanded, argv[own:])]
        env.update({name: expanded(env[name]) for name in job["env"]})
    for name in job.get("secrets", []):
        if re.search(_MARKER, env[name]):
            env[name] = unmarked(env[name], values(variables))
    return argv, env
