"""Gives JAX its peers where it cannot find them, and reports its process index. It opens no backend itself."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

_EXIT_TIMEOUT = 20 * 86400

_unasked = False  # the call of initialize() is ours, and not the script's


def adapt(boot: Any, jax: Any) -> None:
    private, join = boot.load("jax_private"), boot.config.get("join")
    if join:
        with _hook(boot, jax, join["count"] > 1, "jax.distributed.initialize() gets no arguments from podplay"):
            jax.distributed.initialize = _with_peers(boot, jax.distributed.initialize, join)
            if private.has("initialize"):
                private.replace("initialize", jax.distributed.initialize)
            boot.report(peer=join["id"])
        # Gloo would listen wherever the host's name resolves to, which is often an address that no peer can reach.
        _preset(boot, "make_gloo", join["host"], "Collectives on the CPU may use an address that no peer can reach")
    implicit = bool(join and join["implicit"])
    alone = "JAX's process index, a fall back to the CPU, hangs and requests to profile go unnoticed"
    with _hook(boot, jax, implicit and join["count"] > 1, alone):
        private.replace("open_backends", _watched(boot, jax, private.get("open_backends"), implicit))
    with boot.optional("JAX may have other CPU devices than the pod's shape calls for"):
        _give_cpu_devices(jax)
    if "child" in boot.config:
        return
    with boot.optional(boot.load("sigterm").LOSS):
        boot.load("sigterm").adapt(boot)
    if boot.config.get("compile_cache"):
        with boot.optional(boot.load("cache").LOSS):
            boot.load("cache").adapt(boot, jax)


def _cpu_settings(jax: Any) -> dict[str, Any]:
    return dict(getattr(getattr(jax, "config", None), "values", {}))


def _give_cpu_devices(jax: Any) -> None:
    """Applies the variable, which JAX 0.5 ignores."""
    if (devices := os.environ.get("JAX_NUM_CPU_DEVICES")) and _cpu_settings(jax).get("jax_num_cpu_devices") == -1:
        jax.config.update("jax_num_cpu_devices", int(devices))


def _give_cpu_collectives(jax: Any) -> None:
    """Turns on collectives, which JAX 0.5 lacks by default and can have only after joining its peers."""
    if _cpu_settings(jax).get("jax_cpu_collectives_implementation", "") in (None, "none"):
        chosen = os.environ.get("JAX_CPU_COLLECTIVES_IMPLEMENTATION", "gloo")
        jax.config.update("jax_cpu_collectives_implementation", chosen)


def _check_cpu_devices(boot: Any, jax: Any, found: int) -> None:
    """Refuses a count that neither we nor the script chose."""
    given = os.environ.get("JAX_NUM_CPU_DEVICES", "")
    if given.isdigit() and found not in (int(given), _cpu_settings(jax).get("jax_num_cpu_devices")):
        boot.refuse(
            f"JAX {jax.__version__} cannot imitate the pod's devices: it has {found} of the {given} CPU devices of "
            "this process. Use JAX 0.5 or newer."
        )


@contextlib.contextmanager
def _hook(boot: Any, jax: Any, needed: bool, loss: str) -> Iterator[None]:
    if not needed:
        with boot.optional(loss):
            yield
        return
    try:
        yield
    except Exception as error:
        boot.refuse(
            f"JAX {getattr(jax, '__version__', '')} cannot be given its peers ({error}), "
            "so each process would compute alone."
        )


def _watched(boot: Any, jax: Any, open_backends: Any, implicit: bool) -> Any:
    opened = False
    opening = threading.RLock()
    private, place = boot.load("jax_private"), boot.load("place")

    @functools.wraps(open_backends)
    def backends(*args: Any, **kwargs: Any) -> Any:
        nonlocal opened
        if not opened and boot.is_fork():
            opened = True
            if implicit and not private.joined():
                place.note_worker(boot)
        if opened:
            return open_backends(*args, **kwargs)
        with opening:
            if implicit and not opened and not private.joined():
                _join_unasked(boot, jax)
            if implicit and not opened and boot.in_main_process():
                with boot.optional("Collectives on the CPU may fail"):
                    _give_cpu_collectives(jax)
            found = open_backends(*args, **kwargs)
            if not opened:
                opened = True
                if boot.in_main_process():
                    _announce(boot, jax)
        return found

    return backends


def _with_peers(boot: Any, initialize: Any, join: dict[str, Any]) -> Any:
    import inspect

    signature = inspect.signature(initialize)
    signature.bind_partial(coordinator_address=None, num_processes=None, process_id=None)  # raises if one is gone

    @functools.wraps(initialize)
    def with_peers(*args: Any, **kwargs: Any) -> None:
        given = {key: value for key, value in signature.bind(*args, **kwargs).arguments.items() if value is not None}
        place, is_child = boot.load("place"), "child" in boot.config
        has_own_coordinator = "coordinator_address" in given or "JAX_COORDINATOR_ADDRESS" in os.environ
        if is_child and (boot.is_fork() or has_own_coordinator or not place.take(boot)):
            initialize(*args, **kwargs)
            return
        if is_child and not (_unasked or boot.in_main_process()):
            boot.take_over()
        if not (is_child or boot.is_fork()):
            place.keep(boot)
        ours = {"num_processes": join["count"], "process_id": join["id"], "cluster_detection_method": "deactivate"}
        if "coordinator_address" not in given:
            address = join["address"] or _free_local_address()
            ours.update(coordinator_address=address, coordinator_bind_address=join["bind"] or address)
        with place.waiting(boot) if is_child else contextlib.nullcontext():
            initialize(**{**{key: value for key, value in ours.items() if key in signature.parameters}, **given})

    return with_peers


def _free_local_address() -> str:
    import socket

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _join_unasked(boot: Any, jax: Any) -> None:
    global _unasked
    place, is_candidate = boot.load("place"), not boot.in_main_process()
    if is_candidate and not place.take_unasked(boot, jax):
        return
    _unasked, handler = True, signal.getsignal(signal.SIGTERM)
    # On a TPU this script would have no barrier at its exit, so a process that ends late must not run into a limit.
    for name in ("make_service", "make_client"):
        _preset(boot, name, _EXIT_TIMEOUT, "A process that ends minutes after the others may fail")
    jax.distributed.initialize()
    # initialize() takes SIGTERM for itself. On a TPU this script would have kept it.
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
    if is_candidate and place.stays(boot, jax):
        boot.take_over()


def _preset(boot: Any, name: str, value: object, loss: str) -> None:
    """Gives a function of jaxlib an argument that JAX has no setting for."""
    private = boot.load("jax_private")

    def preset(*args: Any, **kwargs: Any) -> Any:
        try:
            return real(*args, **{**kwargs, private.ARGUMENTS[name]: value})
        except TypeError:
            boot.say(f"{loss}, as jaxlib no longer takes `{private.ARGUMENTS[name]}`. The job goes on.")
            return real(*args, **kwargs)

    with boot.optional(loss):
        real = private.get(name)
        private.replace(name, preset)


def _announce(boot: Any, jax: Any) -> None:
    private, backend, devices = boot.load("jax_private"), None, 0
    with boot.optional("JAX's process index and a fall back to the CPU go unnoticed"):
        client = private.get("default_backend")()
        backend, devices = client.platform, len(client.local_devices())
        boot.report(process=client.process_index(), backend=backend)
    with boot.optional("An error that names this process cannot be traced to its worker"):
        # The coordination service knows a process by its own number, which on a TPU is not the process index.
        boot.report(peer=private.get("peer"))
    if boot.config.get("profile"):  # before the recorder, so that finishing a trace at the exit is not taken for a hang
        with boot.optional("`podplay profile` cannot trace this task"):
            boot.load("profile").listen(boot, jax)
    if boot.config.get("flight"):
        with boot.optional(boot.load("recorder").LOSS):
            boot.load("recorder").start(boot, jax, private.get("default_backend")())
    if backend == "cpu" and boot.config.get("needs_chips"):
        boot.refuse("JAX fell back to the CPU.", "cpu")
    if backend == "cpu":
        _check_cpu_devices(boot, jax, devices)
