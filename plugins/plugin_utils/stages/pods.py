"""The verbs on cloud pods: up, down and ls."""

from __future__ import annotations

import datetime
import glob
import time
from pathlib import Path
from typing import Any

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from ..context import Context
from ..model import text, values
from ..model.cloud import DEAD, PodInfo
from ..model.errors import Exit, PodplayError, suggestion
from ..output import report
from ..providers import choice
from ..providers.seam import Changed, Listing, Provider
from . import host, saving, uv


def _options(context: Context) -> Any:
    context.play.require_workers()
    facts = context.play.cloud
    if not facts:
        raise PodplayError(
            "This works on Cloud TPU pods, and the inventory has no cloud source. `podplay init` writes one."
        )
    options, settings = facts["options"], context.settings
    zones = values.names(settings.zone) if settings.zone else options["zones"]
    projects = [settings.project] if settings.project else options["projects"]
    # From group_vars these never reached the inventory, which would then not find a pod that we made.
    unlisted = "all" not in options["zones"] and set(zones) - set(options["zones"])
    if unlisted or (settings.project and settings.project not in choice.projects(options)):
        raise PodplayError(
            "podplay_zone or podplay_project names a place that the inventory does not list. Add it there."
        )
    return {**options, "zones": zones, "projects": projects}


def _name(context: Context, options: Json, may_guess: bool = True) -> str:
    named = (
        [context.settings.pod] if context.settings.pod else [n for n in options["pods"] or [] if not glob.has_magic(n)]
    )
    if len(named) == 1:
        return str(named[0])
    if not named and may_guess and context.has_workers():
        return context.pod.name
    raise PodplayError("Say which pod, with --pod NAME.")


def _request(context: Context, options: Json) -> Any:
    settings = context.settings
    if settings.spot and settings.reserved:
        raise PodplayError("A pod is either --spot or --reserved.")
    try:
        script = Path(settings.startup_script).expanduser().read_text() if settings.startup_script else None
    except OSError as error:
        raise PodplayError(f"Cannot read the startup script {settings.startup_script}: {error.strerror}.") from None
    same = (
        "topology",
        "slices",
        "queued",
        "runtime_version",
        "network",
        "subnetwork",
        "internal_ips",
        "service_account",
    )
    return {
        **{key: getattr(settings, key) for key in same},
        "accelerator_type": settings.accelerator_type or options["accelerator_type"],
        "tier": "spot" if settings.spot else "reserved" if settings.reserved else None,
        "labels": {**(options["labels"] or {}), **settings.label},  # or the inventory would not list it
        "data_disks": settings.data_disk,
        "startup_script": script,
    }


def apply(context: Context) -> Json:
    return down(context) if context.settings.pod_state == "absent" else up(context)


def up(context: Context) -> Json:
    options = _options(context)
    name, request = _name(context, options), _request(context, options)
    if "all" in options["zones"]:
        seen = context.play.cloud["pods"]
        options["zones"] = [pod["zone"] for pod in seen if pod["name"] == name]
    if not options["zones"]:
        raise PodplayError("Say in which zone to create the pod, with -z ZONE or several: -z A,B.")
    outcome = choice.cloud(options).create(
        choice.projects(options)[0], options["zones"], name, request, context.settings.up_timeout, context.pretend
    )
    context.changed = outcome.changed
    if context.pretend:
        report.say(f"The pod {name} would be brought up." if context.changed else f"The pod {name} is up.")
    else:
        prepare(context, name)
        uv.install(context)
        report.say(f"The pod {name} is up in {outcome.pod['zone']}, and its {context.pod.size} workers answer.")
    if context.settings.json:
        report.result(outcome.pod)
    return {"pod": outcome.pod}


def prepare(context: Context, name: str) -> None:
    """Takes a pod that has just become READY as far as healthy hosts that answer."""
    context.start_over(name)
    context.fleet.call(calls.HELLO, {}).all()
    host.apply_if_wanted(context)


def down(context: Context) -> Json:
    options, settings = _options(context), context.settings
    if settings.dead:
        doomed = [pod for pod in _everything(context, options)[0] if pod["state"] in DEAD]
        doomed = [pod for pod in doomed if settings.pod in (None, pod["name"])]
    else:
        name = _name(context, options, may_guess=not settings.yes)  # the only pod there may be a colleague's
        found, silent = choice.cloud(options).pods(choice.projects(options), options["zones"], waiting=True)
        doomed = [pod for pod in found if name in (pod["name"], pod["queued_resource"])]
        if silent and not doomed:
            raise Listing([], silent).unanswered()
        if not doomed:
            where = ", ".join(options["zones"]).replace("all", "any zone")
            report.say(f"There is no pod {name} in {where}.{suggestion(name, [pod['name'] for pod in found])}")
        if len(doomed) > 1:
            raise PodplayError(f"There are pods called {name} in {', '.join(pod['zone'] for pod in doomed)}. Give -z.")
    for pod in doomed:
        if choice.is_own(pod):
            raise PodplayError(
                f"This machine is a worker of {pod['name']}. Delete it from another one.", Exit.NOT_STARTED
            )
    listed = ", ".join(
        f"{pod['name']} ({pod['zone']}, {pod['state']}, of {pod['owner'] or 'nobody known'})" for pod in doomed
    )
    context.changed = bool(doomed)
    if doomed and context.pretend:
        report.say(f"Would delete {listed}.")
    elif doomed:
        if not settings.yes:
            report.confirm(f"Delete {listed}, and all that is on its disks?", "add --yes, or -e podplay_yes=true")
        doomed = [pod for pod in doomed if _delete(context, choice.cloud(options), pod)]
        context.changed = bool(doomed)
    elif settings.dead:
        report.say("No pod is dead.")
    return {"deleted": [pod["name"] for pod in doomed]}


def _delete(context: Context, provider: Provider, pod: PodInfo) -> bool:
    try:
        provider.delete(pod, pretend=True)  # the question may have stood for hours
        saving.before_deletion(context, pod, context.settings.force)
        provider.delete(pod)
    except Changed as change:
        if not context.settings.dead:
            raise PodplayError(f"{change} See `podplay ls`, and repeat the command.", change.code) from None
        report.say(str(change))
        return False
    report.say(f"The pod {pod['name']} is deleted.")
    return True


def _everything(context: Context, options: Any) -> tuple[list[Any], list[str]]:
    found, silent = choice.cloud(options).pods(
        choice.projects(options), options["zones"] if context.settings.zone else ["all"], waiting=True
    )
    return sorted(found, key=lambda pod: (pod["project"], pod["zone"], pod["name"])), silent


def _age(pod: Json) -> str:
    return text.age(time.time() - datetime.datetime.fromisoformat(pod["created"]).timestamp()) if pod["created"] else ""


def ls(context: Context) -> Json:
    found, silent = _everything(context, _options(context))
    found = [{**pod, "dead": pod["state"] in DEAD} for pod in found]
    if context.settings.json:
        report.result(found)
    else:
        rows = [
            (
                *(
                    pod["name"],
                    pod["zone"],
                    (f"{pod['slices']} x " if pod["slices"] > 1 else "") + str(pod["accelerator_type"]),
                ),
                *(pod["state"], pod["tier"] + (", queued" if pod["queued_resource"] else ""), pod["owner"], _age(pod)),
                "<- dead, and still uses quota" if pod["dead"] else "",
            )
            for pod in found
        ]
        report.output(text.table(("POD", "ZONE", "TYPE", "STATE", "TIER", "OWNER", "AGE", ""), rows))
        if any(pod["dead"] for pod in found):
            report.say("`podplay down --dead` removes the dead ones.")
    if silent:
        raise Listing([], silent).unanswered()
    return {"pods": found}
