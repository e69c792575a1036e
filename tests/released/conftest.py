import copy
import shlex
import subprocess
import sys

import pytest

from tests.released.interface import RELEASED
from tests.support.user import ROOT, WHEELS, User

ITS_TYPER = WHEELS / "typer-0.29.5-py3-none-any.whl"  # as it was pinned: the released command fails with 0.31


class Release:
    """The released code, out of this repository's history."""

    def __init__(self, folder):
        self.tree, self.bin = folder / "tree", folder / "bin"
        commit = RELEASED["commit"]
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.fail(
                f"These tests run the released commit {commit}, which git cannot find here. Use a full clone, or "
                f"`git fetch --unshallow`.\n{archive.stderr.decode()}",
                pytrace=False,
            )
        self.tree.mkdir()
        subprocess.run(["tar", "-x", "-C", self.tree], input=archive.stdout, check=True)
        self.bin.mkdir()
        path = shlex.quote(f"{self.tree}/launcher:{self.tree}/.collections:{ITS_TYPER}")
        command = self.bin / "podplay"
        command.write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {shlex.quote(sys.executable)} -P -m podplay "$@"\n')
        command.chmod(0o755)

    def used_by(self, user):
        """The same person, home and repository, before the upgrade."""
        earlier = copy.copy(user)
        earlier.env = {**user.env, "PATH": f"{self.bin}:{user.env['PATH']}"}
        return earlier

    def check_that_it_alone_ran_on(self, hosts):
        """Python leaves bytecode beside what it imports, and workers keep the code that they were sent."""
        for module in ("launcher/podplay/__pycache__/_ansible", "plugins/plugin_utils/stages/__pycache__/start"):
            assert list(self.tree.glob(f"{module}.*.pyc")), f"the released {module} never ran"
        assert hosts
        for host in hosts:
            (sent,) = host.root.glob("agent/*/podplay_worker")
            assert _sources(sent).items() <= _sources(self.tree / "plugins/module_utils").items()
            assert "supervisor.py" in _sources(sent)


def _sources(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.py")}


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def reader(tmp_path, base_env):
    """A user with no pod."""
    return User(tmp_path / "ada", base_env)
