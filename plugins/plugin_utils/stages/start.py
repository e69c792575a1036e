"""The gate, and the start on all workers or none."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, cast

from ...module_utils.protocol import calls, requests
from ...module_utils.protocol.wire import Json
from .. import home
from ..ansible_api import secret_values
from ..context import Context
from ..model import job_tasks, text
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..output import report
from ..transport.receiver import cannot_write
from . import claim, plan, venv


def launch(context: Context) -> Json:
    if "survey" not in context.state and claim.for_run(context)["finished"]:
        return {"run": "", "detached": True, "finished": True}
    venv.sync(context)
    job, settings = plan.job(context), context.settings
    context.changed = True
    if context.pretend:
        report.say(f"start: would run {job['entry']['name']}")
        return {"run": "", "detached": True, "finished": True}
    if not settings.detach and job["attempt"] == 1:
        _make_logs_dir(Path(settings.logs_dir).expanduser())
    placed = job_tasks.describe(context, job)
    own: dict[int, list[requests.Task]] = {}
    for task in placed:
        own.setdefault(task["worker"], []).append(task)
    addresses = {number: answer["address"] for number, answer in claim.survey(context).items()}
    gate = _gate(context, job, own)
    job_tasks.introduce(
        placed, job["platform"], addresses, settings.coordinator, *gate[settings.coordinator]["coordinator"]
    )
    if job["attempt"] == 1:
        home.remember(job["run"], job=job, logs_dir=str(Path(settings.logs_dir).expanduser().absolute()))
    _start(context, job, own, [addresses[0], gate[0].get("hub")])
    if job["attempt"] > 1:  # only now, so that a recovery that was cut short is tried again
        home.remember(job["run"], job=job, status=None)
    report.send(run=job["run"])
    report.through("start", len(addresses), f"run {job['run']}")
    if job["recover"] and job["attempt"] == 1:
        _explain_recovery(job["run"], settings.detach)
    if settings.detach and job["attempt"] == 1:
        if settings.json:
            report.result({"run": job["run"], "state": "running", "commit": job["code"]["commit"]})
        else:
            report.output(job["run"])
    return {"run": job["run"], "detached": settings.detach, "finished": settings.detach}


def _make_logs_dir(place: Path) -> None:
    try:
        home.make_ignored(place)
    except OSError as error:
        raise PodplayError(cannot_write(place, error)) from None


def _explain_recovery(run: str, detached: bool) -> None:
    report.say("A preemption takes the workers' disks with it. Keep checkpoints in a bucket.")
    if detached:
        report.say(
            f"Nothing watches a detached run. Have cron or AWX run `podplay recover {run}` every few minutes, "
            f"with the same inventory and PODPLAY_HOME={home.path()}."
        )


def _gate(context: Context, job: Json, own: dict[int, list[requests.Task]]) -> dict[int, Json]:
    settings = context.settings

    def args(worker: Worker) -> Json:
        return {
            "job": job,
            "ports": [port for task in own[worker.number] for port in task["ports"]],
            "min_disk": settings.min_disk,
            "linger": worker.ssh is not None,
            "hub": settings.channel_port if worker.number == 0 and job["worker_count"] > 1 else None,
            "coordinator": settings.coordinator_port if worker.number == settings.coordinator else None,
        }

    answers = context.fleet.call(cast("calls.Call[Any, Any, Any]", calls.GATE), args, stage="start").all()
    _check_chips({number: answer["chips"] for number, answer in answers.items() if answer["chips"]})
    if not job["image"]:
        _check_packages({number: set(answer["installed"]) for number, answer in answers.items()}, job["platform"])
    return answers


def _check_chips(seen: dict[int, Json]) -> None:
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


def _start(context: Context, job: Json, own: dict[int, list[requests.Task]], hub: list[object]) -> None:
    fleet = context.fleet
    secrets = secret_values.gather(context.host, job)
    shared = {
        "job": job,
        "channel": {"token": os.urandom(16).hex(), "address": hub[0], "port": hub[1]},
        "secrets": {"env": secrets.env, "texts": secrets.texts, "masks": secrets.masks},
    }
    replies = fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.PREPARE),
        lambda worker: {**shared, "worker": worker.number, "tasks": own[worker.number]},
    )
    blocked = [number for number, linked in replies.values.items() if not linked]
    if not replies.problem():
        replies = fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.GO),
            {"run": job["run"], "attempt": job["attempt"], "linked": not blocked},
        )
    if problem := replies.problem():
        reason = {"kind": "undone", "grace": 1, "worker": min([*replies.refusals, *replies.unreachable])}
        fleet.call(cast("calls.Call[Any, Any, Any]", calls.STOP), {"run": job["run"], "reason": reason, "wait": True})
        raise PodplayError(f"The start did not reach every worker, so it was undone.\n{problem}", problem.code)
    if blocked:
        report.warn(
            f"Worker 0 cannot be reached from {text.workers(blocked)} at {hub[0]}, port {hub[1]}. So a failure stops the "
            "other workers only while a controller follows the run. Open a port and set podplay_channel_port to it."
        )
