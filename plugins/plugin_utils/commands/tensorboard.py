"""Opens TensorBoard on loopback, on a folder that has a subfolder for each run, and keeps that up to date."""

from __future__ import annotations

import contextlib
import importlib.util
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ...module_utils.protocol.metrics import EVENT_FILE
from ...module_utils.system import procs
from ..backends.factory import Attached
from ..launch import curves
from ..model.errors import Exit, PodplayError
from ..model.target import Result, Target
from ..output import report
from ..store.repository import RunRepository

_EVERY = 5.0
_START_TIMEOUT = 120.0


class _Logdir:
    """The folder that TensorBoard reads. Its files only ever grow, as TensorBoard does not notice one that is replaced."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._steps: dict[tuple[str, str], int] = {}  # the last that was written, by run and metric
        self._complete: set[str] = set()

    def update(self, attached: Attached, label: str) -> None:
        status, folder = attached.run.status(), self.top / label.replace("/", "|").lstrip(".")
        if status["state"] == "queued" or attached.run.id in self._complete:
            return
        self._copy_event_files(attached, [each["worker"] for each in status["workers"]], folder)
        printed = [name for name, each in status.get("metrics", {}).items() if each["file"].endswith("-log")]
        for name, values in curves.followed(attached, printed).items() if printed else ():
            self._write_scalars(folder, name, values, attached.run.is_live())
        self._complete.update([] if attached.run.is_live() else [attached.run.id])

    def _copy_event_files(self, attached: Attached, workers: list[int], folder: Path) -> None:
        found = []
        for attempt in range(1, attached.run.job["attempt"] + 1):
            curves.fetch(attached, attempt, workers, curves.EVENT_FILES)
            for worker in workers:
                top = curves.folder_of(attached, attempt) / f"worker-{worker}"
                found += [(worker, path, path.relative_to(top).parts[1:]) for path in top.rglob(f"*{EVENT_FILE}*")]
        first = min((worker for worker, _, _ in found), default=0)
        for worker, path, names in found:
            if path.is_file() and not path.is_symlink():
                copy = folder.joinpath("" if worker == first else f"worker-{worker}", *names)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with path.open("rb") as source, copy.open("ab") as growing:
                    source.seek(growing.tell())
                    shutil.copyfileobj(source, growing)

    def _write_scalars(self, folder: Path, name: str, values: curves.Values, is_live: bool) -> None:
        """Adds what a metric that comes from the log has gained. Of a long run, TensorBoard would only keep a sample."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder.mkdir(exist_ok=True)
        key = f"{folder.name} {values.metric['attempt']}", name  # after a restart, steps may have new values
        with (folder / f"events.out.{EVENT_FILE}.9999999999.podplay").open("ab") as file:
            for step, value in list(values.outline())[: -1 if is_live else None]:  # a progress bar redraws the last
                if key not in self._steps or step > self._steps[key]:
                    event = Event(
                        wall_time=time.time(), step=step, summary={"value": [{"tag": name, "simple_value": value}]}
                    )
                    RecordWriter(file).write(event.SerializeToString())
                    self._steps[key] = step


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise PodplayError(f"TensorBoard cannot listen on port {wanted}: {error}. Give another with --port.") from None


def _start(logdir: Path, port: int, stack: contextlib.ExitStack) -> subprocess.Popen[bytes]:
    options = [
        "--load_fast=false",
        "--reload_multifile=true",
        "--reload_multifile_inactive_secs=-1",
        "--reload_interval=2",
    ]
    log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    server = subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "tensorboard.main",
            f"--logdir={logdir}",
            "--host=127.0.0.1",
            f"--port={port}",
            *options,
        ],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        preexec_fn=lambda: procs.prctl(procs.PR_SET_PDEATHSIG, int(signal.SIGKILL)),
    )
    stack.callback(server.wait)
    stack.callback(server.kill)
    deadline = time.monotonic() + _START_TIMEOUT
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return server
        time.sleep(0.2)
    log.seek(0)
    raise PodplayError(f"TensorBoard did not start.\n{log.read().decode(errors='replace')[-2000:]}", Exit.FAILED)


def tensorboard(target: Target, store: RunRepository) -> Result:
    if not importlib.util.find_spec("tensorboard"):
        raise PodplayError(
            "This needs TensorBoard. Install podplay with its extra: `uv tool install '.[tensorboard]'` in its clone."
        )
    port = _free_port(target.settings.tensorboard_port)
    with contextlib.ExitStack() as stack:
        chosen = curves.Chosen(target, store, stack)
        if target.check_mode:
            report.say(f"TensorBoard would show {', '.join(chosen.labels())}.")
            return {"changed": False}
        logdir, server = _Logdir(report.scratch_folder(stack)), None
        while not report.launcher_is_gone() and (not server or server.poll() is None):
            began = time.monotonic()
            for each, label in zip(chosen.runs, chosen.labels(), strict=True):
                logdir.update(each, label)
            if not server:
                server = _start(logdir.top, port, stack)
                report.output(f"http://127.0.0.1:{port}/")
                report.say("TensorBoard is running at that address. Ctrl-C closes it.")
            time.sleep(max(_EVERY, 3 * (time.monotonic() - began)))
            if chosen.is_live():
                chosen.look_again()
    raise PodplayError("TensorBoard has ended.", Exit.FAILED)
