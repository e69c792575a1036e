"""Orders the runs that wait for a host's chips: by priority, then by turns among owners, then as each owner submitted them.

Each Unix user notes beside the claims when their owners last had a turn. A reboot forgets that, and does no harm.
"""

from __future__ import annotations

import contextlib
import math
import os
import time
from typing import TYPE_CHECKING

from ..protocol.policy import PRIORITIES
from . import files

if TYPE_CHECKING:
    from ..protocol.answers import HeldClaim

HEAD = -1  # the number of a run that comes before all that wait
_REMEMBERED = 100  # owners


def note(folder: str, owner: str) -> None:
    path = os.path.join(folder, f"{os.getuid()}.turns")
    others = [item for item in (files.read_json(path) or {}).items() if item[0] != owner][-_REMEMBERED:]
    with contextlib.suppress(OSError):  # a full disk is for the preflight to report
        files.write_json(path, {**dict(others), owner: time.time()}, 0o644)


def latest(folder: str) -> dict[str, float]:
    """Returns when each owner's latest turn began."""
    noted = [files.read_json(f"{folder}/{name}") or {} for name in files.names_in(folder) if name.endswith(".turns")]
    turns = [(began, owner) for each in noted for owner, began in each.items() if isinstance(began, float)]
    return {owner: began for began, owner in sorted(turns)}


def in_order(waiting: list[HeldClaim], began: dict[str, float]) -> list[HeldClaim]:
    """Returns the runs in the order in which they are to start, given when each owner's latest turn `began`.

    Owners go in the order in which they came to wait. One whose turn ends goes behind all who are waiting then.
    """
    owners: dict[tuple[int, str], tuple[float, int]] = {}  # for each priority: since when, and with which run
    counts: dict[tuple[int, str], int] = {}
    ranks = {}
    for run in sorted(waiting, key=lambda run: run["number"]):
        level = -1 if run["number"] == HEAD else PRIORITIES.index(run.get("priority", "normal"))
        if (key := (level, run["owner"])) not in owners:
            last = began.get(run["owner"])
            ended = min((other for other in began.values() if other > last), default=math.inf) if last else 0.0
            owners[key] = max(ended, run.get("since", 0.0)), run["number"]
        counts[key] = counts.get(key, 0) + 1
        ranks[id(run)] = level, counts[key], owners[key]
    return sorted(waiting, key=lambda run: ranks[id(run)])
