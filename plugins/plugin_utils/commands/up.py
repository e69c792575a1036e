"""Creates a pod or replaces a dead one, and waits until its workers answer."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...module_utils.diagnosis import text
from ..cloud import scope
from ..cloud.provider import Provider
from ..launch import prepare_host
from ..launch.sequence import Launch
from ..model.cloud import DEAD, Location, PodInfo, PodRequest, Seen, ambiguity
from ..model.errors import PodplayError
from ..model.settings import Options, Settings, notify_url
from ..model.target import Result, Target
from ..output import report
from ..store.repository import RunRepository
from ..transport.fleet import Fleet


class Up(Result):
    pod: PodInfo


def up(target: Target, store: RunRepository) -> Up:
    where, settings = scope.of(target), target.settings
    name, request = where.name(target, may_guess=True), _request(settings, where.facts["options"])
    if len(_namesakes(where, name)) > 1:
        where = where.narrowed(target, name)
    project, zones = _place(where, name)
    if (idle := settings.down_when_idle) is not None:
        from ..cloud import down_when_idle

        notify_url(settings)
        request["down_when_idle"] = down_when_idle.order(
            name, project, where.facts["api"], idle, settings.store, target.check_mode
        )
    elif settings.notify:
        report.warn("With `up`, --notify only has an effect with --down-when-idle. Add that flag, or drop --notify.")
    created = where.provider.create(project, zones, name, request, settings.up_timeout, target.check_mode, store)
    changed, pod = created.changed, created.pod
    if target.check_mode:
        report.say(f"The pod {name} would be brought up." if changed else f"The pod {name} is up.")
    else:
        try:
            changed |= _make_ready(target.other(pod, afresh=True), store, pod, where.provider)
        except PodplayError as error:
            left = f"The pod {name} is up and billing. Repeat the command, or delete it: `podplay down --pod {name}`."
            raise PodplayError(f"{error}\n{left}", error.code) from None
    if settings.json:
        report.result(pod)
    return {"changed": changed, "pod": pod}


def _namesakes(where: scope.Scope, name: str) -> list[Seen]:
    return [pod for pod in where.facts["pods"] if pod["name"] == name and where.covers(Location.of(pod))]


def _place(where: scope.Scope, name: str) -> tuple[str, list[str]]:
    """The project that has the pod, or else the first, and the zones to try."""
    seen = _namesakes(where, name)
    alive = [Location.of(pod) for pod in seen if pod["state"] not in DEAD]
    if len({pod.project for pod in alive}) > 1:  # within one project, the provider refuses
        raise ambiguity(alive)
    project = next((each for each in where.projects if any(pod["project"] == each for pod in seen)), where.projects[0])
    zones = [pod["zone"] for pod in seen] if "all" in where.zones else where.zones
    if not zones:
        raise PodplayError("Say in which zone to create the pod, with -z ZONE or several: -z A,B.")
    return project, zones


def _make_ready(target: Target, store: RunRepository, pod: PodInfo, provider: Provider) -> bool:
    fleet, changed = prepare_host.wait_for_ssh(target)
    with contextlib.closing(fleet):
        changed |= Launch(target, store, fleet=fleet).install_uv()
        if target.settings.down_when_idle:
            _confirm_autostop(target, fleet, pod, provider, target.settings.down_when_idle)
    report.say(
        f"The pod {pod['name']} is up in {pod['zone']}, and its "
        f"{text.counted(fleet.pod.size, 'worker answers', 'workers answer')}."
    )
    return bool(changed)


def _confirm_autostop(target: Target, fleet: Fleet, pod: PodInfo, provider: Provider, idle: float) -> None:
    from ..cloud import down_when_idle

    down_when_idle.confirm(provider, pod, target.settings.ssh_timeout)
    if url := notify_url(target.settings):
        down_when_idle.leave_url(fleet, url)
    report.say(f"The pod {pod['name']} deletes itself once it has been idle for {text.age(idle)}.")


def _request(settings: Settings, options: Options) -> PodRequest:
    if settings.spot and settings.reserved:
        raise PodplayError("A pod is either --spot or --reserved.")
    try:
        script = Path(settings.startup_script).expanduser().read_text() if settings.startup_script else None
    except OSError as error:
        raise PodplayError(f"Cannot read the startup script {settings.startup_script}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PodplayError(
            f"The startup script {settings.startup_script} is not UTF-8 text. Save it as UTF-8."
        ) from None
    return {
        "accelerator_type": settings.accelerator_type or options["accelerator_type"],
        "topology": settings.topology,
        "slices": settings.slices,
        "tier": "spot" if settings.spot else "reserved" if settings.reserved else None,
        "queued": settings.queued,
        "runtime_version": settings.runtime_version,
        "network": settings.network,
        "subnetwork": settings.subnetwork,
        "internal_ips": settings.internal_ips,
        "service_account": settings.service_account,
        "labels": {**(options["labels"] or {}), **settings.label},  # or the inventory would not list it
        "data_disks": settings.data_disk,
        "startup_script": script,
        "network_tags": settings.network_tag or None,
        "metadata": settings.metadata,
        "scopes": settings.scope or None,
        "os_login": settings.os_login,
        "shielded_vm": settings.shielded_vm,
        "encryption_key": settings.encryption_key,
        "reservation": settings.reservation,
        "flex_start": settings.flex_start or None,
        "max_run_duration": settings.max_run_duration,
    }
