"""What a controller does about an unattended run. It runs the same tick as the schedule does, so the two cannot fight."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from ...module_utils.google.rest import Failure
from ...module_utils.judging.status import Status
from ...module_utils.outliving import ledger, places
from ...module_utils.outliving.seam import Outage, StoreError
from ...module_utils.protocol.job import ApiOptions, Job
from ...module_utils.protocol.watch import Watch
from ...module_utils.unattended import standing, steps, tick
from ...module_utils.unattended.post import Post, folder_of
from ..backends.choice import Attached
from ..backends.workers.backend import Workers
from ..model.cloud import PodInfo
from ..model.errors import Exit, PodplayError
from ..output import report
from ..providers import revival
from ..providers.google.tokens import UserToken

_TIDYING = 300.0
_LONGEST_PAUSE = 15.0


class Attendant:
    def __init__(self, post: Post, project: str, options: ApiOptions) -> None:
        from ..providers.google.schedule import Services  # google-auth takes 0.3 s to import

        self.post, self.services = post, Services(project, options)
        self.cloud = tick.Cloud(self.services.token)
        self._said = ""

    def watches(self, run: str) -> bool:
        with explained():
            return _has(self.post.read()[0], run)

    def tick(self) -> tick.Ticked:
        with explained():
            ticked = tick.once(self.post, self.cloud)
        if (ticked.acted or ticked.trouble) and self._said != (said := f"{ticked.said} {ticked.trouble or ''}".strip()):
            report.say(said)
            self._said = said
        return ticked

    def ticks(self, limit: float = float("inf")) -> Iterator[Watch | None]:
        deadline, pause = time.monotonic() + limit, 0.3
        while time.monotonic() < deadline:
            try:
                yield self.tick().watch
            except PodplayError as error:
                if error.code != Exit.UNREACHABLE:
                    raise
                report.send(waiting=str(error))
            time.sleep(pause)
            pause = min(_LONGEST_PAUSE, pause * 1.3)

    def tidy(self, change: Callable[[Watch], object]) -> None:
        """Changes the watch, and takes the steps that follow. What is left undone is left to the schedule."""
        why = "its pod cannot be deleted yet"
        try:
            with explained():
                self.post.update(change)
            for watch in self.ticks(_TIDYING):
                if not watch or watch["closed"] or (steps.is_wanted(watch) and watch["busy"] < time.time()):
                    if not (watch and watch["litter"]):
                        return
                    why = "you may not delete all that it made"
                    break
        except PodplayError as error:
            why = str(error).rstrip(".")
        report.warn(f"The unattended run is not cleared away: {why}. Its schedule tries on. `podplay ls` shows what bills.")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (StoreError, Failure) as error:
        passing = isinstance(error, Outage) or (isinstance(error, Failure) and error.passing)
        raise PodplayError(str(error), Exit.UNREACHABLE if passing else Exit.NOT_STARTED) from None


def _has(watch: Watch | None, run: str) -> bool:
    return bool(watch and any(each["run"] == run for each in watch["runs"]))


def post_of(job: Job) -> Post | None:
    if not (cloud := job["cloud"]) or not places.is_bucket(address := job.get("store") or ""):
        return None
    return Post(places.at(address, UserToken()), folder_of(cloud["project"], cloud["zone"], job["pod"]))


def of(job: Job) -> Attendant | None:
    """None for a run that no watch has any more."""
    if not (post := post_of(job)) or not job["cloud"] or not (job.get("unattended") or job.get("queue")):
        return None
    with explained():
        watched = _has(post.read()[0], job["run"])
    return Attendant(post, job["cloud"]["project"], job["cloud"]["options"]) if watched else None


def release(attached: Attached) -> None:
    """For a run that has been seen to end, or is cancelled."""
    run = attached.run
    started = any("started" in record for record in run.reached().values())

    def let_go(watch: Watch) -> None:
        for each in [each for each in watch["runs"] if each["run"] == run.id]:
            if started and watch["asked"] and watch["asked"]["handed"] and run.job["attempt"] >= each["attempt"]:
                watch["asked"] = None  # the pod is in use, though the store may not show that yet
            if not ledger.read(attendant.post.objects, run.id).get("cancelled"):  # which a tick sees for itself
                watch["asked"] = None
                steps.drop(watch, each, "it has ended")

    if found := of(run.job):
        attendant = found
        attendant.tidy(let_go)


def await_next(attached: Attached, attendant: Attendant, status: Status) -> tuple[Attached, Status | None]:
    """The next attempt, over connections that the caller has to close, or else how the run has ended."""
    target, store, backend, run = attached
    backend.close()
    report.send(recovering=run.id)
    objects = attendant.post.objects
    for watch in attendant.ticks():
        with contextlib.suppress(PodplayError), contextlib.ExitStack() as unless_found:  # it may be going again
            with explained():
                job = ledger.read(objects, run.id)["job"]
                heard = job["attempt"] > run.job["attempt"] and ledger.records(objects, job)
            if heard:
                target = target.other(job["pod"], afresh=True)
                workers = unless_found.enter_context(contextlib.closing(Workers(target, store)))
                found = Attached(target, store, workers, run).again()
                if found.run.job["attempt"] > run.job["attempt"]:
                    unless_found.pop_all()
                    return found, None
        if not _has(watch, run.id) and (not watch or watch["closed"] or steps.is_wanted(watch)):
            break
    why = watch["dropped"].get(run.id, "its watch is gone") if watch else "its watch is gone"
    if why == standing.CANCELLED:
        raise PodplayError(f"The run {run.id} was cancelled, so it is not recovered.", Exit.CANCELLED)
    report.say(f"The run {run.id} is not brought back: {why}.")
    return attached, status


def dismiss(pod: PodInfo, options: ApiOptions) -> None:
    """For a pod that is about to be deleted on purpose. Its own metadata tells where it is watched from."""
    try:
        if address := revival.watched_from(pod, options):
            objects = places.at(address, UserToken())
            _dismiss(Post(objects, folder_of(pod["project"], pod["zone"], pod["name"])), pod["project"], options)
    except PodplayError as error:
        report.warn(f"If an unattended run watches {pod['name']}, it could not be told. Cancel that run.\n{error}")


def dismiss_absent(store: str, projects: list[str], zones: list[str], name: str, options: ApiOptions) -> None:
    """For a pod that is not there, and that a tick may be about to ask for."""
    objects = places.at(store, UserToken())
    with explained():
        names = [each for each in objects.list("unattended/") if each.endswith(f".{name}/watch.json")]
    for each in names:
        project, zone, _ = each.partition("/")[0].rsplit(".", 2)
        if project in projects and {zone, "all"} & set(zones):
            _dismiss(Post(objects, f"unattended/{each.removesuffix('watch.json')}"), project, options)


def _dismiss(post: Post, project: str, options: ApiOptions) -> None:
    with explained():
        watch = post.read()[0]
    if watch and not watch["closed"]:
        Attendant(post, project, options).tidy(lambda now: steps.drop_all(now, "its pod was deleted with `down`"))
        for run in watch["runs"]:
            report.say(f"The run {run['run']} will not come back by itself.")
