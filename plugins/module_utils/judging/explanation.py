"""A run's status in words. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from ..protocol.states import LIVE_STATES
from . import text
from .status import Status


def explain(status: Status, shown: Sequence[str] = ()) -> str:
    """The few lines that end a run. They do not repeat a traceback that is among the lines just `shown`."""
    cause = status["cause"]
    verb = {"failed": "failed", "succeeded": "succeeded"}.get(status["state"], f"was {status['state']}")
    if status["state"] in LIVE_STATES:
        verb = f"is {status['state']}"
    lines = [f"The run {status['run']} {verb}."]
    if cause:
        where = (
            ""
            if cause["worker"] is None or cause["kind"] in ("stall", "unreachable")
            else f"On worker {cause['worker']}"
        )
        if (
            cause["worker"] is not None
            and where
            and len(status["workers"][cause["worker"]]["tasks"]) > 1
            and "task" in cause
        ):
            where += f", task {cause['task']}"
        lines.append(f"{where}: {cause['summary']}" if where else cause["summary"])
        detail = cause["detail"].splitlines()
        is_repeat = {row.strip() for row in detail} <= {"", *(row.strip() for row in shown)}
        if cause["kind"] == "stall" or not is_repeat:  # a stall's stack was one among all the tasks'
            lines += [f"    {row[:400]}" for row in detail]
        lines += [f"Hint, from earlier in its log and perhaps no cause: {hint}" for hint in cause.get("hints", [])]
        if cause.get("alike"):
            lines.append(f"The same happened on {text.workers(cause['alike'])}.")
        if len(cause.get("failed_tasks", [])) > 1 + len(cause.get("alike", [])):
            lines.append(f"Tasks that failed: {text.ranges(cause['failed_tasks'])}.")
        if len(tasks := [task for worker in status["workers"] for task in worker["tasks"]]) > len(status["workers"]):
            fine = [task["task"] for task in tasks if task["exit_code"] == 0]
            lines.append(f"Tasks that ended with 0: {text.ranges(fine)}." if fine and "task" in cause else "")
        if cause["echoes"] and cause["worker"] is not None:
            lines.append(f"The errors on {text.workers(cause['echoes'])} are only echoes of this.")
        whole = f"`podplay logs {status['run']} -w {cause['worker']}` shows the whole log." if where else ""
        lines.append(cause["remedy"] or whole)
    passed = [worker for worker in status["workers"] if "passed_over" in worker]
    if passed and status["state"] in ("succeeded", "failed"):
        where = text.workers(worker["worker"] for worker in passed)
        lines.append(f"On {where} a Python failed and the shell line went on: {passed[0]['passed_over']}")
    if short := [worker["worker"] for worker in status["workers"] if worker.get("log_bytes_lost")]:
        lines.append(f"The disk was full on {text.workers(short)}, so part of the log is missing.")
    return "\n".join(filter(None, lines))
