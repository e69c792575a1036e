"""exec and ssh: the user's own commands on workers."""

from __future__ import annotations

import os
import shlex
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..output import report
from ..output.lines import Screen
from ..transport.fleet import Replies

_KEPT = 1_000_000  # of each worker's output, for --json


def execute(context: Context) -> Json:
    settings = context.settings
    if not settings.argv:
        raise PodplayError("There is no command. Give it after --, as in `podplay exec -- uptime`.")
    workers = context.pod.select(settings.worker)
    argv = ["bash", "-c", settings.argv[0]] if len(settings.argv) == 1 else settings.argv
    context.changed = True
    if context.pretend:
        report.say(f"Would run {shlex.join(argv)} on {text.workers(worker.number for worker in workers)}.")
        return {}
    screen = Screen(report.output, live=True)
    kept = {worker.number: b"" for worker in workers}

    def on_part(worker: Worker, part: Json, data: bytes) -> None:
        if settings.json:
            kept[worker.number] = (kept[worker.number] + data)[-_KEPT:]
        else:
            screen.feed(f"worker-{worker.number}.log", data)

    def tick(replies: Replies[Any]) -> bool:
        screen.tick()
        return False

    def args(worker: Worker) -> Json:
        return {
            "argv": argv,
            "env": {"PODPLAY_WORKER": str(worker.number), "PODPLAY_WORKER_COUNT": str(context.pod.size)},
        }

    # Connected first, so that all start together and their equal lines arrive together.
    context.fleet.call(calls.HELLO, {}, workers)
    replies = context.fleet.call(
        cast("calls.Call[Any, Any, Any]", calls.EXECUTE), args, workers, on_part=on_part, until=tick
    )
    screen.close()
    results: list[Json] = [{"worker": number, "exit_code": replies.values.get(number)} for number in kept]
    if settings.json:
        report.result([{**each, "output": kept[each["worker"]].decode(errors="replace")} for each in results])
    failed = {number: f"exit code {code}" for number, code in replies.values.items() if code}
    replies.refusing(failed).all(Exit.FAILED)
    return {"workers": results}


def connection(context: Context) -> Json:
    """Tells the launcher how to log in to one worker."""
    settings = context.settings
    chosen = context.pod.select(settings.worker)
    if len(chosen) > 1 and settings.worker != "all":
        raise PodplayError("`ssh` goes to one worker. For several, use `podplay exec`.")
    context.fleet.call(calls.HELLO, {}, chosen[:1]).all()
    worker = next(each for each in context.fleet.workers if each.number == chosen[0].number)
    line = settings.argv[0] if len(settings.argv) == 1 else shlex.join(settings.argv)
    if worker.ssh:
        ports = [f"-L{port}:localhost:{port}" if port.isdigit() else f"-L{port}" for port in settings.forward]
        # On a shared connection a forwarded port would outlive this login.
        own = ["-o", "ControlPath=none", "-o", "ExitOnForwardFailure=yes", *ports] if ports else []
        program: Json = {"argv": [worker.ssh[0], *own, *worker.ssh[1:], *filter(None, [line])]}
    else:
        shell = [os.environ.get("SHELL", "sh"), *(["-c", line] if line else [])]
        program = {"argv": shell, "cwd": os.path.expanduser(worker.config["home"])}
    if not report.send(handover=program):
        report.output(shlex.join(program["argv"]))
    return program
