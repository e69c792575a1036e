"""The operating system's settings that long jobs need. Runs as root, and changes only what differs."""

from __future__ import annotations

import glob
import json
import os
import re
import time
from typing import TYPE_CHECKING

from . import files, policy, subprocesses, systemd
from . import mounts as mounting
from .files import WorkerError

if TYPE_CHECKING:
    from ..protocol.requests import Mount, PrepareHost

_LOCK_TIMEOUT = 900.0
_LOCKED = re.compile(r"Could not get lock|Unable to (acquire|lock)")
GCSFUSE_ARCHIVE = "https://packages.cloud.google.com/apt"
_GCSFUSE_LIST = "/etc/apt/sources.list.d/podplay-gcsfuse.list"
_HUGE_PAGES = "/sys/kernel/mm/transparent_hugepage/enabled"
_NOTE = mounting.NOTE


def missing_packages(packages: list[str]) -> list[str]:
    if not packages:
        return []
    names = {package: package.partition("=")[0] for package in packages}
    listing = subprocesses.attempt(
        ["dpkg-query", "-W", "-f=${Package} ${Version} ${db:Status-Status}\n", "--", *names.values()]
    )
    rows = [row.split() for row in listing.stdout.splitlines() if row.endswith(" installed")]
    present = {row[0] for row in rows} | {f"{row[0]}={row[1]}" for row in rows}
    return [package for package in packages if package not in present]


def _apt_get(*args: str) -> str | None:
    """Runs apt-get, waiting for its locks. Returns the end of its stderr if it failed."""
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while True:
        result = subprocesses.attempt(
            ["apt-get", "-q", *args], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"}
        )
        if not (result.returncode and _LOCKED.search(result.stderr) and time.monotonic() < deadline):
            return result.stderr.strip()[-2000:] if result.returncode else None
        time.sleep(2)


def _has_gcsfuse_source() -> bool:
    """Returns whether the site has its own apt source for gcsfuse. apt refuses two that name different keys."""
    paths = {"/etc/apt/sources.list", *glob.glob("/etc/apt/sources.list.d/*")} - {_GCSFUSE_LIST}
    texts = [files.read_text(path) for path in paths if path.endswith((".list", ".sources"))]
    return any(re.search(r"(?m)^(deb|Suites:)[^#\n]*\sgcsfuse-", text) for text in texts)


def _add_gcsfuse_source() -> None:
    """Adds gcsfuse's apt source and key. Debian and Ubuntu lack gcsfuse, and Google's images lack both of these."""
    import http.client
    import urllib.request

    release = re.search(r'(?m)^VERSION_CODENAME="?(\w+)', files.read_text("/etc/os-release"))
    if not release:
        raise WorkerError(
            "/etc/os-release names no release, so gcsfuse's apt source is unknown. Install gcsfuse yourself."
        )
    try:
        with urllib.request.urlopen(f"{GCSFUSE_ARCHIVE}/doc/apt-key.gpg", timeout=60) as reply:
            key = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise WorkerError(
            f"gcsfuse's key cannot be fetched from {GCSFUSE_ARCHIVE}: {error}. "
            "A worker with no external address needs Cloud NAT."
        ) from None
    # apt goes by a key's suffix, and this one has been served in both forms.
    keyring = "/usr/share/keyrings/podplay-gcsfuse" + (".asc" if key.lstrip().startswith(b"-----") else ".gpg")
    source = f"deb [signed-by={keyring}] {GCSFUSE_ARCHIVE} gcsfuse-{release[1]} main\n"
    for path, content in ((keyring, key), (_GCSFUSE_LIST, source.encode())):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
        os.chmod(path, 0o644)  # apt reads them as a user of its own


def install_packages(packages: list[str]) -> None:
    if own_source := "gcsfuse" in packages and not _has_gcsfuse_source():
        _add_gcsfuse_source()
    stale = _apt_get("update")  # one broken source need not stop an install from the others
    if stderr := _apt_get("install", "-y", "--no-install-recommends", "--", *packages):
        if own_source:  # left in place, the source might make every later `apt-get update` fail
            files.remove(_GCSFUSE_LIST)
        raise WorkerError("\n".join(filter(None, [f"apt could not install {', '.join(packages)}:", stale, stderr])))


class Changes:
    def __init__(self, check_mode: bool) -> None:
        self.check_mode = check_mode
        self.made: list[str] = []
        self.diffs: list[dict[str, str]] = []

    def needed(self, name: str, lacking: object) -> bool:
        """Notes a change if something is lacking, and returns whether to make it."""
        if lacking:
            self.made.append(name)
        return bool(lacking) and not self.check_mode

    def file(self, name: str, path: str, content: str, secret: bool = False) -> bool:
        if (before := files.read_text(path)) != content and not secret:
            self.diffs.append({"before_header": path, "after_header": path, "before": before, "after": content})
        if not self.needed(name, before != content):
            return False
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.podplay~", "w") as file:
            file.write(content)
        os.chmod(f"{path}.podplay~", 0o644)
        os.replace(f"{path}.podplay~", path)
        return True


def converge(changes: Changes, request: PrepareHost) -> None:
    linger(changes, request["user"])
    raise_limits(changes, request["open_files"])
    set_runtime_files(changes, request["huge_pages"], request["driver_logs"])
    rotate_logs(changes)
    missing = missing_packages(request["packages"]) + mounting.lacking_helpers(request["mounts"])
    if changes.needed("packages", missing):
        install_packages(missing)
    mount_all(changes, request["mounts"], request["user"])
    if request["policy"] is not None:
        set_policy(changes, request)


def set_policy(changes: Changes, request: PrepareHost) -> None:
    changes.file("policy", policy.FILE, json.dumps(request["policy"], indent=2, sort_keys=True) + "\n")
    if "notify" in request:
        changes.file("policy", policy.URL_FILE, request["notify"] or "", secret=True)
    if not changes.check_mode:
        os.chmod(os.path.dirname(policy.FILE), 0o755)  # whatever root's umask is


def raise_limits(changes: Changes, open_files: int) -> None:
    # A login fails outright if this limit is above the kernel's.
    most = min(open_files, int(files.read_text("/proc/sys/fs/nr_open") or open_files))
    limits = [f"{who} - nofile {most}\n{who} - memlock unlimited\n" for who in ("*", "root")]
    changes.file("limits", "/etc/security/limits.d/90-podplay.conf", _NOTE + "".join(limits))


def mount_all(changes: Changes, mounts: list[Mount], user: str) -> None:
    """Mounts each mount, and makes it permanent only once it has worked, or the next boot would do what was refused."""
    for count, mount in enumerate(mounts, 1):
        if not mounting.is_mounted(mount["path"]):
            mounting.check(mount)
            if changes.needed("mounts", True):
                mounting.mount(mount, user)
        changed = _set_unit(changes, mount)
        changed |= changes.file("mounts", "/etc/fstab", mounting.fstab(files.read_text("/etc/fstab"), mounts[:count]))
        if changed:
            systemd.tell("daemon-reload")


def _set_unit(changes: Changes, mount: Mount) -> bool:
    """Writes a bucket's mount unit, or removes ours for another mount, as it would override fstab.

    Returns whether anything changed. The unit is only wanted at boot, so its failure stops nothing.
    """
    name = mounting.unit_name(mount)
    path, link = f"{systemd.UNITS}/{name}", f"{systemd.UNITS}/remote-fs.target.wants/{name}"
    if mount["kind"] != "bucket":
        if stale := changes.needed("mounts", files.read_text(path).startswith(_NOTE)):
            files.remove(link)
            files.remove(path)
        return stale
    written = changes.file("mounts", path, mounting.unit(mount))
    if linked := changes.needed("mounts", not os.path.islink(link)):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(path, link)
    return written or linked


def linger(changes: Changes, user: str) -> None:
    marker = f"{systemd.LINGERING}/{user}"
    if changes.needed("lingering", not os.path.exists(marker)):
        subprocesses.attempt(["loginctl", "enable-linger", user])
        os.makedirs(os.path.dirname(marker), exist_ok=True)
        open(marker, "a").close()  # where logind is not running, it reads this when it starts


def set_runtime_files(changes: Changes, huge_pages: bool, driver_logs: str) -> None:
    """Sets up huge pages and the driver's log folder, now and through systemd-tmpfiles after a reboot."""
    rules = f'd "{driver_logs}" 1777 root root -\n'
    if huge_pages:
        rules += f"w {_HUGE_PAGES} - - - - always\n"
    changes.file("boot settings", "/etc/tmpfiles.d/podplay.conf", _NOTE + rules)
    if changes.needed("huge pages", huge_pages and "[always]" not in (files.read_text(_HUGE_PAGES) or "[always]")):
        with open(_HUGE_PAGES, "w") as file:
            file.write("always")
    if changes.needed("driver logs", not os.path.isdir(driver_logs) or os.stat(driver_logs).st_mode & 0o7777 != 0o1777):
        os.makedirs(driver_logs, exist_ok=True)
        folder = os.open(driver_logs, os.O_RDONLY | os.O_NOFOLLOW)  # it lies in /tmp, where anyone can leave a link
        os.fchmod(folder, 0o1777)
        os.close(folder)


def rotate_logs(changes: Changes) -> None:
    """Limits the system logs' size, as the TPU driver's messages can fill a boot disk between two weekly rotations."""
    rsyslog = files.read_text("/etc/logrotate.d/rsyslog")
    if rsyslog and "maxsize" not in rsyslog:  # logrotate refuses a second rule for the same log, so this one is changed
        changes.file(
            "log rotation", "/etc/logrotate.d/rsyslog", re.sub(r"(?m)^([^#\n]*\{)[ \t]*$", r"\1\n\tmaxsize 1G", rsyslog)
        )
    hourly = _NOTE + "[Timer]\nOnCalendar=\nOnCalendar=hourly\nAccuracySec=1m\n"
    if changes.file("log rotation", "/etc/systemd/system/logrotate.timer.d/podplay.conf", hourly):
        systemd.tell("daemon-reload")
    if changes.file(
        "log rotation", "/etc/systemd/journald.conf.d/podplay.conf", _NOTE + "[Journal]\nSystemMaxUse=1G\n"
    ):
        systemd.tell("try-restart", "systemd-journald")
