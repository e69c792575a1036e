"""Translates Google Cloud's errors, each into one message with its remedy."""

from __future__ import annotations

import re

from ....module_utils.gcp.errors import BUSY, CAPACITY, QUOTA, RATE
from ...model.errors import Exit, PodplayError
from ..interface import CapacityError, Forbidden


class Missing(PodplayError):
    pass


class Conflict(PodplayError):
    pass


class TransientError(PodplayError):
    """A failure that is worth a retry."""


_NOT_OFFERED = re.compile(
    r"requests into this queue|Queueing is not supported|(accelerator|machine) ?type.*(not found|not exist in zone)",
    re.IGNORECASE,
)
_ROLES = {
    "tpu": "roles/tpu.admin (roles/tpu.viewer only lists)",
    "compute": "roles/compute.instanceAdmin.v1 (roles/compute.viewer only lists)",
    "cloudscheduler": "roles/cloudscheduler.admin",
    "run": "roles/run.developer",
    "secretmanager": "roles/secretmanager.admin",
}
NEEDS_NAT = "With no external addresses, workers need Cloud NAT in their region to fetch uv and packages."


def translate(status: int, message: str, details: str, project: str, service: str = "tpu") -> PodplayError:
    reason = " ".join(message.split()).rstrip(".")
    if CAPACITY.search(reason):
        return CapacityError(
            f"There is no capacity: {reason}. Try more zones (-z A,B), or wait in line with --queued.", Exit.NOT_STARTED
        )
    if "IN_USE_ADDRESSES" in reason:
        remedy = "Each worker needs one address. Ask Google for more in this region, or use --internal-ips."
        return CapacityError(
            f"The quota of external addresses is used up: {reason}. {remedy} {NEEDS_NAT}", Exit.NOT_STARTED
        )
    if status in (400, 403, 404) and _NOT_OFFERED.search(reason):
        remedy = "Choose a zone that has the type and in which the project has quota for it, with -z."
        return CapacityError(f"This zone does not give {project} that type: {reason}. {remedy}", Exit.NOT_STARTED)
    if QUOTA.search(reason) and not RATE.search(reason):
        remedy = (
            "`podplay ls` shows what uses it, and `podplay down --dead` deletes the dead pods. Or ask Google for more."
        )
        return CapacityError(f"The quota is used up: {reason}. {remedy}", Exit.NOT_STARTED)
    if status in (408, 429, 500, 502, 503, 504):
        return TransientError(
            f"Google's API keeps failing (HTTP {status}): {reason}. Try again later.", Exit.UNREACHABLE
        )
    if "SERVICE_DISABLED" in details or "has not been used in project" in reason:
        named = re.search(r"\b[a-z]+\.googleapis\.com", f"{reason} {details}".replace("type.googleapis.com", ""))
        name = named[0] if named else f"{service}.googleapis.com"
        return PodplayError(
            f"The API is not enabled. Run `gcloud services enable {name} --project {project}`.", Exit.NOT_STARTED
        )
    if "LOCATION_POLICY_VIOLATED" in details:
        return CapacityError(
            f"The project {project} may not use this zone: {reason}. Choose another with -z.", Exit.NOT_STARTED
        )
    if status == 401:
        return PodplayError(
            "Google refused the credentials. Run `gcloud auth application-default login`.", Exit.NOT_STARTED
        )
    if status == 403:
        role = "roles/iam.serviceAccountUser" if "actAs" in reason else _ROLES.get(service, "a role that has it")
        remedy = f"Check the project's id, and in {project} ask for {role}."
        return Forbidden(f"A permission is missing: {reason}. {remedy}", Exit.NOT_STARTED)
    if status == 404:
        return Missing(f"Google Cloud cannot find the resource: {reason}. Check the project and zone.", Exit.USAGE)
    busy = status == 409 or BUSY in reason
    return (Conflict if busy else PodplayError)(f"Google Cloud refused: {reason}.", Exit.NOT_STARTED)


def final(problem: PodplayError, message: str) -> PodplayError:
    """Returns the error of an operation. It is never transient, as asking about the operation again gets the same answer."""
    if isinstance(problem, TransientError):
        remedy = "Try again, or another zone."
        return CapacityError(f"Google Cloud gave up: {message.rstrip('.')}. {remedy}", Exit.NOT_STARTED)
    return problem
