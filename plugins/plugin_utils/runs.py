"""Finds a run on the workers, or in the controller's own records once they are gone."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from ..module_utils.protocol import calls
from ..module_utils.protocol.states import FORMAT, LIVE_STATES, USUAL_GRACE
from ..module_utils.protocol.wire import Json
from . import home
from .context import Context
from .model import text, verdict
from .model.errors import Exit, PodplayError
from .model.pod import NoWorkers
from .transport.fleet import Replies, unreachable_text

LIVE = LIVE_STATES


class Run:
    """One attempt at a run, as last seen.

    In `records`, a worker whose record cannot be read has None, and one that has no such run has no key.
    """

    def __init__(self, job: Json, seen: dict[int, Json | None], unreachable: dict[int, str]) -> None:
        if job.get("format", 1) > FORMAT:
            raise PodplayError(f"The run {job['run']} was recorded by a newer podplay. Upgrade this one.")
        self.job = job
        self.id: str = job["run"]
        self.records = seen
        self.unreachable = unreachable

    @property
    def damaged(self) -> bool:
        """Whether no copy of its job.json can be read. `job` is then a stand-in: enough to show, collect and stop it."""
        return "damaged" in self.job

    @property
    def frozen(self) -> list[int]:
        """The workers whose supervisor is stopped, as by SIGSTOP."""
        return [number for number, record in self._reached().items() if record.get("frozen")]

    def _reached(self) -> dict[int, Json]:
        return {n: record for n, record in sorted(self.records.items()) if record and n not in self.unreachable}

    def common_stop(self) -> Json | None:
        """A reason to stop that one worker has and that holds for all. Any other says more than a loss does."""
        stops = [record["stop"] for record in self._reached().values() if record["stop"]]
        stops = [stop for stop in stops if stop["kind"] == "cancel" or not self.job["limits"]["independent"]]
        return min(stops, key=lambda stop: stop["kind"] == "lost", default=None)

    def _without_the_frozen(self) -> dict[int, Json | None]:
        """The verdict on a run that has been stopped does not wait for them. A cancel is true only once they end."""
        stop = self.common_stop() if self.frozen else None
        if not stop or stop["kind"] == "cancel":
            return self.records
        frozen = {number: record for number, record in self._reached().items() if record.get("frozen")}
        given_up = {n: {**record, "state": "lost", "stop": record["stop"] or stop} for n, record in frozen.items()}
        return {**self.records, **given_up}

    def status(self) -> Json:
        status = verdict.judge(self.job, self._without_the_frozen(), self.unreachable)  # type: ignore[arg-type]
        kept = self.settled()
        unclear = status["state"] == "lost" or any(worker["state"] == "unreachable" for worker in status["workers"])
        return kept if kept and (unclear or kept["state"] == "preempted") else status  # type: ignore[return-value]

    def settled(self) -> Json | None:
        """An end that this controller has seen. It stands when the workers are no longer there to tell."""
        kept: Json | None = (home.recall(self.id) or {}).get("status")
        return (
            kept if kept and kept["attempt"] == self.job["attempt"] and kept["state"] not in (*LIVE, "lost") else None
        )

    def keep(self, status: Json) -> None:
        kept = home.recall(self.id) or {}
        if (
            status["state"] not in LIVE
            and not self.damaged
            and kept.get("status") != status
            and kept.get("job", self.job)["attempt"] <= status["attempt"]
        ):
            home.remember(self.id, job=self.job, status=status)

    def folder(self, context: Context) -> Path:
        """Where this attempt's logs lie on the controller."""
        settings = context.settings
        place = Path(settings.logs_dir).expanduser()
        if settings.logs_dir == type(settings).logs_dir.default:
            launched_with = (home.recall(self.id) or {}).get("logs_dir")
            place = Path(launched_with) if launched_with and Path(launched_with, self.id).is_dir() else place
        return place / self.id / f"attempt-{self.job['attempt']}"

    def make_folder(self, context: Context) -> Path:
        folder = self.folder(context)
        home.make_ignored(folder.parent.parent)
        home.make_ignored(folder.parent)
        folder.mkdir(exist_ok=True)
        return folder


def frozen_text(run: Run) -> str:
    return (
        f"The supervisor on {text.workers(run.frozen)} is stopped, as by SIGSTOP, and keeps its chips claimed. "
        f"`podplay cancel {run.id}` ends it."
    )


def _stand_in(name: str, attempt: int, seen: dict[int, Json | None], pod: str, worker_count: int) -> Json:
    return {
        "damaged": True,
        "run": name,
        "attempt": attempt,
        "pod": pod,
        "worker_count": worker_count,
        "owner": "unknown",
        "platform": "unknown",
        "created": min((record["created"] for record in seen.values() if record), default=0.0),
        "code": {"commit": "unknown"},
        "entry": {"kind": "unknown", "name": "(its job.json cannot be read)"},
        "limits": {"grace": USUAL_GRACE, "failure_grace": 0, "stall_timeout": None, "independent": True},
        "cloud": None,
        "profile": None,
        "recover": 0,
    }


def _ask(context: Context, run: str | None, history: bool = False) -> Replies[Any]:
    try:
        fleet = context.fleet
    except NoWorkers:
        if not _remembered(context, run, history):
            raise
        return Replies({}, {}, {})
    context.pod.require_whole()
    return fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.FIND_RUNS), {"run": run, "owner": home.owner(), "history": history}
    )


def _remembered(context: Context, run: str | None, history: bool) -> list[Json]:
    """The jobs that this controller launched on the pod, newest first."""
    pod = context.state["pod"].name if "pod" in context.state else context.wanted
    jobs = []
    for name in [run] if run else home.runs():
        job = (home.recall(name) or {}).get("job")
        if job and pod in (None, job["pod"]) and (run or history or job["owner"] == home.owner()):
            jobs.append(job)
            if not history:
                break
    return jobs


def _assemble(context: Context, replies: Replies[Any], remembered: list[Json]) -> list[Run]:
    """Newest first, each at its latest attempt."""
    jobs = {job["run"]: job for job in remembered}
    seen: dict[tuple[str, int], dict[int, Json | None]] = {}
    unread: set[tuple[str, int]] = set()
    for number, found in replies.values.items():
        for each in found:
            seen.setdefault((each["run"], each["attempt"]), {})[number] = each["record"]
            if each["job"] and each["attempt"] >= jobs.get(each["run"], each)["attempt"]:
                jobs[each["run"]] = each["job"]
            elif not each["job"] and not each["blank"]:
                unread.add((each["run"], each["attempt"]))
    for name, attempt in sorted(unread):
        job = jobs.get(name) or _stand_in(
            name, attempt, seen[name, attempt], context.pod.name, len(context.pod.workers)
        )
        jobs[name] = {**job, "attempt": max(attempt, job["attempt"])}
    runs = []
    for name in sorted(jobs, reverse=True):
        absent = {
            n: "the pod has no such worker now" for n in range(jobs[name]["worker_count"]) if n not in replies.values
        }
        unreachable = {**absent, **replies.refusals, **replies.unreachable}
        runs.append(Run(jobs[name], seen.get((name, jobs[name]["attempt"]), {}), unreachable))
    return runs


def _identify(context: Context, run: Run) -> Run:
    """Workers that can read its job.json have left it out if it is somebody else's. This controller may know it too."""
    found = _assemble(context, _ask(context, run.id), _remembered(context, run.id, history=False))
    if not found or found[0].damaged:
        raise PodplayError(
            f"The job.json of the run {run.id} cannot be read, so whether it is your latest is unknown. "
            "Name the run that you mean. `podplay status --all` lists them."
        )
    return found[0]


def locate(context: Context, run: str | None = None) -> Run:
    """The run that was named, or the owner's latest."""
    if not run and context.settings.run:
        run = home.full_run_id(context.settings.run)
    launched = (home.recall(run) or {}).get("job") if run else None
    if launched and launched["cloud"] and not context.wanted and "pod" not in context.state:
        context.choose(launched["pod"])
    replies = _ask(context, run)
    # Runs of an earlier pod of this name come up only when the workers know of none.
    known = any(replies.values.values())
    found = _assemble(context, replies, [] if known and not run else _remembered(context, run, history=False))
    while found and found[0].damaged and not run:
        found[0] = _identify(context, found[0])
        if found[0].job["owner"] != home.owner():
            del found[0]
    if not found and not replies.values:
        raise PodplayError(unreachable_text({**replies.refusals, **replies.unreachable}), Exit.UNREACHABLE)
    if not found:
        which = f"no run {run}" if run else f"no run of {home.owner()}"
        raise PodplayError(f"The pod {context.pod.name} has {which}. `podplay status --all` lists everyone's runs.")
    return found[0]


def history(context: Context) -> tuple[list[Run], Replies[Any]]:
    """Everyone's runs, the damaged ones too."""
    replies = _ask(context, None, history=True)
    return _assemble(context, replies, _remembered(context, None, history=True)), replies
