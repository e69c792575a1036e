"""A run as Kubernetes objects for a machine of machines.yml: an Indexed Job, a headless Service and ConfigMaps."""

from __future__ import annotations

import base64
import functools
import io
import itertools
import json
import math
import modulefinder
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ....module_utils.diagnosis import status
from ....module_utils.diagnosis.status import Heading
from ....module_utils.protocol import kubernetes as layout
from ....module_utils.protocol.job import Job
from ....module_utils.protocol.kubernetes import PodJob, Setup
from ....module_utils.protocol.wire import Json
from ...model import accelerators
from ...model.cloud import label_value
from ...model.errors import PodplayError, suggestion
from ...model.pod import MOST_WORKERS
from ...model.settings import Options
from . import kueue
from .cluster import OWNER_LABEL, RUN_LABEL, SWEEP_LABEL

SUMMARY, CANCELLED_BY = "podplay/summary", "podplay/cancelled-by"
LAUNCHING = "podplay/launching"  # an annotation that goes once all of the run's objects exist
# The Job counts here the pods of an index that it has replaced under the rule `Ignore`.
RESTART_COUNT = "batch.kubernetes.io/job-index-ignored-failure-count"
# A ConfigMap holds 1 MiB, but `kubectl apply` copies it into an annotation, and an object's annotations hold 256 KiB.
_PART = 120_000  # bytes of the program in one ConfigMap
_FOR_THE_UPLOAD = 30  # seconds that a deleted pod has after its script's grace
BASE_IMAGE = "python:3.12"  # it has pip and git
_NODE_POOL = "cloud.google.com/gke-nodepool"
# Kubernetes deletes a failed Job's other pods, logs and all. So a failure of which they have been told fails only its
# index, and any other fails the Job. What matches no rule is a pod that its node turned away, and that is made again.
# For a restart all pods exit with one code, and so all are made again.
_ON_FAILURE: Json = {
    "backoffLimitPerIndex": 1000,
    "podFailurePolicy": {
        "rules": [
            {"action": "Ignore", "onExitCodes": {"containerName": "job", "operator": "In", "values": [layout.RESTART]}},
            {
                "action": "FailIndex",
                "onExitCodes": {"containerName": "job", "operator": "In", "values": [layout.ALL_TOLD]},
            },
            {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}},
            {
                "action": "FailJob",
                "onPodConditions": [{"type": kind, "status": "True"} for kind in ("DisruptionTarget", "PodScheduled")],
            },
        ]
    },
}
_WORKER_CODE = Path(layout.__file__).parents[1]


class Machine(NamedTuple):
    platform: str
    nodes: int
    pod: Json
    env: dict[str, str]


def _filled(value: Any, options: Mapping[str, object]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, options) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, options) for item in value]
    return options[value[1:]] if isinstance(value, str) and value.startswith("$") else value


def _slice(accelerator_type: str | None, topology: str | None, asked: int | None) -> dict[str, object]:
    if not accelerator_type:
        raise PodplayError("The machine `tpu` needs an accelerator_type, such as v5e-16.")
    shape = accelerators.parse(accelerator_type, topology)
    if shape.gke is None:
        raise PodplayError(f"GKE has no {shape.generation.prefix} TPUs. Use the Cloud TPU API for a {shape.name}.")
    # GKE offers eight chips as one node, or as two of four.
    nodes = 2 if shape.chips_per_worker == 8 and asked == 2 else shape.workers
    if asked not in (None, nodes):
        raise PodplayError(f"A {shape.name} has {nodes} nodes, not {asked}. Drop the option `nodes`.")
    placed = shape.generation.prefix == "tpu7x" and nodes > 1
    return {
        "nodes": nodes,
        "tpu_accelerator": shape.gke,
        "tpu_topology": shape.topology,
        "tpu_chips": shape.chips // nodes,
        "tpu_policy": f"{shape.name}-{shape.topology}-placement-policy" if placed else None,  # as Google's XPK names it
    }


def choose_machine(options: Mapping[str, Any]) -> Machine:
    """Returns the machine that the inventory's `options` describe. machines.yml may refer to any of the options."""
    kinds = yaml.safe_load(Path(__file__).with_name("machines.yml").read_text())
    name = options["machine"] or "cpu"
    if name not in kinds:
        raise PodplayError(f"There is no machine '{name}'. There are: {', '.join(kinds)}.{suggestion(name, kinds)}")
    kind = kinds[name]
    given = {**kind["defaults"], **{key: value for key, value in options.items() if value is not None}}
    if kind["platform"] == "tpu":
        given.update(_slice(given.get("accelerator_type"), given.get("topology"), given.get("nodes")))
    if not 1 <= given.setdefault("nodes", 1) <= MOST_WORKERS:
        raise PodplayError(f"The option 'nodes' must be from 1 to the limit of {MOST_WORKERS}.")
    env = {key: str(value) for key, value in kind.get("env", {}).items()}
    return Machine(kind["platform"], given["nodes"], _filled(kind["pod"], given), env)


def merged(base: Any, patch: Any) -> Any:
    """Returns `base` with `patch` applied.

    Mappings merge, and null removes a key. In lists, items with the same name merge and other mappings are added.
    """
    if isinstance(patch, dict):
        start = base if isinstance(base, dict) else {}
        whole = {**start, **{key: merged(start.get(key), value) for key, value in patch.items()}}
        return {key: value for key, value in whole.items() if value is not None}
    if isinstance(base, list) and isinstance(patch, list) and all(isinstance(item, dict) for item in base + patch):
        items = {item.get("name") or object(): item for item in base}
        for item in patch:
            key = item.get("name") or object()
            items[key] = merged(items.get(key), item)
        return list(items.values())
    return patch


@functools.cache
def _program() -> list[str]:
    """Returns the pods' program, which is the entry's imports and the job's hooks, as the parts of an archive in base64."""
    finder = modulefinder.ModuleFinder([str(_WORKER_CODE.parent)])
    finder.import_hook(f"{_WORKER_CODE.name}.kubernetes.entry")
    imported = (Path(file) for module in finder.modules.values() if (file := vars(module)["__file__"]))
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path in sorted({*imported, *_WORKER_CODE.glob("job_hooks/*.py")}):
            source, member = path.read_bytes(), tarfile.TarInfo(f"podplay_worker/{path.relative_to(_WORKER_CODE)}")
            member.size = len(source)
            archive.addfile(member, io.BytesIO(source))
    whole = packed.getvalue()
    return [base64.b64encode(whole[at : at + _PART]).decode() for at in range(0, len(whole), _PART)]


class Summary(Heading):
    """What a Job's annotation tells of its run, for when its ConfigMap was never made."""


def name_of(run: str) -> str:
    return f"podplay-{run}"


def _metadata(job: Job) -> Json:
    return {"name": name_of(job["run"]), "labels": _labels(job)}


def _labels(job: Job) -> dict[str, str]:
    sweep = {SWEEP_LABEL: job["trial"]["sweep"]} if "trial" in job else {}
    return {RUN_LABEL: job["run"], OWNER_LABEL: label_value(job["owner"]).strip("_-"), **sweep}


def _at_most(args: list[str]) -> list[str]:
    """Returns as many arguments as fit in an annotation. An object's annotations may take 256 KiB in all."""
    fitting = sum(size <= 100_000 for size in itertools.accumulate(len(json.dumps(each)) + 2 for each in args))
    return args[:fitting] + (["..."] if fitting < len(args) else [])


def _summary(job: Job) -> Summary:
    return {
        "run": job["run"],
        "attempt": job["attempt"],
        "owner": job["owner"],
        "created": job["created"],
        "pod": job["pod"],
        "worker_count": job["worker_count"],
        "code": {"commit": job["code"]["commit"]},
        "entry": {"name": job["entry"]["name"][:500], "args": _at_most(status.arguments_of(job["entry"]))},
        "name": job["name"],
    }


def _container(name: str, image: str, step: str) -> Json:
    mounts = [{"name": "code", "mountPath": layout.CODE}, {"name": "work", "mountPath": layout.WORK}]
    return {
        "name": name,
        "image": image,
        "command": ["python3", "-B", "-m", "podplay_worker.kubernetes.entry", step],
        "workingDir": layout.WORK,
        "terminationMessagePath": layout.MESSAGE,
        "volumeMounts": mounts,
    }


def _one_node_pool(run: str) -> Json:
    """Returns the affinity that keeps a run's pods in one node pool, which is one slice, and out of another run's pool."""

    def near(*conditions: Json, **more: Json) -> Json:
        term = {"topologyKey": _NODE_POOL, "labelSelector": {"matchExpressions": list(conditions)}, **more}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}

    ours = {"key": RUN_LABEL, "operator": "In", "values": [run]}
    others = ({**ours, "operator": "NotIn"}, {"key": RUN_LABEL, "operator": "Exists"})
    return {"podAffinity": near(ours), "podAntiAffinity": near(*others, namespaceSelector={})}


def _pod(job: PodJob, machine: Machine, options: Options) -> Json:
    name, base = name_of(job["run"]), options["base_image"] or BASE_IMAGE
    checkout = _container("checkout", base, "checkout")
    unpack = f"cat {layout.CODE}/program.* > program.tar.gz && python3 -W ignore -m tarfile -e program.tar.gz"
    checkout["command"] = ["sh", "-c", f"{unpack} && exec {' '.join(checkout['command'])}"]
    workload = _container("job", job["image"]["ref"] if job["image"] else base, "run")
    workload["volumeMounts"].append({"name": "shm", "mountPath": "/dev/shm"})
    workload["env"] = [
        {"name": "PODPLAY_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {
            "name": layout.RESTARTED,
            "valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{RESTART_COUNT}']"}},
        },
        *({"name": key, "value": value} for key, value in machine.env.items()),
    ]
    if job["has_secret"]:
        workload["envFrom"] = [{"secretRef": {"name": name}}]
    sources = [name, *(f"{name}-program-{number}" for number in range(len(_program())))]
    volumes: list[Json] = [
        {"name": "code", "projected": {"sources": [{"configMap": {"name": each}} for each in sources]}},
        {"name": "work", "emptyDir": {}},
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
    ]
    if options["git_secret"]:  # only the checkout sees it
        volumes.append({"name": "git", "secret": {"secretName": options["git_secret"]}})
        checkout["volumeMounts"].append({"name": "git", "mountPath": layout.GIT})
    spec: Json = {
        "restartPolicy": "Never",
        "subdomain": name,
        "terminationGracePeriodSeconds": math.ceil(job["limits"]["grace"]) + (_FOR_THE_UPLOAD if job["store"] else 0),
        "initContainers": [checkout, {**_container(layout.OUTPUT, base, layout.OUTPUT), "restartPolicy": "Always"}],
        "containers": [workload],
        "volumes": volumes,
    }
    if machine.platform == "tpu" and machine.nodes > 1:
        spec["affinity"] = _one_node_pool(job["run"])
    pod: Json = merged(merged(spec, machine.pod), options["pod_patch"] or {})
    if job["store"]:  # the output goes there, and not into a container's log
        pod["initContainers"] = [each for each in pod["initContainers"] if each.get("name") != layout.OUTPUT]
    for container in pod["initContainers"] + pod["containers"]:  # the Python client takes quantities only as text
        for kind in {"requests", "limits"} & set(container.get("resources", {})):
            container["resources"][kind] = {key: str(value) for key, value in container["resources"][kind].items()}
    return pod


def mounts(machine: Machine, options: Options) -> list[str]:
    """Returns the paths at which the inventory gives the workload a volume."""
    containers = merged(machine.pod, options["pod_patch"] or {}).get("containers", [])
    workloads = [each for each in containers if each.get("name") == "job"]
    return [mount.get("mountPath", "") for each in workloads for mount in each.get("volumeMounts", [])]


def build(job: Job, setup: Setup, machine: Machine, options: Options) -> list[Json]:
    """Returns the run's objects, the Job first. Arguments and variables are in job.json, where Kubernetes expands no $(NAME)."""
    limit = {"activeDeadlineSeconds": math.ceil(job["limits"]["timeout"])} if job["limits"]["timeout"] else {}
    queue = kueue.labels(job, options)
    setup = {**setup, "by_kueue": True} if queue else setup
    metadata = {"labels": {**_labels(job), **queue}, "annotations": {SUMMARY: json.dumps(_summary(job))}}
    objects: list[Json] = [
        {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {**_metadata(job), **metadata},
            "spec": {
                "completionMode": "Indexed",
                "completions": machine.nodes,
                "parallelism": machine.nodes,
                **_ON_FAILURE,
                **limit,
                **({"suspend": True} if queue else {}),
                "template": {"metadata": {"labels": _labels(job)}, "spec": _pod({**job, **setup}, machine, options)},
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": _metadata(job),
            "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {RUN_LABEL: job["run"]}},
        },
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": _metadata(job),
            "data": {"job.json": json.dumps(job), "setup.json": json.dumps(setup)},
        },
    ]
    for number, part in enumerate(_program()):
        named = {**_metadata(job), "name": f"{name_of(job['run'])}-program-{number}"}
        objects.append(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": named, "binaryData": {f"program.{number:03}": part}}
        )
    for each in objects if options["namespace"] else []:
        each["metadata"]["namespace"] = options["namespace"]
    return objects


def secret(job: Job, encoded: dict[str, str]) -> Json:
    return {"apiVersion": "v1", "kind": "Secret", "metadata": _metadata(job), "data": encoded}
