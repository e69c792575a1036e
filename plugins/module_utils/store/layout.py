"""The names of things in a store. docs/store.md describes them."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..protocol.job import Code

RUNS = "runs/"
INDEXED = "recoverable/indexed"  # it is there once the runs from before the index have been added to it
UNDELIVERED = "undelivered/"  # in it, a folder for each run or pod with a notice that could not be delivered
AUDIT = "audit/"  # in it, TIME-RANDOM.ACTION.json for each thing that somebody did to a pod or a run
LONG_RUNS = "long-runs/"  # in it, an empty object for each run that was still live LONG seconds after its launch
LONG = 14 * 86400
SEGMENT = 1 << 20  # an object cannot be added to, so a log is cut into these, and only its last is written again


def is_plain(word: object) -> bool:
    """Returns whether a word that was read from a store may be part of a path."""
    return isinstance(word, str) and bool(re.fullmatch(r"\w[\w.+=@-]{0,200}", word))


def first_id(when: float) -> str:
    """Returns the start of the id of a run that is launched at this time. Ids sort by their time."""
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(max(0, when)))


def entry(run: str) -> str:
    return f"{RUNS}{run}.json"


def own_record(run: str) -> str:
    """Returns the name of a run's record in PODPLAY_HOME."""
    return f"{RUNS}{run}/run.json"


def attempt(run: str, number: int) -> str:
    return f"{RUNS}{run}/attempt-{number}/"


def job(run: str, number: int) -> str:
    return f"{attempt(run, number)}job.json"


def records(run: str, number: int) -> str:
    """Returns the folder that holds each worker's record, as WORKER.json."""
    return f"{attempt(run, number)}records/"


def logs(run: str, number: int) -> str:
    """Returns the folder that holds the logs, as LOG/SEGMENT."""
    return f"{attempt(run, number)}logs/"


def manifest(run: str, number: int, worker: int) -> str:
    """Returns the name of the list of a worker's files."""
    return f"{attempt(run, number)}manifests/{worker}.json"


def files(run: str, number: int, worker: int) -> str:
    return f"{attempt(run, number)}worker-{worker}/"


def whole(run: str, number: int) -> str:
    """Returns the folder with an empty object, WORKER, for each worker on which the attempt has ended and is fully uploaded."""
    return f"{attempt(run, number)}whole/"


def code(of: Code) -> str:
    """Returns the folder with a KEY.json for each snapshot, which names the snapshot's packs in whole/ and edits/."""
    return f"code/{of['project']}/"


def snapshot(of: Code) -> str:
    return "-".join(dict.fromkeys((of["tree"], of["commit_tree"])))


def resolution(identity: str) -> str:
    return f"resolutions/{identity}.json"


def recoverable(project: str, zone: str, pod: str) -> str:
    """Returns the folder with an empty object, RUN, for each run that a recovery may bring back on that pod."""
    return f"recoverable/{project}.{zone}.{pod}/"


def pod_spec(project: str, zone: str, pod: str, api: str) -> str:
    """Returns the name of the object that holds a pod's spec, or when it was deleted on purpose. PODPLAY_HOME uses it too."""
    return f"pods/{project}.{zone}.{pod}{'.compute' if api == 'compute' else ''}.json"
