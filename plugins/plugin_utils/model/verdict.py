"""From the workers' records to the state of a run and the cause of its end. Pure."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from ...module_utils.protocol.states import LIVE_STATES, STATE_AFTER
from ...module_utils.protocol.wire import Json
from . import fatal, text
from .errors import Exit

_STACKS_SHOWN = 3


def judge(job: Json, records: Mapping[int, Json | None], unreachable: Mapping[int, str]) -> Json:
    """The run's status, as `status --json` prints it. A worker with no record is never a success."""
    known = {number: record for number, record in sorted(records.items()) if record and number not in unreachable}
    stops = [record["stop"] for record in known.values() if record["stop"]]
    given_up = {stop["worker"] for stop in stops if stop["kind"] == "lost"}
    workers = [_worker(number, known.get(number), number in unreachable) for number in range(job["worker_count"])]
    for worker in workers:
        if worker["worker"] in given_up and worker["state"] in LIVE_STATES and not known[worker["worker"]]["stop"]:
            worker["state"] = "lost"
    states = {worker["state"] for worker in workers}
    cause = None
    if states & set(LIVE_STATES):
        state = "stopping" if "stopping" in states else "running" if "running" in states else "starting"
    elif states == {"succeeded"}:
        state = "succeeded"
    else:
        state, cause = _diagnose(known, stops, workers)
    ends = [record["ended"] for record in known.values() if "ended" in record]
    return {
        "run": job["run"],
        "state": state,
        "commit": job["code"]["commit"],
        "workers": workers,
        "cause": cause,
        "attempt": job["attempt"],
        "pod": job["pod"],
        "owner": job["owner"],
        "entry": job["entry"]["name"],
        "created": job["created"],
        "ended": max(ends) if ends and state not in LIVE_STATES else None,
    }


def exit_code(status: Json) -> Exit:
    if status["state"] == "lost" and any(worker["state"] == "unreachable" for worker in status["workers"]):
        return Exit.UNREACHABLE
    if status["cause"] and status["cause"]["kind"] == "setup":
        return Exit.NOT_STARTED
    codes = {"succeeded": Exit.DONE, "cancelled": Exit.CANCELLED, "preempted": Exit.PREEMPTED}
    return codes.get(status["state"], Exit.FAILED)


def _worker(number: int, record: Json | None, unreachable: bool) -> Json:
    if record is None:
        return {"worker": number, "state": "unreachable" if unreachable else "lost", "exit_code": None, "tasks": []}
    tasks = [{key: task.get(key) for key in ("task", "process", "exit_code", "log")} for task in record["tasks"]]
    codes = [task["exit_code"] for task in sorted(record["tasks"], key=lambda task: "failure" not in task)]
    code = next((code for code in codes if code), None if None in codes else 0)
    worker = {"worker": number, "state": record["state"], "exit_code": code, "tasks": tasks}
    if lost := sum(task.get("log_bytes_lost", 0) for task in record["tasks"]):
        worker["log_bytes_lost"] = lost
    if passed := [task["passed_over"] for task in record["tasks"] if "passed_over" in task]:
        worker["passed_over"] = text.harmless(passed[0])
    return worker


def _cause(worker: int | None, kind: str, summary: str, remedy: str = "", **more: object) -> Json:
    return {"worker": worker, "kind": kind, "summary": summary, "remedy": remedy, "detail": "", "echoes": [], **more}


def _diagnose(known: dict[int, Json], stops: list[Json], workers: list[Json]) -> tuple[str, Json]:
    """Weighs our own stop first, then a failure that came before any loss, then the loss, then whatever is left."""
    first = stops[0] if stops else {"kind": "failure"}  # worker 0's, if it is there: it hears of everything
    if asked := _asked_for(first, known):
        return STATE_AFTER[first["kind"]], asked
    failures = [
        fatal.read(number, task) for number, record in known.items() for task in record["tasks"] if "failure" in task
    ]
    failures.sort(key=lambda failure: (failure.task["task"] != first.get("task"), failure.task["failed_at"]))
    roots = [failure for failure in failures if not failure.echo]
    own = [root for root in roots if not root.task["after_stop"] and root.kind != "signal"]
    began = first["kind"] == "failure" and own and (own[0] is failures[0] or not stops)
    if not began and (loss := _loss(known, stops, workers)):
        return loss
    # After our TERM a task may raise or exit as it likes, but it is not killed by a signal that we did not send.
    roots = [root for root in roots if not root.task["after_stop"] or root.task["failure"] == "signal"]
    echoes = sorted({failure.worker for failure in failures if failure.echo})
    if roots:
        root = roots[0]
        alike = sorted({other.worker for other in roots if other.summary == root.summary} - {root.worker})
        failed = sorted(other.task["task"] for other in roots)
        details = {
            "task": root.task["task"],
            "detail": root.detail,
            "hints": root.hints,
            "echoes": echoes,
            "alike": alike,
            "failed_tasks": failed,
        }
        return "failed", _cause(root.worker, root.kind, root.summary, root.remedy, **details)
    return "failed", _unknown(known, failures, echoes)


def _asked_for(stop: Json, known: dict[int, Json]) -> Json | None:
    if stop["kind"] == "cancel":
        return _cause(None, "cancelled", f"Cancelled by {stop.get('by')}.")
    if stop["kind"] == "undone":
        return _cause(stop["worker"], "undone", "The start did not reach every worker and was undone.", "Run again.")
    if stop["kind"] == "timeout":
        return _cause(None, "timeout", f"The run reached its limit of {stop['limit']:g} s.", "Raise --timeout.")
    if stop["kind"] == "stall":
        return _stall(known, stop["limit"])
    return None


def _loss(known: dict[int, Json], stops: list[Json], workers: list[Json]) -> tuple[str, Json] | None:
    named = {stop["kind"]: stop["worker"] for stop in reversed(stops)}
    shutdown = next((record["shutdown"] for record in known.values() if "shutdown" in record), None)
    again = "`podplay rerun` starts it again."
    if shutdown is not None:
        return "preempted", _cause(
            shutdown, "shutdown", "Its supervisor got SIGTERM, as when a host shuts down.", again
        )
    if "reboot" in named:
        return "preempted", _cause(named["reboot"], "reboot", "The worker rebooted during the run.", again)
    if "supervisor" in named:
        return "failed", _cause(named["supervisor"], "supervisor", "Its supervisor was killed.", again)
    missing = [worker["worker"] for worker in workers if worker["worker"] not in known]
    silent = [worker["worker"] for worker in workers if worker["state"] == "unreachable"]
    if "lost" in named:
        # Cut off from each other, both sides say "lost". The worker that is still missing is the one that went.
        worker = named["lost"] if named["lost"] in missing or not missing else missing[0]
        return "lost", _cause(worker, "lost", "The worker vanished during the run.", "`podplay doctor` checks the pod.")
    if silent:
        summary = f"The end of the run is not known, as {text.workers(silent)} cannot be reached."
        return "lost", _cause(silent[0], "unreachable", summary, "`podplay wait` attaches again.")
    if missing:
        return "lost", _cause(missing[0], "lost", f"There is no readable record on {text.workers(missing)}.", again)
    return None


def _unknown(known: dict[int, Json], failures: list[fatal.Failure], echoes: list[int]) -> Json:
    # An echo names processes as JAX's coordination service numbers them.
    processes = {task.get("peer"): number for number, record in known.items() for task in record["tasks"]}
    named = {peer for failure in failures for peer in failure.missing}
    suspects = sorted({processes[task] for task in named if task in processes}) or sorted(set(known) - set(echoes))
    never_met = next((failure for failure in failures if failure.kind == "never_met"), None)
    summary = "The workers never met, and why is unknown." if never_met else "The cause is unknown."
    summary += " The errors only report that another worker was missing."
    summary += f" Suspect: {text.workers(suspects)}." if suspects else " Every worker printed one."
    remedy = never_met.remedy if never_met else f"Read `podplay logs --worker {text.ranges(suspects or known)}`."
    return _cause(None, "never_met" if never_met else "unknown", summary, remedy, suspects=suspects, echoes=echoes)


def _main_stack(dump: str) -> str:
    """faulthandler prints the main thread last."""
    threads = re.findall(r"\(most recent call first\):\n((?:  .*\n?)+)", dump)
    return threads[-1].rstrip() if threads else ""


def _stall(known: dict[int, Json], limit: float) -> Json:
    summary = f"No worker printed anything for {limit:g} s."
    stacks = [
        (number, _main_stack(task.get("stack", ""))) for number, record in known.items() for task in record["tasks"]
    ]
    # Paths differ where workers have different folders.
    shapes = [(number, re.sub(r'File "[^"]*/', 'File "', stack), stack) for number, stack in stacks]
    counts = Counter(shape for _, shape, _ in shapes).most_common()
    remedy = "Every task's stack is in its log. If the job was only quiet, raise --stall-timeout."
    if len(counts) < 2 or counts[0][1] == counts[-1][1]:
        alike = {shape: [each for each in shapes if each[1] == shape] for shape, _ in counts[:_STACKS_SHOWN] if shape}
        detail = "\n".join(f"On {text.workers(each[0] for each in some)}:\n{some[0][2]}" for some in alike.values())
        return _cause(None, "stall", f"{summary} No task's stack stands out.", remedy, detail=text.harmless(detail))
    worker, _, stack = next(each for each in shapes if each[1] == counts[-1][0])
    how = "has a different stack from the others" if stack else "gave no stack, unlike the others"
    return _cause(worker, "stall", f"{summary} Worker {worker} {how}.", remedy, detail=text.harmless(stack))
