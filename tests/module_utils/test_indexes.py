"""Logins in URLs reach uv on every worker, and no record."""

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import Refusal
from ansible_collections.podplay.tpu.plugins.module_utils.workspace.indexes import Indexes, with_logins
from ansible_collections.podplay.tpu.plugins.plugin_utils.code import poetry


def test_a_login_is_concealed_however_it_is_spelt_and_whichever_local_package_has_it(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/pyproject.toml").write_text('dependencies = ["b @ http://you:s3cret@host/b.whl"]')
    indexes = Indexes(str(tmp_path), [], "a @ http://me:s3cret==@host/a.whl\n", {})
    urls = ["http://me:s3cret%3D%3D@host/a.whl", "http://you:s3cret@host/b.whl", "ssh://ada@host/c"]
    pylock = 'directory = { path = "lib", editable = true }\n' + "".join(f'url = "{url}"\n' for url in urls)
    assert "s3cret" not in indexes.concealed(pylock)
    assert indexes.revealed(indexes.concealed(pylock)) == pylock.replace("%3D", "=")
    with pytest.raises(Refusal, match="asks for https://host/d with a login"):
        indexes.concealed('url = "https://token@host/d"')


def test_poetrys_sources_get_their_logins_back(tmp_path):
    url = "https://me:s3cret@host/simple"
    (tmp_path / "pyproject.toml").write_text(f'[[tool.poetry.source]]\nurl = "{url}"\n')
    (line,) = poetry.requirements({"source": [{"url": url}]}, [], [])
    assert "s3cret" not in line
    lines = with_logins(f"{line}\n", str(tmp_path))
    assert Indexes(str(tmp_path), [], lines, {}).variables() == {"UV_EXTRA_INDEX_URL": url}
