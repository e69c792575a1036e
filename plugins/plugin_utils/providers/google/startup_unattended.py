"""Puts our startup script in a pod's metadata, and keeps the user's own beside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ....module_utils.protocol.watch import OWN_SCRIPT_KEY, WATCH_KEY, Recipe

MARK = "# podplay resumes its unattended runs from here"


class Startup(NamedTuple):
    script: str
    store: str

    def within(self, metadata: Mapping[str, str]) -> dict[str, str]:
        own = {OWN_SCRIPT_KEY: script} if (script := users_script(metadata)) else {}
        rest = {key: value for key, value in metadata.items() if key != OWN_SCRIPT_KEY}
        return {**rest, **own, "startup-script": self.script, WATCH_KEY: self.store}


def users_script(metadata: Mapping[str, str]) -> str | None:
    script = metadata.get("startup-script")
    return metadata.get(OWN_SCRIPT_KEY) if script and MARK in script else script


class Revival(NamedTuple):
    """What it takes for a pod to come back by itself."""

    recipe: Recipe
    permissions: list[str]  # that the recipe's requests need
    role: str  # that has them
    expires: float | None  # its max run duration
    install: Callable[[], None]  # gives the pod as it is now the startup script too, for when it only reboots
