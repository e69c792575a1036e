"""Gives a new emulated worker the uv and the compiled agent that its first command would otherwise install."""

import functools
import os
import shutil
import subprocess
import tempfile
import threading
import zipfile
from pathlib import Path

from tests.support.pods import WORKER_PYTHON
from tests.support.user import WHEELS

_lock = threading.Lock()


@functools.cache
def _template():
    """Returns a temporary folder with a podplay_root, which is made once for each test process."""
    from ansible_collections.podplay.tpu.plugins.plugin_utils.transport import session

    kept = tempfile.TemporaryDirectory(prefix="podplay-warm-")
    agent = Path(kept.name, "agent", session._version())
    agent.mkdir(0o700, parents=True)
    for name, content in session._files().items():
        (agent / name).parent.mkdir(parents=True, exist_ok=True)
        (agent / name).write_bytes(content)
    subprocess.run([WORKER_PYTHON, "-I", "-m", "compileall", "-q", agent], check=True)
    for wheel in WHEELS.glob("uv-*.whl"):
        version = wheel.name.split("-")[1]
        uv = Path(kept.name, "uv", version, "uv")
        uv.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(wheel) as archive:
            uv.write_bytes(archive.read(f"uv-{version}.data/scripts/uv"))
        uv.chmod(0o755)
    return kept


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:  # they are on different file systems
        shutil.copy2(source, target)


def warm_up(host):
    with _lock:
        template = _template().name
    shutil.copytree(template, host.root, copy_function=_link)
    host.root.chmod(0o755)
