"""The part of the startup script that runs as root: it restores the run's user and the host's set-up, and then resumes."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..gcp import rest
from ..protocol.desired_state import ROOT_SHELL, DesiredState, Host
from ..store import addresses
from ..system import files, metadata, os_settings, subprocesses
from ..system.files import WorkerError
from . import checksums
from .state_store import StateStore, UrlAllowlist

_GUEST_AGENT = 60.0  # it makes the users whose keys are in the metadata, a little after the boot
_TRIES = 9  # some two minutes


def open_state_store(store: str, folder: str, allowlist: Sequence[Any]) -> StateStore:
    return StateStore(addresses.open_store(store, tries=_TRIES), folder, UrlAllowlist(*allowlist))


def checked_state(state_store: StateStore) -> DesiredState | None:
    """Returns the desired state if it has unattended runs. Refuses one whose hosts differ from the metadata's checksum."""
    desired, _ = state_store.read()
    if not desired or not desired["runs"] or desired["attended"]:
        return None
    checksums.require(desired["hosts"], checksums.of_this_pod()["hosts"], "The user or the set-up of the pod's hosts")
    return desired


def worker_number(desired: DesiredState) -> int:
    names = [name for name, _ in desired["recipe"]["slices"]]
    what = "which worker this is"
    number = metadata.wait_for(metadata.worker_number, what) if len(desired["hosts"]) > len(names) else 0
    name = metadata.wait_for(lambda: metadata.tpu_env().get("NODE_ID"), what) if len(names) > 1 else names[0]
    if name not in names:
        raise WorkerError(f"The metadata calls this slice {name}, which is not part of the pod.")
    return names.index(name) * len(desired["hosts"]) // len(names) + number


@contextlib.contextmanager
def reporting(state_store: StateStore) -> Iterator[None]:
    """Records a failure in the desired state, and exits. The next tick reads it, and deletes a pod that a tick asked for."""
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, (WorkerError, OSError, rest.Failure)) else repr(error)
        why = f"{metadata.get('instance/name')}: {message[-1500:]}"
        print(f"podplay: nothing is resumed. {why}", file=sys.stderr, flush=True)
        state_store.update(lambda desired: desired.update({"trouble": desired["trouble"] or why}))
        raise SystemExit(1) from None


def _account(user: str) -> list[str]:
    """Returns a user's fields of passwd, or none. A new process is asked, as the guest agent rewrites nsswitch.conf."""
    return subprocesses.attempt(["getent", "passwd", "--", user]).stdout.split(":")[2:]


def _attributes(key: str) -> list[str]:
    """Returns the instance's value of a key of the metadata and then the project's, where they have one."""
    return list(filter(None, (metadata.ask(f"{where}/attributes/{key}") for where in ("instance", "project"))))


def _restore_user(host: Host) -> None:
    """Gives the run's user the account, groups and sudo that it had at the launch.

    Google's guest agent makes accounts a little after the boot, and OS Login grants sudo only at an SSH login.
    """
    user, os_login = host["user"], [*_attributes("enable-oslogin"), ""][0].lower() == "true"
    has_key = any(line.startswith(f"{user}:") for keys in _attributes("ssh-keys") for line in keys.splitlines())
    deadline = time.monotonic() + _GUEST_AGENT
    while (os_login or has_key) and not _account(user) and time.monotonic() < deadline:
        time.sleep(0.5)
    if not _account(user):
        made = subprocesses.attempt(["useradd", "--create-home", "--shell", "/bin/bash", "--", user])
        if not _account(user):
            raise WorkerError(f"The user {user} cannot be made: {made.stderr.strip()}")
    uid, gid, _, home, _ = _account(user)
    if not os.path.isdir(home):  # OS Login leaves that to the first login
        os.makedirs(home, 0o750)
        os.chown(home, int(uid), int(gid))
    for group in host["groups"]:
        subprocesses.attempt(["gpasswd", "--add", user, group])  # which fails for a group that this VM does not have
    if host["sudo"] and subprocesses.attempt(["runuser", "-u", user, "--", *ROOT_SHELL]).returncode:
        # OS Login judges its own file again at the user's next login.
        path = f"/var/google-sudoers.d/{user}" if os_login else "/etc/sudoers.d/podplay"
        os_settings.Changes(False).file("sudo", path, f"#{uid} ALL=(ALL) NOPASSWD: ALL\n")


def read_etc_environment() -> None:
    """Sets the variables of /etc/environment, as PAM does for an SSH login and not for runuser."""
    for line in files.read_text("/etc/environment").splitlines():
        if found := re.fullmatch(r"""\s*(?:export )?(\w+)=(["']?)(.*?)\2""", line.partition("#")[0]):
            os.environ[found[1]] = found[3]


def _as_user(host: Host, *args: str) -> list[str]:
    """Returns the command that resumes the runs in a login of their user, which brings that user's limits."""
    top = __name__.rsplit(".", 2)[0]
    program = (
        f"import sys;sys.path.insert(0,sys.argv[1]);from {top}.reconciler import resume;resume.main(*sys.argv[2:])"
    )
    argv = [sys.executable, "-I", "-S", "-c", program, __file__.rsplit(os.sep, 3)[0], *args]
    return ["runuser", "--login", "-c", f"exec {shlex.join(argv)}", host["user"]]


def main(store: str, folder: str, allowlist: Sequence[Any]) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a closed input would look like a controller that has left
    state_store = open_state_store(store, folder, allowlist)
    with reporting(state_store):
        if not (desired := checked_state(state_store)):
            return
        worker = worker_number(desired)
        host = desired["hosts"][worker]
        _restore_user(host)
        if host["set_up"]:
            os_settings.converge(os_settings.Changes(False), host["set_up"])
        if code := subprocess.call(_as_user(host, store, folder, json.dumps(allowlist), str(worker))):
            raise WorkerError(f"The process that resumes the runs as {host['user']} exited with {code}.")
