"""The files that an attempt writes outside its own folder: those that --output names, and libtpu's logs.

They are listed before the attempt starts, and those that differ at its end are set aside in its folder before anything
else starts on the worker. Collection and uploads read that copy. workdir.json says how far that has come.
"""

from __future__ import annotations

import collections
import contextlib
import glob
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from ..protocol.metrics import EVENT_FILE
from ..system import file_stream, files
from ..system.files import WorkerError
from . import checkout, trees, writers
from .attempts import Attempt
from .trees import MIB

if TYPE_CHECKING:
    from typing import TypedDict

    from ..protocol.job import Job

    class Workdir(TypedDict, total=False):
        """The content of workdir.json."""

        folder: str  # the working folder
        patterns: list[str]
        top: str  # the checkout or the trial's folder, in which the working folder lies
        driver_logs: str | None
        before: dict[str, trees.Signature]  # what matched before the run's first attempt on this worker
        seeded: dict[str, trees.Signature]  # what a trial's folder was filled with
        set_aside: bool
        unchanged: list[str]  # the first few files that matched, and that the run did not write
        shared: list[str]  # the first few linked files of the project that a trial wrote into
        uncopied: trees.Listing  # files for which the disk had no space. They count only while they are unchanged


FOLDERS = ("workdir", "tpu_logs")
_NOTE = "workdir.json"
_SHOWN = 5


# A trial's own working folder. It starts as a view of the project's folder, and ends with what the trial wrote.

# An untracked folder beyond either limit is taken for a data set, and is linked as a whole.
_MOST_ENTRIES, _MOST_IN_ONE = 20_000, 2_000


def trial_folder(run_folder: str) -> str:
    return os.path.join(run_folder, "workdir")


def _link_target(top: str, name: str) -> str:
    """Returns where a symbolic link of the project has to point from the trial's folder."""
    target = os.readlink(os.path.join(top, name))
    inside = not os.path.normpath(os.path.join(os.path.dirname(name), target)).startswith("..")
    return target if inside else os.path.join(top, os.path.dirname(name), target)


def _parents(names: Iterable[str]) -> set[str]:
    return {name[:at] for name in names for at, letter in enumerate(name) if letter == "/"}


def seed_trial_folder(top: str, folder: str, outputs: list[str], rewritten: set[str]) -> dict[str, trees.Signature]:
    """Fills `folder` with the checkout `top`, and returns what was added. What an earlier attempt left there stays.

    Folders are real ones, so that new files are the trial's own. Untracked paths in `outputs` are not added. Large files
    are hard links, except for those in `rewritten`, which the trial may well write again.
    """
    tracked = set(checkout.git(top, "ls-files", "-z").split("\0"))
    real = _parents([*tracked, *outputs, *rewritten])
    tracked |= _parents(tracked)
    own, code, others = trees.Cloner(4096 * MIB), trees.Cloner(512 * MIB, 16 * MIB), trees.Cloner(64 * MIB, MIB)
    os.makedirs(folder, exist_ok=True)
    added: dict[str, trees.Signature] = {}
    waiting, entries_left = collections.deque(files.names_in(top)), _MOST_ENTRIES
    while waiting:
        name = waiting.popleft()
        source, target = os.path.join(top, name), os.path.join(folder, name)
        found, existing = trees.signature(source), trees.signature(target)
        is_output = trees.is_within(name, outputs)
        cloner = own if is_output or name in rewritten else code if name in tracked else others
        if found is None or existing or (is_output and name not in tracked):
            continue
        if found == []:
            children = files.names_in(source)
            if name in real or existing == [] or (name != ".git" and len(children) <= min(entries_left, _MOST_IN_ONE)):
                entries_left -= 0 if name in real else len(children)
                os.makedirs(target, exist_ok=True)
                waiting += (f"{name}/{child}" for child in children)
            else:
                os.symlink(source, target)
        elif existing is not None:
            continue
        elif os.path.islink(source):
            os.symlink(_link_target(top, name), target)
        elif not cloner.clone(source, target, found[0]):
            os.symlink(source, target)
        if existing is None:
            added[name] = trees.signature(target) or []
    return added


def clear_trial_folder(folder: str, added: dict[str, trees.Signature]) -> list[str]:
    """Removes what `seed` added and the trial left unchanged. Returns the shared files that the trial wrote into."""
    shared = []
    for name in sorted(added, reverse=True):
        target = os.path.join(folder, name)
        with contextlib.suppress(OSError):
            if checkout.behind_link(folder, name):
                continue
            if trees.signature(target) == added[name]:
                (os.unlink if added[name] else os.rmdir)(target)
            elif added[name] and not os.path.isdir(target) and os.lstat(target).st_nlink > 1:
                shared.append(name)
    with contextlib.suppress(OSError):
        os.rmdir(folder)
    return shared


def note(attempt: Attempt) -> Workdir:
    return cast("Workdir", files.read_json(attempt.path(_NOTE)) or {})


def few(names: list[str]) -> list[str]:
    return names if len(names) <= _SHOWN else [*names[:_SHOWN], f"and {len(names) - _SHOWN} more"]


def _matches(folder: str, patterns: list[str]) -> list[str]:
    found = []
    for pattern in patterns:
        exact = os.path.join(folder, pattern)
        found += [exact] if os.path.exists(exact) else glob.glob(f"{glob.escape(folder)}/{pattern}", recursive=True)
    return sorted(map(os.path.normpath, found))


def event_files(attempt: Attempt) -> list[str]:
    """Returns TensorBoard's event files in PODPLAY_OUTPUT and in what --output names."""
    noted = note(attempt)
    tops = [attempt.output, *map(os.path.realpath, _matches(noted.get("folder", ""), noted.get("patterns", [])))]
    found = (path for top in tops for path, _ in file_stream.walk(top, ""))
    return [path for path in found if EVENT_FILE in os.path.basename(path) and os.path.isfile(path)]


def _present(noted: Workdir) -> trees.Listing:
    """Lists what matches now, by the names that it has in the attempt's folder."""
    folder, logs = noted.get("folder", ""), noted.get("driver_logs")
    tops = [
        (os.path.realpath(path), f"workdir/{os.path.relpath(path, folder)}")
        for path in _matches(folder, noted.get("patterns", []))
    ]
    for name in files.names_in(logs) if logs else []:
        path = f"{logs}/{name}"
        if os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK):
            tops.append((path, f"tpu_logs/{name}"))
    return dict(trees.walk(tops))


def _written(attempt: Attempt, noted: Workdir, present: trees.Listing) -> trees.Listing:
    """Returns the matching files that the run has written."""
    if "before" in noted:
        return {name: each for name, each in present.items() if each[1] != noted["before"].get(name)}
    # A workdir.json with no listing is from before files were set aside. Only times can tell whose they are.
    record = attempt.record()
    ended = record.get("ended", float("inf")) if record else float("inf")
    return {name: (path, found) for name, (path, found) in present.items() if not found or found[1] <= ended * 1e9}


def _previous(attempt: Attempt) -> Attempt | None:
    """Finds the latest earlier attempt that ran on this worker."""
    earlier = (Attempt(attempt.root, attempt.run, number) for number in range(attempt.number - 1, 0, -1))
    return next((each for each in earlier if "started" in (each.record() or {})), None)


def _carry_over(previous: Attempt, attempt: Attempt) -> None:
    """Starts PODPLAY_OUTPUT with what the previous attempt left in its own."""
    cloner = trees.Cloner(1024 * trees.MIB)
    for name, (path, found) in trees.walk([(previous.output, "output")]):
        try:
            if not found:
                os.listdir(path)
                os.makedirs(attempt.path(name), exist_ok=True)
            elif not cloner.clone(path, attempt.path(name), found[0]):  # as when a container's root owns it
                trees.copy(path, attempt.path(name))
        except OSError as error:
            raise WorkerError(
                f"The previous attempt's output {path} cannot be copied for the next attempt: {error.strerror}."
            ) from None


def begin(attempt: Attempt, job: Job, checkout: str, driver_logs: str | None) -> str:
    """Prepares the attempt's folders. Returns the top of the tree that it works in: the checkout, or a trial's own."""
    patterns, inside = job.get("output", []), job["entry"]["folder"]
    top = trial_folder(attempt.run_folder) if "trial" in job else checkout
    folder = os.path.normpath(os.path.join(top, inside))
    noted: Workdir = {"folder": folder, "patterns": patterns, "top": top, "driver_logs": driver_logs}
    if "trial" in job:
        named = [os.path.relpath(path, checkout) for path in _matches(os.path.join(checkout, inside), patterns)]
        named += [os.path.normpath(os.path.join(inside, pattern)) for pattern in patterns]
        noted["seeded"] = seed_trial_folder(checkout, top, named, writers.by_script(checkout, job))
    noted["before"] = {name: found for name, (_, found) in _present(noted).items()}
    if previous := _previous(attempt):
        _carry_over(previous, attempt)
        for name, (_, found) in _set_aside_already(previous, note(previous)).items():
            if name.startswith("workdir/") and found == noted["before"].get(name):
                del noted["before"][name]  # it is this run's own
    files.write_json(attempt.path(_NOTE), noted)
    return top


def _copy(attempt: Attempt, written: trees.Listing, is_last_user: bool) -> trees.Listing:
    """Copies files into the attempt's folder, and returns those that could not be copied.

    With `is_last_user`, nothing will run in the working folder again.
    """
    previous, uncopied = _previous(attempt), {}
    total = sum(found[0] for _, found in written.values() if found)  # the next run may need as much again
    for name, (path, found) in written.items():
        target = attempt.path(name)
        try:
            if not found:
                os.listdir(path)
            os.makedirs(os.path.dirname(target) if found else target, exist_ok=True)
            if trees.signature(target) == found:
                continue
            files.remove(target)
            # No other run writes into an earlier copy, a log of libtpu or a trial's file, so a link will do.
            same = previous.path(name) if previous and trees.signature(previous.path(name)) == found else None
            is_private = name.startswith("tpu_logs/") or (is_last_user and found[0] > 16 * trees.MIB)
            if (same and trees.hard_link(same, target)) or (is_private and trees.hard_link(path, target)):
                continue
            if trees.has_space(attempt.folder, found[0], total):
                trees.copy(path, target)
                continue
        except OSError:
            pass  # it is read where it is, and whoever reads it says what is wrong with it
        uncopied[name] = (target if trees.hard_link(path, target) else path), found
    return uncopied


def set_aside(attempt: Attempt) -> Workdir:
    """Sets aside the files of an attempt whose processes have ended. Only the first call does anything."""
    with files.locked(attempt.folder):
        noted = note(attempt)
        if not noted or noted.get("set_aside"):
            return noted
        present = _present(noted)
        written = _written(attempt, noted, present)
        kept = [name for name, (_, found) in present.items() if found and name not in written]
        noted["unchanged"] = few([name.removeprefix("workdir/") for name in kept if name.startswith("workdir/")])
        job, record = attempt.job(), attempt.record()
        is_last_user = "seeded" in noted and not (job and job.get("restarts"))
        noted["uncopied"] = _copy(attempt, written, is_last_user)
        if "seeded" in noted:
            noted["shared"] = few(clear_trial_folder(noted["top"], noted.pop("seeded")))
        elif "top" in noted and job and record:
            writers.record(noted["top"], job, record.get("started", 0))
        noted.pop("before", None)
        noted["set_aside"] = True
        files.write_json(attempt.path(_NOTE), noted)
        return noted


def try_to_set_aside(attempt: Attempt) -> bool:
    """Sets the files aside, and returns whether another run may now have the working folder. On a full disk it may not."""
    try:
        set_aside(attempt)
    except OSError:
        return not note(attempt).get("patterns")
    return True


def _set_aside_already(attempt: Attempt, noted: Workdir) -> trees.Listing:
    return {**dict(trees.walk((attempt.path(name), name) for name in FOLDERS)), **noted.get("uncopied", {})}


def listing(attempt: Attempt) -> tuple[trees.Listing, Workdir]:
    """Lists the attempt's files: as they are now while it runs, and afterwards as they were set aside."""
    noted = note(attempt)
    if noted and not noted.get("set_aside") and not attempt.alive():  # as after a reboot
        with contextlib.suppress(OSError):
            noted = set_aside(attempt)
    if noted.get("set_aside"):
        return _set_aside_already(attempt, noted), noted
    return _written(attempt, noted, _present(noted)), noted
