"""Does on each worker what a controller would do to queue the wanted runs again. The daemons then start them."""

from __future__ import annotations

import copy
import hashlib
import json
import os
import tempfile
import time
from typing import TYPE_CHECKING, NamedTuple, cast

from ..autostop import down_after
from ..daemon import client, submissions
from ..diagnosis import restarts
from ..gcp import rest
from ..handlers import claim_and_inspect, stop_run
from ..handlers.context import Context
from ..store import run_index, run_inputs
from ..store.interface import read_json
from ..system import containers, daemon_control, files, forks, metadata, network
from ..system.files import WorkerError
from ..workspace import attempts, checkout, environment
from . import boot, checksums, decisions, launch_secrets, readiness
from .rendezvous import Rendezvous
from .state_store import StateStore, wheel_of

if TYPE_CHECKING:
    from ..protocol.desired_state import DesiredState, LaunchSecrets, LaunchSpec, WantedRun
    from ..protocol.job import Job
    from ..protocol.record import Stop
    from ..protocol.requests import AgentConfig, ClaimAndInspect, Task
    from ..protocol.submit import Confirm, Restart, SubmitRequest, Variant
    from ..store.run_phase import RunPhase
    from .rendezvous import Answer, Plan


class ResumedLaunch(NamedTuple):
    spec: LaunchSpec
    secrets: LaunchSecrets
    context: Context


def _context(config: AgentConfig) -> Context:
    return Context(config, list, lambda wait: False)


def _pod_of(identity: str) -> str:
    return identity.partition("_")[0]  # the rest tells only the order of its workers


def readdressed(tasks: list[Task], addresses: dict[str, str]) -> list[Task]:
    """Returns the tasks with new addresses for the processes of a split. The daemon puts in the coordinator's address."""
    tasks = copy.deepcopy(tasks)
    for task in tasks:
        for name in task["env"].keys() & {"TPU_PROCESS_ADDRESSES", "TORCH_TPU_SLICEBUILDER_ADDRESSES"}:
            ends = [each.rpartition(":") for each in task["env"][name].split(",")]
            task["env"][name] = ",".join(addresses.get(host, host) + c + port for host, c, port in ends)
    return tasks


def _down_after(config: AgentConfig, job: Job) -> float | None:
    if not job.get("down_after"):
        return None
    try:
        down_after.check(config, job)
    except WorkerError as error:
        raise WorkerError(f"--down-after could not be kept. {error}") from None
    return 0.0


class Resumption:
    def __init__(self, state_store: StateStore, desired: DesiredState, worker: int) -> None:
        self._state_store, self._desired, self._worker = state_store, desired, worker
        self._client, self._environ = rest.Client(tries=9), dict(os.environ)
        config = desired["hosts"][worker]["config"]
        root = os.path.abspath(os.path.expanduser(config["root"]))
        self._config: AgentConfig = {
            **config,
            "root": root,
            "address": metadata.wait_for(lambda: metadata.get("instance/network-interfaces/0/ip"), "its address"),
        }
        self._holder = _context(self._config)
        self._busy = False
        self._launches: dict[str, ResumedLaunch] = {}

    def run(self) -> None:
        os.makedirs(self._config["root"], exist_ok=True)
        daemon_control.revive(self._config["root"])  # for the uploads and the queue that a reboot has cut short
        pinned = checksums.of_this_pod()["orders"]
        for run in {run["order"]: run for run in self._desired["runs"] if run["order"] in pinned}.values():
            self._take(run, pinned[run["order"]])
        readiness.await_pod(self._desired)
        had = [launch.spec["shares"][self._worker].get("devices", 0) for launch in self._launches.values()]
        readiness.await_devices(self._config["devices"], max(had, default=0), self._desired["patience"])
        rendezvous = Rendezvous(self._state_store, self._worker, len(self._desired["hosts"]), self._desired["patience"])
        own: Answer = {
            "nonce": rendezvous.nonce,
            "instance": metadata.wait_for(lambda: metadata.get("instance/id"), "its id"),
            "busy": self._busy,
            "daemons": {
                name: client.open_daemon(launch.context, {"port": launch.spec["port"], "preflight": None})["endpoint"]
                for name, launch in self._launches.items()
            },
        }
        if self._worker:
            answers, plan = rendezvous.answer(own)
            self._submit(answers, plan)
            self._confirm(plan)
            return rendezvous.done()
        ports = [launch.spec["port"] for launch in self._launches.values()]
        answers = rendezvous.call(own, network.address(self._config["address"]), max(ports, default=0))
        plan = self._plan(answers)
        self._submit(answers, plan)
        rendezvous.announce(plan)
        self._confirm(plan)
        rendezvous.clean_up()

    # What this worker needs of each launch.

    def _take(self, run: WantedRun, pin: str) -> None:
        spec = cast(
            "LaunchSpec | None", read_json(self._state_store.objects, self._state_store.spec_name(run["order"]))
        )
        if not spec:
            raise WorkerError(f"The store no longer has the launch of the run {run['run']}.")
        checksums.require(spec, pin, f"The launch of the run {run['run']}")
        try:
            secrets = launch_secrets.fetch(self._client, spec["secret"])
        except rest.Failure:
            desired, _ = self._state_store.read()
            if desired and all(each["order"] != run["order"] for each in desired["runs"]):  # cancelled meanwhile
                return
            raise
        environment = secrets["environments"][min(self._worker, len(secrets["environments"]) - 1)]
        launch = self._launches[run["order"]] = ResumedLaunch(
            spec, secrets, _context({**self._config, "environment": environment})
        )
        self._enter(launch)
        self._claim(spec["job"])
        self._take_code(spec["job"])
        self._take_packages(spec)

    def _enter(self, launch: ResumedLaunch) -> None:
        os.environ.clear()
        os.environ.update({**self._environ, **launch.context.config["environment"]})

    def _claim(self, job: Job) -> None:
        """Claims the worker, which also keeps a pod that deletes itself when idle from doing so."""
        request: ClaimAndInspect = {
            "claim": {"run": job["run"], "owner": job["owner"], "chips": None},
            "timeout": 0,
            "first": self._worker == 0,
            "replacing": False,
            "spare": False,
            "uv": job["uv"],
            "code": None,
            "packages": None,
        }
        if claim_and_inspect.ask(self._holder, request)["busy"]:  # the runs will wait behind whoever was quicker
            self._busy = True
            claim_and_inspect.ask(self._holder, {**request, "spare": True})

    def _take_code(self, job: Job) -> None:
        slot = self._holder.slot(job["code"])
        if not checkout.state(slot.checkout, job["code"])["current"]:
            with tempfile.NamedTemporaryFile(dir=self._config["root"], prefix="pack-") as pack:
                run_inputs.fetch_pack(self._state_store.objects, job["code"], pack.name)
                checkout.check_out(slot, job["code"], files.chunks(pack.fileno()), afresh=False)

    def _take_packages(self, spec: LaunchSpec) -> None:
        """Fetches the image, or else uv and the list of packages. The daemon installs them when the run's turn comes."""
        job, root, uv = spec["job"], self._config["root"], spec["shares"][self._worker]["uv"]
        if image := job["image"]:
            pulled = containers.pull(self._holder.engine(), image.get("digest") or image["ref"], image.get("id"))
            if pulled["id"] != image.get("id"):
                raise WorkerError(f"{image['ref']} is no longer the image that the run {job['run']} had.")
            return
        if uv and not environment.has_uv(root, job["uv"]):
            with tempfile.TemporaryFile(dir=root) as wheel:
                self._state_store.objects.download(wheel_of(uv["sha256"]), wheel)
                environment.install_uv(root, uv["version"], uv["sha256"], files.chunks(wheel.fileno()))
        if not (resolution := run_inputs.resolution(self._state_store.objects, job["resolution"] or "")):
            raise WorkerError(f"The store no longer has the list of the packages of the run {job['run']}.")
        checksums.require(resolution, spec["resolution"] or "", f"The list of the packages of the run {job['run']}")
        os.makedirs(os.path.join(root, "resolutions"), exist_ok=True)
        files.write_json(os.path.join(root, "resolutions", f"{resolution['id']}.json"), resolution)

    # Worker 0 decides.

    def _is_here(self, run: str) -> bool:
        attempt = attempts.latest(self._config["root"], run)
        return bool(attempt and attempt.alive())

    def _is_to_resume(self, run: WantedRun, phase: RunPhase, nodes: dict[str, str]) -> bool:
        """Returns False for a run that is being launched on this very pod, or has ended here and is uploading its files."""
        cloud = self._launches[run["order"]].spec["job"]["cloud"]
        if phase.written is None and cloud and [*map(_pod_of, cloud["nodes"].values())] == [*nodes.values()]:
            return False
        attempt = attempts.latest(self._config["root"], run["run"])
        return not (phase.sending and phase.state == "live" and attempt and "ended" in (attempt.record() or {}))

    def _incarnation(self, answers: list[Answer]) -> dict[str, str]:
        of_vms = hashlib.sha256(" ".join(sorted(each["instance"] for each in answers)).encode()).hexdigest()[:16]
        slices = self._desired["recipe"]["slices"]
        return {name: str(self._client.json("GET", url)["id"]) if url else of_vms for name, url in slices}

    def _plan(self, answers: list[Answer]) -> Plan:
        nodes, now = self._incarnation(answers), time.time()
        orders = {name for name in self._launches if all(name in answer["daemons"] for answer in answers)}
        away = [run for run in self._desired["runs"] if run["order"] in orders and not self._is_here(run["run"])]
        seen = self._state_store.phases({**self._desired, "runs": away})
        phases = {run["run"]: seen[run["run"]] for run in away if self._is_to_resume(run, seen[run["run"]], nodes)}
        taken: list[WantedRun] = []

        def hand_over(desired: DesiredState) -> None:
            taken[:] = decisions.hand_over(desired, phases, now, any(answer["busy"] for answer in answers))

        self._state_store.update(hand_over)
        begun: dict[str, list[tuple[str, Restart]]] = {}
        for run in taken:
            if changes := self._begin(run, nodes, now):
                begun.setdefault(run["order"], []).append((run["run"], changes))
        return {"nodes": nodes, "runs": list(begun.items())}

    def _job(self, name: str, run: str, changes: Restart, nodes: dict[str, str]) -> Job:
        """Builds a run's next attempt from its pinned launch. The store says only which attempt it is."""
        spec = self._launches[name].spec
        variants = [each for each in spec["trials"] if each["run"] == run]
        job = cast("Job", {**spec["job"], **variants[0]}) if variants else spec["job"]
        if job["run"] != run or not job["cloud"]:
            raise WorkerError(f"The store names a run {run}, which is not part of the launch {name}.")
        zone = decisions.zone_of(self._desired["recipe"])
        return {**submissions.next_attempt(job, changes), "cloud": {**job["cloud"], "zone": zone, "nodes": nodes}}

    def _begin(self, run: WantedRun, nodes: dict[str, str], now: float) -> Restart | None:
        """Enters the run's next attempt in the store, and returns how it differs. None if the run has been cancelled."""
        objects, spec = self._state_store.objects, self._launches[run["order"]].spec
        if not (last := run_index.read(objects, run["run"]).get("job")):
            return None
        changes: Restart = {"attempt": run["attempt"], "restarted": 0, "created": now, "earlier": []}
        if not spec["trials"]:  # those are offered as one job, so none can bring a past of its own
            earlier = restarts.earlier_than_next(last, restarts.status(last, run_index.records(objects, last), {}))
            earlier[-1].update({"kind": "preempted", "worker": None, "summary": "Its pod was lost."})
            changes.update({"restarted": last.get("restarted", 0), "earlier": earlier})
        return (
            changes if run_index.begin_attempt(objects, self._job(run["order"], run["run"], changes, nodes)) else None
        )

    def _jobs(self, plan: Plan) -> list[tuple[str, list[Job]]]:
        return [(name, [self._job(name, *each, plan["nodes"]) for each in runs]) for name, runs in plan["runs"]]

    def _submit(self, answers: list[Answer], plan: Plan) -> None:
        for name, jobs in self._jobs(plan):
            spec, secrets, context = launch = self._launches[name]
            daemons, share = [answer["daemons"][name] for answer in answers], spec["shares"][self._worker]
            addresses = {old["address"]: new["address"] for old, new in zip(spec["shares"], daemons)}
            trials: list[Variant] = [each for each in spec["trials"] if any(job["run"] == each["run"] for job in jobs)]
            request: SubmitRequest = {
                "job": {**jobs[0], "run": spec["job"]["run"]},
                "trials": trials,
                "claimed": False,
                "spec": {
                    "worker": self._worker,
                    "daemons": daemons,
                    "tasks": readdressed(share["tasks"], addresses),
                    "options": share["options"],
                    "secrets": secrets["secrets"],
                    "uv_env": secrets["uv_env"],
                    "notify": secrets["notify"],
                },
            }
            self._enter(launch)
            client.submit(context, {"request": request, "needs_channel": True, "resumable": True, "prepare": None})
        self._holder.let_go()

    def _confirm(self, plan: Plan) -> None:
        """Confirms the launches to the daemons, after stopping the runs that were cancelled meanwhile.

        A cancel marks the store and then looks at the pod. The runs are on the pod by now, so this looks at the store.
        """
        for name, jobs in self._jobs(plan):
            context = self._launches[name].context
            cancelled = [job for job in jobs if run_index.read(self._state_store.objects, job["run"]).get("cancelled")]
            for job in cancelled:
                reason: Stop = {"kind": "cancel", "grace": 0.0, "by": job["owner"]}
                stop_run.stop(context, {"run": job["run"], "reason": reason, "wait": True})
            confirm: Confirm = {"go": None, "down_after": _down_after(context.config, jobs[0]), "at_boot": True}
            try:
                client.confirm(context, confirm)
            except WorkerError:
                if not all(run_index.read(self._state_store.objects, job["run"]).get("cancelled") for job in jobs):
                    raise
            for job in jobs:
                print(f"podplay: the run {job['run']} is {'cancelled' if job in cancelled else 'resumed'}.", flush=True)


def main(store: str, folder: str, allowlist: str, worker: str) -> None:
    forks.raise_file_limit()
    boot.read_etc_environment()
    daemon_control.LOGIN.update(os.environ)
    os.chdir(os.path.expanduser("~"))
    state_store = boot.open_state_store(store, folder, json.loads(allowlist))
    with boot.reporting(state_store):
        if desired := boot.checked_state(state_store):
            Resumption(state_store, desired, int(worker)).run()
