"""What ssh makes of our command line."""

import os
import subprocess

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.transport import ssh


@pytest.mark.parametrize(
    ("workers", "site", "master"), [(256, "", "auto"), (257, "", "false"), (512, "-o ControlMaster=auto", "auto")]
)
def test_connections_stay_warm_up_to_256_workers_or_if_the_site_asks(workers, site, master, tmp_path, monkeypatch):
    monkeypatch.setenv("PODPLAY_HOME", str(tmp_path))
    program, *rest = ssh.command("127.0.0.1", {"ssh_extra_args": site}, (), workers)
    settled = subprocess.check_output([program, "-G", "-F", os.devnull, *rest], text=True)
    assert f"controlmaster {master}" in settled.splitlines()
