"""Puts the content of Git LFS files in place of their pointers, so that workers need neither git-lfs nor access."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..errors import Exit, PodplayError
from .git import Entry, GitError, Repo, Store, git

_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize ([0-9]+)\n")


def pointers(store: Store, entries: dict[str, Entry]) -> dict[str, tuple[str, int]]:
    """The LFS object and true size of each file that is a pointer."""
    attributes = [entry for name, entry in entries.items() if os.path.basename(name) == ".gitattributes"]
    if not any(b"filter=lfs" in store.read(entry) for entry in attributes):
        return {}
    small = {name: entry for name, entry in entries.items() if 120 < entry.size < 200}
    batch = store.run("cat-file", "--batch=", data="".join(f"{entry.id}\n" for entry in small.values()).encode())
    found, at = {}, 0
    for name, entry in small.items():
        if match := _POINTER.fullmatch(batch, at + 1, at + 1 + entry.size):
            found[name] = (match[1].decode(), int(match[2]))
        at += entry.size + 2
    return found


def content(store: Store, repo: Repo, url: str | None, name: str, pointer: Entry, oid: str, size: int) -> Entry:
    note = store.place / "lfs" / oid
    if not note.exists():
        path = repo.common / "lfs" / "objects" / oid[:2] / oid[2:4] / oid
        if not path.exists():
            _download(repo, url, name, store.read(pointer), path)
        note.parent.mkdir(exist_ok=True)
        staging = note.with_suffix(f".{os.getpid()}")
        staging.write_text(store.add_file(path).id)
        staging.replace(note)
    return Entry(pointer.mode, note.read_text(), size)


def _download(repo: Repo, url: str | None, name: str, pointer: bytes, path: Path) -> None:
    remote = (
        {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "remote.origin.url", "GIT_CONFIG_VALUE_0": url} if url else {}
    )
    try:
        with open(os.devnull, "wb") as nowhere:
            git(repo.place, "lfs", "smudge", "--", name, data=pointer, env=remote, into=nowhere)
        reason = ""
    except GitError as error:
        reason = f"\n{error}"
    if not path.exists():
        raise PodplayError(
            f"{name} is a Git LFS file whose content is not on this machine, so the workers would get a pointer. "
            f"Install git-lfs and run `git lfs fetch`.{reason}",
            Exit.NOT_STARTED,
        )
