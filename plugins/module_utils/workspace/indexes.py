"""The indexes and passwords that a project's files name. A resolution holds neither, so each worker reads them again."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_LOGIN = r"""(?<=://)[^/\s"'@]+@"""
_OPTIONS = {  # uv's variable, the option of a requirements file, and what separates several
    "UV_INDEX_URL": ("-i|--index-url", None),
    "UV_EXTRA_INDEX_URL": ("--extra-index-url|# *url *", " "),  # the second is in a script's inline metadata
    "UV_FIND_LINKS": ("-f|--find-links", ","),
}


def _text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        data = file.read()
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", errors="replace")


def without_logins(text: str) -> str:
    return re.sub(r"""(https?://)[^/\s"']+@""", r"\1", text)


class Indexes:
    def __init__(self, paths: list[str], lines: str, variables: Mapping[str, str]) -> None:
        paths, texts = list(paths), [lines]
        for path in paths:
            texts.append(_text(path))
            named = re.findall(r"(?m)^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", texts[-1])
            found = (os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in named)
            paths += [each for each in found if each not in paths]
        self._own = variables
        self._text = re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], name[0]), "\n".join(texts))
        self._logins = [login for login in dict.fromkeys(re.findall(_LOGIN, self._text)) if login != "git@"]

    def variables(self) -> dict[str, str]:
        """Unlike options, they are in no command line. The user's own come first, as they do for uv."""
        found = {}
        for name, (option, separator) in _OPTIONS.items():
            urls = re.findall(rf"""(?m)^\s*(?:{option})[\s="']*(https?://[^\s"']+)""", self._text)
            if urls:
                urls = [*filter(None, [self._own.get(name)]), *urls]
                found[name] = separator.join(urls) if separator else urls[0]
        return found

    def concealed(self, pylock: str) -> str:
        for number, login in enumerate(self._logins):
            pylock = pylock.replace(f"://{login}", f"://podplay-login-{number}@")
        return pylock

    def revealed(self, pylock: str) -> str:
        for number, login in enumerate(self._logins):
            pylock = pylock.replace(f"://podplay-login-{number}@", f"://{login}")
        return pylock
