"""systemd's units and logins. Where it is not running, the units' files wait for it."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time

from . import files, procs, subprocesses

UNITS = "/etc/systemd/system"
LINGERING = "/var/lib/systemd/linger"
# systemd signals every process of a unit that it stops. This signal is ignored by default, so a job does not notice it.
STOP_SIGNAL = signal.SIGURG
_SCOPE = {
    "KillSignal": ["i", str(int(STOP_SIGNAL))],
    "TimeoutStopUSec": ["t", str(600 * 10**6)],
    "TasksMax": ["t", str(2**64 - 1)],  # no limit, as for a login
    "CollectMode": ["s", "inactive-or-failed"],
}
# At a shutdown these stop only after the job has saved, and its logs and notice have left.
_NEEDED = ["network.target", "network-online.target", "nss-lookup.target", "remote-fs.target", "dbus.service"]
_MOVE_LIMIT = 5.0
_LONGEST_NAME = 256  # of a unit


def is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def tell(*args: str) -> None:
    if is_running():
        subprocesses.run(["systemctl", *args])


def escaped(path: str) -> str:
    """As `systemd-escape --path` has it."""
    name = re.sub(rb"^\.|[^A-Za-z0-9:_./]", lambda found: b"\\x%02x" % found[0][0], os.fsencode(path).strip(b"/"))
    return name.decode().replace("/", "-")


def _write(path: str, content: str) -> None:
    if content:
        with open(path, "w") as file:
            file.write(content)
        os.chmod(path, 0o644)
    else:
        files.remove(path)
    tell("daemon-reload")


def start_once(name: str, content: str) -> str:
    """Starts a unit without enabling it. If it fails, its file is put back as it was, and its journal is returned."""
    path, began = f"{UNITS}/{name}", int(time.time())
    before = files.read_text(path)
    _write(path, content)
    started = subprocesses.attempt(["systemctl", "start", "--", name])
    if not started.returncode:
        return ""
    journal = subprocesses.attempt(
        ["journalctl", "-q", "--no-pager", "--output=cat", f"--since=@{began}", f"--unit={name}"]
    )
    _write(path, before)
    return journal.stdout or started.stderr


def _mount_units() -> list[str]:
    """Returns the units of fstab's mounts. No target waits for one that has `nofail`, as most data disks have."""
    points = re.findall(r"(?m)^[ \t]*[^#\s]\S*[ \t]+(/\S+)", files.read_text("/etc/fstab"))
    paths = [re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), point) for point in points]
    return [name for path in paths if len(name := f"{escaped(os.path.normpath(path))}.mount") < _LONGEST_NAME]


def _cgroup() -> str:
    return files.read_text("/proc/self/cgroup")


def _start_scope(busctl: list[str], properties: dict[str, list[str]]) -> bool:
    """Moves this process into a new scope unit, and returns whether that worked."""
    manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"]
    # A systemd that knows OOMPolicy would stop the whole scope when the kernel kills one process. Older ones refuse it.
    for optional in ({"OOMPolicy": ["s", "continue"]}, {}):
        name, given = f"podplay-{os.urandom(4).hex()}.scope", {**_SCOPE, **properties, **optional}
        given["PIDs"] = ["au", "1", str(os.getpid())]
        words = [word for key, value in given.items() for word in (key, *value)]
        call = ["StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail", str(len(given)), *words, "0"]
        started = subprocesses.attempt([*busctl, "call", *manager, *call])
        if "OOMPolicy" not in started.stderr:
            break
    deadline = time.monotonic() + _MOVE_LIMIT
    while not started.returncode and name not in _cgroup() and time.monotonic() < deadline:
        time.sleep(0.005)
    return name in _cgroup()


def leave_login() -> None:
    """Moves this process out of its login, into a scope unit that outlives the login and is stopped by STOP_SIGNAL.

    In a login's scope, systemd would send TERM and HUP to every process of a job at a shutdown, and at the logout too
    with KillUserProcesses. The system's manager is asked first, as Ubuntu gives a user's manager only 5 s to stop.
    """
    has_left = re.search(r"/(podplay-\w+\.scope|user@\d+\.service)", _cgroup())
    if not is_running() or (has_left and not re.search(r"/podplay-\w+\.service", _cgroup())):
        return
    uid, sudo = os.getuid(), ["sudo", "-n"] if os.getuid() else []
    if not _lingers():  # without it, a logout removes the user's shared memory, and their manager stops or never starts
        enable = ["loginctl", "--no-ask-password", "enable-linger", str(uid)]
        if subprocesses.attempt(enable).returncode:
            subprocesses.attempt([*sudo, *enable])
    after = [*_NEEDED, *_mount_units()]
    of_system = {"Slice": ["s", f"user-{uid}.slice"], "After": ["as", str(len(after)), *after]}
    if not _start_scope([*sudo, "busctl"], of_system) and not (_lingers() and _start_scope(["busctl", "--user"], {})):
        print(
            "podplay: this process stays in its login session, so a logout may end it. "
            "Moving it out needs passwordless sudo or `loginctl enable-linger`.",
            flush=True,
        )


def _lingers() -> bool:
    return os.path.exists(os.path.join(LINGERING, procs.user_name(os.getuid())))


def can_start_at_boot() -> bool:
    return is_running() and _lingers()


def _quoted(word: str) -> str:
    """Quotes one word of a unit's command line."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("$", "$$") + '"'


def keep_starting(command: list[str], lock: str) -> None:
    """Has the user's own systemd run a command at every boot, and whenever the process that has a lock file open ends.

    The command gets the variables of a login. It waits for the boot to finish, and so for every mount, but not for ever.
    """
    import pwd
    import shlex
    import zlib

    if not can_start_at_boot():
        return
    account, name = pwd.getpwuid(os.getuid()), f"podplay-{zlib.crc32(os.fsencode(lock)):08x}"
    start = " ".join(map(_quoted, [account.pw_shell or "/bin/sh", "-lc", f"exec {shlex.join(command)}"]))
    about = "[Unit]\nDescription=Start podplay's daemon if it has work\n"
    wait = "ExecStartPre=-/usr/bin/env timeout 120 systemctl is-system-running --wait --quiet\n"
    units = {
        f"{name}.service": f"{about}[Service]\nType=exec\nTimeoutStartSec=200\nKillMode=process\n{wait}ExecStart={start}\n",
        f"{name}.path": f"{about}[Path]\nPathChanged={lock.replace('%', '%%')}\n",
    }
    folder, env = (
        f"{account.pw_dir}/.config/systemd/user",
        {**os.environ, "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"},
    )
    if any(files.read_text(f"{folder}/{unit}") != content for unit, content in units.items()):
        os.makedirs(f"{folder}/default.target.wants", exist_ok=True)
        for unit, content in units.items():
            with contextlib.suppress(FileExistsError):
                os.symlink(f"../{unit}", f"{folder}/default.target.wants/{unit}")
            with open(f"{folder}/{unit}", "w") as file:
                file.write(content)
        subprocesses.run(["systemctl", "--user", "daemon-reload"], env=env)
    subprocesses.run(["systemctl", "--user", "start", f"{name}.path"], env=env)
