"""One launch: its steps in their order, each given what the earlier ones found.

A step first does whatever it depends on that has not been done, so that every role also works alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ...module_utils.diagnosis import text
from ...module_utils.protocol import calls
from ...module_utils.protocol.answers import Inspected
from ...module_utils.protocol.job import Job
from ...module_utils.protocol.submit import OpenDaemon
from .. import home
from ..backends.factory import backend_for
from ..backends.workers.backend import Workers
from ..model.errors import Exit, PodplayError
from ..model.pod import Worker
from ..model.target import Target
from ..output import report
from ..output.tables import PlacedTask
from ..store.repository import RunRepository
from ..transport.fleet import Fleet
from ..transport.receiver import cannot_write
from . import claim, install, plan, submit, unattended
from .down_after import DownAfter

if TYPE_CHECKING:
    from ..backends.kubernetes.backend import Kubernetes


@dataclass
class Progress:
    """What has been found so far. It passes from one task of a playbook to the next."""

    plan: plan.Plan | None = None
    inspected: dict[int, Inspected] | None = None
    queued: bool = False  # the pod is busy, so the steps work in a spare slot
    changed: dict[str, set[int]] = field(default_factory=dict)  # by step, for those that are done
    down_after: DownAfter = field(default_factory=DownAfter)


class Launch:
    def __init__(
        self, target: Target, store: RunRepository, progress: Progress | None = None, fleet: Fleet | None = None
    ):
        self.target, self.store, self.progress = target, store, progress or Progress()
        self.apart = False  # whether the other workers go on when one fails, as in a set-up role
        self._opening: Callable[[Worker], OpenDaemon] | None = None
        self.backend = Workers(target, store, fleet) if fleet else backend_for(target, store)

    def plan(self, starting: bool) -> plan.Plan:
        self.progress.plan = self.progress.plan or plan.new(self.target, self.backend.place(), starting, self.store)
        return self.progress.plan

    def job(self) -> Job:
        return self.plan(starting=False).job

    def workers(self) -> Fleet | None:
        """Returns the fleet to set up, or None for a cluster, whose pods set themselves up."""
        if not isinstance(self.backend, Workers):
            return None
        fleet = self.backend.connect(lazily=True)
        fleet.apart = self.apart
        return fleet

    def problem(self) -> PodplayError | None:
        """Returns the error of the workers that failed while the others went on."""
        return fleet.problem() if (fleet := self.open_fleet()) else None

    def open_fleet(self) -> Fleet | None:
        return self.backend.fleet

    def announce(self) -> None:
        pod = self.target.pod() if isinstance(self.backend, Workers) else None
        plan.announce(self.job(), pod.accelerator_type if pod and pod.practice else None)

    def validate(self) -> Job:
        """Refuses what cannot run, before anything is sent."""
        if not (self.progress.plan and self.job()["attempt"] > 1):
            self.progress.down_after.promise(self.target)
        job = self.plan(starting=True).job
        plan.check_together(self.plan(starting=True), self.target.settings)
        self.progress.down_after.require_possible(self.target)
        self.backend.validate(job)
        unattended.check(job, self.target)
        self.store.fetch_code(job)
        if job["store"] and (remote := self.store.remote(job["run"])):
            from . import check_store

            connect = self.backend.connect if isinstance(self.backend, Workers) else None
            check_store.everywhere(remote, job, connect, self.target.check_mode)
        if job["attempt"] == 1:
            job["checkpoints"] = plan.choose_checkpoints(job, self.plan(starting=True).trials, self.target)
        return job

    def dry_run(self) -> list[PlacedTask]:
        """Shows what would be started. On a cluster each trial has its own manifests."""
        if isinstance(self.backend, Workers):
            return self.backend.dry_run(self.job())
        cast("Kubernetes", self.backend).show(submit.jobs(self.job(), self.plan(starting=True).trials))
        return []

    def expect_start(self) -> None:
        """Has the workers do the preflight as soon as they have the claim and the code, which saves a round trip."""
        if not (self.target.check_mode or self.job()["image"]) and (fleet := self.workers()):
            self._opening = submit.opening(self.job(), fleet, self.target.settings)
            fleet.ask_ahead(calls.OPEN_DAEMON, self._opening, after=(calls.CLAIM_AND_INSPECT, calls.CHECK_OUT))

    def claim(self, for_packages: bool = True) -> dict[int, Inspected]:
        if self.progress.inspected is None:
            job, fleet = self.job(), self.workers()
            settings, check_mode = self.target.settings, self.target.check_mode
            try_out = self._try_out if for_packages and "venv" not in self.target.skipped else None
            inspected = claim.for_job(fleet, job, settings, self.store, check_mode, try_out) if fleet else {}
            self.progress.queued = inspected is None
            self.progress.inspected = claim.for_queue(fleet, job) if fleet and inspected is None else inspected or {}
        return self.progress.inspected

    def _try_out(self) -> None:
        """Does the steps that may fail beside the live run. The real steps then find their downloads and builds done."""
        (job, pushed, _), fleet = self.plan(starting=False), self.workers()
        assert fleet
        if job["image"]:
            job["image"], self.progress.changed["venv"] = install.ensure_image(fleet, job["image"], False)
        else:
            report.say("The packages have changed, so they are installed beside the live run first.")
            self.install_uv()
            inspected = claim.for_spare_slot(fleet, job)
            install.ensure_code(fleet, inspected, job["code"], pushed, self.target.settings, False)
            job["resolution"], _ = install.ensure_packages(fleet, inspected, job, self.target, self.store, False)
        if problem := fleet.problem():
            raise problem

    def install_uv(self) -> set[int]:
        settings, changed = self.target.settings, self.progress.changed
        in_image = self.progress.plan and self.job()["image"]
        if "uv" not in changed and not in_image and (fleet := self.workers()):
            inspected = self.progress.inspected or claim.look(fleet, plan.uv_tool(settings))
            changed["uv"] = install.ensure_uv(fleet, inspected, settings, self._only_looks("uv"))
            self._require_done("uv")
        return changed.get("uv", set())

    def check_out(self) -> set[int]:
        (job, pushed, _), inspected, changed = (
            self.plan(starting=False),
            self.claim(for_packages=False),
            self.progress.changed,
        )
        if "checkout" not in changed and (fleet := self.workers()):
            changed["checkout"] = install.ensure_code(
                fleet, inspected, job["code"], pushed, self.target.settings, self._only_looks("checkout")
            )
            self._require_done("checkout")
        return changed.get("checkout", set())

    def install_packages(self) -> set[int]:
        job, inspected, changed = self.job(), self.claim(), self.progress.changed
        self.install_uv()
        self.check_out()
        if "venv" not in changed and (fleet := self.workers()):
            if job["image"]:
                job["image"], changed["venv"] = install.ensure_image(fleet, job["image"], self.target.check_mode)
            else:
                job["resolution"], changed["venv"] = install.ensure_packages(
                    fleet, inspected, job, self.target, self.store, self._only_looks("venv")
                )
                self._require_done("venv")
        return changed.get("venv", set())

    def _only_looks(self, role: str) -> bool:
        return self.target.check_mode or role in self.target.skipped

    def _require_done(self, role: str) -> None:
        if role in self.target.skipped and (behind := self.progress.changed[role]) and not self.target.check_mode:
            raise PodplayError(
                f"--skip-tags leaves out podplay_{role}, which has work to do on {text.workers(behind)}. Drop it.",
                Exit.NOT_STARTED,
            )

    def start(self) -> str:
        """Starts or queues the run. Returns the state that it is then in."""
        self.install_packages()
        job, settings = self.job(), self.target.settings
        if not settings.detach and job["attempt"] == 1:
            _make_logs_dir(Path(settings.logs_dir).expanduser())
        self.store.upload_inputs(job)
        trials, queued = self.plan(starting=True).trials, self.progress.queued
        if fleet := self.workers():
            down_after = self.progress.down_after.leave_to_the_pod(self.target, fleet, job)
            opening = self._opening or submit.opening(job, fleet, settings)
            state = submit.Submitter(self.target, self.store, fleet, job, trials, queued, down_after, opening).start()
        else:
            if job.get("notify"):
                report.warn("PODPLAY_NOTIFY does not apply on Kubernetes, so no notice will be sent.")
            state = cast("Kubernetes", self.backend).start(submit.jobs(job, trials))
            queued = state == "queued"
        report.send(run=job["run"])
        noun = "trials" if len(trials) > 1 else "trial"
        what = f"sweep {job['run']}, of {len(trials)} {noun}" if trials else f"run {job['run']}"
        report.stage_done("queue" if queued else "start", job["worker_count"], what)
        self.progress.down_after.started(job)
        self.progress.down_after.warn_of_old_runs(self.store, job)
        return state


def _make_logs_dir(place: Path) -> None:
    try:
        home.make_ignored(place)
    except OSError as error:
        raise PodplayError(cannot_write(place, error)) from None
