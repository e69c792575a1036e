"""Brings the claimed environment to a resolution."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..workspace import environment

if TYPE_CHECKING:
    from ..protocol import requests
    from ..protocol.job import Resolution, Resolved
    from .visit import Visit


def resolve(visit: Visit, request: requests.Resolve) -> Resolved:
    slot = visit.slot(request["code"])
    return environment.resolve(slot, request["packages"], request["uv"], request["uv_env"])


def recall(visit: Visit, request: requests.Recall) -> Resolution | None:
    return environment.recall(visit.root, request["resolution"])


def install(visit: Visit, request: requests.Install) -> None:
    slot = visit.slot(request["code"])
    environment.install(slot, request["packages"], request["uv"], request["uv_env"], request["resolution"])
