"""Plans a new run with an earlier one's snapshot, packages and arguments."""

from __future__ import annotations

from ..backends.choice import attach
from ..launch import plan
from ..launch.sequence import Launch
from ..model.errors import PodplayError
from ..model.results import Result
from ..output import report


def recall(launch: Launch) -> Result:
    if launch.target.cluster:
        launch.target.pod()  # which says what there is on a cluster
    with attach(launch.target, launch.store) as (target, _, backend, run):
        earlier, place = run.job, backend.place()
    if run.damaged:
        raise PodplayError(f"The job.json of the run {run.id} cannot be read, so it cannot be repeated.")
    if earlier["platform"] != place.platform:
        raise PodplayError(f"The run {run.id} has packages for {earlier['platform']} workers. Use `podplay run`.")
    target.secrets(earlier)
    launch.progress.plan = plan.Plan({**earlier, **plan.identity(place, target.settings)})
    report.say(f"Repeating the run {run.id}: {earlier['entry']['name']}")
    return {"changed": False}
