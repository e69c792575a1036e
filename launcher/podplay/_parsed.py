"""Keeps Ansible's own tables parsed, as Python keeps modules compiled. Reading their YAML is a fifth of its start.

An entry is named after the text that it was made from, so none can be out of date.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import marshal
import os
import sys
import zlib
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import yaml

# They read the definitions of settings, and collections' routing: never a file of the user's, which may hold secrets.
_READERS = ("ansible.config.manager", "ansible.utils.collection_loader._collection_meta")
_WORTH_IT = 10_000  # bytes


def _recalled(entry: Path) -> Any:
    with contextlib.suppress(OSError, zlib.error):  # zlib has a checksum, and marshal none
        return marshal.loads(zlib.decompress(entry.read_bytes()))
    return None


def _save(entry: Path, value: Any) -> None:
    staging = entry.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError, ValueError):
        try:
            staging.write_bytes(zlib.compress(marshal.dumps(value), 1))
            staging.replace(entry)
        finally:
            staging.unlink(missing_ok=True)


def keep() -> None:
    """Before Ansible is imported. What cannot be kept or found again is parsed as ever."""
    parse, folder = yaml.load, Path(cache_from_source(__file__)).parent

    def load(stream: Any, Loader: Any) -> Any:
        is_theirs = sys._getframe(1).f_globals.get("__name__") in _READERS and Loader.__module__.startswith("yaml.")
        if is_theirs and isinstance(stream, io.BufferedReader):
            stream = stream.read()
        if not (is_theirs and isinstance(stream, bytes) and len(stream) > _WORTH_IT):
            return parse(stream, Loader)
        reading = f"{Loader.__name__} {yaml.__version__} {sys.implementation.cache_tag}"
        entry = folder / f"{hashlib.sha256(reading.encode() + stream).hexdigest()[:32]}.parsed"
        if (value := _recalled(entry)) is None:
            value = parse(stream, Loader)
            if not sys.dont_write_bytecode:
                _save(entry, value)
        return value

    yaml.load = load
