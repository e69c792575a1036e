"""Whether this worker can use a store, and whether it has sent all to it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..outliving import places, rights, sending
from ..outliving.seam import Outage

if TYPE_CHECKING:
    from ..protocol.storing import CheckStore, FinishSending, Unsent
    from .visit import Visit


def check(visit: Visit, request: CheckStore) -> str | None:
    """Refuses for what will not pass by itself. Returns the trouble that may."""
    try:
        rights.check(places.impatiently_at(request["store"], None, 5), request["mark"])
    except Outage as outage:
        return str(outage)
    return None


def finish(visit: Visit, request: FinishSending) -> Unsent | None:
    return sending.finish(visit.root, request["limit"])
