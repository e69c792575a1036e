"""Adds a launch to its pod's desired state, and creates the Cloud Scheduler job that recreates a preempted pod."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import time
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from ...module_utils.diagnosis import text
from ...module_utils.gcp import bootstrap
from ...module_utils.protocol import calls
from ...module_utils.protocol.desired_state import (
    DesiredState,
    Host,
    IamChecked,
    LaunchSecrets,
    LaunchSpec,
    StoredWorkerSpec,
    WantedRun,
)
from ...module_utils.protocol.job import CloudRef, Job
from ...module_utils.protocol.requests import InstallUv
from ...module_utils.protocol.submit import SubmitRequest
from ...module_utils.reconciler import checksums, decisions, launch_secrets
from ...module_utils.reconciler.state_store import StateStore, name_stem, wheel_of
from ...module_utils.store.interface import ObjectStore, write_json
from ..cloud import down_when_idle, recreate, scope
from ..cloud.google import schedule, startup
from ..cloud.google.schedule import Needs, Rights
from ..model import uv_wheels
from ..model.cloud import place_of, region_of
from ..model.errors import Exit, PodplayError
from ..model.settings import Settings
from ..model.target import Target
from ..output import report
from ..transport.fleet import Fleet
from . import install, prepare_host, reconciler_client
from .reconciler_client import ReconcilerClient


class Prerequisites(NamedTuple):
    """What is found out before anything is made."""

    client: ReconcilerClient
    recreation: recreate.Recreation
    needs: Needs
    scheduled: bool  # or else the user's cron runs the tick
    code: bytes  # that ticks and startup scripts run
    digest: str


def _cloud(job: Job) -> CloudRef:
    if not job["cloud"]:
        raise PodplayError(f"The pod {job['pod']} is not on Google Cloud.")
    return job["cloud"]


def _has_secrets(job: Job, target: Target) -> bool:
    environments = any(worker.config["environment"] for worker in target.pod().workers)
    return bool(job["secrets"] or job.get("withheld") or job.get("notify") or target.settings.uv_env or environments)


def _prerequisites(
    job: Job, target: Target, scheduled: bool, pinned: checksums.Checksums, kept: Container[str]
) -> Prerequisites:
    cloud, client, code = _cloud(job), ReconcilerClient.of(job), down_when_idle.packed()
    store, digest = client.state_store.objects.address, hashlib.sha256(code).hexdigest()
    python = target.pod().workers[0].python
    script = startup.script(python, store, digest, client.state_store.folder, tuple(client.allowlist))
    resuming = startup.Resuming(script, store, pinned, kept)
    found = recreate.of(place_of(job["pod"], cloud), cloud["options"], resuming, scope.of(target).zones)
    needs = schedule.needs(found.role, found.permissions, bool(found.hidden) or _has_secrets(job, target), scheduled)
    return Prerequisites(client, found, needs, scheduled, code, digest)


def dry_run(job: Job, target: Target) -> None:
    found = _prerequisites(job, target, target.settings.unattended_tick == "scheduler", checksums.parse(None), ())
    project, state_store = _cloud(job)["project"], found.client.state_store
    jobs = [
        f"a Cloud Scheduler job ({schedule.EVERY}) in {project}",
        f"a Cloud Run job ({schedule.IMAGE}) in {project}",
    ]
    lines = jobs if found.scheduled else []
    if _has_secrets(job, target):
        lines.append("a secret in Secret Manager for the run's secrets")
    if found.recreation.hidden:
        lines.append("a secret in Secret Manager for the pod's metadata")
    if lines:
        days = text.age(target.settings.unattended_for)
        report.say(
            f"Would create, until the run ends or for {days} at most:" + "".join(f"\n  {line}" for line in lines)
        )
    report.say(
        f"Would write {state_store.objects.address}/{state_store.folder}, and wrap the startup script of {job['pod']}."
    )
    for who, rights in (("You need", found.needs.launcher), ("The pod's service account needs", found.needs.pod)):
        report.say(f"{who} {', '.join(rights)}, and roles/storage.objectUser on the bucket.")


def _roles_for(lacking: list[str], rights: Rights) -> list[str]:
    return [role for role, permissions in rights.items() if set(permissions) & set(lacking)]


def _check_iam(fleet: Fleet, job: Job, found: Prerequisites) -> IamChecked:
    """Refuses unless the user and the pod's account have their rights. The tick runs as that account, so a worker can ask."""
    services, project = found.client.services, _cloud(job)["project"]
    replies = fleet.call(calls.CHECK_IAM, {"questions": services.questions(found.needs.pod)}, fleet.workers[:1])
    if problem := replies.problem():
        raise problem.framed(
            "The permissions of the pod's service account cannot be checked.",
            "The pod needs the scope cloud-platform, and the project needs cloudresourcemanager.googleapis.com and "
            "iam.googleapis.com enabled.",
        )
    (checked,) = replies.values.values()
    if not (account := checked["account"]):
        raise PodplayError(
            f"The pod {job['pod']} has no service account. `podplay up` creates pods with a service account.",
            Exit.NOT_STARTED,
        )
    lines = []
    if roles := _roles_for(checked["lacking"], found.needs.pod):
        grant = f"gcloud projects add-iam-policy-binding {project} --member serviceAccount:{account} --role"
        lines += [f"The pod's service account lacks {', '.join(checked['lacking'])}. Run:"]
        lines += [f"  {grant} {role}" for role in roles]
    if lacking := services.lacking(found.needs.launcher, account):
        roles = _roles_for(lacking, found.needs.launcher)
        lines += [f"You lack {', '.join(lacking)} in {project}. Ask for {', '.join(roles)}."]
    if lines:
        raise PodplayError(
            "\n".join(["The run could not come back by itself, so it was not started.", *lines]), Exit.NOT_STARTED
        )
    return checked


def _put_once(objects: ObjectStore, name: str, content: Callable[[], bytes]) -> str:
    folder, _, last = name.rpartition("/")
    if last not in objects.list(f"{folder}/", deep=False):
        objects.write(name, content())
    return name


def _hosts(fleet: Fleet, target: Target) -> list[Host]:
    checked = fleet.require(fleet.call(calls.CHECK_IAM, {"questions": {}}))
    set_up = prepare_host.needs(fleet, target) if target.settings.host is not False else {}
    return [
        {
            **checked[w.number]["login"],
            "config": {**w.config, "environment": {}, "address": None},
            "set_up": set_up.get(w.number),
        }
        for w in fleet.workers
    ]


def _home(hosts: list[Host]) -> tuple[str, str]:
    return hosts[0]["user"], hosts[0]["config"]["root"]


def _launch_spec(
    state_store: StateStore, fleet: Fleet, requests: Sequence[SubmitRequest], settings: Settings, secret: str | None
) -> LaunchSpec:
    job, uv = requests[0]["job"], None
    checked = fleet.call(calls.CHECK_IAM, {"questions": {}}).all()
    system, resolution = checked[fleet.workers[0].number]["system"], None
    if job["resolution"]:
        (resolution,) = fleet.call(calls.RECALL, {"resolution": job["resolution"]}, fleet.workers[:1]).all().values()
    if not (job["image"] or job["uv"]["path"]):
        uv = InstallUv(version=settings.uv_version, sha256=uv_wheels.sha256(settings, system), url=None)
        _put_once(
            state_store.objects, wheel_of(uv["sha256"]), lambda: install.download_uv(settings, system).read_bytes()
        )
    worker_specs = [request["spec"] for request in requests]
    stored = [
        StoredWorkerSpec(
            address=each["daemons"][each["worker"]]["address"],
            tasks=each["tasks"],
            options=each["options"],
            uv=uv,
            devices=checked[each["worker"]]["devices"],
        )
        for each in worker_specs
    ]
    return {
        "job": job,
        "trials": requests[0]["trials"],
        "port": settings.channel_port,
        "secret": secret,
        "resolution": resolution and checksums.digest(resolution),
        "shares": stored,
    }


def _launch_secrets(fleet: Fleet, request: SubmitRequest) -> LaunchSecrets:
    worker_spec, environments = request["spec"], [worker.config["environment"] for worker in fleet.workers]
    while environments[-2:-1] == environments[-1:]:
        environments.pop()
    return {
        "secrets": worker_spec["secrets"],
        "uv_env": worker_spec["uv_env"],
        "notify": worker_spec["notify"],
        "environments": environments,
    }


def _packed(secrets: LaunchSecrets, what: str) -> bytes | None:
    if len(data := launch_secrets.packed(secrets)) > launch_secrets.MOST_BYTES:
        raise PodplayError(f"{what} take {text.size(len(data))}, and a secret in Secret Manager holds 64 KiB at most.")
    return None if secrets == launch_secrets.nothing() else data


def _wanted_runs(spec: LaunchSpec, expires: float) -> list[WantedRun]:
    job = spec["job"]
    recover = (job["recover"] or 0) if job.get("unattended") else 0
    runs = [each["run"] for each in spec["trials"]] or [job["run"]]
    return [decisions.new_run(run, job["run"], recover, spec["secret"], time.time(), expires) for run in runs]


def _region_of(desired: DesiredState) -> str:
    return next(url.split("/")[-3] for url in desired["schedule"] if "/jobs/" in url)


def _register(
    target: Target, fleet: Fleet, requests: Sequence[SubmitRequest], joined: DesiredState | None = None
) -> DesiredState:
    """Adds a launch to its pod's desired state, with a new schedule whose program pins all of it. Returns its own part.

    `joined` is the state in whose queue a plain run only keeps a place, on that state's terms. Whatever is created is
    first written into the state, so that a tick clears it away even if this process dies.
    """
    job, settings, client = requests[0]["job"], target.settings, ReconcilerClient.of(requests[0]["job"])
    state_store, services, name = client.state_store, client.services, name_stem(job["pod"]) + os.urandom(5).hex()
    of_run = _packed(_launch_secrets(fleet, requests[0]), "The run's secrets")
    spec = _launch_spec(state_store, fleet, requests, settings, services.secret_url(f"{name}-run") if of_run else None)
    hosts, before = joined["hosts"] if joined else _hosts(fleet, target), client.read_state()
    pinned = checksums.Checksums(
        hosts="" if joined else checksums.digest(hosts), orders={job["run"]: checksums.digest(spec)}
    )
    kept = {run["order"] for run in before["runs"]} if before else set()
    found = _prerequisites(job, target, bool(joined) or settings.unattended_tick == "scheduler", pinned, kept)
    checked = _check_iam(fleet, job, found)
    hidden: LaunchSecrets = {
        **launch_secrets.nothing(),
        "secrets": {"env": {}, "texts": found.recreation.hidden, "masks": []},
    }
    of_pod = _packed(hidden, "The pod's metadata")
    secrets = {each: data for each, data in ((f"{name}-run", of_run), (f"{name}-pod", of_pod)) if data}
    near, chosen = region_of(_cloud(job)["zone"]), _region_of(joined) if joined else settings.unattended_region
    region = services.region_for(near, chosen) if found.scheduled else None
    write_json(state_store.objects, state_store.spec_name(job["run"]), spec)
    _put_once(state_store.objects, bootstrap.code_name(found.digest), lambda: found.code)

    wanted = joined["expires"] if joined else time.time() + settings.unattended_for
    expires, specs = min(wanted, found.recreation.expires), found.recreation.specs
    for each_zone in specs:
        each_zone["secret"] = services.secret_url(f"{name}-pod") if of_pod else None
    made = services.schedule_urls(region, name) if region else []
    timeout = joined["patience"] if joined else settings.unattended_patience
    ours = decisions.new_state(job["pod"], specs, hosts, made, expires, timeout)
    ours["runs"] = _wanted_runs(spec, expires)
    last_day = (state_store.replace(lambda before: _joined(before, ours)) or ours)["expires"] + decisions.LAST_TIDYING
    program = functools.partial(
        startup.program,
        "tick",
        state_store.objects.address,
        state_store.folder,
        found.digest,
        tuple(client.allowlist),
        client.checksum(ours),
    )
    try:
        for each, data in secrets.items():
            services.make_secret(each, data, last_day, chosen or near)
        if region:
            purpose = f"Brings back the pod {job['pod']} for the unattended runs in {state_store.objects.address}."
            services.make_schedule(region, name, checked["account"] or "", program(made, last_day), purpose)
        state_store.objects.write(state_store.name("tick.py"), program([], 0).encode())
        found.recreation.install()
        state_store.update(lambda desired: _take_over(desired, ours))
    except BaseException:
        client.tidy(lambda desired: _undo(desired, ours))
        raise
    return ours


def _announce(job: Job, settings: Settings, ours: DesiredState) -> None:
    until = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(ours["expires"]))
    times = "once" if job["recover"] == 1 else f"up to {job['recover']} times"
    zones = " or ".join(map(decisions.zone_of, decisions.specs_of(ours)))
    report.say(f"Unattended: after a preemption the run is recovered {times}, in {zones}, until {until}.")
    if settings.unattended_tick == "cron":
        state_store = ReconcilerClient.of(job).state_store
        report.say(
            f"This works only if cron runs a copy of {state_store.objects.address}/{state_store.name('tick.py')} "
            "every few minutes. Copy it now: it has this launch's checksum, so an earlier copy will not do."
        )
    if not job.get("down_after"):
        report.say("The run's end does not delete the pod. With --down-after it would.")


def _made_for(desired: DesiredState) -> list[str]:
    return [*filter(None, [desired["recipe"]["secret"]]), *desired["schedule"]]


def _joined(before: DesiredState | None, ours: DesiredState) -> DesiredState:
    """Returns the desired state with our runs added. Earlier runs stay, under their own schedule until ours exists."""
    if not before or not before["runs"] or before["attended"]:
        left = [*before["litter"], *_made_for(before)] if before else []
        return {**ours, "litter": left, "dropped": {}}
    if (zone := decisions.zone_of(before["recipe"])) != decisions.zone_of(ours["recipe"]):
        run = before["runs"][0]["run"]
        raise PodplayError(
            f"An earlier pod called {ours['pod']} has moved from this zone to {zone} with the unattended run {run}, and "
            f"the store keeps its state under this zone. Give this pod another name, or end that run: `podplay cancel {run}`.",
            Exit.NOT_STARTED,
        )
    if _home(before["hosts"]) != _home(ours["hosts"]):
        user, root = _home(before["hosts"])
        raise PodplayError(
            f"The pod {ours['pod']} resumes its runs as the Unix user {user}, in {root}, for the run "
            f"{before['runs'][0]['run']}. It can do so for one user only.",
            Exit.NOT_STARTED,
        )
    return {
        **before,
        "runs": before["runs"] + ours["runs"],
        "schedule": before["schedule"] + _made_for(ours),
        "expires": max(before["expires"], ours["expires"]),
        "asked": None,
    }


def _take_over(desired: DesiredState, ours: DesiredState) -> None:
    if not desired["closed"]:
        kept = ours["schedule"] or [url for url in desired["schedule"] if "/secrets/" not in url]
        desired["litter"] += [url for url in _made_for(desired) if url not in (*kept, *_made_for(ours))]
        desired.update({"schedule": kept, "hosts": ours["hosts"], "patience": ours["patience"]})
        desired.update({"recipe": ours["recipe"], "other_zones": ours["other_zones"]})


def _undo(desired: DesiredState, ours: DesiredState) -> None:
    reconciler_client.drop_launch(desired, ours["runs"][0]["order"])
    desired["schedule"] = [url for url in desired["schedule"] if url not in _made_for(ours)]
    desired["litter"] += _made_for(ours)


def _join_the_queue(target: Target, fleet: Fleet, requests: Sequence[SubmitRequest]) -> bool:
    """Registers a run that waits behind an unattended one, and returns whether it did.

    The run then keeps its place after a preemption, though it is not itself brought back once it has started.
    """
    job, cloud = requests[0]["job"], _cloud(requests[0]["job"])
    if not (store := recreate.state_store_of(place_of(job["pod"], cloud), cloud["options"])):
        return False
    desired = (client := ReconcilerClient.of({**job, "store": store})).read_state()
    if not desired or not decisions.is_wanted(desired) or client.is_elsewhere(desired):
        return False
    lost = (
        f"After a preemption the unattended run {desired['runs'][0]['run']} is recovered, but not this run queued "
        "behind it"
    )
    if job.get("store") != store:
        report.warn(f"{lost}, which would need --store {store}.")
    elif _home(desired["hosts"]) != _home(_hosts(fleet, target)):
        report.warn(f"{lost}, which is another Unix user's or has another podplay_root.")
    elif _launch_secrets(fleet, requests[0]) != launch_secrets.nothing():
        report.warn(f"{lost}: its secrets, including the URL of --notify, go to Secret Manager only with --unattended.")
    elif not any("/jobs/" in url for url in desired["schedule"]):
        report.warn(f"{lost}: cron's copy of tick.py does not know this run. Launch it with --unattended too.")
    else:
        _register(target, fleet, requests, joined=desired)
        return True
    return False


@contextlib.contextmanager
def registered(target: Target, fleet: Fleet, requests: Sequence[SubmitRequest]) -> Iterator[bool]:
    job, is_registered = requests[0]["job"], True
    try:
        with reconciler_client.explained():
            if job.get("unattended"):
                _announce(job, target.settings, _register(target, fleet, requests))
            else:
                is_registered = _join_the_queue(target, fleet, requests)
    except PodplayError as error:
        if job.get("unattended"):
            raise
        report.warn(f"If the pod has an unattended run, this run will not be recovered along with it.\n{error}")
        is_registered = False
    try:
        yield is_registered
    except BaseException:
        if is_registered:
            reconciler_client.withdraw(job)
        raise
