"""Holds the lease in a pod's desired state for as long as a controller recovers a run. It lapses unless it is renewed."""

from __future__ import annotations

import contextlib
import fcntl
import logging
import os
import threading
import time
from collections.abc import Iterator

from ...module_utils.protocol.desired_state import DesiredState
from ...module_utils.reconciler import decisions
from ...module_utils.reconciler.reconcile import LEASE
from ...module_utils.reconciler.state_store import StateStore
from ...module_utils.store.interface import Outage, StoreError
from .. import home
from ..output import report
from .remote import as_error

_log = logging.getLogger(__name__)
_POLL = 1.0


def _has_died(holder: str | None) -> bool:
    """Returns whether the holder was a process of this machine that has died, so that nobody need wait for its lease."""
    try:
        with home.path("leases", str(holder)).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _take(state_store: StateStore, pod: str, holder: str) -> bool:
    """Takes or renews the lease, and returns whether `holder` has it."""

    def take(before: DesiredState | None) -> DesiredState | None:
        state = before or decisions.closed_state(pod)
        is_free = state["holder"] == holder or state["busy"] < time.time() or _has_died(state["holder"])
        return {**state, "holder": holder, "busy": time.time() + LEASE} if is_free else None

    state = state_store.replace(take)
    return bool(state and state["holder"] == holder)


def _await(state_store: StateStore, pod: str, holder: str, wait: bool) -> bool:
    told = False
    while True:
        try:
            if (taken := _take(state_store, pod, holder)) or not wait:
                return taken
        except StoreError as error:
            if not (wait and isinstance(error, Outage)):
                remedy = (
                    "Without the store, podplay cannot tell whether another process is recovering the run. "
                    "Nothing was changed."
                )
                raise as_error(error).framed(remedy=remedy) from None
            if not told:
                report.warn(f"{error} The recovery waits for the store, as another process may be recovering the run.")
            told = True
        time.sleep(_POLL)


@contextlib.contextmanager
def hold(state_store: StateStore, pod: str, wait: bool) -> Iterator[str | None]:
    """Yields the name under which this process holds the lease, or None if another holds it."""
    holder, over = os.urandom(8).hex(), threading.Event()

    def renew() -> None:
        while not over.wait(LEASE / 6):
            try:
                _take(state_store, pod, holder)
            except StoreError as error:
                _log.info("The lease was not renewed: %s", error)

    def release(state: DesiredState) -> None:
        if state["holder"] == holder:
            state["busy"] = 0.0

    with contextlib.ExitStack() as stack:
        stack.callback((alive := home.folder("leases") / holder).unlink)
        fcntl.flock(stack.enter_context(alive.open("w")), fcntl.LOCK_EX)
        if not _await(state_store, pod, holder, wait):
            yield None
            return
        (renewer := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield holder
        finally:
            over.set()
            renewer.join()
            with contextlib.suppress(StoreError):  # it lapses
                state_store.update(release)
