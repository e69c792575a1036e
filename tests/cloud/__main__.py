"""Takes a new spot pod through up, doctor, a run, a failure, a store, a recovery and self-deletion. It costs money."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from types import FrameType

from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import Exit, PodplayError

from . import questions
from .google import ERRORS, Google
from .steps import HOURS, IDLE, Life, say

# Dollars for a chip and an hour on demand, in the cheapest regions. Spot prices change, and are lower.
_PRICES = {"v2": 1.5, "v3": 2.0, "v4": 3.22, "v5litepod": 1.2, "v5p": 4.2, "v6e": 2.7, "tpu7x": 12.0}
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PLAN = """\
This creates, in the project {google.project}:
  the spot pod {google.name} in {google.zone}: a {shape.name} of {shape.workers} workers, made again after a simulated preemption
  the bucket {google.bucket}
  a Cloud Scheduler job, a Cloud Run job and secrets, whose names begin with {google.stem}
  on Compute Engine, also a template and a workload policy
On demand the pod would cost about ${price:.0f} an hour. Spot costs less, and the rest costs cents.
The test gives up after {hours} hours, so it costs about ${most:.0f} at most.
All of this is deleted at the end, also after a failure or Ctrl-C. If this machine dies, the pod deletes itself
after {idle} of idleness. Your SSH key stays, as after any use of podplay.
You and the pod's service account need the roles for --unattended in docs/unattended.md, all on the project."""


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make test-cloud", description=__doc__)
    parser.add_argument("--project", required=True)
    parser.add_argument("--zone", required=True)
    parser.add_argument("--api", choices=("tpu", "compute"), default="tpu")
    parser.add_argument("--accelerator-type", help="by default the zone's smallest of several workers")
    parser.add_argument("--vars", type=Path, help="a YAML file of podplay's variables, such as podplay_network")
    parser.add_argument("--report", type=Path, default=Path("cloud-report.json"))
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options = parser.parse_args()
    if not (options.project and options.zone):
        parser.error("Say where: make test-cloud PROJECT=ID ZONE=ZONE")
    if options.vars and not options.vars.is_file():
        parser.error(f"There is no file {options.vars}.")
    if options.report.is_dir() or not os.access(options.report.parent, os.W_OK):
        parser.error(f"{options.report} cannot be written. Give --report another file.")
    return options


def _shape(google: Google, asked: str | None) -> accelerators.Shape:
    if asked:
        if (shape := accelerators.parse(asked)).workers < 2:
            raise PodplayError(f"A {shape.name} has one worker, and the test needs several. Try v5p-16 or v6e-16.")
        return shape
    if shapes := [shape for shape in google.offered() if shape.workers > 1]:
        return min(shapes, key=lambda shape: (shape.chips, _PRICES[shape.generation.prefix]))
    raise PodplayError(f"{google.zone} lists no pod of several workers. Give another zone, or --accelerator-type.")


def _agreed() -> bool:
    try:
        return sys.stdin.isatty() and input("Type yes to go on: ").strip().lower() == "yes"
    except (EOFError, KeyboardInterrupt):
        return False


def _ignore_signals() -> None:
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _interrupt(number: int, frame: FrameType | None) -> None:
    _ignore_signals()  # so that a second one cannot cut the clean-up short
    raise KeyboardInterrupt


def _test(life: Life, report: Path) -> bool:
    """Goes through the steps, and then cleans up and reports whatever has happened. Returns whether all went well."""
    try:
        for number in _SIGNALS:
            signal.signal(number, _interrupt)
        life.go_through()
        _ignore_signals()
    except KeyboardInterrupt:
        say("Interrupted.")
    finally:
        _ignore_signals()
        say("Cleaning up. This can take minutes, and Ctrl-C does not stop it.")
        left = life.google.clean_up(say)
        for each, why in left.items():
            say(f"NOT DELETED: {each.what}, which may be billing. {why}\n  {each.command}")
        if not left:
            say("All that the test made is deleted.")
        told = {
            "endpoint": "not Google's" if life.google.options["api_endpoint"] else "Google's",
            "steps": life.results,
            "not_deleted": sorted(each.kind for each in left),
            "questions": questions.answers(life.seen),
            "doctor": life.seen.doctor,
        }
        report.write_text(json.dumps(told, indent=2) + "\n")
        say(f"The report is in {report}. It has no secret, address or name of yours.")
    return not left and all(result["state"] == "passed" for result in life.results.values())


def main() -> int:
    options, folder, keep = _options(), Path(tempfile.mkdtemp(prefix="podplay-test-")), False
    os.environ["PODPLAY_HOME"] = str(folder / "observer")
    os.environ.pop("PODPLAY_NOTIFY", None)
    try:
        google = Google(options.project, options.zone, options.api)
        shape = _shape(google, options.accelerator_type)
        google.check_access()
        price = shape.chips * _PRICES[shape.generation.prefix]
        say(_PLAN.format(google=google, shape=shape, price=price, hours=HOURS, most=price * HOURS, idle=IDLE))
        if not (options.yes or _agreed()):
            say("Nothing was made. To say yes with no terminal, add ARGS=--yes.")
            return Exit.NOT_STARTED
        life, keep = Life(google, shape, folder, options.vars), True
        keep = not _test(life, options.report)
        return Exit.FAILED if keep else 0
    except ERRORS as error:
        say(f"{error}\nNothing was made.")
        return Exit.NOT_STARTED
    finally:
        if keep:
            say(f"What the commands printed is in {folder}. Unlike the report, that has names and addresses.")
        else:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
