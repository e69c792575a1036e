import contextlib
import json
import os
from pathlib import Path

from tests.support.jobs import GATED
from tests.support.pods import eventually

NAMES = ("FROM_ENV", "FROM_FILE", "FROM_VAULT", "VAULT_IN_ENV", "WHOLE_FILE")


def holding(values, paths):
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            if (
                path.is_file()
                and path.stat().st_size < 5e6
                and any(value.encode() in path.read_bytes() for value in values)
            ):
                found.append(path)
    return found


def test_secrets_reach_the_job_and_nothing_else(user, pod):
    secret = {name: f"{name.lower()}-{os.urandom(6).hex()}" for name in NAMES}
    password = user.write("../password", "opening")
    vault = ["--vault-password-file", password]
    locked = {
        name: user.shell("ansible-vault", "encrypt_string", *vault, secret[name], "--name", name.lower()).out
        for name in NAMES[2:4]
    }
    variables = "podplay_secrets: {FROM_VAULT: '{{ from_vault }}'}\n"
    variables += "podplay_env: {VAULT_IN_ENV: '{{ vault_in_env }}', WHOLE_FILE: 'x{{ whole_file }}', PLAIN: plain}\n"
    user.write("../site/group_vars/tpu.yml", "\n".join([*locked.values(), variables]))
    user.shell(
        "ansible-vault",
        "encrypt",
        *vault,
        user.write("../site/group_vars/all.yml", f"whole_file: {secret['WHOLE_FILE']}"),
    )
    user.inventory = user.write("../site/hosts.json", user.inventory.read_text())
    env_file = user.write("keys.env", f"export FROM_FILE='{secret['FROM_FILE']}'\n")
    user.write("job.py", f"import os\nfor name in {NAMES}: print(len(os.environ[name]), os.environ[name])\n{GATED}")

    gate = user.folder / "gate"
    given = [*vault, "--env-file", env_file]
    run = user.background(
        "run", "job.py", *given, "--secret", "FROM_ENV", "-vvv", "--", gate, FROM_ENV=secret["FROM_ENV"]
    )
    eventually(lambda: "] up" in run.output.read_text() or run.poll() is not None)
    while_running = [*Path("/proc").glob("*/cmdline"), *Path("/tmp").glob("podplay-*/**/*")]
    assert not holding(secret.values(), while_running)
    gate.touch()
    assert run.wait() == 0, run.output.read_text()[-3000:]
    assert f"[w0-2] {len(secret['FROM_VAULT'])} ********\n" in run.output.read_text()
    assert f"[w0-2] {len(secret['FROM_FILE'])} ********\n" in user.podplay("logs", *vault).out

    assert "needs the secret FROM_ENV" in user.podplay("rerun", *given, code=2).err
    user.podplay("rerun", *given, FROM_ENV=secret["FROM_ENV"])
    workers = [path for host in pod.hosts for path in host.folder.rglob("*") if "envs" not in path.parts]
    assert holding(secret.values(), [*user.folder.rglob("*"), *workers]) == [env_file]
    (store,) = user.home.glob(".local/state/podplay/code/*.git")
    assert secret["FROM_FILE"] not in user.shell("git", "cat-file", "--batch-all-objects", "--batch", cwd=store).out


def test_a_bad_env_file_names_the_line_and_not_its_content(user):
    user.write("keys.env", "A=1\n\nB='hunter2\n")
    message = user.run("", "--env-file", "keys.env", code=2).err
    assert "Line 3 of keys.env" in message
    assert "hunter2" not in message


def test_a_secret_of_the_wrong_type_is_not_shown(user):
    for value in ({"KEY": {"private_key": "hunter2"}}, [{"KEY": "hunter2"}]):
        refusal = user.run("", "-e", json.dumps({"podplay_secrets": value}), code=2).err
        assert "podplay_secrets needs text" in refusal
        assert "hunter2" not in refusal
