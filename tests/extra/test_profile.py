"""Real traces from the practice pod, read by XProf."""

import gzip
import json
import urllib.request

from tests.support.pods import eventually, free_port


def test_every_worker_is_in_a_trace_that_xprof_reads(examples):
    user = examples
    user.inventory = user.write(
        "../local.tpu.yml", "plugin: podplay.tpu.workers\nsource: local\naccelerator_type: v4-16"
    )
    user.podplay("run", "profiled.py")
    assert user.podplay("profile", "--json").json()["sessions"] == {"script_1": ["worker-0", "worker-1"]}

    user.write("long.yaml", "steps: 100000\ncheckpoint_every: 1\nseconds_per_step: 0.05")
    user.podplay("run", "train.py", "--config", "long.yaml", "--profile", "-d", "--grace", "0")
    try:
        eventually(lambda: "step 2 " in user.podplay("logs").out, 180)
        found = user.podplay("profile", "--seconds", "1", "--json").json()
        assert user.status()["state"] == "running"
        stacks = user.podplay("stacks").out
        assert "train.py" in stacks
        assert "podplay-profile" not in stacks
    finally:
        user.podplay("cancel")
    ((session, hosts),) = found["sessions"].items()
    assert hosts == ["worker-0", "worker-1"]

    port = free_port()
    viewer = user.background("profile", "--view", "--view-port", port)

    def ask(query):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/data/plugin/profile/{query}", timeout=60) as reply:
                data = reply.read()
        except OSError:
            assert viewer.poll() is None, viewer.output.read_text()
            return None
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data

    try:
        assert json.loads(eventually(lambda: ask("runs"))) == [session]
        assert [each["hostname"] for each in json.loads(ask(f"hosts?run={session}&tag=trace_viewer@"))] == hosts
        for host in hosts:
            assert b"update" in ask(f"data?run={session}&tag=trace_viewer&host={host}")
    finally:
        viewer.kill()
        viewer.wait()
