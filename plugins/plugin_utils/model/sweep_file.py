"""Reads the lines of a sweep. Pure.

shlex differs from a shell in where a comment begins, and in what a backslash does inside double quotes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils.protocol.states import MOST_WAITING
from .errors import PodplayError

_GAP = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_PIECE = re.compile(r"""'([^'\n]*)'|"((?:[^"\\\n]|\\.)*+)"|\\(.)|([^ \t\n'"\\]+)""", re.DOTALL)
_STRAY_BACKSLASH = re.compile(r"\\[ \t]+(?:#[^\n]*)?\n")
# What word processors, web pages and chats put in place of quotes, hyphens and spaces, or around code.
_PASTED = {
    re.compile("(?:^|=)[\u201c\u201e\u2018]"): "has a curly quote. Type a plain one",
    re.compile("^[\u2013\u2014\u2212]"): "begins with a dash. Type a plain hyphen",
    re.compile("[\u00a0\u202f\u3000]"): "has a no-break or wide space. Type a plain one",
    re.compile("[\u200b\ufeff]"): "has an invisible character. Take it out",
    re.compile("^```"): "is a Markdown code fence. Take it out",
}


class _Unreadable(Exception):
    """A syntax error. Its arguments are the offset in the text and the reason."""


def _word(content: str, at: int) -> tuple[str, int]:
    """Returns the word that starts at the offset, and the offset at which it ends."""
    parts = []
    while content[at] not in " \t\n":
        if _STRAY_BACKSLASH.match(content, at):
            raise _Unreadable(
                at, "a space follows its last backslash. To continue on the next line, end the line with the backslash"
            )
        if not (piece := _PIECE.match(content, at)):
            raise _Unreadable(at, "no closing quotation")
        single, double, escaped, plain = piece.groups("")
        for pattern, problem in _PASTED.items():
            if pattern.search(plain):
                raise _Unreadable(at, f"{plain[:80]!r} {problem}, or put the word in quotes")
        parts += [single, re.sub(r'\\(?:\n|([$`"\\]))', r"\1", double), escaped.strip("\n"), plain]
        at = piece.end()
    return "".join(parts), at


def _lines(content: str) -> Iterator[list[str]]:
    words, at = [], 0
    while at < len(content):
        at = gap.end() if (gap := _GAP.match(content, at)) else at
        if content[at] != "\n":
            word, at = _word(content, at)
            words.append(word)
            continue
        if words:
            yield words
        words, at = [], at + 1


def trials(content: str, name: str) -> list[list[str]]:
    found = []
    try:
        if "\0" in content:
            raise _Unreadable(
                content.index("\0"), "it has a NUL character, so the file may be UTF-16. Save the file as UTF-8"
            )
        for words in _lines(content + "\n\n"):
            found.append(words)
            if len(found) > MOST_WAITING:
                raise PodplayError(f"{name} has more than {MOST_WAITING:,} trials, which is the limit. Split it.")
    except _Unreadable as error:
        at, why = error.args
        line = content.count("\n", 0, at) + 1
        raise PodplayError(f"{name}, line {line}: {why}.") from None
    if not found:
        raise PodplayError(f"{name} has no trial. Write one trial's arguments on each line.")
    return found
