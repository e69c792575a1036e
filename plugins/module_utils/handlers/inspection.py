"""Looks into a live run, for `debug`, `stacks`, `profile` and `top`."""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import time
from typing import TYPE_CHECKING, cast

from ..job_hooks import _podplay_debugger as debugger
from ..job_hooks._podplay_profile import WRITING
from ..job_hooks._podplay_stacks import KINDS
from ..protocol.states import LIVE_STATES
from ..supervisor import liveness
from ..supervisor.sampling import Sampler
from ..system import files, procs
from ..system.files import WorkerError
from ..workspace.attempts import Attempt
from . import task_sockets

if TYPE_CHECKING:
    from ..protocol import inspection, requests
    from ..protocol.inspection import SamplePart, TakeSamples
    from ..protocol.record import TaskRecord
    from ..system.link import Link
    from .context import Context, Emit

_FIRST = 1.0  # the pace and the CPU's use can only be measured over some time


def samples(context: Context, request: TakeSamples, emit: Emit[SamplePart]) -> None:
    attempt = Attempt(context.root, request["run"], request["attempt"])
    sampler = Sampler(attempt)
    pause: float | None = _FIRST
    while pause and not context.interrupted(pause):
        record = liveness.worker_status(attempt, liveness.current_record(attempt))
        emit({"record": record, "sample": sampler.take(record) if record else None}, b"")
        pause = request["every"] if record and record["state"] in LIVE_STATES else None


def profile(context: Context, request: requests.Profile) -> None:
    attempt, name, seconds = (
        Attempt(context.root, request["run"], request["attempt"]),
        request["name"],
        request["seconds"],
    )
    record = liveness.current_record(attempt)
    tasks = [task for task in record["tasks"] if task["exit_code"] is None] if record else []
    if not all(task.get("profiling") for task in tasks):
        raise WorkerError("JAX has not started yet. Try again in a moment.")
    results = []
    for task in tasks:
        folder = attempt.path(f"profiles/{name}/{task['log'][: -len('.log')]}")
        os.makedirs(folder)
        fd = os.open(f"{attempt.control}-profile-{task['task']}", os.O_WRONLY | os.O_NONBLOCK)
        os.write(fd, json.dumps({"folder": folder, "seconds": seconds}).encode() + b"\n")
        os.close(fd)
        results.append(folder + ".json")
    deadline = time.monotonic() + seconds + WRITING
    while not all(map(os.path.exists, results)):
        if not attempt.alive() or time.monotonic() > deadline:
            raise WorkerError("The job ended or hung before it had written its trace. Try fewer --seconds.")
        if context.interrupted(0.1):
            return
    for result in results:
        if problem := (files.read_json(result) or {}).get("problem"):
            raise WorkerError(f"JAX could not trace: {problem}")


# Asks a run's interpreters for their stacks. job_hooks/_podplay_stacks.py is the other end.

_GENTLE = 2.0  # for a thread to get the GIL
_FORCED = 3.0
_NAME = re.compile(r"(control-stacks-([0-9]+)-([0-9]+))\.force")
_FRAME = re.compile(r'  File "(.*)", line ([0-9]+|\?\?\?) in (.*)')
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
_BOOT = re.compile(r"/job_hooks/_podplay_(?!collective)\w+\.py$")


def _dumped(dump: str) -> list[inspection.Thread]:
    """Parses a dump of faulthandler, which prints the main thread last and each thread's innermost frame first."""
    threads: list[inspection.Thread] = []
    for line in _ESCAPE.sub(lambda found: chr(int(found[1][1:], 16)), dump).split("\n"):
        if line.endswith("(most recent call first):"):
            threads.insert(0, {"name": None, "main": False, "frames": []})
        elif threads and (frame := _FRAME.fullmatch(line)):
            number = int(frame[2]) if frame[2].isdigit() else None
            threads[0]["frames"].insert(0, {"file": frame[1], "line": number, "function": frame[3]})
    if threads:
        threads[0]["main"] = True
    return threads


def _the_jobs_own(threads: list[inspection.Thread]) -> list[inspection.Thread]:
    """Returns the threads without podplay's own, its hooks' frames, and the debugger's frames above a breakpoint."""
    kept = []
    for thread in sorted(threads, key=lambda thread: not thread["main"]):
        frames = thread["frames"]
        if not thread["main"] and any(frame["file"].endswith("/_podplay_profile.py") for frame in frames):
            continue
        if any(frame["file"].endswith("/_podplay_debugger.py") for frame in frames):
            debugging = [frame["file"].endswith(("/bdb.py", "/pdb.py", "/_podplay_debugger.py")) for frame in frames]
            frames = frames[: debugging.index(True)]
        thread["frames"] = [frame for frame in frames if not _BOOT.search(frame["file"])]
        if thread["main"] or (thread["frames"] and not _BOOT.search(frames[0]["file"])):
            kept.append(thread)
    return kept


class _Interpreter:
    def __init__(self, stem: str, task: int, pid: int) -> None:
        self.stem, self.task = stem, task
        self.found: inspection.Python = {"pid": pid, "threads": [], "holds_gil": False, "problem": None}
        self._read = ""

    def lives(self) -> bool:
        return files.write_to_fifo(f"{self.stem}.force", b"")

    def ask(self) -> None:
        os.truncate(f"{self.stem}.stack", 0)
        files.write_to_fifo(f"{self.stem}.ask", b"?")

    def has_answered(self) -> bool:
        before, self._read = self._read, files.read_text(f"{self.stem}.stack")
        for line in self._read.split("\n")[:-1]:
            with contextlib.suppress(ValueError):
                if line.startswith("["):
                    self.found["threads"] = _the_jobs_own(json.loads(line))
                    return True
        # A dump has no end mark, and comes in many writes.
        if self._read == before and (threads := _dumped(self._read)):
            self.found.update({"threads": _the_jobs_own(threads), "holds_gil": True})
            return True
        return False


def _interpreters(attempt: Attempt) -> list[_Interpreter]:
    found = []
    for match in filter(None, map(_NAME.fullmatch, files.names_in(attempt.folder))):
        each = _Interpreter(attempt.path(match[1]), int(match[2]), int(match[3]))
        if each.lives():
            found.append(each)
        else:
            for kind in KINDS:
                files.remove(f"{each.stem}.{kind}")
    return sorted(found, key=lambda each: each.found["pid"])


def _still_silent(asked: list[_Interpreter], timeout: float) -> list[_Interpreter]:
    deadline = time.monotonic() + timeout
    while asked and time.monotonic() < deadline:
        time.sleep(0.1)
        asked = [each for each in asked if not each.has_answered() and each.lives()]
    return asked


def _question(everyone: list[_Interpreter], same_pids: bool) -> None:
    asked = []
    for each in everyone:
        if same_pids and (process := procs.look_up(each.found["pid"])) and process.stopped:
            each.found["problem"] = "it is stopped, as by SIGSTOP"
        else:
            with contextlib.suppress(FileNotFoundError):
                each.ask()
                asked.append(each)
    silent = _still_silent(asked, _GENTLE)
    for each in silent:
        files.write_to_fifo(f"{each.stem}.force", b"?")
    for each in _still_silent(silent, _FORCED):
        each.found["problem"] = "it gave no answer: it may be stopped or stuck in the kernel, or the disk may be full"


def _why_none(task: TaskRecord) -> str:
    if task["exit_code"] is not None:
        return f"it has exited with {task['exit_code']}"
    return "it has no running Python process" if "pid" in task else "it has not started"


def stacks(context: Context, request: requests.OfAttempt) -> list[inspection.TaskStacks]:
    attempt = Attempt(context.root, request["run"], request["attempt"])
    if not (record := liveness.current_record(attempt)):
        raise WorkerError("It has no record of the run.")
    with files.locked(attempt.folder):  # two who ask at once would wipe each other's answers
        everyone = _interpreters(attempt)
        _question(everyone, same_pids=not record.get("containers"))
    answer: list[inspection.TaskStacks] = []
    for task in record["tasks"]:
        own = [each.found for each in everyone if each.task == task["task"]]
        own = [python for python in own if python["threads"] or python["problem"]]
        paused, problem = "paused" in task, None if own else _why_none(task)
        answer.append({"task": task["task"], "log": task["log"], "paused": paused, "pythons": own, "problem": problem})
    return answer


# Relays between a controller and a task that is paused at a breakpoint. job_hooks/_podplay_debugger.py is the other end.
#
# An agent serves one controller, so what it holds open here lasts until that controller lets go or is gone.

_SOCKET_NAME = re.compile(rf"control-debug-([0-9]+)-[0-9]+{re.escape(debugger.PAUSED)}")
_POLL = 0.02
_LONGEST_CALL = 20.0  # a controller that has gone to sleep asks no more, and so lets go
_LOG_LAG = 0.05  # what a step prints comes by way of the supervisor
_MOST_LOG = 65536


class _Session:
    def __init__(self, connection: Link, log: str) -> None:
        self.connection, self._log = connection, log
        self._offset: int | None = None  # into the log, while a command runs

    def type(self, typed: inspection.Typed) -> None:
        if "line" in typed:
            self._offset = os.path.getsize(self._log)
        self.connection.send(typed)

    def news(self) -> list[inspection.Said]:
        messages: list[inspection.Said] = []
        if select.select([self.connection], [], [], _POLL)[0]:
            said = cast("list[inspection.Said]", self.connection.read())
            messages = said if self.connection.open else [{"over": "closed"}]
        if self._offset is None:
            return messages
        if any("resumed" in each for each in messages):
            self._offset = None
            return messages
        time.sleep(_LOG_LAG if messages else 0)
        with open(self._log, "rb") as log:
            log.seek(max(self._offset, os.path.getsize(self._log) - _MOST_LOG))
            printed = log.read(_MOST_LOG)
            self._offset = None if any("prompt" in each for each in messages) else log.tell()
        return [{"text": printed.decode(errors="replace")}, *messages] if printed else messages


_sessions: list[_Session] = []  # one at most
_attending: list[int] = []


def _detach() -> None:
    while _sessions:
        _sessions.pop().connection.close()


def paused(context: Context, request: inspection.Paused) -> list[inspection.Pause]:
    attempt = Attempt(context.root, request["run"], request["attempt"])
    if not request["attending"]:
        _detach()
        while _attending:
            os.close(_attending.pop())
    elif not _attending and attempt.alive():
        with contextlib.suppress(FileExistsError):
            os.mkfifo(attempt.control + debugger.ATTENDED, 0o600)
        _attending.append(os.open(attempt.control + debugger.ATTENDED, os.O_RDWR))
    record = attempt.record()
    tasks = {task["task"]: task for task in record["tasks"]} if record and not record["stop"] else {}
    found: list[inspection.Pause] = []
    for match in filter(None, map(_SOCKET_NAME.fullmatch, files.names_in(attempt.folder))):
        task = tasks.get(int(match[1]))
        if task and (where := task.get("paused")) and (connection := task_sockets.connect(attempt.path(match[0]))):
            connection.close()
            found.append({"task": task["task"], "log": task["log"], "place": where, "socket": match[0]})
    return sorted(found, key=lambda pause: pause["task"])


def converse(context: Context, request: inspection.Debug, emit: Emit[inspection.Said]) -> None:
    """Passes on what the debugger says, until the controller has something to say again."""
    attempt = Attempt(context.root, request["run"], request["attempt"])
    if pause := request.get("attach"):
        _detach()
        if connection := task_sockets.connect(attempt.path(pause["socket"])):
            _sessions.append(_Session(connection, attempt.path(pause["log"])))
            connection.send({"attach": True, "polite": request.get("polite", False)})
    if not _sessions:
        emit({"over": "closed"}, b"")
        return
    if typed := request.get("typed"):
        _sessions[0].type(typed)
    deadline = time.monotonic() + _LONGEST_CALL
    while not context.interrupted(0) and time.monotonic() < deadline:
        for message in _sessions[0].news():
            emit(message, b"")
            if "over" in message:
                _detach()
                return


def release(context: Context, request: inspection.Release) -> None:
    """Resumes paused tasks, except any that somebody is attached to."""
    attempt = Attempt(context.root, request["run"], request["attempt"])
    for connection in filter(None, (task_sockets.connect(attempt.path(name)) for name in request["sockets"])):
        connection.send({"release": True})
        connection.close()


def evaluate(context: Context, request: inspection.Evaluate) -> list[tuple[int, str]]:
    """Has paused tasks evaluate a line. Returns what each has printed, and interrupts the others if the controller speaks."""
    attempt, answers = Attempt(context.root, request["run"], request["attempt"]), {}
    with contextlib.ExitStack() as stack:
        paths = {pause["task"]: attempt.path(pause["socket"]) for pause in request["pauses"]}
        connections = task_sockets.connect_all(stack, paths)
        for connection in connections.values():
            connection.send({"evaluate": request["line"], "together": request["together"]})
        for task, message in task_sockets.messages(connections, context):
            answers[task] = message["text"]
            if len(answers) == len(connections):
                break
        for task in connections.keys() - answers.keys():
            connections[task].send({"interrupt": True})
    return list(answers.items())
