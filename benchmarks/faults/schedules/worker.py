"""A second copy of plugins/module_utils, which runs on the simulated kernel.

Stand-ins take the place of the script, of git and uv, of the job's files, of the look at the chips, and of the post to a webhook.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import json
import logging
import signal
import sys
import types
from collections.abc import Callable
from pathlib import Path

from benchmarks.faults.schedules import kernel, stdlib, things
from benchmarks.faults.schedules.kernel import Process, me

PACKAGE = "simulated_worker"
SOURCE = Path(__file__).parents[3] / "plugins/module_utils"
_PURE = (
    "__future__ _thread abc array base64 bisect collections collections.abc contextlib copy dataclasses enum errno functools "
    "hashlib heapq hmac importlib itertools json logging math operator posixpath re shlex stat statistics string struct "
    "sys textwrap typing unicodedata urllib.parse zlib"
)


def _import(name: str, scope: object = None, local: object = None, names: tuple = (), level: int = 0) -> object:
    if level or name in _PURE.split():
        return __import__(name, scope, local, names, level)
    return stdlib.MODULES.get(name) or stdlib.Module(name)


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        module.__builtins__ = {**stdlib.BUILTINS, "__import__": _import}
        super().exec_module(module)

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> object:
        top, *rest = name.split(".")
        place = SOURCE.joinpath(*rest)
        file = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
        if top == PACKAGE and file.exists():
            return importlib.util.spec_from_file_location(name, file, loader=cls(name, str(file)))
        return None


def module(name: str) -> types.ModuleType:
    return importlib.import_module(f"{PACKAGE}.{name}")


def _copied(value: object, child: Process, seen: dict[int, object]) -> object:
    """What a child has of its parent's memory."""
    kind = type(value)
    if kind in (str, int, float, bool, bytes, type(None)):
        return value
    if id(value) in seen:
        return seen[id(value)]
    again = functools.partial(_copied, child=child, seen=seen)
    if kind is dict:
        copy = seen[id(value)] = {}
        copy.update({again(key): again(each) for key, each in value.items()})
    elif kind in (list, set, tuple):
        copy = seen[id(value)] = kind(map(again, value))
    elif isinstance(value, tuple):
        copy = seen[id(value)] = kind(*map(again, value))
    elif kind is types.FunctionType and value.__closure__:
        cells = tuple(types.CellType() for _ in value.__closure__)
        copy = seen[id(value)] = kind(value.__code__, value.__globals__, None, value.__defaults__, cells)
        for cell, old in zip(cells, value.__closure__, strict=True):
            if old != types.CellType():
                cell.cell_contents = again(old.cell_contents)
    elif kind is types.MethodType:
        copy = kind(value.__func__, again(value.__self__))
    elif kind is functools.partial:
        copy = kind(again(value.func), *again(value.args), **again(value.keywords))
    elif kind is stdlib.Socket or kind.__module__.startswith(PACKAGE):
        copy = seen[id(value)] = object.__new__(kind)
        vars(copy).update(again(vars(value)), **{"owner": child} if kind is stdlib.Socket else {})
    else:
        copy = value
    return copy


def _fork(work: Callable[[], object]) -> int:
    parent, memory = kernel.stumble(), {}
    child = Process(parent.host, parent.name, lambda: memory[id(child)]() and None, parent)
    child.environ = dict(parent.environ)
    for fd, thing in parent.fds.items():
        things.keep(child, thing, fd)
    copies: dict[int, object] = {}
    memory[id(child)] = _copied(work, child, copies)
    return child.pid


def _prctl(option: int, value: int | bytes) -> None:
    procs = module("system.procs")
    if option == procs.PR_SET_NAME:
        me().name = value.decode()
    elif option == procs.PR_SET_CHILD_SUBREAPER:
        me().is_reaper = bool(value)


def _look_up(pid: int) -> object:
    if each := me().host.processes.get(pid):
        return module("system.procs").Process(pid, 0, each.parent.pid if each.parent else 1, each.name, each.stopped)
    return None


def _marks() -> dict[int, str]:
    return {pid: mark for pid, each in me().host.processes.items() if (mark := each.environ.get("PODPLAY_OUTPUT"))}


class _Task:
    """In place of Popen. The schedule says what a script does."""

    def __init__(self, argv: list[str], env: dict[str, str], stdout: int, **_: object) -> None:
        parent = me()
        process = Process(parent.host, "task", lambda: kernel.world.script(env), parent)
        process.environ, process.handlers, process.dies_with_parent = env, {}, True
        things.keep(process, things.opened(stdout), 1)
        kernel.world.on_task(process)
        self.pid, self.returncode = process.pid, None


def _invocation(folders: object, job: dict, task: dict, attempt: object, secrets: object) -> dict:
    env = {"PODPLAY_OUTPUT": attempt.output, "run": job["run"], "attempt": job["attempt"], "task": task["task"]}
    return {"argv": [], "cwd": "/", "env": env, "line": None, "container": None, "stack_signal": signal.SIGUSR1}


def _set_up(context: object, job: dict, spec: dict) -> None:
    module("supervisor.stopping").sweep(context.root, job["owner"])
    kernel.world.install(job)


def _preflight(context: object, request: dict) -> dict:
    context.held_claim()
    return {"resolution": "r", "installed": [], "chips": None, "coordinator": None}


def _run(argv: list[str], **_: object) -> None:
    """Runs the command that starts a daemon."""
    child = Process(me().host, "starter", lambda: module("system.daemon_control").start_if_needed(argv[-1]), me())
    stdlib.MODULES["os"].waitpid(child.pid, 0)


class _Crashes(logging.Handler):
    """The daemon logs an exception and goes on."""

    def emit(self, record: logging.LogRecord) -> None:
        kernel.world.say(f"{me()} logs: {record.getMessage()}")
        if record.exc_info:
            kernel.world.crashes.append(self.format(record))


def _post(url: str, notice) -> None:
    kernel.sleep(0.1)
    kernel.world.notices.append(json.loads(json.dumps({"event": notice.event, **notice.fields})))


@functools.cache
def load() -> None:
    sys.meta_path.insert(0, _Loader)
    stdlib.MODULES["subprocess"] = stdlib.Module("subprocess", Popen=_Task, run=_run, DEVNULL=None)
    log = logging.getLogger(PACKAGE)
    log.handlers, log.propagate, log.level = [_Crashes()], False, logging.INFO
    stand_ins = {
        "system.forks": {"fork": _fork, "keep_imports_whole": lambda: None},
        "system.metadata": {"get": lambda path: None},
        "system.daemon_log": {"start": lambda path: None},
        "system.systemd": {"leave_login": lambda: None},
        "system.procs": {
            "prctl": _prctl,
            "look_up": _look_up,
            "marks": _marks,
            "user_name": lambda uid: "ada",
            "boot_id": lambda: str(me().host.boots),
        },
        "system.webhook": {"post": _post},
        "supervisor.invocation": {"in_environment": _invocation, "BOOT": "/"},
        "supervisor.job_process": {"_killed_for_memory": lambda *args: False, "_oom_kills": lambda: 0},
        "workspace.flight_recorder": {"sighting": lambda *args: None},
        "workspace.outputs": {
            "begin": lambda *args: "/",
            "try_to_set_aside": lambda attempt: True,
            "event_files": lambda attempt: [],
        },
        "workspace.record_details": {"with_progress": lambda attempt, record: record},
        "daemon.install": {"_bring_up": _set_up},
        "handlers.preflight": {"check": _preflight},
        "handlers.claim_and_inspect": {"user": lambda: "ada"},
    }
    for name, replacements in stand_ins.items():
        for attribute, replacement in replacements.items():
            getattr(module(name), attribute)  # one that has been renamed would leave the real one in use
            setattr(module(name), attribute, replacement)
