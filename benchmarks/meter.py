"""Runs a command and prints its wall time, CPU time and peak memory as JSON: meter.py time|memory COMMAND...

It adopts the command's orphans, so that ssh clients which outlive a task are counted.
"""

import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from tests.support.pods import alive, below, eventually


def megabytes() -> float:
    total = 0
    for pid in below(os.getpid()):
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return total / 1000


def is_ending(pid: int) -> bool:
    """The launcher does not wait for Ansible's exit, and ssh's masters stay."""
    with contextlib.suppress(OSError):
        return alive(pid) and b"[mux]" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def main() -> None:
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
    began, peak = time.monotonic(), 0.0
    process = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
    while sys.argv[1] == "memory" and process.poll() is None:  # sampling takes time, so it has a run of its own
        peak = max(peak, megabytes())
        time.sleep(0.1)
    code, wall = process.wait(), time.monotonic() - began
    eventually(lambda: not any(map(is_ending, below(os.getpid()))))
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, largest = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
    print(json.dumps({"wall": wall, "cpu": cpu, "memory": peak, "largest": largest}))
    sys.exit(code)


if __name__ == "__main__":
    main()
