"""A pod's part in one attempt: it meets the other pods, runs the script, and settles with them what follows."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import site
import subprocess
import sys
import time
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, cast

from ..diagnosis import restarts
from ..job_hooks import _podplay_shell
from ..protocol import placeholders, redaction
from ..protocol.kubernetes import (
    RESTARTED,
    WITHHELD,
    WORK,
)
from ..protocol.states import STATE_AFTER
from ..store.interface import ObjectStore, StoreError
from ..system import files
from ..system.files import WorkerError
from ..workspace import attempts, environment
from ..workspace.checkout import Slot
from ..workspace.masking import Masker
from ..workspace.reports import Reports, shell_line
from . import upload
from .barrier import Barrier

if TYPE_CHECKING:
    from ..protocol.job import Job
    from ..protocol.kubernetes import Ending, PodJob
    from ..protocol.messages import BootConfig
    from ..protocol.record import Record, Stop, TaskRecord
    from ..protocol.submit import Restart

OUTPUT_FOLDER = f"{WORK}/output"
BARRIER_PORT, COORDINATOR_PORT = 8479, 8482
_FOR_THE_DELETION = 60.0  # seconds


def _start(
    slot: Slot, job: PodJob, worker: int, env: str | None, masks: list[str], folders: dict[str, str]
) -> subprocess.Popen[bytes]:
    """Starts the job, and adds its filled-in secrets to `masks`."""
    entry, count, address = job["entry"], job["worker_count"], os.environ["PODPLAY_POD_IP"]
    boot: BootConfig = {
        "task": worker,
        "control": f"{WORK}/control",
        "stack_signal": int(signal.SIGUSR2),
        "line": shell_line(job),
        "needs_chips": job["needs_chips"],
    }
    if job["platform"] != "tpu":  # on TPUs, GKE gives JAX its peers
        boot["join"] = {
            "address": f"{job['leader']}:{COORDINATOR_PORT}",
            "bind": f"{address}:{COORDINATOR_PORT}",
            "count": count,
            "id": worker,
            "host": address,
            "implicit": count > 1,
        }
    variables = {**folders, **os.environ, **job["task_env"], "PODPLAY_ATTEMPT": str(job["attempt"])}
    variables.update(PODPLAY_WORKER=str(worker), PODPLAY_TASK=str(worker))
    os.makedirs(variables["PODPLAY_OUTPUT"], exist_ok=True)
    hooks = os.path.join(os.path.dirname(os.path.dirname(__file__)), "job_hooks")
    variables.update(
        _PODPLAY_BOOT=json.dumps(boot), PYTHONPATH=":".join(filter(None, [hooks, variables.get("PYTHONPATH")]))
    )
    args, variables = placeholders.filled(job, variables)
    masks += [variables[name].strip() for name in job["always_masked"]]
    if env:
        variables.update(VIRTUAL_ENV=env, PATH=f"{env}/bin:{variables['PATH']}")
        variables.update(environment.library_path(env, variables, job["framework"]))
    argv = [f"{env}/bin/python" if env else sys.executable, *args]
    if boot["line"]:
        sites = environment.site_folders(env) if env else site.getsitepackages()
        if problem := _podplay_shell.plant_in_image(sites, entry["argv"][2], boot):
            raise WorkerError(problem)
        variables[_podplay_shell.HOOKS] = hooks
        argv = _podplay_shell.shell_argv(shutil.which("bash") or "sh", args, boot["line"])
    cwd = os.path.join(slot.checkout, entry["folder"])
    return subprocess.Popen(
        argv, cwd=cwd, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )


class Pod:
    """The workload's container. No pod ends before the others, as the Job would never start its index again."""

    def __init__(self, job: Job, for_pods: PodJob) -> None:
        self._job, self._for_pods = job, for_pods  # the first is the one that may be recorded
        self._worker = int(os.environ["JOB_COMPLETION_INDEX"])
        address, key = os.environ["PODPLAY_POD_IP"], for_pods["barrier_key"]
        self._barrier = Barrier(self._worker, job["worker_count"], for_pods["leader"], address, BARRIER_PORT, key)
        self._objects: ObjectStore | None = None
        self._upload: upload.Upload | None = None
        self._record = attempts.first_record(job, self._worker, "starting")
        self._is_deleted = False
        self._shutdown: Stop | None = None  # if the deletion came before any other reason to stop

    def run(self, slot: Slot, install: Callable[[Slot, PodJob], str]) -> Ending:
        """Sees the attempt through. `install` makes the environment, and returns its folder."""
        secrets = json.loads(os.environ.pop(WITHHELD, '{"texts": {}, "masks": []}'))
        job, masks = redaction.revealed(self._for_pods, secrets["texts"]), secrets["masks"]
        try:
            self._objects = upload.open_store(job["store"], job) if job["store"] else None
            env = None if job["image"] else install(slot, job)
            self._barrier.meet(json.dumps([job["run"], environment.installed(env) if env else None]))
            if not (attempt := self._barrier.agree(None, lambda _: self._next_attempt(), lambda: True)):
                return {"exit_code": 1}  # another pod has gone, and its own end says why
            self._record.update({"state": "running", "started": time.time(), "tasks": [self._task({})]})
            self._begin(attempt)
            os.mkfifo(f"{WORK}/control")
            control = os.open(f"{WORK}/control", os.O_RDWR)
            folders = self._upload.variables if self._upload else {"PODPLAY_OUTPUT": OUTPUT_FOLDER}
            process = _start(slot, {**job, "attempt": attempt["attempt"]}, self._worker, env, masks, folders)
        except (WorkerError, OSError) as error:
            self._store_refusal(error, masks)
            raise
        signal.signal(signal.SIGTERM, self._on_deletion)
        return self._conclude(self._supervise(process, job, masks, control))

    def _next_attempt(self) -> Restart:
        if self._objects:
            return upload.next_attempt(self._objects, self._job)
        count = int(os.environ.get(RESTARTED) or 0)
        return {"attempt": count + 1, "restarted": count, "created": time.time(), "earlier": []}

    def _begin(self, attempt: Restart) -> None:
        self._job, self._record["attempt"] = {**self._job, **attempt}, attempt["attempt"]
        if self._objects:
            self._upload = upload.Upload(self._objects.address, self._job, self._record)

    def _store_refusal(self, error: Exception, masks: list[str]) -> None:
        """Leaves in the store why the script never started, if the store can be used."""
        with contextlib.suppress(StoreError, OSError):
            if self._objects and not self._upload:
                self._begin(self._next_attempt())
            if self._upload:
                masker = Masker([os.fsencode(mask) for mask in masks])
                why = os.fsdecode(masker.feed(os.fsencode(str(error))) + masker.flush())
                stop: Stop = {"kind": "refused", "worker": self._worker, "why": why[-1500:]}
                self._upload.finish({**self._record, "state": "failed", "stop": stop, "ended": time.time()})

    def _on_deletion(self, *_: object) -> None:
        if not (self._is_deleted or self._barrier.stop):
            self._shutdown = {"kind": "shutdown", "worker": self._worker}
        self._is_deleted = True
        if self._upload:
            self._upload.hurry()

    def _print(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        if data and self._upload:
            self._upload.log(data)

    def _supervise(self, process: subprocess.Popen[bytes], job: PodJob, masks: list[str], control: int) -> Ending:
        """Passes on the job's masked output, and ends the job soon after any pod has failed or this one is deleted."""
        end: Ending = {}
        secrets = [os.fsencode(mask) for mask in masks]
        pipe, masker, reports = (
            cast("IO[bytes]", process.stdout).fileno(),
            Masker(secrets),
            Reports(end, secrets, shell_line(job)),
        )
        line = _podplay_shell.Line(process.pid) if job["entry"]["kind"] == "command" else None
        deadline = float("inf")
        while True:
            ended = process.poll() is not None and not (line and line.winding_down())
            ready = select.select([pipe, control], [], [], 0 if ended else 0.1)[0]
            data = os.read(pipe, 1 << 16) if pipe in ready else b""
            self._print(masker.feed(data) if data or not ended else masker.flush())
            for message in os.read(control, 1 << 16).splitlines() if control in ready else []:
                if how := reports.hear(json.loads(message), stopping="stopped" in end):
                    end.setdefault("failure", how)
            if ended and process.returncode and "stopped" not in end:
                end.setdefault("failure", reports.ended(process.returncode))
            if "failure" in end and "failed_at" not in end:
                end.update({"failed_at": time.time(), "after_stop": "stopped" in end or self._is_deleted})
                if not end["after_stop"]:
                    deadline = time.monotonic() + job["limits"]["failure_grace"]
                    self._barrier.announce({"kind": "failure", "worker": self._worker, "task": self._worker})
            if ended and not data:
                return {"failed_at": time.time(), "after_stop": True, **end, "exit_code": process.returncode}
            is_told = self._barrier.listen() and "failure" not in end
            if (is_told or self._is_deleted) and not ended and "stopped" not in end:
                end["stopped"] = True
                deadline = min(
                    deadline, time.monotonic() + job["limits"]["grace" if self._shutdown else "failure_grace"]
                )
                (line or process).terminate()
            if time.monotonic() > deadline:
                (line or process).kill()
            if not data and pipe in ready:
                time.sleep(0.05)

    def _task(self, end: Ending) -> TaskRecord:
        return cast("TaskRecord", {"task": self._worker, "log": f"worker-{self._worker}.log", "exit_code": None, **end})

    def _why_stopped(self) -> Stop | None:
        """Returns the first reason to stop. Kubernetes does not tell a pod why it is deleted, but the store may."""
        job, limit = self._job, self._job["limits"]["timeout"]
        if self._is_deleted and self._objects and upload.is_cancelled(self._objects, job):
            return {"kind": "cancel", "worker": None, "by": "`podplay cancel`"}
        if self._shutdown and limit and not job["queue"] and time.time() > self._for_pods["created"] + limit:
            return {"kind": "timeout", "worker": None, "limit": limit}
        return self._shutdown or self._barrier.stop

    def _ended(self, end: Ending) -> Record:
        stop = self._why_stopped()
        state = STATE_AFTER[stop["kind"]] if stop else "succeeded"
        record: Record = {
            **self._record,
            "state": state,
            "stop": stop,
            "tasks": [self._task(end)],
            "ended": time.time(),
        }
        return {**record, "shutdown": self._worker} if state == "preempted" else record

    def _decide(self, records: dict[int, Record]) -> Ending:
        _, restart, why = restarts.decide(self._job, records, [], self._for_pods["restart_window"], time.time())
        if not restart:
            return {"not_restarted": why} if why else {}
        last = restart["earlier"][-1]  # a termination message has no room for more
        return {"restart": {**restart, "earlier": [{**last, "summary": last["summary"][:200]}]}}

    def _conclude(self, end: Ending) -> Ending:
        """Settles with the other pods whether a restart follows, and waits until all have finished their uploads."""

        def go_on() -> bool:
            return not self._is_deleted

        following = self._barrier.agree(self._ended(end), self._decide, go_on)
        # A Job that is suspended deletes its pods one by one, and would fail if one ended by itself meanwhile.
        deadline = time.monotonic() + _FOR_THE_DELETION
        while following is None and go_on() and time.monotonic() < deadline:
            time.sleep(0.1)
        record = self._ended(end)
        if following and "restart" in following:
            record["restarted"] = True
        elif following:
            record["not_restarted"] = following["not_restarted"]
        if self._upload:
            self._upload.finish(record)
        elif self._is_deleted and files.names_in(OUTPUT_FOLDER):
            print("podplay: the files in PODPLAY_OUTPUT will be lost when this pod ends. --store would keep them.")
        all_told = bool(self._barrier.stop) and following is not None
        if following is not None and not self._barrier.agree(None, lambda _: True, go_on):
            following = None
        if self._is_deleted and self._for_pods.get("by_kueue"):
            end["may_be_suspended"] = True
        return {**end, **(following or {}), "all_told": all_told}
