"""Fits our messages to the callback that owns Ansible's stdout."""

from __future__ import annotations

from typing import Any

from ansible import constants

from ..output import report
from . import private


def fit_messages(task: Any) -> None:
    name = str(constants.config.get_config_value("DEFAULT_STDOUT_CALLBACK"))
    # A callback that hides some results prints a task's header only with its first result, so after all that we say.
    late = any(private.callback_option(name, f"display_{kind}_hosts") is False for kind in ("skipped", "ok"))
    report.display_with(
        to_stderr="json" in name.rpartition(".")[2], header=f"TASK [{task.get_name()}]" if late else None
    )
