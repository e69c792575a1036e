"""The verbs on a run, where the inventory's source is Kubernetes."""
# mypy: disable-error-code="arg-type"

from __future__ import annotations

import base64
import contextlib
import json
import math
import os
from pathlib import Path

import yaml

from ...module_utils.protocol import kubernetes as layout
from ...module_utils.protocol.wire import Json
from ...module_utils.system import files
from .. import home, runs
from ..ansible_api import secret_values
from ..backends.kubernetes import machines, manifests, state
from ..backends.kubernetes.cluster import Cluster
from ..backends.kubernetes.watch import Watch, has_failed
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..output import report
from ..output.lines import Screen
from . import attach, kube_plan
from . import logs as ssh_logs
from . import status as ssh_status

_UNFINISHED = 120  # seconds after which the cluster gives up a Job whose launch was never completed


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, value: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", value, style="|" if "\n" in value else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def _options(context: Context) -> Json:
    return json.loads(json.dumps(context.play.first.variables["__podplay_kubernetes"]))  # type: ignore[no-any-return]


def _done(**results: object) -> Json:
    return {"finished": True, **results}


def run(context: Context) -> Json:
    options, settings = _options(context), context.settings
    machine = machines.choose(options)
    job = kube_plan.describe(context, machine, options)
    objects = manifests.build(job, machine, options)
    name = manifests.name_of(job["run"])
    context.changed = True
    gathered = secret_values.gather(context.host, job)
    secrets = {**gathered.env, **({layout.UV_ENV: json.dumps(settings.uv_env)} if settings.uv_env else {})}
    if gathered.texts:
        secrets[layout.WITHHELD] = json.dumps({"texts": gathered.texts, "masks": gathered.masks})
    if context.pretend:
        if secrets:
            report.say(f"No secret is printed. Create the Secret {name} with the keys {', '.join(secrets)}.")
        if settings.json:
            report.result({"apiVersion": "v1", "kind": "List", "items": objects})
        else:
            report.output(yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False).rstrip())
        return _done()
    if secrets:
        objects.append(
            manifests.secret(job, {k: base64.b64encode(os.fsencode(v)).decode() for k, v in secrets.items()})
        )
    cluster = Cluster(options)
    _create(cluster, objects)
    report.send(run=job["run"])
    report.through("start", machine.nodes, f"run {job['run']} of {job['code']['commit'][:12]}, as the Job {name}")
    if not settings.detach:
        return _verdict(context, cluster, job["run"], Screen(report.say if settings.json else report.output, live=True))
    if settings.json:
        report.result({"run": job["run"], "state": "starting", "commit": job["code"]["commit"]})
    else:
        report.output(job["run"])
    return _done(run=job["run"])


def _create(cluster: Cluster, objects: list[Json]) -> None:
    """The Job owns the rest, so that they go with it, and makes no pod before they are all there.

    It is not held by `suspend`, which stops the clock: should we be killed, its deadline has to end it.
    """
    job, *rest = objects
    held = {"parallelism": 0, "activeDeadlineSeconds": _UNFINISHED}
    made = cluster.create({**job, "spec": {**job["spec"], **held}})["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": made["name"], "uid": made["uid"]}
    try:
        for each in rest:
            cluster.create({**each, "metadata": {**each["metadata"], "ownerReferences": [owner]}})
        released = cluster.patch_job(made["name"], {"spec": {key: job["spec"].get(key) for key in held}})
        if has_failed(released):
            raise PodplayError(f"The launch took over {_UNFINISHED} s and was given up. Run again.", Exit.NOT_STARTED)
    except PodplayError:
        with contextlib.suppress(PodplayError):
            cluster.delete_job(made["name"])
        raise


def _locate(context: Context) -> tuple[Cluster, str]:
    cluster = Cluster(_options(context))
    if context.settings.run:
        return cluster, home.full_run_id(context.settings.run)
    for job in map(state.summary, cluster.jobs()):
        if job["owner"] == home.owner():
            return cluster, job["run"]
    raise PodplayError(f"The namespace {cluster.namespace} has no run of {home.owner()}. See `podplay status --all`.")


def _folder(context: Context, run: str) -> Path:
    return runs.Run({"run": run, "attempt": 1}, {}, {}).make_folder(context)


def _verdict(context: Context, cluster: Cluster, run: str, screen: Screen | None) -> Json:
    settings, folder = context.settings, _folder(context, run)
    report.send(run=run)
    status = Watch(cluster, run, folder, screen).stream(
        True, timeout=settings.wait_timeout, patience=settings.reconnect_timeout
    )
    if status["state"] in runs.LIVE:
        raise attach.still_running(context, status)
    files.write_json(str(folder / "status.json"), status)
    return attach.conclude(context, folder, status)


def wait(context: Context) -> Json:
    if context.settings.down_after:
        raise PodplayError("--down-after does not apply on Kubernetes.")
    return _verdict(context, *_locate(context), None)


def status(context: Context) -> Json:
    if context.settings.all:
        cluster = Cluster(_options(context))
        statuses = [Watch(cluster, state.summary(job)["run"]).status() for job in cluster.jobs()]
        ssh_status.print_history(context, statuses)
        return _done(runs=statuses)
    watch = Watch(*_locate(context))
    found = watch.status()
    ssh_status.print_status(context, found)
    if obstacles := watch.obstacles():
        report.warn(text.fold(obstacles))
    return _done(status=found)


def logs(context: Context) -> Json:
    settings = context.settings
    cluster, run = _locate(context)
    screen, folder = Screen(report.output, live=settings.follow), _folder(context, run)
    watch = Watch(cluster, run, folder if settings.follow and settings.tail is None else None, screen)
    before = watch.status()
    wanted = set(text.parse_ranges(settings.worker, len(before["workers"])))
    if settings.process is not None:
        wanted &= {int(log.removeprefix("worker-").split(".")[0]) for log in ssh_logs.logs_of(before, settings.process)}
    gone = wanted - set(watch.pods) if before["state"] not in runs.LIVE else set()
    copies = {worker: log for worker in gone if (log := folder / f"worker-{worker}.log").exists()}
    ssh_logs.show_copies(screen, list(copies.values()), settings.tail)
    watch.stream(settings.follow, wanted, settings.tail, patience=settings.reconnect_timeout)
    _tell_of_missing(gone - set(copies))
    return _done(run=run)


def _tell_of_missing(workers: set[int]) -> None:
    if workers:
        report.warn(
            f"The pods of {text.workers(workers)} have no log: they have not started, or Kubernetes deleted them."
        )


def collect(context: Context) -> Json:
    cluster, run = _locate(context)
    folder = _folder(context, run)
    watch = Watch(cluster, run, None if context.pretend else folder)
    wanted = set(text.parse_ranges(context.settings.worker, len(watch.status()["workers"])))
    found = watch.stream(False, wanted)
    if not context.pretend:
        files.write_json(str(folder / "status.json"), found)
    _tell_of_missing(wanted - watch.streamed)
    result = {"run": run, "path": os.path.relpath(folder), "missing": sorted(wanted - watch.streamed)}
    report.output(json.dumps(result, indent=2) if context.settings.json else os.path.relpath(folder))
    return _done(**result)


def cancel(context: Context) -> Json:
    settings = context.settings
    cluster, run = _locate(context)
    watch = Watch(cluster, run, _folder(context, run))
    found = watch.status()
    context.changed = found["state"] in runs.LIVE
    if context.changed and found["owner"] != home.owner() and not settings.force:
        raise PodplayError(
            f"The run {run} belongs to {found['owner']}. To end it anyway, add --force.", Exit.NOT_STARTED
        )
    if context.changed and not context.pretend:
        watch.stream(True, timeout=0)  # the logs go with the pods, so their streams are opened first
        # A suspended Job loses its pods, and stays as the run's record.
        patch = {"metadata": {"annotations": {manifests.CANCELLED_BY: home.owner()}}, "spec": {"suspend": True}}
        cluster.patch_job(manifests.name_of(run), patch)
        if settings.grace is not None:
            cluster.delete_pods(run, max(1, math.ceil(settings.grace)))
        found = watch.stream(True, patience=settings.reconnect_timeout)
    if settings.json:
        report.result(found)
    report.say(
        f"The run {run} is {found['state']}."
        if context.changed
        else f"The run {run} had already ended ({found['state']})."
    )
    return _done(status=found)
