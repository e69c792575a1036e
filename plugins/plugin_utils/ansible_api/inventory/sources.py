"""The values of the option `source`."""

from __future__ import annotations

from collections.abc import Callable

from ...model.inventory import Options
from . import cloud, kubernetes, practice
from .hosts import Cache, Hosts

SOURCES: dict[str, Callable[[Options, Cache], Hosts]] = {
    "cloud": cloud.hosts,
    "local": practice.hosts,
    "kubernetes": kubernetes.hosts,
}
