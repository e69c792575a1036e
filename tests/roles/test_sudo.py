"""A login as on a Cloud TPU VM: an ordinary user with passwordless sudo, in a throw-away root."""

import subprocess

import pytest

from tests.support.jobs import needs_root
from tests.support.plays import execute, note, perform, play, role
from tests.support.pods import Pod, throwaway_root
from tests.support.user import User

pytestmark = needs_root

ACCOUNT = """
    useradd -m -d /var/ada -p '*' -s /bin/bash ada
    install -o ada "$0" /var/ada/keys
    printf 'Defaults !fqdn\\nada ALL=(ALL) NOPASSWD: ALL\\n' > /etc/sudoers.d/ada
    mkdir /run/chips && touch /run/chips/accel0
    exec "$@" -o AuthorizedKeysFile=/var/ada/keys
"""


@pytest.fixture
def vm(tmp_path, base_env):
    # The login cannot enter the test's folders, so it gets the system's Python and none of the test's packages.
    env = {name: value for name, value in base_env.items() if name not in ("UV_CONFIG_FILE", "UV_CACHE_DIR")}
    wrapper = [*throwaway_root(tmp_path), "sh", "-ec", ACCOUNT, tmp_path / "pod/key.pub"]
    pod = Pod(tmp_path / "pod", 1, {**env, "HOME": "/var/ada", "PATH": "/usr/bin:/bin"}, wrapper)
    yield pod
    pod.close()


def test_setting_up_running_and_freeing_through_sudo(vm, tmp_path, base_env):
    chips = {"podplay_devices": "/run/chips/accel*", "podplay_lock_file": "/run/chips/lock"}
    places = {"podplay_driver_logs": "/run/tpu_logs", "podplay_claim_dir": "/var/tmp/claims"}
    user = User(tmp_path / "ada", base_env, vm.write_inventory("vm", ansible_user="ada", **chips, **places))
    user.podplay("setup", "--host")
    assert (tmp_path / "layers/var/lib/systemd/linger/ada").exists()
    home = tmp_path / "layers/var/ada"
    assert (home / ".podplay").is_dir()
    assert not [path for path in home.rglob("*") if path.lstat().st_uid == 0]
    assert user.run("import getpass; print(getpass.getuser())").out == "[w0] ada\n"

    inside = ["nsenter", f"--target={vm[0].server.pid}", "--mount", "sh", "-c"]
    hold = "exec 3</run/chips/accel0 4>/run/chips/lock; echo; exec sleep 120"
    with subprocess.Popen([*inside, hold], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert f"pid {holder.pid} of root holds" in user.run("", code=3).err
        assert "Removed a libtpu" in user.podplay("free", "--force").err
        assert holder.wait() == -15
    unreadable = "import os; os.open(os.environ['PODPLAY_OUTPUT'] + '/locked', os.O_CREAT, 0)"
    assert "output/locked. Change" in user.run(unreadable).err

    subprocess.run([*inside, "rm /etc/tmpfiles.d/podplay.conf"], check=True)
    whoami = [execute("whoami", become="{{ raised }}"), note("who", "podplay_result.stdout")]
    played = perform(
        user,
        play(role("host", delegate_to="localhost", check_mode=True), note("host"), *whoami, vars={"raised": False}),
    )
    assert played.notes("host")["node0"]["changes"] == ["boot settings"]
    assert played.notes("who") == {"node0": "ada"}

    with_password = "echo ada:sesame | chpasswd; printf 'Defaults !fqdn\\nada ALL=(ALL) ALL\\n' > /etc/sudoers.d/ada"
    subprocess.run([*inside, with_password], check=True)
    right, wrong = ({"raised": True, "ansible_become_password": word} for word in ("sesame", "barley"))
    played = perform(user, play(*whoami, vars=right), play(*whoami, vars=wrong), code=2)
    assert played.notes("who") == {"node0": "root"}
    assert "sudo refused" in played.fatal("node0")

    subprocess.run([*inside, "rm /etc/sudoers.d/ada"], check=True)
    assert "passwordless sudo" in user.podplay("setup", "--host", code=3).err


def test_two_unix_users_share_one_queue(vm, tmp_path, base_env):
    shared = {"ansible_user": "ada", "podplay_claim_dir": "/var/tmp/claims"}
    ada = User(tmp_path / "ada", base_env, vm.write_inventory("ada", **shared))
    as_root = vm.write_inventory("root", **shared, ansible_become=True, podplay_root="/var/root-podplay")
    bob = User(tmp_path / "bob", base_env, as_root, "bob")
    first = ada.start("import time; time.sleep(300)")
    second = bob.start("import time; print(time.time())", "--queue")
    third = ada.start("import time; print(time.time())", "--queue")
    assert ada.status(third)["place"] == 2
    ada.podplay("cancel", first)
    later, earlier = (float(user.podplay("logs", "-f", run).out[5:]) for user, run in ((ada, third), (bob, second)))
    assert earlier < later
