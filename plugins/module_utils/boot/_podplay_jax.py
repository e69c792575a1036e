"""Gives JAX its peers where it cannot find them, and reports its process index. It opens no backend itself."""

from __future__ import annotations

import functools
import json
import os
import signal
import sys
import threading
import time
from typing import Any

_EXIT_PATIENCE = 20 * 86400


def adapt(boot: Any, jax: Any) -> None:
    bridge: Any = sys.modules["jax._src.xla_bridge"]
    distributed: Any = sys.modules["jax._src.distributed"]
    join = boot.config.get("join")
    if join:
        jax.distributed.initialize = distributed.initialize = _with_peers(distributed.initialize, join)
        # Gloo would listen wherever the host's name resolves to, which is often an address that no peer can reach.
        _preset("make_gloo_tcp_collectives", hostname=join["host"])
    open_backends = bridge.backends
    opened = False
    opening = threading.RLock()

    @functools.wraps(open_backends)
    def backends() -> Any:
        nonlocal opened
        if opened or not boot.in_main_process():
            return open_backends()
        with opening:
            if join and join["implicit"] and distributed.global_state.client is None:
                _join_unasked(distributed)
            found = open_backends()
            if not opened:
                opened = True
                # Not jax.default_backend(): we are inside its cache, which newer JAX refuses to enter twice.
                _announce(boot, jax, bridge._get_backend_uncached())
        return found

    bridge.backends = backends


def _with_peers(initialize: Any, join: dict[str, Any]) -> Any:
    import inspect

    signature = inspect.signature(initialize)

    @functools.wraps(initialize)
    def with_peers(*args: Any, **kwargs: Any) -> None:
        given = {key: value for key, value in signature.bind(*args, **kwargs).arguments.items() if value is not None}
        ours = {"num_processes": join["count"], "process_id": join["id"], "cluster_detection_method": "deactivate"}
        if "coordinator_address" not in given:
            address = join["address"] or _free_local_address()
            ours.update(coordinator_address=address, coordinator_bind_address=join["bind"] or address)
        initialize(**{**{key: value for key, value in ours.items() if key in signature.parameters}, **given})

    return with_peers


def _free_local_address() -> str:
    import socket

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _join_unasked(distributed: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    # On a TPU this script would have no barrier at its exit, so a process that ends late must not run into a limit.
    for side in ("service", "client"):
        _preset(f"get_distributed_runtime_{side}", shutdown_timeout=_EXIT_PATIENCE)
    distributed.initialize()
    # initialize() takes SIGTERM for itself. On a TPU this script would have kept it.
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def _preset(function: str, **fixed: Any) -> None:
    """Gives a function of jaxlib arguments that JAX has no setting for."""
    for name in ("jaxlib._jax", "jaxlib.xla_extension"):
        module: Any = sys.modules.get(name)
        if real := getattr(module, function, None):
            setattr(module, function, lambda *args, real=real, **kwargs: real(*args, **{**kwargs, **fixed}))
            return


def _announce(boot: Any, jax: Any, client: Any) -> None:
    backend = client.platform
    # The coordination service knows a process by its own number, which on a TPU is not the process index.
    peer = sys.modules["jax._src.distributed"].global_state.process_id
    boot.report(process=client.process_index(), peer=peer, backend=backend)
    if boot.config.get("profile"):
        threading.Thread(target=_serve_profiles, args=(boot, jax), name="podplay-profile", daemon=True).start()
    if backend == "cpu" and boot.config.get("needs_chips"):
        print("podplay: JAX fell back to the CPU.", file=sys.stderr)
        boot.flush()
        boot.report(failure="cpu")
        raise RuntimeError("podplay: JAX fell back to the CPU.")


def _serve_profiles(boot: Any, jax: Any) -> None:
    """Traces on request. A FIFO in the run's folder needs no port, and no XProf on the worker."""
    requests = f"{boot.config['control']}-profile-{boot.config['task']}"
    if not os.path.exists(requests):
        os.mkfifo(requests)
    with open(os.open(requests, os.O_RDWR)) as lines:
        boot.report(profiling=True)
        for request in map(json.loads, lines):
            try:
                with jax.profiler.trace(request["folder"]):
                    time.sleep(request["seconds"])
                problem = None
            except Exception as error:  # the script may be tracing already
                problem = str(error)
            with open(request["folder"] + ".part", "w") as answer:
                json.dump({"problem": problem}, answer)
            os.replace(answer.name, request["folder"] + ".json")
