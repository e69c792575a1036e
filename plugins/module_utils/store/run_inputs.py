"""Downloads a run's inputs from a store: its code and its resolved packages."""

from __future__ import annotations

import hashlib
import tempfile
from typing import TYPE_CHECKING, TypedDict, cast

from ..protocol.shapes import fits
from ..protocol.states import FORMAT
from ..protocol.wire import CHUNK
from . import layout
from .interface import ObjectStore, StoreError, read_json

if TYPE_CHECKING:
    from ..protocol.job import Code, Resolution

_RESOLUTION = {"format": (None, lambda number: number == FORMAT), "python": str, "pylock": (None, str)}
_HEAD, _SUM = 12, 20  # a pack is "PACK", its version, the number of its objects, those, and the SHA-1 of all that


class Snapshot(TypedDict):
    """The list of a snapshot's packs, code/PROJECT/KEY.json. It is written after the packs."""

    packs: list[str]  # without .pack: a whole snapshot's, then perhaps one with what this one has beyond that


def resolution(objects: ObjectStore, identity: str) -> Resolution | None:
    found = read_json(objects, layout.resolution(identity))
    return cast("Resolution", found) if found and found.get("id") == identity and fits(found, _RESOLUTION) else None


def snapshot(objects: ObjectStore, code: Code) -> Snapshot | None:
    found = read_json(objects, f"{layout.code(code)}{layout.snapshot(code)}.json")
    return cast(Snapshot, found) if found and fits(found, {"packs": [str]}) and found["packs"] else None


def fetch_pack(objects: ObjectStore, code: Code, path: str) -> None:
    """Writes one git pack with all of the snapshot, as a checkout takes it."""
    lacking = StoreError(f"The store {objects.address} has no intact copy of the snapshot {code['commit'][:12]}.")
    if not (found := snapshot(objects, code)):
        raise lacking
    count = 0
    with open(path, "w+b") as joined:
        joined.write(bytes(_HEAD))
        for key in found["packs"]:
            with tempfile.TemporaryFile() as part:
                if not objects.download(f"{layout.code(code)}{key}.pack", part) or part.tell() < _HEAD + _SUM:
                    raise lacking
                end = part.tell() - _SUM
                part.seek(0)
                digest = hashlib.sha1(head := part.read(_HEAD))
                while chunk := part.read(min(CHUNK, end - part.tell())):
                    digest.update(chunk)
                    joined.write(chunk)
                if digest.digest() != part.read():
                    raise lacking
                count += int.from_bytes(head[8:], "big")
        joined.seek(0)
        joined.write(head[:8] + count.to_bytes(4, "big"))
        joined.seek(0)
        digest = hashlib.sha1()
        while chunk := joined.read(CHUNK):
            digest.update(chunk)
        joined.write(digest.digest())
