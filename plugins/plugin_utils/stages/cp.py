"""Copies files to and from workers."""

from __future__ import annotations

import os
import tarfile
import tempfile
from pathlib import Path
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ...module_utils.system import sending
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..output import report
from ..transport.receiver import Receiver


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
        replies = context.fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.DOWNLOAD),
            {"paths": paths},
            workers,
            stage="cp",
            on_part=receiver.on_part,
        )
        replies.refusing(receiver.failures).all(Exit.FAILED)
        report.say(f"Copied {text.size(receiver.bytes)} from {where} into {destination}, a folder for each.")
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
            for source in dict.fromkeys(sources):
                archive.add(source.resolve(), source.name)
            if clash := sending.clash((member.name, member.isdir()) for member in archive.getmembers()):
                raise PodplayError(clash)
        args = {"destination": destination, "names": [source.name for source in sources]}
        context.fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.UPLOAD), args, workers, stage="cp", upload=lambda _: path
        ).all(Exit.FAILED)
