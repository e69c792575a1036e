"""Reads an env file, and fills in each ${NAME}. What only a worker knows gets a marker."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path
from typing import NamedTuple

from ...module_utils.protocol import placeholders
from ..model.errors import PodplayError
from ..output import report

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SINGLE_QUOTED = re.compile(r"[^=]*=[ \t]*'")
# Lines that dotenv would read, but not as they were meant.
_MISREAD = {
    re.compile(r"[^=]*[$\u200b\ufeff]"): "has a name with a $ or an invisible character. Write NAME=VALUE",
    re.compile(r"[^=]*=\s*[\u201c\u201e\u2018]"): "has its value in curly quotes. Type plain ones",
    re.compile(r"""\s*export\s[^=]*=[^'"#]*(?:;\s*$|\s[A-Za-z_]\w*=)"""): (
        "has more than one NAME=VALUE, or a semicolon. Give each a line of its own, or put the value in quotes"
    ),
}


class EnvFile(NamedTuple):
    values: dict[str, str]
    borrowed: dict[str, str]  # what they took from the user's environment


def _content(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except OSError as error:
        raise PodplayError(f"Cannot read the env file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PodplayError(f"The env file {path} is not UTF-8. Save it as UTF-8.") from None


def _expanded(value: str, earlier: EnvFile, where: str) -> str:
    def fill(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if "${" in (default or ""):
            raise PodplayError(
                f"{where} has a ${{...}} inside another. Make the default plain text, or use single quotes."
            )
        if name in earlier.values:
            return earlier.values[name] or default or ""
        if name in placeholders.OF_WORKER:
            return placeholders.marker(name)
        if name in os.environ:
            return earlier.borrowed.setdefault(name, os.environ[name]) or default or ""
        if default is None:
            raise PodplayError(
                f"{where} uses ${{{name}}}, which no earlier line sets, nor your environment. "
                "Set it, or put the value in single quotes to keep it as it is."
            )
        return default

    for name in dict.fromkeys(re.findall(r"\$(\w+)", value)):
        if name in placeholders.OF_WORKER:
            report.warn(f"{where} has ${name}, which stays that very text. To have it filled in, write ${{{name}}}.")
    return _REFERENCE.sub(fill, value)


def read(path: Path) -> EnvFile:
    from dotenv.parser import parse_stream

    found = EnvFile({}, {})
    for binding in parse_stream(io.StringIO(_content(path), newline=None)):
        written, value = binding.original.string, binding.value or ""
        blank = len(written) - len(written.lstrip("\n"))
        where = f"Line {binding.original.line + blank} of {path}"  # the line itself may hold a secret
        if binding.error or (binding.key and binding.value is None):
            raise PodplayError(f"{where} is not NAME=VALUE, or lacks a quote.")
        if binding.key:
            if complaint := next((said for pattern, said in _MISREAD.items() if pattern.match(written)), None):
                raise PodplayError(f"{where} {complaint}.")
            found.values[binding.key] = value if _SINGLE_QUOTED.match(written) else _expanded(value, found, where)
    return found
