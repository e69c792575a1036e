"""Brings an attempt's logs and files from a store. Whatever the store calls them, they land inside the given folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from ...module_utils.protocol.job import Job
from ...module_utils.store import layout
from ...module_utils.store.interface import LocalError, ObjectStore, StoreError, checksum
from ...module_utils.store.mirror import Item, read_manifest
from ..transport.receiver import Receiver

_SEGMENT = re.compile(r"(worker-([0-9]+)(?:\.[0-9]+)?\.log)/([0-9]{6,})")
_AT_ONCE = 8


class Log:
    def __init__(self, objects: ObjectStore, folder: str, name: str, worker: int) -> None:
        self._objects, self._folder, self.name, self.worker = objects, f"{folder}{name}/", name, worker
        self.sizes: dict[int, int] = {}

    def _segment(self, number: int) -> bytes:
        if not (stored := self._objects.read(f"{self._folder}{number:06}")):
            raise StoreError(f"A part of {self.name} is missing from the store {self._objects.address}.")
        return stored.data

    def chunks(self, offset: int = 0) -> Iterator[bytes]:
        last = max(self.sizes)
        if offset < last * layout.SEGMENT + self.sizes[last]:
            for number in range(offset // layout.SEGMENT, last + 1):
                yield self._segment(number)[max(0, offset - number * layout.SEGMENT) :]

    def last_lines(self, count: int) -> bytes:
        data = b""
        for number in range(max(self.sizes), -1, -1):
            if data.count(b"\n", 0, -1) >= count:
                break
            data = self._segment(number) + data
        return b"\n".join(data[:-1].split(b"\n")[-count:]) + data[-1:] if count else b""

    def save(self, folder: Path) -> bool:
        """Appends what the local copy lacks, and returns whether it grew. The local copy may be longer than the store's."""
        with open(os.open(folder / self.name, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644), "wb") as copy:
            before = copy.seek(0, os.SEEK_END)
            copy.writelines(self.chunks(before))
            return copy.tell() > before


def logs(objects: ObjectStore, job: Job) -> list[Log]:
    folder, found = layout.logs(job["run"], job["attempt"]), dict[str, Log]()
    for name, listed in sorted(objects.list(folder).items()):
        if match := _SEGMENT.fullmatch(name):
            log = found.setdefault(match[1], Log(objects, folder, match[1], int(match[2])))
            log.sizes[int(match[3])] = listed.size
    return list(found.values())


def _is_better(item: Item, here: list[int], is_whole: bool) -> bool:
    """Returns whether the store's file should replace the local copy, whose size and time are in `here`.

    Until the store has all of an attempt, a copy that came from the worker itself may be newer.
    """
    stored = [item["size"], item["mtime"] // 1000]
    return stored != here and (is_whole or stored[1] >= here[1])


def files(
    objects: ObjectStore, job: Job, number: int, folder: Path, only_missing: bool = False, only: str = ""
) -> tuple[bool, str | None]:
    """Fetches one worker's files, those whose names match `only`. Returns whether any was new, and why some did not come."""
    manifest, receiver = read_manifest(objects, job["run"], job["attempt"], number), Receiver(folder)
    items, is_whole = (
        {name: item for name, item in manifest["items"].items() if re.search(only, name)},
        manifest["whole"],
    )
    if only_missing:
        items = {name: item for name, item in items.items() if not os.path.lexists(f"{receiver.top(number)}/{name}")}
    known, lacking, wanted = receiver.known(number), [], []
    for name, item in sorted(items.items()):
        if item.get("lost"):
            lacking.append(name)
        elif not item:
            receiver.take(number, {"kind": "folder", "name": name})
        elif item.get("target") is not None:
            receiver.take(number, {"kind": "link", "name": name, "target": item["target"]})
        elif name not in known or _is_better(item, known[name], is_whole):
            wanted.append(name)

    def download(name: str) -> bool:
        item = items[name]

        def fill(file: IO[bytes]) -> bool:
            try:
                if not objects.download(layout.files(job["run"], job["attempt"], number) + item["object"], file):
                    return False
                return not is_whole or (file.tell(), checksum(file, file.tell())) == (item["size"], item.get("md5"))
            except LocalError as error:
                raise OSError(None, str(error)) from None

        return receiver.download(number, name, item["mode"], item["mtime"], fill)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        lacking += [name for name, came in zip(wanted, pool.map(download, wanted), strict=True) if not came]
    if lacking:
        why = (
            f"{len(lacking)} of its files {'is' if len(lacking) == 1 else 'are'} missing or damaged in the store, "
            f"such as {min(lacking)!r}"
        )
        receiver.failures.setdefault(number, why)
    return receiver.files > 0, receiver.failures.get(number)
