"""What the benchmarks share: a network of their own, the emulator, and a user of it."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.support.cloud import cloud_user, isolated
from tests.support.emulator import Emulator
from tests.support.pods import eventually
from tests.support.user import BIN, ROOT, User, worker_environment


def isolate(module: str) -> None:
    """Starts the benchmark again where nothing but loopback can be reached."""
    if not os.environ.get("PODPLAY_TEST_ISOLATED"):
        sys.exit(isolated("-m", module, *sys.argv[1:]))


@contextlib.contextmanager
def cloud_and_user(ssh_port: int | None = None, first_id: int = 1) -> Iterator[tuple[Emulator, User]]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        cloud = Emulator(Path(name, "cloud"), worker_environment(Path(name), ""), ssh_port=ssh_port, first_id=first_id)
        try:
            user = cloud_user(Path(name, "user"), cloud)
            with (user.repo / "group_vars/tpu.yml").open("a") as variables:
                variables.write(f"podplay_uv_path: {BIN}/uv\npodplay_min_disk: 1\n")
            yield cloud, user
        finally:
            cloud.close()


def meter(user: User, what: str, argv: list[object], **env: str) -> dict[str, float]:
    return user.shell(sys.executable, "-m", "benchmarks.meter", what, *argv, PYTHONPATH=str(ROOT), **env).json()


def idle(cloud: Emulator) -> None:
    eventually(lambda: not any(list(host.home.glob(".*/unfinished/*")) for host in cloud.workers("bench")), 300)
