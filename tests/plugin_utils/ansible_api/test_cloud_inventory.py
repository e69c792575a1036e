"""The inventory plugin against the emulator, through Google's own client."""

import json

import pytest

from tests.support.emulator import PROJECT, ZONE, Refused


@pytest.fixture(autouse=True)
def no_workers(cloud):
    cloud.real_workers = False


def listed(user, options="", **more):
    user.write("inventory.tpu.yml", f"plugin: podplay.tpu.workers\n{options}")
    # Without this, an inventory that fails is an empty one.
    strict = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true"}
    result = user.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--list", **strict, **more)
    plain = lambda value: value.get("__ansible_unsafe", value)  # noqa: E731
    return json.loads(result.out, object_hook=plain), result


def test_hosts_groups_and_variables(customer, cloud):
    cloud.page_size = 1
    networks = [{"enableExternalIps": True}, {}]
    first = cloud.add("a-1", networkConfigs=networks, labels={"team": "{{ 7*7 }}"}, metadata={"startup-script": "hush"})
    cloud.add("b", "v5litepod-8", zone="europe-west4-b", project="other", networkConfig={}, newField={"x": 1})
    cloud.add("dead", state="PREEMPTED")
    cloud.add("strange", state="TELEPORTING")
    cloud.add("numbered", state=99)
    options = f"projects: [{PROJECT}, other]\nzones: all\n"
    options += "compose: {twice: tpu_worker * 2}\ngroups: {leaders: tpu_worker == 0}\n"
    found, result = listed(customer, options + "keyed_groups: [{key: tpu_accelerator_type, prefix: type}]")
    assert found["tpu"]["hosts"] == ["a-1-w0", "a-1-w1", "b-w0"]
    assert found["pod_a_1"]["hosts"] == found["type_v4_16"]["hosts"] == ["a-1-w0", "a-1-w1"]
    assert found["leaders"]["hosts"] == ["a-1-w0", "b-w0"]
    second, endpoint = found["_meta"]["hostvars"]["a-1-w1"], first["networkEndpoints"][2]
    assert {name[4:]: value for name, value in second.items() if name.startswith("tpu_")} == {
        "pod": "a-1",
        "slice": 0,
        "worker": 1,
        "worker_count": 2,
        "project": PROJECT,
        "zone": ZONE,
        "accelerator_type": "v4-16",
        "api": "tpu",
        "state": "READY",
        "labels": {"team": "{{ 7*7 }}"},
        "internal_ip": endpoint["ipAddress"],
        "external_ip": endpoint["accessConfig"]["externalIp"],
    }
    assert (second["ansible_host"], second["twice"]) == (second["tpu_external_ip"], 2)
    private = found["_meta"]["hostvars"]["b-w0"]
    assert private["ansible_host"] == private["tpu_internal_ip"]
    assert "hush" not in result.out
    assert not cloud.changes()
    assert not (customer.home / ".ssh").exists()

    assert listed(customer, "states: preempted")[0]["tpu"]["hosts"] == ["dead-w0", "dead-w1"]
    assert listed(customer, "states: all\npods: 'str*'")[0]["_meta"]["hostvars"]["strange-w0"]["tpu_state"] == "UNKNOWN"
    cloud.add("c", "v4-8", labels={"team": "vision"})
    assert listed(customer, "labels: {team: vision}")[0]["tpu"]["hosts"] == ["c-w0"]


def test_passing_troubles_are_ridden_out(customer, cloud):
    cloud.add("a")
    cloud.troubles = [Refused(503, "Unavailable"), Refused(429, "Quota exceeded for requests per minute"), 3.0]
    assert listed(customer, "api_timeout: 1")[0]["tpu"]["hosts"] == ["a-w0", "a-w1"]
    assert len(cloud.requests) == 4


def test_a_silent_zone_is_never_read_as_empty(customer, cloud):
    cloud.page_size = 1
    cloud.add("a"), cloud.add("b")
    cloud.silent_zones = {"asia-east1-c"}
    assert "from asia-east1-c" in listed(customer, "zones: all")[1].err
    assert "pod may be" in customer.podplay("status", "--pod", "c", code=4).err
    assert "asia-east1-c" in customer.podplay("status", "-z", "asia-east1-c", code=4).err
    result = customer.podplay("ls", code=4)
    assert "v4-16" in result.out


@pytest.mark.parametrize(
    ("refusal", "code", "message"),
    [
        (
            Refused(403, "It is disabled", "SERVICE_DISABLED"),
            3,
            f"services enable tpu.googleapis.com --project {PROJECT}",
        ),
        (Refused(403, "Permission 'tpu.nodes.list' denied"), 3, "roles/tpu.admin"),
        (Refused(401, "Invalid credentials"), 3, "gcloud auth application-default login"),
        (Refused(503, "Unavailable"), 4, "Try again later"),
    ],
)
def test_each_refusal_is_one_message_with_its_remedy(customer, cloud, refusal, code, message):
    cloud.trouble = lambda method, path: refusal
    result = customer.podplay("status", code=code)
    assert message in result.err
    assert len(result.err.splitlines()) == 1
    assert len(cloud.requests) == {503: 5, 401: 2}.get(refusal.status, 1)  # a 401 is tried with a new token


def test_a_missing_or_unready_pod(customer, cloud):
    cloud.add("my-tpu"), cloud.add("old", state="PREEMPTED")
    missing = customer.run("", "--pod", "my-tpv", code=2).err
    assert f"my-tpu ({ZONE}, READY), old ({ZONE}, PREEMPTED)" in missing and "mean my-tpu?" in missing
    assert "old is PREEMPTED, not READY" in customer.run("", "--pod", "old", code=3).err


def test_an_inventory_file_as_people_save_it(customer, cloud):
    cloud.add("a", project="12345", labels={"n": "7"})
    saved = (
        "\ufeff# ours\r\nplugin: 'podplay.tpu.workers'\r\nprojects: 12345\r\npods: \"a\"  # one\r\nlabels: {n: 7}\r\n"
    )
    (customer.repo / "inventory.tpu.yml").write_bytes(saved.encode())
    assert "a-w1" in customer.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--graph").out
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\nzone: x")
    assert "mean zones?" in customer.podplay("ls", code=2).err


def test_init_writes_what_gcloud_knows_and_overwrites_nothing(customer, cloud):
    cloud.add("my-tpu"), cloud.add("another")
    assert "left as it is" in customer.podplay("init", code=2).err
    (customer.repo / "inventory.tpu.yml").unlink()
    customer.podplay("init", "--pod", "my-tpu", "--accelerator-type", "v5e-16")
    written = (customer.repo / "inventory.tpu.yml").read_text()
    assert all(each in written for each in (PROJECT, ZONE, "v5litepod-16", "# connect_with"))
    graph = customer.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--graph").out
    assert "my-tpu-w0" in graph
    assert "another" not in graph
