"""The role host, in a throw-away root."""

import hashlib
import json
import subprocess
from pathlib import Path

from tests.support import plays
from tests.support.jobs import STUBBORN, needs_root
from tests.support.plays import note, perform, role
from tests.support.pods import eventually, throwaway_root

pytestmark = needs_root


def inside(host, line):
    argv = ["nsenter", f"--target={host.server.pid}", "--mount", "sh", "-ec", line]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def offer_package(host, folder):
    """Makes a local archive with one package apt's only source."""
    (folder / "hello/DEBIAN").mkdir(parents=True)
    control = "Package: podplay-hello\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: for a test\n"
    (folder / "hello/DEBIAN/control").write_text(control)
    subprocess.run(["dpkg-deb", "--build", "hello", "hello.deb"], cwd=folder, check=True, capture_output=True)
    data = (folder / "hello.deb").read_bytes()
    (folder / "Packages").write_text(
        f"{control}Filename: ./hello.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    )
    inside(host, f"rm -rf /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:{folder} ./' > /etc/apt/sources.list")
    inside(
        host, """echo 'APT::Sandbox::User "root";' > /etc/apt/apt.conf.d/99-test"""
    )  # apt's own user may not enter /tmp


def test_the_role_converges_and_is_truthful_in_check_mode(user, new_pod, tmp_path):
    pod = new_pod(1, wrapper=throwaway_root(tmp_path))
    host, disk = pod[0], tmp_path / "disk.img"
    offer_package(host, tmp_path / "archive")
    inside(host, f"truncate -s 20M {disk}; mkdir -p /etc/logrotate.d")
    inside(
        host,
        "printf '/var/log/syslog\\n{\\n\\tweekly\\n}\\n' > /etc/logrotate.d/rsyslog",
    )
    # With no bucket or NFS server to be had, their mount helpers only note how they were called.
    for helper in ("gcsfuse", "nfs"):
        script = f'#!/bin/sh\\necho "$@" > {tmp_path}/{helper}.args\\nmount -t tmpfs tmpfs "$2"\\n'
        inside(host, f"printf '{script}' > /usr/sbin/mount.{helper}; chmod +x /usr/sbin/mount.{helper}")
    mounts = [
        {"path": "/run/data disk", "disk": str(disk), "options": "loop", "format": True},
        {"path": "/run/bucket", "bucket": "gs://my-bucket/runs"},
        {"path": "/run/share", "nfs": "127.0.0.1:/export"},
    ]
    variables = {"podplay_apt": "podplay-hello", "podplay_mounts": mounts, "podplay_driver_logs": "/run/tpu_logs"}
    user.inventory = pod.write_inventory("host", tpu_accelerator_type="v6e-4", **variables)
    play = user.write("site.yml", json.dumps([{"hosts": "tpu", "gather_facts": False, "roles": ["podplay.tpu.host"]}]))

    checked = perform(user, plays.play(role("host"), note("host")), args=["--check", "--diff"])
    assert checked.notes("host")["node0"]["changes"] == [
        *("boot settings", "driver logs", "huge pages", "limits", "lingering", "log rotation", "mounts", "packages")
    ]
    assert "+root - memlock unlimited" in checked.out
    assert not (tmp_path / "layers/etc/security").exists()

    holder = "import fcntl, time; lock = open('/var/lib/dpkg/lock-frontend', 'w'); "
    holder += "fcntl.lockf(lock, fcntl.LOCK_EX); print(flush=True); time.sleep(10)"
    with subprocess.Popen(
        ["nsenter", f"--target={host.server.pid}", "--mount", "/usr/bin/python3", "-c", holder], stdout=subprocess.PIPE
    ) as upgrades:
        upgrades.stdout.readline()
        assert "changed=1" in user.playbook(play, ANSIBLE_PIPELINING="1").out
    assert (tmp_path / "layers/etc/security").exists()
    assert inside(
        host, "dpkg-query -W podplay-hello; stat -c %a /run/tpu_logs; ls /var/lib/systemd/linger"
    ).split() == ["podplay-hello", "1", "1777", "root"]
    assert "memlock unlimited" in inside(host, "cat /etc/security/limits.d/90-podplay.conf")
    assert "{\n\tmaxsize 1G\n\tweekly" in inside(host, "cat /etc/logrotate.d/rsyslog")
    assert inside(host, "findmnt -no FSTYPE '/run/data disk'") == "ext4\n"
    assert (tmp_path / "gcsfuse.args").read_text().startswith("my-bucket /run/bucket")
    assert "only_dir=runs" in (tmp_path / "gcsfuse.args").read_text()
    assert (tmp_path / "nfs.args").read_text().startswith("127.0.0.1:/export /run/share")

    # The kernel would show this choice so. And apt is not to be called again.
    inside(
        host,
        "cd /sys/kernel/mm/transparent_hugepage; grep -qx always enabled; echo '[always]' > enabled; rm /usr/bin/apt-get",
    )
    inside(host, "echo kept > '/run/data disk/file'")
    assert "host     1/1     in place" in user.podplay("setup", "--host").err
    inside(host, "umount '/run/data disk'")
    user.playbook(play)
    assert inside(host, "cat '/run/data disk/file'") == "kept\n"
    assert not Path("/etc/security/limits.d/90-podplay.conf").exists()


def test_up_and_recover_apply_it_on_cloud_workers(customer, cloud):
    def prepared():
        return (cloud.workers("my-tpu")[0].folder / "layers/etc/tmpfiles.d/podplay.conf").exists()

    cloud.throwaway_roots = True
    customer.write("group_vars/tpu.yml", "podplay_platform: cpu\npodplay_driver_logs: /run/tpu_logs")
    customer.podplay("up", "--pod", "my-tpu", "--accelerator-type", "v4-8")
    assert prepared()
    customer.start(STUBBORN)
    cloud.preempt("my-tpu")
    eventually(lambda: cloud.node("my-tpu")["state"] == "PREEMPTED")
    customer.podplay("recover")
    assert prepared()


def test_a_mount_that_is_refused_leaves_no_line_in_fstab(user, new_pod, tmp_path):
    pod = new_pod(1, wrapper=throwaway_root(tmp_path))
    host, good, blank = pod[0], tmp_path / "good.img", tmp_path / "blank.img"
    inside(host, f"truncate -s 20M {good} {blank}; mkdir /run/full; touch /run/full/mine")
    before = inside(host, "touch /etc/fstab; cat /etc/fstab").splitlines()
    play = user.write("site.yml", json.dumps([{"hosts": "tpu", "gather_facts": False, "roles": ["podplay.tpu.host"]}]))
    first = {"path": "/run/good", "disk": str(good), "options": "loop", "format": True}

    def refusal(mount, *args):
        mounts = [first, {"path": "/run/bad", "disk": str(blank), "options": "loop", **mount}]
        user.inventory = pod.write_inventory("host", podplay_mounts=mounts, podplay_driver_logs="/run/tpu_logs")
        return user.playbook(play, *args, code=2).out

    for mount, why in (
        ({"path": "/run/full", "format": True}, "is not empty"),
        ({}, "has no file system"),
        ({"disk": "not-attached", "options": ""}, "could not be mounted"),
        ({"format": True, "options": "loop,no-such-option"}, "could not be mounted"),
    ):
        assert why in refusal(mount)
        added = inside(host, "cat /etc/fstab").splitlines()[len(before) :]
        assert [line.split()[1] for line in added] == ["/run/good"]
    assert "is not empty" in refusal({"path": "/run/full"}, "--check")
    assert "/run/good twice" in refusal({"path": "/run/good/"})
