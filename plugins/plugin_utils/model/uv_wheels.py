"""The wheels in which uv's makers publish it."""

from __future__ import annotations

from typing import NamedTuple

from .errors import PodplayError
from .settings import Settings


class Wheel(NamedTuple):
    platform: str
    sha256: str  # in the default version


# By `uname`.
WHEELS = {
    "Linux-x86_64": Wheel("manylinux_2_17_x86_64", "58264a947daa2a6da71cd7d63542c0cb3369e70aec905fa13d936d7c67c93b28"),
    "Linux-aarch64": Wheel(
        "manylinux_2_28_aarch64", "7f8d136d62775710dbcf4b00b784ffbee59151d6f6a68e5dc832505290fb4086"
    ),
    "Darwin-arm64": Wheel("macosx_11_0_arm64", "ad07db18d9b73584fdd080232756121175c8444f09a1c2198c5652f5ff28a796"),
    "Darwin-x86_64": Wheel("macosx_10_12_x86_64", "c3ca48aa0e7c8a9af3af6317f4e9c7be139df337a0bb3c6259512cc650f18680"),
}


def sha256(settings: Settings, system: str) -> str:
    if system not in WHEELS:
        raise PodplayError(f"podplay has no uv for {system}. Install one there and set podplay_uv_path.")
    if system in settings.uv_sha256:
        return settings.uv_sha256[system]
    if settings.uv_version != Settings.uv_version.default:
        raise PodplayError(
            f"To verify uv {settings.uv_version}, give its wheel's hash: podplay_uv_sha256: {{{system}: ...}}."
        )
    return WHEELS[system].sha256
