"""The prompt of `podplay shell`. It is a process of its own, since line editing and Ctrl-C need a main thread."""

from __future__ import annotations

import codeop
import contextlib
import os
import re
import signal
import socket
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from ._session import Client, Closed, Message

_GREETING = (
    "Each statement runs on every worker. Also: %%worker N, %sync, %restart and %detach. Ctrl-D ends the session."
)
_GOES_ON = re.compile(r"\s|#|(else|elif|except|finally)\b")


def _is_open(text: str) -> bool:
    """Returns whether a statement needs more lines. A block and a cell magic end with an empty line."""
    is_closed = "\n" in text and not text.rpartition("\n")[2].strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            return codeop.compile_command(text.rstrip() + "\n" if is_closed else text) is None
    except (SyntaxError, ValueError, OverflowError):  # it may be IPython's syntax, or several statements
        return (text.startswith("%%") or "\n" in text) and not is_closed


def statements(lines: Iterable[str]) -> Iterator[str]:
    """Splits a script into statements, each as soon as it is whole. An empty line ends a cell magic, but no block."""
    text = ""
    for line in lines:
        is_magic = text.startswith("%%")
        if text and (not line.strip() if is_magic else not (_GOES_ON.match(line) or _is_open(text))):
            yield text
            text = ""
        if text or (line.strip() and not line.startswith("#")):
            text += line
        if text.count("\n") == 1 and not _is_open(text.rstrip("\n")):
            yield text
            text = ""
    if text:
        yield text


def _show(event: Message) -> None:
    if "stream" in event:
        print(event["text"], end="", file=getattr(sys, event["stream"]), flush=True)
    elif "error" in event:
        print(event["text"], file=sys.stderr, flush=True)
    elif "display" in event:
        print(event["display"]["text/plain"], flush=True)


def _typed(client: Client) -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import Completer, Completion
    from prompt_toolkit.history import FileHistory
    from prompt_toolkit.key_binding import KeyBindings

    class OfTheSession(Completer):
        def get_completions(self, document: Any, event: Any) -> Iterator[Completion]:
            found = client.ask("complete", document.text_before_cursor)
            yield from (Completion(match, -len(found["word"])) for match in found.get("matches", []))

    keys = KeyBindings()

    @keys.add("enter")
    def enter(event: Any) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif _is_open(buffer.text) or "\n" in buffer.document.text_after_cursor:
            is_head = buffer.document.text_before_cursor.rstrip(" ").endswith(":")
            buffer.newline(copy_margin=True)
            buffer.insert_text("    " if is_head else "")
        else:
            buffer.validate_and_handle()

    @keys.add("tab")
    def tab(event: Any) -> None:
        buffer = event.current_buffer
        if not buffer.document.current_line_before_cursor.strip():
            buffer.insert_text("    ")
        elif buffer.complete_state:
            buffer.complete_next()
        else:
            buffer.start_completion(insert_common_part=True)

    os.close(os.open(client.history, os.O_CREAT, 0o600))
    prompt: PromptSession[str] = PromptSession(
        "pod> ",
        prompt_continuation=" ... ",
        multiline=True,
        history=FileHistory(client.history),
        completer=OfTheSession(),
        complete_while_typing=False,
        key_bindings=keys,
    )
    print(_GREETING, file=sys.stderr)
    with contextlib.suppress(EOFError):
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                if (text := prompt.prompt()).strip():
                    yield text


def _main(channel: socket.socket) -> None:
    is_terminal = os.isatty(0)
    channel.sendall(b"y" if is_terminal else b"p")
    client = Client(channel, _show)
    client.wait()
    try:
        lines = open(0, encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
        for cell in _typed(client) if is_terminal else statements(lines):
            if not (client.run(cell) or is_terminal):
                break
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # there is no cell left to interrupt
    client.send(end=True, surely=is_terminal)
    client.wait()


if __name__ == "__main__":
    with contextlib.suppress(OSError, Closed):
        _main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # past the thread that listens
