"""The module podplay.tpu.run_info, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..modules.run_info import DOCUMENTATION
from ..plugin_utils import home
from ..plugin_utils.ansible_api.cloud_action import documented_options
from ..plugin_utils.ansible_api.run_action import RunAction, described, with_whole_sweeps
from ..plugin_utils.ansible_api.task_barrier import TaskResult
from ..plugin_utils.model import naming


class ActionModule(RunAction):
    ARGUMENTS = documented_options(DOCUMENTATION)

    def perform(self, args: dict[str, Any]) -> TaskResult:
        word, runs = str(args["name"] or ""), self.runs(args)
        found = [
            each
            for each in (runs if naming.is_trial(word) else with_whole_sweeps(runs))
            if word in ("", each["run"], each["name"])
            and args["owner"] in (None, each["owner"], each["owner"].partition("@")[0])
            and (not args["states"] or each["state"] in args["states"])
        ]
        latest = max(found, key=lambda each: (each["owner"] == home.owner(), each["run"]), default=None)
        return {"changed": False, "runs": found, **described(latest)}
