"""What the actions `pod` and `pod_info` share."""

from __future__ import annotations

from typing import Any, ClassVar

from ansible.plugins.action import ActionBase

from ..model.errors import explained
from ..providers import choice
from ..providers.seam import Provider


class CloudAction(ActionBase):
    _requires_connection = False
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]]

    def perform(self, args: dict[str, Any], provider: Provider, project: str, zones: list[str]) -> dict[str, Any]:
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
            provider = choice.cloud(choice.api_options(args["api_endpoint"], args["api_timeout"], args.get("api")))
            return self.perform(
                args, provider, args["project"] or choice.default_project(), choice.zones(args["zones"])
            )
        except Exception as error:
            problem = explained(error)
            return {"failed": True, "msg": str(problem), "exit_code": int(problem.code)}
