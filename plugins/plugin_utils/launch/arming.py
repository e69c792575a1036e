"""Puts a launch under its pod's watch, and has the cloud run that watch's tick."""

from __future__ import annotations

import contextlib
import os
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...module_utils.judging import text
from ...module_utils.outliving import places
from ...module_utils.outliving.seam import Objects, write_json
from ...module_utils.protocol import calls
from ...module_utils.protocol.job import Job, Whereabouts
from ...module_utils.protocol.requests import InstallUv
from ...module_utils.protocol.tickets import Offer
from ...module_utils.protocol.watch import OWN_SCRIPT_KEY, Host, Order, Recipe, Sealed, Share, Vouched, Watch, Watched
from ...module_utils.unattended import loader, sealed, steps
from ...module_utils.unattended.post import Post, wheel_of
from ..model import uv_wheels
from ..model.cloud import place_of
from ..model.errors import Exit, PodplayError
from ..model.settings import Settings
from ..model.target import Target
from ..output import report
from ..providers import revival
from ..providers.google import schedule, startup
from ..providers.google.schedule import Needs, Rights
from ..store import blueprints
from ..transport import session
from ..transport.fleet import Fleet
from . import attending, install_uv, prepare_host
from .attending import Attendant


class Survey(NamedTuple):
    """What is found out before anything is made."""

    attendant: Attendant
    revival: startup.Revival
    hidden: dict[str, str]  # the pod's metadata that may be secret, by the markers that the recipe has instead
    needs: Needs


def check(job: Job, target: Target) -> None:
    called = target.settings.called
    if not job["recover"]:
        raise PodplayError(f"{called('unattended')} needs a limit on how often the run comes back. Add --recover N.")
    if not places.is_bucket(job.get("store") or ""):
        raise PodplayError(f"{called('unattended')} needs a store that outlives every machine: --store gs://BUCKET/PREFIX.")
    if not job["cloud"]:
        raise PodplayError(
            f"{called('unattended')} asks Google Cloud for the pod again, so the inventory has to find the pod there. "
            "On one of its own workers, give -p."
        )
    if target.settings.cancel_on_abort:
        raise PodplayError(f"{called('cancel_on_abort')} ties the run to this machine. Drop it or {called('unattended')}.")


def _cloud(job: Job) -> Whereabouts:
    assert job["cloud"]
    return job["cloud"]


def _program(function: str, *args: object) -> str:
    return f"{Path(loader.__file__).read_text()}\n\n{function}({', '.join(map(repr, args))})\n"


def _hide(recipe: Recipe) -> dict[str, str]:
    """Puts markers in the place of what the store is not to have."""
    hidden: dict[str, str] = {}

    def kept(key: str, value: str) -> str:
        if blueprints.is_public(key, value):
            return value
        hidden[marker := f"<the metadata {key}, from Secret Manager>"] = value
        return marker

    def walk(value: object) -> None:
        if isinstance(value, dict) and isinstance(metadata := value.get("metadata"), dict):
            if isinstance(metadata.get("items"), list):
                metadata["items"] = [{**each, "value": kept(each["key"], each["value"])} for each in metadata["items"]]
            else:
                value["metadata"] = {key: kept(key, each) for key, each in metadata.items()}
        elif isinstance(value, (dict, list)):
            for each in value.values() if isinstance(value, dict) else value:
                walk(each)

    walk([part["body"] for part in (recipe["pod"], *recipe["needs"])])
    return hidden


def _has_secrets(job: Job, target: Target) -> bool:
    environments = any(worker.config["environment"] for worker in target.pod().workers)
    return bool(job["secrets"] or job.get("withheld") or job.get("notify") or target.settings.uv_env or environments)


def _survey(job: Job, target: Target) -> Survey:
    cloud, post = _cloud(job), attending.post_of(job)
    assert post
    attendant = Attendant(post, cloud["project"], cloud["options"])
    boot = _program("boot", post.objects.address, post.folder, OWN_SCRIPT_KEY)
    script = f"#!/bin/sh\n{startup.MARK}\nexec {shlex.join([*target.pod().workers[0].python, '-I', '-c', boot])}\n"
    found = revival.of(place_of(job["pod"], cloud), cloud["options"], startup.Startup(script, post.objects.address))
    hidden = _hide(found.recipe)
    needs = schedule.needs(found.role, found.permissions, bool(hidden) or _has_secrets(job, target))
    return Survey(attendant, found, hidden, needs)


def rehearse(job: Job, target: Target) -> None:
    found = _survey(job, target)
    project, post = _cloud(job)["project"], found.attendant.post
    lines = [
        f"a Cloud Scheduler job ({schedule.EVERY}) and a Cloud Run job ({schedule.IMAGE}) in {project}",
        *[f"a secret in Secret Manager for {what}" for what in _secrets_of(job, target, found)],
        f"the startup script of {job['pod']}, which runs the pod's own first",
        f"{post.objects.address}/{post.folder}",
    ]
    days = text.age(target.settings.unattended_for)
    report.say(f"Would create, until the run ends or for {days} at most:" + "".join(f"\n  {line}" for line in lines))
    for who, rights in (("You need", found.needs.launcher), ("The pod's service account needs", found.needs.pod)):
        report.say(f"{who} {', '.join(rights)}, and roles/storage.objectUser on the bucket.")


def _secrets_of(job: Job, target: Target, found: Survey) -> list[str]:
    return ["the run's secrets"] * _has_secrets(job, target) + ["the pod's metadata"] * bool(found.hidden)


def _roles_for(lacking: list[str], rights: Rights) -> list[str]:
    return [role for role, permissions in rights.items() if set(permissions) & set(lacking)]


def _vouch(fleet: Fleet, job: Job, found: Survey) -> Vouched:
    """The tick runs as the pod's own account, so a worker can ask what that may do."""
    services, project = found.attendant.services, _cloud(job)["project"]
    replies = fleet.call(calls.VOUCH, {"questions": services.questions(found.needs.pod)}, fleet.workers[:1])
    if problem := replies.problem():
        raise problem.framed(
            "The rights of the pod's service account cannot be checked.",
            "The pod needs the scope cloud-platform, and the project cloudresourcemanager.googleapis.com and "
            "iam.googleapis.com enabled.",
        )
    (vouched,) = replies.values.values()
    if not (account := vouched["account"]):
        raise PodplayError(f"The pod {job['pod']} has no service account. `podplay up` makes one that has.", Exit.NOT_STARTED)
    lines = []
    if roles := _roles_for(vouched["lacking"], found.needs.pod):
        grant = f"gcloud projects add-iam-policy-binding {project} --member serviceAccount:{account} --role"
        lines += [f"The pod's service account lacks {', '.join(vouched['lacking'])}. Run:"]
        lines += [f"  {grant} {role}" for role in roles]
    if lacking := services.lacking(found.needs.launcher, account):
        roles = _roles_for(lacking, found.needs.launcher)
        lines += [f"You lack {', '.join(lacking)} in {project}. Ask for {', '.join(roles)}."]
    if lines:
        raise PodplayError("\n".join(["The run could not come back by itself, so it was not started.", *lines]), Exit.NOT_STARTED)
    return vouched


def _put_once(objects: Objects, name: str, content: Callable[[], bytes]) -> str:
    folder, _, last = name.rpartition("/")
    if last not in objects.list(f"{folder}/", deep=False):
        objects.write(name, content())
    return name


def _hosts(fleet: Fleet, target: Target) -> list[Host]:
    users = fleet.require(fleet.call(calls.HELLO, {}))
    set_up = prepare_host.needs(fleet, target) if target.settings.host is not False else {}
    return [
        {"user": users[w.number], "config": {**w.config, "environment": {}, "address": None}, "set_up": set_up.get(w.number)}
        for w in fleet.workers
    ]


def _home(hosts: list[Host]) -> tuple[str, str]:
    return hosts[0]["user"], hosts[0]["config"]["root"]


def _order(post: Post, offers: list[Offer], settings: Settings, system: str) -> Order:
    job, uv = offers[0]["job"], None
    if not (job["image"] or job["uv"]["path"]):
        uv = InstallUv(version=settings.uv_version, sha256=uv_wheels.sha256(settings, system), url=None)
        _put_once(post.objects, wheel_of(uv["sha256"]), lambda: install_uv.download(settings, system).read_bytes())
    tickets = [offer["ticket"] for offer in offers]
    shares = [Share(address=t["stewards"][t["worker"]]["address"], tasks=t["tasks"], terms=t["terms"], uv=uv) for t in tickets]
    port = settings.channel_port and settings.channel_port + 1
    return {"job": job, "trials": offers[0]["trials"], "port": port, "shares": shares}


def _sealed(fleet: Fleet, offer: Offer) -> Sealed:
    ticket, environments = offer["ticket"], [worker.config["environment"] for worker in fleet.workers]
    while environments[-2:-1] == environments[-1:]:
        environments.pop()
    return {"secrets": ticket["secrets"], "uv_env": ticket["uv_env"], "notify": ticket["notify"], "environments": environments}


def _packed(secrets: Sealed, what: str) -> bytes | None:
    if len(data := sealed.packed(secrets)) > sealed.MOST_BYTES:
        raise PodplayError(f"{what} take {text.size(len(data))}, and a secret in Secret Manager holds 64 KiB at most.")
    return None if secrets == sealed.nothing() else data


def _watched(order: Order, secret: str | None) -> list[Watched]:
    job = order["job"]
    recover = (job["recover"] or 0) if job.get("unattended") else 0
    runs = [each["run"] for each in order["trials"]] or [job["run"]]
    return [steps.new_run(run, job["run"], recover, secret, time.time()) for run in runs]


def _arm(target: Target, fleet: Fleet, offers: list[Offer]) -> Attendant:
    job, settings = offers[0]["job"], target.settings
    found = _survey(job, target)
    vouched, attendant = _vouch(fleet, job, found), found.attendant
    post, services = attendant.post, attendant.services
    region = services.region_near(_cloud(job)["zone"])
    name = f"podplay-{job['pod'][:40].rstrip('-')}-{os.urandom(5).hex()}"
    of_pod: Sealed = {**sealed.nothing(), "secrets": {"env": {}, "texts": found.hidden, "masks": []}}
    both = {f"{name}-run": (_sealed(fleet, offers[0]), "The run's secrets"), f"{name}-pod": (of_pod, "The pod's metadata")}
    secrets = {each: data for each, given in both.items() if (data := _packed(*given))}
    urls = {each: services.secret_url(each) for each in secrets}
    order, hosts = _order(post, offers, settings, vouched["system"]), _hosts(fleet, target)
    write_json(post.objects, post.order(job["run"]), order)
    expires = min(time.time() + settings.unattended_for, found.revival.expires or float("inf"))
    code = _put_once(post.objects, f"unattended/code/{session.version()}.zip", session.archive)
    recipe: Recipe = {**found.revival.recipe, "secret": urls.get(f"{name}-pod")}
    made = services.schedule_urls(region, name)
    watch = steps.new_watch(job["pod"], code, recipe, hosts, made, expires, settings.unattended_patience)
    watch["runs"] = _watched(order, urls.get(f"{name}-run"))
    post.replace(lambda before: _joined(before, watch))
    last_day = expires + steps.LAST_TIDYING
    with _withdrawn_on_failure(attendant, job):
        for each, data in secrets.items():
            services.make_secret(each, data, last_day)
        program = _program("tick", post.objects.address, post.folder, watch["schedule"], last_day)
        purpose = f"Brings back the pod {job['pod']} for the unattended runs in {post.objects.address}."
        services.make_schedule(region, name, vouched["account"] or "", program, purpose)
        post.objects.write(post.name("tick.py"), _program("tick", post.objects.address, post.folder, [], 0).encode())
        found.revival.install()
    return attendant


def _joined(before: Watch | None, watch: Watch) -> Watch:
    """The new schedule takes the place of the old, and the runs that are watched stay so."""
    if not before:
        return watch
    if before["runs"] and _home(before["hosts"]) != _home(watch["hosts"]):
        raise PodplayError(
            f"The pod {watch['pod']} resumes its runs as the Unix user {_home(before['hosts'])[0]}, in "
            f"{_home(before['hosts'])[1]}, for the run {before['runs'][0]['run']}. It can do so for one user only.",
            Exit.NOT_STARTED,
        )
    litter = [*before["litter"], *filter(None, [before["recipe"]["secret"]]), *before["schedule"]]
    return {**watch, "runs": before["runs"] + watch["runs"], "litter": litter}


@contextlib.contextmanager
def _withdrawn_on_failure(attendant: Attendant, job: Job) -> Iterator[None]:
    def withdraw(watch: Watch) -> None:
        for run in [run for run in watch["runs"] if run["order"] == job["run"]]:
            steps.drop(watch, run, "its launch failed")

    try:
        yield
    except BaseException:
        attendant.tidy(withdraw)
        raise


def _join_the_queue(target: Target, fleet: Fleet, offers: list[Offer]) -> Attendant | None:
    """A run that waits behind an unattended one keeps its place, though it is not itself brought back once it runs."""
    job = offers[0]["job"]
    if not (post := attending.post_of(job)) or not (watch := post.read()[0]) or not steps.is_wanted(watch):
        return None
    lost = f"A preemption brings back the unattended run {watch['runs'][0]['run']}, but not this one behind it"
    if _home(watch["hosts"]) != _home(_hosts(fleet, target)):
        report.warn(f"{lost}, which is another Unix user's or has another podplay_root.")
        return None
    if _sealed(fleet, offers[0]) != sealed.nothing():
        report.warn(f"{lost}: its secrets go to Secret Manager only with --unattended.")
        return None
    (vouched,) = fleet.call(calls.VOUCH, {"questions": {}}, fleet.workers[:1]).all().values()
    order = _order(post, offers, target.settings, vouched["system"])
    write_json(post.objects, post.order(job["run"]), order)
    runs = _watched(order, None)
    post.update(lambda now: now["closed"] or now["runs"].extend(runs))
    return Attendant(post, _cloud(job)["project"], _cloud(job)["options"])


@contextlib.contextmanager
def watched(target: Target, fleet: Fleet, offers: list[Offer]) -> Iterator[None]:
    """Around the offers to the stewards, so that a run which has started is never without its watch."""
    job = offers[0]["job"]
    with attending.explained():
        attendant = (_arm if job.get("unattended") else _join_the_queue)(target, fleet, offers)
    with _withdrawn_on_failure(attendant, job) if attendant else contextlib.nullcontext():
        yield
