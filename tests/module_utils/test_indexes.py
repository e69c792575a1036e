"""Logins in URLs reach uv on every worker, and no record."""

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError
from ansible_collections.podplay.tpu.plugins.module_utils.workspace.indexes import (
    Indexes,
    with_logins,
    without_editable_git,
)
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import dependencies


def test_a_login_is_concealed_however_it_is_spelt_and_whichever_local_package_has_it(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/pyproject.toml").write_text('dependencies = ["b @ http://you:s3cret@host/b.whl"]')
    indexes = Indexes(str(tmp_path), [], "a @ http://me:s3cret==@host/a.whl\n", {})
    urls = ["http://me:s3cret%3D%3D@host/a.whl", "http://you:s3cret@host/b.whl", "ssh://ada@host/c"]
    pylock = 'directory = { path = "lib", editable = true }\n' + "".join(f'url = "{url}"\n' for url in urls)
    assert "s3cret" not in indexes.concealed(pylock)
    assert indexes.revealed(indexes.concealed(pylock)) == pylock.replace("%3D", "=")
    with pytest.raises(WorkerError, match="https://host/d "):
        indexes.concealed('url = "https://token@host/d"')


def test_poetrys_sources_get_their_logins_back(tmp_path):
    url = "https://me:s3cret@host/simple"
    (tmp_path / "pyproject.toml").write_text(f'[[tool.poetry.source]]\nurl = "{url}"\n')
    (line,) = dependencies.poetry_requirements({"source": [{"url": url}]}, [], [])
    assert "s3cret" not in line
    lines = with_logins(f"{line}\n", str(tmp_path / "pyproject.toml"))
    assert Indexes(str(tmp_path), [], lines, {}).variables() == {"UV_EXTRA_INDEX_URL": url}


def test_editable_requirements_from_git_become_plain():
    lines = {
        "-e git+https://host/a.git@v1#egg=a[tpu] # why": "a[tpu] @ git+https://host/a.git@v1 # why",
        "-e git+git@host:me/a.git@v1#egg=a": "a @ git+ssh://git@host/me/a.git@v1",
        "--editable a @ git+https://host/a.git": "a @ git+https://host/a.git",
        "-e git+https://host/a.git": "git+https://host/a.git",
        "-e ./git+a": "-e ./git+a",
    }
    assert without_editable_git("\r\n".join(lines)) == "\r\n".join(lines.values())
