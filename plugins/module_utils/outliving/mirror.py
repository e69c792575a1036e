"""Keeps the store's copy of one worker's files like the files themselves, and lists them in a manifest."""

from __future__ import annotations

import hashlib
import os
import stat
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, TypedDict, cast

from ..system import sending
from . import layout
from .seam import BadName, LocalError, Objects, read_json, write_json

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    Top = tuple[str, str, float]  # a path, its name, and the time after which a change to it is not this attempt's

_LARGE = 16 << 20
_PATIENCE = 1.0


class Item(TypedDict, total=False):
    """A folder has no keys, a link has a `target`, and a file has the others."""

    target: str
    object: str  # from the worker's folder in the store. It is the file's name, unless no object can have that
    size: int
    mtime: int  # in nanoseconds
    mode: int


class Manifest(TypedDict):
    items: dict[str, Item]


class Lanes:
    """Large files have threads of their own, so that they hold up no small one."""

    def __init__(self) -> None:
        self.small, self.large = ThreadPoolExecutor(8), ThreadPoolExecutor(2)


class Mirror:
    def __init__(self, objects: Objects, run: str, attempt: int, worker: int, lanes: Lanes) -> None:
        self._objects, self._lanes = objects, lanes
        self._folder, self._manifest = (
            layout.files(run, attempt, worker),
            f"{layout.manifests(run, attempt)}{worker}.json",
        )
        self._listed = cast(Manifest, read_json(objects, self._manifest) or {"items": {}})["items"]
        self._items = dict(self._listed)
        self._going: dict[str, Future[Item | None]] = {}
        self._orphans: set[str] = set()
        self.unreadable: dict[str, str] = {}

    def _look(self, tops: Iterable[Top]) -> Iterator[tuple[str, str, Item]]:
        for top, top_name, until in tops:
            for path, name in sending.walk(top, top_name):
                try:
                    info = os.lstat(path)
                    if stat.S_ISDIR(info.st_mode):
                        os.listdir(path)
                        yield path, name, {}
                    elif info.st_mtime > until:
                        if name in self._items:  # a later run's, so ours stays as it was sent
                            yield path, name, self._items[name]
                    elif stat.S_ISLNK(info.st_mode):
                        yield path, name, {"target": os.readlink(path)}
                    elif stat.S_ISREG(info.st_mode):
                        yield (
                            path,
                            name,
                            {"size": info.st_size, "mtime": info.st_mtime_ns, "mode": info.st_mode & 0o777},
                        )
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError as error:
                    self.unreadable[name] = str(error.strerror)

    def _send(self, path: str, name: str, item: Item) -> Item | None:
        """None if the file has gone."""
        try:
            with open(path, "rb") as file:
                try:
                    self._objects.upload(self._folder + name, file, item["size"])
                except BadName:
                    name = f"other/{hashlib.sha256(os.fsencode(name)).hexdigest()}"
                    self._objects.upload(self._folder + name, file, item["size"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise LocalError(error.strerror) from None
        return {**item, "object": name}

    def _take(self, name: str, item: Item | None) -> None:
        if earlier := self._items.pop(name, {}).get("object"):
            self._orphans.add(earlier)
        if item is not None:
            self._items[name] = item
            self._orphans.discard(item.get("object", ""))

    def _harvest(self) -> Exception | None:
        problem = None
        for name in [name for name, going in self._going.items() if going.done()]:
            try:
                if item := self._going.pop(name).result():
                    self._take(name, item)
            except LocalError as error:
                self.unreadable[name] = str(error)
            except Exception as error:
                problem = error
        return problem

    def update(self, tops: Iterable[Top]) -> bool:
        """Whether the store now has all that was there when this was called. Files may still be on their way."""
        problem, self.unreadable = self._harvest(), {}
        earlier, present = bool(self._going), set()
        for path, name, item in self._look(tops):
            present.add(name)
            if name in self._going:
                continue
            if "size" not in item:
                self._take(name, item)
            elif {**self._items.get(name, {}), "object": ""} != {**item, "object": ""}:
                lane = self._lanes.large if item["size"] > _LARGE else self._lanes.small
                self._going[name] = lane.submit(self._send, path, name, item)
        wait(self._going.values(), _PATIENCE)
        problem = self._harvest() or problem
        done = not (earlier or self._going or problem)
        if done and not self.unreadable:  # an old checkpoint goes only once the new one has arrived
            for name in self._items.keys() - present:
                self._take(name, None)
        if self._items != self._listed:
            write_json(self._objects, self._manifest, Manifest(items=self._items))
            self._listed = dict(self._items)
        if problem:
            raise problem
        while done and self._orphans:
            self._objects.delete(self._folder + (orphan := next(iter(self._orphans))))
            self._orphans.remove(orphan)
        return done
