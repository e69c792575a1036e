"""Opens the backend that a target calls for, and the repository of its runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from .. import home
from ..model import naming
from ..model.cloud import pod_of
from ..model.errors import PodplayError, suggestion
from ..model.run import Run
from ..model.target import Target, pod_if_there
from ..output import report
from ..store import history, log_dir
from ..store.repository import RunRepository, full_id
from ..transport.fleet import Fleet
from .interface import RunBackend
from .workers import stored_state
from .workers.backend import Workers

if TYPE_CHECKING:
    from ...module_utils.gcp.rest import Token


def _user_token() -> Token:
    from ..cloud.google.tokens import UserToken

    return UserToken()


def repository_for(target: Target, address: str | None = None) -> RunRepository:
    """Opens the repository with the user's rights, and with this shared store or else the one that the settings name."""
    return RunRepository(lambda: address or target.settings.store, _user_token)


def backend_for(target: Target, store: RunRepository) -> RunBackend:
    if target.cluster:
        from .kubernetes.backend import Kubernetes

        return Kubernetes(target, target.cluster, store)
    return Workers(target, store)


class Attached(NamedTuple):
    target: Target
    store: RunRepository
    backend: RunBackend
    run: Run

    def folder(self) -> Path:
        return log_dir.folder(self.run.job, self.target.settings, self.store)

    def fleet(self) -> Fleet | None:
        """Returns the connections to the run's agents, or None if the run is on a cluster or its pod is gone."""
        is_reached = isinstance(self.backend, Workers) and self.backend.fleet
        return cast(Workers, self.backend).fleet_of(self.run) if is_reached else None

    def again(self) -> Attached:
        return self._replace(run=self.backend.observe(self.run.id))

    def at_attempt(self, number: int | None) -> Attached:
        """Returns the run at that attempt. The workers are not asked for the records of an earlier attempt."""
        job = self.run.job
        if number in (None, job["attempt"]):
            return self
        if not number or number > job["attempt"]:
            raise PodplayError(f"The run {self.run.id} has no attempt {number}: its latest is {job['attempt']}.")
        holders = dict.fromkeys(self.run.records.keys() - self.run.stored)
        run = Run({**job, "attempt": number}, {**holders}, dict(self.run.unreachable), logins=self.run.logins)
        return self._replace(run=stored_state.with_ended_records(run, self.store))


@contextlib.contextmanager
def attach(target: Target, store: RunRepository, any_pod: bool = False, word: str | None = None) -> Iterator[Attached]:
    """Attaches to the run that the settings name, or the owner's latest. An id or a name is enough to choose among pods.

    With `any_pod`, a run that is in a shared store need not have been on the target's pod. `word` is in place of the setting.
    """
    word = word or target.settings.run
    name = word if word and not naming.is_part_of_an_id(word) else None
    if name:
        run = history.named(store, name, target.name) or history.named(store, name)
    else:
        run = full_id(store, word) if word else None
    launched = store.load(run).get("job") if run else None
    if launched and launched["cloud"] and target.name in (None, launched["pod"]):
        target = target.other(pod_of(launched))
        if any_pod and not pod_if_there(target):  # it may have been made again in another zone
            target = target.other(launched["pod"])
        report.send(pod=launched["pod"])
    elif launched and not target.name and _is_one_of_several(target, launched["pod"]):
        target = target.other(launched["pod"])
        report.send(pod=launched["pod"])
    with contextlib.closing(backend_for(target, store)) as backend:
        if any_pod and launched and launched["store"] and launched["pod"] != backend.place().name:
            yield Attached(target, store, backend, Run(launched))
        else:
            yield Attached(target, store, backend, backend.observe(_latest_named(backend, name, run) if name else run))


def _is_one_of_several(target: Target, pod: str) -> bool:
    def describes(some: Target) -> bool:
        try:
            return bool(some.pod())
        except PodplayError:
            return False

    return not describes(target) and describes(target.other(pod))


def _latest_named(backend: RunBackend, name: str, remembered: str | None) -> str:
    """Returns the id of the latest run with this name. The pod may know a later run than this machine does."""
    runs, problem = backend.history()
    statuses = [run.status() for run in runs]
    if found := naming.latest(statuses, name, home.owner()) or remembered:
        return found
    hint = suggestion(name, {each["name"] or "" for each in statuses})
    raise problem or PodplayError(f"No run has the name or id '{name}'.{hint} `podplay status --all` lists the runs.")
