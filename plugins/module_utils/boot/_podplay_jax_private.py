"""Every private name of JAX that podplay uses. tests/module_utils/boot/test_bootstrap.py tries each on the installed JAX."""

from __future__ import annotations

import sys
import types
from typing import Any

_JAXLIB = ("jaxlib._jax", "jaxlib.xla_extension")

# Our word for a thing: the modules that have held it, and its path there.
NAMES = {
    "open_backends": (("jax._src.xla_bridge",), "backends"),
    # Not jax.default_backend(): we ask from inside its cache, which newer JAX refuses to enter twice.
    "default_backend": (("jax._src.xla_bridge",), "_get_backend_uncached"),
    "initialize": (("jax._src.distributed",), "initialize"),
    "client": (("jax._src.distributed",), "global_state.client"),
    "peer": (("jax._src.distributed",), "global_state.process_id"),
    "exit_barrier": (("jax._src.api",), "clean_up"),
    "catch_term": (("jax._src.distributed",), "global_state.initialize_preemption_sync_manager"),
    "notices": (("jax._src.distributed",), "global_state.preemption_sync_manager"),
    "find_cache": (("jax._src.compilation_cache",), "_get_cache"),
    "read_cache": (("jax._src.compiler",), "_cache_read"),
    "write_cache": (("jax._src.compiler",), "_cache_write"),
    "make_gloo": (_JAXLIB, "make_gloo_tcp_collectives"),
    "make_service": (_JAXLIB, "get_distributed_runtime_service"),
    "make_client": (_JAXLIB, "get_distributed_runtime_client"),
}
# The argument that we give each of these, for which JAX has no setting.
ARGUMENTS = {"make_gloo": "hostname", "make_service": "shutdown_timeout", "make_client": "shutdown_timeout"}


def _place(name: str) -> tuple[Any, str]:
    modules, path = NAMES[name]
    *steps, last = path.split(".")
    for module in modules:
        holder: Any = sys.modules.get(module)
        for step in steps:
            holder = getattr(holder, step, None)
        if hasattr(holder, last):
            return holder, last
    raise LookupError(f"there is no {modules[0]}.{path}")


def has(name: str) -> bool:
    try:
        _place(name)
    except LookupError:
        return False
    return True


def get(name: str) -> Any:
    return getattr(*_place(name))


def replace(name: str, value: Any) -> None:
    setattr(*_place(name), value)


def quiet_and_first(function: Any) -> Any:
    """A copy of one of the compiler's functions that warns of nothing, and takes this process for process 0."""
    stand_ins = {
        "distributed": types.SimpleNamespace(global_state=types.SimpleNamespace(process_id=0)),
        "warnings": types.SimpleNamespace(warn=lambda *_, **__: None),
    }
    if missing := set(stand_ins) - set(function.__globals__):
        raise LookupError(f"{function.__module__} has no {min(missing)}")
    names = {**function.__globals__, **stand_ins}
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def joined() -> bool:
    """Whether this process is connected to a coordinator."""
    public = getattr(sys.modules.get("jax.distributed"), "is_initialized", None)
    return bool(public() if public else has("client") and get("client") is not None)
