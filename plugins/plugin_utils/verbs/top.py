"""Watch a run's workers."""

from __future__ import annotations

from ..model.errors import PodplayError
from ..model.results import Result
from ..model.target import Target
from ..store.seam import RunStore


def top(target: Target, store: RunStore) -> Result:
    raise PodplayError("`top` is not built yet.")
