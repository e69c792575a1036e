"""A worker's part in a turn, in this process."""

import errno
import json
import os
import socket

from ansible_collections.podplay.tpu.plugins.module_utils.steward.batches import Batch, Held
from ansible_collections.podplay.tpu.plugins.module_utils.steward.links import Link
from ansible_collections.podplay.tpu.plugins.module_utils.steward.turn import Turn
from ansible_collections.podplay.tpu.plugins.module_utils.system import files
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import attempts


def test_a_restart_on_a_full_disk_leaves_the_last_attempt_in_view(tmp_path, monkeypatch):
    root, job = str(tmp_path), {"run": "r", "attempt": 1, "owner": "ada", "split": {"chips": None}}
    offer = {"job": job, "trials": [], "ticket": {"worker": 0, "notify": None, "terms": {"patience": 1}}}
    batch, held = Batch(offer, {"root": root, "claim_dir": None}, dict(os.environ), None), Held(root, job, 0, "failed")

    def full(path, value):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "write_json", full)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(json.dumps({"step": "again", "run": "r", "job": {"attempt": 2}}).encode() + b"\n")
        Turn(batch, [held], None, Link(theirs))._on_conductor()
        assert "No space left" in Link(ours).one()["refusal"]
    held.release()
    assert attempts.latest(root, "r").record()["state"] == "failed"
