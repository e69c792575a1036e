"""The cloud as the commands see it: both of Google's APIs as one. A pod stays with the API that made it."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ...module_utils.protocol.job import ApiOptions, Job
from ..model import accelerators, usage
from ..model.cloud import (
    LEFT_OVER,
    CloudLink,
    Learned,
    PodInfo,
    PodPlace,
    PodRequest,
    api_of,
    chosen_api,
    is_same,
    is_usable,
    only_one,
)
from ..model.errors import Exit, PodplayError
from ..output import report
from . import lifecycle, ssh_access
from .google import startup
from .interface import Created, Forbidden, Listing

if TYPE_CHECKING:
    from ..store.repository import RunRepository
    from .lifecycle import Api

_BOTH = ("tpu", "compute")
_TITLES = {"tpu": "the Cloud TPU API", "compute": "Compute Engine"}


def adapter(api: str, project: str, options: ApiOptions) -> Api:
    """Returns an API's adapter. It is imported only now, as most commands call no API."""
    if api == "compute":
        from .compute.adapter import Compute

        return Compute(project, options)
    from .tpu_api.adapter import TpuApi

    return TpuApi(project, options)


def _is_closed(error: PodplayError) -> bool:
    """Returns whether the API is disabled, forbidden or lacks the zone, as opposed to giving no answer."""
    return error.code != Exit.UNREACHABLE


def _needs_compute(request: PodRequest) -> str | None:
    """Returns the part of the request that only Compute Engine offers, if any."""
    if request.get("flex_start") or request.get("max_run_duration"):
        return "--flex-start" if request.get("flex_start") else "--max-run-duration"
    shape = accelerators.parse(kind, request["topology"]) if (kind := request["accelerator_type"]) else None
    return f"A {shape.name}" if shape and not shape.generation.runtime else None


def _needs_tpu_api(request: PodRequest) -> bool:
    from .compute.pod_spec import MACHINES

    kind = request["accelerator_type"]
    older = kind and accelerators.parse(kind, request["topology"]).generation.prefix not in MACHINES
    return bool(older or request["queued"] or (request["slices"] or 1) > 1)


class Provider:
    """Sends each call to the pod's API. Pods in `named` are also sought in an API that was not chosen.

    A `limit` is a timeout in seconds, or None to wait forever. `check_mode` makes only the checks.
    """

    def __init__(self, options: ApiOptions, named: Sequence[str] = ()) -> None:
        self._options = options
        self._named = {name for name in named if not glob.has_magic(name)}
        self._chosen = [api for api in _BOTH if chosen_api(options) in (api, "both")]
        self._others = [api for api in _BOTH if api not in self._chosen]

    def _api(self, pod: PodPlace) -> Api:
        return adapter(api_of(pod), pod["project"], self._options)

    def _listed(self, api: str, projects: list[str], zones: list[str], waiting: bool) -> Listing:
        return lifecycle.pods([adapter(api, project, self._options) for project in projects], zones, waiting)

    def _of_both(self, projects: list[str], zones: list[str], waiting: bool) -> Listing:
        """Lists the pods of both APIs. Each place needs only one API that is open to the user."""

        def listed(api: Api, zone: str) -> Listing | PodplayError:
            try:
                return lifecycle.pods([api], [zone], waiting)
            except PodplayError as error:
                if not _is_closed(error):
                    raise
                return error

        pairs = [[adapter(api, project, self._options) for api in _BOTH] for project in projects]
        with ThreadPoolExecutor(8) as pool:
            asked = [[pool.submit(listed, api, zone) for api in pair] for pair in pairs for zone in zones]
        lists, forbidden = [], []
        for answers in ([future.result() for future in place] for place in asked):
            refusals = [answer for answer in answers if isinstance(answer, PodplayError)]
            if len(refusals) == len(answers):
                raise PodplayError("\n".join(dict.fromkeys(map(str, refusals))), refusals[0].code)
            lists += [answer for answer in answers if isinstance(answer, Listing)]
            forbidden += [refusal for refusal in refusals if isinstance(refusal, Forbidden)]
        pods = [pod for each in lists for pod in each.pods]
        unseen = self._missing([pod for pod in pods if pod["state"] != LEFT_OVER])
        doubt = f"{', '.join(sorted(unseen))} may belong to the API that refused. {forbidden[0]}" if forbidden else None
        return Listing(pods, sorted({zone for each in lists for zone in each.silent}), doubt if unseen else None)

    def _missing(self, pods: list[PodInfo]) -> set[str]:
        return self._named - {name for pod in pods for name in (pod["name"], pod["queued_resource"])}

    def pods(self, projects: list[str], zones: list[str], waiting: bool) -> Listing:
        """Lists pods. The zone `all` is every zone. With `waiting`, it includes pods that have no worker yet or any more."""
        if not self._others:
            return self._of_both(projects, zones, waiting)
        found = self._listed(self._chosen[0], projects, zones, waiting)
        if not (missing := self._missing(found.pods)):
            return found
        try:
            others = self._listed(self._others[0], projects, zones, waiting)
        except PodplayError as error:  # nobody asked for that API, so it fails nothing
            others = Listing([], [] if _is_closed(error) else zones)
        more = [pod for pod in others.pods if pod["name"] in missing]
        if others.silent and (unseen := missing - {pod["name"] for pod in more}):
            doubt = f"{', '.join(sorted(unseen))} may belong to {_TITLES[self._others[0]]}, which did not answer."
            report.warn(doubt)
            return Listing(found.pods + more, found.silent, doubt)
        return found._replace(pods=found.pods + more)

    def _seek(self, places: list[PodPlace], surely: bool = False) -> tuple[PodInfo | None, list[str]]:
        """Returns the pod in any of these places, a healthy one before a dead one, and the chosen APIs that are closed.

        With `surely`, it raises instead of finding no pod while any API is down, chosen or not, or while a chosen API
        refuses to show its pods.
        """
        found: list[PodInfo] = []
        refusals: dict[str, PodplayError] = {}
        for api in (*self._chosen, *self._others):
            real = [pod for pod in found if pod["state"] != LEFT_OVER]
            if real and api in self._others:
                break
            for place in places:
                try:
                    found += [pod] if (pod := self.look({**place, "api": api})) else []
                except PodplayError as error:
                    if api in self._chosen and not _is_closed(error) and not any(map(is_usable, real)):
                        raise
                    refusals[f"{api} {place['zone']}"] = error
        closed = [api for api in self._chosen if all(f"{api} {place['zone']}" in refusals for place in places)]
        if not found and closed == self._chosen:
            raise next(iter(refusals.values()))
        if surely and all(pod["state"] == LEFT_OVER for pod in found):
            for where, refusal in refusals.items():
                if not _is_closed(refusal) or (isinstance(refusal, Forbidden) and where.split()[0] in self._chosen):
                    raise refusal
        return only_one(found), closed

    def look(self, pod: PodPlace) -> PodInfo | None:
        """Returns the pod that now has this name, project and zone, if any."""
        if pod.get("api") not in _BOTH:
            return self._seek([pod], surely=True)[0]
        found = lifecycle.look(self._api(pod), pod)
        return found.pod if found else None

    def options_of(self, pod: PodInfo) -> dict[str, Any]:
        """Returns what a pod has for the options of the module `pod` that a PodInfo lacks, or {} if it is gone."""
        found = lifecycle.look(api := self._api(pod), pod)
        if not found or found.is_left_over:
            return {}
        own = api.as_request(api.spec_of(found))
        of_compute = {"flex_start": pod["tier"] == "flex-start", "max_run_duration": None}
        return of_compute | own | startup.as_options(own["metadata"])

    def _maker(self, project: str, zones: list[str], name: str, request: PodRequest) -> str:
        """Chooses the API for a pod. The Cloud TPU API wins a tie: quotas are separate, and most users have quota there."""
        needs, asked = _needs_compute(request), request.get("api")
        places: list[PodPlace] = [
            {"name": name, "project": project, "zone": zone, "queued_resource": None} for zone in zones
        ]
        there, closed = self._seek(places)
        # What is left of a pod is finished by a request that Compute Engine can meet, and binds no other.
        if there and (there["state"] != LEFT_OVER or (asked != "tpu" and not _needs_tpu_api(request))):
            api = api_of(there)
            if (asked in _BOTH and asked != api) or (needs and api == "tpu"):
                raise PodplayError(
                    f"The pod {name} exists and differs from the request: it belongs to {_TITLES[api]}.\n"
                    "It was left as it is. To replace it, run `podplay down` first.",
                    Exit.NOT_STARTED,
                )
            return api
        allowed = [asked] if asked in _BOTH else [api for api in self._chosen if api not in closed]
        if needs and "compute" not in ([asked] if asked in _BOTH else self._chosen):
            from .compute import pod_spec

            pod_spec.check(request)  # so that nobody is sent to an API that would refuse too
            raise PodplayError(
                f"{needs} is not available through the Cloud TPU API. "
                "For Compute Engine, set `api: both` in the inventory."
            )
        return "compute" if needs else str(allowed[0])

    def create(
        self,
        project: str,
        zones: list[str],
        name: str,
        request: PodRequest,
        limit: float | None,
        check_mode: bool,
        store: RunRepository | None = None,
    ) -> Created:
        """Brings a pod up and returns once it is READY. A dead pod is replaced, and a healthy pod that differs is refused.

        `store` tells which SSH keys a replacement must not have, and keeps the audit trail.
        """
        api = adapter(self._maker(project, zones, name, request), project, self._options)
        try:
            created = lifecycle.present(api, zones, name, request, limit, check_mode, store)
        except PodplayError as error:
            if error.code == Exit.UNREACHABLE and not check_mode:  # a call that got no reply may have got through
                error.args = (f"{error}\n{name} may come up anyway, and be billed. `podplay ls` shows it.",)
            raise
        if store and not check_mode and not (created.before and is_same(created.before, created.pod)):
            store.add_event("made", name, facts=usage.facts_of_cloud_pod(created.pod))
        return created

    def delete(self, pod: PodInfo, limit: float | None = None, check_mode: bool = False) -> None:
        """Deletes a pod for good. Raises PodChangedError unless it is still the pod that was seen."""
        if check_mode:
            lifecycle.require_unchanged(self._api(pod), pod)
        else:
            lifecycle.delete(self._api(pod), pod, limit, for_good=True)

    def guest_attribute(self, pod: PodInfo, attribute: str) -> list[str | None]:
        """Returns what each worker has written to the guest attribute NAMESPACE/KEY."""
        return ssh_access.guest_attribute(self._api(pod), pod, attribute)

    def pin_host_keys(self, pod: PodInfo, iap: bool) -> Learned:
        """Writes down the host keys to trust and, for `iap`, where each tunnel leads. The pod is not changed."""
        return ssh_access.pin_host_keys(self._api(pod), pod, iap)

    def discover_login(self, link: CloudLink, may_change: bool) -> bool:
        """Learns who logs in and which host keys to trust. Returns False, with no call, if all that was known."""
        if ssh_access.is_known(link):
            return False
        ssh_access.discover_login(self._api(link["pod"]), link, may_change)
        return True

    def add_ssh_key(self, link: CloudLink, user: str | None) -> None:
        ssh_access.add_ssh_key(self._api(link["pod"]), link["pod"], user)

    def preemption_reason(self, job: Job, until: float | None = None) -> str | None:
        """Returns how a run lost its pod, such as "is gone". None if it did not, or if that cannot be told."""
        if not (cloud := job["cloud"]):
            return None
        try:
            api = adapter(self._chosen[0], cloud["project"], self._options)  # a run's options name its pod's API alone
            return api.preemption_reason(cloud, job["created"], until)
        except PodplayError:
            return None
