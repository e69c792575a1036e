"""Settles what a launch will do, and refuses bad input before anything is sent."""

from __future__ import annotations

import difflib
import functools
import os
import posixpath
import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...module_utils.protocol import placeholders, redaction
from ...module_utils.protocol.job import Code, Entry, Identity, Job, UvTool, Work
from ...module_utils.protocol.states import FORMAT, MOST_WAITING, USUAL_GRACE
from ...module_utils.system import files
from .. import home
from ..backends.interface import Place
from ..model import credential_patterns, metrics, sweep_file, values
from ..model.errors import PodplayError, suggestion
from ..model.settings import Settings, notify_url, table
from ..model.target import JobSecrets, Target
from ..model.values import parse_ranges
from ..output import report
from ..source import entry, git, origin, packages, snapshot
from ..store import history
from ..store.repository import RunRepository

_REMEMBERED = 200
_RESULTS = {"checkout", "venv", "started", "result", "state", "cause", "exit_code"}  # what our roles publish
_LONGEST_SWEEP = 2_000_000


def secret_files(settings: Settings, passwords: list[Path]) -> list[Path]:
    """Returns the paths kept out of a snapshot: the logs folder, and the env files, password files and stores used so far."""
    named = [name for name in (settings.env_file, settings.store) if name and "://" not in name]
    current = [Path(name).expanduser().resolve() for name in named]
    current += [path for path in passwords if not _is_tracked_program(path)]
    record = str(home.folder() / "env-files.json")
    known = (files.read_json(record) or {}).get("paths", [])
    # A path that is gone is forgotten, as its name may come to be used for code.
    paths = [path for path in dict.fromkeys([*known, *map(str, current)]) if os.path.exists(path)][-_REMEMBERED:]
    if paths != known:
        files.write_json(record, {"paths": paths})
    found = [*map(Path, paths), *current, Path(settings.logs_dir).expanduser().resolve(), home.path()]
    return [path for path in found if not Path.cwd().is_relative_to(path)]  # the folder that the user works in is code


def say_left_out(names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        report.say(f"Left out as secret files, logs or runs: {', '.join(names[:10])}{more}. --include NAME sends one.")


def _is_tracked_program(path: Path) -> bool:
    """Returns whether a password file is a program that git tracks, and so is part of the project."""
    return os.access(path, os.X_OK) and bool(git.maybe(path.parent, "ls-files", "--", path.name))


def warn_of_credentials(settings: Settings, env: dict[str, str], gathered: JobSecrets) -> None:
    """Warns of credentials that would be recorded or left unmasked. `settings` and `env` are as they will be recorded."""
    try:
        line = shlex.split(settings.command or "")
    except ValueError:
        line = (settings.command or "").split()
    words = [word for word in [*settings.script_args, *line] if word not in gathered.secrets["texts"]]
    exposed = [name for name, value in env.items() if credential_patterns.surely_credential(name, value)]
    if exposed := list(dict.fromkeys(exposed + credential_patterns.in_arguments(words))):
        looks = "looks" if len(exposed) == 1 else "look"
        report.warn(
            f"{', '.join(exposed)} {looks} like a credential, and will be in the run's record. "
            "Use --secret, --env-file or Ansible Vault."
        )
    for flag, given in (("--with", settings.with_), ("--uv-args", settings.uv_args)):
        if any(credential_patterns.surely_credential("", word) for word in given):
            report.warn(
                f"{flag} has a credential, which will be in the run's record. Use podplay_uv_env or Ansible Vault."
            )
    for name, value in gathered.secrets["env"].items():
        if name not in gathered.named and credential_patterns.weak_password(name, value):
            report.warn(
                f"{name} is a plain word or number, so logs do not mask it. To mask it anyway, add `--secret {name}`."
            )


# What group_vars say of real runs is not meant for a session or for `doctor --collective`.
NOT_FOR_OUR_PROGRAMS: dict[str, object] = {
    **dict.fromkeys(("script", "module", "command", "config", "sweep", "stall_timeout", "hang_timeout")),
    **dict.fromkeys(("unattended", "down_after", "stop_on_nan"), False),
    "restarts": 0,
    "recover": 0,
    "script_args": [],
    "grid": [],
}


class Plan(NamedTuple):
    job: Job
    pushed: str | None = None  # a commit that the workers are to fetch from the origin themselves
    trials: Sequence[list[str]] = ()  # of a sweep: each one's arguments


def new(target: Target, place: Place, starting: bool, store: RunRepository) -> Plan:
    settings = target.settings
    if starting and not (settings.script or settings.module or settings.command):
        raise PodplayError("There is nothing to run. Name a script: `podplay run train.py`, or `-e script=train.py`.")
    lines = _sweep(settings) if starting and settings.sweep else []
    pinned, work = _pin(target, place.platform, store)
    if starting and settings.grid:
        combinations = metrics.grid(settings.grid, _takes_overrides(pinned, work["entry"]))
        if len(lines := [line + more for line in lines or [[]] for more in combinations]) > MOST_WAITING:
            raise PodplayError(f"--sweep and --grid make {len(lines):,} trials, and the limit is {MOST_WAITING:,}.")
    _check_trials(lines, settings)
    if place.fetches:
        origin.require_pushed(pinned)
    else:
        say_left_out(pinned.left_out)
    pushed = origin.newest_pushed(pinned) if settings.fetch == "origin" and not place.fetches else None
    return Plan({**work, **identity(place, settings)}, pushed, [[*work["entry"]["args"], *line] for line in lines])


def _sweep(settings: Settings) -> list[list[str]]:
    path = Path(settings.sweep or "").expanduser()
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(_LONGEST_SWEEP + 1)
    except OSError as error:
        raise PodplayError(f"Cannot read the sweep {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PodplayError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(content) > _LONGEST_SWEEP:
        raise PodplayError(f"{path} is longer than the limit of 2 MB. Put the trials' settings in files of the code.")
    return sweep_file.trials(content, str(path))


def _takes_overrides(pinned: snapshot.Snapshot, what: Entry) -> bool:
    """Returns whether a script takes NAME=VALUE: it uses Hydra, or its other arguments have that form, as MaxText's do."""
    args, module = what["args"], f"{what['folder']}/{{}}{what['name'].replace('.', '/')}{{}}.py"
    paths = (
        [what["script"]] if what["script"] else [module.format(a, b) for a in ("", "src/") for b in ("", "/__main__")]
    )
    sources = (pinned.read(name) for path in paths if (name := posixpath.normpath(path)) in pinned.entries)
    is_bare = (
        re.match(r"\+*\w[\w.]*=", word) and not before.startswith("-")
        for before, word in zip(["", *args], args, strict=False)
    )
    return any(is_bare) or any(re.search(rb"(?m)^\s*(import|from) hydra\b", source) for source in sources)


def _check_trials(trials: list[list[str]], settings: Settings) -> None:
    words = [word for trial in trials for word in trial]
    for trial in trials:
        check_text(trial, {})
    check_placeholders(words, settings.expand)
    nothing = JobSecrets({"env": {}, "texts": {}, "masks": []}, [], {})
    warn_of_credentials(settings.but({"script_args": words, "command": None, "with_": [], "uv_args": []}), {}, nothing)


def check_together(planned: Plan, settings: Settings) -> None:
    job, called = planned.job, settings.called
    if job["attempt"] > 1:
        return
    if job["queue"] and settings.replace:
        raise PodplayError(f"{called('replace')} starts at once, and a queued run or a sweep waits its turn. Drop one.")
    if job["restarts"] and job["split"]["independent"] and not planned.trials:
        raise PodplayError(
            f"{called('restarts')} would repeat the tasks of --independent that have succeeded. "
            "With --sweep, each trial is restarted alone."
        )
    if job["stop_on_nan"] and job["split"]["independent"] and not planned.trials:
        raise PodplayError(
            f"{called('stop_on_nan')} would end all tasks of --independent. With --sweep, each trial ends alone."
        )
    if planned.trials and job["recover"] and not job["unattended"]:
        raise PodplayError(
            f"{called('recover')} brings back one run. After a preemption, `podplay rerun --failed` finishes a sweep."
        )


def identity(place: Place, settings: Settings) -> Identity:
    return {
        "run": home.new_run_id(),
        "attempt": 1,
        "owner": home.owner(),
        "created": time.time(),
        "pod": place.name,
        "platform": place.platform,
        "worker_count": place.worker_count,
        "uv": uv_tool(settings),
        "name": settings.name,
        "recover": settings.recover,
        "cloud": place.cloud,
        "queue": settings.queue or bool(settings.sweep or settings.grid),
        "priority": settings.priority,
        "restarts": settings.restarts,
        "restart_on": settings.restart_on,
        "restarted": 0,
        "earlier": [],
        "notify": bool(notify_url(settings)),
        "store": settings.store,
        "down_after": bool(settings.down_after and settings.store),
        "unattended": settings.unattended,
        "textfile_dir": settings.textfile_dir,
        "chips_per_worker": place.chips_per_worker,
        "pod_facts": place.facts,
        "labels": settings.label,
    }


def uv_tool(settings: Settings) -> UvTool:
    return {"version": settings.uv_version, "path": settings.uv_path}


def _code_of_run(store: RunRepository, revision: str) -> Code | None:
    """Returns the code of a run, given the run's name or id, or the commit that `status` shows."""
    try:
        job: Job | None = history.one(store, revision).job
    except PodplayError:
        jobs = (each.job for each in history.everything(store) if len(revision) >= 7)
        job = next((each for each in jobs if each["code"]["commit"].startswith(revision)), None)
    if not job:
        return None
    store.fetch_code(job)
    return job["code"]


def _pin(target: Target, platform: str, store: RunRepository) -> tuple[snapshot.Snapshot, Work]:
    for setting in table():
        getattr(target.settings, setting.attribute)
    _warn_of_typos(target.variable_names())
    if target.settings.image and (target.settings.with_ or target.settings.requirements):
        given = target.settings.called("with" if target.settings.with_ else "requirements")
        raise PodplayError(f"Nothing is installed in an image. Drop {given}, and build the packages into the image.")
    gathered = target.secrets()
    settings, secrets = target.settings.but(gathered.settings), gathered.secrets
    env = {name: value for name, value in settings.job_env().items() if name not in secrets["env"]}
    left_behind = secret_files(settings, target.password_files())
    of_run = functools.partial(_code_of_run, store)
    pinned = snapshot.take(settings.repo, settings.commit, settings.include, left_behind, of_run)
    what = entry.find(pinned, settings)
    check_text(redaction.revealed(what["argv"], secrets["texts"]), {**env, **secrets["env"]})
    check_placeholders([*what["args"], *env.values()], settings.expand)
    warn_of_credentials(settings, env, gathered)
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
        "secrets": sorted(secrets["env"]),
        "masked": gathered.named,
        "withheld": sorted(secrets["texts"]),
        "expand": settings.expand,
        "output": [output_path(path) for path in settings.output],
        "discard": settings.discard,
        "step_program": settings.step_program,
        "metrics": metrics.goals(settings.metric),
        "stop_on_nan": settings.stop_on_nan,
        "compile_cache": 0 if settings.no_compile_cache else settings.compile_cache_size,
        "split": {
            "chips_per_process": settings.chips_per_process,
            "independent": settings.independent,
            "chips": parse_ranges(settings.chips, 16, "chip") if settings.chips else None,
        },
        "limits": {
            "timeout": settings.timeout,
            "stall_timeout": settings.stall_timeout,
            "grace": USUAL_GRACE if settings.grace is None else settings.grace,
            "failure_grace": settings.failure_grace,
            "heartbeat_timeout": settings.heartbeat_timeout,
            "independent": settings.independent,
            "hang_timeout": settings.hang_timeout,
            "debug_timeout": settings.debug_timeout,
        },
    }


def _warn_of_typos(variables: list[str]) -> None:
    """Warns of variables that are near misses of a setting. A site may have variables of its own with our prefix."""
    known = {setting.name for setting in table()}
    for name in variables:
        if name.startswith("podplay_") and (short := name.removeprefix("podplay_")) not in known | _RESULTS:
            for meant in difflib.get_close_matches(short, known, n=1, cutoff=0.8):
                report.warn(f"The variable {name} has no effect. Did you mean podplay_{meant}?")


def check_text(argv: list[str], env: dict[str, str]) -> None:
    for name in env:
        if not re.fullmatch(r"[^=\s\0]+", name):
            raise PodplayError(f"'{name}' cannot be the name of a variable.")
    named = {f"The variable {name}": value for name, value in env.items()}
    named.update({f"Argument {number}": value for number, value in enumerate(argv)})
    for name, value in named.items():
        if "\0" in value:
            raise PodplayError(f"{name} holds a NUL character, which no program can be given.")
        values.check_length(name, value)


def check_placeholders(texts: list[str], expand: bool) -> None:
    for name in dict.fromkeys(name for each in texts for name in placeholders.names_in(each)):
        if expand and name not in placeholders.OF_TASK:
            hint = suggestion(name, placeholders.OF_TASK) or f" There are {', '.join(placeholders.OF_TASK)}."
            raise PodplayError(f"--expand does not know the variable ${name}.{hint}")
        if not expand and name in placeholders.OF_TASK:
            report.warn(f"${name} reaches the job unexpanded. To expand it, add --expand.")


def output_path(path: str) -> str:
    plain = posixpath.normpath(path)
    if plain.partition("/")[0] in ("", ".", "..", "~") or plain.startswith("$PODPLAY_OUTPUT"):
        raise PodplayError(
            f"--output takes a path inside the job's working folder, not {path}. PODPLAY_OUTPUT is always collected, "
            "and `podplay cp` fetches anything else."
        )
    if names := placeholders.names_in(plain):
        raise PodplayError(
            f"${names[0]} is not expanded in --output. Put a * in its place, or write to PODPLAY_OUTPUT."
        )
    return plain


def announce(job: Job, practice_shape: str | None) -> None:
    code = job["code"]
    if practice_shape:
        report.say(f"Practice pod: the shape of a {practice_shape} on this machine's CPU. No TPU is used.")
    base = (code["base"] or "no commit")[:12]
    edits = f" ({base} with uncommitted changes)" if code["commit"] != code["base"] else ""
    report.say(f"Code: {code['commit'][:12]}{edits}")
    if not job["image"] and (source := packages.provenance(job["packages"])):
        report.say(f"Packages: {source}")


def say_what_would_run(job: Job) -> None:
    what = job["entry"]
    line = shlex.join(what["argv"] if what["kind"] == "command" else ["python", *what["argv"]])
    where = "the repository's root" if what["folder"] == "." else f"{what['folder']}/"
    report.say(f"Would run `{line}` in {where}, but this is a dry run.")


def _checkpoints_base(job: Job, target: Target) -> str | None:
    if job["store"] or target.cluster:
        return job["store"]
    pod = target.pod()
    if pod.practice:
        return pod.workers[0].config["root"]
    loses_its_disk = pod.cloud and job["recover"]
    return "." if pod.size == 1 and not loses_its_disk else None


def _expands_checkpoints(job: Job, trials: Sequence[list[str]], target: Target) -> bool:
    texts = [*job["entry"].get("args", []), *job["env"].values(), *(word for trial in trials for word in trial)]
    if job["expand"] and any(placeholders.CHECKPOINTS in placeholders.names_in(text) for text in texts):
        return True
    if job["entry"]["kind"] == "command" and placeholders.CHECKPOINTS in placeholders.names_in(job["entry"]["argv"][2]):
        return True
    marker = placeholders.marker(placeholders.CHECKPOINTS)
    return bool(job["secrets"]) and any(marker in value for value in target.secrets(job).secrets["env"].values())


def choose_checkpoints(job: Job, trials: Sequence[list[str]], target: Target) -> str | None:
    """Returns the job's `checkpoints`. Refuses a job that expands the variable where it would be unset."""
    base = _checkpoints_base(job, target)
    is_given = placeholders.CHECKPOINTS in (*job["env"], *job["secrets"])
    if not (base or is_given) and _expands_checkpoints(job, trials, target):
        why = "a recovery would lose this worker's disk" if job["worker_count"] == 1 else "the workers share no disk"
        store = "Add --store gs://BUCKET/PREFIX, or name a place yourself"
        remedy = f"{store} with --env {placeholders.CHECKPOINTS}=gs://BUCKET/FOLDER."
        raise PodplayError(f"The run has no ${placeholders.CHECKPOINTS}, because {why}. {remedy}")
    return base
