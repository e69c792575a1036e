"""The RunBackend of a Kubernetes cluster, whose pods set themselves up."""

from __future__ import annotations

import base64
import contextlib
import functools
import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ....module_utils.diagnosis import text
from ....module_utils.protocol.job import Job, upgrade_job
from ....module_utils.protocol.kubernetes import OUTPUT, OutputLine
from ....module_utils.protocol.states import LIVE_STATES
from ....module_utils.protocol.wire import Json
from ....module_utils.store import addresses, run_record
from ... import home
from ...model.errors import Exit, PodplayError
from ...model.run import NoRun, Run, outline
from ...model.settings import Options, Settings
from ...model.target import Target
from ...output import report
from ...store import history, log_dir
from ...store.remote import Remote
from ...store.repository import RunRepository, keep_end
from ...transport.fleet import Fleet
from ...transport.receiver import Receiver
from ..interface import Fetched, History, Place, Stopped, Watching
from ..workers import store_fallback, stored_state
from . import kueue, launch, manifests, watch
from .cluster import RUN_LABEL, Cluster
from .watch import JobWatcher

_NOT_HERE = (
    *("chips_per_process", "chips", "independent", "stall_timeout", "profile"),
    *("recover", "down_after", "replace", "include", "cancel_on_abort"),
    *("output", "compile_cache_size", "notify", "hang_timeout", "textfile_dir"),
    *("unattended", "discard", "step_program"),
)
_NO_LOG = "its pod has no log: it has not started, or Kubernetes deleted it"


class Brought(NamedTuple):
    changed: bool
    problem: str | None


def fetch_output(cluster: Cluster, pod: Json, number: int, folder: Path) -> Brought:
    receiver = Receiver(folder)
    before = receiver.known(number)
    problem: str | None = "Its output was cut short. A longer --grace gives a pod more time for it."
    try:
        for row in b"".join(cluster.log(pod, False, container=OUTPUT)).splitlines():
            line: OutputLine = json.loads(row)
            if "part" in line:
                receiver.take(number, line["part"], base64.b64decode(line["data"]))
            else:
                problem = line["problem"]
    except PodplayError as error:
        problem = str(error)
    except ValueError:
        problem = f"Its output cannot be read. See `kubectl logs {pod['metadata']['name']} -c {OUTPUT}`."
    return Brought(receiver.known(number) != before, receiver.failures.get(number, problem))


class Kubernetes:
    fleet: Fleet | None = None

    def __init__(self, target: Target, options: Options, store: RunRepository) -> None:
        self._target, self._options, self._store = target, options, store
        self._cluster = functools.cache(lambda: Cluster(options))
        self._name = options["namespace"] or "kubernetes"
        self._sweeps: set[str] = set()  # that have been asked for. Their trials are listed even if the Jobs are gone

    def close(self) -> None:
        pass

    def place(self) -> Place:
        for name in _NOT_HERE:
            if getattr(self._target.settings, name) != getattr(Settings, name).default:
                raise PodplayError(f"{self._target.settings.called(name)} does not apply on Kubernetes. Drop it.")
        machine = manifests.choose_machine(self._options)
        return Place(self._name, machine.platform, machine.nodes, fetches=True)

    def validate(self, job: Job) -> None:
        if job["output"] or any(job["split"].values()) or job["code"]["commit"] != job["code"]["base"]:
            raise PodplayError(  # only a rerun of a pod's run gets here
                "That run has --output, split chips or uncommitted changes, which do not apply on Kubernetes. "
                "Use `podplay run`."
            )
        if job["metrics"] or job["stop_on_nan"]:
            raise PodplayError(
                "--metric and --stop-on-nan do not apply on Kubernetes. Drop them: `podplay metrics` reads the logs there."
            )
        launch.first_task(job, self._options)
        if job["store"] and not addresses.is_bucket(folder := addresses.normal(job["store"])):
            mounts = manifests.mounts(manifests.choose_machine(self._options), self._options)
            if not any(Path(folder).is_relative_to(mount) for mount in mounts):
                raise PodplayError(
                    f"The pods would not see the store {folder}. Use gs://BUCKET/PREFIX, or mount a shared volume "
                    "at that path in the container `job` with pod_patch."
                )

    def _describe(self, jobs: list[Job]) -> list[launch.KubernetesLaunch]:
        return launch.describe(jobs, self._options, self._target.settings, self._target.secrets(jobs[0]).secrets)

    def show(self, jobs: list[Job]) -> None:
        launch.show(self._describe(jobs), self._target.settings.json)

    def start(self, jobs: list[Job]) -> str:
        """Creates the Job of a run, or one for each trial of a sweep. Returns the state that they are then in."""
        launches = self._describe(jobs)
        is_queued = launch.create(self._cluster(), launches)
        logs_dir = str(Path(self._target.settings.logs_dir).expanduser().absolute())
        self._store.save_all({each.job["run"]: {"job": each.job, "logs_dir": logs_dir} for each in launches})
        first, last = (manifests.name_of(job["run"]) for job in (jobs[0], jobs[-1]))
        report.say(f"The Job is {first}." if first == last else f"The Jobs are {first} to {last}.")
        return "queued" if is_queued else "starting"

    def _recorded(self, job: Json) -> Job:
        """Returns what a Job runs: from the repository, or else its ConfigMap, or else as much as its annotation has."""
        about: manifests.Summary = json.loads(job["metadata"]["annotations"][manifests.SUMMARY])
        if known := self._store.load(about["run"]).get("job"):
            return known
        if written := self._cluster().config(job["metadata"]["name"]).get("job.json"):
            return upgrade_job(json.loads(written))
        blank = outline(about["run"], about["attempt"], about["pod"], about["worker_count"])
        return upgrade_job({**blank, **about, "code": {**blank["code"], **about["code"]}})

    def _watcher(self, job: Job, watching: Watching | None = None) -> JobWatcher:
        """Returns a watcher of the job's attempt, or without `watching` of the run's latest."""

        def known() -> Job:  # the pods tell the store of each attempt
            return max(job, self._store.load(job["run"]).get("job", job), key=lambda each: each["attempt"])

        if not watching:
            return JobWatcher(self._cluster(), known)
        return JobWatcher(self._cluster(), known, job["attempt"], watching.folder, watching.screen)

    def _remote(self, job: Job) -> Remote | None:
        return self._store.remote(job["run"]) if job["store"] else None

    def _kept(self, run: Run) -> Run:
        """Saves a run's end in its store, as only the Job knows for certain why its pods were deleted."""
        if run.job["store"] and not run.is_restarted():
            with contextlib.suppress(OSError):
                keep_end(self._store, Run(run.job), run.status())
        return run

    def _gone(self, job: Job) -> Run:
        """Returns an attempt whose Job has been deleted, as the repository has it."""
        run, record = stored_state.with_ended_records(Run(job), self._store), self._store.load(job["run"])
        end = run_record.end_of(record)
        run.told = end if end and end["attempt"] == job["attempt"] else run.status()
        if run.told["state"] == "lost" and (cause := run.told["cause"]) and not end:
            cause.update({"summary": "Its Job was deleted.", "remedy": f"`podplay rerun {run.id}` starts it again."})
        return run

    def _latest(self) -> str:
        """Returns the owner's latest run, which may be only in the store."""
        cluster, owner = self._cluster(), home.owner()
        summaries = (json.loads(job["metadata"]["annotations"][manifests.SUMMARY]) for job in cluster.jobs())
        latest: str = next((each["run"] for each in summaries if each["owner"] == owner), "")
        later = history.jobs(self._store, self._name, itertools.takewhile(latest.__lt__, self._store.runs()))
        if found := next((job["run"] for job in later if job["store"] and job["owner"] == owner), latest):
            return found
        raise NoRun(f"The namespace {cluster.namespace} has no run of {owner}. See `podplay status --all`.")

    def observe(self, run: str | None) -> Run:
        cluster, run = self._cluster(), run or self._latest()
        jobs = cluster.jobs(run)
        job = self._recorded(jobs[0]) if jobs else next(history.jobs(self._store, self._name, [run]), None)
        if not job:
            raise NoRun(f"The namespace {cluster.namespace} has no run {run}. See `podplay status --all`.")
        if "trial" in job:
            self._sweeps.add(job["trial"]["sweep"])
        watcher = self._watcher(job)
        found = watcher.look()
        if obstacles := watcher.obstacles():
            report.warn(text.fold(obstacles))
        return self._kept(found) if found else self._gone(job)

    def history(self) -> History:
        cluster = self._cluster()
        jobs, pods = cluster.jobs(), dict[str, list[Json]]()
        for pod in cluster.pods():
            pods.setdefault(pod["metadata"]["labels"][RUN_LABEL], []).append(pod)
        queued = list(filter(watch.is_queued, jobs))
        reasons = dict(zip((job["metadata"]["name"] for job in queued), kueue.reasons(cluster, queued), strict=True))
        runs = {}
        for job in jobs:
            about, waiting_for = self._recorded(job), reasons.get(job["metadata"]["name"])
            runs[about["run"]] = self._kept(self._watcher(about).see(job, pods.get(about["run"], []), waiting_for))
        trials = (run for run in self._store.runs() if run.rpartition("-")[0] in self._sweeps and run not in runs)
        runs.update({job["run"]: self._gone(job) for job in history.jobs(self._store, self._name, list(trials))})
        return History([runs[run] for run in sorted(runs, reverse=True)], None)

    def _from_pods(self, run: Run, watching: Watching) -> JobWatcher:
        """Streams the logs that the cluster has, and brings the run up to date."""
        watcher = self._watcher(run.job, watching if watching.last is None else watching._replace(folder=None))
        reconnect_timeout = self._target.settings.reconnect_timeout
        seen = watcher.stream(watching.follow, watching.workers, watching.last, watching.timeout, reconnect_timeout)
        now = self._kept(seen) if seen else self._gone(run.job)
        if now.is_restarted() and run.job["store"] and len(watcher.pods) < run.job["worker_count"]:
            now.told = self._gone(run.job).told
        run.told, run.records, run.stored = now.told, now.records, now.stored
        return watcher

    def stream(self, run: Run, watching: Watching) -> Fetched:
        wanted = set(range(run.job["worker_count"])) if watching.workers is None else watching.workers
        if remote := self._remote(run.job):
            fetched = self._with_store(remote, run, watching, wanted)
        else:
            streamed = self._from_pods(run, watching).streamed
            fetched = Fetched(wanted & streamed, dict.fromkeys(wanted - streamed, _NO_LOG))
        return fetched._replace(timed_out=watching.follow and run.is_live())

    def _with_store(self, remote: Remote, run: Run, watching: Watching, wanted: set[int]) -> Fetched:
        """Shows a live log from its pod, and one that has ended from the store, as a kubelet serves only the last part.

        For the same reason a local copy begins with the store's.
        """
        stored = self._store.records(run.job)
        ended = {number for number, record in stored.items() if record["state"] not in LIVE_STATES}
        shown = self._from_pods(run, watching._replace(folder=None, workers=wanted - ended)).streamed
        fetched = store_fallback.stream(remote, run, Fetched(set(), dict.fromkeys(wanted, _NO_LOG)), watching)
        if watching.folder and not run.is_live() and (cut_short := wanted - fetched.workers):
            self._from_pods(run, Watching(folder=watching.folder, workers=cut_short))
        missing = {number: why for number, why in fetched.missing.items() if number not in shown}
        is_of_the_store = fetched.problem and fetched.problem.refusals
        return Fetched(fetched.workers | shown, missing, fetched.problem if is_of_the_store and missing else None)

    def collect(self, run: Run, folder: Path, workers: set[int] | None = None) -> Fetched:
        if not (remote := self._remote(run.job)):
            return self._collect_from_pods(run, folder, workers)
        self.stream(run, Watching(folder=folder, workers=workers))
        wanted = set(range(run.job["worker_count"])) if workers is None else workers
        nothing = Fetched(set(), dict.fromkeys(wanted, "the store has nothing from its pod"))
        fetched = store_fallback.collect(remote, run, nothing, folder, wanted)
        run.stored = fetched.workers
        refusals = fetched.problem.refusals if fetched.problem else {}
        if lacking := refusals if run.is_live() else {**fetched.missing, **refusals}:
            return fetched._replace(problem=PodplayError(text.fold(lacking), Exit.FAILED, refusals))
        return fetched._replace(problem=None)

    def _collect_from_pods(self, run: Run, folder: Path, workers: set[int] | None) -> Fetched:
        watcher, cluster = self._from_pods(run, Watching(folder=folder, workers=workers)), self._cluster()
        pods = {number: watcher.pods[number] for number in watcher.streamed}
        ended = {n: pod for n, pod in pods.items() if pod["status"]["phase"] in ("Succeeded", "Failed")}
        if going := pods.keys() - ended.keys():
            report.warn(f"On Kubernetes, PODPLAY_OUTPUT of {text.workers(going)} comes only after the run's end.")
        with ThreadPoolExecutor(8) as pool:
            brought = dict(
                zip(ended, pool.map(lambda n: fetch_output(cluster, ended[n], n, folder), ended), strict=True)
            )
        lacking = {n: each.problem for n, each in brought.items() if each.problem}
        wanted = set(range(run.job["worker_count"])) if workers is None else workers
        missing = {**dict.fromkeys(wanted - watcher.streamed, _NO_LOG), **lacking}
        problem = PodplayError(text.fold(missing), Exit.FAILED, lacking) if missing else None
        changed = any(each.changed for each in brought.values())
        return Fetched(watcher.streamed - lacking.keys(), missing, problem, changed)

    def stop(self, run: Run) -> Stopped:
        """Cancels a run or a sweep. Each Job loses its pods and fails, and stays as the record.

        To suspend it would not do, as Kueue resumes a Job that it has admitted.
        """
        cluster, settings = self._cluster(), self._target.settings
        seen = (self._watcher(self._recorded(job)).look() for job in cluster.jobs(run.id))
        live = [each for each in seen if each and each.is_live()]
        live.sort(key=lambda each: each.status()["state"] != "queued")  # or the end of one trial would start the next
        patch = {
            "metadata": {"annotations": {manifests.CANCELLED_BY: home.owner()}},
            "spec": {"parallelism": 0, "activeDeadlineSeconds": 1},
        }
        watchers = []
        for each in live:
            saves = not each.job["store"] and each.status()["state"] != "queued"
            folder = log_dir.made(log_dir.folder(each.job, settings, self._store)) if saves else None
            watchers.append(self._watcher(each.job, Watching(folder=folder)))
            if saves:  # the logs go with the pods, so their streams are opened first
                watchers[-1].stream(True, timeout=0)
            cluster.patch_job(manifests.name_of(each.id), patch)
            if settings.grace is not None:
                cluster.delete_pods(each.id, max(1, math.ceil(settings.grace)))
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda each: each.stream(True, reconnect_timeout=settings.reconnect_timeout), watchers))
        return Stopped(bool(live), None)
