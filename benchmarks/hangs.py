"""Runs of real JAX on 4 workers, two faulty for each healthy one: `python -m benchmarks.hangs [--first N --runs N]`.

A run's number seeds its fault, its victim and the style of its script, which is tests/support/training.py. A faulty run
counts if the victim is named, by a report or by the verdict, and no other worker ever is. A healthy one counts if it
succeeds with no report at all. Tasks are forked with JAX already imported, which would otherwise be most of the cost.
With `--results FILE`, each run's outcome is added to the file, and a run that it already holds is not run again.
"""

import argparse
import atexit
import importlib
import json
import os
import random
import runpy
import signal
import sys
import tempfile
import time
import traceback
import types
import weakref
from pathlib import Path

from ansible_collections.podplay.tpu.plugins.module_utils.protocol.states import LIVE_STATES
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import invocation, job_process

from benchmarks.stage import isolate
from tests.support.flying import ENV, Flight

WORKERS = 4
HANG_TIMEOUT = 5
LONGEST = 120
FAULTS = ("stuck", "skipped", "extra", "slow")
HEALTHY = ("compile", "save", "local", "jitter")
WAYS = {"stuck": ("loop", "queue", "socket", "gil"), "skipped": ("train", "eval"), "extra": ("train", "eval", "gather")}


def plan_of(number):
    chance = random.Random(number)
    fault = HEALTHY[number // 3 % 4] if number % 3 == 2 else FAULTS[(number - number // 3) % 4]
    plan = {
        "fault": fault,
        "victim": chance.randrange(WORKERS),
        "at": chance.randrange(40),
        "steps": 40,
        "how": chance.choice(WAYS.get(fault, [None])),
        "style": chance.choice(("jit", "jit", "compiled", "pmap")),
        "width": chance.choice((4, 32, 32)),
        "log_every": chance.choice((1, 1, 5)),
        "only_first_logs": chance.random() < 0.3,
        "period": 0.02,
        "seconds": chance.uniform(1.5, 2.5) * HANG_TIMEOUT,
    }
    if (fault, plan["how"]) == ("skipped", "eval"):
        plan["at"] += 9 - plan["at"] % 10
    if fault == "slow":
        plan.update(steps=10_000, seconds=chance.uniform(0.1, 0.5))
    if fault in ("compile", "save") and chance.random() < 0.4:
        plan["victim"] = "all"
    if fault == "jitter":
        plan.update(steps=120, jitter=chance.uniform(0.15, 0.3))
    return plan


def forked(argv, cwd, env, stdout, preexec_fn, **_):
    """In place of the supervisor's Popen."""
    if pid := os.fork():
        return types.SimpleNamespace(pid=pid, returncode=None)
    try:
        os.setsid()
        weakref.finalize._registry.clear()  # or its exit would delete the trial's folder
        preexec_fn()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(stdout, 1)
        os.dup2(stdout, 2)
        os.closerange(3, 1024)
        os.chdir(cwd)
        os.environ.update(env)
        sys.argv, sys.path[:0] = argv[1:], [invocation.BOOT]
        boot = importlib.import_module("_podplay_boot")
        boot.install(env["_PODPLAY_BOOT"])
        boot.load("jax").adapt(boot, sys.modules["jax"])
        try:
            runpy.run_path(os.path.abspath(argv[1]), run_name="__main__")
        except Exception as error:
            traceback.print_exc()
            boot.failing("exception", 1, error)
        atexit._run_exitfuncs()
        os._exit(boot._exit_code)
    finally:
        os._exit(70)


class Run:
    def __init__(self, folder, number):
        self.number, self.plan, self.began, self.reports = number, plan_of(number), time.monotonic(), []
        coordinator = random.Random(-number).randrange(WORKERS)
        self.flight = Flight(f"{folder}/{number}", WORKERS, self.plan, {}, 1, coordinator, hang_timeout=HANG_TIMEOUT)
        self.flight.start_here()

    def is_over(self):
        status = self.status = self.flight.status()
        self.reports += [status["hang"]] if "hang" in status else []
        if status["state"] not in LIVE_STATES:
            return True
        straggles = self.plan["fault"] == "slow" and self.reports
        if straggles or time.monotonic() > self.began + LONGEST:
            self.flight.cancel()
            return True
        return False

    def outcome(self):
        said = [*self.reports, *filter(None, [self.status["cause"]])]
        if self.plan["fault"] in HEALTHY:
            right = not said and self.status["state"] == "succeeded"
        else:
            right = {each["worker"] for each in said} == {self.plan["victim"]}
            right = right and said[-1]["kind"] in {"stuck": ["hang"], "slow": ["straggler"]}.get(
                self.plan["fault"], ["diverged"]
            )
            right = right and (self.plan["fault"] != "stuck" or "`next_batch` (train.py:" in said[-1]["summary"])
        words = said[-1]["summary"] if said else self.status["state"]
        print(
            f"{self.number:3} {'ok   ' if right else 'WRONG'} {self.plan['fault']:7} {self.plan['victim']}: {words}",
            flush=True,
        )
        if not right:
            print(self.plan, *{each["summary"] for each in said}, sep="\n")
            print(*[line for line in self.flight.logs().splitlines() if "alive" not in line][-8:], sep="\n", flush=True)
        return {"number": self.number, "fault": self.plan["fault"], "right": right, "said": words}


def outcomes_of(numbers, at_once):
    os.environ.update(ENV, OPENBLAS_NUM_THREADS="1")
    importlib.import_module("jax.experimental.multihost_utils")
    job_process.subprocess = types.SimpleNamespace(**{**vars(job_process.subprocess), "Popen": forked})
    waiting, live = list(numbers), []
    with tempfile.TemporaryDirectory() as folder:
        try:
            while waiting or live:
                if waiting and len(live) < at_once:
                    live.append(Run(folder, waiting.pop(0)))
                time.sleep(0.5)
                for run in [run for run in live if run.is_over()]:
                    live.remove(run)
                    yield run.outcome()
        finally:
            for run in live:
                run.flight.cancel()


def share_missed(title, kinds, outcomes):
    def score(*faults):
        rights = [each["right"] for each in outcomes if each["fault"] in faults]
        return sum(rights), len(rights)

    good, count = score(*kinds)
    print(f"{title}: {good} of {count}", *("{} {}/{}".format(kind, *score(kind)) for kind in kinds), sep=", ")
    return (count - good) / max(count, 1)


def main():
    isolate("benchmarks.hangs")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--runs", type=int, default=150)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument("--results", type=Path, default=Path(os.devnull))
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.runs)
    with options.results.open("a+") as results:
        results.seek(0)
        outcomes = [each for each in map(json.loads, results) if each["number"] in numbers]
        for outcome in outcomes_of(sorted({*numbers} - {each["number"] for each in outcomes}), options.at_once):
            outcomes.append(outcome)
            print(json.dumps(outcome), file=results, flush=True)
    faulty, healthy = share_missed("Faulty", FAULTS, outcomes), share_missed("Healthy", HEALTHY, outcomes)
    sys.exit(faulty > 0.02 or healthy > 0)


if __name__ == "__main__":
    main()
