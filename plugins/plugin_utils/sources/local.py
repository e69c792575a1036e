"""The practice pod: a pod's shape, as processes on this machine."""

from __future__ import annotations

import sys

from ...module_utils.protocol.wire import Json
from ..model import accelerators
from . import Listed, Listing


def fetch(options: Json) -> Json:
    return {}


def arrange(options: Json, fetched: Json, cached: bool) -> Listing:
    shape = accelerators.parse(options["accelerator_type"] or "v4-32")
    worker: Json = {
        "tpu_slice": 0,
        "tpu_project": None,
        "tpu_zone": None,
        "tpu_accelerator_type": shape.name,
        "tpu_state": "READY",
        "tpu_labels": {},
        "tpu_internal_ip": "127.0.0.1",
        "tpu_external_ip": None,
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "__podplay_practice": True,
    }
    return Listing([Listed("practice", [worker] * shape.workers, {})], {})
