"""Detaches a supervisor, under a guard that cleans up if the supervisor is killed.

Both are subreapers and both hold the claim and the control FIFO. So the chips stay claimed, and the run counts as alive,
until its last process is gone.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..protocol.states import LIVE_STATES
from ..system import files, procs
from ..workspace import attempts
from ..workspace.attempts import Attempt
from .loop import Supervisor

if TYPE_CHECKING:
    from ..protocol.record import Record
    from .order import Order

_ANSWER_LIMIT = 90.0  # more than a supervisor spends on joining worker 0's


def _fork(work: Callable[[], object]) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            work()
        except BaseException:
            import traceback

            traceback.print_exc()
        finally:
            os._exit(0)
    return pid


def detach(
    order: Order, attempt: Attempt, record: Record, held: list[int], listener: socket.socket | None
) -> socket.socket:
    """Returns our end of the line on which the supervisor waits for the word to start. `held[0]` is the FIFO."""
    ours, theirs = socket.socketpair()
    complaints = os.open(attempt.path("supervisor.log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)

    def leave_session() -> None:
        os.setsid()
        os.chdir("/")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(complaints, 1)
        os.dup2(complaints, 2)
        kept = sorted([2, theirs.fileno(), *held, *([listener.fileno()] if listener else [])])
        for low, high in zip(kept, [*kept[1:], 256]):
            os.closerange(low + 1, high)
        _fork(lambda: _guard(order, attempt, record, held[0], theirs, listener))

    os.waitpid(_fork(leave_session), 0)
    os.close(complaints)
    theirs.close()
    ours.settimeout(_ANSWER_LIMIT)
    return ours


def _outlive(supervisor: int, wake_after: float) -> None:
    """Wakes a stopped supervisor once the other workers have given it up, so that it frees its chips."""
    signal.signal(signal.SIGALRM, lambda *_: procs.send([supervisor], signal.SIGCONT))
    while os.WIFSTOPPED(os.waitpid(supervisor, os.WUNTRACED)[1]):
        signal.setitimer(signal.ITIMER_REAL, min(wake_after, 86400))
    signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _guard(
    order: Order, attempt: Attempt, record: Record, control: int, agent: socket.socket, listener: socket.socket | None
) -> None:
    with contextlib.suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    procs.prctl(procs.PR_SET_CHILD_SUBREAPER, 1)
    procs.prctl(procs.PR_SET_NAME, procs.GUARD_NAME.encode())
    signal.signal(signal.SIGHUP, lambda *_: None)
    watched, lifeline = os.pipe()
    record["guard_pid"] = os.getpid()

    def supervise() -> None:
        os.close(lifeline)
        procs.prctl(procs.PR_SET_CHILD_SUBREAPER, 1)
        procs.prctl(procs.PR_SET_NAME, procs.SUPERVISOR_NAME.encode())
        record["supervisor_pid"] = os.getpid()
        Supervisor(order, attempt, record, agent).run(control, watched, listener)

    supervisor = _fork(supervise)
    signal.signal(signal.SIGTERM, lambda *_: procs.send([supervisor], signal.SIGTERM))
    agent.close()
    if listener:
        listener.close()
    _outlive(supervisor, wake_after=2 * order["limits"]["heartbeat_timeout"])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    last = attempt.record() or record
    unfinished = last["state"] in LIVE_STATES
    if unfinished and last.get("containers"):
        from ..system import containers

        containers.remove(last["containers"])
    survivors = procs.kill_all(procs.descendants)
    if unfinished:
        attempt.save({**attempts.ended(last, "supervisor"), "ended": time.time()})
    if not survivors:
        files.remove(attempt.unfinished)
