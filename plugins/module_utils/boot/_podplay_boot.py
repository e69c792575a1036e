"""Tells the supervisor of a failure at once. Left alone, a failed JAX process waits 300 s for its peers."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import importlib
import io
import os
import sys
from json import dumps, loads

TYPE_CHECKING = False  # importing typing would slow the start of every job
if TYPE_CHECKING:
    from typing import Any, NoReturn

config: dict[str, Any] = {}
_pid = os.getpid()
_exit_code = 0


def in_main_process() -> bool:
    return os.getpid() == _pid


def report(**message: object) -> None:
    if in_main_process():
        with contextlib.suppress(OSError):
            fd = os.open(config["control"], os.O_WRONLY | os.O_NONBLOCK)
            os.write(fd, dumps({"task": config["task"], **message}).encode() + b"\n")
            os.close(fd)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def failing(how: str, code: int) -> None:
    global _exit_code
    if not in_main_process():
        return
    _exit_code = code
    flush()
    if config["whole_task"]:  # in a shell line, the shell decides what a failure means
        report(failure=how)
    # JAX's exit hook is a barrier, which would hold up the script's own hooks.
    barrier = getattr(sys.modules.get("jax._src.api"), "clean_up", None)
    if barrier:
        atexit.unregister(barrier)


def _leave() -> None:
    """The last exit hook. Tearing down JAX's client would wait for the peers too."""
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if _exit_code and in_main_process() and getattr(state, "client", None):
        import gc

        for thing in gc.get_objects():  # what Python's own exit would have flushed
            if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(Exception):
                    thing.flush()
        os._exit(_exit_code)


def _watch_exit() -> None:
    """Learns of an uncaught SystemExit, for which Python has no hook.

    The interpreter reads the exception's `code` as it exits, with no Python frame below. Nothing else does.
    """
    import ctypes
    import gc

    members = gc.get_referents(SystemExit.__dict__)[0]
    slot = members["code"]

    def code(error: SystemExit) -> object:
        value = slot.__get__(error)
        if sys._getframe().f_back is None and value is not None:
            if not isinstance(value, int):
                print(value, file=sys.stderr)  # as Python would next, but in time for the report
                value = 1
            if value % 256:
                failing("exit", value % 256)
        return value

    members["code"] = property(code, slot.__set__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):  # where sys.exit makes no exception object

        def leave(status: Any = None, /) -> NoReturn:
            raise SystemExit(status)

        sys.exit = leave


def _watch_exceptions() -> None:
    """Looks just before threads are joined at exit. sys.excepthook would not do: absl and rich replace it."""
    import threading

    def check() -> None:
        # pytest and debuggers set last_value too, but not with a traceback that reaches the outermost frame.
        traceback: Any = getattr(sys, "last_traceback", None)
        outermost = traceback and traceback.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main")
        if outermost and not _exit_code and traceback.tb_frame.f_back is None:
            failing("exception", 1)

    threading._register_atexit(check)  # type: ignore[attr-defined]


def install(text: str) -> None:
    config.update(loads(text))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # one write for each line: live, and whole among C++'s output
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    atexit.register(_leave)
    faulthandler.register(config["stack_signal"], all_threads=True)
    report(interpreter=_pid)
    for watch in (_watch_exceptions, _watch_exit):
        with contextlib.suppress(ImportError, AttributeError):  # the exit code then tells, later
            watch()
    after_import = importlib.import_module("_podplay_imports").AfterImport
    boot = sys.modules[__name__]
    if not config["whole_task"] and os.environ.get("JAX_PLATFORMS", "").startswith("cpu"):
        config["needs_chips"] = False  # a step of a shell line that is meant for the CPU
    after_import("jax", lambda jax: _adapter("_podplay_jax")(boot, jax))
    after_import("torch_xla._internal.pjrt", lambda pjrt: _adapter("_podplay_torch_xla")(boot, pjrt))


def _adapter(name: str) -> Any:
    """Loaded only when it is needed, by which time this folder is off sys.path."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec: Any = spec_from_file_location(name, os.path.join(os.path.dirname(__file__), f"{name}.py"))
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.adapt
