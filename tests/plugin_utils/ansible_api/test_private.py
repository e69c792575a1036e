"""Each private name of Ansible that we use still does what we use it for, and stands in private.py alone."""

import ast
import json

from ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api import private

from tests.support.user import ROOT, User

PROBE = """
    from ansible.plugins.action import ActionBase
    from ansible.plugins.loader import become_loader
    from ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api import private

    class ActionModule(ActionBase):
        def run(self, tmp=None, task_vars=None):
            task, inventory = self._task, private.inventory(self._task)
            with private.decryptions() as seen:
                self._templar.template(task_vars["looked_up"])
            ssh = [private.ssh_option(private.ssh_plugin(), name, {}, {"ansible_port": 7}) for name in ("port", "timeout")]
            holds = {
                "inventory": sorted(inventory.hosts) == ["a", "b"],
                "variables_of": private.variables_of(task, inventory.get_host("b"), ["a", "b"])["mine"] == "of b",
                "facts": private.facts(task, "b") == {"fact": 1},
                "connection_keyword": private.connection_keyword(task) == "ssh",
                "meets_conditions": [
                    private.meets_conditions(task, self._templar.copy_with_new_env(available_variables={"mine": mine}))
                    for mine in ("of a", "")
                ] == [True, False],
                "plugin_variables": "ansible_become_user" in private.plugin_variables("become", become_loader.get("sudo")),
                "ssh_plugin": "ansible_host" in private.plugin_variables("connection", private.ssh_plugin()),
                "ssh_option": ssh == [(7, True), (10, False)],
                "ssh_setting": private.ssh_setting("remote_user") == "configured",
                "callback_option": [private.callback_option(name, "display_ok_hosts") for name in ("default", "minimal")]
                == [True, None],
                "as_template": self._templar.template(private.as_data(private.as_template("a{{ 1 + 1 }}"))) == "a2",
                "as_data": self._templar.template(private.as_data({"a": ["{{ 1 }}"]})) == {"a": ["{{ 1 }}"]},
                "rendered": private.rendered(self._templar, task_vars["nested"]) == {"texts": ["[1, 2]", "x", "of a"]},
                "unmarked_files": private.file_of(task_vars["pin"]) or {"pin": 7391} in private.unmarked_files(task).values(),
                "file_of": private.file_of(task_vars["looked_up"]).endswith("site.yml"),
                "is_encrypted": private.is_encrypted(task_vars["locked"]) and not private.is_encrypted(task_vars["mine"]),
                "written_options": private.written_options(task, "given") == ["{{ mine }}"],
                "async_limit": private.async_limit(self) == 0,
                "async_folder": private.async_folder(self).endswith("/.ansible_async"),
                "display_directly": hasattr(private.Display(), "_final_q"),
                "decryptions": len(seen) == 1,
            }
            unfit = [name for name, fits in holds.items() if not fits]
            return {"failed": bool(unfit), "msg": f"These no longer fit: {unfit}"}
"""


def test_each_fits_the_installed_ansible(tmp_path):
    user = User(tmp_path, {})
    vault = ["--vault-password-file", user.write("password", "opening")]
    user.shell(
        "ansible-vault", "encrypt", *vault, user.write("hidden", "text"), user.write("numbers.json", '{"pin": 7391}')
    )
    user.write("group_vars/all.yml", user.shell("ansible-vault", "encrypt_string", *vault, "x", "-n", "locked").out)
    user.write("action_plugins/probe.py", PROBE)
    user.write("library/probe.py", "")
    hosts = {name: {"mine": f"of {name}", "ansible_connection": "local"} for name in "ab"}
    user.write("hosts.json", json.dumps({"all": {"hosts": hosts}}))
    site = user.write(
        "site.yml",
        """
        - hosts: all
          gather_facts: false
          connection: ssh
          vars_files: [numbers.json]
          vars:
            looked_up: "{{ lookup('file', 'hidden') }}"
            like_a_list: "[1, 2]"
            nested: {texts: ["{{ like_a_list }}", "{{ locked }}", "of {{ 'a' }}"], gone: "{{ nothing | default(omit) }}"}
          tasks:
            - set_fact: {fact: 1}
            - probe: {given: "{{ mine }}"}
              when: mine != ''
        """,
    )
    user.playbook(site, "-i", "hosts.json", *vault, "-c", "smart", ANSIBLE_REMOTE_USER="configured")
    used = [name for name, value in vars(private).items() if getattr(value, "__module__", "") == private.__name__]
    assert [name for name in used if name[0] != "_" and f'"{name}":' not in PROBE] == []


def test_no_other_module_reaches_into_ansible():
    """Our own private names are only ever those of `self`."""
    sources = [*ROOT.glob("plugins/[al]*/*.py"), *ROOT.glob("inventory_plugins/*.py")]
    sources += [path for path in ROOT.glob("plugins/plugin_utils/ansible_api/**/*.py") if path.name != "private.py"]
    assert len(sources) > 20
    reaching = []
    for path in sources:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ansible"):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
                names = [node.attr]
            else:
                continue
            ours = ("__", "_replace", "_asdict", "_fields", "_exit")
            reaching += [f"{path.name}: {name}" for name in names if name[0] == "_" and not name.startswith(ours)]
    assert reaching == []
