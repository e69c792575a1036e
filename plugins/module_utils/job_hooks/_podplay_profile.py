"""Traces on request. A FIFO in the run's folder needs no port, and no XProf on the worker."""

from __future__ import annotations

import atexit
import json
import os
import threading
from typing import Any

WRITING = 600.0  # the longest that JAX may take to write a trace


def listen(boot: Any, jax: Any) -> None:
    ending, tracing = threading.Event(), threading.Lock()

    def serve() -> None:
        requests = f"{boot.config['control']}-profile-{boot.config['task']}"
        if not os.path.exists(requests):
            os.mkfifo(requests)
            boot.hand_to_owner(requests)
        with open(os.open(requests, os.O_RDWR)) as lines:
            boot.report(profiling=True)
            for request in map(json.loads, lines):
                with tracing:
                    if not ending.is_set():
                        trace(request["folder"], request["seconds"])

    def trace(folder: str, seconds: float) -> None:
        try:
            with jax.profiler.trace(folder):
                ending.wait(seconds)
            problem = None
        except Exception as error:  # the script may be tracing already
            problem = str(error)
        with open(folder + ".part", "w") as answer:
            json.dump({"problem": problem}, answer)
        os.replace(answer.name, folder + ".json")

    def finish() -> None:
        """Ends a trace, as a thread inside JAX aborts a finalising Python."""
        if boot.in_main_process():
            ending.set()
            tracing.acquire(timeout=WRITING)

    atexit.register(finish)
    threading.Thread(target=serve, name="podplay-profile", daemon=True).start()
