"""Decides which of a task's processes has its place among JAX's peers.

As with a TPU's chips, the place goes to the process that first needs it, and is free again once that has ended. It is a
POSIX lock, which a fork does not inherit. Another byte of the same file stands for each script that runs as a child, and
the file lists the scripts whose children have proved to be independent.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import sys
import threading
import zlib
from collections.abc import Iterator
from typing import Any

_PLACE = 0
_OUT_OF_THE_WAY = 200  # of a script that counts on the low descriptors
_SILENCE = 30  # seconds of waiting for peers, after which the log says so
_COMPARING = 30_000  # milliseconds
_KEYS = "podplay/commands"
_INDEPENDENT = "several ran at once or the workers' command lines differed"
_TO_JOIN = "To join them, it has to call jax.distributed.initialize()."
_TO_STAY = "If it is meant to run alone, start it with PODPLAY_PEERS=0."

# Read now, before the script changes them. Before Python 3.10, a module's name is lost.
_argv = getattr(sys, "orig_argv", sys.argv)[-len(sys.argv) :] or [""]
_script = "python -c" if sys.argv[:1] == ["-c"] else os.path.basename(_argv[0])[:80]


@functools.lru_cache(maxsize=None)  # noqa: UP033 (an image may have Python 3.8)
def _file(boot: Any) -> int:
    """Opens the file once, as closing any of its descriptors would release our locks."""
    with open(f"{boot.config['control']}-place-{boot.config['task']}", "a+b") as file:
        return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _OUT_OF_THE_WAY)


def _lock(boot: Any, byte: int, how: int) -> bool:
    fd = _file(boot)
    try:
        fcntl.lockf(fd, how | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _scripts_byte(boot: Any) -> int:
    return 1 + zlib.crc32(os.fsencode(f"{boot.config['child']['depth']} {_argv[0]}"))


def mark_running(boot: Any) -> None:
    """Shows, for as long as this child lives, that its script is running."""
    with contextlib.suppress(OSError):
        fcntl.lockf(_file(boot), fcntl.LOCK_SH, 1, _scripts_byte(boot))


def _mark_independent(boot: Any) -> None:
    os.write(_file(boot), b"%d\n" % _scripts_byte(boot))


def _is_independent(boot: Any) -> bool:
    """Returns whether this script has run twice at once in this task, or with other arguments than its peers."""
    byte, fd = _scripts_byte(boot), _file(boot)
    if b"%d" % byte in os.pread(fd, os.fstat(fd).st_size, 0).split():
        return True
    if _lock(boot, byte, fcntl.LOCK_EX):
        mark_running(boot)
        return False
    _mark_independent(boot)
    return True


def _note(boot: Any, words: str, holds: str = "always") -> None:
    if boot.config["join"]["count"] > 1:
        boot.tell(remark={"words": words, "holds": holds})


def _alone(boot: Any, why: str, remedy: str, holds: str = "always") -> None:
    _note(boot, f"A child process ({_script}) computed without JAX's peers, as {why}. {remedy} {_TO_STAY}", holds)


def _wants_peers() -> bool:
    return os.environ.get("PODPLAY_PEERS") != "0"


def note_worker(boot: Any) -> None:
    """Tells of a fork or a multiprocessing worker that uses JAX. That is usual beside a process that has the place."""
    if _wants_peers():
        remedy = "To join them, run it in the script itself or with subprocess.run."
        _alone(boot, "it was started by a fork or by multiprocessing", remedy, "unless_joined")


def keep(boot: Any) -> None:
    """Holds the place for a process that podplay or its shell line started, and that therefore always joins."""
    with contextlib.suppress(OSError):  # without the file no child can have taken it
        if not _lock(boot, _PLACE, fcntl.LOCK_SH):
            boot.refuse(f"A child process has taken this script's place among JAX's peers. {_TO_STAY}")


def take(boot: Any) -> bool:
    """Gives the place, if it is free, to a child that asks for its peers."""
    return _wants_peers() and boot.config["child"]["role"] != "worker" and _lock(boot, _PLACE, fcntl.LOCK_EX)


def take_unasked(boot: Any, jax: Any) -> bool:
    """Gives the place to a child that opens a backend, if all that is known here says that it is the task's program."""
    role = boot.config["child"]["role"]
    if not _wants_peers():
        return False
    if role == "worker":
        note_worker(boot)
    elif role == "helper":
        _alone(boot, "it ran beside a parent that had imported JAX", _TO_JOIN, "unless_joined")
    elif boot.config.get("needs_chips") and (jax.config.jax_platforms or "").startswith("cpu"):
        _alone(boot, "it used only the CPU", _TO_JOIN, "unless_joined")
    elif _is_independent(boot):
        _alone(boot, _INDEPENDENT, _TO_JOIN)
    elif take(boot):
        return True
    else:
        _alone(
            boot,
            "another process of its task had joined them",
            "To join them, it has to be the only process of its task that uses JAX.",
        )
    return False


@contextlib.contextmanager
def waiting(boot: Any) -> Iterator[None]:
    """Reports a child's wait for its peers, which JAX aborts after 300 s."""
    words = f"JAX's peers have not come to a child process ({_script}). Every worker has to start it. {_TO_STAY}"
    reminder = threading.Timer(_SILENCE, boot.say, [words])
    reminder.daemon = True
    _note(boot, words)
    reminder.start()
    try:
        yield
    finally:
        reminder.cancel()
    _note(boot, words, "no_longer")


def stays(boot: Any, jax: Any) -> bool:
    """Compares command lines with the children that this one has joined unasked. If they differ, all leave again."""
    private = boot.load("jax_private")
    root = boot.config["control"].rsplit(os.sep, 4)[0]  # ROOT/runs/RUN/ATTEMPT/control. Workers may differ in it
    command = "\0".join(_argv).replace(root, "")
    client = private.get("client")
    client.key_value_set(f"{_KEYS}/{boot.config['join']['id']}", str(zlib.crc32(os.fsencode(command))))
    try:
        client.wait_at_barrier(_KEYS, _COMPARING)
    except RuntimeError:
        boot.take_over()
        boot.refuse(f"A child process ({_script}) has met JAX's peers, but not every worker started it. {_TO_STAY}")
    if len({digest for _, digest in client.key_value_dir_get(_KEYS)}) == 1:
        return True
    del client
    jax.distributed.shutdown()
    private.replace("peer", 0)
    private.replace("peers", 1)
    _mark_independent(boot)
    fcntl.lockf(_file(boot), fcntl.LOCK_UN, 1, _PLACE)
    _alone(boot, _INDEPENDENT, _TO_JOIN)
    return False
