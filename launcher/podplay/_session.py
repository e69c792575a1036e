"""The user's end of an interactive session, which the prompt and the Jupyter kernel share."""

from __future__ import annotations

import contextlib
import json
import queue
import socket
import threading
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]


class Closed(Exception):
    """The command that served the session has left."""


class Client:
    """Speaks with commands/shell.py, which answers each message with any output and then says that it is ready."""

    def __init__(self, channel: socket.socket, show: Callable[[Message], None]) -> None:
        self._channel, self._show = channel, show
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.history = ""  # the file for what the user has typed
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            for line in self._channel.makefile("rb"):
                self._messages.put(json.loads(line))
        self._messages.put(None)

    def send(self, **message: object) -> None:
        with contextlib.suppress(OSError):
            self._channel.sendall(json.dumps(message).encode() + b"\n")

    def wait(self, show: Callable[[Message], None] | None = None) -> bool:
        """Shows output until the session is ready, and passes Ctrl-C on. Returns whether all went well."""
        while True:
            try:
                if (message := self._messages.get()) is None:
                    self._messages.put(None)
                    raise Closed
                if "ready" in message:
                    self.history = message["history"]
                    return bool(message["ready"])
                for event in message.get("events") or [{"stream": "stderr", "text": message["note"] + "\n"}]:
                    (show or self._show)(event)
            except KeyboardInterrupt:
                self.send(interrupt=True)

    def run(self, cell: str) -> bool:
        self.send(line=cell)
        return self.wait()

    def ask(self, query: str, text: str) -> Message:
        """Returns the first worker's completions for the end of a text, or what it knows about the name there."""
        events: list[Message] = []
        self.send(line=text, query=query)
        with contextlib.suppress(Closed):
            self.wait(events.append)
        return next((event for event in events if event.keys() & {"matches", "about"}), {})
