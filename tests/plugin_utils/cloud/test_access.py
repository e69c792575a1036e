"""Getting into the emulator's workers, from an empty home."""

import getpass
import json
import os
import shutil

from tests.support.cloud import QUICK, cloud_user, isolated, ping, prepare_gcloud, stored_inventory
from tests.support.emulator import PROJECT, ZONE, Emulator, Refused
from tests.support.pods import keygen

WHERE = ["--", "echo $SSH_CONNECTION | cut -d' ' -f3"]


def addresses(result):
    return [line.split()[1] for line in sorted(result.out.splitlines())]


def program(user, name, body):
    path = user.write(f"../bin/{name}", f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    user.env["PATH"] = f"{path.parent}:{user.env['PATH']}"


def test_a_key_is_added_beside_the_others_and_arrives_late(customer, cloud):
    theirs = "grace:ssh-ed25519 AAAA grace"
    node = cloud.add("my-tpu", metadata={"ssh-keys": theirs, "startup-script": "true"})
    cloud.key_delay = 3
    customer.env["PATH"] = customer.env["PATH"].removeprefix(f"{QUICK}:")  # for a key of the real length
    conflicts = [Refused(409, "Another update is in flight")]
    cloud.trouble = lambda method, path: conflicts.pop() if method == "PATCH" and conflicts else None
    external = [each["accessConfig"]["externalIp"] for each in node["networkEndpoints"]]
    assert addresses(customer.podplay("exec", *WHERE)) == external
    ours = (customer.home / ".ssh/google_compute_engine.pub").read_text().split()[1]
    user = getpass.getuser()
    assert node["metadata"]["ssh-keys"].startswith(f"{theirs}\n{user}:ssh-rsa {ours} google-ssh ")
    assert node["metadata"]["startup-script"] == "true"

    cloud.requests.clear()
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nconnect_with: internal")
    assert addresses(customer.podplay("exec", *WHERE)) == [host.address for host in cloud.workers("my-tpu")]
    assert len(cloud.requests) == 1
    plain = customer.shell(
        "ansible", "tpu", "-i", "inventory.tpu.yml", "-m", "raw", "-a", "true", ANSIBLE_SSH_ARGS="-C"
    )
    assert plain.out.count("rc=0") == 2


def test_a_key_with_a_passphrase_is_not_waited_for(customer, cloud):
    cloud.add("my-tpu", "v4-8")
    key = customer.home / ".ssh/google_compute_engine"
    key.parent.mkdir()
    customer.shell("ssh-keygen", "-q", "-t", "ed25519", "-N", "locked up", "-f", key)
    assert f"Run `ssh-add {key}`" in customer.podplay("exec", "--", "true", code=4).err
    assert not cloud.changes()


def test_os_login(customer, cloud):
    cloud.project_metadata["enable-oslogin"] = "TRUE"
    cloud.profile_user = getpass.getuser()
    cloud.add("my-tpu")
    who = {"LOGNAME": "ada", "CLOUDSDK_CORE_ACCOUNT": "ada@example.org"}
    assert customer.podplay("exec", "--", "whoami", **who).out == f"[w0-1] {getpass.getuser()}\n"
    assert cloud.changes() == [("POST", "/v1/users/ada@example.org:importSshPublicKey")]


def test_os_login_that_was_turned_on_after_the_first_contact(customer, cloud):
    cloud.add("my-tpu", "v4-8")
    who = {"LOGNAME": "ada", "CLOUDSDK_CORE_ACCOUNT": "ada@example.org"}
    customer.podplay("exec", "-e", "podplay_ssh_timeout=0", "--", "true", code=4, **who)
    cloud.project_metadata["enable-oslogin"] = "TRUE"
    cloud.profile_user = getpass.getuser()
    for _ in range(2):
        assert customer.podplay("exec", "--", "whoami", **who).out == f"[w0] {getpass.getuser()}\n"


def test_the_users_own_ssh_settings_win(customer, cloud):
    key = customer.folder / "key"
    cloud.add("my-tpu", metadata={"ssh-keys": f"{getpass.getuser()}:{keygen(key)}"})
    flags = ["-i", "inventory.tpu.yml", "-u", getpass.getuser(), "--private-key", key, "-e", "podplay_argv=true"]
    customer.playbook("exec", *flags, LOGNAME="ada")
    for spelling in ("ansible_private_key_file", "ansible_ssh_private_key_file"):
        customer.write("group_vars/all.yml", f"{spelling}: {key}")
        customer.podplay("exec", "--", "true")
    assert not cloud.changes()
    assert not (customer.home / ".ssh").exists()


def test_host_keys_are_pinned_for_one_incarnation_even_with_a_cache(customer, cloud):
    cache = f"cache: true\ncache_plugin: jsonfile\ncache_connection: {customer.folder}/cache"
    customer.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\nconnect_with: internal\n{cache}")
    cloud.add("my-tpu", "v4-8")
    customer.podplay("exec", "--", "true")
    cloud.requests.clear()
    customer.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--graph")
    assert not cloud.requests

    cloud.preempt("my-tpu", admitted_after=999)
    cloud.add("my-tpu", "v4-8")
    (host,) = cloud.workers("my-tpu")
    assert addresses(customer.podplay("exec", *WHERE)) == [host.address]

    host.stop()
    (host.folder / "host_key").unlink()
    new_key = keygen(host.folder / "host_key")
    host.start()
    assert "key has changed" in customer.podplay("exec", "--", "true", code=4).err
    host.host_key = new_key
    assert "new host keys" in customer.podplay("exec", "--", "true").err


def test_an_iap_tunnel(customer, cloud):
    node = cloud.add("my-tpu", "v4-8", networkConfig={})
    calls = customer.folder / "calls"
    relay = f"exec 3<>/dev/tcp/{cloud.workers('my-tpu')[0].address}/$0; cat <&3 & cat >&3"
    program(customer, "gcloud", f'echo "$@" > {calls}\nexec bash -c \'{relay}\' "$4"')
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nconnect_with: iap")
    customer.podplay("exec", "--", "true")
    said = calls.read_text()
    assert said.startswith(f"compute start-iap-tunnel t1v-n-{node['id'][-8:]}-w-0 {cloud.ssh_port} --listen-on-stdin")
    assert said.endswith(f"--project={PROJECT} --zone={ZONE}\n")


def test_on_a_tpu_vm_the_pod_is_found_without_the_api(customer, cloud):
    (customer.home / ".ssh").mkdir()
    key = keygen(customer.home / ".ssh/google_compute_engine")
    cloud.own = cloud.add("my-tpu", metadata={"ssh-keys": f"{getpass.getuser()}:{key}"})
    assert addresses(customer.podplay("exec", *WHERE)) == [host.address for host in cloud.workers("my-tpu")]
    assert not cloud.requests
    assert "is a worker" in customer.podplay("down", "--pod", "my-tpu", "--yes", code=3).err


def test_a_worker_gets_its_own_key_let_in_by_the_others(customer, cloud):
    cloud.own = cloud.add("my-tpu")
    cloud.trouble = lambda method, path: Refused(403, "Permission 'tpu.nodes.get' denied")
    assert "(ssh -A)" in customer.podplay("exec", "--", "true", code=4).err
    cloud.trouble = lambda method, path: None
    assert addresses(customer.podplay("exec", *WHERE)) == [host.address for host in cloud.workers("my-tpu")]


def test_os_login_in_a_project_that_cannot_be_read(customer, cloud):
    cloud.project_metadata["enable-oslogin"] = "TRUE"
    cloud.profile_user = getpass.getuser()
    cloud.trouble = lambda method, path: Refused(403, "Denied") if path.startswith("/compute/") else None
    (customer.home / ".ssh").mkdir()
    cloud.add("my-tpu", "v4-8", metadata={"ssh-keys": f"ada:{keygen(customer.home / '.ssh/google_compute_engine')}"})
    result = customer.podplay("exec", "--", "whoami", LOGNAME="ada", CLOUDSDK_CORE_ACCOUNT="ada@example.org")
    assert "is not known" in result.err
    assert result.out == f"[w0] {getpass.getuser()}\n"


def test_the_sites_settings_win_in_ordinary_tasks_and_ours(customer, cloud):
    """From a stored inventory, with a new home, as someone whose own name the worker does not know."""
    me, key, jumps = getpass.getuser(), customer.folder / "key", customer.folder / "jumps"
    cloud.add("my-tpu", "v4-8", metadata={"ssh-keys": f"{me}:{keygen(key)}"})
    (host,) = cloud.workers("my-tpu")
    customer.env["LOGNAME"] = "ada"
    relay = f"exec 3<>/dev/tcp/{host.address}/{cloud.ssh_port}; cat <&3 & cat >&3"
    program(customer, "jump", f"echo >> {jumps}\nexec bash -c '{relay}'")
    jump = {"ansible_ssh_common_args": "-o ProxyCommand=jump"}
    assert ping(customer, *stored_inventory(customer), "-u", me, "--private-key", key) == 1
    (pins,) = customer.home.glob(".local/state/podplay/access/*.known_hosts")
    assert pins.read_text().split()[1:] == host.host_key.split()
    assert any("getGuestAttributes" in path for _, path in cloud.requests)

    tasks = [{"raw": "true"}, {"import_role": {"name": "podplay.tpu.workers", "tasks_from": "exec"}}]
    play = {"hosts": "tpu", "gather_facts": False, "vars": {"podplay_argv": "true"}, "tasks": tasks}
    for keywords, of_all in (({"remote_user": me}, {}), ({}, {"ansible_user": me})):
        jumps.write_text("")
        stored = stored_inventory(customer, ansible_private_key_file=str(key), **jump, **of_all)
        play_file = customer.write("play.yml", json.dumps([{**play, **keywords}]))
        customer.playbook(play_file, *stored, ANSIBLE_SSH_ARGS="-C -o ControlPath=none")
        assert len(jumps.read_text()) >= 2

    customer.write("group_vars/all.yml", json.dumps({**jump, "ansible_user": me, "ansible_private_key_file": str(key)}))
    assert ping(customer, "-i", "inventory.tpu.yml") == 1
    assert not cloud.changes()


def test_gclouds_login_serves_when_there_are_no_default_credentials(tmp_path, base_env):
    cloud = Emulator(tmp_path, base_env, tls=True)
    try:
        cloud.token = "from-gcloud"
        user = cloud_user(tmp_path / "ada", cloud)
        program(user, "gcloud", 'test "$1 $2" = "auth print-access-token" && echo from-gcloud')
        assert "Run `gcloud auth application-default login`" in user.podplay("ls", code=3).err
        assert user.podplay("ls", "--json", CLOUDSDK_CORE_ACCOUNT="ada@example.org").json() == []
    finally:
        cloud.close()


if shutil.which("gcloud") and os.geteuid() == 0:

    def test_the_real_gcloud_agrees_with_the_emulator(request, tmp_path, base_env):
        if not os.environ.get("PODPLAY_TEST_ISOLATED"):
            assert isolated("-m", "pytest", "-q", f"--basetemp={tmp_path}/inner", request.node.nodeid) == 0
            return
        cloud = Emulator(tmp_path, base_env, ssh_port=22)
        try:
            user = cloud_user(tmp_path / "ada", cloud)
            env = prepare_gcloud(user, cloud)
            (user.home / ".ssh").mkdir()
            keygen(user.home / ".ssh/google_compute_engine")  # gcloud knows only a line that lasts
            user.podplay("up", "--pod", "my-tpu", "--accelerator-type", "v4-16")
            ours, changes = addresses(user.podplay("exec", *WHERE)), cloud.changes()
            gcloud = ["gcloud", "compute", "tpus", "tpu-vm"]
            assert "my-tpu" in user.shell(*gcloud, "list", **env).out
            theirs = [
                user.shell(*gcloud, "ssh", "my-tpu", f"--worker={n}", f"--command={WHERE[1]}", **env) for n in (0, 1)
            ]
            assert [result.out.strip() for result in theirs] == ours
            assert cloud.changes() == changes, "gcloud should have recognised the key that podplay added"
        finally:
            cloud.close()
