"""What a job gets, and what a launch refuses."""

import json
import os
import pty
import subprocess

import pytest

from tests.support.jobs import needs_root
from tests.support.pods import throwaway_root

AWKWARD = [
    "two words",
    "",
    "it's",
    '"q"',
    "{{ 7*7 }}",
    "{# x",
    "{% raw",
    "$HOME",
    "a\nb",
    "\\",
    "日本語🙂",
    "0123",
    "--",
    "-v",
]
REPORT = """
    import json, os, sys
    seen = {"argv": sys.argv, "env": dict(os.environ), "cwd": os.getcwd(), "path": sys.path, "name": __name__}
    seen["modules"] = list(sys.modules)
    json.dump(seen, open(os.environ["PODPLAY_OUTPUT"] + "/seen.json", "w"))
"""


def seen(user, worker=0):
    return json.loads((user.logs() / f"worker-{worker}/output/seen.json").read_text())


def test_arguments_and_variables_arrive_byte_for_byte(user):
    words = [*AWKWARD, os.fsdecode(b"caf\xe9")]
    env = [f"--env=V{number}={word}" for number, word in enumerate(words)]
    user.inventory = user.inventory.with_name("env.json")
    user.inventory.write_text(
        user.inventory.with_name("hosts.json")
        .read_text()
        .replace('"vars": {', '"vars": {"podplay_env": {"SITE": "x"}, ')
    )
    user.run(REPORT, *env, "--", *words)
    got = seen(user, 2)
    assert got["argv"] == ["job.py", *words]
    assert [got["env"][f"V{number}"] for number in range(len(words))] == words
    assert got["env"]["SITE"] == "x"
    ours = {name[8:]: value for name, value in got["env"].items() if name.startswith("PODPLAY_")}
    assert (ours["WORKER"], ours["WORKER_COUNT"], ours["TASK"], ours["TASK_COUNT"], ours["ATTEMPT"]) == tuple("23231")
    assert ours["RUN"] == user.logs().parent.name
    assert (got["name"], got["path"][0]) == ("__main__", got["cwd"])
    assert "jax" not in got["modules"]
    assert not {"PYTHONPATH", "_PODPLAY_BOOT"} & set(got["env"])


def test_the_playbook_takes_short_forms_from_extra_variables_only(user, pod):
    user.write("job.py", REPORT)
    user.write("conf/a.yaml", "")
    site = pod.write_inventory("site", repo="/somewhere/else", commit="nothing")
    args = {"script": "job.py", "config": "conf/a.yaml", "script_args": [{"__ansible_unsafe": w} for w in AWKWARD]}
    out = user.playbook(
        "run", "-i", site, "-e", json.dumps(args), "-e", "detach=false", ANSIBLE_SHOW_CUSTOM_STATS="1"
    ).out
    assert seen(user)["argv"] == ["job.py", *AWKWARD, "--config", "conf/a.yaml"]
    assert '"podplay_state": "succeeded"' in out
    assert user.logs().parent.name in out.partition("CUSTOM STATS")[2]


def test_a_module_and_a_command(user):
    user.write("pkg/tool.py", REPORT)
    user.podplay("run", "-m", "pkg.tool", "--", "a b")
    assert seen(user)["argv"][1:] == ["a b"]
    line = "python -c 'raise SystemExit(3)' || echo forgiven; test $(which python) = $VIRTUAL_ENV/bin/python && echo"
    assert user.podplay("run", "--command", line, "--", "$HOME").out == "[w0-2] forgiven\n[w0-2] $HOME\n"


def test_multiprocessing_and_tracebacks_are_as_under_python(user):
    source = """
        import multiprocessing, sys
        def child():
            sys.exit(9)
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                process = multiprocessing.get_context(method).Process(target=child)
                process.start()
                process.join()
                print(process.exitcode)
            try:
                sys.exit(4)
            except SystemExit as error:
                print(error.code)
    """
    user.run(source)
    assert (user.logs() / "worker-1.log").read_text() == "9\n9\n4\n"
    user.run("import os\nif os.environ['PODPLAY_WORKER'] == '0':\n    raise KeyError(1)", code=1)
    log = (user.logs() / "worker-0.log").read_text()
    assert log.count("File ") == 1
    assert log.endswith('job.py", line 3, in <module>\n    raise KeyError(1)\nKeyError: 1\n')


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["trian.py"], "mean src/train.py?"),
        (["ignored.py"], "git ignores ignored.py"),
        (["../outside.py"], "outside the repository"),
        (["src/train.py", "--repo", "../home"], "not in a git repository"),
        (["src/train.py", "--commit", "0123456"], "'0123456'"),
        (["src/train.py", "-e", '{"commit": 123e456}'], "in quotes"),
        (["src/train.py", "--config", "no.yaml"], "no configuration file no.yaml"),
        (["src/train.py", "--limit", "node0,node2"], "lacks worker 1"),
        (["src/train.py", "--timeout", "soon"], "--timeout must"),
        (["src/train.py", "-e", "podplay_timeout=soon"], "podplay_timeout must"),
        (["src/train.py", "--", "x" * 100_001], "100 kB"),
        (["python", "src/train.py"], "without `python`"),
        ([], "nothing to run"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(user, pod, args, message):
    for name in ("src/train.py", "ignored.py", "../outside.py"):
        user.write(name, "")
    user.write(".gitignore", "ignored.py")
    for host in pod.hosts:
        host.stop()
    result = user.podplay("run", *args, code=2)
    assert message in result.err
    assert len(result.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("hosts.ini", "[web]\nwww ansible_connection=local\n", "no workers"),
        (
            "a.tpu.yml",
            "plugin: podplay.tpu.workers\nsource: local\naccelerator: v4-8",
            "mean accelerator_type?",
        ),
        ("b.tpu.yml", "plugin: [", "b.tpu.yml"),
        ("two.ini", "[tpu]\na tpu_pod=one\nb tpu_pod=two\n", "several pods: one, two"),
    ],
)
def test_a_bad_inventory_is_never_a_success(user, name, content, message):
    user.write("job.py", "")
    inventory = user.write(name, content)
    assert message in user.podplay("run", "-i", inventory, "job.py", code=2).err
    user.playbook("run", "-i", inventory, "-e", "script=job.py", code=2)


def test_a_limit_outside_the_pod_is_never_a_success(user):
    other = user.write("web.ini", "[web]\nwww\n")
    result = user.playbook("run", "-i", user.inventory, "-i", other, "--limit", "www", "-e", "script=web.ini", code=2)
    assert "--limit leaves" in result.out


def test_an_unreachable_worker_starts_nothing(user, pod):
    pod[1].stop()
    assert "Cannot reach worker 1" in user.run("print(1)", code=4).err
    assert not any((host.root / "runs").exists() for host in pod.hosts)


def test_workers_that_share_a_folder_are_refused(user, pod):
    shared = pod.write_inventory("shared", podplay_root=user.folder / "nfs")
    assert "has the same podplay_root" in user.run("", "-i", shared, code=3).err
    user.run("", "-i", shared, "-e", json.dumps({"podplay_root": f"{user.folder}/nfs/{{{{ inventory_hostname }}}}"}))


@needs_root
def test_a_password_from_ansibles_own_prompt_reaches_ssh(user, new_pod, tmp_path):
    password = user.write("../password", os.urandom(12).hex())
    allow = 'echo "root:$(cat "$0")" | chpasswd && exec "$@" -o PasswordAuthentication=yes -o PermitRootLogin=yes'
    pod = new_pod(1, wrapper=[*throwaway_root(tmp_path), "sh", "-c", allow, password])
    (pod.folder / "key.pub").unlink()
    user.inventory = pod.inventory
    assert "Permission denied" in user.playbook("exec", "-e", "podplay_argv=whoami", code=4).out
    assert "[w0] root" in user.playbook("exec", "-e", "podplay_argv=whoami", "--connection-password-file", password).out


def test_host_keys_are_checked(user, pod):
    strict = pod.write_inventory("strict", ansible_ssh_common_args="-F /dev/null -o UserKnownHostsFile=/dev/null")
    assert "Host key verification failed" in user.run("", "-i", strict, code=4).err


def test_a_terminal_shows_stages_live_and_a_pipe_plain_lines(user):
    plain = user.run("print('hi')")
    assert plain.out == "[w0-2] hi\n"
    assert [line.split()[:2] for line in plain.err.splitlines()[1:6]] == [
        [stage, "3/3"] for stage in ("claim", "uv", "checkout", "venv", "start")
    ]
    assert "TASK" not in plain.err
    assert "\x1b" not in plain.err
    assert "TASK [" in user.podplay("run", "job.py", "-v").err
    ours, theirs = pty.openpty()
    argv = ["podplay", "run", "-i", user.inventory, "job.py"]
    subprocess.run(argv, cwd=user.repo, env={**user.env, "TERM": "xterm"}, stdout=theirs, stderr=theirs, check=True)
    os.set_blocking(ours, False)
    assert b"claim    0/3" in os.read(ours, 65536)


def test_a_scripts_own_flag_is_pointed_to_the_separator(user):
    assert "put it after `--`" in user.run("", "--steps", "3", code=2).err
    assert "put it after `--`" in user.podplay("exec", "ls", "-la", code=2).err


def test_a_misspelt_variable_is_pointed_out(user):
    said = user.run("", "--dry-run", "-e", "podplay_stall_timout=5 podplay_our_own_note=x").err
    assert "podplay_stall_timout" in said and "podplay_stall_timeout?" in said
    assert said.count("Warning") == 1
