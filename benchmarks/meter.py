"""Runs a command and prints its wall time, CPU time and peak memory as JSON: meter.py time|memory|all-memory COMMAND...

It adopts the command's orphans, so that ssh clients which outlive a task are counted. `all-memory` also counts the
masters that earlier commands have left.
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


def megabytes(pids: list[int]) -> float:
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return total / 1000


def is_master(pid: int) -> bool:
    """Whether it is one of ssh's, in the benchmark's own network."""
    with contextlib.suppress(OSError):
        is_here = os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net")
        return is_here and b"[mux]" in Path(f"/proc/{pid}/cmdline").read_bytes()
    return False


def masters() -> list[int]:
    return list(filter(is_master, map(int, filter(str.isdigit, os.listdir("/proc")))))


def main() -> None:
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
    earlier = masters() if sys.argv[1] == "all-memory" else []
    began, peak = time.monotonic(), 0.0
    process = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
    while sys.argv[1] != "time" and process.poll() is None:  # sampling takes time, so it has a run of its own
        before = time.process_time()
        peak = max(peak, megabytes(list({*below(os.getpid()), *earlier})))
        time.sleep(max(0.1, 5 * (time.process_time() - before)))
    code, wall = process.wait(), time.monotonic() - began
    # The launcher does not wait for Ansible's exit, and ssh's masters stay.
    eventually(lambda: all(map(is_master, filter(alive, below(os.getpid())))))
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, largest = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
    print(json.dumps({"wall": wall, "cpu": cpu, "memory": peak, "largest": largest}))
    sys.exit(code)


if __name__ == "__main__":
    main()
