"""A Kubernetes cluster. It gives no hosts, as pods exist only during a run and are not reached by SSH."""

from __future__ import annotations

from ...module_utils.protocol.wire import Json
from ..backends.kubernetes import machines
from . import Listing

_NO_WORKERS = (
    "This does not apply on Kubernetes, where there are run, status, logs, wait, collect and cancel. Use kubectl."
)


def fetch(options: Json) -> Json:
    return {}


def arrange(options: Json, fetched: Json, cached: bool) -> Listing:
    machines.choose(options)
    return Listing([], {"__podplay_kubernetes": options, "__podplay_no_workers": _NO_WORKERS})
