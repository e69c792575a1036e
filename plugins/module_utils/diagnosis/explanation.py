"""A run's status in words. Pure."""

from __future__ import annotations

from collections.abc import Sequence

from ..protocol.flight import Hang
from ..protocol.job import Earlier
from ..protocol.states import LIVE_STATES
from . import metrics, text
from .status import Cause, Restarts, Status

HANG_HEADLINES = {
    "stopped": "seems to hang",
    "waiting": "seems to hang",
    "diverged": "has diverged",
    "straggler": "has a straggler",
}


def explain(status: Status, shown: Sequence[str] = ()) -> str:
    """Returns the summary printed at a run's end. It does not repeat a traceback that is among the lines just `shown`."""
    cause = status["cause"]
    verb = {"failed": "failed", "succeeded": "succeeded"}.get(status["state"], f"was {status['state']}")
    if status["state"] in LIVE_STATES:
        verb = f"is {status['state']}"
    place = f", at place {status['place']}" if status.get("place") else ""
    lines = [f"The run {status['run']} {verb}{place}.", status.get("waiting_for", "")]
    if cause:
        where = "" if cause["worker"] is None or _names_its_workers(cause) else f"On worker {cause['worker']}"
        if (
            cause["worker"] is not None
            and where
            and any(len(each["tasks"]) > 1 for each in status["workers"] if each["worker"] == cause["worker"])
            and "task" in cause
        ):
            where += f", task {cause['task']}"
        lines.append(f"{where}: {cause['summary']}" if where else cause["summary"])
        detail = cause["detail"].splitlines()
        is_repeat = {row.strip() for row in detail} <= {"", *(row.strip() for row in shown)}
        if cause["kind"] == "stall" or not is_repeat:  # a stall's stack was one among all the tasks'
            lines += [f"    {row[:400]}" for row in detail]
        lines.append(cause.get("flight", ""))
        lines += [f"Hint from earlier in its log, which may be unrelated: {hint}" for hint in cause.get("hints", [])]
        if cause.get("alike"):
            lines.append(f"The same happened on {text.workers(cause['alike'])}.")
        if len(cause.get("failed_tasks", [])) > 1 + len(cause.get("alike", [])):
            lines.append(f"Tasks that failed: {text.ranges(cause['failed_tasks'])}.")
        tasks = [task for worker in status["workers"] for task in worker["tasks"]]
        if len(tasks) > len(status["workers"]):
            fine = [task["task"] for task in tasks if task["exit_code"] == 0]
            lines.append(f"Tasks that ended with 0: {text.ranges(fine)}." if fine and "task" in cause else "")
        if cause["echoes"] and cause["worker"] is not None:
            lines.append(f"The errors on {text.workers(cause['echoes'])} are only echoes of this.")
        whole = f"`podplay logs {status['run']} -w {cause['worker']}` shows the whole log." if where else ""
        lines.append(cause["remedy"] or whole)
    if (hang := status.get("hang")) and status["state"] not in LIVE_STATES:
        is_explained = cause and (cause["kind"] in ("hang", "diverged") or cause.get("flight") == hang["summary"])
        is_explained = is_explained or (cause and cause["kind"] == "timeout" and hang["kind"] in ("stopped", "waiting"))
        lines.append("" if is_explained else f"Reported while it ran: {hang['summary']}")
    passed = [worker for worker in status["workers"] if "passed_over" in worker]
    if passed and status["state"] in ("succeeded", "failed"):
        where = text.workers(worker["worker"] for worker in passed)
        lines.append(
            f"On {where} a Python process failed, but its shell line or launcher went on: {passed[0]['passed_over']}"
        )
    if alone := [worker for worker in status["workers"] if "without_peers" in worker]:
        lines.append(f"On {text.workers(worker['worker'] for worker in alone)}: {alone[0]['without_peers']}")
    lines += _of_killed_work(status) + of_metrics(status)
    if short := [worker["worker"] for worker in status["workers"] if worker.get("log_bytes_lost")]:
        lines.append(f"The disk was full on {text.workers(short)}, so part of the log is missing.")
    if restarts := status.get("restarts"):
        lines += _of_restarts(restarts, cause)
    return "\n".join(filter(None, lines))


def of_nans(status: Status) -> list[str]:
    """Returns a sentence for each metric that was not finite, unless that is the run's cause."""
    found = [metrics.not_finite(name, each["nan"]) for name, each in status.get("metrics", {}).items() if each["nan"]]
    return [each for each in found if not (status["cause"] and status["cause"]["summary"] == each)]


def of_metrics(status: Status) -> list[str]:
    lines = [metrics.line(name, each) for name, each in status.get("metrics", {}).items()]
    return [*of_nans(status), *lines, *filter(None, [status.get("missing_metrics")])]


def _of_killed_work(status: Status) -> list[str]:
    killed = {
        each["worker"]: ", ".join(each["killed_at_work"]) for each in status["workers"] if "killed_at_work" in each
    }
    if not killed:
        return []
    heading = (
        "These were killed while still at work, so what they wrote may be incomplete. --grace gives them more time."
    )
    return [heading, *(f"    {line}" for line in text.fold(killed).splitlines())]


def _names_its_workers(cause: Cause) -> bool:
    if cause["kind"] in ("setup", "diverged"):  # which may also be an error of one task's
        return cause["summary"].startswith(("On worker", "Worker", "Task"))
    return cause["kind"] in ("stall", "timeout", "unreachable", "hang")


def of_hang(run: str, hang: Hang) -> str:
    """Returns the warning about a hang in a run that is still live."""
    look = (
        "`podplay top` shows the workers' load" if hang["kind"] == "straggler" else "`podplay stacks` shows every stack"
    )
    headline = f"The run {run} {HANG_HEADLINES[hang['kind']]}."
    return f"{headline}\n{text.harmless(hang['summary'])}\nIt has not been stopped. {look}."


def of_attempt(earlier: Earlier) -> str:
    where = "" if earlier["worker"] is None else f" on worker {earlier['worker']}"
    return f"Attempt {earlier['attempt']} failed{where} after {text.age(earlier['lasted'])}: {earlier['summary']}"


def _of_restarts(restarts: Restarts, cause: Cause | None) -> list[str]:
    lines = list(map(of_attempt, restarts["earlier"]))
    blamed = {each["worker"] for each in restarts["earlier"]} | ({cause["worker"]} if cause else set())
    kinds = {each["kind"] for each in restarts["earlier"]} | ({cause["kind"]} if cause else set())
    may_be_the_host = not kinds & {"exception", "exit", "diverged", "timeout"}
    failures = len(restarts["earlier"]) + (1 if cause else 0)
    if failures > 1 and len(blamed) == 1 and None not in blamed and may_be_the_host:
        lines.append(f"Worker {blamed.pop()} was to blame each time. If the script is not at fault, recreate the pod.")
    if cause and len(restarts["earlier"]) >= restarts["allowed"] and cause["kind"] != "cancelled":
        lines.append("No restarts are left.")
    return [*lines, restarts["given_up"] or ""]
