"""Debian packages, on a VM whose unattended upgrades may be holding apt's locks."""

from __future__ import annotations

import glob
import os
import re
import time

from . import files, programs
from .files import Refusal

_PATIENCE = 900.0
_LOCKED = re.compile(r"Could not get lock|Unable to (acquire|lock)")


def missing(packages: list[str]) -> list[str]:
    if not packages:
        return []
    names = {package: package.partition("=")[0] for package in packages}
    listing = programs.attempt(
        ["dpkg-query", "-W", "-f=${Package} ${Version} ${db:Status-Status}\n", "--", *names.values()]
    )
    rows = [row.split() for row in listing.stdout.splitlines() if row.endswith(" installed")]
    present = {row[0] for row in rows} | {f"{row[0]}={row[1]}" for row in rows}
    return [package for package in packages if package not in present]


def _apt_get(*args: str) -> str | None:
    """What it complained of, if it failed."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        result = programs.attempt(
            ["apt-get", "-q", *args], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"}
        )
        if not (result.returncode and _LOCKED.search(result.stderr) and time.monotonic() < deadline):
            return result.stderr.strip()[-2000:] if result.returncode else None
        time.sleep(2)


def _add_gcsfuse_source() -> None:
    """gcsfuse is published beside the Cloud SDK and under the same key, and Google's images have that source."""
    sources = "\n".join(map(files.read_text, glob.glob("/etc/apt/sources.list.d/*.list")))
    sdk = re.search(r"(?m)^(deb .*) cloud-sdk\S* main", sources)
    release = re.search(r"(?m)^VERSION_CODENAME=(\w+)", files.read_text("/etc/os-release"))
    if sdk and release and "gcsfuse" not in sources:
        with open("/etc/apt/sources.list.d/gcsfuse.list", "w") as file:
            file.write(f"{sdk[1]} gcsfuse-{release[1]} main\n")


def install(packages: list[str]) -> None:
    if "gcsfuse" in packages:
        _add_gcsfuse_source()
    stale = _apt_get("update")  # one broken source need not stop an install from the others
    if complaint := _apt_get("install", "-y", "--no-install-recommends", "--", *packages):
        raise Refusal("\n".join(filter(None, [f"apt could not install {', '.join(packages)}:", stale, complaint])))
