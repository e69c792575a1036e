"""Gives the keyword `async` to an action plugin that works on the controller.

Ansible's own wrapper is for modules. This writes the same status file, which `async_status` reads, as Ansible itself
does for a `poll` above 0. A watcher process keeps the time limit. Its child does the work, and so keeps one parent.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...module_utils.system import files, forks
from ..model.errors import Exit, PodplayError, explained
from . import host_results, private
from .task_barrier import TaskResult


def run(action: Any, work: Callable[[], TaskResult]) -> TaskResult:
    """Returns the result of `work`, or with `async`, starts it in the background and returns its job id.

    The action's class has to set `_supports_async`. In the background, warnings go into the result and all other
    messages are dropped. An exception of `work` becomes a failed result either way.
    """
    if not (limit := private.async_limit(action)):
        return _result_of(work)
    return _result_of(lambda: _start(action, work, limit))


def _failure(error: Exception) -> TaskResult:
    return host_results.failure(explained(error))


def _result_of(work: Callable[[], TaskResult]) -> TaskResult:
    try:
        return work()
    except Exception as error:
        return _failure(error)


def _start(action: Any, work: Callable[[], TaskResult], limit: int) -> TaskResult:
    if not (folder := private.async_folder(action)):
        raise PodplayError(
            "This task works on the controller, but Ansible would look for its `async` job on the host. "
            "Give it `delegate_to: localhost`, and any `async_status` task too."
        )
    job = f"j{os.urandom(6).hex()}"
    path = os.path.join(os.path.expanduser(folder), job)
    status = {"started": True, "finished": False, "ansible_job_id": job, "results_file": path}
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        files.write_json(path, status)
    except OSError as error:
        raise PodplayError(
            f"The `async` job cannot be kept in {folder}: {error.strerror}. Drop `become`, or set ansible_async_dir."
        ) from None
    forks.fork(lambda: _watch(work, limit, path, status))
    return {**status, "changed": True}


def _detach() -> None:
    """Lets go of all that belongs to the playbook, whose caller may be waiting for its output to close."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in {0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {nothing}:
        os.dup2(nothing, fd, inheritable=fd <= 2)  # not closed, since Python's objects still have these numbers
    sys.stdout = sys.stderr = os.fdopen(nothing, "w")
    private.display_directly()
    os.environ.pop("PODPLAY_CHANNEL", None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def _with_warnings(work: Callable[[], TaskResult]) -> TaskResult:
    warnings: list[str] = []
    vars(Display())["warning"] = lambda msg, *_, **__: warnings.append(str(msg))
    result: TaskResult = json.loads(json.dumps(_result_of(work), default=str))
    return {**result, "warnings": [*result.get("warnings", []), *warnings]} if warnings else result


def _watch(work: Callable[[], TaskResult], limit: int, path: str, status: TaskResult) -> None:
    _detach()
    why = "The task's process was ended before it had a result."

    def finish(result: TaskResult) -> None:
        files.write_json(path, {**status, **result, "finished": True})

    def in_child() -> None:
        os.setsid()
        finish(_with_warnings(work))

    def time_out(*_: object) -> None:
        nonlocal why
        why = (
            f"The task did not end within its `async` limit of {limit} s. "
            "Any cloud request or run that it started carries on."
        )
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)

    with tempfile.TemporaryDirectory(prefix="podplay-", ignore_cleanup_errors=True) as scratch:
        vars(constants)["DEFAULT_LOCAL_TMP"] = scratch  # the playbook deletes its own as it ends
        child = forks.fork(in_child)
        signal.signal(signal.SIGALRM, time_out)
        signal.alarm(limit)
        if os.waitpid(child, 0)[1]:
            finish(_failure(PodplayError(why, Exit.INTERRUPTED)))
        signal.alarm(0)
