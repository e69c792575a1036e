"""Fetches the values of runs' metrics into the logs folder, and reads them there without holding them all."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...module_utils.diagnosis import metrics as summaries
from ...module_utils.diagnosis.status import differing_arguments
from ...module_utils.metrics.series import POINT, count_before
from ...module_utils.protocol import calls, wire
from ...module_utils.protocol.metrics import EVENT_FILE, FOLDER, Metric
from ...module_utils.protocol.record import Record
from ...module_utils.protocol.requests import Collect
from ..backends.factory import Attached, attach
from ..backends.interface import Watching
from ..model import naming
from ..model.pod import Worker
from ..model.target import Target
from ..output.plot import Curve
from ..store import fetching, log_dir
from ..store.repository import RunRepository
from ..transport.receiver import Receiver
from . import sweeps

EVENT_FILES = rf"{EVENT_FILE}[^/]*$"
_BATCH = 20_000  # points
_DRAWN = 400  # stretches of a curve, each of which is drawn as its lowest and its highest value


class Chosen:
    """The runs that the settings name, with each sweep's trials in its place."""

    def __init__(self, target: Target, store: RunRepository, stack: contextlib.ExitStack) -> None:
        words = [target.settings.run, *target.settings.other_run]
        self._named = [(word, stack.enter_context(attach(target, store, any_pod=True, word=word))) for word in words]
        self.runs = self._expanded()

    def _expanded(self) -> list[Attached]:
        found = []
        for word, each in self._named:
            is_sweep = "trial" in each.run.job and not naming.is_trial(word or "")
            found += [each._replace(run=trial) for trial in sweeps.trials(each)] if is_sweep else [each]
        return list({each.run.id: each for each in found}.values())

    def look_again(self) -> None:
        self._named = [(word, each.again() if self.is_live(each) else each) for word, each in self._named]
        self.runs = self._expanded()

    def is_live(self, among: Attached | None = None) -> bool:
        return any(each.run.is_live() for each in self.runs if not among or each.backend is among.backend)

    def labels(self) -> list[str]:
        """Returns each run's name or the end of its id, with the arguments in which it differs from the others."""
        statuses = [each.run.status() for each in self.runs]
        names = [each["run"].split("-", 2)[-1] for each in statuses]
        names = [
            f"{each['name']}{name[6:]}" if each["name"] else name for each, name in zip(statuses, names, strict=True)
        ]
        names = (
            names
            if len(set(names)) == len(names)
            else [f"{name} {each['run']}" for name, each in zip(names, statuses, strict=True)]
        )
        args = differing_arguments([each["args"] for each in statuses]) if len(names) > 1 else [""]
        return [f"{name} {own}".strip()[:150] for name, own in zip(names, args, strict=True)]


def folder_of(attached: Attached, attempt: int) -> Path:
    return attached.folder().with_name(f"attempt-{attempt}")


def fetch(attached: Attached, attempt: int, workers: Iterable[int], only: str) -> None:
    """Fetches the files of an attempt whose names match, from the workers that have them or else from the store."""
    run, folder, fleet = attached.run, log_dir.made(folder_of(attached, attempt)), attached.fleet()
    receiver, wanted = Receiver(folder), set(workers)

    def request(worker: Worker) -> Collect:
        return {"run": run.id, "attempt": attempt, "known": receiver.known(worker.number), "only": only}

    if fleet and (asked := fleet.some(wanted & run.reached().keys() - run.stored)):
        answered = fleet.call(calls.COLLECT, request, asked, on_part=receiver.on_part).values
        wanted -= answered.keys() if attempt == run.job["attempt"] else set()  # an earlier one may be of an earlier pod
    for number in wanted if run.job["store"] else ():
        job = run.job.copy()
        job["attempt"] = attempt
        attached.store.ask(functools.partial(fetching.files, job=job, number=number, folder=folder, only=only), run.id)


class Values(NamedTuple):
    """A metric, and the files that have its values, one for each attempt."""

    metric: Metric
    files: list[Path]

    def _counts(self) -> list[int]:
        """Returns how many points of each file count. A later attempt replaces the steps that it has redone."""
        counts, limit = [], math.inf
        for path in reversed(self.files):
            with path.open("rb") as file:
                counts.append(count_before(file, path.stat().st_size // POINT.size, limit))
                if counts[-1] and self.metric["step"] is not None:
                    file.seek(0)
                    limit = POINT.unpack(file.read(POINT.size))[0]
        return counts[::-1]

    def _batches(self, size: int) -> Iterator[tuple[float, array[float]]]:
        """Yields steps and values in turn, each batch with what has to be added to its steps."""
        shift = 0
        for path, count in zip(self.files, self._counts(), strict=True):
            with path.open("rb") as file:
                for start in range(0, count, size):
                    yield shift, array("d", file.read(min(size, count - start) * POINT.size))
            shift += count if self.metric["step"] is None else 0

    def points(self) -> Iterator[list[tuple[int, float]]]:
        """Yields all the points, a batch at a time."""
        for shift, batch in self._batches(_BATCH):
            yield [(int(step + shift), value) for step, value in zip(batch[::2], batch[1::2], strict=True)]

    def outline(self) -> list[tuple[int, float]]:
        """Returns enough finite points to draw the curve with its spikes. Without the files, they are the summary's."""
        found: dict[int, float] = {}
        for shift, batch in self._batches(min(_BATCH, sum(self._counts()) // _DRAWN + 1)):
            values = batch[1::2]
            finite = values if math.isfinite(sum(values)) else [each for each in values if math.isfinite(each)]
            for at in sorted({values.index(pick(finite)) for pick in (min, max)}) if finite else ():
                found[int(batch[2 * at] + shift)] = values[at]
        return list(found.items()) or self.metric["curve"]


def followed(attached: Attached, names: Sequence[str] = ()) -> dict[str, Values]:
    """Fetches and returns the values of the metrics that a run has followed, or of those among them that are named."""
    now = attached.run.status().get("metrics", {})
    every = [*(each.get("metrics", {}) for each in attached.run.job["earlier"]), now]
    places = {
        name: dict.fromkeys(
            (each[name]["attempt"], each[name]["worker"], each[name]["file"]) for each in every if name in each
        )
        for name in now
        if name in names or not names
    }
    for attempt, worker in {place[:2] for some in places.values() for place in some}:
        fetch(attached, attempt, [worker], f"^{FOLDER}/")
    paths = {
        name: [folder_of(attached, attempt) / f"worker-{worker}/{FOLDER}/{file}" for attempt, worker, file in some]
        for name, some in places.items()
    }
    return {name: Values(now[name], [path for path in some if path.is_file()]) for name, some in paths.items()}


def read_afresh(attached: Attached, goals: Mapping[str, str], scratch: Path) -> tuple[dict[str, Values], list[Record]]:
    """Reads metrics that a run has not followed from its logs and event files. Also returns what each worker had."""
    from ...module_utils.metrics.tracker import Tracker

    found: dict[str, Values] = {}
    records: list[Record] = []
    workers = [each["worker"] for each in attached.run.status()["workers"]]
    for attempt in range(1, attached.run.job["attempt"] + 1):
        folder, records = log_dir.made(folder_of(attached, attempt)), []
        attached.backend.stream(attached.at_attempt(attempt).run, Watching(folder=folder, workers=set(workers)))
        fetch(attached, attempt, workers, EVENT_FILES)
        for worker in workers:
            tracker = Tracker(str(scratch / f"{attached.run.id}.{attempt}.{worker}"), goals)
            for task, log in enumerate(sorted(folder.glob(f"worker-{worker}.*log"))):
                with log.open("rb") as file:
                    for chunk in itertools.chain(iter(functools.partial(file.read, wire.CHUNK), b""), [b""]):
                        tracker.hear(task, chunk)
            tracker.read_events(map(str, sorted((folder / f"worker-{worker}").rglob(f"*{EVENT_FILE}*"))))
            record: Record = {"worker": worker, "state": "running", "stop": None, "tasks": []}
            records.append({**record, "metrics": tracker.save(attempt, worker), "other_metrics": tracker.others()})
        for name, each in summaries.joined({name: each.metric for name, each in found.items()}, records).items():
            path = scratch / f"{attached.run.id}.{each['attempt']}.{each['worker']}/{each['file']}"
            found[name] = Values(each, list(dict.fromkeys([*(found[name].files if name in found else []), path])))
    return found, records


def drawn(labels: Sequence[str], values: Sequence[Mapping[str, Values]]) -> dict[str, list[Curve]]:
    """Returns for each metric the curve of each run that has it."""
    curves: dict[str, list[Curve]] = {}
    for label, own in zip(labels, values, strict=True):
        for name, each in own.items():
            about = summaries.line(name, each.metric).removeprefix(f"{name}: ")
            curves.setdefault(name, []).append({"label": label, "about": about, "points": each.outline()})
    return curves
