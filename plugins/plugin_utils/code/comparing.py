"""What differs between two snapshots."""

from __future__ import annotations

from ...module_utils.protocol.job import Code
from ..model.errors import PodplayError
from .git import Repo
from .store import Store


def diff(old: Code, new: Code) -> str:
    """A unified diff of the files that the jobs saw, empty if they are the same. They may be of two projects."""
    if old["tree"] == new["tree"]:
        return ""
    theirs, store = holding(old), holding(new)
    store.borrow(Repo(None, theirs.place, theirs.place))
    options = ["-r", "-p", "-M", "--no-color", "--no-ext-diff", "--no-textconv"]
    return store.run("diff-tree", *options, old["tree"], new["tree"]).decode(errors="replace")


def holding(code: Code) -> Store:
    """The store that has this snapshot."""
    if code["project"] in Store.projects() and (store := Store(code["project"])).has(code["tree"]):
        return store
    raise PodplayError(
        f"This controller lacks the snapshot {code['commit'][:12]}: it was pruned, or taken elsewhere. "
        "Use the controller that launched the run, or give its --store."
    )
