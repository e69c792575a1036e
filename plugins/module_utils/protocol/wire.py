"""Frames between the controller and an agent: two lengths, a JSON object, then raw bytes."""

from __future__ import annotations

import json
import struct
from typing import Any

Json = dict[str, Any]

CHUNK = 256 * 1024
_LENGTHS = struct.Struct(">II")


def encode(message: Json, blob: bytes = b"") -> bytes:
    text = json.dumps(message).encode()
    return _LENGTHS.pack(len(text), len(blob)) + text + blob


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
        if len(self._buffer) < _LENGTHS.size:
            return None
        text_size, blob_size = _LENGTHS.unpack_from(self._buffer)
        middle = _LENGTHS.size + text_size
        if len(self._buffer) < middle + blob_size:
            return None
        frame = json.loads(self._buffer[_LENGTHS.size : middle]), bytes(self._buffer[middle : middle + blob_size])
        del self._buffer[: middle + blob_size]
        return frame
