"""The supervisor's state machine: events in, actions out. It is pure, with no processes, sockets or clock.

Signals and the end follow only from a Tick, so whatever happened at one moment is known before anything is made of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..protocol.states import STATE_AFTER, RunState, StopKind
from . import actions, events
from .hangs import HangDetector

if TYPE_CHECKING:
    from ..protocol import record
    from ..protocol.flight import Hang
    from ..protocol.job import Limits

_LEFTOVER_GRACE = 2.0
_STACK_TIME = 1.0
_LOOK_EVERY = 1.0
_NEVER = float("inf")


class Machine:
    """The state machine of one worker in one attempt at a run."""

    def __init__(self, worker: int, worker_count: int, tasks: list[int], limits: Limits) -> None:
        self.state: RunState = "starting"
        self.ended = False
        self._worker = worker
        self._is_hub = worker == 0 or worker_count == 1  # a trial that shares the pod is alone, on any worker
        self._tasks = tasks
        self._limits = limits
        self._stop: record.Stop | None = None
        self._started = self._linked = self._signalled = self._shutdown = self._swept = False
        self._running: set[int] = set()
        self._failed: set[int] = set()
        self._others = set(range(1, worker_count)) if self._is_hub else {0}  # the workers that are not yet done
        self._deaf: set[int] = set()
        self._listening = set(self._others)  # the workers that may have a task which is saving
        self._sent_deaf = False
        self._gone_early: int | None = None
        self._heard: dict[int, float] = {}
        self._printed = -_NEVER  # the time of the last output on any linked worker
        self._beat = min(2.0, limits["heartbeat_timeout"] / 4)
        self._printed_here = self._beat_at = self._to_blame_until = -_NEVER
        self._timeout_at = self._term_at = self._kill_at = self._sweep_began = _NEVER
        self._grace_ends = _NEVER  # KILL waits until then for a save
        self._saving: set[int] = set()  # workers
        self._sent_saving = False
        self._now = self._date = 0.0
        self._paused: set[int] = set()
        self._paused_peers: set[int] = set()
        self._sent_paused = False
        self._detector = HangDetector(limits.get("hang_timeout"), limits["independent"])
        self._compares = self._alone = worker_count == 1  # whether this worker compares the sightings
        self._detector_time = 0.0  # stops at a breakpoint, and while this process does not run
        self._look_at = -_NEVER
        self._condemned: dict[int, list[float]] = {}  # when each such task gets TERM, and KILL unless it is saving
        self._actions: list[actions.Action] = []

    @property
    def tick_interval(self) -> float:
        """The seconds until the next Tick is due."""
        return 0.05 if self._stop or self._sweeping or self._condemned else min(1.0, self._beat)

    @property
    def _sweeping(self) -> bool:
        return self.state != "starting" and not self._running and not self._swept

    def step(self, event: events.Event, now: float, date: float) -> list[actions.Action]:
        """Returns the actions for an event. `now` is from a clock that never goes back. `date` only goes into records."""
        if self.ended:
            return []
        self._advance(now)
        self._date, self._actions = date, []
        if isinstance(event, events.Go):
            self._go(event.linked)
        elif isinstance(event, events.Trouble):
            self._stop_for({"kind": event.kind}, self._limits["grace"] if event.kind == "shutdown" else None)
        elif isinstance(event, events.Stop):
            self._begin_to_stop({"worker": None, "time": date, **event.reason})
        elif isinstance(event, events.Output):
            self._hear(event.worker, now - event.ago)
        elif isinstance(event, events.TaskFailed):
            self._failed.add(event.task)
            if not self._limits["independent"]:
                self._stop_for({"kind": "failure", "task": event.task})
        elif isinstance(event, events.TaskEnded):
            self._running.discard(event.task)
            self._paused.discard(event.task)
            self._condemned.pop(event.task, None)
        elif isinstance(event, events.TaskPaused):
            (self._paused.add if event.paused and event.task in self._running else self._paused.discard)(event.task)
        elif isinstance(event, events.PeerHeld):
            (self._paused_peers.add if event.held else self._paused_peers.discard)(event.worker)
        elif isinstance(event, events.Saving):
            (self._saving.add if event.saving else self._saving.discard)(event.worker)
        elif isinstance(event, events.Seen):
            self._see(event)
        elif isinstance(event, events.Hung):
            self._condemn(event.hang)
        elif isinstance(event, events.TaskDeaf):
            self._deaf.add(event.task)
        elif isinstance(event, events.PeerDeaf):
            self._listening.discard(event.worker)
        elif isinstance(event, events.PeerDone):
            self._others.discard(event.worker)
            self._listening.discard(event.worker)
        elif isinstance(event, events.PeerGone):
            if self._linked:
                self._listening.discard(event.worker)
            self._lose(event.worker)
        else:
            self._tick(event.leftovers)
        return self._actions

    def _advance(self, now: float) -> None:
        """Moves the clock on.

        Time in which this process did not run is no peer's silence. Time at a breakpoint counts for no limit.
        """
        pause, self._now = now - self._now, now
        if not self._started:
            return
        absent, at_breakpoint = pause > 2 * min(1.0, self._beat), bool(self._paused or self._paused_peers)
        if absent:
            self._heard = {worker: heard + pause for worker, heard in self._heard.items()}
            if pause > self._limits["heartbeat_timeout"] - self._beat:
                self._to_blame_until = now + self._beat
        if at_breakpoint:
            self._timeout_at += pause
        if absent or at_breakpoint:
            self._printed += pause
            self._printed_here += pause
        else:
            self._detector_time += pause

    def _go(self, linked: bool) -> None:
        if self.state != "starting":
            return
        self.state, self._started, self._linked, self._running = "running", True, linked, set(self._tasks)
        if not linked:
            self._others.clear()
            self._actions.append(actions.Unlink(None))
        self._compares = self._alone or (self._is_hub if linked else self._limits["independent"])
        self._heard = dict.fromkeys(self._others, self._now)
        self._printed = self._printed_here = self._now
        self._timeout_at = self._now + (self._limits["timeout"] or _NEVER)
        self._actions += [
            actions.Start(self._tasks),
            actions.Note({"state": "running", "started": self._date, "linked": linked}),
        ]
        if linked and self._gone_early is not None:
            self._stop_for({"kind": "lost", "worker": self._gone_early})

    def _hear(self, worker: int, printed: float) -> None:
        self._printed = max(self._printed, printed)
        if worker == self._worker:
            self._printed_here = printed
        else:
            self._heard[worker] = self._now

    def _lose(self, worker: int) -> None:
        self._paused_peers.discard(worker)
        self._saving.discard(worker)
        if worker not in self._others:
            return
        self._others.remove(worker)
        if self.state == "starting":  # the controller decides what a missing link means
            self._gone_early = worker
        elif not self._limits["independent"] and (self._running or self._is_hub):
            self._stop_for({"kind": "lost", "worker": self._worker if self._now < self._to_blame_until else worker})

    def _stop_for(self, reason: record.Stop, grace: float | None = None) -> None:
        grace = self._limits["failure_grace"] if grace is None else grace
        self._begin_to_stop({"worker": self._worker, "time": self._date, "grace": grace, **reason})

    def _begin_to_stop(self, reason: record.Stop) -> None:
        """Starts to stop the run. The first reason stands, and a later cancel can only shorten the grace."""
        grace = reason["grace"] or 0.0
        if reason["kind"] == "shutdown" and not self._shutdown:
            self._shutdown = True
            self._actions.append(actions.Note({"shutdown": reason["worker"]}))
        if self._stop:
            if reason["kind"] == "cancel":
                self._kill_at = min(self._kill_at, self._now + grace)
                self._grace_ends = min(self._grace_ends, self._now + grace)
            return
        self.state, self._stop, self._term_at = "stopping", reason, self._now
        self._actions.append(actions.Send({"stop": reason}))
        if reason["kind"] in ("stall", "timeout", "hang", "diverged"):
            self._term_at += _STACK_TIME
            self._actions.append(actions.DumpStacks(self._tasks))
        self._kill_at = self._term_at + grace
        self._grace_ends = self._term_at + (grace if reason["kind"] == "cancel" else max(grace, self._limits["grace"]))
        self._actions.append(actions.Note({"state": "stopping", "stop": reason}))

    def _tick(self, leftovers: bool) -> None:
        if self._sweeping:
            self._sweep(leftovers)
        if self._now >= self._beat_at:
            self._beat_at = self._now + self._beat
            self._actions.append(actions.Send({"beat": self._now - self._printed_here if self._started else 0.0}))
            if self._swept and not self._is_hub:
                self._actions.append(actions.Send({"done": True}))
        if self.state == "running":
            self._pass_on_the_pause()
            self._keep_limits()
        if self.state == "running":
            self._look_for_hangs()
            self._end_the_condemned()
        if self._stop and not self._limits["independent"]:
            self._pass_on_the_saving()
        if self._now >= self._term_at:
            self._term_at = _NEVER
            self._signal(self._running - self._failed, kill=False)  # one that failed is running its own clean-up
        if self._is_due(self._kill_at, self._grace_ends):
            self._signal(self._running, kill=True)
        elif self._stop and self._stop["kind"] != "lost" and not self._shutdown:
            self._dismiss_the_deaf()
        if self._swept and not (self._stop or self._others):
            self._look_a_last_time()
        if self._swept and (self._stop or not self._others):
            self._conclude()

    def _is_due(self, kill_at: float, grace_ends: float) -> bool:
        """Returns whether KILL is due. A save on any worker delays it, as JAX ends a process whose peers have gone."""
        return self._now >= (grace_ends if self._saving else min(kill_at, grace_ends))

    def _pass_on_the_saving(self) -> None:
        saving = bool(self._saving) if self._is_hub else self._worker in self._saving
        if saving != self._sent_saving:
            self._sent_saving = saving
            self._actions.append(actions.Send({"saving": saving}))

    def _look_a_last_time(self) -> None:
        """Compares the tasks once more, as a short job may diverge and end between two looks. Wrong results are no success."""
        if self._compares and not self._limits["independent"]:
            self._compare()
            if (hang := self._detector.shown) and hang.get("spoils"):
                self._stop_for({"kind": "diverged", "hang": hang})

    def _dismiss_the_deaf(self) -> None:
        """Ends the tasks that ignore TERM, once no task is saving or cleaning up: JAX ends a process whose peers have gone."""
        if not self._limits["independent"]:
            if self._running - (self._deaf - self._failed):
                return
            if not self._sent_deaf and not (self._is_hub and self._listening):
                self._sent_deaf = True
                self._actions.append(actions.Send({"deaf": True}))
            if self._listening:
                return
        if tasks := (self._running & self._deaf) - self._failed:
            self._deaf -= tasks
            self._actions.append(actions.Dismiss(sorted(tasks)))

    def _keep_limits(self) -> None:
        limits = self._limits
        silent = [worker for worker in self._others if self._now - self._heard[worker] > limits["heartbeat_timeout"]]
        if not self._sweeping:  # or the link would go before our "done"
            for worker in sorted(silent):
                self._actions.append(actions.Unlink(worker))
                self._lose(worker)
        if self._running and self._now >= self._timeout_at:
            self._stop_for({"kind": "timeout", "limit": limits["timeout"]}, limits["grace"])
        elif limits["stall_timeout"] and self._is_hub and self._linked and (self._running or self._others):
            lag = 2.0 if self._others else 0.0  # what another worker printed since its last beat is not known yet
            if self._now - self._printed > limits["stall_timeout"] + lag:
                self._stop_for({"kind": "stall", "limit": limits["stall_timeout"]})

    def _pass_on_the_pause(self) -> None:
        paused = bool(self._paused or (self._is_hub and self._paused_peers))
        if paused != self._sent_paused:
            self._sent_paused = paused
            self._actions.append(actions.Send({"held": paused}))

    def _see(self, seen: events.Seen) -> None:
        if self._compares:
            self._detector.see(seen.worker, seen.sighting, self._detector_time)
        elif seen.worker == self._worker:
            self._actions.append(actions.Send({"seen": seen.sighting}))

    def _look_for_hangs(self) -> None:
        if self._now < self._look_at:
            return
        self._look_at = self._now + 0.9 * _LOOK_EVERY  # or a Tick that is a little early would cost a whole interval
        self._actions.append(actions.Look())
        if not self._compares or self._paused or self._paused_peers:
            return
        for hang in self._compare():
            if self._limits["independent"]:
                self._actions.append(actions.Send({"hung": hang}))
                self._condemn(hang)
            else:
                kind: StopKind = "diverged" if hang["kind"] == "diverged" else "hang"
                self._stop_for({"kind": kind, "limit": self._limits.get("hang_timeout"), "hang": hang})

    def _compare(self) -> list[Hang]:
        """Brings the record's hang up to date. Returns the hangs that have outlasted the limit."""
        shown = self._detector.shown
        overdue = self._detector.look(self._detector_time, self._date)
        if self._detector.shown is not shown:
            self._actions.append(actions.Note({"hang": self._detector.shown, "hung": self._detector.hung}))
        return overdue

    def _condemn(self, hang: Hang) -> None:
        """Schedules TERM and KILL for the hung task of an independent run. The other tasks go on."""
        task = hang["task"]
        if task is not None and task in self._running and task not in self._condemned and not self._stop:
            term_at = self._now + _STACK_TIME
            self._condemned[task] = [term_at, term_at + self._limits["failure_grace"]]
            self._actions += [actions.Condemn(task, hang), actions.DumpStacks([task])]

    def _end_the_condemned(self) -> None:
        extra = max(0.0, self._limits["grace"] - self._limits["failure_grace"])
        for task, times in self._condemned.items():
            is_kill = len(times) == 1
            if times and self._is_due(times[0], times[0] + (extra if is_kill else 0.0)):
                del times[0]
                self._actions.append(actions.Signal([task], kill=is_kill))

    def _signal(self, tasks: set[int], kill: bool) -> None:
        if tasks:
            self._signalled = True
            self._actions.append(actions.Signal(sorted(tasks), kill))

    def _sweep(self, leftovers: bool) -> None:
        """Ends the processes that the tasks left running. They get the rest of a stop's grace, or else a short one."""
        if self._sweep_began == _NEVER:
            self._sweep_began = self._now
            self._actions.append(actions.Sweep(kill=False))
        if self._stop:
            is_due = self._is_due(self._kill_at, self._grace_ends)
        else:
            is_due = self._is_due(
                self._sweep_began + _LEFTOVER_GRACE, self._sweep_began + max(_LEFTOVER_GRACE, self._limits["grace"])
            )
        if not leftovers or is_due:
            self._swept, self._beat_at = True, self._now  # from now on each beat comes with "done"
            self._actions.append(actions.Sweep(kill=True))

    def _conclude(self) -> None:
        if not self._stop:
            self.state = "failed" if self._failed else "succeeded"
            if self._is_hub:
                self._actions.append(actions.Send({"end": True}))
        elif self._stop["kind"] == "lost" and self._started and not (self._signalled or self._failed or self._shutdown):
            self.state = "succeeded"  # the loss cut nothing short here, and the other worker's record speaks for itself
        else:
            self.state = STATE_AFTER[self._stop["kind"]]
        if shown := self._detector.shown:
            stands = self._stop or shown["kind"] == "diverged"
            self._actions.append(actions.Note({"hang": shown if stands else None, "hung": self._detector.hung}))
        self.ended = True
        self._actions.append(actions.Note({"state": self.state, "ended": self._date}))
