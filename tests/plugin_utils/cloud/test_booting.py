"""The wait for workers that are still booting."""

import time
from types import SimpleNamespace

from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud import connection


def test_logins_to_a_booting_pod_grow_rarer(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(slept))
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(connection, "_require_up", lambda cloud: None)
    silent = SimpleNamespace(unreachable={0: "Connection refused"})
    fleet = SimpleNamespace(call=lambda *_: silent, workers=[SimpleNamespace(number=0)], sessions={}, down={})
    target = SimpleNamespace(settings=SimpleNamespace(ssh_timeout=300), check_mode=False)
    connection._get_in(fleet, target, {"our_key": False}, booting=True)
    assert (slept[0], max(slept), len(slept) < 40) == (1, 10, True)
