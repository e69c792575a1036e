"""From a project as it is to an environment on a worker, with real git and uv and no launch."""

import base64
import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.system.files import WorkerError
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import checkout, environment
from ansible_collections.podplay.tpu.plugins.module_utils.workspace.checkout import Slot
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.settings import Settings
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import report
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import dependencies, entry, packages, snapshot

from tests.support.user import BIN, make_wheel

UV = {"version": "any", "path": str(BIN / "uv")}
PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["tiny"]\n'


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(report, "warn", (heard := []).append)
    return heard


def describe(**given):
    settings, taken = Settings(given.get, {}, {}), snapshot.take(None, None, [], [])
    what = entry.find(taken, settings)
    return taken, what, packages.describe(taken, what, settings, "cpu")


def deliver(user, taken):
    code, pack = taken.code, user.folder / "pack"
    slot = Slot(str(user.folder / "worker"), code, 0)
    if not checkout.state(slot.checkout, code)["current"]:
        taken.store.pack([code["tree"], code["commit_tree"]], [], pack)
        checkout.check_out(slot, code, [pack.read_bytes()], afresh=False)
    return slot


@pytest.fixture
def install(ada, base_env):
    """Returns what is installed, and all that would be recorded."""

    def install(uv_env=(), **given):
        taken, _, needed = describe(**given)
        slot, variables = deliver(ada, taken), {**base_env, **dict(uv_env)}
        if not environment.state(slot, needed)["resolution"]:
            resolved = environment.resolve(slot, needed, UV, variables)
            environment.install(slot, needed, UV, variables, {**resolved, "format": 1, "id": "r"})
        assert not ada.git("status", "--short", cwd=slot.checkout)
        return environment.installed(slot.environment(needed)), json.dumps([needed, environment.recall(slot.root, "r")])

    return install


def test_requirements_names_any_kind_of_file(ada, install, base_env):
    ada.write("pyproject.toml", PROJECT)
    ada.write("example/requirements.txt", "other")
    ada.write("lists/old.in", "tiny<2")
    ada.write("tool.py", '# /// script \n# dependencies = ["tiny==1.0", "other"] \n# ///\t\n')
    script = str(ada.write("example/main.py", ""))
    ada.shell("uv", "pip", "compile", "lists/old.in", "--python-version=3.9", "-o", "lists/pylock.toml", **base_env)
    assert describe(script=script)[2]["declared_in"] == ["example/requirements.txt"]
    assert install(script="tool.py")[0] == ["other-1.0", "tiny-1.0"]
    for name, installed in [
        ("pyproject.toml", ["tiny-2.0"]),
        ("lists/old.in", ["tiny-1.0"]),
        ("tool.py", ["other-1.0", "tiny-1.0"]),
        ("lists/pylock.toml", ["tiny-1.0"]),
    ]:
        _, what, needed = describe(script=script, requirements=name)
        assert (what["folder"], needed["declared_in"]) == ("example", [name])
        assert install(script=script, requirements=name)[0] == installed
    ada.write("environment.yml", "")
    for name, why in [("environment.yml", "uv cannot"), ("lists/odl.in", "mean lists/old.in")]:
        with pytest.raises(PodplayError, match=why):
            describe(script=script, requirements=name)


def test_with_adds_to_a_lock_and_keeps_its_versions(ada, install, base_env):
    make_wheel(Path(base_env["UV_CONFIG_FILE"]).with_name("wheels"), "plugin", "1.0", metadata="Requires-Dist: tiny\n")
    assert install(**{"with": ["plugin"]})[0] == ["plugin-1.0", "tiny-2.0"]
    ada.write("pyproject.toml", PROJECT)
    ada.shell("uv", "lock", "--upgrade-package", "tiny==1.0", **base_env)
    assert install(**{"with": ["plugin"]})[0] == ["plugin-1.0", "tiny-1.0"]
    assert install(**{"with": ["tiny==2.0"]})[0] == ["tiny-2.0"]
    assert install()[0] == ["tiny-1.0"]


def test_a_poetry_project_that_is_no_package(ada, install):
    backend = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
    start = f"{backend}[tool.poetry]\npackage-mode = false\n"
    tables = """
        [tool.poetry.dependencies]
        python = "^3.9"
        tiny = [{version = "^1.0", python = ">=3.9"}, {version = "2.0", python = "<3.9"}]
        other = {version = "*", optional = true}
        [tool.poetry.extras]
        more = ["other"]
        [tool.poetry.group.tools.dependencies]
        other = "~1.0"
    """
    ada.write("pyproject.toml", start + tables)
    assert install()[0] == ["tiny-1.0"]
    assert install(extra=["more"])[0] == install(group=["tools"])[0] == ["other-1.0", "tiny-1.0"]
    with pytest.raises(PodplayError, match=r"group tool\..* tools"):
        describe(group=["tool"])
    ada.write("pyproject.toml", PROJECT + start)
    assert install()[0] == ["tiny-2.0"]


def test_poetrys_constraints_mean_what_its_manual_says():
    meanings = {
        "^1.2.3": ">=1.2.3,<2",
        "^0.2.3": ">=0.2.3,<0.3",
        "^0.0.3": ">=0.0.3,<0.0.4",
        "^0.0": ">=0.0,<0.1",
        "~1.2.3": ">=1.2.3,<1.3",
        "~1": ">=1,<2",
        "~=1.2": "~=1.2",
        "1.2.*": "==1.2.*",
        ">= 1.2, < 1.5": ">=1.2,<1.5",
        "*": "",
    }
    assert {written: dependencies.poetry_specifier(written) for written in meanings} == meanings
    remote = {"a": {"git": "git@host:me/a.git", "tag": "v1", "extras": ["tpu"]}, "b": {"path": "b", "develop": True}}
    assert dependencies.poetry_requirements({"dependencies": remote}, [], []) == [
        "a[tpu] @ git+ssh://git@host/me/a.git@v1",
        "-e ./b",
    ]


def test_a_password_in_a_url_is_used_and_not_recorded(ada, install, tmp_path, base_env):
    class Guarded(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'ada:sesame==').decode()}":
                return super().send_head()
            return self.send_error(401)

    (served := tmp_path / "index/private").mkdir(parents=True)
    make_wheel(served, "private", "1.0")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Guarded, directory=served.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    host = f"127.0.0.1:{server.server_port}"
    online = {
        "UV_CONFIG_FILE": str(ada.write("../uv.toml", "")),
        "UV_OFFLINE": "0",
        "UV_NO_CACHE": "1",
        "WORD": "sesame==",
    }
    ada.write("requirements.txt", "-r lists/base.txt")
    try:
        for lines in (
            f"--index-url http://ada:sesame==@{host}\nprivate",
            f"-i http://{host}/none\n--extra-index-url=http://ada:${{WORD}}@{host}\nprivate",
            f"--no-index\n-f http://ada:sesame==@{host}/private/\nprivate",
            f"--no-index\nprivate @ http://ada:sesame==@{host}/private/private-1.0-py3-none-any.whl",
        ):
            ada.write("lists/base.txt", lines)
            installed, recorded = install(online)
            assert installed == ["private-1.0"]
            assert "sesame" not in recorded
        ada.write(
            "lists/base.txt", f"--no-index\nhttp://ada:sesame==@{host}/private/private-1.0-py3-none-any.whl ; no marker"
        )
        with pytest.raises(WorkerError, match=host) as refusal:
            install(online)
        assert "sesame" not in str(refusal.value)

        wheel = f"private @ http://ada:sesame==@{host}/private/private-1.0-py3-none-any.whl"
        source = f'[[tool.poetry.source]]\nname = "own"\npriority = "default"\nurl = "http://ada:sesame==@{host}"\n'
        ada.write("lists/base.txt", "--no-index\n./lib")
        ada.write("lib/pyproject.toml", PROJECT.replace("tiny", wheel))
        taken, _, needed = describe()
        slot = deliver(ada, taken)
        pylock = environment.resolve(slot, needed, UV, {**base_env, **online})["pylock"]
        assert "podplay-login-0@" in pylock
        assert "sesame" not in pylock

        conda = f"dependencies:\n- pip:\n  - --index-url http://ada:sesame==@{host}\n  - private\n"
        installed, recorded = install(online, requirements=str(ada.write("environment.yml", conda)))
        assert installed == ["private-1.0"]
        assert "sesame" not in recorded

        ada.write("pyproject.toml", f'[tool.poetry]\npackage-mode = false\ndependencies.private = "*"\n{source}')
        installed, recorded = install(online)
        assert installed == ["private-1.0"]
        assert "sesame" not in recorded
    finally:
        server.shutdown()


def test_a_version_from_gits_tags_follows_them(ada, install):
    ada.write("app/__init__.py", "")
    ada.write(".gitignore", "__pycache__")
    ada.write("about.py", "import subprocess\n__version__ = subprocess.getoutput('git describe --tags --abbrev=0')")
    ada.write(
        "pyproject.toml",
        """
        project = {name = "app", dynamic = ["version"]}
        build-system = {requires = ["hatchling"], build-backend = "hatchling.build"}
        tool.hatch.version = {source = "code", path = "about.py"}
        """,
    )
    ada.commit()
    for version in ("2.3.0", "2.4.0"):
        ada.git("tag", f"v{version}")
        ada.commit()
        assert install()[0] == [f"app-{version}"]


def test_only_a_version_of_python_is_taken_from_its_file(ada, warnings):
    kept = ["3.12", "3.13t", "3.14.0rc1", ">=3.11,<3.13", "pypy@3.10", "cpython-3.12.3-linux-x86_64-gnu", "/opt/python"]
    ignored = dict.fromkeys(["vision-env", "system", "3.10-vision", "miniconda3-latest"])
    for written, meant in {**{each: each for each in kept}, **ignored, "3.11.4/envs/vision": "3.11.4"}.items():
        ada.write(".python-version", written)
        assert describe()[2]["python"] == meant
    assert [each.split("'")[1] for each in warnings] == list(ignored)


def test_a_script_runs_with_what_its_first_line_names(ada, warnings):
    for name, source, printed in [
        ("my launch.sh", 'echo "${BASH_VERSION:+bash} $1"', "bash $a b"),
        ("tool", "#!/usr/bin/env awk", None),
        ("strict.sh", '#!/bin/sh -e\necho "$1"; false; echo on', "$a b"),
    ]:
        ada.write(name, source)
        what = describe(script=name, script_args=["$a b"])[1]
        assert (what["kind"], what["name"]) == ("command", name)
        if printed:
            assert subprocess.run(what["argv"], capture_output=True, text=True).stdout.strip() == printed
    for source in ("#!/usr/bin/env python3", "#!/usr/bin/env -S uv run --script", "print()"):
        ada.write("train", source)
        assert describe(script="train")[1]["argv"] == ["train"]
    ada.write("windows.sh", "#!/bin/bash\r\necho\r\n")
    with pytest.raises(PodplayError, match=r"windows\.sh has CRLF"):
        describe(script="windows.sh")
    describe(command="cat ./windows.sh; ./strict.sh")
    assert not warnings
    describe(command="true && ./windows.sh")
    assert "windows.sh has CRLF" in warnings[0]


def test_the_loader_finds_libpython_for_torch_xla(tmp_path):
    library, env = tmp_path / "python/lib/libpython3.99.so.1.0", tmp_path / "env"
    site = env / "lib/python3.99/site-packages"
    for folder in (library.parent, tmp_path / "python/bin", env / "bin", site):
        folder.mkdir(parents=True)
    loaded = [row.split()[-1] for row in Path("/proc/self/maps").read_text().splitlines()]
    shutil.copy(next(path for path in loaded if os.path.basename(path).startswith(("libm.so", "libm-"))), library)
    (env / "bin/python").symlink_to(tmp_path / "python/bin/python3.99")

    def loads(framework=None):
        variables = environment.activated(str(env), {"LD_LIBRARY_PATH": "/mine"}, None, framework)
        assert variables["LD_LIBRARY_PATH"].startswith("/mine")
        argv = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library.name}')"]
        return subprocess.run(argv, env=variables, capture_output=True).returncode == 0

    assert (loads(), loads("torch-xla")) == (False, True)
    (site / "torch_xla-2.9.0.dist-info").mkdir()
    assert loads()


def test_a_lock_made_with_options_on_the_command_line_is_taken_as_it_is(ada, install, base_env):
    ada.write("pyproject.toml", PROJECT)
    options = ["--prerelease=allow", "--resolution=lowest", "--fork-strategy=fewest"]
    ada.shell("uv", "lock", *options, **base_env)
    assert install()[0] == ["tiny-1.0"]
    assert install(uv_args="--prerelease allow")[0] == ["tiny-1.0"]


def test_extras_of_a_project_that_has_only_setup_py(ada, install):
    ada.write(".gitignore", "*.egg-info")
    ada.write(
        "setup.py", "import setuptools\nsetuptools.setup(name='app', version='1', extras_require={'tpu': ['other']})"
    )
    assert install(extra=["tpu"])[0] == ["app-1", "other-1.0"]
    with pytest.raises(WorkerError, match="extra not found: gpu"):
        install(extra=["gpu"])


def test_default_groups_are_installed_without_a_lock_too(ada, install):
    groups = f'{PROJECT}[dependency-groups]\ntrain = ["other"]\ndev = ["tiny<2"]\n[tool.uv]\n'
    for options, given, installed in [
        ("", {}, ["tiny-1.0"]),
        ("", {"uv_args": "--no-dev", "group": ["train"]}, ["other-1.0", "tiny-2.0"]),
        ('default-groups = ["train"]', {}, ["other-1.0", "tiny-2.0"]),
        ('default-groups = "all"', {}, ["other-1.0", "tiny-1.0"]),
        ('default-groups = "all"', {"uv_args": "--no-group train"}, ["tiny-1.0"]),
        ('default-groups = "all"', {"uv_args": "--no-default-groups"}, ["tiny-2.0"]),
    ]:
        ada.write("pyproject.toml", groups + options)
        assert install(**given)[0] == installed
    ada.write("pyproject.toml", f'{PROJECT}[tool.uv]\ndev-dependencies = ["other"]')
    assert install()[0] == ["other-1.0", "tiny-2.0"]


def test_an_editable_requirement_from_git_is_installed_as_an_ordinary_one(ada, install):
    ada.git("init", "-q", "../kit")
    ada.write("../kit/python/setup.py", "import setuptools\nsetuptools.setup(name='kit', version='3')")
    commit = ada.commit(ada.folder / "kit")
    line, online = f"git+file://{ada.folder}/kit@{commit}#egg=kit&subdirectory=python", {"UV_OFFLINE": "0"}
    assert install(online, **{"with": [f"--editable={line}"]})[0] == ["kit-3"]
    ada.write("requirements.txt", "tiny\n-r lists/frozen.txt")
    ada.write("lists/frozen.txt", f"-e {line}  # from pip freeze")
    assert install(online)[0] == ["kit-3", "tiny-2.0"]


CONDA = """
    name: app
    dependencies:
      - conda-forge::python>=3.9
      - cudatoolkit=11.8=h37601d7_10
      - numpy >=1
      - pip
      - pip:
          - tiny==1.0  # the old one
          - -r more.txt
    variables: {SEED: 1}
"""


def test_the_pip_section_of_a_conda_file_is_installed_and_the_rest_is_named(ada, install, warnings):
    script = str(ada.write("app/deep/main.py", ""))
    ada.write("app/environment.yml", CONDA)
    ada.write("app/more.txt", "other")
    _, what, needed = describe(script=script)
    assert (what["folder"], needed["declared_in"], needed["python"]) == (".", ["app/environment.yml"], ">=3.9")
    assert "app/environment.yml" in warnings[0] and ": cudatoolkit, numpy." in warnings[0]
    assert ": SEED." in warnings[1]
    assert install(script=script)[0] == ["other-1.0", "tiny-1.0"]
    ada.write("app/more.txt", "")
    assert install(script=script)[0] == ["tiny-1.0"]


def test_a_conda_file_yields_to_other_lists_and_its_faults_are_named(ada, warnings):
    for pin in ("python=3.10", "python==3.10.4", "python=3.10.4=h12debd9_0", "python 3.10.*"):
        ada.write("environment.yaml", f"name: app\rdependencies: [{pin}]")
        assert describe()[2]["python"] == "==3.10.*"
    for content, complaint in [
        ("dependencies:\n\t- pip", r"environment\.yaml, line 2,"),
        ("dependencies:\n  pip", "needs a list"),
        ("dependencies:\n- pip: tiny", "neither a package nor"),
    ]:
        ada.write("environment.yaml", content)
        with pytest.raises(PodplayError, match=complaint):
            describe()
    ada.write("requirements.txt", "tiny")
    assert describe()[2]["declared_in"] == ["requirements.txt"]
    (ada.repo / "requirements.txt").unlink()
    ada.write("environment.yaml", "maze: {{ size }}")
    assert (describe()[2]["declared_in"], warnings) == ([], [])
