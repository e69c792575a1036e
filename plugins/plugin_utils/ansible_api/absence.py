"""Why a cloud inventory lacks the pod that was asked for."""

from __future__ import annotations

from ..model.cloud import DEAD, CloudFacts
from ..model.errors import Exit, suggestion


def absence(facts: CloudFacts, wanted: str | None) -> tuple[str, Exit]:
    named = [wanted] if wanted else facts["options"]["pods"] or []
    seen = facts["pods"]
    unready = [
        pod for pod in seen if pod["state"] != "READY" and (pod["name"] in named or (not named and len(seen) == 1))
    ]
    if unready:
        name, state = unready[0]["name"], unready[0]["state"]
        does = "replaces it" if state in DEAD else "starts it" if state == "STOPPED" else "waits for it"
        return f"The pod {name} is {state}, not READY. `podplay up` {does}.", Exit.NOT_STARTED
    if facts["silent"]:
        return f"No answer came from {', '.join(facts['silent'])}, where the pod may be. Try again.", Exit.UNREACHABLE
    zones = facts["options"]["zones"] or ["all"]
    where = "any zone" if "all" in zones else ", ".join(zones)
    if any(pod["name"] in named for pod in seen):
        return f"The inventory's labels or states leave out the pod {named[0]}. Change them.", Exit.USAGE
    there = ", ".join(f"{pod['name']} ({pod['zone']}, {pod['state']})" for pod in seen)
    hint = suggestion(named[0], [pod["name"] for pod in seen]) if named else ""
    which = f"no pod {', '.join(named)}" if named else "no pod that the inventory takes"
    rest = f"There are: {there}.{hint}" if there else "`podplay ls` looks in every zone, and `podplay up` creates one."
    if not (named or seen) and facts["options"]["api"] == "tpu":
        rest += " For Compute Engine's pods too, set `api: both` in the inventory."
    return f"There is {which} in {where}. {rest}", Exit.USAGE
