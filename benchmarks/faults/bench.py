"""A pod of emulated workers and its user, and one trial on them."""

import contextlib
import fnmatch
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.faults.plan import WORKERS, Plan
from benchmarks.stage import cloud_and_user
from tests.support.emulator import Emulator
from tests.support.pods import Host, is_idle_daemon, send, with_variable
from tests.support.user import ROOT, Result, User

LIMIT = 240.0  # only keeps a broken promise from hanging the trial
JOB = Path(__file__).with_name("job.py").read_text()
_NETWORK = os.readlink("/proc/self/ns/net")
HELPER = 'FILLING = "x" * 500\n'


def _names(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def _is_in_our_network(pid: str) -> bool:
    with contextlib.suppress(OSError):
        return pid.isdigit() and os.readlink(f"/proc/{pid}/ns/net") == _NETWORK
    return False


class Bench:
    def __init__(self, cloud: Emulator, user: User) -> None:
        self.cloud, self.user, self.pace = cloud, user, 0.0

    @property
    def hosts(self) -> list[Host]:
        """None while the pod is being replaced."""
        return next(iter(list(self.cloud.hosts.values())), [])

    def launch_undisturbed(self) -> None:
        """Which also finds how long that takes just now."""
        began = time.monotonic()
        self.user.run("import unchanged; unchanged.FILLING")
        took = time.monotonic() - began
        self.pace = min(took, 1.5 * self.pace or took)  # one that had something to repair says little


@contextlib.contextmanager
def set_up(spot: bool) -> Iterator[Bench]:
    with cloud_and_user() as (cloud, user), contextlib.ExitStack() as undo:
        cloud.add("trial", f"v4-{8 * WORKERS}", schedulingConfig={"spot": spot})
        bench = Bench(cloud, user)
        for host in [] if spot else bench.hosts:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "disk", host.home], check=True)
            undo.callback(subprocess.run, ["umount", "--lazy", host.home], check=True)
            host.reboot()  # a VM has its own mounts, and sees a new one only from its next boot
            undo.callback(host.power_off)
        undo.callback(lambda: send(with_variable("HOME", user.home)))
        user.env["PYTHONPATH"] = f"{ROOT}/launcher:{ROOT}/.collections"  # this tree's podplay, even if it is a copy
        user.write("unchanged.py", HELPER)
        bench.launch_undisturbed()
        bench.pace /= 2  # it had everything to install
        yield bench


class Trial:
    def __init__(self, bench: Bench, plan: Plan) -> None:
        self.bench, self.user, self.plan = bench, bench.user, plan
        self.truth, self.store = (self.user.folder / f"{name}-{plan.number}" for name in ("truth", "store"))
        self.truth.mkdir()
        self.user.write("job.py", JOB.replace("NUMBER = None", f"NUMBER = {plan.number}"))
        self.commands: list[subprocess.Popen[bytes]] = []
        self.endings: dict[str, str] = {}  # of the scripts of runs that differ from the plan
        self.damaged: dict[Path, bytes] = {}  # with what each held
        self.is_harmless = all(fault.is_harmless for fault in plan.faults)
        self.is_struck: Callable[[], bool] = lambda: False  # whether a fault is yet to be undone
        self._before: set[str] = set()
        self._before = set(self.runs())

    def command(self, verb: str, *args: object) -> subprocess.Popen[bytes]:
        self.commands.append(self.user.background(verb, "-e", "podplay_preemption_wait=0", *args))
        return self.commands[-1]

    def ask(self, verb: str, run: str) -> Result:
        """Once the faults are over. Any exit code will do."""
        argv, user = ["podplay", verb, run, "--json", "-e", "podplay_preemption_wait=0"], self.user
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": LIMIT}
        return Result(subprocess.run(argv, cwd=user.repo, env=user.env, **options))

    def launch(self, *flags: object, ending: str | None = None) -> subprocess.Popen[bytes]:
        """Where no worker should be given up, none is given up for being slow."""
        patience = ["--heartbeat-timeout", 200 if self.is_harmless else 5, "-e", "podplay_failure_grace=1"]
        script = [self.truth, ending or self.plan.ending, self.plan.culprit]
        # These workers have no systemd, so a worker that has lost its daemon is waited for in vain.
        patience += [] if self.is_harmless else ["-e", "podplay_reconnect_timeout=30"]
        return self.command("run", "job.py", *patience, *flags, "--", *script)

    def start(self, *flags: object, ending: str | None = None) -> str:
        """A launch that comes before the faults."""
        launch = self.launch("-d", *flags, ending=ending)
        assert launch.wait(LIMIT) == 0, "an undisturbed launch failed"
        self.commands.remove(launch)
        (run,) = self.runs()
        self.endings[run] = ending or self.plan.ending
        return run

    def runs(self) -> list[str]:
        return sorted(self.names_in("runs") - self._before)

    def names_in(self, folder: str) -> set[str]:
        return {name for host in self.bench.hosts for name in _names(f"{host.root}/{folder}")}

    def on_workers(self, pattern: str) -> list[Path]:
        with contextlib.suppress(OSError):  # folders come and go
            return [path for host in self.bench.hosts for path in host.root.glob(pattern)]
        return []

    def seen(self, what: str, run: str = "*", attempt: object = "*") -> int:
        """By how many of the script's processes."""
        return len(fnmatch.filter(os.listdir(self.truth), f"{run}.{attempt}.*.{what}"))

    def has_processes(self) -> bool:
        homes = [f"HOME={host.home}\0".encode() for host in self.bench.hosts]
        for pid in filter(_is_in_our_network, _names("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
                if any(map(file.read().__contains__, homes)) and not is_idle_daemon(pid):
                    return True
        return False

    def is_commanding(self) -> bool:
        return any(command.poll() is None for command in self.commands)

    def until(self, condition: Callable[[], object], alive: Callable[[], object] | None = None) -> None:
        """Or until a fault has left nothing `alive` that could bring it about."""
        deadline, look = time.monotonic() + LIMIT, 0.0
        while not condition() and (now := time.monotonic()) < deadline:
            if now > look:
                if not (self.is_commanding() or self.is_struck() or (alive or self.has_processes)()):
                    return
                look = now + 1
            time.sleep(0.02)

    def until_printed(self, command: subprocess.Popen[bytes], sign: str) -> None:
        self.until(lambda: command.poll() is not None or sign in command.output.read_text())

    def until_quiet(self) -> None:
        deadline = time.monotonic() + LIMIT
        while self.is_commanding() or self.has_processes():
            assert time.monotonic() < deadline, f"a {'command' if self.is_commanding() else 'process'} never ended"
            time.sleep(0.4)
