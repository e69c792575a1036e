"""Takes in a pack of code from the controller or from another worker. Its hash always comes from the controller."""

from __future__ import annotations

import contextlib
import hashlib
import ipaddress
import socket
import tempfile
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from ..protocol import daemon_calls, wire
from ..system.files import WorkerError
from . import channel

if TYPE_CHECKING:
    from ..handlers.context import Context
    from ..protocol.submit import Endpoint, ReceivePack


def _fetched(source: Endpoint, sha256: str, size: int) -> Iterator[bytes]:
    found = socket.getaddrinfo(source["address"], source["port"])
    if any(ipaddress.ip_address(each[4][0]).is_global for each in found):
        raise WorkerError("The channel is not encrypted, so it carries code only on a private network.")
    if not (link := channel.dial(source, daemon_calls.PACK(sha256), "")):
        raise WorkerError("It cannot reach the worker that has the code.")
    with contextlib.closing(link):
        while size and (chunk := link.connection.recv(min(size, wire.CHUNK))):
            size -= len(chunk)
            yield chunk


def received(context: Context, request: ReceivePack) -> IO[bytes]:
    """Returns the pack as a file with no name, which is gone when its last holder is."""
    source, digest = request["source"], hashlib.sha256()
    with contextlib.ExitStack() as on_failure:
        pack = on_failure.enter_context(tempfile.TemporaryFile(dir=context.root))
        for chunk in _fetched(source, request["sha256"], request["size"]) if source else context.upload():
            digest.update(chunk)
            pack.write(chunk)
        if digest.hexdigest() != request["sha256"]:
            raise WorkerError("The code did not arrive as it was sent.")
        pack.flush()
        on_failure.pop_all()
    return pack
