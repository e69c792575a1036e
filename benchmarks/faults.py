"""Launches with one fault each, at a random moment: `make faults`, or `make faults ARGS="--first 17 --launches 1"`.

A launch's number seeds its fault, victim, moment and job. A moment is a phase of the launch and a delay into it, so that
the short phases are hit as often as the long ones. What it hits exactly also depends on the machine's speed.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.stage import cloud_and_user, isolate
from tests.support.emulator import Emulator, Refused
from tests.support.jobs import script
from tests.support.pods import Host, below, eventually, send
from tests.support.user import User

WORKERS = 2
JOB = script("""
    truth = f"{sys.argv[1]}/{os.environ['PODPLAY_RUN']}.{me}"
    open(truth + ".began", "w").close()
    import fcntl
    chip = open(f"{sys.argv[1]}/chip{me}", "w")
    try:
        fcntl.flock(chip, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        open(truth + ".overlapped", "w").close()
    for line in range(30):
        print(me, line, "x" * 500)
        assert (str(me), line) != (sys.argv[2], 20)
        time.sleep(0.05)
    open(truth + ".ended", "w").close()
""")
# Each phase, with the longest delay into it as a share of an undisturbed launch.
PHASES = {"inventory": 0.4, "claim": 0.06, "checkout": 0.05, "gate": 0.04, "barrier": 0.01, "job": 0.3, "end": 0.05}
SUPERVISED = ("barrier", "job", "end")
# Each fault, with the phases in which there is something for it to hit.
FAULTS = {
    **dict.fromkeys(("controller", "sshd", "link", "disk", "power"), tuple(PHASES)),
    **dict.fromkeys(("supervisor", "record"), SUPERVISED),
    "checkout": ("inventory", "claim", "checkout", "gate"),
    "rival": ("inventory", "claim"),
    "api": ("inventory", "job"),
}
HARMLESS = ("controller", "sshd", "rival", "api")  # a job that has started everywhere must end as it would have


class Trial:
    def __init__(self, cloud: Emulator, user: User, number: int, pace: float) -> None:
        self.cloud, self.user, self.random = cloud, user, random.Random(number)
        self.hosts: list[Host] = cloud.workers("trial")
        self.fault = list(FAULTS)[number % len(FAULTS)]
        self.victim = self.random.choice(self.hosts)
        self.failing = self.random.choice(["none", "none", "none", "1"])
        self.phase = self.random.choice(FAULTS[self.fault])
        self.delay = self.random.uniform(0, PHASES[self.phase]) * pace
        self.truth = user.folder / f"truth-{number}"
        self.truth.mkdir()
        user.write("job.py", f"{JOB}# {number}")
        self.launches: list[subprocess.Popen[bytes]] = []

    def launch(self) -> None:
        limits = ["--heartbeat-timeout", "3", "-e", "podplay_failure_grace=1 podplay_preemption_wait=0"]
        self.launches.append(self.user.background("run", "job.py", *limits, "--", self.truth, self.failing))

    def reached(self) -> bool:
        first = self.launches[0]
        if self.phase == "barrier":
            return any(self.victim.root.glob("unfinished/*"))
        # What the command prints just before a phase.
        sign = {"inventory": "", "claim": "Code:", "checkout": "\nuv ", "gate": "\nvenv ", "job": "\nstart "}
        return sign.get(self.phase, f"[w1] 1 {28 if self.failing == 'none' else 19} ") in first.output.read_text()

    def strike(self, undo: contextlib.ExitStack) -> None:
        host = self.victim
        if self.fault == "controller":
            ours = self.launches[0].pid
            send([ours, *below(ours)] if self.random.random() < 0.5 else [ours])
        elif self.fault == "sshd":
            host.stop()
            undo.callback(host.start)
        elif self.fault == "power":
            host.power_off()
            undo.callback(host.start)
        elif self.fault == "supervisor":
            roles = self.random.choice([["podplay-run"], ["podplay-guard"], ["podplay-run", "podplay-guard"]])
            doomed = [pid for pid in host.processes() if _name(pid) in roles]
            send(doomed, signal.SIGSTOP)
            send(doomed)
        elif self.fault == "link":
            table, addresses = f"cut{host.port}", f"{{ {host.address}, {host.also[0]} }}"
            rules = f"type filter hook input priority 0; ip daddr {addresses} drop; ip saddr {addresses} drop;"
            subprocess.run(
                ["nft", "-f", "-"], input=f"table ip {table} {{\nchain cut {{ {rules} }}\n}}", text=True, check=True
            )
            undo.callback(subprocess.run, ["nft", "delete", "table", "ip", table], check=True)
            time.sleep(self.random.uniform(0, 4))
        elif self.fault == "disk":
            with contextlib.suppress(OSError), (host.home / "filler").open("wb", 0) as filler:
                while filler.write(bytes(1 << 20)):
                    pass
            undo.callback((host.home / "filler").unlink)
        elif self.fault in ("record", "checkout"):
            patterns = (
                ["runs/*/*/*.json"]
                if self.fault == "record"
                else ["projects/*/*/tree/.git/**/*", "projects/*/*/tree/*.py"]
            )
            files = [path for pattern in patterns for path in host.root.glob(pattern) if path.is_file()]
            with contextlib.suppress(OSError):
                self.random.choice(
                    sorted(files, key=os.path.getmtime)[-2 if self.fault == "record" else 0 :]
                ).write_text("{garbage")
        elif self.fault == "rival":
            self.launch()
        else:
            self.cloud.trouble = lambda method, path: Refused(self.random.choice([429, 500, 503]), "Trouble")
            undo.callback(setattr, self.cloud, "trouble", lambda method, path: None)

    def runs(self) -> set[str]:
        return {path.name for host in self.hosts for path in host.root.glob("runs/*")}

    def run(self) -> list[int]:
        before = self.runs()
        self.launch()
        while self.launches[0].poll() is None and not self.reached():
            time.sleep(0.003)
        time.sleep(self.delay)
        with contextlib.ExitStack() as undo:
            self.strike(undo)
            time.sleep(1.5)
        codes = [launch.wait(120) for launch in self.launches]
        eventually(lambda: not any(host.processes() for host in self.hosts), 30)
        states = [self.check(run) for run in sorted(self.runs() - before)]
        assert codes.count(0) <= len(list(self.truth.glob("*.ended"))) // WORKERS, "a launch claimed a false success"
        assert self.fault != "rival" or states, "neither of two launches started"
        assert not any(self.truth.glob("*.overlapped")), "two runs shared a worker"
        self.user.run("")
        return codes

    def check(self, run: str) -> str:
        began, ended = (len(list(self.truth.glob(f"{run}.*.{kind}"))) for kind in ("began", "ended"))
        result = self.user.podplay("wait", run, "--json", "-e", "podplay_preemption_wait=0", code=None)
        status = result.json()
        state, kind = status["state"], (status["cause"] or {}).get("kind")
        assert (result.code == 0) == (state == "succeeded"), result
        assert state != "succeeded" or ended == WORKERS, "a false success"
        assert state in ("succeeded", "failed", "lost"), result
        assert began in (0, WORKERS) or kind in ("undone", "supervisor", "lost", "exception", "exit"), (
            "on some workers only"
        )
        if self.fault in HARMLESS and began == WORKERS and kind != "undone":
            assert state == ("succeeded" if self.failing == "none" else "failed"), result
        for number, host in enumerate(self.hosts):
            for log in host.attempt(run).glob(f"worker-{number}.log"):
                copy = self.user.repo / "podplay-logs" / run / "attempt-1" / log.name
                assert copy.read_bytes() == log.read_bytes(), "log bytes were lost"
        return state


def _name(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return ""


def lane(index: int, numbers: range) -> list[tuple[str, str]]:
    outcomes = []
    with cloud_and_user(first_id=1 + 10 * index) as (cloud, user):
        cloud.add("trial", f"v4-{8 * WORKERS}")
        for host in cloud.workers("trial"):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "disk", host.home], check=True)
        user.run("")
        began = time.monotonic()
        user.run("import time; time.sleep(1.5)")
        pace = time.monotonic() - began
        for number in numbers:
            trial = Trial(cloud, user, number, pace)
            try:
                outcome = "exit " + "/".join(map(str, sorted(trial.run())))
            except Exception as error:
                outcome = "BROKEN"
                said = "".join(launch.output.read_text()[-700:] for launch in trial.launches)
                print(f"Launch {number} ({trial.fault} in {trial.phase}): {error!r:.1500}\n{said}", flush=True)
                send([launch.pid for launch in trial.launches if launch.poll() is None], signal.SIGKILL)
                send(pid for host in trial.hosts for pid in host.processes())
            outcomes.append((trial.fault, outcome))
            print(number, trial.fault, trial.phase, outcome, file=sys.stderr, flush=True)
    return outcomes


if __name__ == "__main__":
    isolate("benchmarks.faults")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--launches", type=int, default=200)
    parser.add_argument("--lanes", type=int, default=4, help="pods tried side by side")
    args = parser.parse_args()
    shares = [range(args.first + index, args.first + args.launches, args.lanes) for index in range(args.lanes)]
    with ThreadPoolExecutor(args.lanes) as pool:
        tally = Counter(outcome for outcomes in pool.map(lane, range(args.lanes), shares) for outcome in outcomes)
    for fault in FAULTS:
        print(
            f"| {fault} | "
            + ", ".join(f"{count} x {end}" for (kind, end), count in sorted(tally.items()) if kind == fault)
            + " |"
        )
    sys.exit(any(outcome == "BROKEN" for _, outcome in tally))
