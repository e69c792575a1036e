"""Runs one stage, once, for the whole pod."""

from __future__ import annotations

import importlib
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils import stages
from ..plugin_utils.ansible_api.play import Play
from ..plugin_utils.context import Context
from ..plugin_utils.model.errors import explained
from ..plugin_utils.output import report


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        args = dict(self._task.args)
        module, function = args.pop("name").split(".")
        # In a launch the stages share their claims and findings. Elsewhere each role stands alone.
        linked = bool(task_vars.get("__podplay_launch"))
        context = None
        try:
            play = Play(self._task, task_vars, self._templar, self._play_context.password)
            context = Context(play, bool(self._task.check_mode))
            play.require_parsed()
            play.require_linear()
            if linked:
                context.resume()
            result = getattr(importlib.import_module(f"{stages.__name__}.{module}"), function)(context, **args)
            if linked and not result.get("finished"):
                context.suspend()
            else:
                context.close()
        except Exception as error:
            problem = explained(error)
            message = report.failure(problem)
            if context:
                context.close()
                if context.to_delete:
                    from ..plugin_utils.stages import down_after

                    down_after.give_up(context)
            return {"failed": True, "msg": message, "exit_code": int(problem.code)}
        return {"changed": context.changed, **result}
