"""The calls that a controller makes for a launch and a cancel, in its order, each to an agent on the worker."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable

from benchmarks.faults.schedules import kernel
from benchmarks.faults.schedules.kernel import Host, Process
from benchmarks.faults.schedules.worker import module

ROOT = "/podplay"
PATIENCE, HEARTBEAT, GRACE = 6.0, 4.0, 1.0
_SILENCE = 20.0
_SECRETS = {"env": {}, "texts": {}, "masks": []}


class Failed(Exception):
    pass


class _Agent:
    def __init__(self, host: Host) -> None:
        self.asked: list[Callable[[object], object]] = []
        self.answers: list[object] = []
        self.is_dropped, self.caller = False, kernel.me()
        self.process = Process(host, "agent", self._serve)
        self.process.on_end = lambda status: self.caller.wake()

    def _serve(self) -> None:
        config = {"root": ROOT, "address": self.process.host.address, "claim_dir": None, "devices": []}
        config |= {"driver_logs": None, "environment": {}}
        context = module("handlers.context").Context(config, list, lambda _: False)
        module("system.daemon_control").revive(ROOT)
        while kernel.wait(lambda: self.asked or self.is_dropped) and self.asked:
            try:
                self.answers.append(self.asked.pop(0)(context))
            except (module("system.files").WorkerError, OSError) as refusal:
                self.answers.append(Failed(refusal))
            self.caller.wake()


class Fleet:
    """It ends with the process that has it."""

    def __init__(self, hosts: list[Host]) -> None:
        self._agents = [_Agent(host) for host in hosts]
        self.everyone = range(len(hosts))
        kernel.me().on_end = lambda status: self._drop()

    def _drop(self) -> None:
        for agent in self._agents:
            agent.is_dropped = True
            agent.process.wake()

    def call(self, function: Callable, request: Callable[[int], object], workers: Iterable[int] | None = None) -> list:
        agents = [self._agents[number] for number in (self.everyone if workers is None else workers)]
        for agent in agents:
            agent.answers.clear()
            sent = json.loads(json.dumps(request(agent.process.host.number)))
            agent.asked.append(lambda context, sent=sent: self._carry(function, context, sent))
            agent.process.wake()
        while not kernel.wait(lambda: all(each.answers or each.process.dead for each in agents), _SILENCE):
            if any(each.process.stopped for each in agents):
                break
        answers = [each.answers[0] if each.answers else Failed("unreachable") for each in agents]
        for answer in answers:
            if isinstance(answer, Failed):
                raise answer
        return answers

    @staticmethod
    def _carry(function: Callable, context: object, request: object) -> object:
        kernel.sleep(max(0, kernel.me().host.cut_until - kernel.world.now) + kernel.world.lag())
        return function(context, request)


def job_of(run: str, workers: int, **fields: object) -> dict:
    limits = {"grace": GRACE, "failure_grace": GRACE, "heartbeat_timeout": HEARTBEAT, "stall_timeout": None}
    shares = fields.pop("shares")
    return {
        "format": 1,
        "run": run,
        "attempt": 1,
        "owner": "ada",
        "pod": "pod",
        "platform": "cpu",
        "image": None,
        "packages": None,
        "resolution": "r",
        "env": {},
        "priority": "normal",
        "earlier": [],
        "created": module("system.claims").time.time(),
        "worker_count": workers,
        "recover": None,
        "cloud": None,
        "code": {"commit": "c0ffee", "project": "demo"},
        "entry": {"kind": "script", "name": "job.py", "argv": ["job.py"], "args": []},
        "split": {"chips": None, "chips_per_process": None, "independent": shares},
        "limits": {**limits, "timeout": fields.pop("timeout"), "independent": shares},
        **fields,
    }


def _tasks(worker: int) -> list[dict]:
    return [{"task": worker, "worker": worker, "log": f"worker-{worker}.log", "env": {}, "ports": [], "peers": None}]


def _claim(fleet: Fleet, job: dict) -> bool:
    claim, take = (
        {"run": job["run"], "owner": job["owner"], "chips": None},
        module("handlers.claim_and_inspect")._take_for_launch,
    )

    def busy(workers: Iterable[int], timeout: float) -> list[int]:
        held = fleet.call(lambda context, first: take(context, claim, timeout, first), lambda n: n == 0, workers)
        return [number for number, holders in zip(workers, held, strict=True) if holders]

    if 0 not in (waiting := busy(fleet.everyone, 0)):
        return not busy(waiting, 4)
    fleet.call(lambda context, _: context.let_go(), lambda n: None, set(fleet.everyone) - set(waiting))
    return not (job["queue"] or busy([0], 1.5) or busy(fleet.everyone[1:], 4))


class _Submitter:
    """As plugin_utils/launch/submit.py has it."""

    def __init__(self, fleet: Fleet, job: dict, trials: list[str], claimed: bool) -> None:
        self._fleet, self._job, self._claimed, self._client = fleet, job, claimed, module("daemon.client")
        trial = {"sweep": job["run"], "count": len(trials), "shares": job["split"]["independent"]}
        self._trials = [
            {"run": run, "entry": job["entry"], "trial": {**trial, "number": n}} for n, run in enumerate(trials, 1)
        ]
        self._waits = bool(trials or not claimed)
        self._needs_channel = bool(self._waits or job["restarts"] or job["notify"])

    def start(self) -> None:
        opened = self._fleet.call(self._client.open_daemon, lambda n: {"port": 0, "preflight": None})
        self._daemons, sequence = [each["endpoint"] for each in opened], module("daemon.sequence")
        try:
            if self._waits:
                self._submit([0], None)
                self._submit(self._fleet.everyone[1:], None)
                self.go(None)
            else:
                sequence.start(self, self._job, {}, self._needs_channel)
        except (Failed, sequence.Halt) as error:
            with contextlib.suppress(Failed):
                self._fleet.call(self._client.withdraw, lambda n: {"kind": "undone", "worker": 0})
            raise Failed(error) from None

    def _submit(self, workers: Iterable[int], prepare: dict | None) -> list[bool]:
        options = {"min_disk": 0, "coordinator": 0, "coordinator_port": 0, "timeout": PATIENCE, "restart_window": 0.1}
        url = "hook" if self._job["notify"] else None
        spec = {"daemons": self._daemons, "secrets": _SECRETS, "uv_env": {}, "notify": url, "options": options}
        request = {"job": self._job, "trials": self._trials, "claimed": self._claimed}
        asked = {"needs_channel": self._needs_channel, "resumable": False, "prepare": prepare}
        return self._fleet.call(
            self._client.submit,
            lambda n: {**asked, "request": {**request, "spec": {**spec, "worker": n, "tasks": _tasks(n)}}},
            workers,
        )

    def prepare(self, request: dict) -> dict[int, bool]:
        return dict(enumerate(self._submit(self._fleet.everyone, request)))

    def go(self, request: dict | None) -> None:
        self._fleet.call(self._client.confirm, lambda n: {"go": request, "down_after": None, "at_boot": False})


def launch(fleet: Fleet, job: dict, trials: list[str]) -> None:
    if not (claimed := _claim(fleet, job)):
        if not job["queue"]:
            raise Failed("busy")
        fleet.call(lambda context, _: context.let_go(), lambda n: None)
    _Submitter(fleet, job, trials, claimed).start()


def systemd(host: Host) -> None:
    """Starts a daemon a moment after the last has ended with work left, as the units that a launch installs do."""

    def is_due() -> bool:
        has_work = host.paths.get(f"{ROOT}/daemon/submissions") or host.paths.get(f"{ROOT}/daemon/held")
        return bool(has_work) and not host.paths[f"{ROOT}/daemon/control"].readers

    while kernel.wait(is_due):
        kernel.sleep(0.2)
        module("system.daemon_control").revive(ROOT)


def stop(fleet: Fleet, run: str, reason: dict) -> None:
    fleet.call(module("handlers.stop_run").stop, lambda n: {"run": run, "reason": reason, "wait": True})


def status(hosts: list[Host], run: str) -> dict | None:
    """As the latest attempt stands on the workers' disks."""
    process, found = kernel.me(), {}
    home = process.host
    for host in hosts:
        process.host = host
        answers = module("handlers.find_runs").find(
            module("handlers.context").Context(_CONFIG, list, bool), {"run": run, "history": False}
        )
        if answer := next((each for each in answers if each["run"] == run), None):
            found[host.number] = answer
    process.host = home
    if not (jobs := [each["job"] for each in found.values() if each["job"]]):
        return None
    last = max(each["attempt"] for each in found.values())
    job = {**max(jobs, key=lambda job: job["attempt"]), "attempt": last}
    records = {number: each["record"] for number, each in found.items() if each["attempt"] == last}
    return module("diagnosis.restarts").status(job, records, {})


_CONFIG = {"root": ROOT, "claim_dir": None, "driver_logs": None}
