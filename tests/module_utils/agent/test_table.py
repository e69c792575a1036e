"""What mypy cannot see of the agent's table."""

import subprocess
from pathlib import Path

from ansible_collections.podplay.tpu.plugins import module_utils
from ansible_collections.podplay.tpu.plugins.module_utils.agent.table import HANDLERS
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import calls

from tests.support.pods import WORKER_PYTHON


def test_every_call_has_a_name_of_its_own_and_a_function():
    names = [call.name for call in vars(calls).values() if isinstance(call, calls.Call)]
    assert sorted(names) == sorted(HANDLERS)


def test_an_agent_starts_without_any_call_and_no_call_builds_the_types():
    program = """if True:
        import pkgutil, sys
        sys.path.insert(0, sys.argv[1])
        import module_utils.agent.server
        from module_utils import handlers
        print(*sorted(name for name in sys.modules if name.startswith("module_utils.handlers.")))
        for module in pkgutil.iter_modules(handlers.__path__):
            getattr(handlers, module.name)
        print(*sorted(name.rpartition(".")[2] for name in sys.modules if name.startswith("module_utils.protocol.")))
    """
    argv = [WORKER_PYTHON, "-I", "-S", "-B", "-c", program, Path(module_utils.__file__).parents[1]]
    assert subprocess.check_output(argv, text=True).splitlines() == [
        "module_utils.handlers.context",
        "calls desired_state metrics policy redaction shapes states wire",
    ]
