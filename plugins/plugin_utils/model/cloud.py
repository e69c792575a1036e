"""A pod as its provider describes it, and as it is asked for."""

from __future__ import annotations

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, NotRequired, TypedDict

from ...module_utils.protocol.autostop import IdleMetadata
from ...module_utils.protocol.job import ApiOptions, CloudRef, Job
from .errors import PodplayError
from .settings import Options

# Dead for good, yet still counted against quota.
DEAD = ("PREEMPTED", "TERMINATED", "FAILED", "SUSPENDED")
GOING = ("DELETING", "SUSPENDING")
WAITING = "WAITING_FOR_RESOURCES"
LEFT_OVER = "INCOMPLETE"  # no pod, but the template and perhaps the policy that a slice has left
OWNER_LABEL = "podplay-owner"
# How podplay's own startup scripts begin, those of earlier releases too.
OUR_SCRIPT = re.compile(
    r'#!.+\n(# podplay (resumes its|runs the other)|"""The startup script of a pod that podplay made) '
)
APIS = ("tpu", "compute", "both")


class ChosenApi(ApiOptions, total=False):
    api: str  # one of APIS, and `tpu` if absent


class Addresses(TypedDict):
    internal: str | None
    external: str | None


class Slice(TypedDict):
    name: str
    id: str
    workers: list[Addresses]
    unnumbered: NotRequired[bool]  # their order is a guess until they have been asked for their numbers


class PodPlace(TypedDict):
    name: str
    project: str
    zone: str
    queued_resource: str | None
    api: NotRequired[str]  # tpu or compute; `api_of` reads it


class PodInfo(PodPlace):
    """A pod as `ls --json` and the modules give it."""

    state: str
    health: str | None
    accelerator_type: str | None
    topology: str | None
    slices: int
    tier: str
    labels: dict[str, str]
    owner: str | None
    created: str | None
    nodes: list[Slice]


class PodRequest(TypedDict):
    """The properties requested of a pod. Each is None unless it was asked for, and only those asked for are compared."""

    accelerator_type: str | None
    topology: str | None
    slices: int | None
    tier: str | None
    queued: bool | None
    runtime_version: str | None
    network: str | None
    subnetwork: str | None
    internal_ips: bool | None
    service_account: str | None
    labels: dict[str, str] | None
    data_disks: list[str] | None
    startup_script: str | None
    network_tags: NotRequired[list[str] | None]
    metadata: NotRequired[dict[str, str] | None]  # the user's own keys. Other keys of the pod are not compared
    scopes: NotRequired[list[str] | None]
    os_login: NotRequired[bool | None]
    shielded_vm: NotRequired[bool | None]
    encryption_key: NotRequired[str | None]
    reservation: NotRequired[str | None]
    flex_start: NotRequired[bool | None]
    max_run_duration: NotRequired[float | None]  # seconds
    down_when_idle: NotRequired[IdleMetadata | None]
    api: NotRequired[str | None]  # tpu or compute; otherwise the provider chooses among those that it may use
    relabel: NotRequired[bool | None]  # labels that differ are changed in place, and not refused
    purge_labels: NotRequired[bool | None]  # labels that are not in the request are removed


class Seen(PodPlace):
    state: str


class Location(NamedTuple):
    """What tells a pod from others of its name. A pod that no API has listed has only the name."""

    name: str
    zone: str = ""
    project: str = ""
    api: str = ""

    @classmethod
    def of(cls, pod: PodPlace) -> Location:
        return cls(pod["name"], pod["zone"], pod["project"], api_of(pod))

    def may_be(self, other: Location) -> bool:
        """Returns whether this may be the other pod, described with no zone or by its project's number."""
        if self.name != other.name or not self.zone:
            return self.name == other.name
        by_number = self.project.isdigit() != other.project.isdigit()
        return (self.zone, self.api) == (other.zone, other.api) and by_number


class CloudFacts(TypedDict):
    """What the inventory's cloud source saw, for every host."""

    options: Options  # with gcloud's settings where the file is silent
    api: ApiOptions
    pods: list[Seen]
    silent: list[str]  # zones that did not answer
    cached: bool


class FoundPods(TypedDict):
    """The slow part of a cloud inventory, which Ansible may cache."""

    pods: list[PodInfo]
    silent: list[str]
    from_metadata: bool


class Learned(TypedDict, total=False):
    """access/POD.json: how to get into one incarnation of a pod."""

    pinned: list[str]
    unpinned: int
    unpublished: bool  # the workers are set to publish no host keys, so there are none to wait for
    instances: dict[str, str | None]
    os_login: bool
    user: str | None


class CloudLink(TypedDict):
    """What the inventory tells of the pod that a host belongs to."""

    pod: PodInfo
    options: ApiOptions
    iap: bool
    from_metadata: bool  # this machine is one of its workers, and the API was not asked
    # Once the play's own SSH settings are known: whether it has left the key and the user to us.
    our_key: NotRequired[bool]
    our_user: NotRequired[bool]


def last(link: str) -> str:
    """Returns the bare name in a resource's full name or URL."""
    return link.rpartition("/")[2]


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def timestamp(moment: str) -> float:
    return datetime.datetime.fromisoformat(moment).timestamp()


def node_ids(pod: PodInfo) -> dict[str, str]:
    return {node["name"]: node["id"] for node in pod["nodes"]}


def label_value(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "_", text.lower())[:63]


def unversioned_key(name: str) -> str:
    """Returns the Cloud KMS key that a new disk is asked with. The APIs add the version that an existing disk has."""
    return name.partition("/cryptoKeyVersions/")[0]


def key_serves(key: str | None, zone: str) -> bool:
    """Returns whether a Cloud KMS key may encrypt a disk in the zone. A regional key serves its own region alone."""
    region = re.search(r"/locations/([a-z]+-[a-z]+[0-9]+)/", key or "")
    return not region or region[1] == region_of(zone)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name):
        better = re.sub(r"[^a-z0-9]+", "-", name.lower()).lstrip("0123456789-")[:63].strip("-") or "my-tpu"
        raise PodplayError(
            f"A pod cannot be called '{name}': use a-z, digits and hyphens, a letter first. Try {better}."
        )


def incarnation(identity: str) -> str:
    """Returns a slice's id without the part that tells only the order of its workers."""
    return identity.partition("_")[0]


def api_of(pod: PodPlace) -> str:
    return pod.get("api", "tpu")


def chosen_api(options: ApiOptions) -> str:
    return str(options.get("api", "tpu"))


def only_for(pod: PodPlace, options: ApiOptions) -> ChosenApi:
    """Returns options that query only the API that the pod belongs to."""
    return {"api_endpoint": options["api_endpoint"], "api_timeout": options["api_timeout"], "api": api_of(pod)}


def place_of(name: str, cloud: CloudRef) -> PodPlace:
    api = chosen_api(cloud["options"])
    return {"name": name, "project": cloud["project"], "zone": cloud["zone"], "queued_resource": None, "api": api}


def pod_of(job: Job) -> PodPlace | str:
    """Returns a run's pod as exactly as its job names it."""
    return place_of(job["pod"], job["cloud"]) if job["cloud"] else job["pod"]


def differing(namesakes: Iterable[Location]) -> list[str]:
    """Returns the fields in which pods of one name differ."""
    columns = zip(Location._fields, zip(*namesakes, strict=True), strict=False)
    return [field for field, column in columns if len(set(column)) > 1]


def unique_names(pods: Iterable[Location]) -> dict[Location, str]:
    """Names each pod. Where several share a name, each gets what differs added to it, as in NAME.ZONE."""
    by_name, names = defaultdict(list), {}
    for pod in pods:
        by_name[pod.name].append(pod)
    for namesakes in by_name.values():
        fields = differing(namesakes)
        for pod in namesakes:
            parts = [re.sub(r"[^\w-]", "-", getattr(pod, field)) for field in fields]  # a project may have a domain
            names[pod] = ".".join(filter(None, [pod.name, *parts]))
    return names


def ambiguity(namesakes: list[Location]) -> PodplayError:
    """Returns the error for a command that could mean any of these pods."""
    remedies = {"zone": "its zone (-z)", "project": "its project (-p)", "api": "the option `api`, tpu or compute"}
    choose = " and ".join(remedies[field] for field in differing(namesakes) if field in remedies)
    names = ", ".join(sorted(unique_names(namesakes).values()))
    return PodplayError(f"There are several pods called {namesakes[0].name}: {names}. Choose one by {choose}.")


def is_usable(pod: PodInfo | None) -> bool:
    return pod is not None and pod["state"] not in (*DEAD, *GOING)


def only_one(namesakes: list[PodInfo]) -> PodInfo | None:
    """Chooses a healthy pod before a dead one, and either before what is left of one. Refuses two healthy ones."""
    healthy = {Location.of(pod) for pod in namesakes if is_usable(pod) and pod["state"] != LEFT_OVER}
    if len(healthy) > 1:
        raise ambiguity(list(healthy))
    return min(namesakes, key=lambda pod: (pod["state"] == LEFT_OVER, not is_usable(pod)), default=None)


def meant(namesakes: list[PodInfo]) -> list[PodInfo]:
    """Returns the pods that a name refers to. A pod's leftovers count only if no real pod has the name."""
    return [pod for pod in namesakes if pod["state"] != LEFT_OVER] or namesakes


def is_same(seen: PodInfo, now: PodInfo) -> bool:
    """Returns whether a pod is the one that was seen, and not a later one of the same name."""
    if seen["nodes"] and now["nodes"]:
        were, are = ({incarnation(node["id"]) for node in pod["nodes"]} for pod in (seen, now))
        return bool(were & are)
    if not (seen["created"] and now["created"]):
        return seen["created"] == now["created"]
    # An inventory has a node's time, and its queued resource is older.
    return datetime.datetime.fromisoformat(now["created"]) <= datetime.datetime.fromisoformat(seen["created"])
