"""The whole host's CPU and memory, from /proc. Where there is none, they are unknown."""

from __future__ import annotations

import re

from . import files


class CpuMeter:
    def __init__(self) -> None:
        self._ticks = self._read()

    @staticmethod
    def _read() -> list[int]:
        """user, nice, system, idle, iowait, irq, softirq and steal. A guest's time is within the first two."""
        return [int(word) for word in files.read_text("/proc/stat").partition("\n")[0].split()[1:9]]

    def percent(self) -> float | None:
        """Of all cores, since it was last asked."""
        before, self._ticks = self._ticks, self._read()
        passed = [max(0, now - then) for now, then in zip(self._ticks, before)]  # iowait can go backward
        return round(100 * (1 - sum(passed[3:5]) / sum(passed)), 1) if sum(passed) else None


def memory() -> tuple[int | None, int | None]:
    """The bytes that are used, leaving out caches that can be dropped, and the total."""
    sizes = dict(re.findall(r"(?m)^Mem(Total|Available): +(\d+) kB", files.read_text("/proc/meminfo")))
    if len(sizes) < 2:
        return None, None
    return 1024 * (int(sizes["Total"]) - int(sizes["Available"])), 1024 * int(sizes["Total"])
