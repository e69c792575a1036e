"""Says what jobs have written in the checkouts, and `collect` does not bring back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..workspace import outputs

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Visit


def look(visit: Visit, request: requests.Nothing) -> list[answers.Written]:
    return outputs.uncollected(visit.root)
