"""Brings the claimed checkout to a snapshot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..workspace import checkout

if TYPE_CHECKING:
    from ..protocol import requests
    from .visit import Visit


def fetch(visit: Visit, request: requests.Fetch) -> str:
    slot = visit.slot(request["code"])
    return checkout.fetch(slot.checkout, request["url"], request["commit"])


def check_out(visit: Visit, request: requests.CheckOut) -> str | None:
    slot = visit.slot(request["code"])
    return checkout.check_out(slot, request["code"], visit.upload(), request["afresh"])
