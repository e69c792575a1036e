"""The indexes and passwords that a project's files name. A resolution holds neither, so each worker reads them again."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ..system.files import WorkerError

_LOGIN = r"""(?<=://)[^/\s"']+@"""
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt")
_OPTIONS = {  # uv's variable, the option of a requirements file, and what separates several
    "UV_INDEX_URL": ("-i|--index-url", None),
    "UV_EXTRA_INDEX_URL": ("--extra-index-url|# *url", " "),  # the second is in a script's inline metadata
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


def with_logins(lines: str, *paths: str) -> str:
    """Puts back the logins of the files that `lines` were made from, as recorded lines have none."""
    for url in dict.fromkeys(re.findall(r"""https?://[^/\s"']+@[^\s"']+""", "\n".join(map(_text, paths)))):
        lines = url.join(re.split(re.escape(without_logins(url)) + r"(?=[\s@#])", lines))
    return lines


def _named_files(folder: str, text: str) -> list[str]:
    named = re.findall(r"(?m)^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*(\S+)", text)
    paths = dict.fromkeys(os.path.normpath(os.path.join(folder, name)) for name in named)
    return [path for path in paths if os.path.isfile(path)]


def without_editable_git(lines: str) -> str:
    """Turns `-e git+URL#egg=NAME`, which `pip freeze` writes and uv refuses, into `NAME @ git+URL`."""

    def plain(line: re.Match[str]) -> str:
        url, _, fragment = line[2].partition("#")
        url = re.sub(r"^git\+([\w.-]+@[\w.-]+):", r"git+ssh://\1/", url)
        options = dict(option.partition("=")[::2] for option in fragment.split("&"))
        name = line[1] or (f"{options['egg']} @ " if options.get("egg") else "")
        return name + url + (f"#subdirectory={options['subdirectory']}" if "subdirectory" in options else "")

    return re.sub(r"(?m)^[ \t]*(?:-e|--editable)[ \t=]+([\w.\[\],-]+[ \t]*@[ \t]*)?(git\+\S+)", plain, lines)


class Indexes:
    def __init__(self, project: str, paths: list[str], lines: str, variables: Mapping[str, str]) -> None:
        paths, texts = [*paths, *_named_files(project, lines)], [lines]
        for path in paths:
            texts.append(_text(path))
            paths += [each for each in _named_files(os.path.dirname(path), texts[-1]) if each not in paths]
        self.files = dict(zip(paths, texts[1:]))
        self._project, self._own = project, variables
        self._text = self._filled("\n".join(texts))

    def _filled(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda name: self._own.get(name[1], name[0]), text)

    def _logins(self, pylock: str) -> list[str]:
        """Returns the logins in the project's files, then those in the local packages that it installs."""
        folders = re.findall(r'(?m)^directory = \{.*?\bpath = "(.*?)"', pylock)
        local = [_text(os.path.join(self._project, folder, name)) for folder in folders for name in _PROJECT_FILES]
        found = re.findall(_LOGIN, "\n".join([self._text, *map(self._filled, local)]))
        return [login for login in dict.fromkeys(found) if login != "git@"]

    def variables(self) -> dict[str, str]:
        """Returns the indexes as uv's variables, which show in no command line. The user's own come first, as they do for uv."""
        found = {}
        for name, (option, separator) in _OPTIONS.items():
            urls = re.findall(rf"""(?m)^[ \t]*(?:{option})[\s="']*(https?://[^\s"']+)""", self._text)
            if urls:
                urls = [*filter(None, [self._own.get(name)]), *urls]
                found[name] = separator.join(urls) if separator else urls[0]
        return found

    def concealed(self, pylock: str) -> str:
        from urllib.parse import unquote

        def plain(login: str) -> str:  # uv percent-encodes a login, and drops an empty password
            return unquote(login[:-1].removesuffix(":"))

        known = list(map(plain, self._logins(pylock)))

        def marked(url: re.Match[str]) -> str:
            scheme, login, rest = url.groups()
            if plain(login) in known:
                return f"{scheme}podplay-login-{known.index(plain(login))}@{rest}"
            if login == "git@" or (scheme == "ssh://" and ":" not in login):
                return url[0]
            raise WorkerError(
                f"A package asks for {scheme}{rest} with a login, which would be recorded. Add that URL with its "
                "login to the project's own requirements, so that each worker reads the login from there."
            )

        return re.sub(rf"""\b(\w+://)({_LOGIN})([^\s"']*)""", marked, pylock)

    def revealed(self, pylock: str) -> str:
        for number, login in enumerate(self._logins(pylock)):
            pylock = pylock.replace(f"://podplay-login-{number}@", f"://{login}")
        return pylock
