"""Git on the controller: the user's repositories, which are only read, and our own store of snapshots."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from .. import home
from ..errors import Exit, PodplayError

_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitError(PodplayError):
    pass


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://)[^/@\s]*@", r"\1", text)


def git(
    where: Path, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None, into: IO[bytes] | None = None
) -> bytes:
    variables = {key: value for key, value in os.environ.items() if key not in _OF_ANOTHER_REPOSITORY}
    variables.update(GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0", **(env or {}))
    argv = ["git", "-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null", "-c", "core.safecrlf=false", *args]
    try:
        done = subprocess.run(
            argv, cwd=where, env=variables, input=data, stdout=into or subprocess.PIPE, stderr=subprocess.PIPE
        )
    except FileNotFoundError:
        raise PodplayError("git is not installed on this machine. Install it.") from None
    if done.returncode:
        complaint = without_credentials(done.stderr.decode(errors="replace").strip())
        raise GitError(f"git {args[0]} failed: {complaint}", Exit.NOT_STARTED)
    return done.stdout


def line(where: Path, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(git(where, *args, data=data, env=env)).removesuffix("\n")


def maybe(where: Path, *args: str) -> str | None:
    try:
        return line(where, *args)
    except GitError:
        return None


class Repo(NamedTuple):
    top: Path | None  # None: it has no working tree
    git_dir: Path
    common: Path

    @classmethod
    def at(cls, place: Path) -> Repo:
        answer = line(place, "rev-parse", "--absolute-git-dir", "--git-common-dir", "--is-inside-work-tree")
        git_dir, common, inside = answer.split("\n")
        top = Path(line(place, "rev-parse", "--show-toplevel")) if inside == "true" else None
        return cls(top, Path(git_dir), (place / common).resolve())

    @property
    def place(self) -> Path:
        return self.top or self.git_dir

    def origin(self) -> str | None:
        return maybe(self.place, "config", "remote.origin.url")

    def resolve(self, revision: str) -> str | None:
        return maybe(self.place, "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def mirror(url: str, wanted: str | None) -> Repo:
    """Our copy of a remote repository, brought up to date unless it has the full hash that is wanted."""
    place = home.folder("mirrors") / (hashlib.sha256(without_credentials(url).encode()).hexdigest()[:16] + ".git")
    if not (place / "HEAD").exists():
        git(place.parent, "init", "-q", "--bare", place.name)
    repo = Repo(None, place, place)
    exact = wanted is not None and re.fullmatch(r"[0-9a-f]{40}", wanted) is not None
    if exact and repo.resolve(str(wanted)):
        return repo
    # The address is never stored, as it may hold a token.
    refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
    try:
        git(place, "fetch", "-q", "--prune", "--no-write-fetch-head", "--", url, *refs)
    except GitError as error:
        raise PodplayError(f"Cannot read {without_credentials(url)}. Check the URL and your access.\n{error}") from None
    if wanted is None or wanted.startswith("HEAD"):
        head = re.match(r"ref: (\S+)", line(place, "ls-remote", "--symref", "--", url, "HEAD"))
        if head:
            git(place, "symbolic-ref", "HEAD", head[1])
    elif not repo.resolve(wanted) and re.fullmatch(r"[\w./-]+", wanted):  # outside every branch, as a pull request is
        ref = f"refs/podplay/{wanted}" if exact else wanted
        maybe(place, "fetch", "-q", "--no-write-fetch-head", "--", url, f"{wanted}:{ref}")
    return repo


class Entry(NamedTuple):
    mode: str
    id: str
    size: int


class Store:
    """One project's snapshots. New objects are written here, and the user's are borrowed until they are copied."""

    def __init__(self, project: str) -> None:
        self.place = home.folder("code") / f"{project}.git"
        self._borrowed: list[Path] = []
        if not (self.place / "HEAD").exists():
            git(self.place.parent, "init", "-q", "--bare", "--template=", self.place.name)

    def borrow(self, repo: Repo) -> None:
        self._borrowed.append(repo.common / "objects")

    def env(self, **more: str) -> dict[str, str]:
        quoted = ('"' + str(place).replace("\\", "\\\\").replace('"', '\\"') + '"' for place in self._borrowed)
        objects = str(self.place / "objects")
        return {"GIT_OBJECT_DIRECTORY": objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(quoted), **more}

    def run(self, *args: str, data: bytes = b"", **env: str) -> bytes:
        return git(self.place, *args, data=data, env=self.env(GIT_DIR=str(self.place), **env))

    def entries(self, tree: str) -> dict[str, Entry]:
        found = {}
        for row in os.fsdecode(self.run("ls-tree", "-r", "-l", "-z", tree)).split("\0")[:-1]:
            details, _, name = row.partition("\t")
            mode, _, identity, size = details.split()
            found[name] = Entry(mode, identity, int(size) if size.isdigit() else 0)
        return found

    def read(self, entry: Entry) -> bytes:
        return self.run("cat-file", "blob", entry.id)

    def add_file(self, path: Path) -> Entry:
        if path.is_symlink():
            target = os.fsencode(os.readlink(path))
            return Entry("120000", self.run("hash-object", "-w", "--stdin", data=target).decode().strip(), len(target))
        identity = self.run("hash-object", "-w", "--no-filters", "--", str(path)).decode().strip()
        return Entry("100755" if path.stat().st_mode & 0o100 else "100644", identity, path.stat().st_size)

    def write_tree(self, entries: Mapping[str, Entry]) -> str:
        rows = "".join(f"{entry.mode} {entry.id}\t{name}\0" for name, entry in entries.items())
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            self.run("update-index", "-z", "--index-info", data=os.fsencode(rows), GIT_INDEX_FILE=index)
            return self.run("write-tree", GIT_INDEX_FILE=index).decode().strip()

    def has(self, tree: str) -> bool:
        return (self.place / "kept" / tree).exists()

    def keep(self, trees: Iterable[str]) -> None:
        """Copies what these trees borrow, so that they outlive the user's repository."""
        new = sorted({tree for tree in trees if not self.has(tree)})
        if not new:
            return
        (self.place / "kept").mkdir(exist_ok=True)
        recent = sorted((self.place / "kept").iterdir(), key=lambda mark: mark.stat().st_mtime)[-4:]
        base = str(self.place / "objects" / "pack" / "pack")
        self.run("pack-objects", "-q", "--revs", base, data=_revisions(new, [mark.name for mark in recent]))
        for tree in new:
            (self.place / "kept" / tree).touch()

    def pack(self, trees: list[str], held: Iterable[str], into: Path) -> None:
        """Writes what a worker with the trees `held` lacks."""
        bases = [tree for tree in held if self.has(tree)]
        with into.open("wb") as file:
            if set(trees) - set(bases):
                git(self.place, "pack-objects", "-q", "--revs", "--stdout", data=_revisions(trees, bases), into=file)


def _revisions(wanted: list[str], held: list[str]) -> bytes:
    return "".join([f"{tree}\n" for tree in wanted] + [f"^{tree}\n" for tree in held]).encode()
