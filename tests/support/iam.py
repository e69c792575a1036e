"""What a VM's token may do. A call needs both a scope of the VM and a role of its account."""

import fnmatch
import re

SCOPE = "https://www.googleapis.com/auth/"
EVERY_API = SCOPE + "cloud-platform"
# What gcloud and the console give a Compute Engine VM.
NARROW = [SCOPE + each for each in ("devstorage.read_only", "logging.write", "monitoring.write")]
ROLES = {
    "roles/editor": ["*"],
    "roles/viewer": ["*.get", "*.list"],
    "roles/tpu.admin": ["tpu.*"],
    "roles/tpu.viewer": ["tpu.*.get", "tpu.*.list"],
    "roles/compute.instanceAdmin.v1": ["compute.*"],
    "roles/compute.viewer": ["compute.*.get", "compute.*.list"],
    "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
    "roles/storage.objectUser": ["storage.objects.*"],
    "roles/storage.objectViewer": ["storage.objects.get", "storage.objects.list"],
    "roles/secretmanager.secretAccessor": ["secretmanager.versions.access"],
}


def granted(roles, permission):
    """A role that is not in the table stands for the one permission of its name."""
    return any(fnmatch.fnmatchcase(permission, each) for role in roles for each in ROLES.get(role, [role]))


def in_scope(scopes, permission):
    service, reads = permission.partition(".")[0], permission.endswith((".get", ".list"))
    enough = {
        "compute": ["compute", *["compute.readonly"] * reads],
        "storage": ["devstorage.full_control", "devstorage.read_write", *["devstorage.read_only"] * reads],
    }
    return any(SCOPE + each in scopes for each in ("cloud-platform", *enough.get(service, [])))


def permission_for(method, path):
    """Of a call to the Cloud TPU API or Compute Engine. Queued resources go by the permissions of nodes."""
    if match := re.fullmatch(r"/v2/projects/[^/]+/locations/[^/]+/(nodes|queuedResources|operations)(/.+)?", path):
        kind, name = "tpu.operations" if match[1] == "operations" else "tpu.nodes", match[2]
    elif match := re.fullmatch(r"/compute/v1/projects/[^/]+/(aggregated|global|\w+/[^/]+)/(\w+)(/.+)?", path):
        place = match[1].partition("/")[0].removesuffix("s")
        kind, name = f"compute.{f'{place}Operations' if match[2] == 'operations' else match[2]}", match[3]
    else:
        return None
    verbs = {"GET": "get" if name else "list", "DELETE": "delete"}
    return f"{kind}.{verbs.get(method, 'update' if name else 'create')}"
