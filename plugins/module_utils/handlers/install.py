"""Installs uv, and brings the claimed checkout and environment, or a container image, up to date."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..system import containers, files
from ..workspace import checkout, environment

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from ..protocol.job import Resolution, Resolved
    from .context import Context


def install_uv(context: Context, request: requests.InstallUv) -> None:
    if request["url"]:
        environment.download_uv(context.root, request["version"], request["sha256"], request["url"])
    else:
        environment.install_uv(context.root, request["version"], request["sha256"], context.upload())


def fetch(context: Context, request: requests.Fetch) -> str:
    slot = context.slot(request["code"])
    return checkout.fetch(slot.checkout, request["url"], request["commit"])


def check_out(context: Context, request: requests.CheckOut) -> str | None:
    slot = context.slot(request["code"])
    pack, context.pack = context.pack, None
    if pack and context.daemon:  # all workers have it by now, and the daemon's hold would keep its room on the disk
        context.daemon.close()
        context.daemon = None
    chunks = files.chunks(pack.fileno()) if pack and request["received"] else context.upload()
    return checkout.check_out(slot, request["code"], chunks, request["afresh"])


def resolve(context: Context, request: requests.Resolve) -> Resolved:
    slot = context.slot(request["code"])
    return environment.resolve(slot, request["packages"], request["uv"], request["uv_env"])


def recall(context: Context, request: requests.Recall) -> Resolution | None:
    return environment.recall(context.root, request["resolution"])


def install_packages(context: Context, request: requests.Install) -> None:
    slot = context.slot(request["code"])
    environment.install(slot, request["packages"], request["uv"], request["uv_env"], request["resolution"])


def pull_image(context: Context, request: requests.Pull) -> answers.Pulled:
    return containers.pull(context.engine(), request["ref"], request["wanted"])
