"""podplay as people install it, away from the checkout."""

import shutil
import sys

import pytest

from tests.support.cloud import cloud_user
from tests.support.user import BIN, ROOT, User

PLAY = ["-e", "script=job.py", "-i", "inventory.tpu.yml"]


@pytest.fixture(scope="module")
def maker(tmp_path_factory, base_env):
    """Its repository is a copy of ours."""
    maker = User(tmp_path_factory.mktemp("maker"), base_env)
    listed = maker.git("-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    for name in listed:
        if (ROOT / name).exists():
            (maker.repo / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, maker.repo / name, follow_symlinks=False)
    maker.commit()
    return maker


@pytest.fixture
def newcomer(user):
    user.inventory = None
    user.env["PATH"] = f"{user.home}/.local/bin:/usr/bin:/bin"
    user.write("job.py", "print('another repository')")
    user.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nsource: local\naccelerator_type: v4-16")
    return user


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_uv_tool_install(maker, newcomer, origin, tmp_path, cloud):
    if origin == "wheel":
        maker.shell("uv", "build", "-q", "-o", maker.folder / "dist")
    source = next((maker.folder / "dist").glob("*.whl")) if origin == "wheel" else f"git+file://{maker.repo}"
    options = ["--python", sys.executable, "--with-executables-from", "ansible-core"]
    newcomer.shell(BIN / "uv", "tool", "install", *options, source, UV_OFFLINE="0")
    assert newcomer.podplay("run", "--local", "job.py").out == "[w0-3] another repository\n"
    assert "[w0-1] another repository" in newcomer.playbook("run", *PLAY).out

    customer = cloud_user(tmp_path / "customer", cloud)
    customer.env["PATH"] = newcomer.env["PATH"]
    customer.podplay("up", "--pod", "my-tpu", "--accelerator-type", "v4-8")
    assert customer.run("print('over SSH')", "--down-after").out == "[w0] over SSH\n"
    assert not cloud.nodes


def test_a_galaxy_tarball(maker, newcomer):
    maker.shell("ansible-galaxy", "collection", "build", "--output-path", maker.folder)
    options = ["--python", sys.executable, "--with", "pip"]
    newcomer.shell(BIN / "uv", "tool", "install", *options, "ansible-core")
    newcomer.shell("ansible-galaxy", "collection", "install", "--offline", next(maker.folder.glob("*.tar.gz")))
    assert "[w0-1] another repository" in newcomer.playbook("run", *PLAY).out
    assert "accelerator_type" in newcomer.shell("ansible-doc", "-t", "inventory", "podplay.tpu.workers").out
