"""What the user sees: through the launcher if there is one, else through Ansible's display.

The launcher listens on the socket named in PODPLAY_CHANNEL, for one JSON object a line.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import socket
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ...module_utils.diagnosis.text import harmless
from ...module_utils.protocol.inspection import Typed
from ..model.errors import Exit, PodplayError

_LINE_EVERY = 10.0
_stage, _last_progress, _last_line = "", 0.0, 0.0
_silent = False
_to_stderr = False
_header: str | None = None
_prefix = ""


@dataclass
class Section:
    """One pod's part of a report on many."""

    name: str
    result: Any = None
    error: str | None = None


_sections: list[Section] = []


@contextlib.contextmanager
def section(name: str, heading: bool) -> Iterator[Section]:
    """Opens one pod's section. JSON results are held back in it, so that those of all pods can make one document."""
    if heading:
        output(f"== {name}")
    _sections.append(Section(name))
    try:
        yield _sections[-1]
    finally:
        _sections.pop()


@functools.cache
def _channel(pid: int) -> socket.socket | None:
    path = os.environ.get("PODPLAY_CHANNEL")
    if not path:
        return None
    channel = socket.socket(socket.AF_UNIX)
    try:
        channel.connect(path)
    except OSError:
        raise SystemExit(Exit.INTERRUPTED) from None  # the launcher was killed, so nobody wants this any more
    return channel


def send(**message: Any) -> bool:
    """Sends a message to the launcher. Returns False if there is no launcher."""
    channel = _channel(os.getpid())
    if channel:
        try:
            channel.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            raise SystemExit(Exit.INTERRUPTED) from None  # the launcher is gone, and we only detach
    return channel is not None


def release_launcher() -> None:
    """Lets the launcher return from a detached launch. Ansible has nothing more to do than to exit."""
    if send(detached=True) and (channel := _channel(os.getpid())):
        channel.shutdown(socket.SHUT_WR)


def launcher_is_gone() -> bool:
    channel = _channel(os.getpid())
    try:
        return channel is not None and not channel.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def scratch_folder(stack: contextlib.ExitStack) -> Path:
    """Returns a new folder that goes with the stack, or with the launcher's own if this process is killed."""
    inside = os.path.dirname(os.environ.get("PODPLAY_CHANNEL", "")) or None
    return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=inside, ignore_cleanup_errors=True)))


def silence() -> None:
    """Turns off Ansible's display, for a task with `no_log`."""
    global _silent
    _silent = True


def display_with(to_stderr: bool, header: str | None) -> None:
    """Sets the stream of Ansible's display, and the header to show before this task's first message."""
    global _to_stderr, _header
    _to_stderr, _header = to_stderr, header


def begin_lines_with(prefix: str) -> None:
    """Marks what this process shows through Ansible's display, for one that works beside others."""
    global _prefix
    _prefix = prefix


def _may_display() -> bool:
    """Returns whether the display is on, and first shows the header if it has not been shown yet."""
    global _header
    if _header and not _silent:
        Display().display(f"\n{_header} ".ljust(81, "*"), stderr=_to_stderr)
        _header = None
    return not _silent


def _display(text: str) -> None:
    if _may_display():
        Display().display(textwrap.indent(text, _prefix), stderr=_to_stderr)


def _clean(text: str) -> str:
    return harmless(text).replace("\r", "")


def output(text: str) -> None:
    """Shows the job's output or a verb's result."""
    text = _clean(text)
    if not send(output=text):
        _display(text + "\n")


def result(value: Any) -> None:
    if _sections:
        _sections[-1].result = value
    else:
        output(json.dumps(value, indent=2))


def json_or_text(as_json: bool, value: Any, text: str) -> None:
    result(value) if as_json else output(text)


def say(text: str) -> None:
    if not send(say=_clean(text)):
        _display(_clean(text))


def warn(text: str) -> None:
    if not send(warning=_clean(text)) and _may_display():
        Display().warning(_prefix + _clean(text))


def progress(stage: str, done: int, total: int, detail: Callable[[], str] = str) -> None:
    """Shows how many workers are through a stage. Where no terminal shows that live, a long stage gets a line now and then."""
    global _stage, _last_progress, _last_line
    now = time.monotonic()
    if stage != _stage:
        _stage, _last_line = stage, now
    elif now < _last_progress + 0.1:
        return
    _last_progress, is_due, said = now, now > _last_line + _LINE_EVERY, _clean(detail())
    if is_due:
        _last_line = now
    if not send(stage=stage, done=done, total=total, detail=said, is_due=is_due) and is_due:
        _display(f"{stage}: {done}/{total} {said}".rstrip())


def stage_done(stage: str, total: int, note: str) -> None:
    global _stage
    _stage = ""
    if not send(stage=stage, done=total, total=total, note=_clean(note)):
        _display(f"{stage}: {_clean(note)}")


def failure(error: PodplayError) -> str:
    text = _clean(str(error))
    if _sections:
        _sections[-1].error, text = text, f"{_sections[-1].name}: {text}"
    send(error=text, exit=int(error.code))
    return text


def agreed(**message: Any) -> bool:
    """Sends a message, and returns whether there is a launcher and it answers yes."""
    channel = _channel(os.getpid())
    return bool(channel and send(**message) and channel.recv(1) == b"y")


def confirm(question: str, remedy: str) -> None:
    """Asks a question, and raises an error unless a person at a terminal says yes."""
    if not agreed(question=_clean(question)):
        raise PodplayError(f"{question}\nNothing was done. To say yes, {remedy}.", Exit.NOT_STARTED)


# Borrows the user's terminal from the launcher, for a debugger or a session. The other end is _console.py or _prompt.py
# in launcher/podplay, or _kernel.py, which listens on the socket named in PODPLAY_CONSOLE.


def has_launcher() -> bool:
    return bool(os.environ.get("PODPLAY_CHANNEL"))


class Console:
    def __init__(self, channel: socket.socket, is_piped: bool) -> None:
        self._channel, self.is_piped = channel, is_piped
        self._lines = channel.makefile("rb", buffering=0)
        self.is_deaf = False  # nothing that the user does counts any more

    @classmethod
    def open(cls, piped_too: bool, for_session: bool = False) -> Console | None:
        if not has_launcher():
            return None
        channel = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):
            channel.connect((for_session and os.environ.get("PODPLAY_CONSOLE")) or os.environ["PODPLAY_CHANNEL"])
            channel.sendall(json.dumps({"console": piped_too, "for_session": for_session}).encode() + b"\n")
            if (answer := channel.recv(1)) in (b"y", b"p"):
                return cls(channel, is_piped=answer == b"p")
        channel.close()
        return None

    def send(self, **message: object) -> None:
        with contextlib.suppress(OSError):
            self._channel.sendall(json.dumps(message).encode() + b"\n")

    def show(self, text: str) -> None:
        self.send(text=harmless(text))

    def note(self, text: str) -> None:
        self.send(note=harmless(text))

    def ask(self, prompt: str) -> None:
        self.send(prompt=harmless(prompt))

    def has_input(self) -> bool:
        return not self.is_deaf and bool(select.select([self._channel], [], [], 0)[0])

    def read(self) -> Typed | None:
        """Returns what the user has typed, or None once the user has left."""
        with contextlib.suppress(OSError, ValueError):
            typed: Typed = json.loads(self._lines.readline())
            return typed
        return None

    def close(self) -> None:
        """Closes the console, and waits until the launcher has the terminal back."""
        with contextlib.suppress(OSError), self._channel, self._lines:
            self._channel.shutdown(socket.SHUT_WR)
            self._lines.read()
