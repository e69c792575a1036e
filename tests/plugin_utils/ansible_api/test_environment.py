"""The keyword `environment`, on the modules and roles that act on the controller."""

import contextlib
import json

import pytest

from tests.support.cloud import cloud_user
from tests.support.emulator import PROJECT, ZONE, Emulator
from tests.support.plays import note, perform, play, role

LIVE = ["-i", "inventory.tpu.yml"]
STAGING = {"CLOUDSDK_CORE_PROJECT": "staging"}
MODULE = {"podplay.tpu.pod": {"name": "p", "state": "absent"}}
ROLE = role("pod", vars={"podplay_pod": "p", "podplay_pod_state": "absent", "podplay_yes": True})


def on_localhost(user, *tasks, args=LIVE, **options):
    return perform(user, play(*tasks, hosts="localhost"), args=args, **options)


def add_dead(cloud, **place):
    """Adds a pod that can be deleted with no workers to ask."""
    cloud.real_workers = False
    cloud.add("p", "v4-8", state="PREEMPTED", **place)


@pytest.mark.parametrize("task", [MODULE, ROLE], ids=["module", "role"])
def test_a_deletion_goes_to_the_project_and_zone_that_the_task_chooses(customer, cloud, task):
    customer.write("../gcloud/configurations/config_third", f"[core]\nproject = third\n[compute]\nzone = {ZONE}\n")
    for place in ({}, {"project": "staging"}, {"project": "second"}, {"project": "third"}, {"zone": "far"}):
        add_dead(cloud, **place)
    environments = [
        STAGING,
        {"GOOGLE_CLOUD_PROJECT": "second"},
        {"CLOUDSDK_ACTIVE_CONFIG_NAME": "third"},
        {"CLOUDSDK_COMPUTE_ZONE": "far"},
    ]
    on_localhost(customer, *({**task, "environment": each} for each in environments))
    assert list(cloud.nodes) == [(PROJECT, ZONE, "p")]


def test_the_role_stays_within_the_places_that_the_inventory_lists(customer, cloud):
    add_dead(cloud)
    customer.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\nprojects: [{PROJECT}, staging]")
    on_localhost(customer, {**ROLE, "environment": STAGING})
    refused = on_localhost(customer, {**ROLE, "environment": {"CLOUDSDK_CORE_PROJECT": "unlisted"}}, code=2)
    assert "names unlisted" in refused.fatal("localhost")
    assert not cloud.changes()


def test_a_play_on_a_pod_is_refused_another_project_and_keeps_the_workers_variables_off_the_controller(customer, cloud):
    cloud.add("p", "v4-8", project="staging"), cloud.add("p", "v4-8")
    refused = perform(customer, play(ROLE, hosts="pod_p", environment=STAGING), args=LIVE, code=2)
    assert f"p in {PROJECT}/{ZONE}" in refused.fatal("p-w0")
    assert not cloud.changes()
    of_workers = {"http_proxy": "http://127.0.0.1:1", "CLOUDSDK_CORE_PROJECT": PROJECT}
    perform(customer, play(ROLE, hosts="pod_p", environment=of_workers), args=LIVE)
    assert list(cloud.nodes) == [("staging", ZONE, "p")]


def test_hosts_that_choose_different_projects_are_refused(customer, cloud):
    cloud.real_workers = False
    cloud.add("p")
    each_its_own = {"CLOUDSDK_CORE_PROJECT": "project-{{ tpu_worker }}"}
    refused = perform(customer, play(ROLE, environment=each_its_own), args=LIVE, code=2)
    assert "differ in CLOUDSDK_CORE_PROJECT" in refused.fatal("p-w0")
    assert not cloud.changes()


def test_each_item_and_each_task_has_its_own_and_the_inventorys_cache_keeps_them_apart(customer, cloud):
    cloud.real_workers = False
    cloud.add("usual", "v4-8"), cloud.add("staged", "v4-8", project="staging")
    cache = f"cache: true\ncache_plugin: jsonfile\ncache_connection: {customer.folder}/cache"
    customer.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\n{cache}")
    played = on_localhost(
        customer,
        {"podplay.tpu.pod_info": {}, "environment": "{{ item }}", "loop": [STAGING, {}], "register": "info"},
        note("info", "info.results | map(attribute='pods') | flatten | map(attribute='name') | list"),
        role("pod", "ls", environment=STAGING),
        note("ls", "podplay_result.pods | map(attribute='name') | list"),
    )
    assert (played.notes("info"), played.notes("ls")) == ({"localhost": ["staged", "usual"]}, {"localhost": ["staged"]})
    assert list(perform(customer, play(note("host", "1")), args=LIVE).notes("host")) == ["usual-w0"]


def test_the_endpoint_and_the_credentials_are_the_tasks(tmp_path, base_env, cloud):
    """The inventory has used other credentials by then, in the process that forks each task."""
    with contextlib.closing(Emulator(tmp_path / "guarded", base_env, tls=True)) as guarded:
        user = cloud_user(tmp_path / "ada", guarded)
        gcloud = user.write("../bin/gcloud", "#!/bin/sh\necho $CLOUDSDK_CORE_ACCOUNT\n")
        gcloud.chmod(0o755)
        user.env.update(PATH=f"{gcloud.parent}:{user.env['PATH']}", CLOUDSDK_CORE_ACCOUNT="ada")
        guarded.token = "robot"
        for task in (MODULE, ROLE):
            add_dead(guarded), add_dead(cloud)
            elsewhere = {**task, "environment": {"CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": cloud.endpoint}}
            on_localhost(user, elsewhere, {**task, "environment": {"CLOUDSDK_CORE_ACCOUNT": "robot"}})
            assert (cloud.nodes, guarded.nodes) == ({}, {})


def test_the_modules_leave_stdout_to_a_json_callback(customer, cloud):
    customer.write(
        "../callbacks/json.py",
        """
        from ansible.plugins.callback import CallbackBase

        class CallbackModule(CallbackBase):
            CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json"

            def v2_playbook_on_stats(self, stats):
                self._display.display('{"changed": %d}' % stats.summarize("localhost")["changed"])
        """,
    )
    cloud.add("theirs", "v4-8", project="staging")
    tasks = [
        {"podplay.tpu.access": {"name": "theirs"}, "environment": STAGING},
        {"podplay.tpu.pod": {"name": "p", "accelerator_type": "v4-8"}},
        MODULE,
    ]
    callback = {"ANSIBLE_STDOUT_CALLBACK": "json", "ANSIBLE_CALLBACK_PLUGINS": f"{customer.folder}/callbacks"}
    assert json.loads(on_localhost(customer, *tasks, **callback).out) == {"changed": 3}
