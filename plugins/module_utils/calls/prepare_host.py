"""Gives the operating system what long jobs need. It is asked of an agent that runs as root."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..system import apt, mounts, os_settings

if TYPE_CHECKING:
    from ..protocol import requests
    from .visit import Visit


def apply(visit: Visit, request: requests.PrepareHost) -> list[str]:
    changes = os_settings.Changes(request["pretend"])
    os_settings.linger(changes, request["user"])
    os_settings.raise_limits(changes, request["open_files"])
    os_settings.set_runtime_files(changes, request["huge_pages"], request["driver_logs"])
    os_settings.rotate_logs(changes)
    missing = apt.missing(request["packages"]) + mounts.lacking_helpers(request["mounts"])
    if changes.needed("packages", missing):
        apt.install(missing)
    os_settings.mount_all(changes, request["mounts"], request["user"])
    return changes.made
