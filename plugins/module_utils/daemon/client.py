"""The agent's client for its worker's daemon. A launch opens every daemon, submits its runs to all, and confirms."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..system import daemon_control, network
from ..system.files import WorkerError

if TYPE_CHECKING:
    from ..handlers.context import Context
    from ..protocol import submit as types
    from ..protocol.record import Stop


def _ask(context: Context, call: str, args: object, fd: int | None = None) -> Any:
    if context.daemon is None:
        raise WorkerError("The connection dropped during the start. Run again.")
    context.daemon.send({"call": call, "args": args}, fd)
    answer = context.daemon.receive(3 * daemon_control.ANSWER_TIMEOUT) or {"error": daemon_control.SILENT}
    if "done" not in answer:
        raise WorkerError(answer["error"])
    return answer["done"]


def receive_pack(context: Context, request: types.ReceivePack) -> types.Endpoint:
    """Keeps a pack for the next checkout, and has the daemon give it to other workers while this connection lasts."""
    from . import packs

    context.pack = packs.received(context, request)
    endpoint = open_daemon(context, {"port": request["port"], "preflight": None})["endpoint"]
    _ask(context, "offer", request["sha256"], context.pack.fileno())
    return endpoint


def open_daemon(context: Context, request: types.OpenDaemon) -> types.Opened:
    from ..handlers import preflight

    checked = preflight.check(context, request["preflight"]) if request["preflight"] else None
    link = daemon_control.connect(context.root)
    if context.daemon:
        context.daemon.close()
    context.daemon = link
    opened: types.Opened = _ask(context, "open", [network.address(context.config["address"]), request["port"]])
    return {**opened, "preflight": checked}


def submit(context: Context, request: types.Submit) -> bool:
    """Gives the daemon the runs and the claim. It drops them unless `confirm` comes before this connection ends."""
    claim = context.held_claim() if request["request"]["claimed"] else None
    login = {"config": context.config, "environ": dict(os.environ), "slot": claim and claim.slot}
    try:
        return bool(_ask(context, "submit", {**request, **login}, claim.fd if claim else None))
    finally:
        context.let_go()


def confirm(context: Context, request: types.Confirm) -> None:
    _ask(context, "confirm", request)


def withdraw(context: Context, stop: Stop) -> None:
    """Undoes the launch, and returns once its processes are gone."""
    _ask(context, "withdraw", stop)
