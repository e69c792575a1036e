"""Brings the claimed checkout to a snapshot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..workspace import checkout
from ..workspace.slots import Slot

if TYPE_CHECKING:
    from ..protocol import requests
    from .visit import Visit


def fetch(visit: Visit, request: requests.Fetch) -> str:
    slot = Slot(visit.root, request["code"], visit.held_claim().slot)
    return checkout.fetch(slot.checkout, request["url"], request["commit"])


def check_out(visit: Visit, request: requests.CheckOut) -> str | None:
    slot = Slot(visit.root, request["code"], visit.held_claim().slot)
    return checkout.check_out(slot, request["code"], visit.upload(), request["afresh"])
