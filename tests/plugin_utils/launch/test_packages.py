"""uv and the packages."""

import functools
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from tests.support.user import WHEELS, make_wheel

SHOW = "import importlib.metadata as m; print(sorted(d.metadata['Name'] + '=' + d.version for d in m.distributions()))"
PROJECT = """
    [project]
    name = "app"
    version = "1"
    requires-python = ">=3.9"
    dependencies = ["tiny<2", "libtpu"]
    optional-dependencies = {more = ["other"]}
    [dependency-groups]
    tools = ["other"]
"""


@pytest.mark.parametrize("locked", [True, False])
def test_a_project_with_extras_and_groups_and_no_libtpu_off_tpus(user, locked):
    user.write("pyproject.toml", PROJECT)
    if locked:
        user.shell("uv", "lock")
    assert user.run(SHOW).out == "[w0-2] ['tiny=1.0']\n"
    for choice in (["--extra", "more"], ["--group", "tools"]):
        assert user.run(SHOW, *choice).out == "[w0-2] ['other=1.0', 'tiny=1.0']\n"


def test_requirements_with_a_file_that_they_name(user):
    (user.repo / "requirements.txt").write_bytes(b"\xef\xbb\xbf# from Windows\r\n-r base.lst\r\n")
    user.write("base.lst", "tiny==1.0")
    assert user.run(SHOW).out == "[w0-2] ['tiny=1.0']\n"
    user.write("base.lst", "tiny")
    assert user.run(SHOW).out == "[w0-2] ['tiny=2.0']\n"
    assert user.run(SHOW, "--uv-args=--resolution lowest").out == "[w0-2] ['tiny=1.0']\n"


def test_inline_metadata_wins_over_the_project(user):
    user.write("pyproject.toml", PROJECT)
    assert user.run(f'# /// script\n# dependencies = ["other"]\n# ///\n{SHOW}').out == "[w0-2] ['other=1.0']\n"


def test_a_worker_that_lost_its_environment_gets_the_others_versions(user, pod, base_env):
    wheels = Path(base_env["UV_CONFIG_FILE"]).with_name("wheels")
    make_wheel(wheels, "moving", "1.0")
    user.write("requirements.txt", "moving")
    user.podplay("setup")
    make_wheel(wheels, "moving", "2.0")
    shutil.rmtree(pod[0].root / "projects")
    shutil.rmtree(next(pod[1].root.glob("projects/*/slot-0/envs/*/lib/*/site-packages/moving-1.0.dist-info")))
    assert user.run(SHOW).out == "[w0-2] ['moving=1.0']\n"


def test_post_install_runs_once_for_each_environment(user):
    first = ["--post-install", "uv pip install other && echo a >> count"]
    source = "import other; print(open('count').read().split())"
    assert user.run(source, *first).out == user.run(source, *first).out == "[w0-2] ['a']\n"
    assert user.run(source, *first, "--post-install", "echo b >> count").out == "[w0-2] ['a', 'a', 'b']\n"
    assert user.run(source, "--post-install", "echo broken; false", code=3).err.count("\nbroken") == 1


def test_uvs_complaint_is_shown_once(user):
    user.write("pyproject.toml", PROJECT)
    user.shell("uv", "lock")
    user.write("pyproject.toml", PROJECT.replace("tiny<2", "tiny>=2"))
    assert user.run("", code=3).err.count("needs to be updated") == 1
    (user.repo / "uv.lock").unlink()
    user.write("pyproject.toml", PROJECT.replace("tiny<2", "tiny>9"))
    assert user.run("", code=3).err.count("No solution found") == 1


def test_uv_comes_from_a_mirror_and_is_verified(user, new_pod, tmp_path):
    wheel = next(WHEELS.glob("uv-*.whl"))
    served = tmp_path / "index/uv" / wheel.name
    served.parent.mkdir(parents=True)
    shutil.copy(wheel, served)
    with served.open("ab") as file:
        file.write(b"altered")
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "index")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pod = new_pod(1)
    user.inventory = pod.write_inventory("mirror", podplay_uv_mirror=f"http://127.0.0.1:{server.server_port}")
    del user.env["PIP_NO_INDEX"], user.env["PIP_FIND_LINKS"]
    assert "has the SHA-256" in user.podplay("setup", code=3).err
    assert not (pod[0].root / "uv").exists()
    shutil.copy(wheel, served)
    user.podplay("setup")
    server.shutdown()
    assert user.shell(pod[0].root / "uv/0.13.15/uv", "--version").out.startswith("uv 0.13.15")
    assert not list(user.home.rglob("*.whl")), "the worker should have downloaded it itself"
