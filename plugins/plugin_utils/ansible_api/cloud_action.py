"""What the actions `pod` and `pod_info` share."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils.protocol.wire import Json
from ..model.errors import explained
from ..sources import cloud


class CloudAction(ActionBase):
    _requires_connection = False
    ARGUMENTS: Json

    def perform(self, args: Json, options: Json) -> Json:
        raise NotImplementedError

    def run(self, tmp: Any = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        shared = {
            "project": {"type": "str"},
            "zones": {"type": "list", "elements": "str", "aliases": ["zone"]},
            "api_endpoint": {"type": "str"},
            "api_timeout": {"type": "float"},
        }
        args = self.validate_argument_spec({**shared, **self.ARGUMENTS})[1]
        try:
            return self.perform(
                args, cloud.complete({**args, "projects": [args["project"]] if args["project"] else []})
            )
        except Exception as error:
            problem = explained(error)
            return {"failed": True, "msg": str(problem), "exit_code": int(problem.code)}
