"""doctor --report."""

import getpass
import json
import re

from ansible_collections.podplay.tpu.plugins.plugin_utils.cloud.google.redacted_responses import shape

from tests.support.emulator import NUMBER, PROJECT


def test_it_tells_what_is_assumed_and_found_and_nothing_of_the_users_own(customer, cloud, base_env):
    metadata = {"startup-script": "export KEY=hunter2", "hunter2": "x", "agent-worker-number": "0"}
    cloud.own = node = cloud.add("my-tpu", labels={"hunter2": "x"}, metadata=metadata, newField={"type": "NEW"})
    elsewhere = {name: value for name, value in base_env.items() if name.startswith("GCE_")}
    assert "assumptions failed here" in customer.podplay("doctor", "--report", "report.json", **elsewhere).err
    written = (customer.repo / "report.json").read_text()
    for own in ("hunter2", "my-tpu", PROJECT, NUMBER, node["id"], "ada@", getpass.getuser(), "AAAA", str(cloud.folder)):
        assert own not in written
    assert not re.search(r"127\.\d+\.\d+\.\d+", written)

    report = json.loads(written)
    assert (report["checks"]["SSH"], report["pod"]["accelerator_type"]) == ("ok", "v4-16")
    assert "ansible-core" in report["controller"]
    broken = {each["assumed"]: each["found"] for each in report["assumptions"] if not each["holds"]}
    broken.pop("systemd is running", None)
    assert broken == {"Metadata numbers a worker as podplay does": {"worker 1": "0, not 1"}}
    (workers,) = report["workers"]
    assert (workers["workers"], workers["metadata"]["endpoint"]) == ("0-1", "x:x:N.N.N.N")
    hidden = {"CONSUMER_PROJECT_ID": "x", "NODE_ID": "x", "WORKER_ID": "N", "ZONE": "x"}
    assert workers["metadata"]["tpu_env"] == {"ACCELERATOR_TYPE": "v4-16", **hidden}
    reply = report["replies"]["node"]
    assert (reply["state"], reply["newField"], reply["networkEndpoints"]["count"]) == ("READY", {"type": "NEW"}, 2)

    cloud.workers("my-tpu")[1].stop()
    result = customer.podplay("doctor", "--report", "no/folder", code=4, **elsewhere)
    assert "FAILED  report       no/folder" in result.out


def test_a_shape_keeps_no_name_that_hides_in_a_key_or_a_plain_field():
    reply = {"type": "projects/mine/diskTypes/ssd", "byZone": {"zones/mine": 1}, "tags": ["mine"], "id": 5}
    assert shape(reply) == {
        "type": "text",
        "byZone": "a mapping of 1",
        "tags": {"count": 1, "first": "text"},
        "id": "number",
    }
