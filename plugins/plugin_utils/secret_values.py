"""Gathers a job's secrets. They travel inside the workers' connections, and only their names are ever recorded."""

from __future__ import annotations

import functools
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.parsing.vault import VaultHelper

from ..module_utils import files
from .errors import PodplayError
from .play import HostView


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    try:
        data = path.read_bytes()
        content = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except OSError as error:
        raise PodplayError(f"Cannot read the env file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PodplayError(f"The env file {path} is not UTF-8. Save it as UTF-8.") from None
    found = {}
    for binding in parse_stream(io.StringIO(content, newline=None)):
        if binding.error or (binding.key and binding.value is None):  # the line itself may hold a secret
            blank = len(binding.original.string) - len(binding.original.string.lstrip("\n"))
            raise PodplayError(f"Line {binding.original.line + blank} of {path} is not NAME=VALUE, or lacks a quote.")
        if binding.key:
            found[binding.key] = binding.value or ""
    return found


@functools.cache
def _is_vault_file(path: str | None) -> bool:
    return path is not None and files.read_text(path).startswith("$ANSIBLE_VAULT")


def _from_vault(value: object, variables: Mapping[str, Any], seen: set[str]) -> bool:
    """Whether a value as written is encrypted, lies in an encrypted file, or is a template that names such a one."""
    origin = Origin.get_tag(value)
    if VaultHelper.get_ciphertext(value, with_tags=False) or _is_vault_file(origin.path if origin else None):
        return True
    if isinstance(value, (dict, list)):
        return any(
            _from_vault(item, variables, seen) for item in (value.values() if isinstance(value, dict) else value)
        )
    names = set(re.findall(r"\w+", value)) - seen if isinstance(value, str) and "{" in value else set()
    seen.update(names)
    return any(_from_vault(variables[name], variables, seen) for name in names if name in variables)


def vaulted_names(host: HostView) -> set[str]:
    """The entries of podplay_env that came out of Ansible Vault. If that cannot be told entry by entry, all of them."""
    written = host.variables.get("podplay_env")
    if isinstance(written, dict):
        return {str(name) for name, value in written.items() if _from_vault(value, host.variables, set())}
    return set(host.settings.env) if _from_vault(written, host.variables, set()) else set()


def gather(host: HostView, names: list[str] | None = None) -> dict[str, str]:
    """The secrets that were given now, or for a repeated run exactly those in `names`."""
    settings = host.settings
    given = {name: settings.env[name] for name in vaulted_names(host)}
    given.update(settings.secrets)
    if settings.env_file:
        given.update(read_env_file(Path(settings.env_file).expanduser()))
    wanted = settings.secret if names is None else [name for name in names if name not in given]
    if any("=" in name for name in wanted):
        raise PodplayError("--secret takes a name, not NAME=VALUE. Export the variable, and give only its name.")
    if missing := [name for name in wanted if name not in os.environ]:
        raise PodplayError(
            f"This run needs the secret{'s' * (len(missing) > 1)} {', '.join(missing)}. "
            "Export the value under that name, or give --env-file."
        )
    given.update({name: os.environ[name] for name in wanted})
    return given if names is None else {name: given[name] for name in names}
