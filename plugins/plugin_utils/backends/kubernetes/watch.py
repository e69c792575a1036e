"""Watches a Job: its pods' states, which become the records of the verdict, and their logs through a thread each."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

from ....module_utils.diagnosis import restarts, text, verdict
from ....module_utils.diagnosis.status import Status
from ....module_utils.protocol.job import Job
from ....module_utils.protocol.kubernetes import Ending
from ....module_utils.protocol.record import Record, Stop, TaskRecord
from ....module_utils.protocol.states import STATE_AFTER, RunState
from ....module_utils.protocol.wire import Json
from ...model.cloud import timestamp
from ...model.errors import Exit, PodplayError
from ...model.run import Run
from ...output import report
from ...output.lines import LogPrinter
from . import kueue
from .cluster import Cluster
from .manifests import CANCELLED_BY, LAUNCHING, RESTART_COUNT, name_of

_POLL = 0.5
_EVENTS = 5.0


# Turns a Job and its pods into the records that the verdict is judged from. It does no I/O.

_USUAL_WAITS = ("PodInitializing", "ContainerCreating")


def _conditions(thing: Json, status: str = "True") -> dict[str, Json]:
    return {each["type"]: each for each in thing["status"].get("conditions", []) if each["status"] == status}


def _containers(pod: Json) -> list[Json]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def workload(pod: Json) -> Json:
    return next((each["state"] for each in _containers(pod) if each["name"] == "job"), {})


def obstacle(pod: Json) -> str | None:
    """Returns why a pod does not start, in Kubernetes' words."""
    waits = [each["state"].get("waiting") for each in _containers(pod)] + [
        _conditions(pod, "False").get("PodScheduled")
    ]
    found = next((wait for wait in waits if wait and wait.get("reason", "PodInitializing") not in _USUAL_WAITS), None)
    return f"{found['reason']}: {found.get('message', '')}" if found else None


class _Ending(Ending, total=False):
    out_of_memory: bool  # only Kubernetes can tell


def ending(pod: Json) -> _Ending:
    """Returns what the pod's program wrote as it ended, or what Kubernetes saw if it could write nothing."""
    for container in _containers(pod):
        end = container["state"].get("terminated")
        if end and (container["name"] == "job" or (end["exitCode"] and not workload(pod).get("terminated"))):
            try:
                written: _Ending = json.loads(end.get("message", ""))
            except ValueError:
                written = {
                    "exit_code": end["exitCode"],
                    "failed_at": 0,
                    "after_stop": "deletionTimestamp" in pod["metadata"],
                }
                if container["name"] != "job" and not written["after_stop"]:
                    written["setup"] = (
                        f"The container {container['name']} failed: {end.get('message') or end.get('reason')}"
                    )
                elif end["exitCode"]:
                    written["failure"] = "exit"
            if end.get("reason") == "OOMKilled":
                written.update({"failure": "signal", "exit_code": -9, "out_of_memory": True})
            return written
    return {}


def as_deleted(pod: Json) -> Json:
    """Returns a deleted pod with a final phase. It may last have been seen with its workload ended and sidecars running."""
    succeeded = workload(pod).get("terminated", {}).get("exitCode") == 0
    return {**pod, "status": {**pod["status"], "phase": "Succeeded" if succeeded else "Failed"}}


def by_attempt(about: Job, pods: list[Json]) -> tuple[Job, dict[int, dict[int, Json]]]:
    """Returns the job of the latest attempt, and each attempt's pods by worker. `pods` has the oldest first."""
    rounds: dict[int, dict[int, Json]] = {}  # by the Job's count of restarts
    for pod in pods:  # one that a node turned away is made again, and the count starts over when a Job is resumed
        notes = pod["metadata"]["annotations"]
        worker, count = int(notes["batch.kubernetes.io/job-completion-index"]), int(notes.get(RESTART_COUNT, 0))
        for stale in (some for later, some in rounds.items() if later > count):
            stale.pop(worker, None)
        rounds.setdefault(count, {})[worker] = pod
    found: dict[int, dict[int, Json]] = {}
    current: dict[int, Json] = {}
    for _, some in sorted(rounds.items()):
        if restart := next((end["restart"] for end in map(ending, some.values()) if "restart" in end), None):
            found[restart["attempt"] - 1], current = some, {}
            if restart["attempt"] > about["attempt"]:
                about = {**about, **restart, "earlier": about["earlier"] + restart["earlier"]}
        elif some:
            current = some
    return about, {**found, about["attempt"]: current}


def is_queued(job: Json) -> bool:
    is_over = _conditions(job).keys() & {"Complete", "Failed", "FailureTarget"}
    return bool(job["spec"].get("suspend")) and not is_over and CANCELLED_BY not in job["metadata"]["annotations"]


def _stop(about: Job, job: Json, pods: dict[int, Json]) -> Stop | None:
    conditions = _conditions(job)
    failed = conditions.get("Failed") or conditions.get("FailureTarget")
    if by := job["metadata"]["annotations"].get(CANCELLED_BY):
        return {"kind": "cancel", "worker": None, "by": by}
    if failed and failed.get("reason") == "DeadlineExceeded":
        return {
            "kind": "timeout",
            "worker": None,
            "limit": about["limits"].get("timeout") or job["spec"]["activeDeadlineSeconds"],
        }
    for worker, pod in sorted(pods.items()):
        if "DisruptionTarget" in _conditions(pod):
            return {"kind": "shutdown", "worker": worker}
    ends = {worker: ending(pod) for worker, pod in pods.items()}
    if failures := [(end["failed_at"], n) for n, end in ends.items() if "failure" in end and not end["after_stop"]]:
        return {"kind": "failure", "worker": min(failures)[1], "task": min(failures)[1]}
    if failed:
        gone = [worker for worker in range(about["worker_count"]) if worker not in pods]
        return {"kind": "lost", "worker": next(iter(gone + [n for n, end in ends.items() if end.get("stopped")]), 0)}
    return None


def not_started(status: Status, worker: int | None, why: str, remedy: str, detail: str = "") -> Status:
    return {**status, "state": "failed", "cause": verdict.cause_of(worker, "setup", why, remedy, detail)}


def _records(about: Job, job: Json, pods: dict[int, Json], excerpts: dict[int, str]) -> dict[int, Record]:
    """Returns a record for each worker. Kubernetes deletes a failed Job's other pods, so a missing pod takes the Job's state."""
    stop, conditions = _stop(about, job, pods), _conditions(job)
    over = conditions.get("Complete") or conditions.get("Failed")
    records: dict[int, Record] = {}
    for worker in range(about["worker_count"]):
        pod = pods.get(worker)
        end: _Ending = ending(pod) if pod else {"exit_code": 0} if "Complete" in conditions else {}
        phase = pod["status"]["phase"] if pod else "Succeeded" if end else "Failed" if stop else "Pending"
        if phase in ("Pending", "Running"):
            state: RunState = "stopping" if stop else "running" if phase == "Running" else "starting"
        else:
            state = STATE_AFTER[stop["kind"]] if stop else "succeeded" if phase == "Succeeded" else "stopping"
        task = {"task": worker, "log": f"worker-{worker}.log", "exit_code": None, "excerpt": excerpts.get(worker, "")}
        record: Record = {"worker": worker, "state": state, "stop": stop, "tasks": [cast(TaskRecord, {**task, **end})]}
        if stop and stop["kind"] == "shutdown":
            record["shutdown"] = stop["worker"]
        run: Json = next(iter(workload(pod).values()), {}) if pod else {}
        if run.get("startedAt"):
            record["started"] = timestamp(run["startedAt"])
        if ended := over["lastTransitionTime"] if over else run.get("finishedAt"):
            record["ended"] = timestamp(ended)
        if "not_restarted" in end:
            record["not_restarted"] = end["not_restarted"]
        records[worker] = record
    return records


def _status(about: Job, records: dict[int, Record], pods: dict[int, Json]) -> Status:
    judged = restarts.status(about, records, {})
    setup = next(
        ((worker, ending(pod)["setup"]) for worker, pod in sorted(pods.items()) if "setup" in ending(pod)), None
    )
    if setup and judged["cause"]:
        headline, _, detail = setup[1].partition("\n")
        return not_started(judged, setup[0], headline, "Nothing was started.", detail)
    if judged["cause"] and judged["cause"]["kind"] in ("lost", "shutdown"):
        how = "was evicted or preempted" if judged["cause"]["kind"] == "shutdown" else "was deleted or lost"
        judged["cause"].update({"summary": f"Its pod {how}.", "remedy": "`kubectl get events` may say why. Run again."})
    if "restarts" in judged and judged["state"] in ("failed", "lost", "preempted") and judged["cause"]:
        is_unheard = judged["cause"]["kind"] != "timeout" and not any(
            ending(pod).get("all_told") for pod in pods.values()
        )
        if is_unheard and about["restarted"] < about["restarts"]:
            judged["restarts"]["given_up"] = (
                "It was not restarted, as a Job cannot start all its pods again when one is gone."
            )
    return judged


def has_failed(job: Json) -> bool:
    return bool(_conditions(job).keys() & {"Failed", "FailureTarget"})


def judge(about: Job, job: Json, pods: dict[int, Json], excerpts: dict[int, str], waiting_for: str | None) -> Run:
    """Returns the attempt that has these pods. `waiting_for` is the reason for a Job that is queued."""
    notes = job["metadata"]["annotations"]
    if waiting_for:
        queued: Record = {"worker": 0, "state": "queued", "stop": None, "tasks": []}
        records: dict[int, Record] = {number: {**queued, "worker": number} for number in range(about["worker_count"])}
        status: Status = {**restarts.status(about, records, {}), "waiting_for": waiting_for}
    else:
        records = _records(about, job, pods, excerpts)
        status = _status(about, records, pods)
    if LAUNCHING in notes and has_failed(job) and CANCELLED_BY not in notes:  # it is not the run's --timeout
        status = not_started(status, None, "Its launch was interrupted.", "Run again.")
    return Run(about, {**records}, told=status)


class JobWatcher:
    """Watches one attempt of a run, by default the latest. `known` returns the run's job as it was last recorded."""

    def __init__(
        self,
        cluster: Cluster,
        known: Callable[[], Job],
        attempt: int | None = None,
        folder: Path | None = None,
        screen: LogPrinter | None = None,
    ) -> None:
        self.cluster, self._known, self._attempt = cluster, known, attempt
        self.pods: dict[int, Json] = {}
        self.streamed: set[int] = set()
        self._folder, self._screen = folder, screen
        self._present: set[int] = set()
        self._chunks: queue.Queue[tuple[int, int, bytes]] = queue.Queue(64)
        self._threads: dict[int, threading.Thread] = {}
        self._sources: dict[int, str] = {}  # the names of the pods that they read
        self._offsets: dict[int, int] = {}
        self._heads: dict[int, bytes] = {}
        self._bases: dict[int, int] = {}  # where in the local copy the log that the API serves begins
        self._finished: set[int] = set()
        self._warned: set[str] = set()
        self._events_at = time.monotonic()
        self._excerpts: dict[int, str] = {}

    def look(self) -> Run | None:
        """Returns the attempt as it is now, or None if its Job is gone."""
        run = self._known()["run"]
        if not (jobs := self.cluster.jobs(run)):
            self._present = set()
            return None
        waiting_for = kueue.reasons(self.cluster, jobs[:1])[0] if is_queued(jobs[0]) else None
        return self.see(jobs[0], self.cluster.pods(run), waiting_for)

    def see(self, job: Json, pods: list[Json], waiting_for: str | None) -> Run:
        about, attempts = by_attempt(self._known(), pods)
        if is_earlier := self._attempt is not None and self._attempt < about["attempt"]:
            about, waiting_for = Run(about).at(self._attempt or 0).job, None
            # What the Job says is about the latest attempt. This one has failed.
            failed = {"type": "FailureTarget", "status": "True"}
            job = {"metadata": {"annotations": {}}, "status": {"conditions": [failed]}}
        present = {} if waiting_for else attempts.get(about["attempt"], {})
        self._present = set(present)
        # How a pod ended is worth keeping once it has been deleted, unless it only made way for another Job.
        deleted = {worker: as_deleted(pod) for worker, pod in self.pods.items() if ending(pod) and not waiting_for}
        self.pods = {**deleted, **present}
        for worker, pod in present.items():
            if "failure" in ending(pod) and worker not in self._excerpts:
                with contextlib.suppress(PodplayError):
                    self._excerpts[worker] = b"".join(self.cluster.log(pod, False, 200))[-16384:].decode(
                        errors="replace"
                    )
        run = judge(about, job, self.pods, self._excerpts, waiting_for)
        for record in run.reached().values() if is_earlier else ():
            record["restarted"] = True
        return run

    def obstacles(self) -> dict[int, str]:
        return {worker: why for worker, pod in self.pods.items() if (why := obstacle(pod))}

    def stream(
        self,
        follow: bool,
        workers: set[int] | None = None,
        last: int | None = None,
        timeout: float | None = None,
        reconnect_timeout: float = 0,
    ) -> Run | None:
        """Streams the logs and then returns what `look` does. With `follow`, it goes on until the attempt has ended."""
        began = heard = time.monotonic()
        while True:
            try:
                run, heard = self.look(), time.monotonic()
                if run and follow:
                    self._tell_of_obstacles(run.status())
            except PodplayError as error:
                if error.code != Exit.UNREACHABLE or time.monotonic() - heard > reconnect_timeout or heard == began:
                    raise
            for worker in self._present if workers is None else workers & self._present:
                self._start_reading(worker, follow, last)
            going = follow and run and run.is_live()
            self._drain(time.monotonic() + _POLL if going else None)
            if not going or (timeout is not None and time.monotonic() - began > timeout):
                if self._screen:
                    self._screen.close()
                return run

    def _start_reading(self, worker: int, follow: bool, last: int | None) -> None:
        pod = self.pods[worker]
        is_reading = worker in self._threads and self._threads[worker].is_alive()
        if is_reading or not workload(pod).keys() & {"running", "terminated"}:
            return
        if self._sources.get(worker, name := pod["metadata"]["name"]) != name:  # its log follows that of the last pod
            if not self._chunks.empty():
                return
            self._finished.discard(worker)
            self._offsets.pop(worker, None)
            if self._folder and (copy := self._folder / f"worker-{worker}.log").exists():
                self._bases[worker] = copy.stat().st_size
        self._sources[worker] = name
        if worker not in self._finished:
            self._threads[worker] = threading.Thread(target=self._read, args=(worker, pod, follow, last), daemon=True)
            self._threads[worker].start()

    def _tell_of_obstacles(self, status: Status) -> None:
        news = [
            f"Waiting for {text.workers(numbers)}: {why}" for why, numbers in text.group_equal(self.obstacles()).items()
        ]
        waiting = [worker["worker"] for worker in status["workers"] if worker["state"] == "starting"]
        if waiting and time.monotonic() > self._events_at + _EVENTS:
            self._events_at = time.monotonic()
            pod = self.pods.get(waiting[0])
            news += self.cluster.warnings(pod["metadata"]["name"] if pod else name_of(status["run"]))[-1:]
        if waiting_for := status.get("waiting_for"):
            news.append(f"The run {status['run']} is queued. {waiting_for}")
        for each in news:
            if each not in self._warned:
                self._warned.add(each)
                report.warn(each)

    def _read(self, worker: int, pod: Json, follow: bool, last: int | None) -> None:
        """Queues a pod's log in chunks. The API has no offsets, so a broken stream is read again, and `_take` drops repeats."""
        position = 0
        again = worker in self._offsets and last is not None
        with contextlib.suppress(PodplayError):
            for chunk in self.cluster.log(pod, follow, 0 if again else last):
                self._chunks.put((worker, self._offsets[worker] if again else position, chunk))
                position += len(chunk)
            self.streamed.add(worker)
            if "terminated" in workload(pod):
                self._finished.add(worker)

    def _drain(self, until: float | None) -> None:
        def reading() -> bool:
            return any(thread.is_alive() for thread in self._threads.values()) or not self._chunks.empty()

        while time.monotonic() < until if until else reading():
            with contextlib.suppress(queue.Empty):
                self._take(*self._chunks.get(timeout=0.05))
            if self._screen:
                self._screen.tick()

    def _take(self, worker: int, position: int, chunk: bytes) -> None:
        if position == 0:
            self._align(worker, chunk)
        seen = self._offsets.get(worker, 0)
        self._offsets[worker] = max(seen, position + len(chunk))
        if self._screen and chunk[max(0, seen - position) :]:
            self._screen.feed(f"worker-{worker}.log", chunk[max(0, seen - position) :])
        if self._folder:
            with (self._folder / f"worker-{worker}.log").open("ab") as log:
                log.write(chunk[max(0, log.tell() - self._bases.get(worker, 0) - position) :])

    def _align(self, worker: int, start: bytes) -> None:
        """Detects a rotated log, which begins differently. All of it counts as new, as repeats are better than gaps."""
        head = self._heads.get(worker, b"")
        if not (start.startswith(head) or head.startswith(start)):
            self._offsets[worker] = 0
        self._heads[worker] = start[:4096]
        if self._folder:
            with (self._folder / f"worker-{worker}.log").open("a+b") as log:
                log.seek(self._bases.get(worker, 0))
                if not start.startswith(log.read(len(start))):
                    self._bases[worker] = log.seek(0, os.SEEK_END)
