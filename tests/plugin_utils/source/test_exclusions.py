"""Which files stay out of a snapshot."""

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.settings import Settings
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import entry, snapshot_store

from tests.plugin_utils.source.test_snapshot import contents, take

KEY = "export HF_TOKEN='hunter2' # mine\n"


def stored_objects(user, taken):
    return user.git("cat-file", "--batch-all-objects", "--batch", cwd=taken.store.place)


def test_untracked_files_with_a_secret_name_stay_out_and_templates_go(ada):
    secret = [".env", ".env.local", ".envrc", ".netrc", "app/prod.env", "deploy/id_ed25519", "nested/.env"]
    ordinary = [".env.example", "sample.env", "env.py", "vault_pass.py", "deploy/id_ed25519.pub", "venv.env/notes"]
    for name in secret:
        ada.write(name, "hunter2")
    for name in ordinary:
        ada.write(name, "HF_TOKEN=your-token-1")
    ada.git("init", "-q", "nested")
    ada.write(".git/info/exclude", ".env.ignored")
    ada.write(".env.ignored", "hunter2")
    taken = take()
    assert (sorted(contents(taken)), taken.left_out) == (sorted(ordinary), secret)
    assert "hunter2" not in stored_objects(ada, taken)


@pytest.mark.parametrize("where", ["tree", "commit", "url"])
def test_a_tracked_env_file_stays_out_only_if_it_holds_a_credential(ada, where):
    ada.write(".env", KEY)
    ada.write("configs/small.env", "STEPS=100\nHF_TOKEN=${HF_TOKEN}\nDATA=gs://bucket/c4\n")
    (ada.repo / "windows.env").write_bytes(KEY.encode("utf-16"))
    head = ada.commit()
    given = {"tree": {}, "commit": {"revision": "HEAD"}, "url": {"where": f"file://{ada.repo}"}}[where]
    taken = take(**given)
    assert (list(contents(taken)), taken.left_out) == (["configs/small.env"], [".env", "windows.env"])
    assert "hunter2" not in stored_objects(ada, taken)
    whole = take(**given, include=[".env", "windows.env"])
    assert (len(contents(whole)), whole.left_out, whole.code["commit"]) == (3, [], head)


def test_a_key_typed_into_a_tracked_env_file_stays_out(ada):
    ada.write(".env", "HF_TOKEN=\n")
    ada.commit()
    ada.write(".env", KEY)
    assert (contents(take()), contents(take("HEAD"))) == ({}, {".env": b"HF_TOKEN=\n"})


def test_include_sends_a_secret_file_only_by_its_name_and_diff_does_not_show_it(ada):
    ada.write(".gitignore", "data")
    for name in ("data/.env", "data/keys.txt", "data/rows.csv"):
        ada.write(name, KEY if "rows" not in name else "1,2")

    def sent(*patterns):
        return sorted(set(take(include=patterns, withheld=[ada.repo / "data/keys.txt"]).entries) - {".gitignore"})

    assert sent("data") == sent("data/*") == sent(".") == ["data/rows.csv"]
    assert sent("data/.env") == sent("**/.env") == ["data/.env"]
    assert sent("./data/keys.txt") == ["data/keys.txt"]
    shown = snapshot_store.diff(take().code, take(include=["data/.env", "data/rows.csv"]).code)
    assert ("+1,2" in shown, "hunter2" in shown) == (True, False)
    hidden = snapshot_store.names_of([ada.repo / "data/rows.csv"])
    assert snapshot_store.diff(take().code, take(include=["data/rows.csv"]).code, hidden) == ""


def test_a_folder_of_runs_stays_out_except_for_what_is_tracked_or_named(ada):
    ada.write("runs/plot.py", "")
    ada.commit()
    for name in ("runs/1/model.bin", "runs/new.py", "runs.py"):
        ada.write(name, "")
    folders = [ada.repo / "runs"]
    taken = take(include=["."], withheld=folders)
    assert (sorted(taken.entries), taken.left_out) == (["runs.py", "runs/plot.py"], ["runs/"])
    assert "runs/1/model.bin" in take(include=["runs/1"], withheld=folders).entries
    with pytest.raises(PodplayError, match=r"runs/new\.py .*logs or runs.*--include"):
        entry.find(taken, Settings({"script": "runs/new.py"}.get, {}, {}))
