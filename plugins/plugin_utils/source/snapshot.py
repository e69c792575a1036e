"""Pins the code: a commit, or the tree as the user sees it, with submodules and LFS files made ordinary files."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import posixpath
import re
import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...module_utils.protocol.job import Code, Tag
from ...module_utils.protocol.redaction import has_secret_name
from ..model.errors import Exit, PodplayError, suggestion
from . import git_filters, project, snapshot_store
from .exclusions import Exclusions
from .git import GitError, Repo, git, line, maybe, mirror, without_credentials
from .snapshot_store import File, SnapshotStore
from .staging import SUBMODULE, check_size, stage

_taken: dict[str, Callable[[], Snapshot]] = {}  # how to take each of this process's snapshots again


def _nearest_tag(store: SnapshotStore, repo: Repo, commit: str) -> Tag | None:
    """Returns the commit's nearest tag. Git is asked only when the commit, the tags or the history's depth have changed."""
    places = [folder for folder, _, _ in os.walk(repo.common / "refs/tags")]
    places += [str(repo.common / name) for name in ("packed-refs", "reftable", "shallow")]
    key = ascii([commit, [os.stat(place).st_mtime_ns for place in places if os.path.exists(place)]])
    subject = f"described {repo.place}"
    if (described := store.recall(subject).get(key)) is None:
        described = maybe(repo.place, "describe", "--tags", "--long", "--match=*[0-9]*", commit) or ""
        store.remember(subject, {key: described})
    if not described:
        return None
    name, distance, _ = described.rsplit("-", 2)
    return {"name": name, "distance": int(distance)}


class Snapshot(NamedTuple):
    repo: Repo
    store: SnapshotStore
    entries: dict[str, File]
    code: Code
    as_seen: bool  # it is the working tree, not a commit that was asked for
    withheld: set[str]  # the names that secret files have in the repository, or would have
    left_out: list[str]  # the files and folders that would otherwise have been sent

    def read(self, name: str) -> bytes:
        try:
            return self.store.read(self.entries[name])
        except GitError:
            restore(self.code)
            return self.store.read(self.entries[name])


class _Pinned(NamedTuple):
    commit: str
    object: bytes
    tree: str
    stored: dict[str, File]  # the tree's own
    entries: dict[str, File]  # what the job gets


def take(
    where: str | None,
    revision: str | None,
    include: list[str],
    withheld: list[Path],
    of_run: Callable[[str], Code | None] = lambda revision: None,
) -> Snapshot:
    """Pins the code. `of_run` is asked for a revision that git does not know.

    `withheld` names secret files and folders of podplay's own. Like files with a conventional secret name, they stay
    out unless `include` names them.
    """
    repo, url = repository(where, revision)
    origin = without_credentials(url) if url else None
    head = repo.resolve(revision or "HEAD")
    if head is None and (revision or not repo.top):
        head = repo.resolve(f"origin/{revision or 'HEAD'}")
    earlier = of_run(revision) if revision and not head else None
    if not (head or earlier) and (revision or not repo.top):
        raise _unknown(repo, revision or "HEAD")
    name = project.name_of(repo, origin, repo.resolve("HEAD") if earlier else head)
    if earlier and earlier["project"] != name:
        raise PodplayError(
            f"{revision} belongs to a run of another project. Give its repository with --repo, or use `rerun`."
        )
    head = earlier["base"] if earlier else head
    store = SnapshotStore(name)
    paths = {path.resolve() for path in withheld}
    known = {str(path.relative_to(repo.top)) for path in paths if repo.top and path.is_relative_to(repo.top)}
    as_seen = repo.top is not None and not revision

    def pin() -> Snapshot:
        exclusions = Exclusions(known, set())
        included = _included(store, repo.top, include, exclusions) if repo.top and include else {}
        exclusions.included.update(included if repo.top else include)
        if earlier:
            pinned = _again(store, repo, earlier, exclusions)
        elif as_seen:
            pinned = _as_seen(store, repo, url, head, exclusions)
        else:
            pinned = _at_commit(store, repo, url, str(head), exclusions)
        entries = {**pinned.entries, **included}
        if exclusions.included - entries.keys():
            raise PodplayError("--include needs a repository with a working tree, not a URL.")
        check_size({name: entry.size for name, entry in entries.items()})
        tree = pinned.tree if entries == pinned.stored else store.write_tree(entries)
        store.keep([tree, pinned.tree])
        code: Code = {
            "project": name,
            "origin": origin,
            "commit": pinned.commit,
            "base": head,
            "object": pinned.object.decode("latin-1"),
            "commit_tree": pinned.tree,
            "tree": tree,
        }
        if head and (tag := _nearest_tag(store, repo, head)):
            code["tag"] = {"name": tag["name"], "distance": tag["distance"] + (0 if pinned.commit == head else 1)}
        left_out = sorted(exclusions.found - entries.keys())
        return Snapshot(repo, store, entries, code, as_seen, known.union(left_out), left_out)

    with store.locked():
        try:
            snapshot = pin()
        except GitError:
            store.heal()
            snapshot = pin()
    _taken[snapshot.code["tree"]] = functools.partial(take, where, revision, include, withheld, of_run)
    return snapshot


def restore(code: Code) -> None:
    """Repairs the store. If this process took the snapshot, what the store then lacks is taken again from the repository."""
    store = SnapshotStore(code["project"])
    with store.locked():
        store.heal()
    if code["tree"] in _taken:
        _taken[code["tree"]]()


def repository(where: str | None, revision: str | None) -> tuple[Repo, str | None]:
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


def _unknown(repo: Repo, revision: str) -> PodplayError:
    known = line(repo.place, "for-each-ref", "--format=%(refname:short)").split()
    hint = suggestion(revision, known) or " No run has that name or snapshot either. Check it, or run `git fetch`."
    return PodplayError(f"The repository has no commit, tag or branch '{revision}', or more than one.{hint}")


def _kept(store: SnapshotStore, entries: dict[str, File], exclusions: Exclusions) -> dict[str, File]:
    """Returns the entries of a tree, without its secret files."""
    return {
        name: entry
        for name, entry in entries.items()
        if entry.mode == SUBMODULE or not exclusions.drops_tracked(name, functools.partial(store.read, entry))
    }


def _again(store: SnapshotStore, repo: Repo, code: Code, exclusions: Exclusions) -> _Pinned:
    snapshot_store.holding(code)
    store.borrow(repo)
    committed = store.entries(code["commit_tree"])
    stored, entries = _kept(store, committed, exclusions), _kept(store, store.entries(code["tree"]), exclusions)
    if stored == committed:
        return _Pinned(code["commit"], code["object"].encode("latin-1"), code["commit_tree"], stored, entries)
    tree = store.write_tree(stored)
    return _Pinned(*_commit_of(store, tree, code["base"]), tree, stored, entries)


def _at_commit(store: SnapshotStore, repo: Repo, url: str | None, commit: str, exclusions: Exclusions) -> _Pinned:
    store.borrow(repo)
    tree = line(repo.place, "rev-parse", f"{commit}^{{tree}}")
    committed = store.entries(tree)
    stored = _kept(store, committed, exclusions)
    if stored != committed:
        tree = store.write_tree(stored)
    check_size({name: entry.size for name, entry in stored.items()})
    entries = {**stored, **git_filters.checked_out(store, repo, tree, stored, list(stored))}
    return _Pinned(*_commit_of(store, tree, commit), tree, stored, _flatten(store, repo, url, entries, {}, exclusions))


def _as_seen(store: SnapshotStore, repo: Repo, url: str | None, head: str | None, exclusions: Exclusions) -> _Pinned:
    top = repo.place
    store.borrow(repo)
    inner: dict[str, _Pinned] = {}
    with tempfile.TemporaryDirectory() as scratch:
        env = store.env(GIT_INDEX_FILE=f"{scratch}/index")
        if (repo.git_dir / "index").exists():
            shutil.copy2(repo.git_dir / "index", env["GIT_INDEX_FILE"])
        seen, repositories = stage(store, top, env, exclusions)
        for name, staged in repositories.items():
            module = Repo.at(top / name)
            if module.top != top / name:
                raise PodplayError(f"{top / name}/.git is not a valid repository. Repair or remove it.")
            inner[name] = _as_seen(
                store, module, module.origin(), module.resolve("HEAD"), exclusions.in_submodule(name)
            )
            if inner[name].commit != staged:
                git(top, "update-index", "--add", "--cacheinfo", SUBMODULE, inner[name].commit, name, env=env)
        tree = line(top, "write-tree", env=env)
    stored = store.entries(tree)
    differing = {name: seen[name] for name in git_filters.differing(top, stored, seen)}
    check_size({name: info.st_size for name, info in differing.items()})
    entries = {
        **stored,
        **git_filters.on_disk(store, top, stored, differing),
        **git_filters.checked_out(store, repo, tree, stored, [name for name in stored if name not in seen]),
    }
    return _Pinned(*_commit_of(store, tree, head), tree, stored, _flatten(store, repo, url, entries, inner, exclusions))


def _commit_of(store: SnapshotStore, tree: str, head: str | None) -> tuple[str, bytes]:
    """Returns the id and text of HEAD if it has this tree, else of a commit on top. The same edits give the same commit."""
    parent = store.run("cat-file", "commit", head) if head else b""
    if head and parent.startswith(f"tree {tree}\n".encode()):
        return head, parent
    moment = re.search(rb"^committer .*> ([0-9]+) ", parent, re.MULTILINE)
    person = f"podplay <podplay@localhost> {int(moment[1]) if moment else 0} +0000"
    lines = [f"tree {tree}", *([f"parent {head}"] if head else []), f"author {person}", f"committer {person}"]
    body = "\n".join([*lines, "", "The tree with its unsaved edits", ""]).encode()
    return store.run("hash-object", "-t", "commit", "--stdin", data=body).decode().strip(), body


def _flatten(
    store: SnapshotStore,
    repo: Repo,
    url: str | None,
    entries: dict[str, File],
    inner: dict[str, _Pinned],
    exclusions: Exclusions,
) -> dict[str, File]:
    flat = {name: entry for name, entry in entries.items() if entry.mode != SUBMODULE}
    pointers = git_filters.lfs_pointers(store, flat)
    check_size({name: size for name, (_, size) in pointers.items()})
    for name, (oid, size) in pointers.items():
        flat[name] = git_filters.lfs_content(store, repo, url, name, flat[name], oid, size)
    for name, entry in entries.items():
        if entry.mode == SUBMODULE:
            pinned = inner.get(name) or _at_commit(
                store, *_submodule(store, repo, url, entries, name), entry.id, exclusions.in_submodule(name)
            )
            flat.update({f"{name}/{below}": file for below, file in pinned.entries.items()})
    return flat


def _submodule(
    store: SnapshotStore, repo: Repo, url: str | None, entries: dict[str, File], path: str
) -> tuple[Repo, str | None]:
    """Returns a repository that has a submodule's commit, and its URL: the checkout, else a mirror."""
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


def _included(store: SnapshotStore, top: Path, patterns: list[str], exclusions: Exclusions) -> dict[str, File]:
    """Returns the files that --include matches. A folder or a broad pattern brings no secret file along."""
    files: dict[str, Path] = {}
    for pattern in patterns:
        found = [(base, name) for base in dict.fromkeys((Path.cwd(), top)) for name in _matches(pattern, base)]
        places = {Path(os.path.normpath(base / name)): os.path.relpath(base / pattern, top) for base, name in found}
        places = {place: written for place, written in places.items() if place.is_relative_to(top)}
        if not places:
            raise PodplayError(f"--include {pattern} matches nothing in {top}.")
        for place, written in places.items():
            for path in place.rglob("*") if place.is_dir() and not place.is_symlink() else [place]:
                name = str(path.relative_to(top))
                if ".git" in name.split("/") or not (path.is_symlink() or path.is_file()):
                    continue
                real = name if path.is_symlink() else os.path.relpath(path.resolve(), top)
                is_named = written == name or (path == place and has_secret_name(written))
                is_in_named_folder = exclusions.folder_of(f"{written}/") and not has_secret_name(name)
                if is_named or is_in_named_folder or not exclusions.drops_untracked(real):
                    files[name] = path
    seen = {name: path.lstat() for name, path in files.items()}
    check_size({name: info.st_size for name, info in seen.items()})
    plain = {name: info for name, info in seen.items() if stat.S_ISREG(info.st_mode)}
    modes = {name: File("100755" if info.st_mode & 0o100 else "100644", "", 0) for name, info in plain.items()}
    links = store.add_files(top, [name for name in seen if name not in plain])
    return {**links, **git_filters.on_disk(store, top, modes, plain, "included")}


def _matches(pattern: str, base: Path) -> list[str]:
    return [pattern] if os.path.lexists(base / pattern) else glob.glob(pattern, root_dir=base, recursive=True)


def write_pack(code: Code, bases: frozenset[str], path: Path) -> None:
    """Writes the pack for a worker that has the trees `bases`, empty if it lacks nothing. A damaged store is repaired."""
    trees = sorted({code["tree"], code["commit_tree"]})
    if bases.issuperset(trees):
        path.write_bytes(b"")
        return
    store = SnapshotStore(code["project"])
    with store.locked(), contextlib.suppress(GitError):
        if all(map(store.has, trees)):
            store.pack(trees, bases, path)
            return
    restore(code)
    with store.locked():
        if not all(map(store.has, trees)):
            raise PodplayError(_gone(code), Exit.NOT_STARTED)
        store.pack(trees, bases, path)


def _gone(code: Code) -> str:
    commit = f"--commit {code['commit'][:12]}" if code["commit"] == code["base"] else "the code as it is now"
    return (
        f"A worker lacks the snapshot {code['commit'][:12]}, and so does this controller: it was pruned or damaged, "
        f"or taken elsewhere. Repeat the run from a controller that still has it, or use `podplay run` with {commit}."
    )
