"""Pins the code: a commit, or the tree as the user sees it, with submodules and LFS files made ordinary files."""

from __future__ import annotations

import glob
import hashlib
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ...module_utils.wire import Json
from .. import text
from ..errors import PodplayError, suggestion
from . import lfs
from .git import Entry, GitError, Repo, Store, git, line, maybe, mirror, without_credentials

MOST_BYTES = 500_000_000
_SUBMODULE = "160000"


class Snapshot(NamedTuple):
    repo: Repo
    store: Store
    entries: dict[str, Entry]
    code: Json  # as a run's record has it


class _Pinned(NamedTuple):
    commit: str
    tree: str
    entries: dict[str, Entry]


def take(where: str | None, revision: str | None, include: list[str], withheld: list[Path]) -> Snapshot:
    """`withheld` names files of secrets, which stay behind."""
    repo, url = _open(where, revision)
    identity = without_credentials(url or str(repo.place))
    name = re.sub(r"[^\w.-]", "_", identity.rstrip("/").removesuffix(".git").rpartition("/")[2], flags=re.ASCII)
    project = f"{name[:40].lstrip('.-') or 'project'}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"
    store = Store(project)
    head = repo.resolve(revision or "HEAD")
    if head is None and (revision or not repo.top):
        head = _remote_branch(repo, revision or "HEAD")
    as_seen = repo.top and not revision
    pinned = _as_seen(store, repo, url, head, withheld) if as_seen else _at_commit(store, repo, url, str(head))
    entries = {**pinned.entries, **_included(store, repo, include, withheld)}
    _check_size({name: entry.size for name, entry in entries.items()})
    tree = pinned.tree if entries == store.entries(pinned.tree) else store.write_tree(entries)
    store.keep([tree, pinned.tree])
    code = {
        "project": project,
        "origin": without_credentials(url) if url else None,
        "commit": pinned.commit,
        "base": head,
        "object": store.run("cat-file", "commit", pinned.commit).decode("latin-1"),
        "commit_tree": pinned.tree,
        "tree": tree,
    }
    return Snapshot(repo, store, entries, code)


def _open(where: str | None, revision: str | None) -> tuple[Repo, str | None]:
    place = Path(where or ".").expanduser().absolute()
    if where and not place.exists() and re.match(r"[a-z+]+://|[^/]+:", where):
        return mirror(where, revision), where
    if not place.is_dir():
        raise PodplayError(f"There is no folder {where}. `repo` is a git repository's path or URL.")
    try:
        repo = Repo.at(place)
    except GitError as error:
        if "not a git repository" not in str(error):
            raise
        raise PodplayError(f"{place} is not in a git repository. Run `git init` there, or give --repo.") from None
    return repo, repo.origin()


def _remote_branch(repo: Repo, revision: str) -> str:
    if commit := repo.resolve(f"origin/{revision}"):
        return commit
    known = line(repo.place, "for-each-ref", "--format=%(refname:short)").split()
    hint = suggestion(revision, known) or " Check it, or run `git fetch`."
    raise PodplayError(f"The repository has no commit, tag or branch '{revision}', or more than one.{hint}")


def _check_size(sizes: Mapping[str, int]) -> None:
    if (total := sum(sizes.values())) > MOST_BYTES:
        largest = ", ".join(
            f"{name} ({text.size(sizes[name])})" for name in sorted(sizes, key=sizes.__getitem__)[:-6:-1]
        )
        raise PodplayError(
            f"The code is {text.size(total)}, and the limit is 500 MB. The largest files: {largest}. "
            "Have git ignore data, and keep it in a bucket."
        )


def _at_commit(store: Store, repo: Repo, url: str | None, commit: str) -> _Pinned:
    store.borrow(repo)
    tree = line(repo.place, "rev-parse", f"{commit}^{{tree}}")
    return _Pinned(commit, tree, _flatten(store, repo, url, store.entries(tree), {}))


def _as_seen(store: Store, repo: Repo, url: str | None, head: str | None, withheld: list[Path]) -> _Pinned:
    top = repo.place
    store.borrow(repo)
    hidden = [str(path.relative_to(top)) for path in withheld if path.is_relative_to(top)]
    with tempfile.TemporaryDirectory() as scratch:
        env = store.env(GIT_INDEX_FILE=f"{scratch}/index")
        if (repo.git_dir / "index").exists():
            shutil.copy2(repo.git_dir / "index", env["GIT_INDEX_FILE"])
        _stage(top, env, hidden)
        tree = line(top, "write-tree", env=env)
        entries = store.entries(tree)
        inner: dict[str, _Pinned] = {}
        for name, entry in entries.items():
            if entry.mode == _SUBMODULE and (top / name / ".git").exists():
                module = Repo.at(top / name)
                inner[name] = _as_seen(store, module, module.origin(), module.resolve("HEAD"), withheld)
                if inner[name].commit != entry.id:
                    git(top, "update-index", "--cacheinfo", _SUBMODULE, inner[name].commit, name, env=env)
                    tree = line(top, "write-tree", env=env)
    return _Pinned(_commit_of(store, tree, head), tree, _flatten(store, repo, url, entries, inner))


def _stage(top: Path, env: dict[str, str], hidden: list[str]) -> None:
    """What `git add -A` would stage, measured before any of it is read."""
    rows = line(top, "ls-files", "-z", "-v", env=env).split("\0")[:-1]
    if assumed := [row[2:] for row in rows if row[0].islower()]:
        git(top, "update-index", "-z", "--no-assume-unchanged", "--stdin", data=_joined(assumed), env=env)
    listed = line(top, "ls-files", "-z", "--others", "--modified", "--exclude-standard", env=env).split("\0")[:-1]
    changed = [name for name in dict.fromkeys(listed) if name not in hidden]
    _check_size({name: (top / name).lstat().st_size for name in changed if os.path.lexists(top / name)})
    if changed:
        names = _joined([name.rstrip("/") for name in changed])
        git(top, "update-index", "-z", "--add", "--remove", "--replace", "--stdin", data=names, env=env)
    if hidden:
        git(top, "update-index", "-z", "--force-remove", "--stdin", data=_joined(hidden), env=env)


def _joined(names: list[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))


def _commit_of(store: Store, tree: str, head: str | None) -> str:
    """HEAD if it has this tree, else a commit on top of it. The same edits always give the same commit."""
    parent = store.run("cat-file", "commit", head) if head else b""
    if head and parent.startswith(f"tree {tree}\n".encode()):
        return head
    moment = re.search(rb"^committer .*> ([0-9]+) ", parent, re.MULTILINE)
    person = f"podplay <podplay@localhost> {int(moment[1]) if moment else 0} +0000"
    lines = [f"tree {tree}", *([f"parent {head}"] if head else []), f"author {person}", f"committer {person}"]
    body = "\n".join([*lines, "", "The tree with its unsaved edits", ""])
    return store.run("hash-object", "-t", "commit", "-w", "--stdin", data=body.encode()).decode().strip()


def _flatten(
    store: Store, repo: Repo, url: str | None, entries: dict[str, Entry], inner: dict[str, _Pinned]
) -> dict[str, Entry]:
    flat = {name: entry for name, entry in entries.items() if entry.mode != _SUBMODULE}
    pointers = lfs.pointers(store, flat)
    _check_size({name: size for name, (_, size) in pointers.items()})
    for name, (oid, size) in pointers.items():
        flat[name] = lfs.content(store, repo, url, name, flat[name], oid, size)
    for name, entry in entries.items():
        if entry.mode == _SUBMODULE:
            pinned = inner.get(name) or _at_commit(store, *_submodule(store, repo, url, entries, name), entry.id)
            flat.update({f"{name}/{below}": file for below, file in pinned.entries.items()})
    return flat


def _submodule(
    store: Store, repo: Repo, url: str | None, entries: dict[str, Entry], path: str
) -> tuple[Repo, str | None]:
    """A repository that has a submodule's commit: its checkout, else a copy from its URL."""
    commit = entries[path].id
    if repo.top and (repo.top / path / ".git").exists() and (module := Repo.at(repo.top / path)).resolve(commit):
        return module, module.origin()
    listing = (
        store.run("config", "-z", "--list", f"--blob={entries['.gitmodules'].id}") if ".gitmodules" in entries else b""
    )
    config = dict(row.partition("\n")[::2] for row in os.fsdecode(listing).split("\0"))
    section = next((key.removesuffix(".path") for key in config if key.endswith(".path") and config[key] == path), "")
    address = maybe(repo.place, "config", f"{section}.url") or config.get(f"{section}.url")
    if address and address.startswith(("./", "../")):
        start, rest = re.fullmatch(r"([a-z+]+://[^/]*|[^/]+:|)(.*)", url or str(repo.place)).groups()  # type: ignore[union-attr]
        address = start + posixpath.normpath(posixpath.join(rest, address))
    if address and (module := mirror(address, commit)).resolve(commit):
        return module, address
    raise PodplayError(f"The commit {commit[:12]} of the submodule {path} cannot be found. Run `git submodule update`.")


def _included(store: Store, repo: Repo, patterns: list[str], withheld: list[Path]) -> dict[str, Entry]:
    if not patterns:
        return {}
    top = repo.top
    if top is None:
        raise PodplayError("--include needs a repository with a working tree, not a URL.")
    paths: list[Path] = []
    for pattern in patterns:
        found = [os.path.join(base, name) for base in (Path.cwd(), top) for name in _matches(pattern, base)]
        places = [Path(os.path.normpath(name)) for name in found]
        places = [place for place in places if place.is_relative_to(top)]
        if not places:
            raise PodplayError(f"--include {pattern} matches nothing in {top}.")
        for place in places:
            paths += place.rglob("*") if place.is_dir() and not place.is_symlink() else [place]
    files = {str(path.relative_to(top)): path for path in paths if path.is_symlink() or path.is_file()}
    files = {name: path for name, path in files.items() if path not in withheld and ".git" not in name.split("/")}
    _check_size({name: path.lstat().st_size for name, path in files.items()})
    return {name: store.add_file(path) for name, path in files.items()}


def _matches(pattern: str, base: Path) -> list[str]:
    return [pattern] if os.path.lexists(base / pattern) else glob.glob(pattern, root_dir=base, recursive=True)


def last_pushed(snapshot: Snapshot) -> str | None:
    """The newest ancestor that the origin is known to have."""
    base: str | None = snapshot.code["base"]
    if snapshot.repo.top is None or base is None:
        return base
    rows = line(snapshot.repo.place, "rev-list", "--boundary", base, "--not", "--remotes=origin").split()
    return next((row[1:] for row in rows if row.startswith("-")), None) if rows else base
