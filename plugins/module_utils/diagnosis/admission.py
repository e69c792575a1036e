"""Says whether a pod's policy and its drain let a run in, and why a queued run waits. Pure."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import text

if TYPE_CHECKING:
    from ..protocol.answers import HeldClaim
    from ..protocol.job import Job
    from ..protocol.policy import Drain, Rules


def drained(drain: Drain) -> str:
    """Returns the end of a sentence about a drained pod."""
    when = text.age(time.time() - drain["since"])
    return text.harmless(f"drained by {drain['by']} {when} ago: {drain['reason'].rstrip('.')}")


def refusal(job: Job, rules: Rules, starts_now: bool) -> str | None:
    """Returns why a run may not be launched, if it may not."""
    pod, policy, timeout = job["pod"], rules["policy"], job["limits"]["timeout"]
    if starts_now and (drain := rules["drain"]):
        return f"The pod {pod} was {drained(drain)}.\nLaunch with --queue to start after `podplay undrain`."
    if job["attempt"] > 1:  # it has been let in before
        return None
    if timeout and (most := policy.get("max_run_time")) and timeout > most:
        return f"The policy of {pod} lets a run last {text.age(most)}. Lower --timeout, or leave it out."
    allowed = policy.get("high_priority")
    if job["priority"] == "high" and allowed is not None and not {job["owner"], rules["user"]} & set(allowed):
        who = f"only {', '.join(allowed)}" if allowed else "nobody"
        return f"The policy of {pod} lets {who} use --priority high. Leave it out, or ask the pod's operator."
    return None


def _runs(count: int, noun: str) -> str:
    return f"{count:,} {noun.format('' if count == 1 else 's')}" if count else ""


def reasons_to_wait(held: Sequence[HeldClaim], waiting: Sequence[HeldClaim], drain: Drain | None) -> dict[str, str]:
    """Returns a sentence for each waiting run that has something before it. `waiting` is in the order of the queue."""
    first = [f"{each['run']} of {each['owner']} to end" for each in held]
    if drain:  # with no age, so that a follower is not told of it again and again
        first.insert(0, f"the end of the drain by {drain['by']} ({drain['reason']})")
    ahead: Counter[object] = Counter()
    reasons = {}
    for place, run in enumerate(waiting):
        priority, owner = run.get("priority"), run["owner"]
        parts = [
            *first,
            _runs(place - ahead[priority], "run{} of higher priority"),
            _runs(ahead[priority] - ahead[priority, owner], "turn{} of other owners"),
            _runs(ahead[priority, owner], "earlier run{} of its owner"),
        ]
        if any(parts):
            reasons[run["run"]] = text.harmless(f"It waits for {', and for '.join(filter(None, parts))}.")
        ahead.update([priority, (priority, owner)])
    return reasons
