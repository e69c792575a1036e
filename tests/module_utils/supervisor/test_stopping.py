"""What a killed process leaves half written is in nobody's way."""

import os

from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import stopping
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import attempts


def test_dead_runs_are_buried_though_a_mark_was_left_half_written(tmp_path):
    attempt, job = attempts.Attempt(str(tmp_path), "b", 1), {"run": "b", "attempt": 1, "owner": "ada"}
    os.close(attempt.create(job, attempts.first_record(job, 0, "running")))
    (tmp_path / "unfinished/a.1.4321.tmp").touch()
    stopping.sweep(str(tmp_path), "ada")
    assert attempt.record()["state"] == "lost"
    assert not os.path.exists(attempt.unfinished)
