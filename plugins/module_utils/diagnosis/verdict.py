"""Derives the state of a run, and the cause of its end, from the workers' records. Pure."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping

from ..protocol.flight import Hang
from ..protocol.job import Job
from ..protocol.record import Record, Stop, TaskRecord
from ..protocol.states import LIVE_STATES, STATE_AFTER
from . import divergence, fatal, goodput, signatures, text
from .status import Cause, Heading, Status, TaskStatus, WorkerStatus, arguments_of
from .status import cause_of as cause_of

_STACKS_SHOWN = 3
_ORBAX = "Orbax waits for ever unless all workers save to one place, such as the one in $PODPLAY_CHECKPOINTS."


def _tasks(known: Mapping[int, Record]) -> list[tuple[int, TaskRecord]]:
    return [(number, task) for number, record in known.items() for task in record["tasks"]]


def _main_stack(task: TaskRecord) -> str:
    """Returns the main thread's stack, which faulthandler prints last, without the machinery of imports."""
    threads = re.findall(r"\(most recent call first\):\n((?:  .*\n?)+)", task.get("stack", ""))
    frames = threads[-1].rstrip().splitlines() if threads else []
    return text.harmless("\n".join(frame for frame in frames if not text.IMPORT_MACHINERY.search(frame)))


def _with_orbax_hint(remedy: str, known: Mapping[int, Record]) -> str:
    in_orbax = any("/orbax/checkpoint/" in _main_stack(task) for _, task in _tasks(known))
    return f"{_ORBAX} {remedy}" if in_orbax else remedy


def _hang_cause(found: Hang, known: Mapping[int, Record]) -> Cause:
    summary = text.harmless(found["summary"])
    if found["kind"] == "diverged":
        remedy = divergence.SHAPES if found.get("spoils") else divergence.REMEDIES["diverged"]
        cause = cause_of(found["worker"], "diverged", summary, remedy)
    else:
        stack = next((_main_stack(task) for _, task in _tasks(known) if found["task"] in (task["task"], None)), "")
        cause = cause_of(
            found["worker"], "hang", summary, _with_orbax_hint(divergence.REMEDIES[found["kind"]], known), stack
        )
    return cause if found["task"] is None else {**cause, "task": found["task"]}


def _timeout_cause(known: Mapping[int, Record], stop: Stop) -> Cause:
    if any(record.get("capped") for record in known.values()):
        remedy = "Save checkpoints, and resume from them in another run. Only the pod's operator can allow more time."
        return cause_of(None, "timeout", "The run reached the time limit of the pod's policy.", remedy)
    summary = f"The run reached its limit of {stop['limit']:g} s."
    if found := divergence.at_the_limit(known, stop.get("time", math.inf)):
        blocker = _hang_cause(found, known)
        remedy = "If the job was only slow, raise --timeout. To end a stuck run sooner, use --hang-timeout."
        remedy = blocker["remedy"] if found["kind"] == "diverged" else _with_orbax_hint(remedy, known)
        return {**blocker, "kind": "timeout", "summary": f"{summary} {blocker['summary']}", "remedy": remedy}
    workers: dict[str, set[int]] = {}
    for number, task in _tasks(known):
        if where := task.get("where"):
            workers.setdefault(where, set()).add(number)
    groups = sorted(workers.items(), key=lambda group: len(group[1]))
    if parts := [f"{text.workers(numbers)} in {where}" for where, numbers in groups[:_STACKS_SHOWN]]:
        summary += f" Last seen: {'; '.join(parts)}{'; and others elsewhere' if groups[_STACKS_SHOWN:] else ''}."
    remedy = "Every task's stack is in its log. If the job was still advancing, raise --timeout."
    return cause_of(None, "timeout", text.harmless(summary), _with_orbax_hint(remedy, known))


def _stall_cause(known: Mapping[int, Record], limit: float) -> Cause:
    summary = f"No worker printed anything for {limit:g} s."
    remedy = _with_orbax_hint(
        "Every task's stack is in its log. If the job was only quiet, raise --stall-timeout.", known
    )
    # Paths differ where workers have different folders.
    shapes = [(number, re.sub(r'File "[^"]*/', 'File "', _main_stack(task)), task) for number, task in _tasks(known)]
    counts = Counter(shape for _, shape, _ in shapes).most_common()
    if len(counts) < 2 or counts[0][1] == counts[-1][1]:
        alike = [[each for each in shapes if each[1] == shape] for shape, _ in counts[:_STACKS_SHOWN] if shape]
        detail = "\n".join(f"On {text.workers(each[0] for each in some)}:\n{_main_stack(some[0][2])}" for some in alike)
        return cause_of(None, "stall", f"{summary} No task's stack stands out.", remedy, detail)
    worker, stack, task = next(each for each in shapes if each[1] == counts[-1][0])
    how = "has a different stack from the others" if stack else "gave no stack, unlike the others"
    where = text.harmless(f": it is in {task['where']}") if task.get("where") else ""
    return cause_of(worker, "stall", f"{summary} Worker {worker} {how}{where}.", remedy, _main_stack(task))


def judge(job: Job | Heading, records: Mapping[int, Record | None], unreachable: Mapping[int, str]) -> Status:
    """Returns the run's status, as `status --json` prints it. A worker with no record is never a success."""
    numbers = _taking_part(job, records)
    known = {number: record for number in numbers if (record := records.get(number)) and number not in unreachable}
    stops = [record["stop"] for record in known.values() if record["stop"]]
    given_up = {stop["worker"] for stop in stops if stop["kind"] == "lost"}
    workers = [_worker(number, known.get(number), number in unreachable) for number in numbers]
    for worker in workers:
        if worker["worker"] in given_up and worker["state"] in LIVE_STATES and not known[worker["worker"]]["stop"]:
            worker["state"] = "lost"
    states = {worker["state"] for worker in workers}
    cause = None
    if states & set(LIVE_STATES):
        state = next(each for each in reversed(LIVE_STATES) if each in states)
    elif states == {"succeeded"}:
        state = "succeeded"
    else:
        state, cause = _diagnose(job["run"], known, stops, workers)
    ends = [record["ended"] for record in known.values() if "ended" in record]
    status: Status = {
        "run": job["run"],
        "state": state,
        "commit": job["code"]["commit"],
        "workers": workers,
        "cause": cause,
        "attempt": job["attempt"],
        "pod": job["pod"],
        "owner": job["owner"],
        "entry": job["entry"]["name"],
        "args": arguments_of(job["entry"]),
        "name": job.get("name"),
        "base": job["code"].get("base", job["code"]["commit"]),
        "created": job["created"],
        "ended": max(ends) if ends and state not in LIVE_STATES else None,
        "progress": goodput.progress(known),
        "time": goodput.spent(job, map(records.get, numbers)),
    }
    if state == "queued" and (placed := next((record for record in known.values() if "place" in record), None)):
        status["place"] = placed["place"]
        status["waiting_for"] = placed.get("waiting_for") or "It is about to start."
    if hang := next(filter(None, (record.get("hang") for record in known.values())), None):
        status["hang"] = {**hang, "summary": text.harmless(hang["summary"])}
    return status


def _taking_part(job: Job | Heading, records: Mapping[int, Record | None]) -> list[int]:
    for number, record in sorted(records.items()):
        if record and (record.get("alone") or "given_to" in record):
            return [record.get("given_to", number)]
    return list(range(job["worker_count"]))


def _worker(number: int, record: Record | None, unreachable: bool) -> WorkerStatus:
    if record is None:
        return {"worker": number, "state": "unreachable" if unreachable else "lost", "exit_code": None, "tasks": []}
    tasks = [
        TaskStatus(task=task["task"], process=task.get("process"), exit_code=task["exit_code"], log=task["log"])
        for task in record["tasks"]
    ]
    codes = [task["exit_code"] for task in sorted(record["tasks"], key=lambda task: "failure" not in task)]
    code = next((code for code in codes if code), 0 if codes and None not in codes else None)
    worker: WorkerStatus = {"worker": number, "state": record["state"], "exit_code": code, "tasks": tasks}
    for shown, task in zip(tasks, record["tasks"]):
        if "paused" in task and record["state"] == "running":
            shown["paused"] = text.harmless(task["paused"])
            worker.setdefault("paused", shown["paused"])
    if lost := sum(task.get("log_bytes_lost", 0) for task in record["tasks"]):
        worker["log_bytes_lost"] = lost
    passed = [task["passed_over"] for task in record["tasks"] if "passed_over" in task]
    if record["state"] != "succeeded":  # a launcher may be stopped before it can pass on the echo of a peer's failure
        passed = [error for error in passed if not ((known := signatures.match(error)) and known.echo)]
    if passed:
        worker["passed_over"] = text.harmless(passed[0])
    if remarks := [task["without_peers"] for task in record["tasks"] if "without_peers" in task]:
        worker["without_peers"] = text.harmless(remarks[0])
    killed = [
        *record.get("killed_at_work", []),
        *(task["killed_at_work"] for task in record["tasks"] if "killed_at_work" in task),
    ]
    if killed:
        worker["killed_at_work"] = [text.harmless(each) for each in dict.fromkeys(killed)]
    return worker


def _first_stop(known: dict[int, Record], stops: list[Stop]) -> Stop:
    """Returns the first reason to stop: worker 0's, as it hears of all in one order, or else the earliest by the clocks."""
    if 0 in known and (heard := known[0]["stop"]):
        return heard
    return min(stops, key=lambda stop: stop.get("time", math.inf), default=Stop(kind="failure"))


def _diagnose(run: str, known: dict[int, Record], stops: list[Stop], workers: list[WorkerStatus]) -> tuple[str, Cause]:
    """Weighs our own stop first, then a failure that came before any loss, then the loss, then whatever is left."""
    first = _first_stop(known, stops)
    if asked := _asked_for(first, known):
        return STATE_AFTER[first["kind"]], asked
    failures = [fatal.read(number, task) for number, task in _tasks(known) if "failure" in task]
    failures.sort(key=lambda failure: (failure.task["task"] != first.get("task"), failure.task["failed_at"]))
    roots = [failure for failure in failures if not failure.echo]
    own = [root for root in roots if not root.task["after_stop"] and root.kind != "signal"]
    began = first["kind"] == "failure" and own and (own[0] is failures[0] or not stops)
    if not began and (loss := _loss(run, known, stops, workers)):
        return loss
    # After our TERM a task may raise or exit as it likes, but it is not killed by a signal that we did not send.
    roots = [root for root in roots if not root.task["after_stop"] or root.task["failure"] == "signal"]
    echoes = sorted({failure.worker for failure in failures if failure.echo})
    if (not roots or divergence.may_be_a_victim(roots[0])) and (hang := divergence.cause(known, failures)):
        victims = sorted({failure.worker for failure in failures} - {hang["worker"]})
        behind: Cause = {**_hang_cause(hang, known), "echoes": victims}
        return "failed", behind if hang["kind"] == "diverged" else {**behind, "remedy": divergence.GAVE_UP}
    failed = sorted(other.task["task"] for other in roots)
    if roots and "hang" in roots[0].task:
        return "failed", {**_hang_cause(roots[0].task["hang"], known), "failed_tasks": failed}
    if roots:
        root = roots[0]
        alike = sorted({other.worker for other in roots if other.summary == root.summary} - {root.worker})
        cause: Cause = {
            **cause_of(root.worker, root.kind, root.summary, root.remedy, root.detail),
            "echoes": echoes,
            "task": root.task["task"],
            "hints": root.hints,
            "alike": alike,
            "failed_tasks": failed,
        }
        return "failed", {**cause, "flight": note} if (note := divergence.note(root, known)) else cause
    return "failed", _unknown(run, known, failures, echoes)


def _asked_for(stop: Stop, known: dict[int, Record]) -> Cause | None:
    if stop["kind"] == "cancel":
        return cause_of(None, "cancelled", f"Cancelled by {stop.get('by')}.")
    if stop["kind"] == "undone":
        return cause_of(stop["worker"], "undone", "The start did not reach every worker and was undone.", "Run again.")
    if stop["kind"] == "timeout":
        return _timeout_cause(known, stop)
    if stop["kind"] == "stall":
        return _stall_cause(known, stop["limit"] or 0)
    if "hang" in stop:
        return _hang_cause(stop["hang"], known)
    if stop["kind"] == "refused":
        return cause_of(stop.get("worker"), "setup", text.harmless(stop["why"]))
    if stop["kind"] == "nan":
        return cause_of(
            None, "nan", text.harmless(stop["why"]), "--stop-on-nan has ended the run. `podplay metrics` plots it."
        )
    if stop["kind"] == "unattached":
        return _unattached(stop, known)
    return None


def _unattached(stop: Stop, known: dict[int, Record]) -> Cause:
    worker = stop.get("worker")
    places = [task["paused"] for task in known[worker]["tasks"] if "paused" in task] if worker in known else []
    where = text.harmless(places[0]) if places else "a breakpoint"
    summary = f"It was paused at {where}, and nobody attached within {stop['limit']:g} s."
    remedy = "Attach with `podplay debug`, raise podplay_debug_timeout, or take the breakpoint out."
    return cause_of(worker, "unattached", summary, remedy)


def _loss(
    run: str, known: dict[int, Record], stops: list[Stop], workers: list[WorkerStatus]
) -> tuple[str, Cause] | None:
    named = {stop["kind"]: stop.get("worker") for stop in reversed(stops)}
    shutdown = next((record["shutdown"] for record in known.values() if "shutdown" in record), None)
    again = f"`podplay rerun {run}` starts it again."
    if shutdown is not None:
        return "preempted", cause_of(
            shutdown, "shutdown", "Its supervisor got SIGTERM, as when a host shuts down.", again
        )
    if "shutdown" in named:  # with no supervisor to note it
        return "preempted", cause_of(
            named["shutdown"], "shutdown", "The worker shut down before the run could start.", again
        )
    if "reboot" in named:
        return "preempted", cause_of(named["reboot"], "reboot", "The worker rebooted during the run.", again)
    if "supervisor" in named:
        stop = next(stop for stop in stops if stop["kind"] == "supervisor")
        summary = text.harmless(stop.get("why") or "Its supervisor was killed.")
        return "failed", cause_of(stop.get("worker"), "supervisor", summary, again)
    missing = [worker["worker"] for worker in workers if worker["worker"] not in known]
    silent = [worker["worker"] for worker in workers if worker["state"] == "unreachable"]
    if "lost" in named:
        # Cut off from each other, both sides say "lost". The worker that is still missing is the one that went.
        worker = named["lost"] if named["lost"] in missing or not missing else missing[0]
        return "lost", cause_of(
            worker, "lost", "The worker vanished during the run.", "`podplay doctor` checks the pod."
        )
    if silent:
        summary = f"The end of the run is not known, as {text.workers(silent)} cannot be reached."
        return "lost", cause_of(silent[0], "unreachable", summary, f"`podplay wait {run}` attaches again.")
    if missing:
        return "lost", cause_of(missing[0], "lost", f"There is no readable record on {text.workers(missing)}.", again)
    return None


def _unknown(run: str, known: dict[int, Record], failures: list[fatal.Failure], echoes: list[int]) -> Cause:
    # An echo names processes as JAX's coordination service numbers them.
    processes = {task.get("peer"): number for number, task in _tasks(known)}
    named = {peer for failure in failures for peer in failure.missing}
    suspects = sorted({processes[task] for task in named if task in processes}) or sorted(set(known) - set(echoes))
    never_met = next((failure for failure in failures if failure.kind == "never_met"), None)
    summary = (
        "The workers never connected to each other, and the cause is unknown." if never_met else "The cause is unknown."
    )
    summary += " The errors only report that another worker was missing."
    summary += f" Suspect: {text.workers(suspects)}." if suspects else " Every worker printed such an error."
    remedy = never_met.remedy if never_met else f"Read `podplay logs {run} --worker {text.ranges(suspects or known)}`."
    kind = "never_met" if never_met else "unknown"
    detail = failures[0].summary if failures else ""
    return {**cause_of(None, kind, summary, remedy, detail), "echoes": echoes, "suspects": suspects}
