"""What a caller may do. A VM's call needs both a scope of the VM and a role of its account."""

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
_VERBS = {  # the custom methods whose permission is not named after them
    ("tpu.nodes", "getGuestAttributes"): "get",
    ("compute.instanceGroupManagers", "resize"): "update",
    ("compute.instanceGroupManagers", "listManagedInstances"): "list",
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
    if re.fullmatch(r"/v2/projects/[^/]+/locations", path):
        return "tpu.locations.list"
    if re.fullmatch(r"/compute/v1/projects/[^/]+", path):
        return "compute.projects.get"
    if match := re.fullmatch(r"/v2/projects/[^/]+/locations/[^/]+/(nodes|queuedResources|operations)(/.+)?", path):
        kind, name = "tpu.operations" if match[1] == "operations" else "tpu.nodes", match[2]
    elif match := re.fullmatch(r"/compute/v1/projects/[^/]+/(aggregated|global|\w+/[^/]+)/(\w+)(/.+)?", path):
        place = match[1].partition("/")[0].removesuffix("s")
        kind, name = f"compute.{f'{place}Operations' if match[2] == 'operations' else match[2]}", match[3]
    else:
        return None
    if custom := re.fullmatch(r"/[^/:]+[/:](\w+)", name or ""):
        return f"{kind}.{_VERBS.get((kind, custom[1]), custom[1])}"
    verbs = {"GET": "get" if name else "list", "DELETE": "delete"}
    return f"{kind}.{verbs.get(method, 'update' if name else 'create')}"


def permissions_within(method, path, body):
    """Returns those that a call to Compute Engine needs for what its body names. A group's body is its template's."""
    kind = path.split("/")[-1 if method == "POST" else -2]
    if method == "DELETE" and kind == "instanceGroupManagers":
        return ["compute.instanceGroups.delete"]
    if method != "POST" or kind not in ("instances", "instanceGroupManagers"):
        return []
    interfaces, modes = body.get("networkInterfaces", []), {each.get("mode") for each in body.get("disks", [])}
    needed = {
        "instances.create": True,
        "disks.create": True,
        "disks.use": "READ_WRITE" in modes,
        "disks.useReadOnly": "READ_ONLY" in modes,
        "subnetworks.use": interfaces,
        "subnetworks.useExternalIp": any(each.get("accessConfigs") for each in interfaces),
        "instances.setLabels": body.get("labels"),
        "instances.setMetadata": body.get("metadata", {}).get("items"),
        "instances.setServiceAccount": body.get("serviceAccounts"),
        "instances.setTags": body.get("tags", {}).get("items"),
        **dict.fromkeys(
            ("instanceGroups.create", "instanceTemplates.useReadOnly", "resourcePolicies.use"), kind != "instances"
        ),
    }
    return [f"compute.{permission}" for permission, is_needed in needed.items() if is_needed]
