"""Checks before a launch that the controller and every worker can use the run's store."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from ...module_utils.diagnosis import text
from ...module_utils.protocol import calls
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.requests import CheckStore
from ...module_utils.store import addresses, folder
from ..model.errors import Exit, PodplayError
from ..output import report
from ..store.remote import TIMEOUT, Remote, needs_store, required
from ..transport.fleet import Fleet


def everywhere(remote: Remote, job: Job, connect: Callable[[], Fleet] | None, check_mode: bool) -> None:
    """Refuses a store that this machine or a worker may not use. One that is only down stops no run.

    A cluster has no `connect`. Its pods check the store as they start, and have no disk on which to outlast an outage.
    """
    if job["attempt"] == 1:
        job["store"] = remote.address
    if check_mode:
        report.say(f"Store: {remote.address}. Access to it is not checked, as a dry run writes nothing.")
        return
    with remote.for_launch(job) if connect else required():
        if not addresses.is_bucket(remote.address) and job["attempt"] == 1:
            folder.within(remote.address, TIMEOUT, lambda: _make_folder(remote.address))
        addresses.check_access(
            remote.objects, meanwhile=lambda mark: _on_workers(connect(), job, mark) if connect else None
        )


def _on_workers(fleet: Fleet, job: Job, mark: str) -> None:
    replies = fleet.call(calls.CHECK_STORE, CheckStore(store=str(job["store"]), mark=mark))
    outages = {number: why for number, why in replies.values.items() if why}
    if refusals := {**replies.refusals, **(outages if needs_store(job) else {})}:
        raise PodplayError(f"Not every worker can use the store.\n{text.fold(refusals)}", Exit.NOT_STARTED, refusals)
    if outages:
        report.warn(
            f"{text.fold(outages)}\nThe run goes ahead, and those workers upload it to the store once they can."
        )


def _make_folder(address: str) -> None:
    """Creates the store's folder but not its parents, as a missing parent more likely means a missing mount."""
    with contextlib.suppress(OSError):
        os.mkdir(address)
