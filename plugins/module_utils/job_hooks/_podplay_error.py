"""Shortens a fatal error so that one write to a FIFO carries it whole."""

from __future__ import annotations

import fcntl
import select
import termios
import time
import traceback
from json import dumps
from typing import Any

_ROOM = min(select.PIPE_BUF, 3400) - 200  # the rest is for the message's other keys


def wait_until_read(fifo: int, limit: float) -> None:
    """Waits until the supervisor has read all that is in a FIFO or a pipe."""
    deadline = time.monotonic() + limit
    while any(fcntl.ioctl(fifo, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
        time.sleep(0.005)


def _type(error: BaseException) -> str:
    kind = type(error)
    return (
        kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__qualname__}"
    )


def _text(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "<exception str() failed>"
    return f"{_type(error)}: {text}" if text else _type(error)


def _start(text: str, size: int) -> str:
    text = text[:size]
    while (excess := len(dumps(text)) - size) > 0 and text:
        text = text[: -max(1, excess // 12)]
    return text


def describe(code: int, error: BaseException | None, message: str | None) -> dict[str, Any]:
    """Describes an error. Texts lose only their ends, and `cut` names them, so half a secret can still be masked."""
    whole = {"text": message or ""}
    described: dict[str, Any] = {"code": code}
    if error is not None and not message:
        causes = [error]
        while causes[-1].__cause__ is not None and len(causes) < 8:
            causes.append(causes[-1].__cause__)
        whole = {"text": _text(error), "origin": _text(causes[-1]) if causes[1:] else ""}
        frames = traceback.format_tb(error.__traceback__, limit=-20)
        while len(dumps("".join(frames))) > _ROOM * 3 // 8:
            del frames[0]
        described.update(type=_start(_type(error), _ROOM // 32), frames="".join(frames))
    shares = {"text": _ROOM * 7 // 16, "origin": _ROOM // 8}
    described.update({key: _start(text, shares[key]) for key, text in whole.items()})
    return {**described, "cut": [key for key, text in whole.items() if described[key] != text]}
