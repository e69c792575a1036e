"""Gathers a job's secrets. They travel inside the workers' connections, and only their names are ever recorded."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from pathlib import Path

from ansible.parsing.vault import VaultHelper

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


def _from_vault(value: object) -> bool:
    from ansible._internal._datatag._tags import SourceWasEncrypted

    return bool(VaultHelper.get_ciphertext(value, with_tags=False)) or SourceWasEncrypted.is_tagged_on(value)


def vaulted_names(host: HostView) -> set[str]:
    """The entries of podplay_env that came out of Ansible Vault."""
    env = host.get("podplay_env")
    return {str(name) for name, value in env.items() if _from_vault(value)} if isinstance(env, Mapping) else set()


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
