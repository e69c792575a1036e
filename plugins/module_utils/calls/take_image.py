"""Pulls a container image."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..system import containers

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Visit


def pull(visit: Visit, request: requests.Pull) -> answers.Pulled:
    return containers.pull(visit.engine(), request["ref"], request["wanted"])
