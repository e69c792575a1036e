"""Describes a run for pods, which fetch the code themselves."""

from __future__ import annotations

import datetime
import time
from typing import cast

from ...module_utils.protocol.job import Job
from ...module_utils.protocol.wire import Json
from .. import home
from ..ansible_api import secret_values
from ..backends.kubernetes import manifests
from ..backends.kubernetes.machines import Machine
from ..code import lfs, origin
from ..context import Context
from ..model import accelerators, job_tasks, placement
from ..model.errors import PodplayError
from ..model.settings import Settings
from . import plan, uv

_NOT_HERE = (
    *("chips_per_process", "chips", "independent", "stall_timeout", "profile"),
    *("recover", "down_after", "replace", "include"),
)


def describe(context: Context, machine: Machine, options: Json) -> Json:
    settings = context.settings
    for name in _NOT_HERE:
        if getattr(settings, name) != getattr(Settings, name).default:
            raise PodplayError(f"--{name.replace('_', '-')} does not apply on Kubernetes. Drop it.")
    plan.require_entry(settings)
    pinned, job = plan.pin(context, machine.platform)
    origin.require_pushed(pinned)
    stored = pinned.store.entries(job["code"]["commit_tree"])
    job.update(run=home.new_run_id(), attempt=1, owner=home.owner(), created=time.time(), uv=plan.tool(settings))
    job.update(pod=options["namespace"] or "kubernetes", platform=machine.platform, worker_count=machine.nodes)
    shape = (
        accelerators.parse(options["accelerator_type"])
        if options["accelerator_type"] and machine.platform == "cpu"
        else None
    )
    task = job_tasks.for_workers(cast(Job, job), placement.Hosts(machine.platform, ["pod"] * machine.nodes, shape))[0]
    # With no lock each pod resolves for itself. Leaving out whatever is newer than the launch makes them agree.
    frozen = (
        {"UV_EXCLUDE_NEWER": datetime.datetime.now(datetime.UTC).isoformat()}
        if job["packages"]["kind"] != "lock"
        else {}
    )
    job["uv_env"] = frozen
    hashes = [*settings.uv_sha256.values(), *(sha256 for _, sha256 in uv.WHEELS.values())]
    secrets = secret_values.gather(context.host, job)
    job["masked"] = [name for name, value in secrets.env.items() if value.strip() in secrets.masks]
    name = manifests.name_of(job["run"])
    job.update(
        has_secret=bool(secrets.env or secrets.texts or settings.uv_env),
        leader=f"{name}-0.{name}",
        lfs=bool(lfs.pointers(pinned.store, stored)),
    )
    return {**job, "env": task["env"], "needs_chips": task["boot"]["needs_chips"], "uv_hashes": hashes}
