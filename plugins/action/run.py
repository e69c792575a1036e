"""The module podplay.tpu.run, which runs on the controller."""

from __future__ import annotations

from typing import Any, cast

from ..doc_fragments.run import ModuleDocFragment
from ..module_utils.diagnosis.status import Status, SweepStatus
from ..modules.run import DOCUMENTATION
from ..plugin_utils import home
from ..plugin_utils.ansible_api.cloud_action import documented_options
from ..plugin_utils.ansible_api.run_action import RunAction, described, with_whole_sweeps
from ..plugin_utils.ansible_api.task_barrier import TaskResult
from ..plugin_utils.model import naming, values
from ..plugin_utils.model.errors import PodplayError
from ..plugin_utils.output import report


class ActionModule(RunAction):
    ARGUMENTS = documented_options(ModuleDocFragment.DOCUMENTATION) | documented_options(DOCUMENTATION)

    def perform(self, args: dict[str, Any]) -> TaskResult:
        state, word = args.pop("state"), str(args["name"])
        is_id, owner = naming.is_id(word), home.owner()
        runs = self.runs(args)
        known = [each for each in (*with_whole_sweeps(runs), *runs) if is_id or not _never_started(each)]
        found = next(
            (each for each in known if word == each["run"] or (word, owner) == (each["name"], each["owner"])), None
        )
        if not found and is_id:
            raise PodplayError(f"The pod has no run {word}. To start a run, give it a name and not an id.")
        if not found:
            return {"changed": False, **described(None)} if state == "cancelled" else self._start(args, state)
        if "script_args" in self._task.args and found.get("args") not in (
            None,
            values.words(args["script_args"] or []),
        ):
            report.warn(f"The run {word} exists with other arguments, and is kept. For a new run, give a new name.")
        before, options = described(found), {**args, "name": None, "run": found["run"]}
        if state == "started" or (state == "cancelled" and before["ended"]):
            return {"changed": False, **before}
        if self._task.check_mode and not before["ended"]:
            return {"changed": state == "cancelled", **before}
        if state == "cancelled":
            return {"changed": True, **described(self.step("cancel", options)["status"])}
        if self._task.check_mode:
            return {"changed": False, **before}
        return _judged({**self.step("wait", options), "changed": False})

    def _start(self, args: dict[str, Any], state: str) -> TaskResult:
        step = self.step("start_and_follow" if state == "finished" else "start", {**args, "detach": state == "started"})
        if not step["run"]:  # check mode
            return {"changed": True, **described(None)}
        if state == "finished":
            return _judged({**step, "changed": True})
        started = next(each for each in with_whole_sweeps(self.runs(args)) if each["run"] == step["run"])
        return {"changed": True, **described(started)}


def _never_started(status: Status | SweepStatus) -> bool:
    """Returns whether a launch was cut short and taken back, so that its name is free for another try."""
    runs = cast(list[Status], status.get("trials", [status]))
    return all(each["cause"] and each["cause"]["kind"] == "undone" and each["attempt"] == 1 for each in runs)


def _judged(verdict: TaskResult) -> TaskResult:
    result = {"changed": verdict["changed"], "exit_code": verdict["exit_code"], **described(verdict["status"])}
    return {**result, "failed": True, "msg": verdict["report"]} if verdict["exit_code"] else result
