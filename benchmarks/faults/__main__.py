"""Launches on four workers with two faults each: `make faults`, or `make faults ARGS="--only 17"`.

A launch's number seeds its story, script, faults, victims and moments. A moment is a phase of the story and a delay into
it, so that the short phases are hit as often as the long ones. What it hits exactly also depends on the machine's speed.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.faults import bench, plan, playing
from tests.support.cloud import isolated
from tests.support.user import ROOT


def lane(numbers: list[int], folder: Path) -> None:
    """Plays those that no other lane has taken. A pod on which a promise broke is not used again."""
    stacks = {spot: contextlib.ExitStack() for spot in (False, True)}
    benches: dict[bool, bench.Bench] = {}
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True).stdout
    with stacks[False], stacks[True]:
        for drawn in map(plan.draw, numbers):
            try:
                (folder / f"{drawn.number}.taken").touch(exist_ok=False)
            except FileExistsError:
                continue
            if (spot := drawn.story == "recovery") not in benches:
                benches[spot] = stacks[spot].enter_context(bench.set_up(spot))
            result = {**playing.play(benches[spot], drawn, folder), "commit": commit.strip()}
            with (folder / "results.jsonl").open("a") as results:
                results.write(json.dumps(result) + "\n")
            outcome = f"BROKEN: {result['broken']}" if result["broken"] else "/".join(result["states"]) or "not started"
            print(f"{drawn.number} {drawn.story}, {', '.join(map(str, drawn.faults))}: {outcome}", flush=True)
            if result["broken"] or not benches[spot].hosts:
                del benches[spot]
                stacks[spot].close()


def _results(folder: Path) -> dict[int, dict]:
    path = folder / "results.jsonl"
    return {each["number"]: each for each in map(json.loads, path.read_text().splitlines() if path.exists() else [])}


def report(results: list[dict]) -> None:
    print("| Story | Launches | Both faults hit | One hit | Broken |\n|---|---|---|---|---|")
    for story in [*plan.STORIES, "all"]:
        some = [each for each in results if story in (each["story"], "all")]
        hits = Counter(sum(fault["hit"] for fault in each["faults"]) for each in some)
        print(f"| {story} | {len(some)} | {hits[2]} | {hits[1]} | {sum(bool(each['broken']) for each in some)} |")
    kinds = Counter(fault["kind"] for each in results for fault in each["faults"] if fault["hit"])
    print("Hits:", ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    print("At:", ", ".join(f"{commit} ({n})" for commit, n in Counter(each["commit"] for each in results).items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=300)
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="play just these")
    parser.add_argument("--lanes", type=int, default=3, help="pods tried side by side")
    parser.add_argument("--results", type=Path, help="a folder. Launches that have a result in it are not played again")
    args = parser.parse_args()
    numbers = args.only or list(range(args.launches))
    if os.environ.get("PODPLAY_TEST_ISOLATED"):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that its workers go with it
        lane(numbers, args.results)
        return 0
    folder = (args.results or Path(tempfile.mkdtemp(prefix="faults-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Results: {folder}", flush=True)
    left = [number for number in numbers if number not in _results(folder)]
    for number in left:
        (folder / f"{number}.taken").unlink(missing_ok=True)
    argv = ["-m", "benchmarks.faults", "--results", str(folder), "--only", *map(str, left)]
    with ThreadPoolExecutor(args.lanes) as pool:  # each with a network of its own
        list(pool.map(lambda _: isolated(*argv), left[: args.lanes]))
    results = [each for number, each in _results(folder).items() if number in numbers]
    report(results)
    return int(len(results) < len(numbers) or any(each["broken"] for each in results))


if __name__ == "__main__":
    sys.exit(main())
