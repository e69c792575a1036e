"""Just enough of HTTP/2 (RFC 9113) to ask a plaintext gRPC server on loopback for a few small answers."""

from __future__ import annotations

import contextlib
import socket
import struct
import time
from collections.abc import Iterator, Sequence

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY = 0, 1, 3, 4, 6, 7
_END_STREAM = _ACK = 1
_END_HEADERS, _PADDED = 4, 8
_MOST = 1 << 17  # bytes. A server may send half of this before we widen its window, which we never do


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _request(stream: int, port: int, method: str, message: bytes) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": method,
        ":authority": f"localhost:{port}",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    # HPACK's literal without indexing, whose lengths take one byte while they are below 127.
    block = b"".join(bytes([0, len(k), *k.encode(), len(v), *v.encode()]) for k, v in headers.items())
    body = struct.pack(">BI", 0, len(message)) + message
    return _frame(_HEADERS, _END_HEADERS, stream, block) + _frame(_DATA, _END_STREAM, stream, body)


def _frames(connection: socket.socket, deadline: float) -> Iterator[tuple[int, int, int, bytes]]:
    waiting, received = b"", 0
    while received < _MOST and (left := deadline - time.monotonic()) > 0:
        connection.settimeout(left)
        if not (data := connection.recv(65536)):
            return
        waiting, received = waiting + data, received + len(data)
        while len(waiting) >= (end := 9 + int.from_bytes(waiting[:3], "big")):
            kind, flags, stream = struct.unpack(">BBI", waiting[3:9])
            yield kind, flags, stream, waiting[9:end]
            waiting = waiting[end:]


def ask(port: int, method: str, messages: Sequence[bytes], timeout: float) -> list[bytes | None]:
    """Returns the reply to each message, or None. A unary call that fails sends no message, so headers need not be read."""
    deadline = time.monotonic() + timeout
    bodies = {2 * index + 1: b"" for index in range(len(messages))}
    unanswered = set(bodies)
    with contextlib.suppress(OSError), socket.create_connection(("localhost", port), timeout) as connection:
        requests = (_request(stream, port, method, message) for stream, message in zip(bodies, messages))
        connection.sendall(_PREFACE + _frame(_SETTINGS, 0, 0) + b"".join(requests))
        for kind, flags, stream, payload in _frames(connection, deadline):
            if kind in (_SETTINGS, _PING) and not flags & _ACK:
                connection.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
            elif kind == _DATA and stream in bodies and payload:
                bodies[stream] += payload[1 : len(payload) - payload[0]] if flags & _PADDED else payload
            if kind == _RESET or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                unanswered.discard(stream)
            if kind == _GO_AWAY or not unanswered:
                break
    return [body[5:] if body[:5] == struct.pack(">BI", 0, len(body[5:])) else None for body in bodies.values()]
