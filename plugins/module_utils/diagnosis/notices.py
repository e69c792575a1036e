"""The notices of --notify, one for each event. system/webhook.py formats them for their receiver."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..protocol.states import LIVE_STATES
from . import restarts, sweeps, text
from .explanation import HANG_HEADLINES, explain, of_nans
from .status import command_line

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.record import Record
    from .status import Status

_TRIALS_NAMED = 5


class Notice(NamedTuple):
    event: str
    headline: str
    details: str
    fields: Mapping[str, object]  # for a receiver that takes the whole JSON


def _called(status: Status, what: str, identity: str) -> str:
    name = f" ({status['name']})" if status["name"] else ""
    return f"The {what} {identity}{name} of {status['owner']} on {status['pod']}"


def _notice(event: str, status: Status, how: str, details: str) -> Notice:
    line = command_line(status["entry"], status["args"])[:300]
    headline = f"{_called(status, 'run', status['run'])} {how}."
    return Notice(event, headline, f"{line}\n{details}".strip(), status)


def _why(status: Status) -> str:
    return explain(status).partition("\n")[2]


def as_they_will_end(records: Mapping[int, Record | None]) -> dict[int, Record | None]:
    """Returns the records with hosts that are shutting down marked preempted: they may not last until their tasks have saved."""
    closed = dict(records)
    for number, record in records.items():
        if record and record["state"] in LIVE_STATES and "shutdown" in record:
            closed[number] = {**record, "state": "preempted"}
    return closed


def _running(job: Job) -> dict[int, Record]:
    return {n: {"worker": n, "state": "running", "stop": None, "tasks": []} for n in range(job["worker_count"])}


def of_start(job: Job) -> Notice:
    return _notice("started", restarts.status(job, _running(job), {}), "has started", "")


def of_restart(job: Job, ended: Status) -> Notice:
    return _notice("restarted", ended, f"restarts ({job['restarted']} of {job['restarts']})", _why(ended))


def of_hang(job: Job, record: Record) -> Notice | None:
    """Returns the notice of a hang, from worker 0's record alone, which implies that the others are running."""
    status = restarts.status(job, {**_running(job), record["worker"]: record}, {})
    hang = status.get("hang")
    return _notice("hang", status, HANG_HEADLINES[hang["kind"]], hang["summary"]) if hang else None


def of_nan(job: Job, record: Record) -> Notice:
    status = restarts.status(job, {**_running(job), record["worker"]: record}, {})
    return _notice("nan", status, "has a NaN or infinite metric, and is still running", text.harmless(record["nan"]))


def of_giving_up(run: str, pod: str, why: str) -> Notice:
    """Returns the notice that an unattended run is given up. It comes from the reconciler, which has no status to send."""
    headline = f"The unattended run {run} on {pod} will not be recovered."
    return Notice("given_up", headline, f"{why[:1].upper()}{why[1:]}.", {"run": run, "pod": pod, "why": why})


def of_pod(event: str, pod: str, reason: str, message: str) -> Notice:
    headline, *details = re.split(r"(?<=\.)\s", message, maxsplit=1)
    return Notice(event, headline, "".join(details), {"pod": pod, "reason": reason})


def of_end(statuses: Sequence[Status], is_sweep: bool, comes_back: bool = False) -> Notice:
    """Returns the notice of a run's or a sweep's end. With `comes_back`, it was interrupted and goes on."""
    first = statuses[0]
    if not is_sweep:
        how = first["state"] if first["state"] in ("succeeded", "failed") else f"was {first['state']}"
        return _notice("preempted" if first["state"] == "preempted" else "ended", first, how, _why(first))
    troubles = ((each, [each["cause"]["summary"]] if each["cause"] else of_nans(each)) for each in statuses)
    bad = [f"{each['run']} {command_line('', each['args'])[:100]}: {why[0][:200]}" for each, why in troubles if why]
    lines = [*filter(None, [sweeps.about_the_best(statuses)]), *bad[:_TRIALS_NAMED]]
    if len(bad) > _TRIALS_NAMED:
        lines.append(f"And {len(bad) - _TRIALS_NAMED} more.")
    event, how = ("preempted", "was preempted, and will be recovered") if comes_back else ("sweep", "is over")
    headline = f"{_called(first, 'sweep', first['sweep'])} {how}: {sweeps.tally(statuses)}."
    trials = [
        {
            **{key: each[key] for key in ("run", "trial", "state", "args")},
            "metrics": {
                name: {key: one[key] for key in ("last", "best", "step")}
                for name, one in each.get("metrics", {}).items()
            },
        }
        for each in statuses
    ]
    return Notice(event, headline, "\n".join(lines), {**sweeps.status(statuses), "trials": trials})
