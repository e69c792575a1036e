"""Finds podplay_store for a verb that reads no inventory. Ansible would need the password of any vault there."""

from __future__ import annotations

import contextlib
from pathlib import Path

import yaml

from ..output import report

_ENDINGS = ("", ".yml", ".yaml", ".json")


def _files(group: str) -> list[Path]:
    found = [path for ending in _ENDINGS if (path := Path("group_vars", group + ending)).exists()][:1]
    found = sorted(found[0].rglob("[!.]*")) if found and found[0].is_dir() else found
    return [path for path in found if path.suffix in _ENDINGS and path.is_file()]


def address() -> str | None:
    """Returns podplay_store from group_vars. The last definition wins, as in Ansible."""
    for path in reversed(_files("all") + _files("tpu")):
        with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
            top = yaml.compose(path.read_text(), yaml.SafeLoader)
            for key, value in reversed(top.value) if isinstance(top, yaml.MappingNode) else ():
                if key.value != "podplay_store":
                    continue
                if value.tag.endswith(":null") or (value.tag.endswith(":str") and "{" not in value.value):
                    return value.value or None if value.tag.endswith(":str") else None
                report.warn(f"This command can read podplay_store from {path} only if it is plain text. Give --store.")
                return None
    return None
