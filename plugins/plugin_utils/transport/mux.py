"""Asks a running ssh master for a session, as `ssh` itself would, which saves a process for each worker.

OpenSSH's PROTOCOL.mux describes the messages. No reply is read: a master that refuses closes the session's streams.
"""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Sequence

_HELLO, _NEW_SESSION, _VERSION = 0x00000001, 0x10000002, 4
_NO_ESCAPE_CHARACTER = 0xFFFFFFFF


def _numbers(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def _strings(*values: bytes) -> bytes:
    return b"".join(_numbers(len(value)) + value for value in values)


def open_session(control_path: str, command: str, streams: Sequence[int]) -> socket.socket | None:
    """Runs a command on the three standard `streams`. Returns None if there is no master.

    The session lasts only as long as the socket that is returned. The master's own options decide whether the
    SSH agent is forwarded, and which of our variables are sent.
    """
    terminal, x11, ssh_agent, subsystem = False, False, True, False
    request = _numbers(_NEW_SESSION, 0) + _strings(b"")
    request += _numbers(terminal, x11, ssh_agent, subsystem, _NO_ESCAPE_CHARACTER)
    request += _strings(b"", os.fsencode(command), *(b"%s=%s" % item for item in os.environb.items()))
    control = socket.socket(socket.AF_UNIX)
    try:
        control.settimeout(1)
        control.connect(control_path)
        control.sendall(_strings(_numbers(_HELLO, _VERSION), request))
        for stream in streams:
            socket.send_fds(control, [b"\0"], [stream])
    except OSError:
        control.close()
        return None
    return control
