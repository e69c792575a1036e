"""Sends samples of a run on this worker: one, or more until the run ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..protocol.states import LIVE_STATES
from ..supervisor import liveness
from ..supervisor.sampling import Sampler
from ..workspace import advance, evidence
from ..workspace.attempts import Attempt

if TYPE_CHECKING:
    from ..protocol.watching import Watch, Watched
    from .visit import Emit, Visit

_FIRST = 1.0  # the pace and the CPU's use can only be measured over some time


def stream(visit: Visit, request: Watch, emit: Emit[Watched]) -> None:
    attempt = Attempt(visit.root, request["run"], request["attempt"])
    sampler = Sampler(attempt)
    pause: float | None = _FIRST
    while pause and not visit.interrupted(pause):
        record = evidence.with_evidence(attempt, liveness.current_record(attempt))
        emit({"record": advance.added(attempt, record), "sample": sampler.take(record) if record else None}, b"")
        pause = request["every"] if record and record["state"] in LIVE_STATES else None
