"""One pod's folder in a store."""

from __future__ import annotations

import contextlib
import copy
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

from ..outliving import ledger
from ..outliving.seam import ABSENT, Conflict, Objects, Outage, as_json, write_json
from ..protocol.watch import Watch
from . import standing
from .standing import Standing

_TRIES = 30


def folder_of(project: str, zone: str, pod: str) -> str:
    return f"unattended/{project}.{zone}.{pod}/"


def wheel_of(sha256: str) -> str:
    return f"unattended/uv/{sha256}.whl"


class Post(NamedTuple):
    objects: Objects
    folder: str

    def name(self, *parts: str) -> str:
        return self.folder + "/".join(parts)

    def order(self, name: str) -> str:
        return self.name("orders", f"{name}.json")

    def read(self) -> tuple[Watch | None, str]:
        """With its generation."""
        stored = self.objects.read(self.name("watch.json"))
        return cast("Watch | None", as_json(stored)), stored.generation if stored else ABSENT

    def write(self, watch: Watch, generation: str) -> bool:
        """False if it has changed since it was read."""
        with contextlib.suppress(Conflict):
            write_json(self.objects, self.name("watch.json"), watch, generation)
            return True
        return self.read()[0] == watch  # a write whose reply was lost meets itself

    def replace(self, change: Callable[[Watch | None], Watch | None]) -> Watch | None:
        """`change` is asked again if another wrote first. With None it leaves all as it is."""
        for tried in range(_TRIES):
            before, generation = self.read()
            watch = change(copy.deepcopy(before))
            if watch in (None, before) or (watch and self.write(watch, generation)):
                return watch or before
            time.sleep(random.uniform(0, 0.05 * tried))
        raise Outage(f"Too many are writing to {self.folder} in the store {self.objects.address}.")

    def update(self, change: Callable[[Watch], object]) -> Watch | None:
        """Changes the watch in place, if there is one."""
        return self.replace(lambda watch: watch and (change(watch), watch)[1])

    def standings(self, watch: Watch) -> dict[str, Standing]:
        def of(run: str) -> Standing:
            entry = ledger.read(self.objects, run)
            return standing.of(entry, ledger.records(self.objects, entry["job"]) if "job" in entry else {})

        runs = [run["run"] for run in watch["runs"]]
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(runs, pool.map(of, runs)))
