"""The handlers of an agent's calls. Each module is imported when it is first used, so that an agent starts fast."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import access as access
    from . import check_idle as check_idle
    from . import claim_and_inspect as claim_and_inspect
    from . import collect as collect
    from . import context as context
    from . import cp as cp
    from . import execute as execute
    from . import find_runs as find_runs
    from . import host as host
    from . import inspection as inspection
    from . import install as install
    from . import operate as operate
    from . import preflight as preflight
    from . import prune as prune
    from . import session as session
    from . import stop_run as stop_run
    from . import tail as tail
else:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.{name}")
