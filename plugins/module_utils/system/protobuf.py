"""Just enough of protobuf's wire format to ask libtpu for its metrics, and to read TensorBoard's event files."""

from __future__ import annotations

_VARINT, _LENGTH = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def text_field(number: int, text: str) -> bytes:
    """Encodes a protobuf string field of fewer than 128 bytes."""
    return bytes([number << 3 | _LENGTH, len(text.encode())]) + text.encode()


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number has no end")


def fields(message: bytes, number: int) -> list[bytes]:
    """Returns each value of a field. A varint is given as the 8 bytes that a fixed64 would have. Raises ValueError."""
    found, at = [], 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == _VARINT:
            whole, at = _varint(message, at)
            value = (whole % 2**64).to_bytes(8, "little")
        else:
            size, at = _varint(message, at) if key & 7 == _LENGTH else (_FIXED_SIZES.get(key & 7, len(message)), at)
            value, at = message[at : at + size], at + size
            if len(value) < size:
                raise ValueError("a field has no end")
        if key >> 3 == number:
            found.append(value)
    return found
