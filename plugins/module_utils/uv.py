"""Puts a verified uv binary in the worker's folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .system import files
from .system.files import Refusal

if TYPE_CHECKING:
    from .agent import Agent


def binary(agent: Agent, version: str, path: str | None) -> str:
    return os.path.expanduser(path) if path else agent.path("uv", version, "uv")


def present(agent: Agent, version: str, path: str | None) -> bool:
    program = binary(agent, version, path)
    return os.access(program, os.X_OK) and os.path.getsize(program) > 0


def install(agent: Agent, version: str, sha256: str) -> None:
    """From a wheel that the controller uploads."""
    _unpack(agent, version, sha256, agent.upload())


def download(agent: Agent, version: str, sha256: str, url: str) -> None:
    import urllib.request

    with urllib.request.urlopen(url, timeout=5) as reply:
        _unpack(agent, version, sha256, iter(lambda: reply.read(1 << 20), b""))


def _unpack(agent: Agent, version: str, sha256: str, chunks: Iterable[bytes]) -> None:
    import hashlib
    import io
    import zipfile

    wheel = b"".join(chunks)
    found = hashlib.sha256(wheel).hexdigest()
    if found != sha256:
        raise Refusal(f"The uv wheel has the SHA-256 {found}, not {sha256}. Check podplay_uv_mirror.")
    target = binary(agent, version, None)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    staging = f"{target}.{os.getpid()}"
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive, open(staging, "wb") as file:
            file.write(archive.read(f"uv-{version}.data/scripts/uv"))
        os.chmod(staging, 0o755)
        os.replace(staging, target)
    finally:
        files.remove(staging)
