"""What any collection is expected to do, on every version of Ansible that we support."""

import json

from tests.support.emulator import PROJECT, ZONE
from tests.support.user import User

BRACES = "{{ 7 * 7 }}"
# As ansible.posix.json does, it prints nothing but one document at the end.
JSON_CALLBACK = """
    import json
    from ansible.plugins.callback import CallbackBase

    class CallbackModule(CallbackBase):
        CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json"

        def v2_playbook_on_stats(self, stats):
            recap = {host: stats.summarize(host) for host in stats.processed}
            self._display.display(json.dumps({"stats": recap, "global_custom_stats": stats.custom.get("_run")}))
"""


def test_an_own_play_keeps_text_as_text_and_stdout_as_json(user):
    user.write("callback_plugins/json.py", JSON_CALLBACK)
    user.write("job.py", "import os, sys\nsys.exit(' '.join([*sys.argv[1:], os.environ['LIST']]))")
    site = user.write(
        "site.yml",
        """
        - hosts: tpu
          gather_facts: false
          connection: ssh
          vars:
            braces: !unsafe "{{ 7 * 7 }}"
            like_a_list: "[1,2]"
            podplay_script: job.py
            podplay_script_args: ["{{ braces }}"]
            podplay_env: {LIST: "{{ like_a_list }}"}
            podplay_argv: [echo, "{{ braces }}"]
          tasks:
            - import_role: {name: podplay.tpu.workers, tasks_from: exec}
              when: inventory_hostname != "node0"
            - assert: {that: "podplay_result.stdout_lines == [braces]"}
              when: inventory_hostname != "node0"
            - block:
                - import_role: {name: podplay.tpu.job}
              rescue:
                - assert: {that: "braces ~ ' [1,2]' in podplay_result.report"}
            - import_role: {name: podplay.tpu.workers}
              when: inventory_hostname == "node2"
        """,
    )
    result = user.playbook(site, "-c", "local", code=2, ANSIBLE_STDOUT_CALLBACK="json")
    recap, published = result.json()["stats"], result.json()["global_custom_stats"]
    assert [(recap[host]["rescued"], recap[host]["failures"]) for host in sorted(recap)] == [(1, 0), (1, 0), (1, 1)], (
        result
    )
    assert (published["podplay_state"], published["podplay_exit_code"]) == ("failed", 1)
    assert f"{BRACES} [1,2]" in published["podplay_cause"]["summary"]
    assert f"] {BRACES} [1,2]\n" in result.err


def test_messages_follow_their_header_and_workers_asks_for_an_entry_point(user):
    tasks = [{"import_role": {"name": "podplay.tpu.workers", **more}} for more in ({"tasks_from": "exec"}, {})]
    # A variable that only another entry point reads need not be defined.
    variables = {"podplay_argv": "echo said", "podplay_script": "{{ undefined }}"}
    plays = [{"hosts": "tpu", "gather_facts": False, "tasks": [task]} for task in tasks]
    site = user.write("site.yml", json.dumps([{**plays[0], "vars": variables}, plays[1]]))
    out = user.playbook(site, code=2, ANSIBLE_DISPLAY_SKIPPED_HOSTS="false").out
    assert "Run a command on the workers" in out.partition("] said")[0].rpartition("TASK [")[2]
    assert "needs `tasks_from`" in out
    assert "doctor, drain, exec" in out


def test_a_templated_cloud_inventory_and_the_action_group(customer, cloud):
    cloud.real_workers = False
    cloud.add("mine", "v4-8", zone="europe-west4-b", project="other", labels={"team": BRACES})
    cloud.add("elsewhere", "v4-8", zone=ZONE, project=PROJECT)
    customer.write(
        "inventory.tpu.yml",
        """
        plugin: podplay.tpu.workers
        projects: ["{{ site_project }}"]
        zones: "{{ lookup('env', 'SITE_ZONE') }}"
        connect_with: "{{ 'inter' ~ 'nal' }}"
        compose: {team: tpu_labels.team}
        """,
    )
    site = customer.write(
        "site.yml",
        """
        - hosts: tpu
          gather_facts: false
          module_defaults:
            group/podplay.tpu.cloud: {project: other, zones: [europe-west4-b]}
          tasks:
            - podplay.tpu.pod_info:
              register: found
            - podplay.tpu.pod: {name: mine, state: absent}
              check_mode: true
              register: deleted
            - debug:
                msg: "{{ tpu_labels.team }}|{{ team }}|{{ found.pods[0].labels.team }}|{{ deleted.changed }}"
            - assert:
                that:
                  - ansible_play_hosts == ["mine-w0"] and ansible_host == tpu_internal_ip
                  - hostvars[inventory_hostname] | to_json | length > 0
                  - "'HostKeyAlias' in ansible_ssh_common_args"
        """,
    )
    given = ["-i", "inventory.tpu.yml", "-e", "site_project=other"]
    assert f"{BRACES}|{BRACES}|{BRACES}|True" in customer.playbook(site, *given, SITE_ZONE="europe-west4-b").out
    assert "The option 'projects' cannot be read" in customer.podplay("status", code=2).err


def test_an_ansible_that_is_too_old_is_refused_in_one_line(tmp_path):
    user = User(tmp_path, {})
    user.write("old/sitecustomize.py", "import ansible.release\nansible.release.__version__ = '2.15.13'")
    user.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nsource: local")
    result = user.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--list", code=1, PYTHONPATH="old")
    assert not result.out
    assert result.err.splitlines()[-1].startswith(
        "podplay needs ansible-core 2.16+ on Python 3.11+, but this is 2.15.13"
    )
