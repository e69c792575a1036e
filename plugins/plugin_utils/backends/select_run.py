"""Finds the run whose processes a verb is to look at, which with a queue or a sweep is not the latest."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .. import home
from ..cloud.connection import connect
from ..model import naming
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..model.run import NoRun, Run
from ..model.target import Target
from ..output import report
from ..store.repository import RunRepository
from ..transport.fleet import Fleet
from . import factory
from .factory import Attached
from .interface import RunBackend

_NEAREST_FIRST = ("running", "stopping", "starting", "queued")


def _is_paused(run: Run) -> bool:
    return any("paused" in worker for worker in run.status()["workers"])


def nearest(runs: list[Run], owner: str, to_debug: bool) -> Run | None:
    """Returns the best live run: one with processes, the owner's before a colleague's, or else the next in the queue."""

    def rank(run: Run) -> tuple[object, ...]:
        state, foreign = run.status()["state"], run.job["owner"] != owner
        return to_debug and not _is_paused(run), state == "queued", foreign, _NEAREST_FIRST.index(state), run.id

    return min(filter(Run.is_live, runs), key=rank, default=None)


def _nearest_on(backend: RunBackend, to_debug: bool = False, only_own: bool = False) -> Run | None:
    runs = [run for run in backend.history().runs if not only_own or run.job["owner"] == home.owner()]
    return nearest(runs, home.owner(), to_debug)


def _leaves_a_choice(target: Target, found: Run) -> bool:
    return not target.settings.run or (bool(found.sweep) and not naming.is_trial(target.settings.run))


def instead_of(attached: Attached, to_debug: bool = False) -> Run | None:
    """Returns the best live run that the user can have meant, or None if they named exactly one."""
    if not _leaves_a_choice(attached.target, attached.run):
        return None
    if not attached.target.settings.run:  # a colleague's run has to be named to debug it
        return _nearest_on(attached.backend, to_debug, only_own=to_debug)
    trials = [run for run in attached.backend.history().runs if run.sweep == attached.run.sweep]
    return nearest(trials, home.owner(), to_debug)


def passed_over(attached: Attached) -> Run | None:
    """Returns the owner's earlier live run if no run is named and their latest, which was queued, is not running."""
    latest = attached.run
    if attached.target.settings.run or not latest.job["queue"] or latest.status()["state"] == "running":
        return None
    found = _nearest_on(attached.backend, only_own=True)
    return found if found and found.whole_id != latest.whole_id else None


def mention_earlier(attached: Attached, verb: str) -> None:
    if earlier := passed_over(attached):
        state, other = earlier.status()["state"], earlier.whole_id
        report.say(f"This is your latest run. An earlier one is {state}: `podplay {verb} {other}`.")


def _latest(backend: RunBackend, or_anybodys: bool) -> Run:
    try:
        return backend.observe(None)
    except NoRun:
        if or_anybodys and (run := _nearest_on(backend)):
            return run
        raise


@contextlib.contextmanager
def attach(target: Target, store: RunRepository, to_debug: bool = False) -> Iterator[Attached]:
    if target.cluster:
        target.pod()  # which says what a cluster has instead
    with contextlib.ExitStack() as stack:
        if target.settings.run:
            attached = stack.enter_context(factory.attach(target, store))
        else:
            backend = stack.enter_context(contextlib.closing(factory.backend_for(target, store)))
            attached = Attached(target, store, backend, _latest(backend, or_anybodys=not to_debug))
        run = attached.run
        if not (_is_paused(run) if to_debug else run.status()["state"] == "running"):
            run = instead_of(attached, to_debug) or run
        whose = f" of {run.job['owner']}" if run.job["owner"] != home.owner() else ""
        if _leaves_a_choice(target, run) and (run.id != attached.run.id or whose or run.sweep):
            report.say(f"This is the run {run.id}{whose}. `podplay status {run.sweep or '--all'}` lists the others.")
        yield attached._replace(run=run)


def running_on(attached: Attached) -> tuple[Fleet, list[Worker]]:
    """Returns the fleet, and the chosen workers that have or may have the run. Refuses a run with no processes."""
    run, state = attached.run, attached.run.status()["state"]
    if state == "queued":
        raise PodplayError(f"The run {run.id} is queued, and has no processes yet.", Exit.FAILED)
    if not (run.is_live() or (state == "lost" and run.unreachable)):
        raise PodplayError(f"The run {run.id} has ended. `podplay status {run.id}` says how.", Exit.FAILED)
    run.require_own("look into")
    fleet, choice = attached.fleet() or connect(attached.target), attached.target.settings.worker
    chosen = [w for w in fleet.pod.select(choice) if w.number in run.records or w.number in run.unreachable]
    if not chosen:
        raise PodplayError(f"The run {run.id} has no task on the workers that you chose.")
    return fleet, chosen
