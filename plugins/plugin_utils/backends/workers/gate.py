"""The last look at every worker before a start."""

from __future__ import annotations

from ....module_utils.judging import text
from ....module_utils.protocol import calls
from ....module_utils.protocol.answers import Chips, Gated
from ....module_utils.protocol.job import Job
from ....module_utils.protocol.requests import Gate, Task
from ...model.errors import Exit, PodplayError
from ...model.pod import Worker
from ...model.settings import Settings
from ...output import report
from ...transport.fleet import Fleet


def check(fleet: Fleet, job: Job, tasks: list[Task], settings: Settings) -> dict[int, Gated]:
    ports: dict[int, list[int]] = {}
    for task in tasks:
        ports.setdefault(task["worker"], []).extend(task["ports"])

    def request(worker: Worker) -> Gate:
        return {
            "job": job,
            "ports": ports[worker.number],
            "min_disk": settings.min_disk,
            "linger": worker.remote,
            "hub": settings.channel_port if worker.number == 0 and job["worker_count"] > 1 else None,
            "coordinator": settings.coordinator_port if worker.number == settings.coordinator else None,
        }

    answers = fleet.call(calls.GATE, request, stage="start").all()
    _check_chips({number: answer["chips"] for number, answer in answers.items() if answer["chips"]})
    if not job["image"]:
        _check_packages({number: set(answer["installed"]) for number, answer in answers.items()}, job["platform"])
    return answers


def _check_chips(seen: dict[int, Chips]) -> None:
    problems = {}
    for number, chips in seen.items():
        if chips["holders"]:
            holder = chips["holders"][0]
            problems[number] = (
                f"pid {holder['pid']} of {holder['user']} holds {holder['files'][0]}: {holder['command']}"
            )
        elif chips["lock"] == "held":
            problems[number] = "a process that cannot be seen holds libtpu's lock"
        elif chips["lock"] in ("foreign", "unknown"):
            problems[number] = "another user's libtpu lock is in the way"
    if problems:
        raise PodplayError(f"The chips are not free.\n{text.fold(problems)}\nRun `podplay free`.", Exit.NOT_STARTED)
    if unknown := [number for number, chips in seen.items() if not chips["complete"]]:
        report.warn(f"Whether other users hold the chips of {text.workers(unknown)} is unknown: looking needs sudo.")


def _check_packages(installed: dict[int, set[str]], platform: str) -> None:
    odd = {
        number: ", ".join(sorted(names ^ installed[0])[:8])
        for number, names in installed.items()
        if names != installed[0]
    }
    if odd:
        raise PodplayError(
            f"Some workers' packages differ from worker 0's.\n{text.fold(odd)}\nPin what post-install commands add.",
            Exit.NOT_STARTED,
        )
    names = {name.rpartition("-")[0].lower() for name in installed[0]}
    if platform == "tpu" and names & {"jax", "torch_xla"} and not names & {"libtpu", "libtpu_nightly"}:
        library = "torch_xla" if "torch_xla" in names else "jax"
        raise PodplayError(
            f"The project has {library} but not libtpu, so it would not use the TPU. Depend on {library}[tpu].",
            Exit.NOT_STARTED,
        )
