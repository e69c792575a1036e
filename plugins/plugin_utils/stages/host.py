"""Prepares the workers' operating system. The only stage that needs root."""

from __future__ import annotations

import re
import subprocess
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ..context import Context
from ..model import accelerators, text
from ..model.errors import PodplayError, suggestion
from ..output import report
from ..transport.fleet import Fleet, Replies

_KINDS = ("bucket", "nfs", "disk")
_MOUNT_KEYS = ("path", "options", "format", *_KINDS)


def apply_if_wanted(context: Context) -> None:
    wanted = context.settings.host
    if wanted or (wanted is None and context.pod.cloud):
        apply(context)


def _mount(written: Json) -> Json:
    for key in written:
        if key not in _MOUNT_KEYS:
            raise PodplayError(f"A mount in podplay_mounts has no key '{key}'.{suggestion(str(key), _MOUNT_KEYS)}")
    kinds = [kind for kind in _KINDS if written.get(kind)]
    if len(kinds) != 1 or not str(written.get("path", "")).startswith("/"):
        raise PodplayError("Each of podplay_mounts needs an absolute `path`, and one of `bucket`, `nfs` and `disk`.")
    source = str(written[kinds[0]]).removeprefix("gs://")
    options = str(written.get("options") or "")
    if re.search(r"\s", source + options) or "\n" in str(written["path"]):
        raise PodplayError(f"The source and options of the mount at {written['path']} cannot hold spaces.")
    path = str(written["path"]).rstrip("/")
    return {
        "kind": kinds[0],
        "source": source,
        "path": path,
        "options": options,
        "format": written.get("format") is True,
    }


def _mounts(written: list[Json]) -> list[Json]:
    mounts = [_mount(each) for each in written]
    paths = [mount["path"] for mount in mounts]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise PodplayError(f"podplay_mounts has the path {repeated[0]} twice. Give each mount its own.")
    return mounts


def apply(context: Context) -> Json:
    pod, settings = context.pod, context.settings
    if pod.practice:
        report.say("The practice pod is this machine, so the role host leaves it alone.")
        return {}
    generation = accelerators.GENERATIONS.get(
        (pod.accelerator_type or "").replace("v5e", "v5litepod").partition("-")[0]
    )
    args = {
        "huge_pages": bool(generation and generation.huge_pages),
        "open_files": settings.open_files,
        "driver_logs": settings.driver_logs,
        "packages": settings.apt,
        "mounts": _mounts(settings.mounts),
        "pretend": context.pretend,
    }
    users = context.fleet.call(calls.HELLO, {}).all()
    fleet = Fleet(context.fleet.pod, traceless=True, as_root={n for n, user in users.items() if user != "root"})

    def keep_claims(replies: Replies[Any]) -> bool:
        context.fleet.ping()
        return False

    try:
        changes = fleet.call(
            cast("calls.Call[Any, Any, Any]", calls.PREPARE_HOST),
            lambda worker: {**args, "user": users[worker.number]},
            stage="host",
            until=keep_claims,
        ).all()
    finally:
        fleet.close()
    done = sorted({change for each in changes.values() for change in each})
    context.changed |= bool(done)
    if "limits" in done and not context.pretend:
        _log_in_again(context)
    changed = text.workers(number for number, each in changes.items() if each)
    verb = "would change" if context.pretend else "changed"
    report.through("host", len(changes), f"{verb} on {changed}: {', '.join(done)}" if done else "in place")
    return {"changes": done}


def _log_in_again(context: Context) -> None:
    """Limits are set at login, so the next launch must not reuse a connection from before."""
    logins = [[worker.ssh[0], "-O", "stop", *worker.ssh[1:]] for worker in context.fleet.workers if worker.ssh]
    for process in [subprocess.Popen(argv, stderr=subprocess.DEVNULL) for argv in logins]:
        process.wait()
    if "survey" not in context.state:  # else the connections hold a claim
        context.close()
