"""Draws `top` or live curves on the whole terminal, again and again, and leaves its last picture behind."""

from __future__ import annotations

import contextlib
import os
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from ansible_collections.podplay.tpu.plugins.plugin_utils.output.pod_view import ODD, SPARKS
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text


class View(Protocol):
    def add(self, news: Any, /) -> None: ...

    def text(self, width: int, height: int, live: bool) -> str: ...


def styled(picture: str) -> Text:
    text = Text.from_ansi(picture, no_wrap=True, overflow="crop")
    text.highlight_regex(r"\A.*|(?m:^WORKER .*)", "bold")
    text.highlight_regex(rf"[{SPARKS}]+", "cyan")
    text.highlight_regex(rf"(\d+ )?\S+{ODD}", "bold yellow")
    text.highlight_regex(r".*q quits\Z", "dim")
    return text


@contextlib.contextmanager
def _listening_for_q(quit: Callable[[], None]) -> Iterator[None]:
    try:
        modes = termios.tcgetattr(0) if os.tcgetpgrp(0) == os.getpgrp() else None
    except (OSError, termios.error):
        modes = None
    if modes is None:
        yield
        return

    def listen() -> None:
        with contextlib.suppress(OSError):
            while keys := os.read(0, 100):
                if b"q" in keys.lower():
                    return quit()

    tty.setcbreak(0)
    threading.Thread(target=listen, daemon=True).start()
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal may have gone
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)


def terminal() -> Console | None:
    console = Console(highlight=False, markup=False, emoji=False)
    return console if os.isatty(1) and console.is_terminal and not console.is_dumb_terminal else None


class Top:
    def __init__(self, console: Console, view: View, quit: Callable[[], None]) -> None:
        self._console, self._view, self._lock = console, view, threading.Lock()
        self._open = contextlib.ExitStack()
        self._open.enter_context(_listening_for_q(quit))
        # Its own refreshing is what follows a change of the terminal's size.
        self._live = Live(
            self, console=console, screen=True, refresh_per_second=1, redirect_stdout=False, redirect_stderr=False
        )
        self._open.enter_context(self._live)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            picture = self._view.text(options.max_width, options.size.height, live=True)
        yield styled(picture)

    def show(self, sample: Any) -> None:
        with self._lock:
            self._view.add(sample)
        self._live.refresh()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._open.close()
            self._console.print(styled(self._view.text(self._console.width, self._console.height, live=False)))
