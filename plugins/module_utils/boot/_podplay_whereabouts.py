"""What a thread's stack says about it. A stack here is a list of file, line and function, the innermost first."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    Stack = list[tuple[str, int, str]]

_JAX = re.compile(r"/jax/(_\w+|experimental)/|-packages/jaxlib/|/_podplay_\w+\.py$")
_STANDARD = re.compile(r"^<frozen |/lib(64)?/python3[.\dt]*/(?!(site|dist)-packages/)")
_INSTALLED = re.compile(r"/(site|dist)-packages/|^<")
_SAVING_FILE = re.compile(r"/orbax/checkpoint/|/flax/training/checkpoints\.py|/jax/experimental/array_serialization/")
_SAVING_FUNCTION = re.compile(r"_*(maybe_)?(savez?(_\w+)?|((write|dump|store)_)?(checkpoint|ckpt)s?)")


def is_plumbing(file: str) -> bool:
    return bool(_JAX.search(file) or _STANDARD.search(file))


def is_in_jax(stack: Stack) -> bool:
    return bool(_JAX.search(next((file for file, _, _ in stack if not _STANDARD.search(file)), "")))


def is_saving(stack: Stack) -> bool:
    return any(_SAVING_FUNCTION.fullmatch(function) or _SAVING_FILE.search(file) for file, _, function in stack)


def place(stack: Stack) -> str | None:
    """The innermost line of the project's own, or else of a library."""
    outside = [frame for frame in stack if not is_plumbing(frame[0])]
    for file, line, function in [frame for frame in outside if not _INSTALLED.search(frame[0])] or outside:
        at = f"{os.path.basename(file)[:80]}:{line}"
        return at if function == "<module>" else f"`{function[:80]}` ({at})"
    return None


def dumped(dump: str, thread: int) -> Stack:
    """One thread's stack, from what faulthandler has written."""
    for number, frames in re.findall(r"hread 0x([0-9a-f]+).*\n((?:  .*\n)+)", dump):
        if int(number, 16) == thread:
            return [(file, int(at), name) for file, at, name in re.findall(r'File "(.*)", line (\d+) in (.*)', frames)]
    return []
