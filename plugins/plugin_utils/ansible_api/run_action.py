"""The base class of the actions `run` and `run_info`, which take the steps of the role `job` from any host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ansible.plugins.action import ActionBase

from ...module_utils.diagnosis import sweeps
from ...module_utils.diagnosis.status import Status, SweepStatus
from ...module_utils.protocol.states import LIVE_STATES
from ..model.settings import Settings
from ..output import report
from . import background, host_results
from .batching import StepRunner
from .play import Passwords, Play, fit_messages
from .task_barrier import TaskResult


def described(status: Status | SweepStatus | None) -> TaskResult:
    if not status:
        return {"run": None, "state": None, "ended": False, "status": None}
    return {
        "run": status["run"],
        "state": status["state"],
        "ended": status["state"] not in LIVE_STATES,
        "status": status,
    }


def with_whole_sweeps(runs: list[Status]) -> list[Status | SweepStatus]:
    """Returns the runs, with each sweep in place of its trials."""
    grouped: dict[str, list[Status]] = {}
    for each in runs:
        grouped.setdefault(each.get("sweep", each["run"]), []).insert(0, each)
    return [sweeps.status(some) if "sweep" in some[0] else some[0] for some in grouped.values()]


class RunAction(ActionBase):
    _requires_connection = False
    _supports_async = True
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]]
    _variables: dict[str, Any]

    def perform(self, args: dict[str, Any]) -> TaskResult:
        raise NotImplementedError

    def step(self, name: str, options: Mapping[str, Any]) -> TaskResult:
        """Takes a step, with each option in place of the variable podplay_OPTION. Raises what the step does."""
        given = {f"podplay_{option}": value for option, value in options.items() if value is not None}
        passwords = Passwords(self._play_context.password, self._play_context.become_pass)
        outcome = StepRunner(Play(self._task, self._variables, self._templar, passwords, given), name).once(None)[0]
        if outcome.problem:
            raise outcome.problem
        return host_results.whole(outcome)

    def runs(self, args: Mapping[str, Any]) -> list[Status]:
        where = {option: args.get(option) for option in ("pod", "zone", "project", "store")}
        found: list[Status] = self.step("find", where)["runs"]
        return found

    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables, args = task_vars or {}, self.validate_argument_spec(self.ARGUMENTS)[1]
        # The steps read the settings as they were written. Ansible's check would turn the commit 0123456 into other text.
        args.update({name: value for name, value in self._task.args.items() if hasattr(Settings, name)})
        fit_messages(self._task)
        if self._task.no_log:
            report.silence()
        result = background.run(self, lambda: self.perform(args))
        return {**described(None), **result} if result.get("failed") else result  # for `until`
