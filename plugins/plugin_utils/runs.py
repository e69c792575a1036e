"""Finds a run on the workers, or in the controller's own records once they are gone."""

from __future__ import annotations

from pathlib import Path

from ..module_utils import records
from ..module_utils.wire import Json
from . import home, verdict
from .context import Context
from .errors import Exit, PodplayError
from .fleet import Replies, unreachable_text
from .pod import NoWorkers

LIVE = records.LIVE_STATES


class Run:
    """One attempt at a run, as last seen."""

    def __init__(self, job: Json, seen: dict[int, Json | None], unreachable: dict[int, str]) -> None:
        if job.get("format", 1) > records.FORMAT:
            raise PodplayError(f"The run {job['run']} was recorded by a newer podplay. Upgrade this one.")
        self.job = job
        self.id: str = job["run"]
        self.records = seen
        self.unreachable = unreachable

    def status(self) -> Json:
        status = verdict.judge(self.job, self.records, self.unreachable)
        kept = self.settled()
        unclear = status["state"] == "lost" or any(worker["state"] == "unreachable" for worker in status["workers"])
        return kept if kept and (unclear or kept["state"] == "preempted") else status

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


def _ask(context: Context, run: str | None, history: bool = False) -> Replies:
    try:
        fleet = context.fleet
    except NoWorkers:
        if not _remembered(context, run, history):
            raise
        return Replies({}, {}, {})
    context.pod.require_whole()
    return fleet.call("runs.find", {"run": run, "owner": home.owner(), "history": history})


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


def _assemble(replies: Replies, remembered: list[Json]) -> list[Run]:
    """Newest first, each at its latest attempt."""
    jobs = {job["run"]: job for job in remembered}
    seen: dict[tuple[str, int], dict[int, Json | None]] = {}
    for number, found in replies.values.items():
        for each in found:
            seen.setdefault((each["run"], each["attempt"]), {})[number] = each["record"]
            if each["job"] and each["attempt"] >= jobs.get(each["run"], each)["attempt"]:
                jobs[each["run"]] = each["job"]
    runs = []
    for name in sorted(jobs, reverse=True):
        absent = {
            n: "the pod has no such worker now" for n in range(jobs[name]["worker_count"]) if n not in replies.values
        }
        unreachable = {**absent, **replies.refusals, **replies.unreachable}
        runs.append(Run(jobs[name], seen.get((name, jobs[name]["attempt"]), {}), unreachable))
    return runs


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
    found = _assemble(replies, [] if known and not run else _remembered(context, run, history=False))
    if not found and not replies.values:
        raise PodplayError(unreachable_text({**replies.refusals, **replies.unreachable}), Exit.UNREACHABLE)
    if not found:
        which = f"no run {run}" if run else f"no run of {home.owner()}"
        raise PodplayError(f"The pod {context.pod.name} has {which}. `podplay status --all` lists everyone's runs.")
    return found[0]


def history(context: Context) -> tuple[list[Run], Replies]:
    replies = _ask(context, None, history=True)
    return _assemble(replies, _remembered(context, None, history=True)), replies
