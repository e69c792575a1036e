"""Reads the scalars of a TensorBoard event file as it grows.

The file is a row of records: a length of 8 bytes, a checksum of 4, an Event message, and another checksum.
"""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator

from ..system.protobuf import fields

_LARGEST = 1 << 20  # a larger event has an image or a graph
# The numbers of the fields, in TensorBoard's event.proto, summary.proto and tensor.proto.
_STEP, _SUMMARY, _VALUE = 2, 5, 1
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8
_DTYPE, _SHAPE, _DIMENSION, _CONTENT = 1, 2, 2, 4
_FLOATS = {1: ("<f", 5), 2: ("<d", 6)}  # by dtype: the format, and the field that has the value if _CONTENT does not


def _number(message: bytes, field: int) -> int:
    return int.from_bytes([b"", *fields(message, field)][-1], "little", signed=True)


def _scalar(value: bytes) -> float | None:
    for simple in fields(value, _SIMPLE_VALUE):
        return _shortest("<f", simple)
    for tensor in fields(value, _TENSOR):
        is_scalar = not any(fields(shape, _DIMENSION) for shape in fields(tensor, _SHAPE))
        if is_scalar and (kind := _FLOATS.get(_number(tensor, _DTYPE))):
            return _shortest(kind[0], b"".join(fields(tensor, _CONTENT) or fields(tensor, kind[1])))
    return None


def _shortest(form: str, packed: bytes) -> float:
    """Returns a float as it was most likely meant: 0.3, and not the 0.30000001192092896 that 32 bits make of it."""
    value: float = struct.unpack(form, packed)[0]
    rounded = float(f"{value:.6g}")
    return rounded if struct.pack(form, rounded) == packed else value


def scalars(event: bytes) -> Iterator[tuple[int, str, float]]:
    """Yields the step, the tag and the value of each scalar in an event. One that is damaged has none."""
    with contextlib.suppress(ValueError, OverflowError, struct.error):
        for value in (value for summary in fields(event, _SUMMARY) for value in fields(summary, _VALUE)):
            if (scalar := _scalar(value)) is not None:
                yield _number(event, _STEP), b"".join(fields(value, _TAG)).decode(errors="replace"), scalar


class EventFile:
    def __init__(self, path: str, offset: int = 0) -> None:
        self._path, self._offset = path, offset

    def news(self) -> Iterator[bytes]:
        """Yields the events that have been written whole since the last call."""
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            while self._offset + 16 <= size:
                file.seek(self._offset)
                length = int.from_bytes(file.read(12)[:8], "little")
                if self._offset + 16 + length > size:
                    return
                self._offset += 16 + length
                if length <= _LARGEST:
                    yield file.read(length)
