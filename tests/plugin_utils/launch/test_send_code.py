"""A large pack leaves the controller once, and long stages show their progress."""

import hashlib
import os
import re
import socket
import sys

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.daemon import packs
from ansible_collections.podplay.tpu.plugins.module_utils.handlers.context import Context
from ansible_collections.podplay.tpu.plugins.module_utils.system import subprocesses
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import environment
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import report

DIGEST = "import hashlib; print(hashlib.sha256(open('data.bin', 'rb').read()).hexdigest())"


def megabytes_sent(user, *args, verb="run"):
    """Launches with 3 MB of new code, and checks that all three workers have it."""
    (user.repo / "data.bin").write_bytes(data := os.urandom(3_000_000))
    user.write("job.py", DIGEST)
    user.commit()
    result = user.podplay(verb, *args)
    if verb == "run":
        assert [log.read_text() for log in user.logs().glob("*.log")] == [f"{hashlib.sha256(data).hexdigest()}\n"] * 3
    return round(float(re.search(r"([\d.]+) MB sent", result.err)[1]))


def test_workers_pass_the_code_on_and_the_controller_serves_those_that_cannot(user, pod):
    assert megabytes_sent(user, "job.py") == 3
    with socket.socket() as taken:  # the last port of all, so that worker 0's daemon has no other to try
        taken.bind((pod[0].address, 65535))
        taken.listen()
        assert megabytes_sent(user, "-e", "podplay_channel_port=65535", verb="setup") == 12
    assert all(len(list(host.root.glob("projects/*/*/tree/data.bin"))) for host in pod.hosts)


@pytest.mark.parametrize(
    ("source", "why"), [(None, "did not arrive"), ({"address": "8.8.8.8", "port": 1, "token": ""}, "private network")]
)
def test_a_pack_is_refused_if_it_differs_or_would_cross_the_internet(tmp_path, source, why, monkeypatch):
    monkeypatch.delattr(packs.channel, "dial")
    context = Context({"root": str(tmp_path)}, lambda: [b"other"], lambda wait: False)
    with pytest.raises(WorkerError, match=why):
        packs.received(context, {"sha256": hashlib.sha256(b"code").hexdigest(), "size": 4, "source": source})
    assert not list(tmp_path.iterdir())


def test_of_what_uv_prints_only_a_packages_name_and_size_are_passed_on(monkeypatch):
    monkeypatch.setattr(subprocesses, "controller_left", lambda: False)
    monkeypatch.setattr(subprocesses, "doing", "")
    lines = "Downloading jaxlib (80.1MiB)\nDownloading https://me:s3cret@host/a.whl\n"
    program = f"import sys, time; sys.stderr.write({lines!r}); sys.stderr.flush(); time.sleep(1)"
    subprocesses.run([sys.executable, "-c", program], news=environment._UV_NEWS)
    assert subprocesses.doing == "Downloading jaxlib (80.1MiB)"


def test_under_ansible_only_a_long_stage_gets_lines(monkeypatch):
    shown, now = [], [1000.0]
    monkeypatch.setattr(report, "_display", shown.append)
    monkeypatch.setattr(report.time, "monotonic", lambda: now[0])
    for second in range(25):
        now[0] = 1000.0 + second
        report.progress("a long stage", 0, 4, lambda second=second: f"{second} MB")
    assert shown == ["a long stage: 0/4 11 MB", "a long stage: 0/4 22 MB"]
