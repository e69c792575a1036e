"""What the test asks of Google directly: its bucket, a preemption, a look at what it has made, and the clean-up.

All that it makes is named after a pod whose name is new and random, and only things with such names are deleted.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ansible_collections.podplay.tpu.plugins.module_utils.gcp import rest, storage
from ansible_collections.podplay.tpu.plugins.module_utils.protocol.autostop import part_name
from ansible_collections.podplay.tpu.plugins.module_utils.protocol.wire import Json
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler.state_store import name_stem
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import StoreError
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import factory
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.compute import api as compute_api
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.compute import listing, pod_spec, pods
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google import failures
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google.rest import Rest
from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google.tokens import UserToken
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.cloud import PodInfo, PodPlace, last, region_of
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError

ERRORS = (PodplayError, StoreError, rest.Failure)
SCHEDULE, JOB, SECRET = "Cloud Scheduler job", "Cloud Run job", "secret"
# For each kind: its service, that service's version, and gcloud's words for it.
_SERVICES = {
    SCHEDULE: ("cloudscheduler", "v1", "scheduler jobs {} --location={}"),
    JOB: ("run", "v2", "run jobs {} --region={}"),
    SECRET: ("secretmanager", "v1", "secrets {}"),
}
_ROUNDS = 4
_DELETION = 1200.0  # the seconds that a pod's deletion may take


class Resource(NamedTuple):
    kind: str
    what: str
    command: str  # with which a person deletes it


Found = dict[Resource, Callable[[], object]]  # each with what deletes it


class Google:
    def __init__(self, project: str, zone: str, api: str) -> None:
        self.project, self.zone, self.api = project, zone, api
        self.name = f"podplay-test-{os.urandom(6).hex()}"
        self.bucket, self.stem = f"gs://{self.name}", name_stem(self.name)
        self.options = factory.api_options({"api_endpoint": None, "api_timeout": None, "api": api})
        self.provider = factory.cloud(self.options)
        self._rest, self._storage = Rest(project, self.options), rest.Client(UserToken())
        self._buckets = f"{storage.emulator() or 'https://storage.googleapis.com'}/storage/v1/b"
        self._place = f"projects/{project}/locations/{zone}"
        self._collections: list[tuple[str, str]] = []  # the kinds and paths in which --unattended can make things

    def _list(self, service: str, path: str) -> Iterator[Json]:
        for page in self._rest.pages(service, path):
            yield from page.get(last(path), [])

    def offered(self) -> list[accelerators.Shape]:
        """Returns the zone's types. Compute Engine lists no slices, so the Cloud TPU API is asked for it too."""
        try:
            types = [each["type"] for each in self._list("tpu", f"v2/{self._place}/acceleratorTypes")]
        except PodplayError as error:
            raise PodplayError(f"The zone's types cannot be listed. {error} Or give --accelerator-type.") from None
        shapes = [shape for kind in types if (shape := accelerators.known(kind, None))]
        if self.api == "compute":
            return [shape for shape in shapes if shape.generation.prefix in pod_spec.MACHINES]
        return [shape for shape in shapes if shape.generation.runtime]

    def check_access(self) -> None:
        """Fails unless the clean-up can see what it will have to delete. A region that is closed is left out."""
        self.pod()
        top = f"projects/{self.project}"
        regions = [each["locationId"] for each in self._list("cloudscheduler", f"v1/{top}/locations")]
        jobs = [f"{top}/locations/{region}/jobs" for region in regions]
        for kind, paths in ((SCHEDULE, jobs), (JOB, jobs), (SECRET, [f"{top}/secrets"])):
            with ThreadPoolExecutor(8) as pool:
                listings = {path: pool.submit(self._named, kind, path) for path in paths}
            refusals = {path: error for path, asked in listings.items() if (error := asked.exception())}
            for error in refusals.values():
                if len(refusals) == len(paths) or isinstance(error, failures.TransientError):
                    raise error
            self._collections += [(kind, path) for path in paths if path not in refusals]

    def make_bucket(self) -> None:
        bucket = {
            "name": self.name,
            "location": region_of(self.zone),
            "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": True}},
            "softDeletePolicy": {"retentionDurationSeconds": "0"},
        }
        try:
            self._storage.json("POST", self._buckets, bucket, {"project": self.project})
        except rest.Failure as failure:
            if failure.status != 409:  # the name is new, so an earlier try got through
                raise

    def pod(self) -> PodInfo | None:
        place = PodPlace(name=self.name, project=self.project, zone=self.zone, queued_resource=None, api=self.api)
        return self.provider.look(place)

    def preempt(self) -> None:
        """Asks for a simulated maintenance event, which is Google's way to try a spot VM's preemption."""
        if self.api == "tpu":
            self._rest.rest("tpu", f"v2alpha1/{self._place}/nodes/{self.name}:simulateMaintenanceEvent", {})
            return
        api = compute_api.Api(self.project, self.options)
        found = listing.find(api, self.zone, self.name)
        for vm in found.members[:1] if found else []:
            api.change("POST", f"{pods.path_of(vm['selfLink'])}/simulateMaintenanceEvent")

    def _named(self, kind: str, path: str) -> list[Json]:
        service, version, _ = _SERVICES[kind]
        listed = self._list(service, f"{version}/{path}")
        return [each for each in listed if last(each["name"]).startswith(self.stem)]

    def scheduled(self) -> list[tuple[str, Json]]:
        """Returns what --unattended has made for the pod, each with its kind."""
        with ThreadPoolExecutor(8) as pool:
            lists = list(pool.map(lambda collection: self._named(*collection), self._collections))
        return [(kind, each) for (kind, _), found in zip(self._collections, lists, strict=True) for each in found]

    def _gcloud(self, words: str) -> str:
        return f"gcloud {words} --project={self.project}"

    def _in_collection(self, kind: str, path: str) -> Found:
        service, version, words = _SERVICES[kind]
        found: Found = {}
        for name in (last(each["name"]) for each in self._named(kind, path)):
            command = self._gcloud(words.format(f"delete {name}", path.split("/")[-2]))
            delete = functools.partial(self._rest.rest, service, f"{version}/{path}/{name}", method="DELETE")
            found[Resource(kind, f"the {kind} {name}", command)] = delete
        return found

    def _pod(self, resource: Resource) -> Found:
        pod = self.pod()
        return {resource: lambda: self.provider.delete(pod, _DELETION)} if pod else {}

    def _bucket(self, resource: Resource) -> Found:
        objects = storage.Bucket(self.name, self._storage)
        try:
            names = [item["name"] for item in objects.items("", deep=True)]
        except rest.Failure as failure:
            if failure.status == 404:
                return {}
            raise

        def delete() -> None:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(objects.delete, names))
            self._storage.json("DELETE", f"{self._buckets}/{self.name}")

        return {resource: delete}

    def _searches(self) -> Iterator[tuple[Resource, Callable[[], Found]]]:
        """Yields each search, with what may be left if it fails. The schedule is first, as it brings the pod back."""
        for kind, path in self._collections:
            command = self._gcloud(_SERVICES[kind][2].format("list", path.split("/")[-2]))
            unseen = Resource(kind, f"any {kind} {self.stem}*", f"{command}  # and then `delete NAME` for `list`")
            yield unseen, functools.partial(self._in_collection, kind, path)
        place = f"--zone={self.zone}"
        name = part_name(self.zone, self.name)  # of a slice's template and policy
        deletions = [f"tpus tpu-vm delete {self.name} {place}"]
        if self.api == "compute":
            deletions = [
                f"instance-groups managed delete {self.name} {place}",
                f"resource-policies delete {name} --region={region_of(self.zone)}",
                f"instance-templates delete {name}",
            ]
        pod = Resource("pod", f"the pod {self.name}", "; ".join(self._gcloud(f"compute {each}") for each in deletions))
        yield pod, functools.partial(self._pod, pod)
        bucket = Resource("bucket", f"the bucket {self.bucket}", self._gcloud(f"storage rm --recursive {self.bucket}"))
        yield bucket, functools.partial(self._bucket, bucket)

    def _sweep(self, say: Callable[[str], None], deleting: bool) -> dict[Resource, str]:
        """Returns what was there or could not be looked for, each with its error if it had one."""
        there: dict[Resource, str] = {}
        for unseen, search in self._searches():
            try:
                found = search()
            except Exception as error:  # whatever it is, the rest has to go
                there[unseen], found = f"It could not be looked for: {error}", {}
            for resource, delete in found.items():
                there[resource] = ""
                if resource.kind == "bucket" and any(why for each, why in there.items() if each.kind == "pod"):
                    there[resource] = "It was kept, as the pod needs it to delete itself."
                elif deleting:
                    say(f"Deleting {resource.what}.")
                    try:
                        delete()
                    except Exception as error:
                        there[resource] = str(error)
        return there

    def clean_up(self, say: Callable[[str], None]) -> dict[Resource, str]:
        """Deletes all that the test has made. Returns what is left, and why.

        It looks until it has found nothing twice in a row, as a request that was under way may still make something.
        """
        before: dict[Resource, str] = {}
        for number in range(_ROUNDS):
            there = self._sweep(say, deleting=True)
            if number and not (there or before):
                return {}
            before = there
            time.sleep(1)
        return {each: why or before.get(each) or "It is still there." for each, why in self._sweep(say, False).items()}
