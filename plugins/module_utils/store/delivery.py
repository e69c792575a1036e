"""Sends a notice, and keeps a record for `status` if it cannot be delivered."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Container
from typing import TYPE_CHECKING, cast

from ..protocol.shapes import fits
from ..system import files, pools, webhook
from . import layout
from .interface import ObjectStore, StoreError, read_json, write_json

if TYPE_CHECKING:
    from ..diagnosis.notices import Notice
    from ..protocol.record import Undelivered
    from ..protocol.wire import Json

_log = logging.getLogger(__name__)
_URL_LOST = "its URL was kept only in the worker's memory, and was lost when the worker or podplay's daemon restarted"


def pod_subject(project: str, zone: str, pod: str) -> str:
    return f"{project}.{zone}.{pod}"


def send(
    url: str | None, notice: Notice, subject: str, objects: ObjectStore | None, folder: str | None = None
) -> str | None:
    """Posts a notice. If that fails, returns why, and also tries to record it in the store and in the folder.

    `subject` is a run's id, or from `pod_subject`.
    """
    if not (why := webhook.post(url, notice) if url else _URL_LOST):
        _log.info("The notice `%s` of %s is delivered.", notice.event, subject)
        return None
    _log.info("The notice `%s` of %s could not be delivered: %s.", notice.event, subject, why)
    name, record = f"{os.urandom(8).hex()}.json", {"event": notice.event, "time": time.time(), "why": why}
    if folder:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            files.write_json(os.path.join(folder, name), record)
    if objects:
        with contextlib.suppress(StoreError):
            write_json(objects, f"{layout.UNDELIVERED}{subject}/{name}", record)
    return why


def _checked(found: Json | None) -> Undelivered | None:
    shape = {"event": str, "time": lambda when: fits(when, float) and 0 < when < 1e10, "why": str}
    return cast("Undelivered", {key: found[key] for key in shape}) if found and fits(found, shape) else None


def undelivered_in(objects: ObjectStore, subjects: Container[str]) -> list[tuple[str, Undelivered]]:
    """Returns a store's records of these subjects, each with its subject."""
    names = [name for name in objects.list(layout.UNDELIVERED) if name.partition("/")[0] in subjects]
    found = pools.each(lambda name: _checked(read_json(objects, layout.UNDELIVERED + name)), names, 16)
    return [(name.partition("/")[0], each) for name, each in found.items() if each]
