"""Plans a new run with an earlier one's snapshot, packages and arguments."""

from __future__ import annotations

from ...module_utils.protocol.wire import Json
from .. import runs
from ..ansible_api import secret_values
from ..context import Context
from ..model.errors import PodplayError
from ..output import report
from . import plan


def recall(context: Context) -> Json:
    earlier = runs.locate(context).job
    if earlier["platform"] != context.pod.platform:
        raise PodplayError(
            f"The run {earlier['run']} has packages for {earlier['platform']} workers. Use `podplay run`."
        )
    secret_values.gather(context.host, earlier)
    context.state["job"] = {**earlier, **plan.identity(context)}
    report.say(f"Repeating the run {earlier['run']}: {earlier['entry']['name']}")
    return {}
