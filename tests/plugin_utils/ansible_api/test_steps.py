import inspect
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api import steps


@pytest.mark.parametrize("name", sorted(steps.STEPS.keys() - {"start_and_follow"}))
def test_every_step_names_a_function_that_takes_what_it_is_given(name, monkeypatch):
    find = steps._function
    monkeypatch.setattr(steps, "_function", lambda name: inspect.signature(find(name)).bind)
    launch = SimpleNamespace(target=SimpleNamespace(settings=SimpleNamespace(pod_state="absent")), store=None)
    assert list(steps.STEPS[name].work(launch).arguments) in (["launch"], ["target", "store"])


def test_the_table_of_steps_imports_no_verb():
    program = """if True:
        import sys
        import ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api.batching
        print([name for name in sys.modules if ".commands." in name])
    """
    done = subprocess.run([sys.executable, "-c", program], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
