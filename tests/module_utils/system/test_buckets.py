"""gcsfuse's installation and a bucket's mount, in a throw-away root with real apt and mount."""

import functools
import hashlib
import http.server
import os
import platform
import shutil
import subprocess
import sys
import threading

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.system import mounts, systemd

from tests.support.jobs import needs_root
from tests.support.pods import throwaway_root
from tests.support.user import ROOT

pytestmark = needs_root
SUPPORT = ROOT / "tests/support"
UNIT = r"/etc/systemd/system/run-my\x20data\x2d5\x25.mount"
BUCKET = {"kind": "bucket", "source": "my-bucket/runs", "path": "/run/my data-5%", "options": "nofail", "format": False}


class Root:
    def __init__(self, folder):
        argv = [*throwaway_root(folder), "sh", "-c", "echo; exec cat"]
        self.holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()

    def run(self, *argv):
        argv = ["nsenter", f"--target={self.holder.pid}", "--mount", *argv]
        env = {"PATH": "/usr/bin:/usr/sbin", "PYTHONPATH": str(ROOT / "plugins")}
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env)

    def shell(self, line):
        result = self.run("sh", "-ec", line)
        assert not result.returncode, result.stderr
        return result.stdout

    def python(self, lines):
        """What it prints, or why it is refused."""
        result = self.run(sys.executable, "-Bc", f"from module_utils.system import os_settings\n{lines}")
        return result.stdout.strip() or result.stderr.partition("WorkerError: ")[2] or result.stderr

    def mount(self, check_mode=False, **differences):
        mounts = [{**BUCKET, **differences}]
        return self.python(
            f"changes = os_settings.Changes({check_mode})\n"
            f"os_settings.mount_all(changes, {mounts}, 'root')\nprint(*set(changes.made) or ['nothing'])"
        )


@pytest.fixture
def root(tmp_path):
    root = Root(tmp_path)
    yield root
    root.holder.communicate()


def test_a_units_name_is_systemds():
    for path in ("/mnt/a", "/mnt/my data-5%", "/.hidden/a.b:c_d", "/mnt/dätä\\"):
        assert systemd.escaped(path) == subprocess.check_output(["systemd-escape", "-p", path], text=True).strip()


@pytest.mark.parametrize(
    ("options", "config", "is_ours"),
    [
        ("stat-cache-ttl=5s", "", False),
        ("config_file={}", "metadata-cache:\n  ttl-secs: -1\n", False),
        ("config-file={}", "metadata-cache:\n  negative-ttl-secs: 0\n  # ttl-secs: 5\n", True),
    ],
)
def test_the_time_limit_of_the_cache_overrides_none_of_the_users(tmp_path, options, config, is_ours):
    (tmp_path / "config").write_text(config)
    unit = mounts.unit({**BUCKET, "options": options.format(tmp_path / "config")})
    assert ("metadata_cache_ttl_secs=60" in unit) == is_ours


def test_a_bucket_is_mounted_by_systemd_and_a_line_in_fstab_gives_way(root):
    root.shell(
        f"mkdir -p /run/systemd/system; cp {SUPPORT}/mount.gcsfuse /usr/sbin/; cd /usr/bin; rm systemctl journalctl\n"
        f"cp {SUPPORT}/systemctl systemctl; cp systemctl journalctl\n"
        r"printf '%s\n' '/dev/a /a auto defaults 0 0' 'my-bucket /run/my\040data-5% gcsfuse rw,nofail 0 0' > /etc/fstab"
    )
    state = functools.partial(root.shell, "cat /etc/fstab; find /etc/systemd/system -name 'run-*' | sort")
    before = state()
    assert root.mount(check_mode=True) == "mounts"
    refusal = root.mount(source="missing")
    assert ("service account" in refusal, "bucket doesn't exist" in refusal) == (True, True), refusal
    assert "invalid argument" in root.mount(options="no_such_option")
    assert state() == before

    assert root.mount() == "mounts"
    options, started_by = root.shell("cd /run/my*; cat options started-by").split()
    assert ({"only_dir=runs", "allow_other"} <= set(options.split(",")), started_by) == (True, "systemd")
    assert root.shell("cat /run/my*/cache-expires") == "60\n"
    link = UNIT.replace("/run-", "/remote-fs.target.wants/run-")
    assert state().splitlines() == ["/dev/a /a auto defaults 0 0", link, UNIT]
    assert root.mount() == "nothing"

    root.shell("umount /run/my*")
    assert root.mount(options="metadata-cache-ttl-secs=5,file-mode=644") == "mounts"
    assert root.shell("cat /run/my*/cache-expires") == "5\n"

    assert root.mount(kind="nfs", source="server:/export") == "mounts"
    assert [line.split()[0] for line in state().splitlines()] == ["/dev/a", "server:/export"]


@pytest.fixture
def archive(tmp_path):
    """A signed apt archive that is laid out as gcsfuse's is."""
    top, home = tmp_path / "archive", tmp_path / "gnupg"
    suite = top / f"dists/gcsfuse-{platform.freedesktop_os_release()['VERSION_CODENAME']}"
    for folder in (top / "doc", top / "deb/DEBIAN", top / "deb/usr/sbin", suite / "main/binary-all", home):
        folder.mkdir(parents=True)

    def run(*argv):
        env = {**os.environ, "GNUPGHOME": str(home)}
        return subprocess.run(argv, cwd=top, env=env, check=True, capture_output=True).stdout

    def sums(path):
        return hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_size

    control = "Package: gcsfuse\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: for a test\n"
    (top / "deb/DEBIAN/control").write_text(control)
    shutil.copy(SUPPORT / "mount.gcsfuse", top / "deb/usr/sbin")
    run("dpkg-deb", "--build", "deb", "gcsfuse.deb")
    packages = suite / "main/binary-all/Packages"
    packages.write_text(control + "Filename: gcsfuse.deb\nSHA256: {}\nSize: {}\n".format(*sums(top / "gcsfuse.deb")))
    heading = f"Suite: {suite.name}\nComponents: main\nDate: Thu, 01 Jan 2026 00:00:00 UTC\n"
    (suite / "Release").write_text(heading + "SHA256:\n {} {} main/binary-all/Packages\n".format(*sums(packages)))
    for name in ("signer", "stranger"):
        run("gpg", "--batch", "--passphrase=", "--quick-generate-key", name, "ed25519")
    run("gpg", "--local-user=signer", "--clearsign", "-o", suite / "InRelease", suite / "Release")
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=top)
    )
    server.publish = lambda *key: (top / "doc/apt-key.gpg").write_bytes(run("gpg", "--export", *key))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    run("gpgconf", "--kill", "gpg-agent")


def test_gcsfuse_comes_from_its_own_source_under_its_own_key(root, archive):
    root.shell("cd /etc/apt; rm -rf sources.list sources.list.d/* apt.conf apt.conf.d/*")
    line = f"os_settings.GCSFUSE_ARCHIVE = 'http://127.0.0.1:{archive.server_port}'; "
    line += "os_settings.install_packages(['gcsfuse']); print('done')"
    assert "be fetched" in root.python(line)
    archive.publish("stranger")
    assert "is not signed" in root.python(line)
    assert not root.shell("ls /etc/apt/sources.list.d")
    archive.publish("--armor", "signer")
    assert root.python(line) == "done"
    assert root.mount() == "mounts"

    root.shell("cd /etc/apt/sources.list.d; mv podplay-gcsfuse.list own.list")
    assert root.python(line) == "done"
    assert root.shell("ls /etc/apt/sources.list.d") == "own.list\n"
