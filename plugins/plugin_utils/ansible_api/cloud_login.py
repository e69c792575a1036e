"""What a cloud pod adds to its hosts' SSH settings."""

from __future__ import annotations

import json
from typing import Any

from ..model.cloud import CloudLink, Learned
from ..model.errors import Exit
from ..model.pod import NoWorkers
from ..providers.google import access
from ..transport import ssh
from . import logins
from .host_view import HostView
from .play import Play


def link(play: Play, first: HostView) -> CloudLink | None:
    if "__podplay_pod" not in first.variables:
        return None
    cloud: CloudLink = json.loads(first.variables["__podplay_pod"])
    pod = cloud["pod"]
    if pod["state"] != "READY":
        raise NoWorkers(f"The pod {pod['name']} is {pod['state']}, not READY. See `podplay up`.", Exit.NOT_STARTED)
    options = logins.ssh_options(play, first)
    cloud["our_key"] = options.get("private_key_file") == str(access.key_file())
    cloud["our_user"] = cloud["user"] is not None and options.get("remote_user") == cloud["user"]
    return cloud


def ssh_options(cloud: CloudLink, learned: Learned, host: HostView, number: int, options: dict[str, Any]) -> list[str]:
    """Puts what has been learned of the pod in place of the inventory's guesses, never of the user's settings."""
    if options.get("ssh_common_args") == host.variables["__podplay_ssh_args"]:
        options["ssh_common_args"] = cloud["supplied_args"]
    if cloud["our_user"]:
        options["remote_user"] = learned.get("user") or cloud["user"]
    if cloud["iap"]:
        options.setdefault("timeout", 60)  # each tunnel is a gcloud that has to start
    nodes = cloud["pod"]["nodes"]
    node, within = divmod(number, len(nodes[0]["workers"]))
    ours = access.ssh_options(cloud["pod"], nodes[node], within, learned, cloud["iap"], strict=False)
    only_our_key = cloud["our_key"] and cloud["our_user"] and not cloud["from_metadata"]
    return ours + ssh.as_options(["IdentitiesOnly=yes"] * only_our_key)
