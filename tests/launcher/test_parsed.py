"""The launcher's memory of Ansible's tables is never wrong, and holds nothing of the user's."""

import subprocess
import sys

import pytest
import yaml
from ansible import template
from podplay import _parsed

TABLE = "".join(f"key{number}: [{number}, text]\n" for number in range(1000)).encode()


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads as a module of some name would, and says whether anything was parsed."""
    parsed, real = [], yaml.load
    monkeypatch.setattr(yaml, "load", lambda *given: parsed.append(1) or real(*given))
    monkeypatch.setattr(_parsed, "cache_from_source", lambda _: tmp_path / "module.pyc")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    _parsed.keep()

    def read(text, module="ansible.config.manager", loader=yaml.CSafeLoader):
        parsed.clear()
        value = eval("yaml.load(text, Loader=loader)", {"__name__": module, "yaml": yaml}, locals())
        assert value == real(text, loader)
        return bool(parsed)

    return read


def test_only_the_same_text_read_in_the_same_way_is_recalled(read, tmp_path):
    assert [read(TABLE), read(TABLE)] == [True, False]
    [entry] = tmp_path.iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]):
        entry.write_bytes(damaged)
        assert [read(TABLE), read(TABLE)] == [True, False]
    assert read(TABLE.replace(b"text", b"tent"))
    assert read(TABLE, loader=yaml.CBaseLoader)


def test_nothing_else_is_kept_and_a_folder_that_cannot_be_written_does_no_harm(read, tmp_path):
    read(TABLE, "ansible.parsing.utils.yaml")
    assert not list(tmp_path.iterdir())
    tmp_path.rmdir()
    assert [read(TABLE), read(TABLE)] == [True, True]


def test_a_plugins_options_are_kept_unless_they_hold_a_template(read):
    options = "options: {port: {default: 22}}"
    assert [read(options, "ansible.plugins.loader") for _ in range(2)] == [True, False]
    assert [read(options.replace("22", "'{{ 22 }}'"), "ansible.plugins.loader") for _ in range(2)] == [True, True]


def test_it_fits_the_installed_ansible(tmp_path):
    program = """if True:
        import os, sys
        from podplay import _parsed
        _parsed.cache_from_source = lambda _: sys.argv[1] + "/module.pyc"
        sys.dont_write_bytecode = False
        _parsed.keep()
        from ansible import constants, plugins
        from ansible.plugins import loader
        loader.init_plugin_loader()
        assert loader.action_loader.find_plugin("ansible.builtin.debug")
        assert constants.DEFAULT_INTERNAL_POLL_INTERVAL
        assert len(os.listdir(sys.argv[1])) == 2
        assert loader.shell_loader.get("sh").get_option("remote_tmp") == "~/.ansible/tmp"
    """
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True, stdin=subprocess.DEVNULL, capture_output=True)
    # Before 2.19 Ansible reads a plugin's options in another way, which is quick enough.
    assert (len(list(tmp_path.glob("*.parsed"))) > 2) == hasattr(template, "trust_as_template")
