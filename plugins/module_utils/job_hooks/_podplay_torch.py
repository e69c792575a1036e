"""Gives torchrun its peers and gloo its interface, and makes the failure of a rank below torchrun the task's."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Iterator
from json import dumps, loads
from typing import Any

_LOSS = "The verdict may not say which of torchrun's ranks failed first"
_SIOCGIFADDR = 0x8915  # Linux's
_HEAD_START = 1.0
_TORCHRUN_PATIENCE = 30  # its own seconds from TERM to KILL
# A torchrun with one of these has been told where to meet, or to stay alone.
_OWN_RENDEZVOUS = re.compile(r"--(standalone|master-addr|rdzv-(endpoint|backend)|nnodes[= ]1(:1)?(?!\S))")
_OF_THE_NETWORK = re.compile(r"gloo|nccl|Dist\w*Error|SIGABRT", re.IGNORECASE)  # NCCL's watchdog aborts


def _may_be_an_echo(error: dict[str, Any]) -> bool:
    return bool(_OF_THE_NETWORK.search(error["text"]))


def yield_to_the_cause(error: dict[str, Any]) -> None:
    """Holds back what may be an echo. A rank that fails often closes its connections first, and a stop would silence it."""
    if _may_be_an_echo(error):
        with contextlib.suppress(ValueError):  # off the main thread
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(_HEAD_START)


def choose_interface(address: str) -> None:
    """Has gloo listen at this address. It would take the one of the host's name, which a peer often cannot reach."""
    if sys.platform != "linux":
        return
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, os.fsencode(name).ljust(40, b"\0"))
                if socket.inet_ntoa(answer[20:24]) == address:
                    os.environ.setdefault("GLOO_SOCKET_IFNAME", name)


def _is_torchrun() -> bool:
    """Returns False in another launcher that builds on torchrun's code, and has settings of its own."""
    name = getattr(sys.modules["__main__"].__spec__, "name", None) or os.path.basename(sys.argv[0])
    return name in ("torchrun", "torch.distributed.run", "torch.distributed.launch")


def _has_own_rendezvous() -> bool:
    flags = re.split(r"\.py(?!\S)", " ".join(sys.argv[1:]))[0]  # the rest is the script's
    variables = [f"--{name[4:].lower()}={value}" for name, value in os.environ.items() if name.startswith("PET_")]
    return bool(_OWN_RENDEZVOUS.search(" ".join([flags, *variables]).replace("_", "-")))


def _devices(boot: Any) -> str:
    """Returns the number of ranks for a task that was laid out for JAX."""
    has_gpus = boot.config["needs_chips"] and sys.modules["torch"].cuda.is_available()
    return "gpu" if has_gpus else os.environ.get("JAX_NUM_CPU_DEVICES", "1")


def _give_peers(boot: Any, join: dict[str, Any]) -> None:
    """Sets the defaults of torchrun's flags, which it reads from PET_ variables."""
    defaults = {"NPROC_PER_NODE": _devices(boot)}
    if join["address"]:
        host, _, port = join["address"].rpartition(":")
        defaults.update(NNODES=join["count"], NODE_RANK=join["id"], MASTER_ADDR=host, MASTER_PORT=port)
    if (line := boot.config.get("line")) and line["grace"] > _TORCHRUN_PATIENCE:
        defaults["SHUTDOWN_TIMEOUT"] = str(round(line["grace"]))
    for name, value in defaults.items():
        os.environ.setdefault(f"PET_{name}", str(value))


def adapt_launcher(boot: Any, launcher: Any) -> None:
    """Hooks `torch.distributed.launcher.api`, which torchrun imports before it reads its flags."""
    join = boot.config.get("join")
    if _is_torchrun():
        _refuse_in_a_rank(boot)
        if join and not _has_own_rendezvous():
            _give_peers(boot, join)
        elif not (_has_own_rendezvous() or "PJRT_DEVICE" in os.environ):
            boot.say("torchrun gets no peers, as this job was set up for JAX. Use --framework torch.")
    if join:
        with boot.optional(_LOSS):
            launcher.launch_agent = _watched(boot, launcher.launch_agent)


def _refuse_in_a_rank(boot: Any) -> None:
    if boot.config.get("torch") == "rank" and os.environ.get("LOCAL_WORLD_SIZE") != "1":
        boot.take_over()
        boot.refuse(
            "This script runs once for each device, so it must not start ranks of its own. To run it once on each "
            "worker, name torchrun in --command, or give --chips-per-process all the chips of a worker."
        )


def _watched(boot: Any, launch_agent: Any) -> Any:
    @functools.wraps(launch_agent)
    def watched(config: Any, entrypoint: Any, *args: Any, **kwargs: Any) -> Any:
        _refuse_in_a_rank(boot)
        with contextlib.ExitStack() as stack:
            if isinstance(entrypoint, str):  # a function would run under multiprocessing
                with boot.optional(_LOSS):
                    stack.enter_context(_Ranks(boot, may_restart=config.max_restarts > 0).watching())
            return launch_agent(config, entrypoint, *args, **kwargs)

    return watched


def tell_torchrun(boot: Any, how: str, error: dict[str, Any]) -> None:
    """Passes a rank's failure to its torchrun, which alone knows whether another rank died before it."""
    with open(os.open(boot.config["torchrun"]["fifo"], os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as fifo:
        fifo.write(dumps([os.getpid(), how, error]).encode() + b"\n")


class _Ranks:
    """Finds the first failure among a torchrun's ranks, of which torchrun itself would report only an exit code."""

    def __init__(self, boot: Any, may_restart: bool) -> None:
        self._boot, self._may_restart = boot, may_restart
        self._told: dict[int, tuple[str, dict[str, Any]]] = {}  # by pid, in the order of arrival
        self._judged: Any = None  # the group of ranks whose end is explained. A restart makes a new group
        self._cause: tuple[str, dict[str, Any]] | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        groups = sys.modules["torch.distributed.elastic.multiprocessing.api"].SubprocessContext
        child_failed = sys.modules["torch.distributed.elastic.multiprocessing.errors"].ChildFailedError
        boot, wait, close = self._boot, groups.wait, groups.close
        path = f"{boot.config['control']}-ranks-{boot.config['task']}-{os.getpid()}"
        os.mkfifo(path, 0o600)
        self._fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        boot.config["torchrun"] = {"pid": os.getpid(), "fifo": path}  # which children inherit
        if not boot.in_main_process():
            boot.take_over()
        signal.signal(boot.config["stack_signal"], signal.SIG_IGN)  # a stall is in the ranks' stacks
        groups.wait, groups.close = self._looking(wait, False), self._looking(close, True)
        try:
            yield
        except child_failed:
            self._report()
            raise
        finally:
            groups.wait, groups.close = wait, close
            os.close(self._fifo)
            os.unlink(path)

    def _looking(self, method: Any, is_closing: bool) -> Any:
        def look_first(group: Any, *args: Any, **kwargs: Any) -> Any:
            if group is not self._judged:
                judged, self._judged = self._judged, group  # so that a hook that does not fit is tried once
                with self._boot.optional(_LOSS):
                    if not self._judge(group, is_closing):
                        self._judged = judged
            return method(group, *args, **kwargs)

        return look_first

    def _judge(self, group: Any, is_closing: bool) -> bool:
        """Returns whether the group has ended. Once torchrun closes it, its ranks die of torchrun's own signals."""
        ranks = {each.proc.pid: group.envs[local]["RANK"] for local, each in group.subprocess_handlers.items()}
        codes = {each.proc.pid: each.proc.poll() for each in group.subprocess_handlers.values()}
        with contextlib.suppress(BlockingIOError):
            for pid, how, error in map(loads, os.read(self._fifo, 1 << 20).splitlines()):
                self._told[pid] = how, error
        failures = [_end(ranks[pid], code) for pid, code in codes.items() if code and pid not in self._told]
        for pid, (how, error) in self._told.items():
            if pid in ranks:
                failures.append((how, error) if error["text"] else _end(ranks[pid], error["code"]))
        roots = [failure for failure in failures if not _may_be_an_echo(failure[1])]
        if not (roots or is_closing):
            return False
        self._cause = next(iter(roots + failures), None)
        if not self._may_restart:
            self._report()
        return True

    def _report(self) -> None:
        if self._cause:
            (how, error), self._cause = self._cause, None
            self._boot.failing(how, 1, described={**error, "code": 1})  # torchrun's own exit code


def _end(rank: str, code: int) -> tuple[str, dict[str, Any]]:
    """Describes the end of a rank that left no message."""
    if code > 0:
        return "exit", {"text": f"Rank {rank} exited with {code}.", "cut": []}
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return "signal", {"text": f"Rank {rank} was killed by {name}.", "cut": []}
