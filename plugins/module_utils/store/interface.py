"""The interface of an object store, which a bucket and a shared folder implement, and helpers for JSON documents."""

from __future__ import annotations

import base64
import contextlib
import copy
import hashlib
import json
import random
import time
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple, Protocol

from ..protocol.states import FORMAT
from ..protocol.wire import CHUNK, Json, parse
from ..system.files import WorkerError

ABSENT = "0"  # the generation of an object that is not there
_TRIES = 30


class StoreError(WorkerError):
    """An error whose text names the store, the cause and the remedy."""


class Outage(StoreError):
    """An error that may pass by itself."""


class Conflict(StoreError):
    """The object is not of the generation that a write asked for. A write whose reply was lost may get this too."""


class BadName(StoreError):
    """The name is not valid for an object in this store."""


class LocalError(Exception):
    """The file that was being sent or received is at fault, and not the store."""


class FileChanged(LocalError):
    """The file changed during its upload, so the object was left as it was."""


class Stored(NamedTuple):
    data: bytes
    generation: str


class Listed(NamedTuple):
    size: int
    generation: str
    md5: str | None = None  # a folder has none, nor has the listing of a bucket with a customer's key


class ObjectStore(Protocol):
    """A store of named objects. A write is atomic and visible at once. A bucket takes one write a second for each name."""

    address: str

    def read(self, name: str) -> Stored | None: ...

    def write(self, name: str, data: bytes, generation: str | None = None) -> str:
        """Writes an object and returns its new generation. Raises Conflict if `generation` is given and is out of date."""

    def upload(self, name: str, file: IO[bytes], size: int, md5: str | None = None) -> None:
        """Stores the file's first `size` bytes. Raises FileChanged unless `md5` is their `checksum`."""

    def download(self, name: str, file: IO[bytes]) -> bool:
        """Downloads an object into an empty file. Returns False if there is no such object."""

    def list(self, folder: str, deep: bool = True, start: str = "") -> dict[str, Listed]:
        """Returns the objects by their names relative to `folder`, which ends in a slash.

        `deep` includes subfolders. Names that sort before `start` are left out.
        """

    def delete(self, name: str) -> None:
        """Deletes an object. A missing object is no error."""


def check_name(name: str) -> None:
    if {"", ".", ".."} & set(name.split("/")) or not name.isprintable():
        raise BadName(f"{name!r} cannot be the name of an object.")


def first_bytes(file: IO[bytes], size: int, start: int = 0) -> Iterator[bytes]:
    """Yields the file's first `size` bytes, from the offset `start` on."""
    size -= start
    try:
        file.seek(start)
        while size and (chunk := file.read(min(CHUNK, size))):
            size -= len(chunk)
            yield chunk
    except OSError as error:
        raise LocalError(error.strerror) from None
    if size:
        raise FileChanged("It shrank while it was read")


def checksum(file: IO[bytes], size: int) -> str:
    """Returns the MD5 of the file's first `size` bytes in base64, which is how Cloud Storage checks an upload."""
    digest = hashlib.md5(usedforsecurity=False)
    for chunk in first_bytes(file, size):
        digest.update(chunk)
    return base64.b64encode(digest.digest()).decode()


def as_json(stored: Stored | None) -> Json | None:
    """Returns an object's JSON, or None if the object is missing or damaged."""
    return parse(stored.data) if stored else None


def read_json(objects: ObjectStore, name: str) -> Json | None:
    return as_json(objects.read(name))


def write_json(objects: ObjectStore, name: str, value: Mapping[str, object], generation: str | None = None) -> str:
    return objects.write(name, json.dumps(dict(value)).encode(), generation)


def read_versioned(objects: ObjectStore, name: str) -> tuple[Json | None, str]:
    """Returns a document that has a `format`, and its generation. One that a newer podplay wrote is refused."""
    stored = objects.read(name)
    found = as_json(stored)
    if found and found.get("format", FORMAT) != FORMAT:
        raise StoreError(f"{objects.address}/{name} was written by a newer podplay. Upgrade podplay.")
    return found, stored.generation if stored else ABSENT


def write_if_unchanged(objects: ObjectStore, name: str, value: Mapping[str, object], generation: str) -> bool:
    """Writes a document unless somebody else has changed it since that generation, and returns whether it is written."""
    with contextlib.suppress(Conflict):
        write_json(objects, name, value, generation)
        return True
    return read_json(objects, name) == value  # a write whose reply was lost conflicts with itself


def compare_and_swap(objects: ObjectStore, name: str, change: Callable[[Any], Any]) -> Any:
    """Replaces a document by what `change` makes of a copy, and returns the document as it then is.

    `change` gets None for one that is missing, returns None to leave it, and is called again if another wrote first.
    """
    for tried in range(_TRIES):
        before, generation = read_versioned(objects, name)
        after = change(copy.deepcopy(before))
        if after is None or after == before:
            return before
        if write_if_unchanged(objects, name, after, generation):
            return after
        time.sleep(random.uniform(0, 0.05 * tried))
    raise Outage(f"Too many processes are writing to {name} in the store {objects.address}.")
