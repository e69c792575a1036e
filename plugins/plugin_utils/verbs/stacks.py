"""Show every task's stack."""

from __future__ import annotations

from ..model.errors import PodplayError
from ..model.results import Result
from ..model.target import Target
from ..store.seam import RunStore


def stacks(target: Target, store: RunStore) -> Result:
    raise PodplayError("`stacks` is not built yet.")
