"""Corrects an attempt's record by whether its supervisor is alive, and wakes or ends one that is frozen by SIGSTOP."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import time
from typing import TYPE_CHECKING

from ..protocol.states import LIVE_STATES
from ..system import claims, daemon_control, files, policy, procs
from ..system.procs import Process
from ..workspace import record_details
from ..workspace.attempts import Attempt

if TYPE_CHECKING:
    from ..protocol.record import Record
    from ..protocol.requests import AgentConfig


# Wakes or ends a run whose supervisor does not act, as after SIGSTOP.
#
# A run's processes are known by its control FIFO, which its guard and supervisor hold, and by descent from those two.

_EXIT_TIMEOUT = 2.0  # for a supervisor that was only waiting for its tasks
_KEEPERS = procs.GUARD_NAME, procs.SUPERVISOR_NAME


def _keeps(process: Process, attempt: Attempt, daemon: bool = False) -> bool:
    """Returns whether a process is the attempt's guard or supervisor, or with `daemon` the daemon that holds it."""
    if process.name not in ((procs.DAEMON_NAME,) if daemon else _KEEPERS):
        return False
    fifo = daemon_control.path(attempt.root, "control") if daemon else attempt.control
    folder, control = f"/proc/{process.pid}/fd", os.path.realpath(fifo)
    for fd in files.names_in(folder):
        with contextlib.suppress(OSError):  # it may be closed by now
            if os.readlink(f"{folder}/{fd}") == control:
                return True
    return False


def _family(attempt: Attempt) -> tuple[list[Process], list[Process]]:
    """Returns the guard and the supervisor, in that order, and all their other descendants."""
    everything = procs.everything()
    keepers = [process for process in everything if _keeps(process, attempt)]
    keepers.sort(key=lambda process: process.name != procs.GUARD_NAME)
    found = list(keepers)
    for parent in found:
        found += [process for process in everything if process.parent == parent.pid and process not in keepers]
    return keepers, found[len(keepers) :]


def is_frozen(attempt: Attempt, record: Record) -> bool:
    """Returns whether the supervisor is stopped, or once that has ended the guard, or after that the daemon."""
    for pid in (record.get("supervisor_pid", 0), record.get("guard_pid", 0), record.get("daemon_pid", 0)):
        if process := procs.look_up(pid):
            return process.stopped and _keeps(process, attempt, daemon=pid == record.get("daemon_pid"))
    return False


def wake(attempt: Attempt) -> None:
    """Sends SIGCONT to a stopped run, to the tasks first so that they can use their grace."""
    keepers, rest = _family(attempt)
    keepers += [process for process in procs.everything() if process.stopped and _keeps(process, attempt, daemon=True)]
    if any(process.stopped for process in keepers + rest):
        for process in rest + keepers:
            process.send(signal.SIGCONT)


def end_frozen(attempt: Attempt) -> list[int]:
    """Kills the tasks, then the guard and supervisor, so that the claim outlasts the tasks. Returns the pids that survive."""
    deadline = time.monotonic() + procs.KILL_TIMEOUT
    while rest := _family(attempt)[1]:
        if time.monotonic() > deadline:
            return [process.pid for process in rest]
        for process in rest:
            process.send(signal.SIGKILL)
        time.sleep(0.02)
    if not attempt.ends_within(_EXIT_TIMEOUT):
        for process in _family(attempt)[0]:
            process.send(signal.SIGKILL)
        attempt.ends_within(procs.KILL_TIMEOUT / 3)
    return [process.pid for process in _family(attempt)[0]]


def current_record(attempt: Attempt) -> Record | None:
    """Returns the attempt's current record, which also says whether it is frozen."""
    record = attempt.current_record()
    if record and record["state"] in LIVE_STATES and is_frozen(attempt, record):
        return {**record, "frozen": True}
    return record


def worker_status(attempt: Attempt, record: Record | None) -> Record | None:
    """Returns a record with all that a verdict needs of this worker: its progress, and the evidence of a failure."""
    return record_details.with_progress(attempt, record_details.with_evidence(attempt, record))


class QueuePositions:
    """The places of runs in the queue, which is read once, and what they wait for. Only worker 0 has a queue."""

    def __init__(self, claim_folder: str, config: AgentConfig) -> None:
        self._folder, self._config = claim_folder, config

    @functools.cached_property
    def _positions(self) -> dict[str, tuple[int, str]]:
        from ..diagnosis import admission

        live = claims.live(self._folder)
        waiting = [each for each in live if each.get("number", 0) > 0]
        held = [each for each in live if "number" not in each]
        reasons = admission.reasons_to_wait(held, waiting, policy.drain_of(self._config))
        return {each["run"]: (place, reasons.get(each["run"], "")) for place, each in enumerate(waiting, 1)}

    def added(self, record: Record | None) -> Record | None:
        if record and record["state"] == "queued" and record.get("run") in self._positions:
            place, reason = self._positions[record["run"]]
            return {**record, "place": place, "waiting_for": reason}
        return record
