"""The one definition of an idle worker: no run, no queue, no holder of the chips, no one logged in and no drain.

What cannot be read counts as busy.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..diagnosis import admission
from ..system import chips, claims, files, policy, procs
from ..system.files import WorkerError
from . import idle_config, user_dirs

if TYPE_CHECKING:
    from ..protocol.answers import HeldClaim
    from ..protocol.autostop import Occupant, Use, UseKind
    from ..protocol.requests import AgentConfig

_LOGINS = "/var/log/wtmp"  # written as a terminal is opened or closed


class WorkerPaths(NamedTuple):
    """The paths that show whether a worker is in use, according to one user's settings."""

    root: str | None
    claim_dir: str | None  # None: each root has claims of its own, as where there are no chips to share
    devices: list[str]
    driver_logs: str | None

    @classmethod
    def of(cls, config: AgentConfig) -> WorkerPaths:
        return cls(config["root"], config["claim_dir"], config["devices"], config["driver_logs"])


class UsePaths(NamedTuple):
    roots: list[user_dirs.Root]
    claim_folders: list[str]
    devices: list[str]


def _is_open_to_all(folder: str) -> bool:
    """Returns whether anyone may write in a folder.

    Anyone may leave an IdleConfig, so it must not lead root to write where its author could not.
    """
    return os.path.isdir(folder) and bool(os.stat(folder).st_mode & stat.S_IWOTH)


def places(worker_paths: WorkerPaths) -> UsePaths:
    noted = idle_config.every()
    in_use = [folder for note in noted if (folder := note["claim_dir"]) and _is_open_to_all(folder)]
    shared = sorted({*filter(None, [worker_paths.claim_dir]), *in_use})
    paths = [*filter(None, [worker_paths.root]), *(note["root"] for note in noted)]
    paths += user_dirs.in_homes() if shared or not worker_paths.root else []
    for folder in shared:  # each root leaves a note beside the claims
        told = (files.read_json(os.path.join(folder, name)) or {} for name in files.names_in(folder))
        paths += [each["root"] for each in told if isinstance(each.get("root"), str)]
    found = user_dirs.existing(paths)
    own = [f"{root['path']}/claims" for root in found]
    devices = sorted({*worker_paths.devices, *(pattern for note in noted for pattern in note["devices"])})
    return UsePaths(found, shared + [folder for folder in own if not shared or os.path.isdir(folder)], devices)


def _busy(why: str, kind: UseKind, used_by: list[Occupant]) -> Use:
    return {"busy": why, "kind": kind, "quiet": 0.0, "used_by": used_by, "queued": [], "drain": None}


def _logged_in() -> Use | None:
    if not (users := procs.logged_in_users()):
        return None
    why = f"{', '.join(users)} {'is' if len(users) == 1 else 'are'} logged in."
    return _busy(why, "person", [{"run": None, "owner": user, "since": None} for user in users])


def _holder(where: UsePaths) -> Use | None:
    seen = chips.scan(chips.devices(where.devices))
    if not seen["complete"]:
        raise WorkerError("Without passwordless sudo, podplay cannot see who holds the chips.")
    if not (holders := [process for process, _ in seen["holders"]]):
        return None
    why = f"The process {holders[0]['pid']} of {holders[0]['user']} holds the chips."
    return _busy(
        why, "person", [{"run": None, "owner": each["user"], "since": time.time() - each["age"]} for each in holders]
    )


def _claimed(folders: list[str], is_ours: Callable[[HeldClaim], bool]) -> Use | None:
    if not (others := [each for folder in folders for each in claims.live(folder) if not is_ours(each)]):
        return None
    live: list[Occupant] = [
        {"run": each["run"], "owner": each["owner"], "since": each.get("since")}
        for each in others
        if "number" not in each
    ]
    use = _busy(f"The run {others[0]['run']} of {others[0]['owner']} is live or waits.", "claim", live)
    return {**use, "queued": [each["run"] for each in others if "number" in each]}


def _last_use(worker_paths: WorkerPaths, where: UsePaths) -> float:
    """Returns when the worker was last used. libtpu logs whoever loads it, and taking a claim changes the claims' folder."""
    paths = [_LOGINS, *where.claim_folders]
    if folder := worker_paths.driver_logs:
        paths += [os.path.join(folder, name) for name in files.names_in(folder)]
    with open("/proc/uptime") as file:
        times = [time.time() - float(file.read().split()[0]), *(root["used"] for root in where.roots)]
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            times.append(os.lstat(path).st_mtime)
    return max(times)


def look(worker_paths: WorkerPaths, is_ours: Callable[[HeldClaim], bool] = lambda claim: False) -> Use:
    """Returns who uses this worker, or else for how long nobody has. Claims for which `is_ours` holds do not count."""
    use = _look(worker_paths, is_ours)
    if not (drain := policy.drain(worker_paths.claim_dir, worker_paths.root)):
        return use
    return {**(use if use["busy"] else _busy(f"It was {admission.drained(drain)}.", "person", [])), "drain": drain}


def _look(worker_paths: WorkerPaths, is_ours: Callable[[HeldClaim], bool]) -> Use:
    try:
        # This is the usual answer, and needs no sudo.
        if use := _claimed(list(filter(None, [worker_paths.claim_dir])), is_ours):
            return use
        where = places(worker_paths)
        if use := _claimed(where.claim_folders, is_ours) or _logged_in() or _holder(where):
            return use
        quiet = max(0.0, time.time() - _last_use(worker_paths, where))
        return {"busy": None, "kind": None, "quiet": quiet, "used_by": [], "queued": [], "drain": None}
    except (WorkerError, OSError) as error:
        return _busy(f"podplay cannot tell whether the worker is in use. {error}", "trouble", [])


def mark(worker_paths: WorkerPaths) -> None:
    """Records that the worker is in use now, since a login with no terminal leaves no trace."""
    with contextlib.suppress(OSError):
        folder = worker_paths.claim_dir or f"{worker_paths.root}/claims"
        claims.make_folder(folder)
        os.utime(folder)


def unsaved(
    worker_paths: WorkerPaths, limit: float, store: str | None, but: str | None = None, discard: Sequence[str] = ()
) -> str | None:
    """Uploads every user's runs to their own stores, or else to `store`. Returns what is still not saved, if anything."""
    try:
        paths = [
            root["path"] for root in places(worker_paths).roots if not but or root["path"] != os.path.realpath(but)
        ]
        return next((line for path in paths for line in user_dirs.unsaved(path, limit, store, list(discard))), None)
    except (WorkerError, OSError) as error:
        return f"podplay cannot tell whether the worker's runs are saved. {error}"


@contextlib.contextmanager
def claiming(worker_paths: WorkerPaths, claim: HeldClaim) -> Iterator[bool]:
    """Keeps new runs off the worker. Yields whether no other claim was in the way."""
    with contextlib.ExitStack() as stack:
        for folder in places(worker_paths).claim_folders:
            try:
                taken = claims.take(folder, claim)
            except OSError:  # a full disk must not keep a pod alive, and lets no run start either
                continue
            if isinstance(taken, list):
                yield False
                return
            stack.callback(os.close, taken.fd)
        yield True


def require_readable(worker_paths: WorkerPaths) -> None:
    """Raises WorkerError if the worker's use cannot be read, as it would then count as busy forever."""
    try:
        _logged_in()
        _holder(places(worker_paths))
    except OSError as error:
        raise WorkerError(f"podplay cannot tell whether the worker is in use: {error}.") from None
