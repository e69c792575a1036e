"""The play that a task runs in: its inventory, and each host's variables and keywords."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.inventory.host import Host

from ..model import settings, values
from ..model.cloud import CloudFacts, Location
from ..model.errors import Exit, PodplayError
from ..model.settings import SHORT_FORMS, Settings
from ..model.target import CloudDefaults
from ..output import report
from . import private

_OF_THE_TASK = ("ansible_search_path", "ansible_current_hosts", "ansible_failed_hosts")


class Keywords(NamedTuple):
    connection: str
    remote_user: str | None
    port: str | None
    become: bool
    become_method: str
    become_options: dict[str, str]
    environment: dict[str, str]
    no_log: bool
    check_mode: bool


def _text(value: object) -> str:
    return values.exact(str(value))


def environment_of(task: Any, templar: Any) -> dict[str, str]:
    environment: dict[str, str] = {}
    for each in values.items(task.environment or []):  # the innermost comes last
        environment.update(
            {_text(name): _text(value) for name, value in (private.rendered(templar, each) or {}).items()}
        )
    return environment


def keywords_of(task: Any, templar: Any) -> Keywords:
    options = {name: getattr(task, name) for name in ("become_user", "become_flags", "become_exe")}
    return Keywords(
        connection=_text(templar.template(private.connection_keyword(task))),
        remote_user=_text(task.remote_user) if task.remote_user else None,
        port=_text(task.port) if task.port else None,
        become=bool(task.become),
        become_method=_text(task.become_method),
        become_options={name: _text(value) for name, value in options.items() if value},
        environment=environment_of(task, templar),
        no_log=bool(task.no_log),
        check_mode=bool(task.check_mode),
    )


class HostView:
    def __init__(
        self, name: str, variables: Mapping[str, Any], templar: Any, task: Any, given: Mapping[str, Any]
    ) -> None:
        """`given` are the variables that a module's options stand for. They win over all others, and are no templates."""
        self.name, self.variables, self.task, self._given = (
            name,
            {**variables, **given} if given else variables,
            task,
            given,
        )
        self._templar = templar.copy_with_new_env(available_variables=variables)
        self._extra = task.get_variable_manager().extra_vars
        flags, flag_env = self._extra.get("__podplay_flags", {}), self._extra.get("__podplay_flag_env", {})
        self.settings = Settings(lambda name: self.get(self.variable_of(name)), flags, flag_env)

    def get(self, name: str) -> Any:
        return self._given[name] if name in self._given else self.render(name, self.variables.get(name))

    def render(self, name: str, value: Any) -> Any:
        if value is None or isinstance(value, (int, float)):
            return value
        try:
            return private.rendered(self._templar, value)
        except AnsibleError as error:
            raise PodplayError(f"The variable {name} cannot be read: {error}") from None

    def meets_conditions(self) -> bool:
        """Evaluates the task's `when`. An error counts as false, and the host's own next task fails and says why."""
        try:
            return private.meets_conditions(self.task, self._templar)
        except AnsibleError:
            return False

    def variable_of(self, setting: str) -> str:
        is_short = setting in SHORT_FORMS and setting in self._extra and f"podplay_{setting}" not in self._given
        return setting if is_short else f"podplay_{setting}"

    def facts(self) -> Mapping[str, Any]:
        return {**private.facts(self.task, self.name), **self._given}

    def fact_templates(self, name: str) -> list[Any]:
        """Returns a variable's values as they are written in this play's `set_fact` tasks, or in a module's options."""
        if name in self._given:
            return private.written_options(self.task, name.removeprefix("podplay_"))
        pending, found = list(self.task.get_play().compile()), []
        for each in pending:
            if hasattr(each, "block"):
                pending += [*each.block, *each.rescue, *each.always]
            elif each.action.rpartition(".")[2] == "set_fact" and name in each.args:
                found.append(each.args[name])
        return found


def group_of(pod: str) -> str:
    return "pod_" + re.sub(r"\W", "_", pod.replace(".", "__"))


class Passwords(NamedTuple):
    """The passwords from -k and -K, or from AWX. They are in no variable."""

    connection: str | None
    become: str | None


class Play:
    def __init__(
        self,
        task: Any,
        task_vars: Mapping[str, Any],
        templar: Any,
        passwords: Passwords,
        given: Mapping[str, Any] | None = None,
    ) -> None:
        """With `given`, the task is one of our modules, which acts on the group `tpu` from any host."""
        self.task, self.passwords, self.given = task, passwords, given or {}
        self.inventory = private.inventory(task)
        self.batch: list[str] = list(task_vars["ansible_play_batch"])
        self.first = HostView(
            task_vars["inventory_hostname"], self._without_connection(task_vars), templar, task, self.given
        )
        # Our playbooks have localhost beside the workers, and so name the group in which those are.
        self.group: str | None = task_vars.get("__podplay_group") if given is None else "tpu"
        self.in_launch = bool(task_vars.get("__podplay_launch"))
        self.registered: Mapping[str, Keywords] = {}
        self.own_pods: list[Location] = []  # the cloud pods of a user's play, before anything is read again
        self.environment: Mapping[str, str] = {}  # of the task, in which the inventory was last read
        self.chosen_by_environment = CloudDefaults()
        self._templar, self._own_keywords = templar, keywords_of(task, templar)
        self._views = {self.first.name: self.first}

    def _without_connection(self, task_vars: Mapping[str, Any]) -> dict[str, Any]:
        """Drops the variables that Ansible fills in from the task's connection, which is not the host's.

        Our tasks use none, and name `local` as the quickest to load. They may be delegated too.
        """
        host = self.inventory.get_host(task_vars["inventory_hostname"])
        own = {*private.variables_of(self.task, host, self.batch), *_OF_THE_TASK}
        return {name: value for name, value in task_vars.items() if name in own or not name.startswith("ansible_")}

    @property
    def cloud(self) -> CloudFacts | None:
        return json.loads(self.first.variables.get("__podplay_cloud", "null"))  # type: ignore[no-any-return]

    def keywords(self, host: str) -> Keywords:
        """Returns a host's own keywords if it has registered, and otherwise those of the host that runs this task."""
        return self.registered.get(host, self._own_keywords)

    def candidates(self) -> list[str]:
        """Returns the hosts that may be meant as workers, in the inventory's order, whatever --limit says."""
        if self.group:
            group = self.inventory.groups.get(self.group)
            return [host.name for host in group.get_hosts()] if group else []
        pattern = self._templar.template(self.task.get_play().hosts)
        return [host.name for host in self.inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)]

    def allowed(self) -> set[str]:
        """Returns the hosts within --limit, even those that have failed or are in another batch."""
        hosts = self.inventory.get_hosts("all", ignore_restrictions=True)
        return {*(host.name for host in hosts), *self.batch}

    def refresh(self) -> None:
        """Reads the inventory again, past any cache. Only this task's process sees the result."""
        self.inventory.refresh_inventory()
        self._views, self.batch = {}, []
        self.first = self._view_of(self.inventory.get_host(self.first.name) or self.inventory.get_host("localhost"))
        self.require_parsed()

    def require_parsed(self) -> None:
        if unparsed := self.first.variables.get("__podplay_inventory_error"):
            raise PodplayError(unparsed[0], Exit(unparsed[1]))

    @property
    def in_step(self) -> bool:
        """Whether all hosts finish a task before any begins the next."""
        return not str(self.task.get_play().strategy).endswith(("free", "host_pinned"))

    def lead(self) -> HostView:
        """Returns the host whose variables say which pod is meant. In our playbooks it is a worker, whoever runs the task."""
        if not self.group:
            return self.first
        allowed = self.allowed()
        return next((self.view(host) for host in self.candidates() if host in allowed), None) or self.stand_in(None)

    def stand_in(self, pod: str | None) -> HostView:
        """Returns the view that a worker would have, for a pod that has no hosts yet or any more."""
        if not self.group and not self.cloud:
            return self.first
        host = Host("podplay")
        for name in ("all", "tpu", group_of(pod or "")):
            host.add_group(self.inventory.groups.get(name) or Group(name))
        return self._view_of(host)

    def own_variable(self, host: str, name: str) -> Any:
        """Returns a variable from the inventory's host itself, which is cheap, or else from the host's view."""
        value = self.inventory.get_host(host).vars.get(name)
        is_template = isinstance(value, str) and "{" in value
        return self.view(host).get(name) if value is None or is_template else value

    def view(self, name: str) -> HostView:
        if name not in self._views:
            self._views[name] = self._view_of(self.inventory.get_host(name))
        return self._views[name]

    def _view_of(self, host: Any) -> HostView:
        return HostView(
            host.name, private.variables_of(self.task, host, self.batch), self._templar, self.task, self.given
        )


# Checks the types of a role's flags and counts. Ansible's own check would refuse an empty value, which is the default.


def type_errors(variables: Mapping[str, Any], templar: Any) -> list[str]:
    """Returns the errors in the role's own and the shared variables. Any other is checked when a step reads it."""
    if "__podplay_group" in variables:  # our own playbooks validate no role, and their steps tell the launcher
        return []
    roles = (str(variables.get("ansible_role_name", "")).rpartition(".")[2], "plan")
    found = []
    for setting in settings.table():
        if setting.role not in roles or setting.read not in (values.flag, values.count):
            continue
        name = f"podplay_{setting.name}"
        with contextlib.suppress(AnsibleError):  # one that only another entry point reads may be undefined here
            value = variables.get(name)
            value = private.rendered(templar, value) if isinstance(value, str) else value
            try:
                if value not in (None, "", variables.get("omit")):  # which before 2.19 is a text
                    setting.read(value)
            except ValueError as error:
                found.append(f"{name} {error}.")
    return found


def fit_messages(task: Any) -> None:
    name = str(constants.config.get_config_value("DEFAULT_STDOUT_CALLBACK"))
    # A callback that hides some results prints a task's header only with its first result, so after all that we say.
    late = any(private.callback_option(name, f"display_{kind}_hosts") is False for kind in ("skipped", "ok"))
    report.display_with(
        to_stderr="json" in name.rpartition(".")[2], header=f"TASK [{task.get_name()}]" if late else None
    )
