import json
import re

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import settings
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from podplay._flags import COMMON, FLAGS, LAUNCHER
from podplay._verbs import VERBS

from tests.support.user import BIN, ROOT, User
from tools import reference


def test_the_reference_and_the_roles_specs_are_in_step_with_the_code():
    stale = [name for name, content in reference.files().items() if (ROOT / name).read_text() != content]
    assert not stale, "Run `make docs`."


def specs(role, name="argument_specs.yml"):
    return yaml.safe_load((ROOT / "roles" / role / "meta" / name).read_text())["argument_specs"]


def test_a_spec_refuses_no_value_that_can_be_read_and_shows_none_that_it_refuses():
    checked = [specs(role, "argument_specs")["main"]["options"] for role in reference.ROLES]
    options = {name: option for each in checked for name, option in each.items()}
    given = [
        None,
        "",
        True,
        0,
        3,
        1.5,
        " Yes ",
        "7",
        "15m",
        "a b",
        "A=b c,d",
        [],
        [1, "a"],
        ["A=b"],
        {},
        {"k": "hunter2"},
    ]
    refused = set()
    for setting in settings.table():
        name = f"podplay_{setting.name}"
        for value in [*given, [{"k": "hunter2"}], *setting.choices]:
            if errors := ArgumentSpecValidator({name: options[name]}).validate({name: value}).error_messages:
                refused.add(name)
                assert "hunter2" not in json.dumps(errors)
                with pytest.raises(PodplayError):
                    getattr(settings.Settings({setting.name: value}.get, {}, {}), setting.attribute)
    assert "podplay_apt" in refused


def test_every_entry_point_has_an_example_that_gives_only_its_own_variables():
    assert {"main", "exec", "cp"} <= specs("workers").keys()
    assert not {"_step", "follow", "verdict"} & specs("job").keys()
    for role in reference.ROLES:
        for spec in specs(role).values():
            (task,) = yaml.safe_load(spec["examples"])
            assert not ArgumentSpecValidator(spec["options"]).validate(task.get("vars", {})).error_messages


def test_flags_and_counts_are_documented_with_their_types():
    options = specs("job")["main"]["options"]
    assert [options[f"podplay_{name}"]["type"] for name in ("detach", "recover")] == ["bool", "int"]


def test_every_flag_is_a_variable_and_every_verb_a_playbook():
    assert set(FLAGS) - set(LAUNCHER) <= {setting.name for setting in settings.table()}
    assert set(VERBS) - {"init", "kernel"} | {"maintain"} == {path.stem for path in (ROOT / "playbooks").glob("*.yml")}


def test_the_help_has_each_verbs_flags_and_examples(tmp_path):
    user = User(tmp_path, {})
    for name, verb in VERBS.items():
        shown = user.shell(BIN / "podplay", name, "--help").out
        assert all(FLAGS[flag].spellings.split()[-1] in shown.split() for flag in verb.flags.split())
        assert shown.splitlines()[0] == f"Usage: podplay {name} [OPTIONS] {verb.usage}".rstrip()
        assert f"podplay {verb.examples[0]}" in shown
        listed = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", shown)
        assert len(listed) == len({*verb.flags.split(), *COMMON.split()})
        if name == "run":
            assert "--replace" in shown.partition("\nOptions:\n")[2].partition("\n\n")[0]
            assert shown.index("Options:") < shown.index("Packages:") < shown.index("--uv-args")


def test_shell_completion(tmp_path):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_PODPLAY_COMPLETE": "complete_bash"}
        return user.shell("podplay", **words).out.split()

    user = User(tmp_path, {})
    assert complete("podplay stat") == ["status"]
    assert complete("podplay run --comm") == ["--command", "--commit"]
