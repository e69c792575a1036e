"""Two runs' code, compared with real git and no launch."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.commands import diff
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.settings import Settings
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import snapshot
from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository


def test_neither_runs_env_file_is_shown_and_a_lost_snapshot_is_a_failure(ada, monkeypatch, tmp_path):
    def job(run, withheld):
        ada.write("job.py", run)
        rest = {"env": {}, "secrets": [], "packages": {"lines": ""}, "image": None, "resolution": None, "name": None}
        code = snapshot.take(None, None, [], withheld).code
        return {"run": run, "code": code, "entry": {"name": "job.py", "args": [run]}, **rest}

    secret = ada.write("job.env", "TOKEN=hunter2")
    jobs = {"a": job("a", []), "b": job("b", [secret])}
    monkeypatch.setattr(diff.history, "one", lambda store, run, pod=None: SimpleNamespace(job=jobs[run], status={}))
    monkeypatch.setattr(diff.history, "with_live_states", lambda store, runs: runs)
    monkeypatch.setattr(diff.report, "json_or_text", lambda as_json, found, text: shown.append(found))
    shown, settings = [], Settings({"run": "a", "other_run": ["b"]}.get, {}, {})
    target = SimpleNamespace(settings=settings, name=None, password_files=list)
    assert "job.py" in diff.diff(target, RunRepository())["differences"]["code"]
    assert "hunter2" not in json.dumps(shown)

    jobs["a"]["code"] = {**jobs["a"]["code"], "tree": "1" * 40}
    with pytest.raises(PodplayError, match="lacks the snapshot"):
        diff.diff(target, RunRepository())
    assert (shown[-1]["code"], shown[-1]["arguments"]) == (None, ["- job.py a", "+ job.py b"])
    assert "pruned" in shown[-1]["problem"]
