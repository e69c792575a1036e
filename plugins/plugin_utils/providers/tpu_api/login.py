"""Gets the user's key onto a pod: through OS Login where that is on, else through the nodes' metadata."""

from __future__ import annotations

import time
from urllib.parse import quote

from ....module_utils.protocol.wire import Json
from ...model.errors import Exit, PodplayError
from ...output import report
from . import access, credentials, failures
from .api import Api
from .lifecycle import Waiting


def _project_metadata(api: Api) -> dict[str, str]:
    try:
        project = api.rest("compute", f"compute/v1/projects/{api.project}")
    except failures.Passing:
        raise
    except PodplayError:  # someone who may use TPUs need not be allowed to read the Compute project
        return {}
    return {item["key"]: item.get("value", "") for item in project.get("commonInstanceMetadata", {}).get("items", [])}


def uses_os_login(api: Api, node: Json) -> bool:
    own = node.get("metadata", {}).get("enable-oslogin")
    return str(_project_metadata(api).get("enable-oslogin") if own is None else own).lower() == "true"


def os_login_user(api: Api, may_change: bool) -> str | None:
    """The account's Unix name, with the key imported if its profile lacks it."""
    key = access.public_key()
    user = f"v1/users/{quote(credentials.account(api.endpoint))}"
    profile = api.rest("oslogin", f"{user}/loginProfile?projectId={api.project}")
    has_key = any(key in each.get("key", "") for each in profile.get("sshPublicKeys", {}).values())
    if may_change and not (has_key and profile.get("posixAccounts")):
        report.say("Adding your SSH key to your OS Login profile.")
        profile = api.rest("oslogin", f"{user}:importSshPublicKey?projectId={api.project}", {"key": key})[
            "loginProfile"
        ]
    accounts = profile.get("posixAccounts", [])
    accounts.sort(key=lambda account: (account.get("username") != access.default_user(), not account.get("primary")))
    return str(accounts[0]["username"]) if accounts else None


def add_to_metadata(api: Api, pod: Json, user: str) -> None:
    key = f"{user}:{access.public_key()}"
    if key in _project_metadata(api).get("ssh-keys", ""):
        return
    for node in pod["nodes"]:
        # An update replaces the whole map, and another's may cross ours, so it is read again until the key is there.
        for attempt in range(8):
            metadata = (api.node(pod["zone"], node["name"]) or {}).get("metadata", {})
            if key in metadata.get("ssh-keys", ""):
                break
            keys = "\n".join(filter(None, [metadata.get("ssh-keys", "").rstrip("\n"), f"{key} {user}"]))
            try:
                operation = api.set_metadata(pod["zone"], node["name"], {**metadata, "ssh-keys": keys})
                Waiting(node["name"], 600).for_operation(api, operation, "getting your SSH key")
            except failures.Conflict:
                time.sleep(1 + attempt)
        else:
            raise PodplayError(
                f"Other changes to {node['name']} keep your SSH key from being added. Try again.", Exit.NOT_STARTED
            )
