"""A person at a controller, with a repository, using podplay as it is installed."""

import json
import os
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / ".tools/wheels"
BIN = Path(sys.executable).parent


def worker_environment(folder, metadata):
    """Makes uv install from local wheels alone, and sends whatever looks for Google's metadata or a bucket to `metadata`."""
    assert (WHEELS / ".complete").exists(), (
        "Run the tests with `make test`, which fetches the wheels that they install."
    )
    (folder / "wheels").mkdir(exist_ok=True)
    (folder / "uv.toml").write_text(f'no-index = true\nfind-links = ["{WHEELS}", "{folder}/wheels"]\n')
    return {
        "UV_CONFIG_FILE": str(folder / "uv.toml"),
        "UV_CACHE_DIR": str(folder / "uv-cache"),
        "UV_OFFLINE": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"), metadata),
        "STORAGE_EMULATOR_HOST": f"http://{metadata}",  # a test with a bucket names its own
    }


def make_wheel(folder, name, version, source="", metadata=""):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}/__init__.py", f"VERSION = '{version}'\n{source}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


class Result:
    def __init__(self, done):
        self.code, self.out, self.err = done.returncode, done.stdout, done.stderr

    def json(self):
        return json.loads(self.out)

    def __repr__(self):
        return f"exit {self.code}\n--- stdout\n{self.out[-4000:]}\n--- stderr\n{self.err[-6000:]}"


class User:
    patience = 400  # seconds for a command

    def __init__(self, folder, env, inventory=None, name="ada"):
        self.folder, self.inventory = folder, inventory
        self.home, self.repo = folder / "home", folder / "repo"
        self.home.mkdir(parents=True)
        self.repo.mkdir()
        (self.home / ".gitconfig").write_text(
            f"[user]\nname = {name}\nemail = {name}@example.org\n[init]\ndefaultBranch = main\n"
            '[protocol "file"]\nallow = always\n'
        )
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "ANSIBLE_SSH_CONTROL_PATH": "none",  # for ordinary tasks: this home's path is too long for a socket
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(WHEELS),
            "PYTHONWARNINGS": "ignore:DSA is deprecated",
            **env,
        }
        self.git("init", "-q")

    def shell(self, *argv, cwd=None, code=0, **env):
        done = subprocess.run(
            list(map(str, argv)),
            cwd=cwd or self.repo,
            env={**self.env, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=self.patience,
        )
        result = Result(done)
        assert result.code == code, result
        return result

    def git(self, *args, cwd=None):
        return self.shell("git", *args, cwd=cwd).out.strip()

    def write(self, name, content):
        path = self.repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content).lstrip("\n"))
        return path

    def commit(self, cwd=None):
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-q", "--allow-empty", "-m", "work", cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def _argv(self, verb, args):
        where = ["-i", self.inventory] if self.inventory and not {"-i", "--local"} & set(args) else []
        return ["podplay", verb, *map(str, where), *map(str, args)]

    def podplay(self, verb, *args, **options):
        return self.shell(*self._argv(verb, args), **options)

    def background(self, verb, *args, **env):
        """Starts a command whose output, both kinds, goes to the file `.output`."""
        output = self.folder / f"output-{os.urandom(4).hex()}"
        with output.open("wb") as file:
            process = subprocess.Popen(
                self._argv(verb, args),
                cwd=self.repo,
                env={**self.env, **env},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.output = output
        return process

    def playbook(self, verb, *args, **options):
        where = ["-i", self.inventory] if self.inventory and "-i" not in args else []
        return self.shell(
            "ansible-playbook", verb if "/" in str(verb) else f"podplay.tpu.{verb}", *where, *args, **options
        )

    def run(self, source, *args, **options):
        self.write("job.py", source)
        return self.podplay("run", "job.py", *args, **options)

    def start(self, source, *args, **options):
        return self.run(source, "-d", *args, **options).out.strip()

    def status(self, *args, **options):
        return self.podplay("status", "--json", *args, **options).json()

    def logs(self, attempt=1):
        """The folder of the latest run's logs."""
        return max((self.repo / "podplay-logs").glob("2*")) / f"attempt-{attempt}"
