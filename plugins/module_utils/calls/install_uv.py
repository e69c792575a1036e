"""Installs uv, from a wheel that the worker downloads or the controller uploads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..workspace import uv_binary

if TYPE_CHECKING:
    from ..protocol import requests
    from .visit import Visit


def install(visit: Visit, request: requests.InstallUv) -> None:
    if request["url"]:
        uv_binary.download(visit.root, request["version"], request["sha256"], request["url"])
    else:
        uv_binary.install(visit.root, request["version"], request["sha256"], visit.upload())
