"""The first question of a launch: claim the worker, and say what it has and lacks."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ..supervisor import stopping
from ..system import claims, files, network
from ..system.files import Refusal
from ..workspace import checkout, environment, uv_binary
from ..workspace.slots import Slot
from .hello import user

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Visit


def _take(visit: Visit, claim: requests.Claim, patience: float) -> list[answers.HeldClaim]:
    """Returns the claims in the way, if any."""
    info: answers.HeldClaim = {
        "run": claim["run"],
        "owner": claim["owner"],
        "chips": claim["chips"],
        "user": user(),
        "root": visit.root,
        "since": time.time(),
    }
    deadline = time.monotonic() + patience
    while isinstance(outcome := claims.take(visit.claim_folder, info), list):
        if time.monotonic() > deadline:
            return outcome
        time.sleep(0.05)
    visit.claim = outcome
    return []


def reserve(visit: Visit, request: requests.Reserve) -> list[answers.HeldClaim]:
    """Keeps runs off a worker that is about to be deleted. Returns those that are on it."""
    try:
        return [] if visit.claim else _take(visit, request["claim"], request["patience"])
    except OSError:  # a full disk must not keep a pod alive, and lets no run start either
        return claims.live(visit.claim_folder)


def _take_for_launch(visit: Visit, claim: requests.Claim, patience: float, first: bool) -> list[answers.HeldClaim]:
    """The `first` worker is asked before the others, and leaves a mark that they must not see."""
    mark = visit.path("launch.json")
    if not first and files.read_json(mark) == claim:
        raise Refusal(
            "Its podplay_root is the first worker's too, as on a shared home folder. Give each worker its own, "
            "such as /var/tmp/podplay or '~/.podplay/{{ inventory_hostname }}'."
        )
    if busy := _take(visit, claim, patience):
        return busy
    if first:
        files.write_json(mark, claim)
    stopping.sweep(visit.root, claim["owner"])
    return []


def _take_for_trial(visit: Visit, claim: requests.Claim) -> None:
    taken = claims.take(visit.path("trials"), {"run": claim["run"], "owner": claim["owner"], "chips": claim["chips"]})
    if isinstance(taken, list):
        raise Refusal(f"The run {taken[0]['run']} of {taken[0]['owner']} is being prepared to replace it too.")
    visit.trial = taken


def ask(visit: Visit, request: requests.Survey) -> answers.Surveyed:
    claim, code, packages, system = request["claim"], request["code"], request["packages"], os.uname()
    if visit.trial:
        os.close(visit.trial.fd)
        visit.trial = None
    busy = []
    if claim and request["trial"]:
        _take_for_trial(visit, claim)
    elif claim and not visit.claim:
        busy = _take_for_launch(visit, claim, request["patience"], request["first"])
    answer: answers.Surveyed = {
        "busy": busy,
        "root": visit.root,
        "address": network.address(visit.config["address"]),
        "system": f"{system.sysname}-{system.machine}",
        "uv": uv_binary.present(visit.root, request["uv"]),
        "checkout": None,
        "environment": None,
    }
    if code and busy and packages:
        staying = [held for held in claims.live(visit.claim_folder) if held not in busy]
        answer["environment"] = environment.state(Slot(visit.root, code, claims.free_slot(staying)), packages)
    elif code and not busy:
        slot = visit.slot(code) if claim else Slot(visit.root, code, 0)
        answer["checkout"] = checkout.state(slot.checkout, code)
        answer["environment"] = environment.state(slot, packages) if packages else None
        if claim:  # `prune` and `doctor` go by these times
            for path in filter(os.path.isdir, (slot.folder, slot.environment(packages) if packages else "")):
                os.utime(path)
    return answer
