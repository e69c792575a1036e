"""exec, ssh, cp and prune."""

from __future__ import annotations

import os
import shlex
import tarfile
import tempfile
from pathlib import Path

from ...module_utils.wire import Json
from .. import home, report, text
from ..context import Context
from ..errors import Exit, PodplayError
from ..fleet import Replies
from ..lines import Screen
from ..pod import Worker
from ..receiver import Receiver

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

    def tick(replies: Replies) -> bool:
        screen.tick()
        return False

    def args(worker: Worker) -> Json:
        return {
            "argv": argv,
            "env": {"PODPLAY_WORKER": str(worker.number), "PODPLAY_WORKER_COUNT": str(context.pod.size)},
        }

    # Connected first, so that all start together and their equal lines arrive together.
    context.fleet.call("survey.hello", {}, workers)
    replies = context.fleet.call("chores.execute", args, workers, on_part=on_part, until=tick)
    screen.close()
    results: list[Json] = [{"worker": number, "exit_code": replies.values.get(number)} for number in kept]
    if settings.json:
        report.result([{**each, "output": kept[each["worker"]].decode(errors="replace")} for each in results])
    failed = {number: f"exit code {code}" for number, code in replies.values.items() if code}
    replies._replace(refusals={**replies.refusals, **failed}).all(Exit.FAILED)
    return {"workers": results}


def connection(context: Context) -> Json:
    """Tells the launcher how to log in to one worker."""
    settings = context.settings
    chosen = context.pod.select(settings.worker)
    if len(chosen) > 1 and settings.worker != "all":
        raise PodplayError("`ssh` goes to one worker. For several, use `podplay exec`.")
    context.fleet.call("survey.hello", {}, chosen[:1]).all()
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


def copy(context: Context) -> Json:
    *sources, destination = context.settings.paths or [""]
    remote = [source.startswith(":") for source in sources]
    if not sources or any(each == destination.startswith(":") for each in remote):
        raise PodplayError(
            "Mark the workers' side with a colon: `podplay cp data :data`, or `podplay cp :results here`."
        )
    workers = context.pod.select(context.settings.worker)
    where = text.workers(worker.number for worker in workers)
    context.changed = True
    if context.pretend:
        report.say(f"Would copy {', '.join(sources)} to {destination}, for {where}.")
    elif all(remote):
        receiver = Receiver(lambda worker: Path(destination).expanduser() / f"worker-{worker.number}")
        paths = [source[1:] for source in sources]
        context.fleet.call("transfer.send", {"paths": paths}, workers, stage="cp", on_part=receiver.on_part).all(
            Exit.FAILED
        )
        report.say(f"Copied {text.size(receiver.bytes)} from {where} into {os.path.join(destination, 'worker-N')}.")
    else:
        _upload(
            context, [Path(os.path.abspath(os.path.expanduser(source))) for source in sources], destination[1:], workers
        )
        report.say(f"Copied to {where}.")
    return {}


def _upload(context: Context, sources: list[Path], destination: str, workers: list[Worker]) -> None:
    if missing := [source for source in sources if not source.exists()]:
        raise PodplayError(f"There is no {missing[0]} on this machine.")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "upload.tar")
        with tarfile.open(path, "w") as archive:
            for source in sources:
                archive.add(source.resolve(), source.name)
        args = {"destination": destination, "names": [source.name for source in sources]}
        context.fleet.call("chores.receive", args, workers, stage="cp", upload=lambda _: path).all(Exit.FAILED)


def prune(context: Context) -> Json:
    settings = context.settings
    workers = context.pod.select(settings.worker)
    found = context.fleet.call("chores.old", {"age": settings.older_than}, workers).all(Exit.FAILED)
    merged: dict[str, Json] = {}
    for number, items in sorted(found.items()):
        for item in items:
            entry = merged.setdefault(item["path"], {**item, "bytes": 0, "workers": []})
            entry.update(bytes=entry["bytes"] + item["bytes"], workers=[*entry["workers"], number])
    old = sorted(merged.values(), key=lambda entry: -entry["bytes"])
    if settings.json:
        report.result(old)
    elif old:
        rows = [
            (entry["kind"], entry["path"], text.size(entry["bytes"]), text.ranges(entry["workers"])) for entry in old
        ]
        report.output(text.table(("KIND", "PATH", "SIZE", "WORKERS"), rows))
    total = text.size(sum(entry["bytes"] for entry in old))
    context.changed = bool(old)
    if not old:
        report.say(f"Nothing is older than {text.age(settings.older_than)}. --older-than sets the age.")
    elif not context.pretend:
        if not settings.yes:
            report.confirm(
                f"Delete these {total}, with the runs' logs and output?", "add --yes, or -e podplay_yes=true"
            )
        args = {"age": settings.older_than, "owner": home.owner()}
        replies = context.fleet.call(
            "chores.prune", lambda w: {**args, "paths": [each["path"] for each in found[w.number]]}, workers
        )
        replies.all(Exit.FAILED)
        report.say(f"Deleted {total}. uv's cache may still hold the packages: `uv cache clean` empties it.")
    return {"old": old}
