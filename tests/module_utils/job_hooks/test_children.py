"""A JAX program that the script starts as a child has its peers, or the verdict says that it had none."""

import textwrap

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis.explanation import explain

from tests.support import jax_run

ALONE = {"address": None, "bind": None, "count": 1, "id": 0, "host": "127.0.0.1", "implicit": True}
PAIR = {**ALONE, "count": 2}
PRELUDE = """
import multiprocessing, os, subprocess, sys
worker = os.environ.get("PODPLAY_WORKER")
def child(*args):
    return [sys.executable, "child.py", *args]
"""
# As much of JAX as the hooks need. It prints how many processes it has, and its peers always agree with it.
SMALL_JAX = {
    "jax/__init__.py": """
        from types import SimpleNamespace
        from . import distributed
        from ._src import distributed as _state, xla_bridge
        config = SimpleNamespace(jax_platforms="cpu")
        def devices():
            xla_bridge.backends()
            print("processes", _state.global_state.num_processes, flush=True)
    """,
    "jax/distributed.py": """
        from ._src.distributed import global_state
        class Client:
            def __getattr__(self, name):
                return lambda *_: [("key", "value")]
        def initialize(coordinator_address=None, num_processes=None, process_id=None):
            global_state.num_processes = num_processes or 1 / 0
            global_state.client = Client()
    """,
    "jax/_src/distributed.py": """
        from types import SimpleNamespace
        global_state = SimpleNamespace(client=None, num_processes=1, process_id=0)
    """,
    "jax/_src/xla_bridge.py": """
        from types import SimpleNamespace
        def backends(): pass
        def _get_backend_uncached(): return SimpleNamespace(platform="x", local_devices=list, process_index=int)
    """,
}


@pytest.fixture
def launch(job):
    """Runs a launcher as one of two tasks. Returns how many processes each JAX had, and what the verdict remarks."""

    def run(source, child="import jax\njax.devices()", **boot):
        for name, text in {**SMALL_JAX, "child.py": child}.items():
            job.write(name, text)
        job.run(PRELUDE + textwrap.dedent(source), join=PAIR, **boot)
        counts = [int(line.split()[1]) for line in job.log.splitlines() if line.startswith("processes")]
        return counts, job.status["workers"][0].get("without_peers", "")

    return run


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(child())",
        "subprocess.run(child(), env={})",
        "subprocess.run(child(), close_fds=False)",
        "subprocess.Popen(child(), start_new_session=True).wait()",
        "subprocess.run('PYTHONPATH=. python child.py', shell=True)",
        "subprocess.run([sys.executable, '-E', '-m', 'child'])",
        "subprocess.run([sys.executable, '-c', f'import subprocess; subprocess.run({child()})'])",
        "os.system('python child.py')",
        "os.spawnv(os.P_WAIT, sys.executable, child())",
        "import jax; subprocess.check_call(child())",
    ],
)
def test_a_child_has_its_peers_however_it_is_started(launch, start):
    assert launch(start) == ([2], "")


def test_the_place_is_free_again_after_each_child(launch):
    assert launch("subprocess.run(child()); subprocess.run(child()); import jax; jax.devices()") == ([2, 2, 2], "")


def test_a_child_of_a_script_that_has_the_place_is_alone_and_the_verdict_says_so(launch, job):
    counts, remark = launch("import jax; jax.devices(); subprocess.run(child())")
    assert counts == [2, 1] and "(child.py)" in remark and "another process" in remark
    assert explain(job.status) == f"The run r succeeded.\nOn worker 0: {remark}"


@pytest.mark.parametrize("script_joins", [True, False])
@pytest.mark.parametrize(
    "start",
    [
        "(process := multiprocessing.get_context('spawn').Process(target=work)).start(); process.join()",
        "(process := multiprocessing.get_context('fork').Process(target=work)).start(); process.join()",
        "multiprocessing.get_context('fork').Pool(1).apply(subprocess.call, [child()])",
        "subprocess.Popen(child()).wait()",
    ],
)
def test_a_loader_leaves_the_place_to_the_script_and_is_mentioned_only_if_nobody_took_it(launch, start, script_joins):
    counts, remark = launch(f"""
        import jax
        def work():
            jax.devices()
        if __name__ == "__main__":
            {start}
            {"jax.devices()" if script_joins else ""}
    """)
    assert (counts, "computed without JAX's peers" in remark) == (([1, 2], False) if script_joins else ([1], True))


def test_a_child_in_the_background_gets_the_place_if_it_asks(launch):
    asks = "import jax\njax.distributed.initialize()\njax.devices()"
    assert launch("import jax; subprocess.Popen(child()).wait()", asks) == ([2], "")


def test_a_child_with_a_coordinator_of_its_own_gets_nothing_of_ours(launch):
    own = "import jax\njax.distributed.initialize('elsewhere', 5)\njax.devices()"
    assert launch("import jax; jax.devices(); subprocess.run(child())", own) == ([2, 5], "")


def test_a_child_can_be_told_to_stay_alone(launch):
    assert launch("subprocess.run(child(), env={**os.environ, 'PODPLAY_PEERS': '0'})") == ([1], "")


def test_a_child_that_keeps_to_the_cpu_leaves_the_chips_to_the_script(launch):
    assert launch("subprocess.run(child()); import jax; jax.devices()", needs_chips=True) == ([1, 2], "")


WAITS = "import jax, sys\nprint(flush=True)\nsys.stdin.read()\njax.devices()"


def test_a_script_that_runs_several_times_at_once_is_independent_to_its_last_run(launch):
    source = """
        both = [subprocess.Popen(child(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in "ab"]
        for each in both:
            each.stdout.readline()
        for each in both:
            print(each.communicate()[0])
    """
    counts, remark = launch(source, WAITS)
    assert counts == [1, 1] and "at once" in remark


def test_a_script_whose_place_a_child_has_taken_is_refused(launch, job):
    source = """
        first = subprocess.Popen(child(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        first.stdout.readline()
        import jax
        jax.devices()
    """
    assert launch(source, "import jax, sys\njax.devices()\nsys.stdin.read()")[0] == []
    assert "this script's place" in job.cause[1]


def test_a_child_that_its_peers_never_met_is_named(launch):
    source = "import os, jax\njax.distributed.Client = os.abort\njax.devices()"  # as JAX does after 300 s
    assert "not come to a child process (child.py)" in launch("subprocess.run(child())", source)[1]


@pytest.mark.parametrize("start", ["sys.exit(subprocess.call(child()))", "subprocess.check_call(child())"])
def test_the_error_that_a_launcher_passes_on_is_the_cause(launch, job, start):
    launch(start, "import jax\njax.devices()\nraise ValueError('bad size')")
    assert job.cause == ("exception", "ValueError: bad size")


@pytest.mark.parametrize("start", ["sys.exit(subprocess.call(child()))", "subprocess.check_call(child())"])
def test_a_child_that_jax_aborts_for_a_peers_failure_is_not_blamed(launch, job, start):
    words = "F1231 19:46:08.957247   24586 client.h:80] Terminating process because the JAX distributed service"
    launch(start, f"import os\nprint('{words} detected fatal errors.')\nos.abort()")
    assert (job.status["cause"]["worker"], job.status["cause"]["echoes"]) == (None, [0])


def test_a_launcher_may_outlive_the_failure_of_its_child(launch, job):
    launch("subprocess.call(child())", "import jax\njax.devices()\nraise ValueError('bad size')")
    assert explain(job.status).endswith("launcher went on: ValueError: bad size") and job.cause is None


def test_the_echo_of_a_peers_failure_is_not_said_to_have_been_passed_over(launch, job):
    launch(
        "subprocess.call(child()); 1 / 0", "import jax\njax.devices()\nraise OSError('UNKNOWN: Gloo AllGather failed')"
    )
    assert job.cause[0] == "exception" and "went on" not in explain(job.status)


@pytest.fixture
def fly(tmp_path, base_env):
    """Runs a launcher on two workers with real JAX."""

    def run(source, child, **limits):
        (tmp_path / "launcher.py").write_text(PRELUDE + textwrap.dedent(source))
        (tmp_path / "child.py").write_text(textwrap.dedent(child))
        flight = start(2, {}, files=[tmp_path / "launcher.py", tmp_path / "child.py"], **limits)
        return jax_run.ending(flight), flight.logs()

    with jax_run.flights_in(tmp_path, base_env) as start:
        yield run


def test_real_children_compute_together_unless_their_arguments_differ(fly):
    source = """
        for args in (["together", os.environ["PODPLAY_OUTPUT"]], ["apart", worker]):
            subprocess.run(child(*args), check=True)
    """
    child = """
        import sys, jax
        from jax.experimental import multihost_utils
        print(sys.argv[1], multihost_utils.process_allgather(jax.numpy.ones(())).sum(), jax.process_index())
    """
    status, logs = fly(source, child)
    assert status["state"] == "succeeded", logs
    printed = [line.partition(": ")[2] for line in logs.splitlines() if "together" in line or "apart" in line]
    assert printed == ["together 2.0 0", "apart 1.0 0", "together 2.0 1", "apart 1.0 0"]
    assert "On workers 0-1: A child process (child.py)" in explain(status)


def test_a_real_child_that_hangs_is_found_at_its_line(fly):
    child = """
        import os, time, jax
        from jax.experimental import multihost_utils
        for step in range(9):
            if step == 5 and os.environ["PODPLAY_WORKER"] == "1":
                time.sleep(600)
            multihost_utils.process_allgather(jax.numpy.ones(()))
    """
    status, logs = fly("sys.exit(subprocess.call(child()))", child, hang_timeout=3)
    assert (status["cause"]["kind"], status["cause"]["worker"]) == ("hang", 1), logs
    assert "child.py:6" in status["cause"]["summary"]
