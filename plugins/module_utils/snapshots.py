"""The snapshots that have gathered in a checkout's repository."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection

from . import tree
from .system import files
from .system.files import Refusal


def current(top: str) -> list[str]:
    record = tree.record(top)
    return list(record.get("trees") or record.get("recent", [])[:2])


def last_used(top: str) -> dict[str, float]:
    refs = os.path.join(top, tree.REFS)
    return {name: os.lstat(os.path.join(refs, name)).st_mtime for name in files.names_in(refs)}


def weigh(git: Callable[[list[str], str], str], old: Collection[str], every: Collection[str]) -> int:
    """The bytes that only the old trees take up. It serves the controller's store too."""
    revisions = "".join(f"{name}\n" if name in old else f"^{name}\n" for name in every)
    rows = git(["rev-list", "--objects", "--no-object-names", "--stdin"], revisions)
    return sum(map(int, git(["cat-file", "--batch-check=%(objectsize:disk)"], rows).split()))


def size(top: str, old: list[str]) -> int:
    try:
        return weigh(lambda args, data: tree.git(top, *args, data=data.encode()), set(old), last_used(top))
    except Refusal:  # damaged, which the next launch mends
        return 0


def drop(top: str, old: list[str]) -> None:
    tree.prepare(top)
    record = tree.record(top)
    tree.save(top, {**record, "recent": [name for name in record.get("recent", []) if name not in old]})
    for name in old:
        files.remove(os.path.join(top, tree.REFS, name))
    tree.git(top, "repack", "-a", "-d", "-q", "-n", own_index=False)
    tree.git(top, "prune", "--expire=now", own_index=False)
