"""Frames between the controller and an agent: two lengths, a JSON object, then raw bytes."""

from __future__ import annotations

import json
from typing import Any

Json = dict[str, Any]

CHUNK = 256 * 1024
_LENGTH = 4  # bytes, high first. struct would cost every agent an import


def parse(data: bytes) -> Json | None:
    """Returns the JSON object in some bytes, or None if they hold none."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def encode(message: Json, blob: bytes = b"") -> bytes:
    text = json.dumps(message).encode()
    return len(text).to_bytes(_LENGTH, "big") + len(blob).to_bytes(_LENGTH, "big") + text + blob


class Decoder:
    """Turns a byte stream, cut anywhere, back into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def waiting(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def pop(self) -> tuple[Json, bytes] | None:
        if len(self._buffer) < 2 * _LENGTH:
            return None
        text_size, blob_size = (int.from_bytes(self._buffer[at : at + _LENGTH], "big") for at in (0, _LENGTH))
        middle = 2 * _LENGTH + text_size
        if len(self._buffer) < middle + blob_size:
            return None
        frame = json.loads(self._buffer[2 * _LENGTH : middle]), bytes(self._buffer[middle : middle + blob_size])
        del self._buffer[: middle + blob_size]
        return frame


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
