"""Every private name of Ansible that we use. Its test fails on a version where one no longer fits."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ansible import constants, template
from ansible._internal._datatag._tags import Origin
from ansible.parsing.vault import VaultHelper, VaultLib
from ansible.plugins.loader import connection_loader


def inventory(task: Any) -> Any:
    return task.get_variable_manager()._inventory


def variables_of(task: Any, host: Any, batch: list[str]) -> Mapping[str, Any]:
    """As the task would see them on that host. With the batch given, Ansible does not list it again for each."""
    manager = task.get_variable_manager()
    return manager.get_vars(play=task.get_play(), host=host, task=task, _hosts=batch, _hosts_all=batch)  # type: ignore[no-any-return]


def facts(task: Any, host: str) -> Mapping[str, Any]:
    """What earlier tasks have set or registered."""
    return task.get_variable_manager()._nonpersistent_fact_cache.get(host, {})  # type: ignore[no-any-return]


def connection_keyword(task: Any) -> Any:
    """As it was written. ansible-core 2.22 overwrites the task's own with the connection that its host has."""
    inherited = task._parent._get_parent_attribute("connection")
    return inherited if isinstance(inherited, str) else task._parent.connection


def plugin_variables(kind: str, plugin: Any) -> list[str]:
    """The variables that set a plugin's options."""
    return constants.config.get_plugin_vars(kind, plugin._load_name)  # type: ignore[no-any-return]


def ssh_plugin() -> Any:
    return connection_loader.get("ssh", class_only=True)


def ssh_option(plugin: Any, option: str, keys: Mapping[str, Any], variables: Mapping[str, Any]) -> tuple[Any, bool]:
    """Its value, and whether anybody has set it."""
    value, origin = constants.config.get_config_value_and_origin(
        option, plugin_type="connection", plugin_name=plugin._load_name, keys=keys, variables=variables
    )
    return value, origin != "default"


def ssh_setting(option: str) -> Any:
    """From the environment or the configuration."""
    return ssh_option(ssh_plugin(), option, {}, {})[0]


def as_template(text: str) -> str:
    """For a variable of an inventory's that Ansible is to render."""
    return template.trust_as_template(text)


def file_of(value: object) -> str | None:
    """The file in which a value was written."""
    origin = Origin.get_tag(value)
    return origin.path if origin else None


def is_encrypted(value: object) -> bool:
    return bool(VaultHelper.get_ciphertext(value, with_tags=False))


@contextlib.contextmanager
def decryptions() -> Iterator[list[object]]:
    """Lookups and filters leave no mark on what they decrypt, so they are seen at work."""
    seen: list[object] = []
    decrypt = VaultLib.decrypt

    def noting(library: Any, ciphertext: object) -> Any:
        seen.append(ciphertext)
        return decrypt(library, ciphertext)

    VaultLib.decrypt = noting  # type: ignore[method-assign, assignment, unused-ignore]
    try:
        yield seen
    finally:
        VaultLib.decrypt = decrypt  # type: ignore[method-assign]
