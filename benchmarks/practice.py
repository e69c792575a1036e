"""A user of the practice pod, whose project needs JAX."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.support.pods import send, with_variable
from tests.support.user import BIN, User, worker_environment


@contextlib.contextmanager
def practising() -> Iterator[User]:
    """For a program that has called `stage.isolate`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        user = User(Path(name, "user"), worker_environment(Path(name), ""))
        user.write("pyproject.toml", '[project]\nname = "demo"\nversion = "1"\ndependencies = ["jax"]\n')
        user.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nsource: local\n")
        user.write("group_vars/tpu.yml", f"podplay_uv_path: {BIN}/uv\npodplay_min_disk: 1\n")
        user.commit()
        try:
            yield user
        finally:
            send(with_variable("HOME", user.home))
