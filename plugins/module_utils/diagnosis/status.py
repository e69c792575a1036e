"""The types of a run's status, as `status --json` prints it, and the user's arguments in a job's command line."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

from ..protocol.flight import Hang
from ..protocol.job import Commit, Earlier, Entry, Named
from ..protocol.record import Progress, Spent, Undelivered

if TYPE_CHECKING:
    from typing import NotRequired

    from ..protocol.metrics import Metric

# How many words of argv come before the arguments, in a job that does not record them.
_BEFORE = {"script": 1, "module": 2, "command": 4}
_PASS_ON = ' "$@"'


class Based(Commit):
    base: NotRequired[str | None]


class Called(Named):
    args: NotRequired[list[str]]


class Heading(TypedDict):
    """The part of a job that a status needs."""

    run: str
    attempt: int
    owner: str
    created: float
    pod: str
    worker_count: int
    code: Based
    entry: Called
    name: NotRequired[str | None]
    down_after: NotRequired[bool]
    unattended: NotRequired[bool]


class TaskStatus(TypedDict):
    task: int
    process: int | None  # JAX's process index, once it is known
    exit_code: int | None
    log: str
    paused: NotRequired[str]  # where, while it is at a breakpoint


class WorkerStatus(TypedDict):
    worker: int
    state: str  # a run's states, or unreachable
    exit_code: int | None
    tasks: list[TaskStatus]
    paused: NotRequired[str]  # where its first paused task is
    log_bytes_lost: NotRequired[int]
    passed_over: NotRequired[str]  # the error of a Python that failed while its shell line or launcher went on
    without_peers: NotRequired[str]  # says which child process lacked JAX's peers, and why
    killed_at_work: NotRequired[list[str]]  # what was still saving when the grace ran out


class Cause(TypedDict):
    worker: int | None
    kind: str
    summary: str
    remedy: str
    detail: str
    echoes: list[int]  # the workers whose errors only report that another went
    # These are there when a task failed.
    task: NotRequired[int]
    hints: NotRequired[list[str]]
    alike: NotRequired[list[int]]  # the other workers on which the same happened
    failed_tasks: NotRequired[list[int]]
    flight: NotRequired[str]  # what the flight recorder adds
    # This is there when every error is an echo.
    suspects: NotRequired[list[int]]


def cause_of(worker: int | None, kind: str, summary: str, remedy: str = "", detail: str = "") -> Cause:
    return {"worker": worker, "kind": kind, "summary": summary, "remedy": remedy, "detail": detail, "echoes": []}


class Restarts(TypedDict):
    allowed: int
    earlier: list[Earlier]
    given_up: str | None  # why the last attempt was not followed by another, though one was allowed


def distinct(notices: Iterable[Undelivered]) -> list[Undelivered]:
    """Returns each notice once, the oldest first. A worker and a store may both have it, and so may several runs."""
    return sorted({(each["time"], each["event"]): each for each in notices}.values(), key=lambda each: each["time"])


class Status(TypedDict):
    run: str
    state: str
    commit: str
    workers: list[WorkerStatus]
    cause: Cause | None
    attempt: int
    pod: str
    owner: str
    entry: str
    args: list[str]
    name: str | None
    base: str | None  # HEAD at the launch, which is `commit` too unless the tree had edits
    created: float
    ended: float | None
    progress: Progress | None
    time: Spent | None
    metrics: NotRequired[dict[str, Metric]]
    main_metric: NotRequired[str]  # the name of the one by which a sweep is ranked
    missing_metrics: NotRequired[str]  # a warning about those that were named and have not appeared
    place: NotRequired[int]  # in the queue
    waiting_for: NotRequired[str]  # a sentence that says why it is queued
    hang: NotRequired[Hang]
    restarts: NotRequired[Restarts]
    sweep: NotRequired[str]
    trial: NotRequired[int]
    undelivered: NotRequired[list[Undelivered]]  # only the verb `status` looks for these


class SweepStatus(TypedDict):
    run: str
    sweep: str
    state: str
    commit: str
    pod: str
    owner: str
    entry: str
    name: str | None
    created: float
    ended: float | None
    cause: Cause | None  # of the first trial that has the sweep's state
    trials: list[Status]
    best: str | None  # a trial's id
    undelivered: NotRequired[list[Undelivered]]


def arguments_of(entry: Entry | Called) -> list[str]:
    if "args" in entry:
        return entry["args"]
    whole = cast(Entry, entry)
    before = _BEFORE.get(whole.get("kind") or "")
    return whole["argv"][before:] if before else []


def with_arguments(entry: Entry, args: list[str]) -> Entry:
    old = arguments_of(entry)
    start = entry["argv"][: len(entry["argv"]) - len(old)]
    if entry["kind"] == "command":  # bash -c LINE podplay
        shell_line = start[-2].removesuffix(_PASS_ON) if old else start[-2]
        start[-2] = shell_line + _PASS_ON if args else shell_line
    return {**entry, "argv": [*start, *args], "args": args}


def differing_arguments(every: Sequence[Sequence[str]]) -> list[str]:
    """Returns each list of arguments as a line, without the options that all the lists have alike."""

    def options(args: Sequence[str]) -> list[tuple[str, ...]]:
        found: list[tuple[str, ...]] = []
        for word in args:
            takes_it = found and len(found[-1]) == 1 and found[-1][0].startswith("-") and "=" not in found[-1][0]
            found.append((found.pop()[0], word) if takes_it and not word.startswith("--") else (word,))
        return found

    split = [options(args) for args in every]
    common = set.intersection(*map(set, split)) if len(split) > 1 else set()
    return [
        " ".join(shlex.join(word for each in own if each not in common for word in each).splitlines()) for own in split
    ]


def command_line(name: str, args: Sequence[str]) -> str:
    """Returns the entry's name and its arguments on one line."""
    return " ".join(f"{name} {shlex.join(args)}".split())
