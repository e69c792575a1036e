"""Every private name of Ansible that we use, and every difference between its versions.

The module's test fails on a version where one of them no longer fits.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ansible import constants, template
from ansible.parsing import vault
from ansible.plugins.loader import callback_loader, connection_loader
from ansible.utils.display import Display

# Since 2.19 a value has tags, which say where it is from and whether it is a template. Before, any string may be one.
_TAGGED = hasattr(template, "trust_as_template")
if _TAGGED:
    from ansible._internal._datatag._tags import Origin
else:
    from ansible.utils.unsafe_proxy import wrap_var


class _Template(str):
    pass


def async_limit(action: Any) -> int:
    return int(action._task.async_val)


def async_folder(action: Any) -> str | None:
    """Returns the folder in which `async_status` looks for a task's job, or None if that is not on the controller."""
    if action._connection.transport.rpartition(".")[2] != "local":
        return None
    return str(action._remote_expand_user(action.get_shell_option("async_dir", default="~/.ansible_async")))


def display_directly() -> None:
    """Has a forked task write its messages itself, and no longer pass them to the playbook's process."""
    Display()._final_q = None


def inventory(task: Any) -> Any:
    return task.get_variable_manager()._inventory


def variables_of(task: Any, host: Any, batch: list[str]) -> Mapping[str, Any]:
    """Returns a host's variables as the task would see them. Given the batch, Ansible does not list it again for each host."""
    manager = task.get_variable_manager()
    return manager.get_vars(play=task.get_play(), host=host, task=task, _hosts=batch, _hosts_all=batch)  # type: ignore[no-any-return]


def facts(task: Any, host: str) -> Mapping[str, Any]:
    """Returns what earlier tasks have set or registered for a host."""
    return task.get_variable_manager()._nonpersistent_fact_cache.get(host, {})  # type: ignore[no-any-return]


def written_options(task: Any, name: str) -> list[Any]:
    """Returns a module's option as the task has it in the playbook, with its templates not yet filled in."""
    return [each[name] for each in (task._ds or {}).values() if isinstance(each, Mapping) and name in each]


def connection_keyword(task: Any) -> Any:
    """Returns `connection` as it was written. ansible-core 2.22 overwrites the task's own with its host's connection."""
    inherited = task._parent._get_parent_attribute("connection")
    return inherited if isinstance(inherited, str) else task._parent.connection


def meets_conditions(task: Any, templar: Any) -> bool:
    if _TAGGED:
        return all(map(templar.evaluate_conditional, task.when))
    return bool(task.evaluate_conditional(templar, templar.available_variables))


def plugin_variables(kind: str, plugin: Any) -> list[str]:
    """Returns the names of the variables that set a plugin's options."""
    return constants.config.get_plugin_vars(kind, plugin._load_name)  # type: ignore[no-any-return]


def ssh_plugin() -> Any:
    return connection_loader.get("ssh", class_only=True)


def ssh_option(plugin: Any, option: str, keys: Mapping[str, Any], variables: Mapping[str, Any]) -> tuple[Any, bool]:
    """Returns an SSH option's value, and whether anybody has set it."""
    value, origin = constants.config.get_config_value_and_origin(
        option, plugin_type="connection", plugin_name=plugin._load_name, keys=keys, variables=variables
    )
    return value, origin != "default"


def ssh_setting(option: str) -> Any:
    """Returns an SSH option as the environment or the configuration sets it."""
    return ssh_option(ssh_plugin(), option, {}, {})[0]


def callback_option(name: str, option: str) -> Any:
    """Returns a callback's option, or None if the callback has no such option."""
    plugin = callback_loader.get(name, class_only=True)
    if not plugin or option not in constants.config.get_configuration_definitions("callback", plugin._load_name):
        return None
    return constants.config.get_config_value(option, plugin_type="callback", plugin_name=plugin._load_name)


def as_template(text: str) -> str:
    """Marks an inventory variable as a template for Ansible to render."""
    return template.trust_as_template(text) if _TAGGED else _Template(text)


def as_data(value: Any) -> Any:
    """Marks an inventory variable as data, in which Ansible renders only what `as_template` has made."""
    if _TAGGED:
        return value
    if isinstance(value, _Template):
        return str(value)
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_data(item) for item in value]
    # Only where it matters, as `ansible-inventory` prints a marked string as a mapping.
    return wrap_var(value) if isinstance(value, str) and ("{" in value or value.startswith("#jinja2:")) else value


def rendered(templar: Any, value: Any) -> Any:
    """Returns a value with its templates filled in, and with what is from a vault decrypted."""
    return templar.template(value) if _TAGGED else _plain(_rendered(templar, value, ()))


def _rendered(templar: Any, value: Any, within: tuple[str, ...]) -> Any:
    variables = templar.available_variables
    if isinstance(value, Mapping):
        items = {key: _rendered(templar, item, within) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is None or item != variables.get("omit")}
    if isinstance(value, list):
        return list(_rendered(templar, dict(enumerate(value)), within).values())
    # Ansible would turn a variable's text into a list or a mapping, if it looks like one.
    is_template = isinstance(value, str) and not hasattr(value, "__UNSAFE__")
    alone = re.fullmatch(r"{{\s*(\w+)\s*}}", value) if is_template else None
    if alone and alone[1] in variables and alone[1] not in within:
        return _rendered(templar, variables[alone[1]], (*within, alone[1]))
    return templar.template(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return "".join([str(value), ""]) if isinstance(value, str) or is_encrypted(value) else value


def file_of(value: object) -> str | None:
    """Returns the file in which a value was written. See also `unmarked_files`."""
    if not _TAGGED:
        return getattr(value, "_data_source", None)
    origin = Origin.get_tag(value)
    return origin.path if origin else None


def unmarked_files(task: Any) -> Mapping[str, Any]:
    """Returns the loaded files whose values may not say where they are from. Before 2.19, no number and no JSON does."""
    return {} if _TAGGED else task.get_loader()._FILE_CACHE


def is_encrypted(value: object) -> bool:
    if not _TAGGED:
        return getattr(value, "__ENCRYPTED__", False) is True
    return bool(vault.VaultHelper.get_ciphertext(value, with_tags=False))


@contextlib.contextmanager
def decryptions() -> Iterator[list[object]]:
    """Records what Ansible Vault decrypts in the block, since lookups and filters leave no mark on their results."""
    seen: list[object] = []
    decrypt = vault.VaultLib.decrypt

    def noting(library: Any, ciphertext: object, *more: Any, **options: Any) -> Any:
        seen.append(ciphertext)
        return decrypt(library, ciphertext, *more, **options)

    vault.VaultLib.decrypt = noting  # type: ignore[method-assign, assignment, unused-ignore]
    try:
        yield seen
    finally:
        vault.VaultLib.decrypt = decrypt  # type: ignore[method-assign]
