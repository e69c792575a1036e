"""Tells the launcher how to log in to one worker or forward its ports, or prints an SSH configuration."""

from __future__ import annotations

import contextlib
import os
import shlex
from typing import NotRequired

from ...module_utils.protocol import calls
from ..cloud.connection import connect
from ..model.errors import PodplayError
from ..model.pod import Worker
from ..model.target import Result, Target
from ..output import report
from ..store.repository import RunRepository
from ..transport.ssh import config_entry


class Program(Result):
    argv: list[str]
    cwd: NotRequired[str]


class Config(Result):
    config: str


def _reach(target: Target, verb: str) -> Worker:
    settings = target.settings
    chosen = target.pod().select(settings.worker)
    if len(chosen) > 1 and settings.worker != "all":
        raise PodplayError(f"`{verb}` goes to one worker. For several, use `podplay exec`.")
    if chosen[0].plugin:
        raise PodplayError(f"{chosen[0].name} is not reached by ssh. `podplay exec` runs a command there.")
    with contextlib.closing(connect(target)) as fleet:
        (worker,) = fleet.some([chosen[0].number])
        fleet.call(calls.HELLO, {}, [worker]).all()
    return worker


def _tunnel(word: str) -> str:
    """Returns the value of ssh's -L for PORT or LOCAL:REMOTE. A longer form is ssh's own."""
    if word.count(":") > 1:
        return word
    ports = word.split(":")
    if not all(port.isascii() and port.isdigit() and 0 < int(port) < 2**16 for port in ports):
        raise PodplayError(f"'{word}' is not a port. Give PORT, or LOCAL:REMOTE for another port on this machine.")
    return f"127.0.0.1:{ports[0]}:localhost:{ports[-1]}"


def _login(argv: list[str], tunnels: list[str], *options: str) -> list[str]:
    # On a shared connection a forwarded port would outlive this login.
    own = ["-o", "ControlPath=none", "-o", "ExitOnForwardFailure=yes"] if tunnels else []
    return [argv[0], *options, *own, *(f"-L{tunnel}" for tunnel in tunnels), *argv[1:]]


def _hand_over(program: Program) -> Program:
    if not report.send(handover=program):
        report.output(shlex.join(program["argv"]))
    return program


def ssh(target: Target, store: RunRepository) -> Program | Config:
    settings = target.settings
    if settings.ssh_config:
        return _configuration(target)
    tunnels, worker = list(map(_tunnel, settings.forward)), _reach(target, "ssh")
    line = settings.argv[0] if len(settings.argv) == 1 else shlex.join(settings.argv)
    if worker.ssh:
        return _hand_over(Program(changed=False, argv=[*_login(worker.ssh, tunnels), *filter(None, [line])]))
    shell = [os.environ.get("SHELL", "sh"), *(["-c", line] if line else [])]
    return _hand_over(Program(changed=False, argv=shell, cwd=os.path.expanduser(worker.config["home"])))


def forward(target: Target, store: RunRepository) -> Result:
    if not (tunnels := list(map(_tunnel, target.settings.forward))):
        raise PodplayError("Name the port to forward, as in `podplay forward 6006`.")
    worker = _reach(target, "forward")
    for *_, here, _, there in (tunnel.split(":") for tunnel in tunnels):
        if worker.ssh:
            report.say(f"Port {there} of worker {worker.number} is at localhost:{here}, until Ctrl-C.")
        else:
            report.say(f"Worker {worker.number} is this machine, so its port is at localhost:{there} already.")
    if not worker.ssh:
        return {"changed": False}
    return _hand_over(Program(changed=False, argv=_login(worker.ssh, tunnels, "-N")))


def _configuration(target: Target) -> Config:
    with contextlib.closing(connect(target)) as fleet:  # which lets the user's key in, and learns the host keys
        chosen = fleet.pod.select(target.settings.worker)
        if not all(worker.ssh for worker in chosen):
            raise PodplayError(
                f"The workers of {fleet.pod.name} are not reached by ssh, so there is nothing to configure."
            )
        fleet.call(calls.HELLO, {}, chosen).all()
    text = "\n\n".join(config_entry(f"{fleet.pod.name}-{worker.number}", worker.ssh or []) for worker in chosen)
    report.output(text)
    return {"changed": False, "config": text}
