"""Describes a launch as Kubernetes objects, and prints or creates them."""

from __future__ import annotations

import base64
import contextlib
import datetime
import json
import os
from typing import NamedTuple, cast

import yaml

from ....module_utils.protocol.job import Job, Secrets
from ....module_utils.protocol.kubernetes import UV_ENV, WITHHELD, Setup
from ....module_utils.protocol.requests import Task
from ....module_utils.protocol.wire import Json
from ...model import accelerators, placement, uv_wheels
from ...model.errors import Exit, PodplayError
from ...model.settings import Options, Settings
from ...output import report
from ...source import git_filters
from ...source.snapshot_store import SnapshotStore
from . import kueue, manifests
from .cluster import Cluster
from .watch import has_failed

_UNFINISHED = 120  # seconds after which the cluster gives up a Job whose launch was never completed


class KubernetesLaunch(NamedTuple):
    """A run, or one trial of a sweep."""

    job: Job
    objects: list[Json]  # the Job first
    secrets: dict[str, str]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, value: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", value, style="|" if "\n" in value else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def first_task(job: Job, options: Options) -> Task:
    if job["framework"] == "torch":
        raise PodplayError(
            "On Kubernetes a pod runs one task, so PyTorch cannot have a task for each device. "
            'On GPUs, use --framework jax --command "torchrun SCRIPT"; for TorchTPU, use TPU VMs.'
        )
    kind = options["accelerator_type"] if job["platform"] == "cpu" else None
    hosts = placement.Hosts(job["platform"], ["pod"] * job["worker_count"], accelerators.parse(kind) if kind else None)
    return placement.for_workers(job, hosts)[0]


def describe(jobs: list[Job], options: Options, settings: Settings, secrets: Secrets) -> list[KubernetesLaunch]:
    """Returns the objects of a run, or of each trial of a sweep."""
    code, machine = jobs[0]["code"], manifests.choose_machine(options)
    store = SnapshotStore(code["project"])
    lfs = bool(git_filters.lfs_pointers(store, store.entries(code["commit_tree"])))
    hidden = dict(secrets["env"])
    if settings.uv_env:
        hidden[UV_ENV] = json.dumps(settings.uv_env)
    # A pod finds the masks that are whole values by their names, in `always_masked`.
    if secrets["texts"] or set(secrets["masks"]) - {value.strip() for value in secrets["env"].values()}:
        hidden[WITHHELD] = json.dumps({"texts": secrets["texts"], "masks": secrets["masks"]})
    # With no lock each pod resolves for itself. Leaving out whatever is newer than the launch makes them agree.
    # The job keeps that time, so that a rerun gets the same packages.
    newest = cast(Json, jobs[0]).get("exclude_newer") or datetime.datetime.now(datetime.UTC).isoformat()
    launches = []
    for job in (cast(Job, {**each, "exclude_newer": newest}) for each in jobs):
        task, name = first_task(job, options), manifests.name_of(job["run"])
        setup: Setup = {
            "task_env": task["env"],
            "always_masked": [key for key, value in secrets["env"].items() if value.strip() in secrets["masks"]],
            "restart_window": settings.restart_window,
            "needs_chips": task["boot"]["needs_chips"],
            "uv_env": {} if job["packages"]["kind"] == "lock" else {"UV_EXCLUDE_NEWER": newest},
            "uv_hashes": [*settings.uv_sha256.values(), *(wheel.sha256 for wheel in uv_wheels.WHEELS.values())],
            "has_secret": bool(hidden),
            "lfs": lfs,
            "leader": f"{name}-0.{name}",
            # It is not in the Secret, as the printed manifests have to work without one.
            "barrier_key": os.urandom(16).hex(),
        }
        launches.append(KubernetesLaunch(job, manifests.build(job, setup, machine, options), hidden))
    return launches


def show(launches: list[KubernetesLaunch], as_json: bool) -> None:
    for launch in launches:
        if launch.secrets:
            name = manifests.name_of(launch.job["run"])
            report.say(
                "Secrets are left out of the manifests. "
                f"Create the Secret {name} with the keys {', '.join(launch.secrets)}."
            )
    objects = [each for launch in launches for each in launch.objects]
    if as_json:
        report.result({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        report.output(yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False).rstrip())


def create(cluster: Cluster, launches: list[KubernetesLaunch]) -> bool:
    """Creates the objects of all the launches, or of none. Returns whether Kueue has the Jobs."""
    # Kueue can be set up to take Jobs that do not ask for it, so the server says whether this one would wait.
    tried = cluster.create(launches[0].objects[0], dry_run="All")
    is_queued = bool(tried["spec"].get("suspend"))
    if is_queued:
        kueue.require_queue(cluster, tried)
    made: list[Json] = []
    try:
        for launch in launches:
            made.append(_create_job(cluster, launch.objects[0], is_queued))
            if is_queued and len(made) == 1:
                kueue.require_workload(cluster, made[0])
            _complete(cluster, launch, made[-1])
    except (PodplayError, KeyboardInterrupt):
        for job in reversed(made):
            with contextlib.suppress(PodplayError):
                cluster.delete_job(job["metadata"]["name"])
        raise
    return is_queued


def _create_job(cluster: Cluster, job: Json, is_queued: bool) -> Json:
    """Creates a Job that starts nothing yet, and that its deadline ends if this process is killed.

    Kueue would admit a Job of no pods at once, and so past the queue. There the pods wait for their ConfigMaps instead.
    """
    paused = {"activeDeadlineSeconds": _UNFINISHED, **({} if is_queued else {"parallelism": 0})}
    return cluster.create(
        manifests.merged(job, {"metadata": {"annotations": {manifests.LAUNCHING: ""}}, "spec": paused})
    )


def _complete(cluster: Cluster, launch: KubernetesLaunch, made: Json) -> None:
    """Creates the other objects, which the Job owns so that they go with it, and then lets the Job go."""
    job, *rest = launch.objects
    if launch.secrets:
        encoded = {key: base64.b64encode(os.fsencode(value)).decode() for key, value in launch.secrets.items()}
        rest.insert(0, manifests.secret(launch.job, encoded))
    name = made["metadata"]["name"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": made["metadata"]["uid"]}
    for each in rest:
        cluster.create({**each, "metadata": {**each["metadata"], "ownerReferences": [owner]}})
    spec = {key: job["spec"].get(key) for key in ("parallelism", "activeDeadlineSeconds")}
    if has_failed(cluster.patch_job(name, {"metadata": {"annotations": {manifests.LAUNCHING: None}}, "spec": spec})):
        raise PodplayError(f"The launch took over {_UNFINISHED} s and was given up. Run again.", Exit.NOT_STARTED)
