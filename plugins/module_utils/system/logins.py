"""Who is logged in. utmp knows only of terminals, so an editor's server, a copy or a command would not show there."""

from __future__ import annotations

import os
import pwd

from ..protocol.labels import GLANCE
from . import files, procs

_DOORS = ("sshd", "sshd-session", "sshd-auth", "login", "mosh-server")


def is_elsewhere(pid: int) -> bool:
    """Emulated VMs share one kernel, and each is told of a metadata server of its own."""
    if not (host := os.environ.get("GCE_METADATA_HOST")):
        return False
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return os.fsencode(f"GCE_METADATA_HOST={host}") not in file.read().split(b"\0")
    except OSError as error:
        return not isinstance(error, PermissionError)


def _counts(pid: int) -> bool:
    """Or whoever watches `podplay ls` would keep every pod alive."""
    line = files.read_text(f"/proc/{pid}/cmdline").rstrip("\0")  # empty once it is exiting
    return bool(line) and not line.endswith(GLANCE) and not is_elsewhere(pid)


def _owner(pid: int) -> str | None:
    try:
        uid = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def users() -> list[str]:
    """But for the caller's own login. A connection that is only kept open, with nothing running in it, is none."""
    known = {process.pid: process for process in procs.everything()}
    if 1 not in known:
        raise PermissionError("/proc hides other users' processes")
    ours = [os.getpid()]
    while ours[-1] in known:
        ours.append(known[ours[-1]].parent)
    doors = {pid for pid, process in known.items() if process.name in _DOORS}
    inside = [pid for pid, process in known.items() if process.parent in doors and pid not in doors and pid not in ours]
    return sorted({user for pid in inside if _counts(pid) and (user := _owner(pid))})
