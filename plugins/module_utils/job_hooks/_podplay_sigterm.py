"""Lets TERM end a process in which JAX has caught it for nobody.

JAX takes TERM for notice of a preemption, and keeps it for whoever asks. Only the process itself can tell whose handler
is in place, so a thread waits for the supervisor's question. Where in doubt it is silent, and the task has its grace.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import os
import signal
from typing import Any

LOSS = "A stop will wait out its whole grace period"


def _python_api(name: str, *arguments: Any) -> Any:
    """Returns a C API function. `signal` knows only its own handlers, and sets none off the main thread."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))


def handler() -> int | None:
    """Returns the TERM handler's address, or None for the default."""
    address: int | None = _python_api("PyOS_getsig", ctypes.c_int)(signal.SIGTERM)
    return address


class _TermListener:
    def __init__(self, boot: Any) -> None:
        self.boot = boot
        self.jaxs_handler = handler()
        self.asked = False

    def deaf(self) -> bool:
        unclaimed = not self.asked and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        return unclaimed and handler() == self.jaxs_handler

    def serve(self, questions: int) -> None:
        """The first byte asks whether anybody listens. The second says that nobody does in the whole job."""
        with contextlib.suppress(OSError):
            if os.read(questions, 1) and self.deaf():
                self.boot.report(deaf=True)
                if os.read(questions, 1) and self.deaf():
                    _python_api("PyOS_setsig", ctypes.c_int, ctypes.c_void_p)(signal.SIGTERM, None)
                    os.kill(os.getpid(), signal.SIGTERM)


class _Notices:
    """A proxy for JAX's notices of preemption."""

    def __init__(self, real: Any, listener: _TermListener) -> None:
        self._real, self._watch = real, listener

    def __getattr__(self, name: str) -> Any:
        if name != "shutdown":
            self._watch.asked = True
        return getattr(self._real, name)


def adapt(boot: Any) -> None:
    private, questions = boot.load("jax_private"), f"{boot.config['control']}-deaf-{boot.config['task']}"
    if not os.access(questions, os.R_OK | os.W_OK):
        return
    catch_term = private.get("catch_term")

    @functools.wraps(catch_term)
    def watched(*args: Any, **kwargs: Any) -> Any:
        ours_to_judge = False
        with boot.optional(LOSS):
            ours_to_judge = _is_untouched() and _is_the_task(boot)
        result = catch_term(*args, **kwargs)
        with boot.optional(LOSS):
            if ours_to_judge and (notices := private.get("notices")) is not None:
                listener = _TermListener(boot)
                private.replace("notices", _Notices(notices, listener))
                _thread.start_new_thread(listener.serve, (os.open(questions, os.O_RDWR),))
        return result

    private.replace("catch_term", watched)


def _is_untouched() -> bool:
    return handler() is None and signal.SIGTERM not in signal.pthread_sigmask(signal.SIG_BLOCK, ())


def _is_the_task(boot: Any) -> bool:
    """Returns False under a shell that may have a trap or go on."""
    line = boot.config.get("line")
    return bool(boot.in_main_process() and (not line or boot.load("shell").fails_with_me(line["plain"])))
