"""Keeps Ansible's own tables parsed, as Python keeps modules compiled. Reading their YAML is a third of its start.

An entry is named after the text that it was made from, so none can be out of date.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import marshal
import os
import re
import sys
import zlib
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import yaml

# They read the definitions of settings, collections' routing and plugins' options: never a file of the user's, which may
# hold secrets.
_TABLES = ("ansible.config.manager", "ansible.utils.collection_loader._collection_meta")
_OPTIONS = ("ansible.plugins.loader", "ansible.utils.plugin_docs")
_NEEDS_MARKS = re.compile(r"{[{%#]|!(unsafe|vault)")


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


def _plainly(reader: object, stream: Any, loader: Any) -> tuple[bytes, Any] | None:
    """The text, and a loader that makes nothing but plain values of it, if those will do."""
    if reader in _TABLES and loader.__module__.startswith("yaml.") and isinstance(stream, bytes):
        return stream, loader
    # Ansible's loader marks each value with its line, and as fit to be a template. Options have a use for neither.
    if reader in _OPTIONS and isinstance(stream, str) and not _NEEDS_MARKS.search(stream):
        return stream.encode(errors="surrogatepass"), getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return None


def keep() -> None:
    """Before Ansible is imported. What cannot be kept or found again is parsed as ever."""
    parse, folder = yaml.load, Path(cache_from_source(__file__)).parent

    def kept(text: bytes, loader: Any) -> Any:
        reading = f"{loader.__name__} {yaml.__version__} {sys.implementation.cache_tag}"
        entry = folder / f"{hashlib.sha256(reading.encode() + text).hexdigest()[:32]}.parsed"
        if (value := _recalled(entry)) is None:
            value = parse(text, loader)
            if not sys.dont_write_bytecode:
                _save(entry, value)
        return value

    def load(stream: Any, Loader: Any) -> Any:
        reader = sys._getframe(1).f_globals.get("__name__")
        if reader in _TABLES and isinstance(stream, io.BufferedReader):
            stream = stream.read()
        if plain := _plainly(reader, stream, Loader):
            with contextlib.suppress(yaml.YAMLError):  # which Ansible's own reading then reports in its own way
                return kept(*plain)
        return parse(stream, Loader)

    yaml.load = load
