"""Whether this worker can use a store."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..outliving import places, rights
from ..outliving.seam import Outage

if TYPE_CHECKING:
    from ..protocol.storing import CheckStore
    from .visit import Visit


def check(visit: Visit, request: CheckStore) -> str | None:
    """Refuses for what will not pass by itself. Returns the trouble that may."""
    try:
        rights.check(places.at(request["store"], tries=3, timeout=5), request["mark"])
    except Outage as outage:
        return str(outage)
    return None
