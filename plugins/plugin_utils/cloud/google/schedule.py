"""Cloud Scheduler, Cloud Run jobs and Secret Manager, which run a pod's reconciler and keep its runs' secrets."""

from __future__ import annotations

import base64
import contextlib
import datetime
from typing import NamedTuple

from ....module_utils.gcp.rest import Failure
from ....module_utils.protocol.job import ApiOptions
from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from . import failures
from .polling import Poller
from .rest import Rest

EVERY = "*/2 * * * *"
IMAGE = "python:3.12-slim"
_FALLBACK = "us-central1"  # several regions that have TPUs have no Cloud Scheduler
_ACT_AS = "iam.serviceAccounts.actAs"

_LOCATION_POLICY = "constraints/gcp.resourceLocations"
_OF_THE_POD = ("nodes.get", "instances.get", "instanceGroupManagers.get")

Rights = dict[str, list[str]]  # a role, and those of its permissions that are used


class Needs(NamedTuple):
    launcher: Rights
    pod: Rights  # its service account, which the reconciler runs as too


def needs(role: str, permissions: list[str], secrets: bool, scheduled: bool = True) -> Needs:
    """Returns the rights of the launcher and of the pod.

    `role` has the `permissions` that replace the pod. Unless `scheduled`, the reconciler runs as the launcher.
    """
    scheduler, run, secret = "cloudscheduler.jobs.", "run.jobs.", "secretmanager.secrets."
    launcher = {
        "roles/cloudscheduler.admin": [f"{scheduler}create", f"{scheduler}delete", "cloudscheduler.locations.list"],
        "roles/run.developer": [f"{run}create", f"{run}delete", "run.operations.get"],
        "roles/iam.serviceAccountUser": [_ACT_AS],
    }
    pod = {
        role: permissions,
        "roles/cloudscheduler.admin": [f"{scheduler}delete"],
        "roles/run.developer": [f"{run}run", f"{run}delete"],
        "roles/iam.serviceAccountUser": [_ACT_AS],
    }
    if not scheduled:
        launcher = {role: permissions, "roles/iam.serviceAccountUser": [_ACT_AS]}
        pod = {role: [each for each in permissions if each.endswith(_OF_THE_POD)]}
    if secrets:
        launcher["roles/secretmanager.admin"] = [f"{secret}create", f"{secret}delete", "secretmanager.versions.add"]
        pod["roles/secretmanager.admin"] = [f"{secret}delete", "secretmanager.versions.access"]
    return Needs(launcher, pod)


class _Misplaced(PodplayError):
    """The organisation's policy does not allow the location."""


class Services(Rest):
    def __init__(self, project: str, options: ApiOptions) -> None:
        super().__init__(project, options)
        self._top = f"projects/{project}"

    def _error(self, failure: Failure, service: str) -> PodplayError:
        reason = str(failure).rstrip(".")
        if (
            failure.status == 409 and failure.error.get("status") != "ALREADY_EXISTS"
        ):  # ABORTED, for a concurrent change
            return failures.TransientError(f"Google's API stays busy: {reason}. Try again later.", Exit.UNREACHABLE)
        if _LOCATION_POLICY in reason:
            remedy = "Set podplay_unattended_region to a region that the policy allows."
            return _Misplaced(f"Your organisation restricts locations: {reason}. {remedy}", Exit.NOT_STARTED)
        return super()._error(failure, service)

    def _questions(self, rights: Rights, account: str) -> dict[tuple[str, str], list[str]]:
        """Returns the permissions to test at each resource. Acting as an account is often granted on that account alone."""
        of_project = [each for permissions in rights.values() for each in permissions if each != _ACT_AS]
        questions = {("cloudresourcemanager", f"v1/{self._top}:testIamPermissions"): of_project}
        if any(_ACT_AS in permissions for permissions in rights.values()):
            questions["iam", f"v1/projects/-/serviceAccounts/{account}:testIamPermissions"] = [_ACT_AS]
        return questions

    def questions(self, rights: Rights) -> dict[str, list[str]]:
        """Returns the permissions that a VM is to test, by URL."""
        return {self.url(*place): asked for place, asked in self._questions(rights, "{account}").items()}

    def lacking(self, rights: Rights, account: str) -> list[str]:
        lacking = []
        for place, asked in self._questions(rights, account).items():
            granted = self.rest(*place, {"permissions": asked}).get("permissions", [])
            lacking += [each for each in asked if each not in granted]
        return lacking

    def region_for(self, near: str, chosen: str | None) -> str:
        """Returns the schedule's region: the chosen one, or else `near` if that has Cloud Scheduler."""
        pages = self.pages("cloudscheduler", f"v1/{self._top}/locations")
        regions = [each["locationId"] for page in pages for each in page.get("locations", [])]
        if chosen and chosen not in regions:
            raise PodplayError(
                f"Cloud Scheduler has no region {chosen}. Set podplay_unattended_region to one of {', '.join(regions)}."
            )
        return chosen or (near if near in regions else _FALLBACK)

    def _jobs(self, region: str) -> str:
        return f"{self._top}/locations/{region}/jobs"

    def schedule_urls(self, region: str, name: str) -> list[str]:
        """Returns the URLs of the Cloud Scheduler job and of the Cloud Run job."""
        path = f"{self._jobs(region)}/{name}"
        return [self.url("cloudscheduler", f"v1/{path}"), self.url("run", f"v2/{path}")]

    def secret_url(self, name: str) -> str:
        return self.url("secretmanager", f"v1/{self._top}/secrets/{name}")

    def _create(self, service: str, path: str, body: Json) -> Json:
        with contextlib.suppress(failures.Conflict):  # names are new, so an earlier try got through
            return self.rest(service, path, body)
        return {}

    def finished(self, operation: str) -> bool:
        state = self.rest("run", f"v2/{operation}")
        if error := state.get("error"):
            raise PodplayError(
                f"Cloud Run could not create the job that recovers the pod: {error.get('message')}", Exit.NOT_STARTED
            )
        return bool(state.get("done"))

    def make_schedule(self, region: str, name: str, account: str, program: str, purpose: str) -> None:
        container = {"image": IMAGE, "command": ["python3"], "args": ["-c", program]}
        task = {"containers": [container], "serviceAccount": account, "maxRetries": 0, "timeout": "300s"}
        begun = self._create("run", f"v2/{self._jobs(region)}?jobId={name}", {"template": {"template": task}})
        if begun:
            Poller(f"The Cloud Run job {name}", 600).for_operation(self, begun["name"], "being made")
        target = {
            "uri": f"{self.schedule_urls(region, name)[1]}:run",
            "httpMethod": "POST",
            "oauthToken": {"serviceAccountEmail": account},
        }
        schedule = {"schedule": EVERY, "description": purpose[:500], "httpTarget": target}
        self._create("cloudscheduler", f"v1/{self._jobs(region)}", {"name": f"{self._jobs(region)}/{name}", **schedule})

    def make_secret(self, name: str, data: bytes, expires: float, region: str) -> None:
        """Stores the data in a new secret. It is kept in `region` alone if a policy forbids a global one."""
        when = datetime.datetime.fromtimestamp(expires, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        path = f"v1/{self._top}/secrets?secretId={name}"
        try:
            self._create("secretmanager", path, {"replication": {"automatic": {}}, "expireTime": when})
        except _Misplaced:
            replication = {"userManaged": {"replicas": [{"location": region}]}}
            self._create("secretmanager", path, {"replication": replication, "expireTime": when})
        payload = {"payload": {"data": base64.b64encode(data).decode()}}
        self.rest("secretmanager", f"v1/{self._top}/secrets/{name}:addVersion", payload)
