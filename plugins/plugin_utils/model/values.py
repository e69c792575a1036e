"""Turns a variable's value, however YAML or `-e` typed it, into what was meant, or says why it cannot."""

from __future__ import annotations

import datetime
import math
import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.diagnosis.text import ranges
from .errors import PodplayError

_MOST_BYTES = 100_000  # Linux takes 128 KiB in one argument or variable
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def check_length(what: str, value: str) -> None:
    """Refuses a text that is too long to give to a program. Call it before anything scans the text."""
    if len(value.encode(errors="replace")) > _MOST_BYTES:
        raise PodplayError(f"{what} is longer than the limit of 100 kB. Put it in a file of the repository.")


def _plain(value: str) -> str:
    return "".join([value, ""])  # without Ansible's tags, so that nothing later takes it for a template


def exact(value: Any) -> str:
    """Reads text in which every character counts. Refuses numbers, as YAML turns 0123456 into 42798 and 3.10 into 3.1."""
    if isinstance(value, Mapping) and "__podplay_bytes" in value:  # from the launcher: Ansible takes only UTF-8
        return os.fsdecode(bytes.fromhex(value["__podplay_bytes"]))
    if not isinstance(value, str):
        raise ValueError(f"was read as {value!r}, not as text. Put it in quotes")
    return _plain(value)


def text(value: Any) -> str:
    return str(int(value)) if isinstance(value, int) and not isinstance(value, bool) else exact(value)


def flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"must be true or false, not {value!r}")
    return word in ("true", "yes", "on", "1")


def count(value: Any) -> int:
    if not re.fullmatch(r"[0-9]+", str(value).strip()):
        raise ValueError(f"must be a whole number, 0 or more, not {value!r}")
    return int(value)


def seconds(value: Any) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*(s|m|min|h|d|)", str(value).strip())
    if not match or not math.isfinite(float(match[1])):
        raise ValueError(f"must be a time such as 90, 90s, 15m or 2h, not {value!r}")
    return float(match[1]) * _UNITS[match[2]]


def moment(value: Any) -> float:
    """Reads a date, a date with a time, or how long ago. A time with no zone is this machine's."""
    word = str(value).strip()
    try:
        if word[-1:] in tuple(_UNITS) or word.endswith("min"):
            return time.time() - seconds(word)
        if not re.match(r"[0-9]{4}-", word):
            raise ValueError
        return datetime.datetime.fromisoformat(f"{word}-01" if len(word) == len("2026-12") else word).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"must be like 2026-12-01, 2026-12, '2026-12-01 18:00' or 7d, not {word!r}") from None


def items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def leaves(value: object) -> Iterator[Any]:
    if isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def texts(value: Any) -> list[str]:
    return [text(item) for item in items(value)]


def names(value: Any) -> list[str]:
    return [name.strip() for item in texts(value) for name in item.split(",") if name.strip()]


def numbers(value: Any) -> str:
    return ",".join(texts(value))


def words(value: Any) -> list[str]:
    """Reads a list, or one string that is split as a shell would, with nothing expanded."""
    if isinstance(value, str) and len(value) > _MOST_BYTES:  # shlex takes quadratic time in a word's length
        raise ValueError("is longer than the limit of 100 kB for one string. Give a list")
    try:
        return shlex.split(value) if isinstance(value, str) else texts(value)
    except ValueError as error:
        raise ValueError(f"cannot be read as arguments: {error}") from None


def _unshown_text(value: Any, what: str) -> str:
    try:
        return text(value)
    except ValueError:
        raise ValueError(f"needs text as {what}. Put it in quotes") from None


def pairs(value: Any) -> dict[str, str]:
    """Reads a mapping, or a list of NAME=VALUE. The values may be secrets, so no error shows one."""
    if isinstance(value, Mapping):
        return {text(key): _unshown_text(item, f"the value of {key}") for key, item in value.items()}
    split = [_unshown_text(item, "an item").partition("=") for item in items(value)]
    if not all(sign for _, sign, _ in split):
        raise ValueError("must be a mapping, or a list of NAME=VALUE")
    return {key: item for key, _, item in split}


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping, not {value!r}")
    return dict(value)


def mappings(value: Any) -> list[dict[str, Any]]:
    return [mapping(item) for item in items(value)]


def parse_ranges(text: str, count: int, noun: str = "worker") -> list[int]:
    """Parses `0`, `1,4`, `1-3` or `all` into sorted numbers, which must be below `count`."""
    if text.strip() == "all":
        return list(range(count))
    chosen: set[int] = set()
    for piece in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,6})(?:\s*-\s*([0-9]{1,6}))?\s*", piece)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise PodplayError(f"'{text}' is not a list of {noun}s. Write it like 0, 1,4, 1-3 or all.")
        low, high = int(match[1]), int(match[2] or match[1])
        if high >= count:
            raise PodplayError(f"There is no {noun} {high}: they are numbered {ranges(range(count))}.")
        chosen.update(range(low, high + 1))
    return sorted(chosen)
