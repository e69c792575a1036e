"""The agent runs only the code that its controller sent."""

import os
import py_compile

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import calls
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.pod import Pod, Worker
from ansible_collections.podplay.tpu.plugins.plugin_utils.transport.fleet import Fleet

from tests.support.jobs import needs_root
from tests.support.pods import WORKER_PYTHON, eventually

STRAY = "raise SystemExit('a stray file ran')"


@pytest.fixture
def ask(tmp_path):
    def ask(traceless=False):
        config = {"root": str(tmp_path / "root"), "home": str(tmp_path), "environment": {}, "claim_dir": None}
        workers = [Worker(0, "", None, None, [WORKER_PYTHON], None, config, "")]
        fleet = Fleet(Pod("local", workers, 1, "cpu", False, None, None, 1, None), traceless)
        try:
            return fleet.call(calls.FIND_RUNS, {"run": None, "owner": "", "history": True})
        finally:
            fleet.close()

    return ask


@pytest.fixture
def folder(ask, tmp_path):
    assert ask().all() == {0: []}
    (found,) = tmp_path.glob("root/agent/*")
    return found


def test_stray_files_are_removed_and_a_clean_folder_is_left_alone(ask, folder):
    installed = (folder / "files").stat().st_mtime_ns
    assert ask().all() == {0: []}
    assert (folder / "files").stat().st_mtime_ns == installed
    for name in ("__future__.py", "podplay_worker/agent/server/__init__.py", "podplay_worker/job_hooks/numpy.py"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(STRAY)
        assert ask(traceless=True).all() == ask().all() == {0: []}
        assert not (folder / name).exists()


def test_bytecode_is_not_trusted_in_a_folder_that_others_could_enter(ask, folder, tmp_path):
    assert folder.stat().st_mode & 0o777 == 0o700
    (cached,) = folder.glob("podplay_worker/agent/__pycache__/server.*")
    (tmp_path / "stray.py").write_text(STRAY)
    py_compile.compile(tmp_path / "stray.py", cached, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    folder.chmod(0o777)
    assert ask().all() == {0: []}
    assert folder.stat().st_mode & 0o777 == 0o700


@needs_root
def test_a_folder_of_another_user_is_refused(ask, folder):
    (folder / "__future__.py").write_text(STRAY)
    for path in (folder, folder.parent, folder.parent.parent):
        os.chown(path, 12345, -1)
        refusal = ask().refusals[0]
        assert all(words in refusal for words in (f"{path}:", "Unix user", "podplay_root"))
        assert ask(traceless=True).all() == {0: []}
        os.chown(path, os.getuid(), -1)


def test_an_idle_daemon_forks_the_next_agents_and_gives_way_to_a_login_of_another_kind(user, pod):
    def launch(*args):
        user.run("import os; print('umask', os.umask(0))", *args)
        eventually(lambda: not pod[0].processes())
        (daemon,) = pod[0].processes(idle_too=True)
        return daemon, (user.logs() / "worker-0.log").read_text()

    first = launch()
    follower = user.background("run", "--command", "sleep 600")
    eventually(lambda: pod[0].processes_named("podplay-agent") and pod[0].processes_named("podplay-run"))
    assert first[0] in pod[0].processes()
    user.podplay("cancel")
    follower.wait()
    strict = pod.write_inventory(
        "strict", lambda host: {"ansible_python_interpreter": "sh -c 'umask 77; exec python3 \"$@\"' -"}
    )
    second = launch("-i", strict)
    assert second[0] != first[0] and second[1] == "umask 63\n" != first[1]
