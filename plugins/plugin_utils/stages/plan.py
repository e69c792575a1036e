"""Settles what a launch will do, and refuses bad input before anything is sent."""

from __future__ import annotations

import difflib
import re
import shlex
import time

from ...module_utils.protocol import requests, withheld
from ...module_utils.protocol.states import FORMAT
from ...module_utils.protocol.wire import Json
from .. import home
from ..ansible_api import secret_values
from ..code import entry, origin, packages, snapshot
from ..context import Context
from ..launch import exposure
from ..model import job_tasks, text, values
from ..model.errors import PodplayError
from ..model.settings import Settings, table
from ..output import report, tables
from ..providers import choice

_MOST_BYTES = 100_000
_DEFAULT_GRACE = 30.0
_RESULTS = {"checkout", "venv", "started", "result", "state", "cause", "exit_code"}  # what our roles publish


def job(context: Context) -> Json:
    """The description of the run: everything that a rerun needs, and no secret."""
    return context.once("job", _describe)


def tool(settings: Settings) -> Json:
    return {"version": settings.uv_version, "path": settings.uv_path}


def _describe(context: Context) -> Json:
    pinned, described = pin(context, context.pod.platform)
    if context.settings.fetch == "origin":
        context.state["pushed"] = origin.newest_pushed(pinned)
    return {**described, **identity(context)}


def pin(context: Context, platform: str) -> tuple[snapshot.Snapshot, Json]:
    """The code, and the part of the description that is the same wherever it runs."""
    settings = context.settings
    for setting in table():
        getattr(settings, setting.name)
    _warn_of_typos(context)
    secrets = secret_values.gather(context.host)
    settings = settings.but(secrets.settings)
    env = {name: value for name, value in {**settings.env, **_flag_env(context)}.items() if name not in secrets.env}
    left_behind = exposure.secret_files(settings, starting=context.state.get("starting", False))
    pinned = snapshot.take(settings.repo, settings.commit, settings.include, left_behind)
    what = entry.find(pinned, settings)
    _check_text(withheld.revealed(what["argv"], secrets.texts), {**env, **secrets.env})
    exposure.warn(settings, env, secrets)
    needed = packages.describe(pinned, what, settings, platform)
    if settings.heartbeat_timeout < 1:
        raise PodplayError(f"{settings.called('heartbeat_timeout')} must be 1 s or more.")
    return pinned, {
        "format": FORMAT,
        "code": pinned.code,
        "entry": what,
        "packages": needed,
        "resolution": None,
        "image": {"ref": settings.image, "args": settings.container_args} if settings.image else None,
        "framework": settings.framework or needed["framework"],
        "profile": settings.profile,
        "env": env,
        "secrets": sorted(secrets.env),
        "masked": secrets.named,
        "withheld": sorted(secrets.texts),
        "split": {
            "chips_per_process": settings.chips_per_process,
            "independent": settings.independent,
            "chips": text.parse_ranges(settings.chips, 16, "chip") if settings.chips else None,
        },
        "limits": {
            "timeout": settings.timeout,
            "stall_timeout": settings.stall_timeout,
            "grace": _DEFAULT_GRACE if settings.grace is None else settings.grace,
            "failure_grace": settings.failure_grace,
            "heartbeat_timeout": settings.heartbeat_timeout,
            "independent": settings.independent,
        },
    }


def _warn_of_typos(context: Context) -> None:
    """Only of near misses: a site may have variables of its own with our prefix."""
    known = {setting.name for setting in table()}
    for name in context.host.variables:
        if name.startswith("podplay_") and (short := name.removeprefix("podplay_")) not in known | _RESULTS:
            for meant in difflib.get_close_matches(short, known, n=1, cutoff=0.8):
                report.warn(f"The variable {name} has no effect. Did you mean podplay_{meant}?")


def identity(context: Context) -> Json:
    """What is new in every run, a repeated one too."""
    return {
        "run": home.new_run_id(),
        "attempt": 1,
        "owner": home.owner(),
        "created": time.time(),
        "pod": context.pod.name,
        "platform": context.pod.platform,
        "worker_count": context.pod.size,
        "uv": tool(context.settings),
        "recover": context.settings.recover,
        "cloud": whereabouts(context),
    }


def whereabouts(context: Context) -> Json | None:
    """What tells this incarnation of a cloud pod from the next."""
    cloud = context.pod.cloud
    if not cloud or cloud["from_metadata"]:
        return None
    pod = cloud["pod"]
    nodes = {node["name"]: node["id"] for node in pod["nodes"]}
    return {"project": pod["project"], "zone": pod["zone"], "nodes": nodes, "options": cloud["options"]}


def _flag_env(context: Context) -> dict[str, str]:
    """--env adds to the inventory's podplay_env, which an extra variable of that name would replace."""
    try:
        return values.pairs(context.host.get("__podplay_flag_env") or {})
    except ValueError:
        raise PodplayError("--env takes NAME=VALUE. For a value from your own environment, use --secret.") from None


def _check_text(argv: list[str], env: dict[str, str]) -> None:
    for name in env:
        if not re.fullmatch(r"[^=\s\0]+", name):
            raise PodplayError(f"'{name}' cannot be the name of a variable.")
    named = {f"The variable {name}": value for name, value in env.items()}
    named.update({f"Argument {number}": value for number, value in enumerate(argv)})
    for name, value in named.items():
        if "\0" in value:
            raise PodplayError(f"{name} holds a NUL character, which no program can be given.")
        if len(value.encode(errors="surrogateescape")) > _MOST_BYTES:
            raise PodplayError(f"{name} is longer than the limit of 100 kB. Put it in a file of the repository.")


def announce(context: Context) -> None:
    pod, code = context.pod, job(context)["code"]
    if pod.practice:
        report.say(f"Practice pod: the shape of a {pod.accelerator_type} on this machine's CPU. No TPU is used.")
    edits = (
        "" if code["commit"] == code["base"] else f" ({(code['base'] or 'no commit')[:12]} with uncommitted changes)"
    )
    report.say(f"Code: {code['commit'][:12]}{edits}")


def require_entry(settings: Settings) -> None:
    if not (settings.script or settings.module or settings.command):
        raise PodplayError("There is nothing to run. Name a script: `podplay run train.py`, or `-e script=train.py`.")


def for_run(context: Context) -> list[requests.Task]:
    """The run's tasks, or the reason why there can be no run."""
    settings = context.settings
    if "job" not in context.state:
        require_entry(settings)
        context.state["starting"] = True
    if settings.down_after and settings.detach:
        raise PodplayError("--down-after needs a controller that sees the run end, so it does not go with --detach.")
    context.pod.require_whole()
    cloud = context.pod.cloud
    if settings.down_after and (not cloud or choice.is_own(cloud["pod"])):
        raise PodplayError("--down-after deletes a Cloud TPU pod, and not the one that it runs on. Drop it here.")
    return job_tasks.describe(context, job(context))


def show(context: Context, placed: list[requests.Task]) -> list[Json]:
    shown = [{"worker": task["worker"], "task": task["task"], "env": task["env"]} for task in placed]
    if context.settings.json:
        report.result({"tasks": shown})
    else:
        report.output(tables.tasks(placed))
        announce(context)
        what = job(context)["entry"]
        line = shlex.join(what["argv"] if what["kind"] == "command" else ["python", *what["argv"]])
        where = "the repository's root" if what["folder"] == "." else f"{what['folder']}/"
        report.say(f"Would run `{line}` in {where}, and started nothing.")
    return shown
