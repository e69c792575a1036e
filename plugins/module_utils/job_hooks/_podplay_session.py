"""The program of an interactive session: IPython, run as a job in the project's environment.

It takes cells over a Unix socket beside the run's control FIFO, and handlers/session.py is the other end. A cell has an
id and its output is kept, so a controller whose connection has dropped can ask for it again without running it twice.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import importlib
import inspect
import io
import itertools
import json
import os
import queue
import signal
import socket
import sys
import threading
import time
from typing import Any

Json = dict[str, Any]
SOCKET = "control-session-{task}"
_MOST_EVENTS = 20_000  # of one cell. The log has all of its text


class _Cell:
    def __init__(self, request: Json, is_done: bool = False) -> None:
        self.request = request
        self.events: collections.deque[Json] = collections.deque(maxlen=_MOST_EVENTS)
        self.count = 0
        self.is_done = is_done

    def since(self, seen: int) -> list[Json]:
        events = list(itertools.islice(reversed(self.events), max(0, self.count - seen)))[::-1]
        if missed := max(0, self.count - seen - len(events)):
            events.insert(
                0, {"stream": "stderr", "text": f"(Lines left out here: {missed}. `podplay logs` has them.)\n"}
            )
        return events


class _Server:
    """Answers requests in threads of its own, and passes cells to the main thread."""

    def __init__(self, boot: Any) -> None:
        self._changed = threading.Condition()
        self.cell = _Cell({"id": "start"})
        self.waiting: queue.SimpleQueue[_Cell] = queue.SimpleQueue()
        self.used = time.monotonic()
        self._client = ""
        self._started: collections.deque[str] = collections.deque(maxlen=10_000)
        self._interrupt = ("", 0)  # the latest that has been passed on
        path = os.path.join(os.path.dirname(boot.config["control"]), SOCKET.format(task=boot.config["task"]))
        boot.load("debugger").listen(boot, path, self._serve)

    def emit(self, **event: object) -> None:
        with self._changed:
            self.cell.events.append(event)
            self.cell.count += 1
            self._changed.notify_all()

    def finish(self) -> None:
        with self._changed:
            self.cell.is_done, self.used = True, time.monotonic()
            self._changed.notify_all()

    def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), client, client.makefile("rb") as lines:
            request = json.loads(lines.readline())
            with self._changed:
                cell = self._take(request)
            if not cell:
                client.sendall(b'{"events": [], "seen": 0, "state": "taken"}\n')
                return
            seen, state = request["seen"], "running"
            if request["kind"] == "attach" and cell.is_done and not request["wants_output"]:
                seen = cell.count
            while state == "running":
                with self._changed:
                    if not cell.is_done and cell.count <= seen:
                        self._changed.wait(1)
                    events, seen, state = cell.since(seen), cell.count, "done" if cell.is_done else "running"
                client.sendall(json.dumps({"events": events, "seen": seen, "state": state}).encode() + b"\n")

    def _take(self, request: Json) -> _Cell | None:
        """Returns the cell to report on. Only the latest client to attach starts any, so that all tasks have one order."""
        self.used = time.monotonic()
        if request["kind"] == "attach":
            self._client = request["client"]
        elif request["id"] != self.cell.request["id"]:
            if request["id"] in self._started:  # its client has been away, and another has come since
                return _Cell({}, is_done=True)
            if request["client"] != self._client or not self.cell.is_done:
                return None
            self.cell = _Cell(request)
            self._started.append(request["id"])
            self.waiting.put(self.cell)
        if (
            request["interrupts"]
            and self._interrupt != (request["id"], request["interrupts"])
            and not self.cell.is_done
        ):
            self._interrupt, self.cell.request["interrupted"] = (request["id"], request["interrupts"]), True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        return self.cell


class _Stream(io.TextIOBase):
    """A standard stream that goes to the log and to the prompt. It sends whole lines, so that equal ones can be folded."""

    encoding = "utf-8"

    def __init__(self, name: str, server: _Server) -> None:
        self._name, self._server, self._real = name, server, getattr(sys, name)
        self.buffer, self._unsent, self._pid = self._real.buffer, "", os.getpid()

    def fileno(self) -> int:
        return int(self._real.fileno())

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        self._real.write(text)
        *lines, self._unsent = (self._unsent + text).split("\n")
        for line in lines:
            self._send(f"{line}\n")
        return len(text)

    def flush(self) -> None:
        self._real.flush()
        text, self._unsent = self._unsent, ""
        self._send(text)

    def _send(self, text: str) -> None:
        if text and os.getpid() == self._pid:  # a forked child has no server, and may have its lock
            self._server.emit(stream=self._name, text=text)


def _log(text: str) -> None:
    print(text, file=sys.__stdout__, flush=True)


def _ipython(boot: Any, server: _Server) -> Any:
    core = {
        name: importlib.import_module(f"IPython.core.{name}")
        for name in ("displayhook", "displaypub", "interactiveshell")
    }

    def show(data: Json, metadata: Json | None, is_result: bool) -> None:
        boot.flush()
        _log(data.get("text/plain", ""))
        data = {
            kind: base64.b64encode(each).decode() if isinstance(each, bytes) else each for kind, each in data.items()
        }
        plain = json.loads(json.dumps({"display": data, "metadata": metadata or {}}, default=repr))
        server.emit(**plain, is_result=is_result)

    class Hook(core["displayhook"].DisplayHook):  # type: ignore[misc]
        def write_output_prompt(self) -> None:
            pass

        def write_format_data(self, data: Json, metadata: Json | None = None) -> None:
            show(data, metadata, is_result=True)

    class Publisher(core["displaypub"].DisplayPublisher):  # type: ignore[misc]
        def publish(self, data: Json, metadata: Json | None = None, *args: object, **options: object) -> None:
            show(data, metadata, is_result=False)

        def clear_output(self, wait: bool = False) -> None:
            server.emit(clear=wait)

    class Shell(core["interactiveshell"].InteractiveShell):  # type: ignore[misc]
        def _showtraceback(self, kind: type, error: BaseException, lines: list[str]) -> None:
            boot.flush()
            _log(text := self.InteractiveTB.stb2text(lines).rstrip())
            server.emit(error=kind.__name__, value=str(error), text=text)

        def show_usage_error(self, error: BaseException) -> None:
            self._showtraceback(type(error), error, [f"UsageError: {error}"])

        def enable_gui(self, gui: object = None) -> None:
            pass

    config = importlib.import_module("traitlets.config").Config()
    config.HistoryManager.enabled = config.Completer.use_jedi = False
    config.InteractiveShell.update(xmode="Plain", colors="nocolor", display_page=True, cache_size=0)  # no hidden arrays
    folder = os.path.join(os.path.dirname(boot.config["control"]), f"control-ipython-{boot.config['task']}")
    os.makedirs(folder, exist_ok=True)
    shell = Shell.instance(config=config, displayhook_class=Hook, display_pub_class=Publisher, ipython_dir=folder)
    shell.run_line_magic("load_ext", "autoreload")
    return shell


def _join_jax(shell: Any, together: bool) -> None:
    """Opens the devices, which all tasks must do at once. A later `initialize()` of the user's then has nothing to do."""
    try:
        jax = shell.user_ns["jax"] = importlib.import_module("jax")
    except ModuleNotFoundError as error:
        if error.name != "jax":
            raise
        return
    if together:
        jax.distributed.initialize()
        jax.distributed.initialize = lambda *args, **kwargs: None
    shell.user_ns["jnp"] = jax.numpy
    print(
        f"JAX {jax.__version__} has {jax.device_count()} {jax.default_backend()} devices. `jax` and `jnp` are imported."
    )


def _reload(shell: Any, top: str) -> None:
    """Reloads the modules that have changed. IPython updates functions and classes, but not what a decorator has wrapped."""

    def is_its_own(module: Any, value: object) -> bool:
        return callable(value) and getattr(value, "__module__", None) == module.__name__

    modules = [each for each in list(sys.modules.values()) if inspect.ismodule(each)]
    paths = {each: os.path.realpath(vars(each).get("__file__") or "/") for each in modules}
    modules = [each for each, path in paths.items() if path.startswith(top) and "/site-packages/" not in path]
    old = [
        (module, name, value) for module in modules for name, value in vars(module).items() if is_its_own(module, value)
    ]
    importlib.invalidate_caches()
    shell.run_line_magic("autoreload", "")
    new = {id(value): vars(module)[name] for module, name, value in old if vars(module).get(name, value) is not value}
    for names in (shell.user_ns, *map(vars, modules)):
        names.update({name: new[id(value)] for name, value in names.items() if id(value) in new})
    if jax := sys.modules.get("jax"):
        jax.clear_caches()  # or a jitted function would go on running the old code of what it calls


class _Session:
    def __init__(self, boot: Any) -> None:
        self._boot, self._server = boot, _Server(boot)
        self._is_interruptible = False
        sys.stdout, sys.stderr = _Stream("stdout", self._server), _Stream("stderr", self._server)
        self.shell = _ipython(boot, self._server)
        signal.signal(signal.SIGINT, self._on_interrupt)

    def _on_interrupt(self, number: int, frame: object) -> None:
        if self._is_interruptible:
            raise KeyboardInterrupt

    def serve(self, limit: float) -> None:
        while True:
            self._boot.flush()
            self._server.finish()
            if (request := self._next(limit))["kind"] == "end":
                self._watch_the_exit(limit)
                self._server.finish()
                result = self.shell.last_execution_result
                if request["code"] and result and not result.success:  # a script's error is the run's too
                    result.raise_error()
                return
            try:
                self._is_interruptible = True
                self._carry_out(request)
                self._is_interruptible = False
            except BaseException:  # an interrupt that came before or after the cell's own code
                self._is_interruptible = False
                self.shell.showtraceback(exception_only=True)

    def _next(self, limit: float) -> Json:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._server.waiting.get(timeout=1).request
            if time.monotonic() > self._server.used + limit:
                self._cancel(limit)

    def _watch_the_exit(self, limit: float) -> None:
        """Python waits at its exit for the threads that cells have started, which may never end."""
        threads = [each for each in threading.enumerate() if not (each.daemon or each is threading.main_thread())]
        if names := [
            each.name for each in threads if "Executor" not in each.name
        ]:  # a pool's threads end by themselves
            print(
                f"The session ends once these threads have finished: {', '.join(names)}. `podplay cancel` ends it now.",
                file=sys.stderr,
            )
        timer = threading.Timer(limit, self._cancel, [limit])
        timer.daemon = True
        timer.start()

    def _cancel(self, limit: float) -> None:
        by = f"podplay, after {limit:g} s with no input"
        self._boot.tell(stop={"kind": "cancel", "worker": None, "time": time.time(), "grace": 5, "by": by})

    def _carry_out(self, request: Json) -> None:
        kind, code, shell = request["kind"], request["code"], self.shell
        if request.get("interrupted"):
            raise KeyboardInterrupt
        if kind == "run":
            _log(">>> " + code.rstrip().replace("\n", "\n... "))
            shell.run_cell(code, store_history=True)
        elif kind == "skip":
            shell.last_execution_result = None
            shell.execution_count += 1  # so that all tasks call a cell by the same number
        elif kind == "reload":
            _log(f">>> %sync  # the code is now {code}")
            _reload(shell, request["tree"])
        elif kind == "complete":
            word, matches = shell.complete("", line := code.rpartition("\n")[2], len(line))
            self._server.emit(word=word, matches=list(matches))
        elif kind == "inspect":
            with contextlib.suppress(KeyError):
                word = importlib.import_module("IPython.utils.tokenutil").token_at_cursor(code, len(code))
                self._server.emit(about=shell.object_inspect_mime(word)["text/plain"])


def _no_debugger(*args: object, **options: object) -> None:
    raise RuntimeError("A session cannot pause at a breakpoint. Start the script with `podplay run` to debug it.")


def main(limit: str, framework: str) -> None:
    boot = sys.modules["_podplay_boot"]
    boot.config.pop("flight", None)  # a pause between cells is no hang, and a cell for one worker no divergence
    sys.path[0], sys.argv, sys.breakpointhook = os.getcwd(), [""], _no_debugger
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    session = _Session(boot)
    if framework.startswith("jax"):
        _join_jax(session.shell, together=framework == "jax")
    session.serve(float(limit))


if __name__ == "__main__":
    main(*sys.argv[1:])
