"""The faults. Each returns whether it had anything to hit, and leaves in `undo` what ends it."""

import contextlib
import random
import signal
import subprocess
import threading
from pathlib import Path

from benchmarks.faults.bench import Trial
from benchmarks.faults.plan import Fault
from tests.support.emulator import Refused
from tests.support.pods import Host, alive, below, send

_NAMES = {"supervisor": "podplay-run"}
_FILES = {
    "checkout": ["projects/*/*/tree/.git/**/*", "projects/*/*/tree/unchanged.py"],
    "agent": ["agent/*/files", "agent/**/*.py"],
    "environment": ["projects/*/*/envs/*/podplay.json", "resolutions/*"],
}
_sshd = threading.Lock()


def _read(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text().strip()
    return ""


def role(pid: int) -> str:
    if (name := _read(pid, "comm")).startswith("podplay-"):
        return name
    return "podplay-task" if "PODPLAY_OUTPUT=" in _read(pid, "environ") else "podplay-agent"


def _processes(trial: Trial, fault: Fault, host: Host) -> list[int]:
    if fault.target in ("launcher", "controller"):
        ours = [command.pid for command in trial.commands if command.poll() is None][-1:]
        return ours + below(ours[0]) if ours and fault.target == "controller" else ours
    names = [_NAMES.get(name, f"podplay-{name}") for name in fault.target.split("+")]
    return [pid for pid in host.processes(True) if fault.target == "worker" or role(pid) in names]


def kill(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    pids = _processes(trial, fault, host)
    send(pids, signal.SIGSTOP)  # so that none lives to see another die
    send(pids)
    return bool(pids)


def freeze(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    pids = _processes(trial, fault, host)
    marks = {pid: _read(pid, "stat").rpartition(")")[2].split()[19:20] for pid in pids}  # a pid may be used again
    send(pids, signal.SIGSTOP)
    undo.callback(lambda: send([pid for pid in pids if alive(pid) and _is_born(pid, marks[pid])], signal.SIGCONT))
    return bool(pids)


def _is_born(pid: int, mark: list[str]) -> bool:
    return _read(pid, "stat").rpartition(")")[2].split()[19:20] == mark


def _boot(trial: Trial, host: Host) -> None:
    with _sshd:
        if host in trial.bench.hosts and host.server.poll() is not None:
            host.start()


def sshd(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    with _sshd:
        host.power_off() if fault.kind == "power" else host.stop()
    undo.callback(_boot, trial, host)
    return True


def link(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    """On loopback a worker's own connections come from 127.0.0.1, so this cuts those that are made to it."""
    table, addresses = f"cut{fault.seed}", f"{{ {host.address}, {host.also[0]} }}"
    rules = f"type filter hook input priority 0; ip daddr {addresses} drop; ip saddr {addresses} drop;"
    subprocess.run(["nft", "-f", "-"], input=f"table ip {table} {{\nchain cut {{ {rules} }}\n}}", text=True, check=True)
    undo.callback(subprocess.run, ["nft", "delete", "table", "ip", table], check=True)
    return True


def disk(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    path = host.home / f"filler{fault.seed}"
    with contextlib.suppress(OSError), path.open("wb", 0) as filler:
        while filler.write(bytes(1 << 20)):
            pass
    undo.callback(path.unlink, missing_ok=True)
    return True


def damage(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    """A power cut leaves a file that was just written empty."""
    folder, patterns = host.root, _FILES.get(fault.target, [f"runs/{run}/**/*.json" for run in trial.runs()])
    if fault.target == "home":
        folder = trial.user.home / ".local/state/podplay"
        patterns = [f"runs/{run}/run.json" for run in trial.runs()] or [
            "resolutions/*",
            "code/names/*",
            "access/*.json",
        ]
    with contextlib.suppress(OSError):
        if files := sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file()):
            path = random.Random(fault.seed).choice(files)
            trial.damaged.setdefault(path, path.read_bytes())
            path.write_text("" if fault.kind == "empty" else "{garbage")
            return True
    return False


def rival(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    trial.launch("--name", "rival")
    return True


def api(trial: Trial, fault: Fault, host: Host, undo: contextlib.ExitStack) -> bool:
    cloud, dice = trial.bench.cloud, random.Random(fault.seed)
    cloud.trouble = lambda method, path: Refused(dice.choice([429, 500, 503]), "Trouble")
    undo.callback(setattr, cloud, "trouble", lambda method, path: None)
    return True


STRIKES = {each.__name__: each for each in (kill, freeze, sshd, link, disk, rival, api)}
STRIKES |= {"power": sshd, "empty": damage, "garble": damage}
