"""The first call of a launch, which claims the worker and reports what it has and lacks."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING, cast

from ..protocol.states import SUBMISSIONS
from ..supervisor import stopping
from ..system import claims, daemon_control, files, network, policy, turns
from ..system.files import WorkerError
from ..workspace import checkout, environment
from ..workspace.checkout import Slot
from .context import user

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .context import Context


def label(root: str, run: str, owner: str, chips: list[int] | None) -> answers.HeldClaim:
    return {"run": run, "owner": owner, "chips": chips, "user": user(), "root": root, "since": time.time()}


def _take(context: Context, claim: requests.Claim, timeout: float) -> list[answers.HeldClaim]:
    """Takes the claim, or returns the claims that are still in the way after `timeout`."""
    info = label(context.root, claim["run"], claim["owner"], claim["chips"])
    deadline = time.monotonic() + timeout
    while isinstance(outcome := claims.take(context.claim_folder, info), list):
        if time.monotonic() > deadline:
            return outcome
        time.sleep(0.05)
    context.claim = outcome
    if context.queue_entries:
        context.queue_entries.remove([claim["run"]])
    return []


def reserve(context: Context, request: requests.Reserve) -> list[answers.HeldClaim]:
    """Keeps runs off a worker that is about to be deleted. Returns those that are on it, or wait for it."""
    try:
        busy = not context.claim and _take(context, request["claim"], request["timeout"])
        return claims.live(context.claim_folder) if busy else []
    except OSError:  # a full disk must not keep a pod alive, and lets no run start either
        return claims.live(context.claim_folder)


def _take_behind_the_queue(context: Context, claim: requests.Claim, timeout: float) -> list[answers.HeldClaim]:
    """Takes the claim while a daemon is there. Without one, and until it has restored its queue, the chips only seem free."""
    while True:
        daemon_control.revive(context.root)
        with contextlib.closing(daemon_control.connect(context.root)) as link:
            busy = _take(context, claim, timeout)
            link.connection.setblocking(False)
            link.read()
            if busy or link.open:
                return busy
        context.let_go()


def _require_own_root(context: Context, launch: str, worker: int) -> None:
    """Refuses a podplay_root that another worker uses too. Each worker leaves a mark, which no other may find."""
    folder, other = context.path("launch"), str(worker)
    for name in set(files.names_in(folder)) - {launch}:
        files.remove(os.path.join(folder, name))
    with contextlib.suppress(OSError):  # a full disk is for the preflight to report
        os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.symlink(str(worker), os.path.join(folder, launch))
        other = os.readlink(os.path.join(folder, launch))
    if other != str(worker):
        raise WorkerError(
            f"Worker {other} has the same podplay_root, as on a shared home folder. Give each worker its own, "
            "such as /var/tmp/podplay or '~/.podplay/{{ inventory_hostname }}'."
        )


def _take_for_launch(context: Context, claim: requests.Claim, timeout: float, first: bool) -> list[answers.HeldClaim]:
    """Takes a launch's claim, and clears up after the owner's dead runs. The `first` worker has the queue."""
    has_queue = first and daemon_control.listed(context.root, SUBMISSIONS)
    if busy := (_take_behind_the_queue if has_queue else _take)(context, claim, timeout):
        return busy
    stopping.sweep(context.root, claim["owner"])
    return []


def _take_for_spare_slot(context: Context, claim: requests.Claim) -> None:
    """Claims a spare slot. That needs no chips, so launches at the same moment each get their own."""
    taken = claims.take(context.path("trials"), {"run": claim["run"], "owner": claim["owner"], "chips": []})
    context.spare = cast(claims.Claim, taken)  # a claim on no chips has no rival


def _go_ahead(context: Context, claim: requests.Claim) -> None:
    """Puts the run at the head of the queue, so that no queued run takes the place of the run that it replaces."""
    context.queue_entries = claims.QueueEntries(context.claim_folder)
    context.queue_entries.add([{"run": claim["run"], "owner": claim["owner"], "chips": claim["chips"]}], turns.HEAD)


def ask(context: Context, request: requests.ClaimAndInspect) -> answers.Inspected:
    claim, code, packages, system = request["claim"], request["code"], request["packages"], os.uname()
    if context.spare:
        os.close(context.spare.fd)
        context.spare = None
    busy = []
    if claim:
        claims.require_same_release(context.claim_folder)
    if claim and request["spare"]:
        if request.get("leaves_claim"):
            context.let_go()
        _take_for_spare_slot(context, claim)
    elif claim and not context.claim:
        if "mark" in request:
            _require_own_root(context, *request["mark"])
        busy = _take_for_launch(context, claim, request["timeout"], request["first"])
        if busy and request["first"] and request["replacing"] and "number" not in busy[0] and not context.queue_entries:
            _go_ahead(context, claim)
    answer: answers.Inspected = {
        "busy": busy,
        "root": context.root,
        "address": network.address(context.config["address"]),
        "system": f"{system.sysname}-{system.machine}",
        "uv": environment.has_uv(context.root, request["uv"]),
        "checkout": None,
        "environment": None,
        "rules": policy.rules(context.config),
    }
    if code and busy and packages:
        staying = [other for other in claims.live(context.claim_folder) if other not in busy]
        answer["environment"] = environment.state(Slot(context.root, code, claims.free_slot(staying)), packages)
    elif code and not busy:
        slot = context.slot(code) if claim else Slot(context.root, code, 0)
        answer["checkout"] = checkout.state(slot.checkout, code)
        answer["environment"] = environment.state(slot, packages) if packages else None
        if claim:  # `prune` and `doctor` go by these times
            for path in filter(os.path.isdir, (slot.folder, slot.environment(packages) if packages else "")):
                os.utime(path)
    return answer


def let_go(context: Context, request: requests.Nothing) -> None:
    context.let_go()


def list_claims(context: Context, request: requests.Nothing) -> answers.Claims:
    return {"root": context.root, "claims": claims.live(context.claim_folder)}
