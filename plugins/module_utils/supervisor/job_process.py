"""One process of a job, with its log."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..protocol import wire
from ..system import files, procs
from ..workspace.attempts import Attempt
from ..workspace.masking import Masker
from ..workspace.reports import Reports

if TYPE_CHECKING:
    from ..job_hooks._podplay_shell import Line
    from ..protocol.messages import Report
    from ..protocol.record import TaskRecord
    from .supervisor_config import Invocation


_MOST_PAUSES = 50


class JobProcess:
    def __init__(self, invocation: Invocation, entry: TaskRecord, attempt: Attempt, secrets: list[bytes]) -> None:
        self._invocation = invocation
        self.entry = entry  # this task's part of the record
        self.pipe: int | None = None
        self._reports = Reports(entry, secrets, invocation["line"])
        self._line: Line | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._masker = Masker(secrets)
        self._log = os.open(attempt.path(entry["log"]), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = 0
        self.on_output: Callable[[bytes], None] = lambda masked: None
        self.printed = 0  # the bytes that have come through its pipe
        self.stopping = False  # it has been told to stop, or is about to be
        self._signals: set[int] = set()
        self._earlier_oom_kills = _oom_kills()
        self._questions = _open_fifo(f"{attempt.control}-deaf-{entry['task']}")

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def interpreters(self) -> list[int]:
        """The pids of the Pythons that the task has started, as they see them."""
        return self._reports.interpreters

    @property
    def running(self) -> bool:
        if self._process is None:
            return False
        # TERM ends a line's shell at once, while its Python is still saving.
        return self._process.returncode is None or bool(self._line and self._line.winding_down())

    def start(self) -> None:
        self.pipe, writer = os.pipe()
        os.set_blocking(self.pipe, False)
        try:
            self._process = subprocess.Popen(
                self._invocation["argv"],
                cwd=self._invocation["cwd"],
                env=self._invocation["env"],
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                start_new_session=True,
                preexec_fn=_tie_to_supervisor,
            )
            self.entry["pid"] = self._process.pid
            if self._invocation["line"] and not self._invocation["container"]:
                from ..job_hooks._podplay_shell import Line

                self._line = Line(self._process.pid)
        except OSError as error:
            self._write(f"Cannot start {self._invocation['argv'][0]}: {error.strerror}\n".encode())
            self.entry["exit_code"] = 127
            self.fail("exit")
        finally:
            os.close(writer)

    def pump(self) -> bool:
        """Moves what is waiting in the pipe to the log. Returns False once the pipe has closed."""
        for _ in range(16):  # bounded, so that a flood cannot keep the supervisor from its other duties
            try:
                data = os.read(self.pipe, wire.CHUNK) if self.pipe is not None else b""
            except BlockingIOError:
                return True
            self.printed += len(data)
            if masked := self._masker.feed(data) if data else self._masker.flush():
                self._write(masked)
                self.on_output(masked)
            if not data:
                return False
        return True

    def _write(self, data: bytes) -> None:
        try:
            while data:
                written = os.write(self._log, data)
                self._size += written
                data = data[written:]
        except OSError:  # the job goes on, and the record says how much is missing
            self.entry["log_bytes_lost"] = self.entry.get("log_bytes_lost", 0) + len(data)

    def hear(self, message: Report) -> None:
        """Takes in what the bootstrap reports from inside one of the task's interpreters."""
        if how := self._reports.hear(message, stopping=self.stopping):
            self.fail(how)
        if "paused" in message and self.running and not self.stopping:
            self.pause(message["paused"])

    def pause(self, where: str | None) -> None:
        entry, now = self.entry, time.time()
        if where:
            entry["paused"] = where
            entry.setdefault("paused_at", now)
        elif entry.pop("paused", None):
            pauses = entry.setdefault("pauses", [])
            pauses.append((entry.pop("paused_at"), now))
            if len(pauses) > _MOST_PAUSES:  # the latest two become one, as long as both
                (began, ended), (again, _) = pauses[-2:]
                pauses[-2:] = [(again - (ended - began), now)]

    def fail(self, how: str) -> None:
        """Notes this task's first sign of failure, and how far its log had come."""
        if "failure" not in self.entry:
            self.pump()
            self.entry.update({"failure": how, "failed_at": time.time(), "after_stop": self.stopping})
            if not self._invocation["container"]:  # whose engine may not have passed its last words on yet
                self.entry["failed_offset"] = self._size

    def exited(self, status: int) -> None:
        assert self._process
        code = self._process.returncode = self.entry["exit_code"] = os.waitstatus_to_exitcode(status)
        if code and not {-code, code - 128} & self._signals:
            self.fail(self._reports.ended(code))
        if code == -signal.SIGKILL and signal.SIGKILL not in self._signals:
            self.entry["out_of_memory"] = _killed_for_memory(self._process.pid, self._earlier_oom_kills)

    def send(self, number: int) -> None:
        if self.running and self.pid:
            self.stopping = True
            first, self._signals = number not in self._signals, {*self._signals, number}
            if first and number == signal.SIGTERM:
                self._ask(b"?")
            # The container gets a signal first. The engine's client gets it at the next call, if it is still there.
            if first and self._invocation["container"]:
                from ..system import containers

                return containers.send(self._invocation["container"], number)
            if self._line:
                return self._line.kill() if number == signal.SIGKILL else self._line.terminate()
            procs.send([self.pid], number)  # to the script alone, as its data loaders must outlive its checkpoint

    def dismiss(self) -> None:
        """Makes a task in which nothing listens for TERM end itself, as TERM would have."""
        self._ask(b"!")

    def _ask(self, word: bytes) -> None:
        if self._questions is not None:
            os.write(self._questions, word)

    def dump_stacks(self) -> None:
        self.pump()
        self.entry["stack_offset"] = self._size
        if self._invocation["container"]:
            from ..system import containers

            containers.send(self._invocation["container"], self._invocation["stack_signal"])
        else:
            # The signal would kill a process that has lost its handler, as by an exec in native code.
            number, pids = self._invocation["stack_signal"], set(self.interpreters) & set(procs.descendants())
            procs.send([pid for pid in pids if procs.catches(pid, number) is not False], number)


def _open_fifo(path: str) -> int | None:
    """Creates and opens a FIFO, for reading too, so that what we write waits for an interpreter that has yet to start."""
    with contextlib.suppress(OSError):
        os.mkfifo(path, 0o600)
    try:
        return os.open(path, os.O_RDWR)
    except OSError:  # a full disk
        return None


def _tie_to_supervisor() -> None:
    procs.prctl(procs.PR_SET_PDEATHSIG, int(signal.SIGKILL))
    # If we could not leave the login, a shutdown sends SIGHUP right after SIGTERM, which would cut a checkpoint short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _oom_kills() -> int:
    """Returns how many processes the kernel has killed for memory since the boot."""
    return int([*files.read_text("/proc/vmstat").partition("oom_kill ")[2].split(), "0"][0])


def _killed_for_memory(pid: int, earlier_kills: int) -> bool:
    """Returns whether the kernel's log says that the process was killed for memory.

    If the log cannot be read in time, any kill for memory during the task counts.
    """
    for argv in (["dmesg"], ["sudo", "-n", "dmesg"]):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            return f"Killed process {pid} ".encode() in subprocess.check_output(
                argv, stderr=subprocess.DEVNULL, timeout=1
            )
    return _oom_kills() > earlier_kills
