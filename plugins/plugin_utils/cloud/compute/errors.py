"""The errors that Compute Engine words in its own way."""

from __future__ import annotations

from ....module_utils.gcp.errors import SHORTAGES, codes
from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from ..google import failures
from ..interface import CapacityError, Forbidden


class InUse(PodplayError):
    """A template or policy that a group still needs."""


class Taken(failures.Conflict):
    """A name is already in use. It may be the name of a part, such as a VM's boot disk."""


class NoCapacity(CapacityError):
    pass


def particular(status: int, errors: list[Json], project: str) -> PodplayError | None:
    """Returns the error that is particular to Compute Engine, or None for those that all of Google's APIs share."""
    words = codes(errors)
    message = " ".join("; ".join(each.get("message", "").rstrip(".") for each in errors).split())
    if any(word in words for word in SHORTAGES):
        return NoCapacity(
            f"There is no capacity: {message}. Try more zones (-z A,B), or wait in line with --flex-start.",
            Exit.NOT_STARTED,
        )
    if "machineType" in message and "does not exist" in message:
        return CapacityError(f"This zone does not have that type: {message}. Choose another with -z.", Exit.NOT_STARTED)
    if "RESOURCEINUSE" in words:
        return InUse(f"Google Cloud refused: {message}.", Exit.NOT_STARTED)
    if "ALREADYEXISTS" in words:
        return Taken(f"A name is taken: {message}. Delete that, or give the pod another name.", Exit.NOT_STARTED)
    if any(word in words for word in ("RESOURCENOTREADY", "CONDITIONNOTMET")):
        return failures.Conflict(f"Another change is under way: {message}. Try again.", Exit.NOT_STARTED)
    if status == 403 and "FORBIDDEN" in words:
        roles = "roles/compute.instanceAdmin.v1 and roles/iam.serviceAccountUser"
        return Forbidden(
            f"A permission is missing: {message}. Ask for {roles} in {project} (roles/compute.viewer only lists).",
            Exit.NOT_STARTED,
        )
    return None


def of_work(status: int, errors: list[Json], project: str) -> PodplayError:
    """Returns why an operation failed or a group gets no VMs."""
    message = "; ".join(each.get("message") or str(each.get("code")) for each in errors)
    problem = particular(status, errors, project) or failures.translate(
        status, message, str(errors), project, "compute"
    )
    return failures.final(problem, message)
