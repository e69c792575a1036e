"""The edge to Ansible: the play's hosts, their variables and their connection settings."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.plugins.loader import connection_loader

from ..model import values
from ..model.errors import Exit, PodplayError
from ..model.settings import SHORT_FORMS, Settings

_SSH_OPTIONS = (
    "host",
    "port",
    "remote_user",
    "password",
    "private_key_file",
    "host_key_checking",
    "timeout",
    "ssh_executable",
    "ssh_args",
    "ssh_common_args",
    "ssh_extra_args",
)


def group_of(pod: str) -> str:
    return "pod_" + re.sub(r"\W", "_", pod)


class HostView:
    """One host's variables, as a task on that host would see them."""

    def __init__(self, name: str, variables: Mapping[str, Any], templar: Any, task: Any) -> None:
        self.name = name
        self._task = task
        self.variables = variables
        self._templar = templar.copy_with_new_env(available_variables=variables)
        self._extra = extra = task.get_variable_manager().extra_vars
        self.settings = Settings(self._setting, extra.get("__podplay_flags", {}))

    def get(self, name: str) -> Any:
        value = self.variables.get(name)
        return value if value is None or isinstance(value, (int, float)) else self.render(name, value)

    def render(self, name: str, value: Any) -> Any:
        try:
            return self._templar.template(value)
        except AnsibleError as error:
            raise PodplayError(f"The variable {name} cannot be read: {error}") from None

    def variable_of(self, setting: str) -> str:
        return setting if setting in SHORT_FORMS and setting in self._extra else f"podplay_{setting}"

    def _setting(self, name: str) -> Any:
        return self.get(self.variable_of(name))

    def facts(self) -> Mapping[str, Any]:
        """What earlier tasks have set or registered."""
        return self._task.get_variable_manager()._nonpersistent_fact_cache.get(self.name, {})  # type: ignore[no-any-return]

    def fact_templates(self, name: str) -> list[Any]:
        """What this play's `set_fact` tasks give a variable, as it is written there."""
        pending, found = list(self._task.get_play().compile()), []
        for each in pending:
            if hasattr(each, "block"):
                pending += [*each.block, *each.rescue, *each.always]
            elif each.action.rpartition(".")[2] == "set_fact" and name in each.args:
                found.append(each.args[name])
        return found


class Play:
    def __init__(self, task: Any, task_vars: Mapping[str, Any], templar: Any, password: str | None) -> None:
        self._task = task
        self._password = password  # from -k or AWX, which is in no variable
        self._templar = templar
        self._manager = task.get_variable_manager()
        self._inventory = self._manager._inventory
        self._batch: list[str] = list(task_vars["ansible_play_batch"])
        self._views: dict[str, HostView] = {}
        self._ssh: Any = None
        self.first = HostView(task_vars["inventory_hostname"], task_vars, templar, task)
        # Our playbooks aim at every host, so that no --limit can make them succeed by doing nothing.
        self.group: str | None = task_vars.get("__podplay_group")

    @property
    def cloud(self) -> dict[str, Any]:
        """What the cloud source saw, or nothing if the inventory has none."""
        return dict(json.loads(self.first.variables.get("__podplay_cloud", "{}")))

    def members(self) -> list[str]:
        """Every possible worker in the inventory's order, whatever --limit says."""
        if self.group:
            group = self._inventory.groups.get(self.group)
            return [host.name for host in group.get_hosts()] if group else []
        pattern = self._templar.template(self._task.get_play().hosts)
        return [host.name for host in self._inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)]

    def refresh(self) -> None:
        """Reads the inventory again, past any cache. Only this task's process sees the result."""
        self._inventory.refresh_inventory()
        self._views.clear()
        self._batch = [host.name for host in self._inventory.get_hosts("all", ignore_restrictions=True)]
        self.first = self._view_of(self._inventory.get_host("localhost"))
        self.require_parsed()

    def require_parsed(self) -> None:
        if unparsed := self.first.variables.get("__podplay_inventory_error"):
            raise PodplayError(unparsed[0], Exit(unparsed[1]))

    def require_linear(self) -> None:
        strategy = str(self._task.get_play().strategy).rpartition(".")[2]
        if strategy.endswith(("free", "host_pinned")):
            raise PodplayError(f"The strategy {strategy} ignores run_once. Give this play `strategy: linear`.")

    def require_workers(self) -> None:
        """A source that never has any says what can be done instead."""
        if instead := self.first.variables.get("__podplay_no_workers"):
            raise PodplayError(instead)

    def stand_in(self, pod: str | None) -> HostView:
        """What a worker would see, for when there is none yet or any more."""
        if not self.group and not self.cloud:
            return self.first
        host = Host("podplay")
        for name in ("all", "tpu", group_of(pod or "")):
            host.add_group(self._inventory.groups.get(name) or Group(name))
        return self._view_of(host)

    def chosen(self) -> set[str]:
        return set(self._batch)

    def inventory_variables(self, name: str) -> Mapping[str, Any]:
        """Only what the inventory set on the host itself, which is far cheaper than its view."""
        return self._inventory.get_host(name).vars  # type: ignore[no-any-return]

    def view(self, name: str) -> HostView:
        if name == self.first.name:
            return self.first
        if name not in self._views:
            self._views[name] = self._view_of(self._inventory.get_host(name))
        return self._views[name]

    def _view_of(self, host: Any) -> HostView:
        variables = self._manager.get_vars(
            play=self._task.get_play(), host=host, task=self._task, _hosts=self._batch, _hosts_all=self._batch
        )
        return HostView(host.name, variables, self._templar, self._task)

    def connection(self, host: HostView) -> str:
        # The task's own keyword will not do: ansible-core 2.22 overwrites it with the first host's connection.
        name = host.get("ansible_connection") or host.render("connection", self._task._parent.connection)
        return str(name).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")

    def ssh_options(self, host: HostView) -> dict[str, Any]:
        """As Ansible's own SSH plugin settles them, from variables, flags, environment and configuration."""
        self._ssh = self._ssh or connection_loader.get("ssh", class_only=True)
        definitions = constants.config.get_configuration_definitions("connection", self._ssh._load_name)
        names = {entry["name"] for option in _SSH_OPTIONS for entry in definitions[option].get("vars", [])}
        variables = {name: host.get(name) for name in names if name in host.variables}
        keys = {key: getattr(self._task, key) for key in ("remote_user", "port") if getattr(self._task, key)}
        options: dict[str, Any] = {"password": self._password} if self._password else {}
        for option in _SSH_OPTIONS:
            value, origin = constants.config.get_config_value_and_origin(
                option, plugin_type="connection", plugin_name=self._ssh._load_name, keys=keys, variables=variables
            )
            if origin != "default" and value is not None:
                options[option] = values.exact(value) if isinstance(value, str) else value
        return options
