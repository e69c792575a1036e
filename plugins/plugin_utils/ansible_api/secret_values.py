"""Gathers a job's secrets. They travel inside the workers' connections, and only their names are ever recorded."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted_file

from ...module_utils.protocol import placeholders, redaction
from ...module_utils.protocol.job import Job
from ..model import credential_patterns, values
from ..model.errors import PodplayError
from ..model.target import JobSecrets
from ..output import report
from . import private
from .play import HostView

_MIN_LENGTH = 6  # a shorter text can occur in another by chance
# The settings that are recorded and may well carry a credential.
_RECORDED = ("script_args", "rerun_args", "command", "uv_args", "post_install", "container_args", "with_")
_ANY_WORKER = dict.fromkeys(placeholders.OF_WORKER, "/w")  # to judge a value that a worker will complete


# Reads an env file, and fills in each ${NAME}. A value that only a worker knows gets a marker.

_MOST_BYTES = 1_000_000
_LONG_GAP = re.compile(r"(?<![^\S\n])[^\S\n]{500}")  # dotenv takes quadratic time in the length of a gap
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


def _env_file_content(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise PodplayError(
                f"The env file {path} is longer than the limit of 1 MB. Check that it is the right file."
            )
        return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except OSError as error:
        raise PodplayError(f"Cannot read the env file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PodplayError(f"The env file {path} is not UTF-8. Save it as UTF-8.") from None


def _expanded(value: str, earlier: EnvFile, where: str) -> str:
    def look_up(reference: re.Match[str]) -> str:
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
                f"{where} uses ${{{name}}}, which neither an earlier line nor your environment sets. "
                "Set it, or put the value in single quotes to keep it as it is."
            )
        return default

    for name in dict.fromkeys(re.findall(r"\$(\w+)", value)):
        if name in placeholders.OF_WORKER:
            report.warn(f"{where} has ${name}, which is not expanded. To expand it, write ${{{name}}}.")
    end = value.rfind("}") + 1  # past it, each unclosed ${ would be read to the end of the value
    filled, at = "", 0
    for reference in _REFERENCE.finditer(value, 0, end):
        filled += value[at : reference.start()] + look_up(reference)
        at = reference.end()
        if len(filled) > _MOST_BYTES:
            break
    return filled + value[at:]


def read_env_file(path: Path) -> EnvFile:
    from dotenv.parser import parse_stream

    found, stream = EnvFile({}, {}), io.StringIO(_env_file_content(path), newline=None)
    for number, row in enumerate(stream, 1):
        if _LONG_GAP.search(row):
            raise PodplayError(f"Line {number} of {path} has 500 blanks in a row. Take them out.")
    stream.seek(0)
    for binding in parse_stream(stream):
        written, value = binding.original.string, binding.value or ""
        blank = len(written) - len(written.lstrip("\n"))
        where = f"Line {binding.original.line + blank} of {path}"  # the line itself may hold a secret
        if binding.error or (binding.key and binding.value is None):
            raise PodplayError(f"{where} is not NAME=VALUE, or lacks a quote.")
        if binding.key:
            values.check_length(where, value)
            if problem := next((message for pattern, message in _MISREAD.items() if pattern.match(written)), None):
                raise PodplayError(f"{where} {problem}.")
            found.values[binding.key] = value if _SINGLE_QUOTED.match(written) else _expanded(value, found, where)
            values.check_length(where, found.values[binding.key])
    return found


def password_files() -> list[Path]:
    """Returns the files from which this run of Ansible read a password."""
    given, setting = context.CLIARGS, constants.config.get_config_value
    identities = [*(given.get("vault_ids") or []), *setting("DEFAULT_VAULT_IDENTITY_LIST")]
    names = [*(given.get("vault_password_files") or []), *(each.split("@", 1)[-1] for each in identities)]
    names += [
        setting("DEFAULT_VAULT_PASSWORD_FILE"),
        *map(given.get, ("connection_password_file", "become_password_file")),
    ]
    return [path.resolve() for name in names if name and (path := Path(name).expanduser()).is_file()]


@functools.cache
def _is_vault_file(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(is_encrypted_file(file))
    except OSError:
        return False


def _encrypted(value: object) -> bool:
    path = private.file_of(value)
    return bool(path and _is_vault_file(path)) or private.is_encrypted(value)


class Tracer:
    def __init__(self, host: HostView) -> None:
        self._host = host

    @functools.cached_property
    def _unmarked(self) -> dict[str, Any]:
        """This host's variables that are from an encrypted file, though their values may not say so."""
        files, variables = private.unmarked_files(self._host.task), self._host.variables
        contents = [each for path, each in files.items() if isinstance(each, Mapping) and _is_vault_file(path)]
        return {name: value for each in contents for name, value in each.items() if variables.get(name) == value}

    @functools.cached_property
    def _plaintexts(self) -> list[str]:
        """Every text that this host's variables have from a vault."""
        found = []
        unmarked = [leaf for leaf in values.leaves(self._unmarked) if leaf is not None and not isinstance(leaf, bool)]
        for leaf in [*filter(_encrypted, values.leaves(dict(self._host.variables))), *unmarked]:
            with contextlib.suppress(AnsibleError):  # of a vault whose password was not given
                found.append(str(leaf).strip())
        return found

    def inside(self, text: str) -> list[str]:
        """Returns the texts from a vault that occur in `text`."""
        return [each for each in self._plaintexts if each == text or (len(each) >= _MIN_LENGTH and each in text)]

    def traced(self, variable: str, key: object = None) -> bool:
        """Tells whether any part of a variable, or of its entry `key`, comes from a vault."""
        return self._variable(variable, key, {variable})

    def _variable(self, name: str, key: object, seen: set[str]) -> bool:
        value = _entry(self._host.variables.get(name), key)
        if name in self._unmarked or self._written(value, seen):
            return True
        if name not in self._host.facts():
            return False
        # A fact is a finished value. What is left to go by is its text, and the task that set it.
        return any(isinstance(leaf, str) and self.inside(leaf) for leaf in values.leaves(value)) or any(
            self._written(_entry(template, key), seen, ran=True) for template in self._host.fact_templates(name)
        )

    def _written(self, value: object, seen: set[str], ran: bool = False) -> bool:
        leaves = list(values.leaves(value))
        if _encrypted(value) or any(map(_encrypted, leaves)):
            return True
        for template in (leaf for leaf in leaves if isinstance(leaf, str) and "{" in leaf):
            names = {name for name in re.findall(r"\w+", template) if name in self._host.variables} - seen
            seen.update(names)
            if any(self._variable(name, None, seen) for name in names) or self._decrypts(template, ran):
                return True
        return False

    def _decrypts(self, template: str, ran: bool) -> bool:
        if "unvault" in template:
            return True
        if ran and not re.search(r"""["'](ansible\.builtin\.)?file["']""", template):
            return False  # another lookup may have effects, and its task has had them
        with private.decryptions() as seen, contextlib.suppress(PodplayError):
            self._host.render("", template)
        return bool(seen)


def _entry(value: object, key: object) -> object:
    """Returns one entry of a mapping or list as it was written, or the whole value if a template makes it."""
    if isinstance(value, Mapping) and key is not None:
        return next((item for name, item in value.items() if str(name) == key), value)
    return value[key] if isinstance(value, list) and isinstance(key, int) and key < len(value) else value


def gather(host: HostView, job: Job | None = None) -> JobSecrets:
    """Returns the secrets that were given now or, with `job`, exactly those that the job names."""
    settings, tracer = host.settings, Tracer(host)
    for attribute in _RECORDED:
        for text in values.items(getattr(settings, attribute) or []):
            values.check_length(f"A value of {settings.called(attribute.rstrip('_'))}", text)
    vaulted = {name: value for name, value in settings.env.items() if tracer.traced("podplay_env", name)}
    from_file, borrowed = read_env_file(Path(settings.env_file).expanduser()) if settings.env_file else ({}, {})
    given = {**vaulted, **settings.secrets, **from_file}
    if job is None:
        typed = settings.but({"env": {}}).job_env()  # --env alone, which beats every file
        given = {name: value for name, value in given.items() if name in settings.secret or name not in typed}
        exported = [name for name in settings.secret if name in os.environ or name not in from_file]
        named = settings.secret
    else:
        exported = [
            name for name in job["secrets"] if name not in given or (name in settings.secret and name in os.environ)
        ]
        named = job.get("masked", exported)
    given.update(_from_environment(exported))
    env = given if job is None else {name: given[name] for name in job["secrets"]}
    for name, value in env.items():
        values.check_length(f"The variable {name}", value)
    always = sorted(env.keys() & {*named, *vaulted, *settings.secrets})
    masks = [
        value
        for name, value in env.items()
        if name in always or credential_patterns.maybe_credential(name, placeholders.unmarked(value, _ANY_WORKER))
    ]
    masks += [value for name, value in borrowed.items() if credential_patterns.maybe_credential(name, value)]
    marked, texts = _withhold(host, tracer)
    if job is not None:
        if missing := [name for name in job["withheld"] if name not in texts]:
            raise PodplayError(f"This run needs {missing[0]}. Give that variable again, and the vault's password.")
        texts = {name: texts[name] for name in job["withheld"]}
    masks += [text for text in texts.values() if not credential_patterns.is_plain(text)]
    masks += [each for text in [*vaulted.values(), *texts.values()] for each in tracer.inside(text)]
    parts = {part.strip() for mask in masks for part in credential_patterns.sensitive_parts(mask)}
    return JobSecrets({"env": env, "texts": texts, "masks": sorted(parts)}, always, marked)


def _from_environment(names: list[str]) -> dict[str, str]:
    if any("=" in name for name in names):
        raise PodplayError("--secret takes a name, not NAME=VALUE. Export the variable, and give only its name.")
    if missing := [name for name in names if name not in os.environ]:
        raise PodplayError(
            f"This run needs the secret{'s' if len(missing) > 1 else ''} {', '.join(missing)}. "
            "Export the value under that name, or give --env-file."
        )
    return {name: os.environ[name] for name in names}


def _withhold(host: HostView, tracer: Tracer) -> tuple[dict[str, str | list[str]], dict[str, str]]:
    """Returns the settings that use a vault, with markers in those places, and the text that each marker stands for."""
    marked: dict[str, str | list[str]] = {}
    texts = {}
    for attribute in _RECORDED:
        name = attribute.rstrip("_")
        variable, value = host.variable_of(name), getattr(host.settings, attribute)
        if not value or not tracer.traced(variable):
            continue
        if isinstance(value, str):
            marked[attribute] = marker = redaction.marker(f"podplay_{name}", None)
            texts[marker] = value
            continue
        written = host.variables[variable]
        spelled = written.split() if isinstance(written, str) and "{" in written and not tracer.inside(written) else []
        marked[attribute] = words = list(value)
        for index, word in enumerate(value):
            if word not in spelled and tracer.traced(variable, index):
                words[index] = redaction.marker(f"podplay_{name}", index)
                texts[words[index]] = word
    return marked, texts
