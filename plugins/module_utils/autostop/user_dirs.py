"""Every user's podplay_root on this worker. Those of others are read as root, and written as their owners."""

from __future__ import annotations

import contextlib
import glob
import importlib
import json
import os
import pkgutil
import pwd
import subprocess
import sys
from typing import Any, TypedDict, cast

from ..system import daemon_control
from ..system.files import WorkerError

_DAEMONS_CODE = ("daemon", "supervisor", "store", "workspace", "gcp", "system", "diagnosis", "protocol")


class Root(TypedDict):
    path: str
    uid: int
    used: float  # when a run last began or ended there


def in_homes() -> list[str]:
    """Returns the default root in every home folder. /home is listed too, as OS Login's users are not among the accounts."""
    homes = {account.pw_dir for account in pwd.getpwall()} | set(glob.glob("/home/*"))
    return [os.path.join(home, ".podplay") for home in sorted(homes)]


def _changed(path: str) -> float | None:
    try:
        return os.stat(path).st_mtime
    except (FileNotFoundError, NotADirectoryError):
        return None


def _existing(paths: list[str]) -> list[Root]:
    found = [path for path in dict.fromkeys(map(os.path.realpath, paths)) if _changed(path) is not None]
    return [
        {"path": path, "uid": os.stat(path).st_uid, "used": _changed(f"{path}/unfinished") or 0.0} for path in found
    ]


def existing(paths: list[str]) -> list[Root]:
    try:
        return _existing(paths)
    except PermissionError as error:
        return cast("list[Root]", _as_root(error.filename, "existing", paths))


def unsaved(root: str, limit: float, store: str | None, discard: list[str]) -> list[str]:
    """Uploads a root's runs, and returns what is still not in a store. Runs that have no store go to `store`."""
    from ..store import uploads

    with contextlib.suppress(PermissionError):
        if os.stat(root).st_uid == os.geteuid():
            return uploads.flush(root, limit, store, discard)
    return cast("list[str]", _as_root(root, "unsaved", root, limit, store, discard))


def _as_root(path: str, operation: str, *args: object) -> Any:
    top = __file__.rsplit(os.sep, __name__.count(".") + 1)[0]
    program = f"import sys; sys.path.insert(0, sys.argv[1]); import {__name__} as roots; roots.serve()"
    argv = [*(["sudo", "-n"] if os.geteuid() else []), sys.executable, "-I", "-S", "-B", "-c", program, top]
    try:
        done = subprocess.run(argv, input=json.dumps([operation, *args]), capture_output=True, text=True)
        why = done.stderr.strip().rpartition("\n")[2]
    except OSError as error:
        why = f"{argv[0]}: {error.strerror}"
    else:
        if not done.returncode:
            return json.loads(done.stdout)
    raise WorkerError(f"{path} may hold another user's runs, and cannot be read without passwordless sudo ({why}).")


def serve() -> None:
    """Answers a request of `_as_root`, in the process that it starts."""
    operation, *args = json.load(sys.stdin)
    if operation == "existing":
        print(json.dumps(_existing(*args)))
        return
    package = __name__.rsplit(".", 2)[0]
    for folder in _DAEMONS_CODE:  # the owner may not be able to read this code
        for module in pkgutil.iter_modules(importlib.import_module(f"{package}.{folder}").__path__):
            importlib.import_module(f"{package}.{folder}.{module.name}")
    owner = os.stat(args[0])
    try:
        account = pwd.getpwuid(owner.st_uid)
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        daemon_control.LOGIN.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)
    except KeyError:
        os.setgroups([])
        os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)
    print(json.dumps(unsaved(*args)))
