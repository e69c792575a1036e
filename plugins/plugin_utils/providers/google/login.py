"""Who may log in to a project's machines: whoever OS Login names where that is on, else the keys in the metadata."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from ...model.errors import PodplayError
from ...output import report
from . import access, failures

if TYPE_CHECKING:
    from .rest import Rest


def project_metadata(api: Rest) -> dict[str, str]:
    try:
        project = api.rest("compute", f"compute/v1/projects/{api.project}")
    except failures.Passing:
        raise
    except PodplayError:  # someone who may use TPUs need not be allowed to read the Compute project
        return {}
    return {item["key"]: item.get("value", "") for item in project.get("commonInstanceMetadata", {}).get("items", [])}


def uses_os_login(api: Rest, metadata: dict[str, str]) -> bool:
    own = metadata.get("enable-oslogin")
    return str(project_metadata(api).get("enable-oslogin") if own is None else own).lower() == "true"


def os_login_user(api: Rest, may_change: bool) -> str | None:
    """The account's Unix name, with the key imported if its profile lacks it."""
    key = access.public_key()
    user = f"v1/users/{quote(api.account())}"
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
