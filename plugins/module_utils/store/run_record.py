"""The record of a run in PODPLAY_HOME and in a shared store: its type, its upgrade, its validation and its merging."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, cast

from ..diagnosis import verdict
from ..protocol.job import POD_FACTS_SHAPE, Job, upgrade_job
from ..protocol.metrics import are_metrics
from ..protocol.shapes import NUMBER, fits
from .layout import is_plain

if TYPE_CHECKING:
    from ..diagnosis.status import Status
    from ..protocol.wire import Json


class RunRecord(TypedDict, total=False):
    """Keys that a reader does not know are kept."""

    format: int
    job: Job  # of its latest attempt
    status: Status | None  # an end about which the cloud has been asked
    seen: Status  # an end as the workers' records have it, which is good enough for a list
    cancelled: bool
    # These two never leave PODPLAY_HOME.
    logs_dir: str
    abandoned: int  # the attempt after which its pod was deleted on purpose


def _is_count(value: object) -> bool:
    return type(value) is int and 0 < value < 100_000


# Any teammate can write a record, and the plain words become paths and arguments of git.
_JOB = {
    "attempt": _is_count,
    "worker_count": _is_count,
    "owner": str,
    "pod": str,
    "created": NUMBER,
    "name": (None, str),
    "store": (None, str),
    "recover": (None, int),
    "restarts": int,
    "restarted": int,
    "resolution": (None, is_plain),
    "code": {"commit": str, "project": is_plain, "tree": is_plain, "commit_tree": is_plain},
    "entry": ({"name": str, "args": [str]}, {"name": str, "args": None, "kind": (None, str), "argv": [str]}),
    "limits": {"independent": bool},
    "earlier": [{"attempt": _is_count, "restarted": bool, "time": (None, dict), "metrics": are_metrics}],
    "pod_facts": (None, POD_FACTS_SHAPE),
    "labels": POD_FACTS_SHAPE["labels"],
    "trial": (None, {"sweep": is_plain, "number": int, "shares": bool}),
}
_CLOUD = {
    "project": lambda project: isinstance(project, str) and is_plain(project.replace(":", ".")),
    "zone": is_plain,
    "nodes": dict,
    "options": lambda options: isinstance(options, dict) and all(map(is_plain, options)),
}
_PLACE = ({"cloud": None}, {"cloud": _CLOUD, "pod": is_plain})
_END = {
    "attempt": _is_count,
    "state": is_plain,
    **dict.fromkeys(("commit", "owner", "pod", "entry"), str),
    "args": [str],
    "name": (None, str),
    "created": NUMBER,
    "ended": (None, NUMBER),
    "cause": (None, {"kind": str, "summary": str}),
    "metrics": are_metrics,
    "workers": [{"worker": int, "state": str, "tasks": [dict]}],
}
_ENDS = ("status", "seen")


def upgraded(found: Json) -> RunRecord:
    """Returns a record with the keys that the release which wrote it did not have."""
    record = dict(found)
    if "job" in record:
        record["job"] = upgrade_job(record["job"])
        for key in _ENDS:
            if isinstance(record.get(key), dict) and "time" not in record[key]:
                record[key] = {**verdict.judge(record["job"], {}, {}), **record[key]}
    return cast(RunRecord, record)


def validated(run: str, found: Json) -> RunRecord:
    """Returns the valid keys of a record from a shared store, upgraded."""
    job: Any = upgrade_job(found["job"]) if isinstance(found.get("job"), dict) else {}
    is_valid = job.get("run") == run and {"cloud", "recover"} <= job.keys() and fits(job, _JOB) and fits(job, _PLACE)
    record = upgraded(found) if is_valid else {key: value for key, value in found.items() if key != "job"}
    end = {**_END, "run": lambda name: name == run}
    shapes = {"cancelled": bool, "status": (None, end), "seen": end}
    return cast(RunRecord, {key: each for key, each in record.items() if key not in shapes or fits(each, shapes[key])})


def end_of(record: RunRecord) -> Status | None:
    """Returns the end of the run's latest attempt, if it is known. "lost" gives way to any other end."""
    ends = [end for end in (record.get("status"), record.get("seen")) if end]
    ends = [end for end in ends if end["attempt"] >= _attempt(record, "job")]
    return max(ends, key=lambda end: (end["attempt"], end["state"] != "lost"), default=None)


def _attempt(record: RunRecord, key: str) -> int:
    value = record.get(key)
    return value["attempt"] if isinstance(value, dict) else 0


def newer(record: RunRecord, than: RunRecord) -> RunRecord:
    """Returns the shareable keys in which `record` is ahead of `than`. A later attempt wins, and a cancel stays."""
    keys = [key for key in ("job", *_ENDS) if _attempt(record, key) > _attempt(than, key)]
    ours, theirs = record.get("status"), than.get("status")
    if ours and theirs and ours["attempt"] == theirs["attempt"] and theirs["state"] == "lost" != ours["state"]:
        keys.append("status")
    if record.get("cancelled") and not than.get("cancelled"):
        keys.append("cancelled")
    return cast(RunRecord, {key: record.get(key) for key in keys})
