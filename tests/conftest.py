import http.server
import os
import shutil
import threading

import pytest
from ansible.plugins.loader import init_plugin_loader
from hypothesis import settings

from tests.support.cloud import cloud_user
from tests.support.emulator import Emulator
from tests.support.pods import Pod
from tests.support.user import ROOT, User, make_wheel, worker_environment

pytest.register_assert_rewrite("tests.plugin_utils.backends.contract")
init_plugin_loader([str(ROOT / ".collections")])
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "base_env" in item.fixturenames:
            item.add_marker("e2e")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def base_env(tmp_path_factory):
    """For controllers and workers alike. Its metadata server knows nothing, as on a machine outside the cloud."""

    class Nothing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Nothing)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    folder = tmp_path_factory.mktemp("packages")
    env = worker_environment(folder, f"127.0.0.1:{server.server_port}")
    for name, version in (("tiny", "1.0"), ("tiny", "2.0"), ("other", "1.0"), ("libtpu", "0.0.1")):
        make_wheel(folder / "wheels", name, version)
    yield env
    server.shutdown()


@pytest.fixture(scope="session")
def shared_pod(tmp_path_factory, base_env):
    pod = Pod(tmp_path_factory.mktemp("pod"), 3, base_env)
    yield pod
    pod.close()


@pytest.fixture
def pod(shared_pod):
    """Three idle workers with no history of runs."""
    yield shared_pod
    shared_pod.reset()
    for host in shared_pod.hosts:
        for name in ("runs", "unfinished", "daemon", "unsent"):
            shutil.rmtree(host.root / name, ignore_errors=True)


@pytest.fixture
def new_pod(tmp_path, base_env):
    made = []

    def make(count, **options):
        made.append(Pod(tmp_path / f"pod{len(made)}", count, base_env, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def user(tmp_path, base_env, pod):
    return User(tmp_path / "ada", base_env, pod.inventory)


@pytest.fixture
def cloud(tmp_path, base_env):
    emulator = Emulator(tmp_path / "cloud", base_env)
    yield emulator
    emulator.close()


@pytest.fixture
def customer(tmp_path, cloud):
    return cloud_user(tmp_path / "ada", cloud)


@pytest.fixture
def examples(user):
    """A user whose repository holds the examples. Its origin is always the same, so workers keep its environment."""
    shutil.copytree(ROOT / "examples", user.repo, dirs_exist_ok=True, ignore=shutil.ignore_patterns("uv.lock", ".venv"))
    user.git("remote", "add", "origin", "/nowhere/examples.git")
    user.commit()
    return user
