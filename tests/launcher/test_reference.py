from ansible_collections.podplay.tpu.plugins.plugin_utils.model import settings
from podplay._flags import FLAGS, LAUNCHER
from podplay._verbs import VERBS

from tests.support.user import BIN, ROOT, User
from tools import reference


def test_the_reference_and_the_roles_specs_are_in_step_with_the_code():
    stale = [name for name, content in reference.files().items() if (ROOT / name).read_text() != content]
    assert not stale, "Run `make docs`."


def test_every_flag_is_a_variable_and_every_verb_a_playbook():
    assert set(FLAGS) - set(LAUNCHER) <= {setting.name for setting in settings.table()}
    assert set(VERBS) - {"init"} == {path.stem for path in (ROOT / "playbooks").glob("*.yml")}


def test_the_help_has_each_verbs_flags_and_examples(tmp_path):
    user = User(tmp_path, {})
    for name, verb in VERBS.items():
        shown = user.shell(BIN / "podplay", name, "--help").out
        assert all(FLAGS[flag].spellings.split()[-1] in shown.split() for flag in verb.flags.split())
        assert shown.splitlines()[0] == f"Usage: podplay {name} [OPTIONS] {verb.usage}".rstrip()
        assert f"podplay {verb.examples[0]}" in shown


def test_shell_completion(tmp_path):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_PODPLAY_COMPLETE": "complete_bash"}
        return user.shell("podplay", **words).out.split()

    user = User(tmp_path, {})
    assert complete("podplay sta") == ["status"]
    assert complete("podplay run --comm") == ["--command", "--commit"]
