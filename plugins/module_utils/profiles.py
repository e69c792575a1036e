"""Asks a run's JAX processes for a trace, and waits until they have written it."""

from __future__ import annotations

import json
import os
import time

from . import runs
from .agent import Agent
from .records import Attempt
from .system import files
from .system.files import Refusal

_WRITING = 600.0


def capture(agent: Agent, run: str, attempt: int, name: str, seconds: float) -> None:
    place = Attempt(agent.root, run, attempt)
    tasks = [task for task in (runs.current_record(place) or {}).get("tasks", []) if task["exit_code"] is None]
    if not all(task.get("profiling") for task in tasks):
        raise Refusal("JAX has not started yet. Try again in a moment.")
    answers = []
    for task in tasks:
        folder = place.path(f"profiles/{name}/{task['log'][: -len('.log')]}")
        os.makedirs(folder)
        fd = os.open(f"{place.control}-profile-{task['task']}", os.O_WRONLY | os.O_NONBLOCK)
        os.write(fd, json.dumps({"folder": folder, "seconds": seconds}).encode() + b"\n")
        os.close(fd)
        answers.append(folder + ".json")
    deadline = time.monotonic() + seconds + _WRITING
    while not all(map(os.path.exists, answers)):
        if not place.alive() or time.monotonic() > deadline:
            raise Refusal("The job ended or hung before it had written its trace. Try fewer --seconds.")
        if agent.interrupted(0.1):
            return
    for answer in answers:
        if problem := (files.read_json(answer) or {}).get("problem"):
            raise Refusal(f"JAX could not trace: {problem}")
