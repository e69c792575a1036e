"""A debugger's prompt. It is a process of its own, since line editing and Ctrl-C need a main thread."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading


def lend_terminal(channel: socket.socket, piped_too: bool, for_session: bool) -> None:
    """Runs the prompt on this terminal, and returns once the playbook has closed the channel or the user has detached."""
    with contextlib.suppress(OSError):
        if piped_too or (os.isatty(0) and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()):
            program = ["-P", "-m", "podplay._prompt"] if for_session else ["-I", __file__]
            argv = [sys.executable, "-X", "utf8", *program, str(channel.fileno())]
            subprocess.run(argv, pass_fds=[channel.fileno()])
    with contextlib.suppress(OSError):
        channel.shutdown(socket.SHUT_RDWR)


def _listen(channel: socket.socket, prompts: queue.SimpleQueue[str]) -> None:
    with contextlib.suppress(OSError):
        for message in map(json.loads, channel.makefile("rb")):
            if "prompt" in message:
                prompts.put(message["prompt"])
            elif "note" in message:
                print(message["note"], file=sys.stderr, flush=True)
            else:
                print(message["text"], end="", flush=True)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _ask(prompt: str) -> dict[str, object]:
    while True:
        try:
            return {"line": input(prompt)}
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            return {"end": True}
        except SystemExit:
            print()
            raise


def _main(channel: socket.socket) -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    prompts: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(channel, prompts), daemon=True).start()
    channel.sendall(b"y")
    typed: dict[str, object] = {}
    while True:
        try:
            typed = _ask(prompts.get())
        except KeyboardInterrupt:
            if "interrupt" in typed:  # the first did not help
                print()
                return
            print("\nInterrupting. Another Ctrl-C detaches.", file=sys.stderr)
            typed = {"interrupt": True}
        channel.sendall(json.dumps(typed).encode() + b"\n")


if __name__ == "__main__":
    with contextlib.suppress(OSError, SystemExit, KeyboardInterrupt):
        _main(socket.socket(fileno=int(sys.argv[1])))
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(0)  # the other thread may be in the middle of a print
