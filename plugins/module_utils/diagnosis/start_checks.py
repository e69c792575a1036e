"""Finds reasons not to start a run in the workers' preflight results, taken together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from . import text

if TYPE_CHECKING:
    from ..protocol.answers import PreflightResult
    from ..protocol.job import Job

ENVIRONMENT_CHANGED = "The environment changed during the launch. Run again."


def held_chips(results: Mapping[int, PreflightResult]) -> str | None:
    problems = {}
    for number, answer in results.items():
        if not (chips := answer["chips"]):
            continue
        if chips["holders"]:
            holder = chips["holders"][0]
            problems[number] = (
                f"pid {holder['pid']} of {holder['user']} holds {holder['files'][0]}: {holder['command']}"
            )
        elif chips["lock"] == "held":
            problems[number] = "a process that cannot be seen holds libtpu's lock"
        elif chips["lock"] in ("foreign", "unknown"):
            problems[number] = "another user's libtpu lock is in the way"
    return f"The chips are not free.\n{text.fold(problems)}\nRun `podplay free`." if problems else None


def odd_packages(results: Mapping[int, PreflightResult], job: Job) -> str | None:
    wanted = None if job["image"] else job["resolution"]
    if changed := [number for number, answer in results.items() if answer["resolution"] != wanted]:
        return text.fold(dict.fromkeys(changed, ENVIRONMENT_CHANGED))
    installed = {number: set(answer["installed"]) for number, answer in results.items()}
    odd = {
        number: ", ".join(sorted(names ^ installed[0])[:8])
        for number, names in installed.items()
        if names != installed[0]
    }
    if odd:
        return (
            f"Some workers' packages differ from worker 0's.\n{text.fold(odd)}\n"
            "Pin the versions of packages that post-install commands add."
        )
    names = {name.rpartition("-")[0].lower() for name in installed[0]}
    if job["platform"] == "tpu" and job.get("framework") == "torch" and names and "torch_tpu" not in names:
        return "The project lacks TorchTPU, so PyTorch would not use the TPU. Depend on torch-tpu."
    if job["platform"] == "tpu" and names & {"jax", "torch_xla"} and not names & {"libtpu", "libtpu_nightly"}:
        library = "torch_xla" if "torch_xla" in names else "jax"
        return f"The project has {library} but not libtpu, so it would not use the TPU. Depend on {library}[tpu]."
    return None


def blocked(workers: Iterable[int]) -> str:
    return f"Worker 0 cannot be reached from {text.workers(workers)}"
