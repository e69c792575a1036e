"""Holds a process at a breakpoint, and is pdb's terminal. handlers/inspection.py is the other end.

The two send JSON lines over a Unix socket, beside the run's control FIFO.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import queue
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

ATTENDED = "-attended"  # a FIFO, which has a reader while somebody debugs any task of the run
PAUSED = ".paused"  # ends the socket's name while its process waits
_LONGEST_ADDRESS = 100
_TICK = 0.5
_STOP_DELAY = 1.0  # for TERM to come first, so that only a script that outlives it goes past its breakpoint
_MOST_UNHEARD = 65536
_INTERRUPT = signal.SIGWINCH  # means nothing else without a terminal, and by default does nothing
_WOULD_WAIT = (
    "This needs every process of the pod, and would wait for the others for ever. "
    "Once all tasks are paused, `all EXPRESSION` runs it on them together."
)

_consoles: dict[int, _Console] = {}  # by pid: a forked child needs its own


class Refused(BaseException):
    """Not an Exception, to which JAX would add a note that pdb then shows in place of the message."""


@contextlib.contextmanager
def address(path: str) -> Iterator[str]:
    """Yields an alias of the path that is short enough for a socket."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
    elif os.path.isdir("/proc/self/fd"):
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
        finally:
            os.close(folder)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as near:
            os.symlink(os.path.dirname(path), f"{near}/run")
            yield f"{near}/run/{os.path.basename(path)}"


def listen(boot: Any, path: str, serve: Callable[[socket.socket], None]) -> socket.socket:
    """Returns a socket for the run's user, each of whose clients is served in a thread."""

    def attend(work: Callable[[socket.socket], None], sock: socket.socket) -> None:
        sock.settimeout(None)
        boot.load("threads").start(work, sock, stop=lambda: sock.shutdown(socket.SHUT_RDWR))

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                attend(serve, listener.accept()[0])

    listener = socket.socket(socket.AF_UNIX)
    with address(path) as short:
        listener.bind(short)
    os.chmod(path, 0o600)
    boot.hand_to_owner(path)
    listener.listen()
    attend(accept, listener)
    return listener


def adopt(boot: Any, debugger: Any) -> None:
    def pause(debugger: Any, frame: Any, talk: Callable[[], Any]) -> Any:
        return connect().pause(debugger, frame, talk)

    def connect() -> _Console:
        if os.getpid() not in _consoles:
            for inherited in _consoles.values():
                inherited.disown()
            _consoles[os.getpid()] = _Console(boot)
        debugger.stdin = debugger.stdout = _consoles[os.getpid()]
        return _consoles[os.getpid()]

    connect()
    debugger.use_rawinput, debugger.nosigint, debugger._podplay = False, True, pause


class _Diverted:
    """A standard stream that is the console for the paused thread, and stays as it was for the others."""

    def __init__(self, real: Any, console: _Console) -> None:
        self._real, self._console = real, console

    def __getattr__(self, name: str) -> Any:
        if self._console.thread == threading.get_ident():
            if name in ("write", "flush"):
                return getattr(self._console, name)
            if name == "readline":
                return lambda *_: self._console.readline(may_end=True)
        return getattr(self._real, name)


class _Console:
    def __init__(self, boot: Any) -> None:
        self._boot, self._control = boot, boot.config["control"]
        self._path = f"{self._control}-debug-{boot.config['task']}-{os.getpid()}"
        self.thread: int | None = None  # the one that is paused
        self._turn = threading.RLock()
        self._events: queue.SimpleQueue[tuple[socket.socket, dict[str, Any]]] = queue.SimpleQueue()
        self._client: socket.socket | None = None
        self._greeted: socket.socket | None = None
        self._debugger: Any = None
        self._unsent = self._place = ""
        self._since = 0.0
        self._stopping: float | None = None
        self._reading = self._interrupted = self._gave_up = self._in_main = self._is_together = False
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)
        self._listener = listen(boot, self._path, self._hear)

    def disown(self) -> None:
        self._listener.close()

    def _hear(self, client: socket.socket) -> None:
        """Serves a client. The last to attach wins, as a dropped connection can look alive for minutes."""
        with contextlib.suppress(OSError, ValueError), client.makefile("rb") as lines:
            for message in map(json.loads, lines):
                if self._client and (message.get("polite") or "release" in message):
                    _send(client, over="taken")
                elif "attach" in message:
                    if not self._reading and self._greeted:
                        _send(client, text="An earlier command may still be running. Ctrl-C interrupts it.\n")
                    before, self._client = self._client, client
                    if before:
                        _send(before, socket.MSG_DONTWAIT, over="taken")
                        with contextlib.suppress(OSError):
                            before.shutdown(socket.SHUT_RDWR)
                    self._events.put((client, message))
                elif "interrupt" in message:
                    self._interrupt(client)
                else:
                    self._events.put((client, message))
        if self._client is client:
            self._client = None

    def _interrupt(self, client: socket.socket) -> None:
        if self._in_main:
            self._interrupted = True
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)
        else:
            _send(client, text="Only the main thread can be interrupted.\n")

    def _on_interrupt(self, number: int, frame: Any) -> None:
        wanted, self._interrupted = self._interrupted, False
        if wanted and not self._reading and (self._debugger.allow_kbdint or self.thread is None):
            self._debugger.sigint_handler(number, frame)

    def pause(self, debugger: Any, frame: Any, talk: Callable[[], Any]) -> Any:
        if self.thread == threading.get_ident():  # a debugger within the debugger
            return talk()
        with self._turn:
            self._debugger, self._since = debugger, time.monotonic()
            self._place = _place(frame)
            self._in_main = threading.current_thread() is threading.main_thread()
            if self._in_main:
                signal.signal(_INTERRUPT, self._on_interrupt)
            self._boot.flush()
            try:
                with self._announced(), self._diverted(), self._guarded():
                    return talk()
            finally:
                if debugger.stoplineno == -1 and debugger.stopframe is debugger.botframe and not debugger.returnframe:
                    self._say(resumed=any(debugger.breaks.values()))

    @contextlib.contextmanager
    def _announced(self) -> Iterator[None]:
        os.rename(self._path, self._path + PAUSED)
        self._boot.tell(paused=self._place)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.rename(self._path + PAUSED, self._path)
            if not (self._gave_up or self._stopping):  # the verdict says where it was
                self._boot.tell(paused=None)

    @contextlib.contextmanager
    def _diverted(self) -> Iterator[None]:
        real = {name: getattr(sys, name) for name in ("stdin", "stdout", "stderr")}
        self.thread = threading.get_ident()
        for name, stream in real.items():
            setattr(sys, name, _Diverted(stream, self))
        try:
            yield
        finally:
            self.thread = None
            for name, stream in real.items():
                setattr(sys, name, stream)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Refuses a program that spans the other processes, as it would wait for them beyond any interrupt."""

        def check() -> None:
            if self.thread == threading.get_ident() and not self._is_together:
                raise Refused(_WOULD_WAIT)

        with contextlib.ExitStack() as stack:
            with self._boot.optional("An expression that needs the other tasks will wait for them"):
                if "jax" in sys.modules:
                    stack.enter_context(self._boot.load("jax_private").before_shared_programs(check))
            yield

    def _evaluate(self, line: str, together: bool) -> str:
        """Runs a line in the current frame, for `all`. Returns what it has printed."""
        printed = self._debugger.stdout = io.StringIO()
        self._reading, self._is_together = False, together
        try:
            self._debugger.default(line)
        except KeyboardInterrupt:
            printed.write("*** KeyboardInterrupt")
        finally:
            self._reading, self._is_together, self._debugger.stdout = True, False, self
        return printed.getvalue()

    def write(self, text: str) -> int:
        self._unsent += text
        if "\n" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        """Sends whole lines. The rest may be a prompt."""
        lines, newline, rest = self._unsent.rpartition("\n")
        if not self._client or self._client is not self._greeted:
            self._unsent = self._unsent[-_MOST_UNHEARD:]
        elif newline:
            self._unsent = rest
            self._say(text=lines + newline)

    def isatty(self) -> bool:
        return False

    def _say(self, **message: object) -> None:
        if client := self._client:
            _send(client, 0, **message)

    def readline(self, may_end: bool = False) -> str:
        """Reads a command. EOF only detaches, unless it ends something started at pdb's prompt."""
        self._reading = True
        try:
            unheard, newline, prompt = self._unsent.rpartition("\n")
            self._unsent = unheard + newline
            if self._client is self._greeted:
                with contextlib.suppress(OSError):  # what a command has printed is shown ahead of the prompt
                    self._boot.load("error").wait_until_read(1, limit=1.0)
                self.flush()
                self._say(prompt=prompt)
            while True:
                client, message = self._next()
                if not client or "release" in message:
                    self._unsent = ""
                    return "" if may_end else "continue\n"
                if "evaluate" in message:
                    _send(client, text=self._evaluate(message["evaluate"], message["together"]))
                    continue
                if client is not self._client:
                    continue
                if "attach" in message:
                    self._greeted = client
                    if not self._unsent:
                        self._debugger.print_stack_entry(self._debugger.stack[self._debugger.curindex])
                    self.flush()
                    self._say(prompt=prompt)
                elif "line" in message:
                    return f"{message['line']}\n"
                elif may_end:
                    return ""
                else:
                    self._say(over="left")
        finally:
            self._reading = False

    def _next(self) -> tuple[socket.socket | None, dict[str, Any]]:
        """Waits for an event, but not once the run is stopping: the script may want to save."""
        while self._stopping is None or time.monotonic() < self._stopping + _STOP_DELAY:
            try:
                return self._events.get(timeout=_TICK)
            except queue.Empty:
                self._look_around()
        return None, {}

    def _look_around(self) -> None:
        record, limit = self._read("record.json"), self._boot.config["debug_timeout"]
        own = [task for task in record.get("tasks", []) if task["task"] == self._boot.config["task"]]
        if record.get("stop"):
            self._stopping = self._stopping or time.monotonic()
        elif own and not own[0].get("paused"):  # another Python of this task has gone on
            self._boot.tell(paused=self._place)
        if self._client or self._attended():
            self._since = time.monotonic()
        elif time.monotonic() > self._since + limit and not self._gave_up:
            self._gave_up = True
            grace = self._read("job.json").get("limits", {}).get("failure_grace", 0)
            stop = {"kind": "unattached", "limit": limit, "worker": record.get("worker"), "grace": grace}
            self._boot.tell(stop={**stop, "task": self._boot.config["task"]})

    def _attended(self) -> bool:
        try:
            os.close(os.open(self._control + ATTENDED, os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def _read(self, name: str) -> dict[str, Any]:
        try:
            with open(os.path.join(os.path.dirname(self._control), name)) as file:
                return dict(json.load(file))
        except (OSError, ValueError):
            return {}


def _send(client: socket.socket, flags: int = 0, **message: object) -> None:
    with contextlib.suppress(OSError):
        client.sendall(json.dumps(message).encode() + b"\n", flags | getattr(socket, "MSG_NOSIGNAL", 0))


def _place(frame: Any) -> str:
    if frame is None:
        return "a post-mortem"
    return f"{os.path.basename(frame.f_code.co_filename)[-200:]}:{frame.f_lineno} in {frame.f_code.co_name[:100]}"
