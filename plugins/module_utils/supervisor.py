"""Owns one run on one worker: starts its tasks, keeps their logs and the record, and stops with the other workers."""

from __future__ import annotations

import contextlib
import functools
import os
import selectors
import signal
import socket
import time

from . import peers, procs, records
from .records import Attempt
from .tasks import Task
from .wire import Json

_JOIN_LIMIT = 5.0
_LEFTOVER_GRACE = 2.0
_STACK_TIME = 1.0
_NEVER = float("inf")


class Supervisor:
    def __init__(self, order: Json, attempt: Attempt, record: Json, agent: socket.socket) -> None:
        self._order = order
        self._attempt = attempt
        self._record = record
        self._agent = agent
        self._worker: int = record["worker"]
        secrets = [os.fsencode(value) for value in order["secrets"].values()]
        self._tasks = [Task(spec, entry, attempt, secrets) for spec, entry in zip(order["tasks"], record["tasks"])]
        self._selector = selectors.DefaultSelector()
        self._peers = peers.Peers(self._selector, order["token"], self._on_peer)
        self._others = set(range(1, order["worker_count"])) if self._worker == 0 else {0}  # those not yet done
        self._quiet_since = dict.fromkeys([self._worker, *self._others], time.monotonic())
        self._terminated = False
        self._done = False
        self._control = b""
        self._timeout_at = self._term_at = self._kill_at = self._sweep_ends = _NEVER
        self._beat_at = 0.0
        self._swept = False

    def run(self, control: int, guard: int, listener: socket.socket | None) -> None:
        wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))
        watch = functools.partial(self._selector.register, events=selectors.EVENT_READ)
        watch(wakeup, data=lambda: os.read(wakeup, 4096))
        watch(control, data=lambda: self._on_control(os.read(control, 65536)))
        watch(guard, data=lambda: self._on_guard_death(guard))
        watch(self._agent, data=self._on_agent)
        if listener:
            self._peers.listen(listener)
        linked = self._worker == 0 or self._peers.join(
            self._order["hub"][0], self._order["hub"][1], self._worker, _JOIN_LIMIT
        )
        self._answer(b"L" if linked else b"B")
        while not self._finished():
            brisk = self._record["stop"] or (self._swept and not self._done)
            for key, _ in self._selector.select(0.05 if brisk else min(1.0, self._order["heartbeat_timeout"] / 4)):
                if key.fd in self._selector.get_map():
                    key.data()
            # A shutdown signals us and the tasks together, and has to be seen before their exits.
            if self._terminated:
                self._terminated = False
                self._stop(self._reason("shutdown", self._order["grace"]))
            self._reap()
            self._keep_time()
        self._conclude()

    def _reason(self, kind: str, grace: float | None = None, **details: object) -> Json:
        grace = self._order["failure_grace"] if grace is None else grace
        return {"kind": kind, "worker": self._worker, "time": time.time(), "grace": grace, **details}

    def _answer(self, letter: bytes) -> None:
        with contextlib.suppress(OSError):
            self._agent.send(letter)

    def _on_agent(self) -> None:
        """The start barrier: L to go, B to go without the channel, and nothing if the launch has died."""
        word = b""
        with contextlib.suppress(OSError):
            word = self._agent.recv(1)
        self._selector.unregister(self._agent)
        if not word:
            self._stop(self._reason("undone"))
        elif not self._record["stop"]:
            self._start(linked=word == b"L")
        self._answer(b"S" if self._record.get("started") else b"X")

    def _start(self, linked: bool) -> None:
        if not linked:
            self._peers.close()
            self._others.clear()
        self._record.update(state="running", started=time.time(), linked=linked)
        self._quiet_since = dict.fromkeys(self._quiet_since, time.monotonic())
        self._timeout_at = time.monotonic() + (self._order["timeout"] or _NEVER)
        for task in self._tasks:
            task.start()
            assert task.pipe is not None
            self._selector.register(task.pipe, selectors.EVENT_READ, functools.partial(self._on_output, task))
        self._attempt.save(self._record)
        for task in self._tasks:
            self._judge(task)

    def _on_output(self, task: Task) -> None:
        self._quiet_since[self._worker] = time.monotonic()
        if not task.pump() and task.pipe is not None:
            self._selector.unregister(task.pipe)

    def _on_guard_death(self, guard: int) -> None:
        self._selector.unregister(guard)
        self._stop(self._reason("supervisor"))

    def _on_control(self, data: bytes) -> None:
        *lines, self._control = (self._control + data).split(b"\n")
        for message in filter(None, map(peers.parse, lines)):
            if "stop" in message:
                self._stop({"worker": None, "time": time.time(), **message["stop"]})
            for task in self._tasks:
                if task.entry["task"] == message.get("task"):
                    task.hear(message)
                    self._judge(task)
                    self._attempt.save(self._record)

    def _on_peer(self, worker: int, message: Json | None) -> None:
        if message is None:
            matters = worker in self._others and not self._record["stop"]
            # Before the start, the controller decides what a missing link means.
            if matters and self._record["state"] == "running" and not self._order["independent"]:
                self._stop(self._reason("lost", worker=worker))
            elif matters and self._record["state"] == "starting":
                self._record["unheard"] = worker
            self._others.discard(worker)
        elif "stop" in message:
            self._stop(message["stop"])
        elif "beat" in message:
            self._quiet_since[worker] = time.monotonic() - message["beat"]
        elif "done" in message or "end" in message:
            self._others.discard(worker)

    def _judge(self, task: Task) -> None:
        if "failure" in task.entry and not self._order["independent"] and not self._record["stop"]:
            self._stop(self._reason("failure", task=task.entry["task"]))

    def _stop(self, reason: Json) -> None:
        """Begins to stop. The first reason stands; a later cancel can only bring the end nearer."""
        now = time.monotonic()
        if reason["kind"] == "shutdown":
            self._record.setdefault("shutdown", reason["worker"])
        if self._record["stop"]:
            if reason["kind"] == "cancel":
                self._kill_at = min(self._kill_at, now + reason["grace"])
            return
        self._record.update(state="stopping", stop=reason)
        self._peers.send({"stop": reason})
        self._term_at = now
        if reason["kind"] in ("stall", "timeout"):
            self._term_at += _STACK_TIME
            for task in self._tasks:
                task.dump_stacks()
        self._kill_at = self._term_at + reason["grace"]
        self._attempt.save(self._record)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                for task in self._tasks:
                    if task.running and task.pid == child[0]:
                        task.exited(child[1])
                        self._judge(task)
                        self._attempt.save(self._record)

    def _keep_time(self) -> None:
        now = time.monotonic()
        if now >= self._beat_at:
            self._beat_at = now + min(2.0, self._order["heartbeat_timeout"] / 4)
            self._peers.send({"beat": now - self._quiet_since[self._worker]})
            self._peers.expire(self._order["heartbeat_timeout"])
        if self._record["state"] == "running":
            stall = self._order["stall_timeout"]
            if "unheard" in self._record and self._record["linked"]:
                self._stop(self._reason("lost", worker=self._record.pop("unheard")))
            elif now >= self._timeout_at:
                self._stop(self._reason("timeout", self._order["grace"], limit=self._order["timeout"]))
            elif stall and self._worker == 0 and self._record["linked"] and self._all_quiet_for(stall):
                self._stop(self._reason("stall", limit=stall))
        if now >= self._term_at:
            self._term_at = _NEVER
            for task in self._tasks:
                if "failure" not in task.entry:  # one that failed is running its own clean-up
                    task.send(signal.SIGTERM)
        if now >= self._kill_at:
            for task in self._tasks:
                task.send(signal.SIGKILL)

    def _all_quiet_for(self, limit: float) -> bool:
        # What another worker printed since its last beat is not known yet.
        lag = 2.0 if self._others else 0.0
        return time.monotonic() - max(self._quiet_since.values()) > limit + lag

    def _finished(self) -> bool:
        if self._record["state"] == "starting" or any(task.running for task in self._tasks):
            return False
        if not self._done:
            if not self._leftovers_gone():
                return False
            self._done = True
            if self._worker != 0:
                self._peers.send({"done": True})
        return bool(self._record["stop"]) or not self._others

    def _leftovers_gone(self) -> bool:
        """Ends what the tasks left running: TERM, a moment or a stopped shell's whole grace, then KILL."""
        if not self._swept and self._record.get("containers"):
            from . import containers

            containers.remove(self._record["containers"])
        leftovers = procs.descendants()
        if not self._swept:
            self._swept = True
            if not (self._record["stop"] and any(task.order["shell"] for task in self._tasks)):
                procs.send(leftovers, signal.SIGTERM)
                self._sweep_ends = time.monotonic() + _LEFTOVER_GRACE
        if leftovers and time.monotonic() < min(self._sweep_ends, self._kill_at):
            return False
        procs.kill_all(procs.descendants)
        if not procs.LINUX:  # with no subreaper, orphans can only be found by their process group
            procs.send([-task.pid for task in self._tasks if task.pid], signal.SIGKILL)
        return True

    def _conclude(self) -> None:
        stop = self._record["stop"]
        if not stop and self._worker == 0:
            self._peers.send({"end": True})
        for task in self._tasks:
            task.pump()
        failed = any("failure" in task.entry for task in self._tasks)
        state = records.STATE_AFTER[stop["kind"]] if stop else "failed" if failed else "succeeded"
        self._record.update(state=state, ended=time.time())
        self._attempt.save(self._record)
