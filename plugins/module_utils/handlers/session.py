"""Relays between a controller and the tasks of an interactive session. job_hooks/_podplay_session.py is the other end."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from ..job_hooks._podplay_session import SOCKET
from ..protocol.states import LIVE_STATES
from ..supervisor import liveness
from ..system import claims
from ..system.files import WorkerError
from ..workspace import checkout
from ..workspace.attempts import Attempt
from . import task_sockets

if TYPE_CHECKING:
    from ..protocol import answers, session
    from .context import Context, Emit

_POLL = 0.2


def ask(context: Context, request: session.Ask, emit: Emit[session.Events]) -> str:
    """Passes on a cell's events. Returns "done", "running" if the controller has spoken, or "ended" if the session has."""
    attempt = Attempt(context.root, request["run"], request["attempt"])
    with contextlib.ExitStack() as stack:
        while True:  # it may be waiting in the queue, or starting
            record = liveness.current_record(attempt)
            if not record or record["stop"] or record["state"] not in LIVE_STATES:
                return "ended"
            paths = {task["task"]: attempt.path(SOCKET.format(task=task["task"])) for task in record["tasks"]}
            connections = task_sockets.connect_all(stack, paths) if all(map(os.path.exists, paths.values())) else {}
            if paths and len(connections) == len(paths):
                break
            stack.close()
            if context.interrupted(_POLL):
                return "running"
        tree = os.path.join(os.path.realpath(context.path("projects")), "")
        for task, connection in connections.items():
            connection.send({**request["cell"], "seen": request["seen"].get(str(task), 0), "tree": tree})
        running = set(connections)
        for task, message in task_sockets.messages(connections, context):
            events: session.Events = message
            emit({**events, "task": task}, b"")
            if events["state"] != "running":
                running.remove(task)
            if not running:
                return "done"
    return "running" if context.interrupted(0) else "ended"


def borrow_slot(context: Context, request: session.Borrow) -> answers.CheckoutState:
    """Lets this connection's next calls update the checkout of a live session, which has the claim on it."""
    held = [each for each in claims.live(context.claim_folder) if each["run"] == request["run"] and "slot" in each]
    if not held:
        raise WorkerError("The session has ended on this worker.")
    context.borrowed_slot = held[0]["slot"]
    return checkout.state(context.slot(request["code"]).checkout, request["code"])
