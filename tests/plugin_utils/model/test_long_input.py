"""Long input is refused, or read in linear time."""

import contextlib
import signal
from types import SimpleNamespace

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.workspace.indexes import Indexes
from ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api import secret_values
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import credential_patterns, sweep_file, values
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.settings import Settings
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import dependencies
from ansible_collections.podplay.tpu.plugins.plugin_utils.source.snapshot_store import File


@pytest.fixture(autouse=True)
def _ends():
    """Fails a scan that would take hours. The limit counts this process's CPU time, which load does not change."""
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("The scan does not end."))
    signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


def megabyte(piece):
    return piece * (990_000 // len(piece))


def declared_in(name, content):
    data = content.encode()
    snapshot = SimpleNamespace(entries={name: File("100644", str(hash(data)), len(data))}, read=lambda name: data)
    entry = {"kind": "script", "script": "job.py", "folder": "."}
    return dependencies.find(snapshot, entry, Settings({}.get, {}, {}))


@pytest.mark.parametrize("piece", ["a", "1", "sk-", "a://b:", "/a"])
def test_a_value_is_searched_for_credentials(piece):
    value = megabyte(piece)
    assert not credential_patterns.surely_credential("DATA", value)
    assert credential_patterns.is_plain(f"/{value}") == (":" not in piece)
    assert credential_patterns.sensitive_parts(f"{value} db://ada:sesame@host")[1:] == ["sesame"]
    assert credential_patterns.in_arguments([value, f"{value} hf_{'A1' * 10}"]) == ["argument 2"]


@pytest.mark.parametrize("padding", ["\n", " ", "# /// script\n"])
def test_files_of_requirements_are_read(padding):
    padding = megabyte(padding)
    assert declared_in("requirements.txt", f"{padding}tiny\n").sources == ["requirements.txt"]
    assert not declared_in("job.py", f"{padding}print()\n").inline
    indexes = Indexes("/nowhere", [], f"{padding}tiny\n# url{padding}x\n-i https://host\n", {})
    assert indexes.variables() == {"UV_INDEX_URL": "https://host"}


def test_other_texts_are_read():
    assert dependencies.poetry_specifier(f"{megabyte(' ')},1") == "==1"
    assert Indexes("/nowhere", [], "", {}).concealed(megabyte("a")) == megabyte("a")
    assert sweep_file.trials(f"{megabyte('a')} '{megabyte(' ')}'", "f") == [[megabyte("a"), megabyte(" ")]]
    with pytest.raises(ValueError, match="must be a time"):
        values.seconds(f"{megabyte('1')}x")
    with pytest.raises(ValueError, match="100 kB"):
        values.words(megabyte("a"))
    with pytest.raises(PodplayError, match=r"requirements\.txt .*5 MB"):
        declared_in("requirements.txt", megabyte("a") * 6)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda: megabyte("A=1\n") * 2, "1 MB"),
        (lambda: f"A=1\nB=x{megabyte(' ')}y", "Line 2 of .* 500"),
        (lambda: f"A={megabyte('${A:-')}", "Line 1 of .* 100 kB"),
        (lambda: "A=x\n" + "A=${A}${A}\n" * 20, "Line 18 of .* 100 kB"),
        (lambda: f"A={'${A:-' * 19_000}\n" * 10, None),
    ],
)
def test_an_env_file_is_read_or_refused(tmp_path, content, complaint):
    (path := tmp_path / "env").write_text(content())
    with pytest.raises(PodplayError, match=complaint) if complaint else contextlib.nullcontext():
        assert secret_values.read_env_file(path).values == {"A": "${A:-" * 19_000}


@pytest.mark.parametrize("name", ["script_args", "command", "with", "post_install", "secrets"])
def test_a_long_setting_is_refused_before_it_is_scanned(name):
    value = {"command": megabyte("a"), "secrets": {"KEY": megabyte("a")}}.get(name, [megabyte("a")])
    host = SimpleNamespace(settings=Settings({name: value}.get, {}, {}))
    with pytest.raises(PodplayError, match=f"(podplay_{name}|KEY) .*100 kB"):
        secret_values.gather(host)
