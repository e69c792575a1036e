"""Opens the backend that a target calls for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..model.run import Run
from ..model.target import Target
from ..store import copies
from ..store.seam import RunStore, full_id
from .seam import RunBackend
from .workers.backend import Workers


def backend_for(target: Target, store: RunStore) -> RunBackend:
    if target.cluster:
        from .kubernetes.backend import Kubernetes

        return Kubernetes(target, target.cluster, store)
    return Workers(target, store)


class Attached(NamedTuple):
    target: Target
    store: RunStore
    backend: RunBackend
    run: Run

    def folder(self) -> Path:
        return copies.folder(self.run.job, self.target.settings, self.store)

    def again(self) -> Attached:
        return self._replace(run=self.backend.observe(self.run.id))


@contextlib.contextmanager
def attach(target: Target, store: RunStore) -> Iterator[Attached]:
    """To the run that the settings name, or the owner's latest. A run's id is enough to choose among cloud pods."""
    named = full_id(store, target.settings.run) if target.settings.run else None
    launched = store.recall(named).get("job") if named else None
    if launched and launched["cloud"] and not target.name:
        target = target.other(launched["pod"])
    with contextlib.closing(backend_for(target, store)) as backend:
        yield Attached(target, store, backend, backend.observe(named))
