"""The true bytes of files that git stores in another form: by a filter, line ends, `ident`, an encoding or Git LFS."""

from __future__ import annotations

import hashlib
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...module_utils.system import files
from ..model.errors import Exit, PodplayError
from .git import GitError, Repo, git, joined, line, remote
from .snapshot_store import File, SnapshotStore

_REWRITING = {"filter", "ident", "working-tree-encoding"}
SETTLED = 2.0  # on the coarsest file systems, a file may change within this time and keep its times
_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize ([0-9]+)\n")


def attributes(where: Path, names: Iterable[str], env: Mapping[str, str] | None = None) -> dict[str, dict[str, str]]:
    """Returns the git attributes that are set, for each file that has any."""
    answer = line(
        where, "check-attr", "-z", "--all", "--stdin", data=joined(names), env={**(env or {}), "GIT_FLUSH": "0"}
    )
    fields = answer.split("\0")[:-1]
    found: dict[str, dict[str, str]] = {}
    for name, attribute, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        if value != "unset":
            found.setdefault(name, {})[attribute] = value
    return found


def differing(top: Path, entries: Mapping[str, File], seen: Mapping[str, os.stat_result]) -> list[str]:
    """Returns the files on disk that may differ from what git stores. Other line ends always show in the size."""
    plain = [name for name, info in seen.items() if stat.S_ISREG(info.st_mode) and _is_file(entries.get(name))]
    rewritten = {name for name, found in attributes(top, plain).items() if _REWRITING & found.keys()}
    return [name for name in plain if name in rewritten or seen[name].st_size != entries[name].size]


def identity(name: str, info: os.stat_result) -> str:
    """Returns a cache key for a file. Once the file has settled, any change to it changes the key."""
    return f"{name} {info.st_ino} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"


def on_disk(
    store: SnapshotStore,
    top: Path,
    entries: Mapping[str, File],
    seen: Mapping[str, os.stat_result],
    purpose: str = "on disk",
) -> dict[str, File]:
    """Stores these files as they are on disk. A file that has not changed since the last call is not read."""
    subject, settled = f"{purpose} {top}", time.time() - SETTLED
    known = store.recall(subject)
    keys = {name: identity(name, info) for name, info in seen.items()}
    added = store.add_files(top, [name for name, key in keys.items() if key not in known])
    ids = {name: added[name].id if name in added else known[key] for name, key in keys.items()}
    if added:
        store.remember(subject, {keys[name]: ids[name] for name in seen if seen[name].st_ctime < settled})
    return {name: File(entries[name].mode, ids[name], seen[name].st_size) for name in seen}


def checked_out(
    store: SnapshotStore, repo: Repo, tree: str, entries: Mapping[str, File], names: list[str]
) -> dict[str, File]:
    """Returns what a checkout of the tree would write for those of `names` that it converts. LFS files are left to `lfs`."""
    names = [name for name in names if _is_file(entries[name])]
    if not names:
        return {}
    config = dict(row.partition("\n")[::2] for row in line(repo.place, "config", "-z", "--list").split("\0"))
    shared = config.get("core.attributesfile") or f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/attributes"
    rules = [files.read_text(os.path.expanduser(path)) for path in (shared, f"{repo.common}/info/attributes")]
    index = repo.git_dir / "index"  # unlocking an encrypted repository rewrites it
    state = [tree, names, config, rules, index.exists() and index.stat().st_mtime_ns]
    subject, key = f"checked out {repo.place}", hashlib.sha256(ascii(state).encode()).hexdigest()
    if (known := store.recall(subject).get(key)) is not None:
        return {name: File(*entry) for name, entry in known.items()}
    all_text = (
        config.get("core.autocrlf", "false").lower() not in ("false", "input") or config.get("core.eol") == "crlf"
    )
    written = _check_out(store, repo, tree, entries, names, all_text)
    store.remember(subject, {key: written})
    return written


def _check_out(
    store: SnapshotStore, repo: Repo, tree: str, entries: Mapping[str, File], names: list[str], all_text: bool
) -> dict[str, File]:
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, "tree")
        top.mkdir()
        env = store.env(GIT_DIR=str(repo.git_dir), GIT_WORK_TREE=str(top), GIT_INDEX_FILE=f"{scratch}/index")
        git(top, "read-tree", "--no-sparse-checkout", "--no-recurse-submodules", tree, env=env)
        found = attributes(top, entries, env)
        filters = {name: each["filter"] for name, each in found.items() if "filter" in each}
        marked = {name for name, each in found.items() if _REWRITING & each.keys() or each.get("eol") == "crlf"}
        wanted = [name for name in names if (all_text or name in marked) and filters.get(name) != "lfs"]
        if not wanted:
            return {}
        # A filter may be a script of the repository, so the files that need none come first.
        first = [name for name in entries if name not in filters] if filters.keys() & wanted else []
        try:
            git(top, "checkout-index", "-z", "--stdin", data=joined(dict.fromkeys(first + wanted)), env=env)
        except GitError as error:
            raise GitError(
                f"git cannot check out this commit. Fix or unlock its filter, or run without --commit.\n{error}",
                error.code,
            ) from None
        return {name: new._replace(mode=entries[name].mode) for name, new in store.add_files(top, wanted).items()}


def _is_file(entry: File | None) -> bool:
    return entry is not None and entry.mode.startswith("100")


def lfs_pointers(store: SnapshotStore, entries: dict[str, File]) -> dict[str, tuple[str, int]]:
    """Returns the LFS object id and true size of each file that is a pointer."""
    attributes = [entry for name, entry in entries.items() if os.path.basename(name) == ".gitattributes"]
    if not any(b"filter=lfs" in store.read(entry) for entry in attributes):
        return {}
    small = {name: entry for name, entry in entries.items() if 120 < entry.size < 200}
    contents = store.run("cat-file", "--batch=", data="".join(f"{entry.id}\n" for entry in small.values()).encode())
    found, at = {}, 0
    for name, entry in small.items():
        if match := _POINTER.fullmatch(contents, at + 1, at + 1 + entry.size):
            found[name] = (match[1].decode(), int(match[2]))
        at += entry.size + 2
    return found


def lfs_content(
    store: SnapshotStore, repo: Repo, url: str | None, name: str, pointer: File, oid: str, size: int
) -> File:
    identity = store.recall(f"lfs {oid}").get("id")
    if not identity:
        path = repo.common / "lfs" / "objects" / oid[:2] / oid[2:4] / oid
        if not path.exists():
            _download(repo, url, name, store.read(pointer), path)
        identity = store.add_files(path.resolve().parent, [path.resolve().name]).popitem()[1].id
        store.remember(f"lfs {oid}", {"id": identity})
    return File(pointer.mode, identity, size)


def _download(repo: Repo, url: str | None, name: str, pointer: bytes, path: Path) -> None:
    try:
        with open(os.devnull, "wb") as nowhere:
            remote(repo.place, url or "", "lfs", "smudge", "--", name, data=pointer, into=nowhere)
        reason = ""
    except GitError as error:
        reason = f"\n{error}"
    if not path.exists():
        raise PodplayError(
            f"{name} is a Git LFS file whose content is not on this machine, so the workers would get a pointer. "
            f"Install git-lfs and run `git lfs fetch`.{reason}",
            Exit.NOT_STARTED,
        )
