"""Reads how one task failed: from its end and its fatal error, with the rest of its log as hints. Pure."""

from __future__ import annotations

import re
import signal
from typing import NamedTuple

from ..protocol.record import TaskRecord
from . import signatures, text

_TRACEBACK = "Traceback (most recent call last):"
_LAST_LINES = 25
_TRACEBACK_LINES = 60
_HINTS = 2
# How C++ logs in XLA and libtpu begin: the level, in absl's form or in TensorFlow's.
_LEVEL = r"(?:{0}\d{{4}} [\d:.]+ |[\d-]+ [\d:.]+: {0} )"
_NATIVE_FATAL = _LEVEL.format("F") + "|terminate called "
_NATIVE_ERROR = (
    _LEVEL.format("E") + r"|\*\*\* |PC: |\s+@ |.*: line \d+: +\d+ "
)  # the last is a shell's report of the crash
CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGKILL, signal.SIGSEGV)


class Failure(NamedTuple):
    worker: int
    task: TaskRecord
    kind: str
    summary: str
    detail: str
    remedy: str
    echo: bool
    hints: list[str]
    missing: set[int]  # the peers that an echo misses, as JAX's coordination service numbers them


class _End(NamedTuple):
    summary: str
    error: str = ""  # the only text that signatures are matched against
    detail: list[str] | None = None


def read(worker: int, task: TaskRecord) -> Failure:
    rows = _rows(task.get("excerpt", ""))
    kind = task["failure"]
    end = _reported(task, rows) if "error" in task else _logged(task, rows) or _native_end(task, rows)
    if _passes_on_an_abort(task):
        end = end._replace(error=_native_end(task, rows).error)
    own = [row for row in rows if not (row.startswith("[Gloo] Rank ") and row.rpartition(" is : ")[2].isdigit())]
    detail = "\n".join(own[-_LAST_LINES:] if end.detail is None else end.detail)
    if kind == "cpu":
        remedy = "Do not set JAX_PLATFORMS in the script. To compute on the CPU, use --env JAX_PLATFORMS=cpu."
        return Failure(worker, task, "cpu_fallback", "JAX fell back to the CPU.", detail, remedy, False, [], set())
    summary = end.summary[:500]
    if found := signatures.match(end.error):
        return Failure(worker, task, found.kind, summary, detail, found.remedy, found.echo, [], _missing(end.error))
    remedy = ""
    if _signal(task) == signal.SIGKILL:
        remedy = "If nobody killed it, the worker may have run out of memory: see `podplay exec -- sudo dmesg`."
    hints = list(dict.fromkeys(row.strip()[:300] for row in rows if signatures.notable(row)))[-_HINTS:]
    return Failure(worker, task, kind, summary, detail, remedy, False, hints, set())


def _rows(log: str) -> list[str]:
    return text.harmless(log).replace("\r", "\n").rstrip().splitlines()


def _signal(task: TaskRecord) -> int | None:
    """Returns the signal that ended a task. Shells and container engines report it as 128 plus its number."""
    code = task["exit_code"] or 0
    if task["failure"] == "signal" and "error" in task:  # torchrun has outlived the rank, and names its signal
        return next((each for each in signal.Signals if f" {each.name}." in task["error"]["text"]), None)
    if task["failure"] == "signal":
        return -code
    return code - 128 if code - 128 in CRASHES else None


def _passes_on_an_abort(task: TaskRecord) -> bool:
    """Returns whether a launcher only reports that its child has aborted, so that the child's last output says why."""
    if "error" not in task:
        return False
    if task["failure"] == "signal":
        return _signal(task) == signal.SIGABRT
    error = task["error"]
    if error.get("type") == "subprocess.CalledProcessError":
        return "died with <Signals.SIGABRT" in error["text"]
    return not error["text"] and error["code"] == 256 - signal.SIGABRT


def _exited(code: int | None) -> str:
    return f"It exited with {code}" if code and code > 0 else "It exited with an error"


def _reported(task: TaskRecord, rows: list[str]) -> _End:
    """Reads a task's end from the exception or exit message that the bootstrap saw."""
    error = task["error"]
    message = _rows(error["text"].strip())
    if not message:
        return _End(f"{_exited(error['code'])}.")
    whole = "\n".join([*message, *_rows(error.get("origin", ""))])
    summary = message[0].rstrip()
    if summary.endswith(":"):
        summary = f"{summary} {next(filter(None, map(str.strip, message[1:])), '')}".rstrip()
    if "type" not in error:
        return _End(summary, whole)
    if task["failure"] == "exit":
        return _End(f"{_exited(error['code'])} after {summary}", whole)
    trace, at = _last_traceback(rows)
    if trace[at : at + 1] != message[:1]:  # a long error has pushed its start out of the excerpt, or it went elsewhere
        frames = [_TRACEBACK, *_rows(error["frames"])] if error["frames"] else []
        trace, at = [*frames, *message], len(frames)
    return _End(summary, whole, _shortened(trace, at))


def _logged(task: TaskRecord, rows: list[str]) -> _End | None:
    """Reads a task's end from the log's last traceback, for a record without the bootstrap's report."""
    trace, at = _last_traceback(rows)
    raised = task["failure"] == "exception"
    # After a mere exit, a traceback that anything follows may have been handled. XLA's errors have many lines.
    ends_log = at == len(trace) - 1 or (at < len(trace) and re.match(r"[\w.]+: [A-Z_]{7,}: ", trace[at]))
    if at < len(trace) and (raised or (task["exit_code"] == 1 and ends_log)):
        return _End(trace[at], "\n".join(trace[at:]), _shortened(trace, at))
    return _End("It raised an exception.") if raised else None


def _native_end(task: TaskRecord, rows: list[str]) -> _End:
    """Reads an end that Python had no part in. Only what native code printed as it died counts."""
    number = _signal(task)
    summary = f"{_exited(task['exit_code'])}."
    if number is not None:
        name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
        killed = task["failure"] == "signal"
        summary = f"It was killed by {name}." if killed else f"{_exited(task['exit_code'])}, as after {name}."
    if number == signal.SIGKILL:
        return _End(summary, "invoked oom-killer" if task.get("out_of_memory") else "")
    recent = rows[-2 * _TRACEBACK_LINES :]
    fatal = [n for n, row in enumerate(recent) if re.match(_NATIVE_FATAL, row)]
    start = fatal[-1] if fatal else len(recent)
    while number and not fatal and start and re.match(_NATIVE_ERROR, recent[start - 1]):
        start -= 1
    words = recent[start:]
    known = next((row.strip() for row in words if signatures.match(row)), None)
    return _End(known or summary, "\n".join(words), words[:_LAST_LINES] if fatal else None)


def _last_traceback(rows: list[str]) -> tuple[list[str], int]:
    """Returns the last traceback's rows, and the index of the row that names the exception."""
    starts = [n for n, row in enumerate(rows) if _TRACEBACK in row]
    trace = [_TRACEBACK, *rows[starts[-1] + 1 :]] if starts else []
    return trace, next((n for n, row in enumerate(trace) if n and re.match(r"[A-Za-z_][\w.<>]*(:|$)", row)), len(trace))


def _shortened(trace: list[str], at: int) -> list[str]:
    """Keeps the innermost frames and the start of the message."""
    frames, message = trace[:at], trace[at:]
    if len(message) > _LAST_LINES:
        message = [*message[:_LAST_LINES], "  ..."]
    most_frames = _TRACEBACK_LINES - len(message)
    return [*(frames if len(frames) <= most_frames else [frames[0], "  ...", *frames[2 - most_frames :]]), *message]


def _missing(error: str) -> set[int]:
    error = re.sub(r"first task at the barrier: \S+", "", error)
    lists = re.findall(r"(?:timed out task names|stopped sending heartbeats\)):\s*((?:\d+\b[,\s]*)+)", error)
    return {int(peer) for peer in [*re.findall(r"replica:0/task:(\d+)", error), *re.findall(r"\d+", " ".join(lists))]}
