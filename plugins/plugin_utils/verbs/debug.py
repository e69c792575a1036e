"""Attach to a paused task."""

from __future__ import annotations

from ..model.errors import PodplayError
from ..model.results import Result
from ..model.target import Target
from ..store.seam import RunStore


def debug(target: Target, store: RunStore) -> Result:
    raise PodplayError("`debug` is not built yet.")
