"""Prepares a pod for --down-when-idle before it is created, and confirms that it can delete itself."""

from __future__ import annotations

import hashlib
import io
import time
import zipfile
from pathlib import Path

from ...module_utils.diagnosis import text
from ...module_utils.gcp import bootstrap
from ...module_utils.protocol import calls
from ...module_utils.protocol.autostop import IdleMetadata
from ...module_utils.protocol.job import ApiOptions
from ...module_utils.store import addresses
from ...module_utils.system import backoff
from ..model.cloud import PodInfo
from ..model.errors import Exit, PodplayError
from ..output import report
from ..store.remote import required
from ..store.repository import normal_address
from ..transport.fleet import Fleet
from .google.tokens import UserToken
from .provider import Provider


def packed() -> bytes:
    """Returns the workers' code as a zip file. The same sources always give the same bytes."""
    top, buffer = Path(bootstrap.__file__).parents[1], io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in sorted(top.rglob("*.py")):
            entry = zipfile.ZipInfo(f"{bootstrap.PACKAGE}/{file.relative_to(top)}")
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def order(
    pod: str, project: str, options: ApiOptions, idle: float, store: str | None, check_mode: bool
) -> IdleMetadata:
    """Returns the autostop metadata, and puts its code in the store: as metadata, the code would bloat every VM listing."""
    if not idle > 0:
        raise PodplayError("The idle time after which a pod deletes itself must be above 0, such as 30m.")
    if not (store := normal_address(store)):
        raise PodplayError(
            "A pod that deletes itself needs a store, in which its workers agree and leave their logs. "
            "Give --store gs://BUCKET/PREFIX, or use `podplay down --idle` from outside."
        )
    code = packed()
    digest = hashlib.sha256(code).hexdigest()
    with required():
        objects, name = addresses.open_store(store, UserToken()), bootstrap.code_name(digest)
        if not check_mode and ((there := objects.read(name)) is None or there.data != code):
            objects.write(name, code)
    endpoint = options["api_endpoint"]
    return IdleMetadata(pod=pod, project=project, api="", endpoint=endpoint, store=store, idle=idle, code=digest)


def confirm(provider: Provider, pod: PodInfo, limit: float) -> None:
    """Waits until each worker's autostop monitor reports that it has the permissions that it needs."""
    deadline, pauses = time.monotonic() + limit, backoff.pauses(0.5, 5.0, 1.3)
    while True:
        reports = dict(enumerate(provider.guest_attribute(pod, bootstrap.STATUS)))
        lacking = {number: value or "" for number, value in reports.items() if value != bootstrap.OK}
        if not lacking:
            return
        refused = {number: value for number, value in lacking.items() if value.startswith(bootstrap.REFUSED)}
        if refused or time.monotonic() > deadline:
            silent = "Its autostop monitor has not reported. It needs guest attributes, and logs to /var/log/podplay-idle.log."
            reasons = {number: value.partition(": ")[2] or silent for number, value in (refused or lacking).items()}
            raise PodplayError(
                f"The pod {pod['name']} cannot delete itself.\n{text.harmless(text.fold(reasons))}\n"
                "The pod checks again every 20 s, so you need not recreate it after fixing this.",
                Exit.NOT_STARTED,
            )
        report.send(waiting=f"{pod['name']} checks that it can delete itself")
        time.sleep(next(pauses))


def leave_url(fleet: Fleet, url: str) -> None:
    """Gives the notification URL to the first two workers. The second sends the notice if the first cannot.

    The URL is not put in the metadata, which anyone who can view the project can read.
    """
    fleet.call(calls.KEEP_URL, {"notify": url}, fleet.workers[:2]).all()
