"""Names, `runs`, `diff`, `rerun` with new arguments, and who `ls` says is using a pod."""

import getpass
import json
import re
import shlex
import shutil
import time

from tests.support.cloud import log_in
from tests.support.jobs import GATED
from tests.support.pods import eventually
from tests.support.user import User

ONE = ["--local", "--accelerator-type", "v4-8"]
ECHO = "import sys; print(sys.argv[1:])"
UNREADABLE = "plugin: podplay.tpu.workers\nno_such_option: true\n"


def test_two_experiments_are_named_listed_compared_and_repeated(user):
    user.write("job.py", ECHO)
    user.write("requirements.txt", "tiny==1.0")
    user.write(".gitignore", "data.txt")
    user.write("data.txt", "ignored")
    head = user.commit()
    both = [*ONE, "--include", "data.txt"]
    user.podplay("run", "job.py", *both, "--name", "slow", "--env", "SEED=1", "--", "--lr", "0.3")
    user.write("requirements.txt", "tiny==2.0")
    user.write("job.py", f"{ECHO}; 1 / 0")
    failed = user.podplay("run", "job.py", *both, "--name", "quick", "--env", "SEED=2", "--", "--lr", "0.5", code=1)
    assert (failed.out + failed.err).count("Traceback") == 1
    assert "On worker 0: ZeroDivisionError" in failed.err
    again = user.podplay("rerun", "slow", *ONE, "--", "--lr", "a b")
    assert again.out == "[w0] ['--lr', 'a b']\n"
    assert "(slow), of repo: job.py --lr 'a b'" in again.err

    user.shell(*shlex.split(re.search("`(podplay logs .*)`", failed.err)[1]))
    user.inventory = None
    user.write("inventory.tpu.yml", UNREADABLE)
    listed = user.podplay("runs", "--json").json()
    assert [(each["name"], each["state"], each["args"][1]) for each in listed] == [
        (None, "succeeded", "a b"),
        ("quick", "failed", "0.5"),
        ("slow", "succeeded", "0.3"),
    ]
    assert " quick " in user.playbook("runs", "-i", "inventory.tpu.yml").out
    assert user.status("quick", *ONE) == listed[1]
    _, row = user.podplay("runs", "--state", "failed,lost", "--owner", "ada").out.splitlines()
    assert row.split()[:3] == [listed[1]["run"], "quick", "failed"]
    assert row.split()[-6:] == ["ada@example.org", "practice", f"{head[:12]}+edits", "job.py", "--lr", "0.5"]

    found = user.podplay("diff", "slow", listed[1]["run"][-6:], "--json").json()
    assert found["arguments"] == ["- job.py --lr 0.3", "+ job.py --lr 0.5"]
    assert found["variables"] == ["- SEED=1", "+ SEED=2"]
    assert found["packages"] == ["- tiny 1.0", "+ tiny 2.0"]
    assert f"+{ECHO}; 1 / 0" in found["code"]
    user.write(".env", "TOKEN=hunter2")
    shown = user.podplay("diff", "quick").out
    assert [line for line in shown.splitlines() if line.startswith("diff ")] == [
        "diff --git a/inventory.tpu.yml b/inventory.tpu.yml"
    ]

    words = {"COMP_CWORD": "2", "_PODPLAY_COMPLETE": "complete_bash", "PYTHONPROFILEIMPORTTIME": "1"}
    offered = user.shell("podplay", COMP_WORDS="podplay logs ", **words)
    assert offered.out.split() == ["quick", "slow", *(each["run"] for each in listed)]
    assert " ansible.utils" not in offered.err
    assert " ansible_runner" not in offered.err


def test_each_project_has_its_own_history_and_a_name_works_from_any_machine(user, base_env):
    first = user.start(ECHO, "--name", "base", "--", "first")
    other = shutil.copytree(user.repo, user.folder / "other")
    second = user.podplay("run", "job.py", "--json", "--", "second", cwd=other).json()["run"]
    assert [(each["run"], each["state"]) for each in user.podplay("runs", "--json").json()] == [(first, "unknown")]
    user.status("--all")
    everything = user.podplay("runs", "--all-projects").out.splitlines()[1:]
    assert [row.split()[0] for row in everything] == [second, first]
    assert all(" succeeded " in row for row in everything)
    assert "another project" in user.podplay("diff", second, code=2).err

    again = user.podplay("rerun", "--json").json()
    assert (again["name"], again["args"]) == ("base", ["first"])
    colleague = User(user.folder / "grace", base_env, user.inventory, name="grace")
    assert colleague.status("base")["run"] == again["run"]
    assert "mean base?" in colleague.podplay("status", "basel", code=2).err


def test_ls_says_who_is_using_each_pod_and_changes_nothing(customer, cloud):
    def ls_once_it_says(word, *args):
        return eventually(lambda: word in (result := customer.podplay("ls", *args)).out and result)

    cloud.add("ours", "v4-16")
    cloud.add("theirs", "v4-8")
    gate = customer.folder / "gate"
    run = customer.start(GATED, "--pod", "ours", "--", gate)
    before = json.dumps(cloud.node("theirs"))
    _, ours, theirs = ls_once_it_says("busy").out.splitlines()
    assert f"busy: {run} of ada@example.org for " in ours
    assert theirs.endswith(" unknown")
    assert json.dumps(cloud.node("theirs")) == before
    ending = time.time()
    gate.touch()
    eventually(lambda: "ended" in cloud.workers("ours")[0].record(run))
    idle = ls_once_it_says('"idle"', "--json").json()[0]
    assert (idle["use"], idle["used_by"]) == ("idle", [])
    assert idle["idle_since"] > ending

    with log_in(customer, cloud.workers("ours")[1]):
        assert customer.podplay("ls", "--json").json()[0]["used_by"] == [
            {"run": None, "owner": getpass.getuser(), "since": None}
        ]
        assert "is logged in" in customer.podplay("down", "--idle", "1", "--pod", "ours", "--dry-run").err


def test_a_name_chooses_among_the_pods_of_any_inventory(user):
    here = "ansible_connection=local podplay_platform=cpu"
    hosts = "".join(f"{pod} tpu_pod={pod} {here} podplay_root={user.folder / pod}\n" for pod in ("left", "right"))
    user.inventory = user.write("two.ini", f"[tpu]\n{hosts}")
    user.run(ECHO, "--pod", "right", "--name", "mine", "--", "old")
    again = user.podplay("rerun", "mine", "--json", "--").json()
    assert (again["pod"], again["args"]) == ("right", [])
    assert "give --pod right" in user.podplay("status", "mine", "--pod", "left", code=2).err


def test_new_arguments_from_a_vault_are_not_recorded(user):
    vault = ["--vault-password-file", user.write("../password", "opening")]
    hidden = user.shell("ansible-vault", "encrypt_string", *vault, "s3cr3t-Value-42", "--name", "token").out
    variables = user.write("../variables.yml", f"{hidden}\npodplay_rerun_args: [--key, '{{{{ token }}}}']")
    user.run("import sys; print(len(sys.argv[-1]))", *ONE)
    result = user.podplay("rerun", *ONE, *vault, "-e", f"@{variables}")
    assert result.out == "[w0] 15\n"
    records = [path.read_text() for path in user.home.rglob("*.json")]
    assert "s3cr3t" not in "".join([result.err, *records])
