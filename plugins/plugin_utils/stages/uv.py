"""Gives every worker the pinned uv.

uv's makers publish it as wheels. pip finds the one for a worker's system, whatever the controller's own is, and the
worker checks it against a pinned hash.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, cast

from ...module_utils.protocol import calls
from ...module_utils.protocol.wire import Json
from .. import home
from ..context import Context
from ..model import text
from ..model.errors import Exit, PodplayError
from ..model.settings import Settings
from ..output import report
from . import plan

# By `uname`: the wheel's platform, and its SHA-256 in the default version.
WHEELS = {
    "Linux-x86_64": ("manylinux_2_17_x86_64", "58264a947daa2a6da71cd7d63542c0cb3369e70aec905fa13d936d7c67c93b28"),
    "Linux-aarch64": ("manylinux_2_28_aarch64", "7f8d136d62775710dbcf4b00b784ffbee59151d6f6a68e5dc832505290fb4086"),
    "Darwin-arm64": ("macosx_11_0_arm64", "ad07db18d9b73584fdd080232756121175c8444f09a1c2198c5652f5ff28a796"),
    "Darwin-x86_64": ("macosx_10_12_x86_64", "c3ca48aa0e7c8a9af3af6317f4e9c7be139df337a0bb3c6259512cc650f18680"),
}


def install(context: Context) -> Json:
    if "job" in context.state and context.state["job"]["image"]:
        return {}
    context.once("uv", _install)
    return {}


def _install(context: Context) -> bool:
    settings, fleet = context.settings, context.fleet
    args = {"claim": None, "patience": 0, "first": False, "uv": plan.tool(settings), "code": None, "packages": None}
    answers = context.state.get("survey") or fleet.call(cast("calls.Call[Any, Any, Any]", calls.SURVEY), args).all()
    lacking = [worker for worker in fleet.workers if not answers[worker.number]["uv"]]
    numbers = [worker.number for worker in lacking]
    if lacking and settings.uv_path:
        raise PodplayError(f"There is no uv at {settings.uv_path} on {text.workers(numbers)}.", Exit.NOT_STARTED)
    context.changed |= bool(lacking)
    if lacking and context.pretend:
        report.say(f"uv: would be installed on {text.workers(numbers)}")
        return True
    for system in sorted({answers[number]["system"] for number in numbers}):
        waiting = [worker for worker in lacking if answers[worker.number]["system"] == system]
        wanted = {"version": settings.uv_version, "sha256": _sha256(settings, system), "url": None}
        report.progress("uv", 0, len(fleet.workers))
        # Workers download it themselves where they can, which spares the controller's uplink.
        if any(worker.ssh for worker in waiting) and (url := _locate(settings, system)):
            done = fleet.call(
                cast("calls.Call[Any, Any, Any]", calls.INSTALL_UV), {**wanted, "url": url}, waiting, stage="uv"
            ).values
            waiting = [worker for worker in waiting if worker.number not in done]
        if waiting:
            wheel = _download(settings, system)
            replies = fleet.call(
                cast("calls.Call[Any, Any, Any]", calls.INSTALL_UV),
                wanted,
                waiting,
                stage="uv",
                upload=lambda _: wheel,  # noqa: B023
            )
            if replies.refusals:
                wheel.unlink()
            replies.all()
    name = settings.uv_path or settings.uv_version
    report.through("uv", len(fleet.workers), f"{name}, {'installed' if lacking else 'in place'}")
    return True


def _sha256(settings: Settings, system: str) -> str:
    if system not in WHEELS:
        raise PodplayError(f"podplay has no uv for {system}. Install one there and set podplay_uv_path.")
    if system in settings.uv_sha256:
        return settings.uv_sha256[system]
    if settings.uv_version != Settings.uv_version.default:
        raise PodplayError(
            f"To verify uv {settings.uv_version}, give its wheel's hash: podplay_uv_sha256: {{{system}: ...}}."
        )
    return WHEELS[system][1]


def _pip(settings: Settings, system: str, *args: str) -> subprocess.CompletedProcess[str]:
    mirror = settings.uv_mirror
    source = (
        [] if not mirror else ["--index-url", mirror] if "://" in mirror else ["--no-index", "--find-links", mirror]
    )
    wheel = ["--no-deps", "--only-binary=:all:", f"--platform={WHEELS[system][0]}", f"uv=={settings.uv_version}"]
    quiet = ["-q", "--disable-pip-version-check", "--no-input", "--retries=2"]
    return subprocess.run([sys.executable, "-m", "pip", *args, *quiet, *source, *wheel], capture_output=True, text=True)


def _locate(settings: Settings, system: str) -> str | None:
    with tempfile.TemporaryDirectory() as nowhere:
        result = _pip(settings, system, "install", "--dry-run", "--report=-", f"--target={nowhere}")
    try:
        url: str = json.loads(result.stdout)["install"][0]["download_info"]["url"]
    except (ValueError, LookupError):
        return None
    return url if url.startswith("http") and "@" not in url else None


def _download(settings: Settings, system: str) -> Path:
    wheel = home.folder("uv") / f"{settings.uv_version}-{system}.whl"
    if not wheel.exists():
        with tempfile.TemporaryDirectory(dir=wheel.parent) as scratch:
            result = _pip(settings, system, "download", f"--dest={scratch}")
            if result.returncode:
                raise PodplayError(
                    f"Cannot download uv {settings.uv_version} for {system}. Check the network, or set "
                    f"podplay_uv_mirror or podplay_uv_path.\n{result.stderr.strip()[-1500:]}",
                    Exit.NOT_STARTED,
                )
            next(Path(scratch).iterdir()).replace(wheel)
    return wheel
