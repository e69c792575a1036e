"""Reads the lines of a sweep. Pure."""

from __future__ import annotations

import io
import shlex

from ...module_utils.protocol.tickets import MOST_WAITING
from .errors import PodplayError

# What word processors and web pages put in place of quotes, spaces and the two hyphens of an option.
_LOOKALIKES = {"\u201c": "curly quote", "\u2018": "curly quote", "\u2013": "dash", "\u2014": "dash"}
_NO_BREAK_SPACE = "\u00a0"


def _words(line: str) -> list[str]:
    """As in a shell, and unlike in shlex, a comment can only begin where a word could."""
    stream = io.StringIO(line)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = []
    while (rest := line[stream.tell() :].lstrip(" \t")) and not rest.startswith("#"):
        word = lexer.get_token() or ""
        if rest[0] in _LOOKALIKES:
            raise ValueError(f"{word} begins with a {_LOOKALIKES[rest[0]]}. Type a plain one, or put it in quotes")
        if _NO_BREAK_SPACE in word and rest[0] not in "'\"":
            raise ValueError(f"{word} has a no-break space. Type a plain one, or put it in quotes")
        words.append(word)
    return words


def trials(content: str, name: str) -> list[list[str]]:
    found: list[list[str]] = []
    begun = ""
    for number, line in enumerate([*content.split("\n"), ""], 1):
        try:
            words = _words(begun + line)
        except ValueError as error:
            if str(error) == "No escaped character":  # the line goes on in the next
                begun = (begun + line)[:-1]
                continue
            raise PodplayError(f"{name}, line {number}: {str(error).replace('No closing', 'no closing')}.") from None
        found += [words] * bool(words)
        begun = ""
        if len(found) > MOST_WAITING:
            raise PodplayError(f"{name} has more than {MOST_WAITING:,} trials, which is the limit. Split it.")
    if not found:
        raise PodplayError(f"{name} has no trial. Write one trial's arguments on each line.")
    return found
