"""The check that the emulators rely on can fail."""

import pytest

from tests.support.discovery import MismatchError, document

VMS = "/compute/v1/projects/p/zones/z/instances"
NODES = "/v2/projects/p/locations/z/nodes"


def test_what_an_api_does_not_know_is_refused():
    compute, tpu = document("compute.v1"), document("tpu.v2")
    compute.check_request("POST", VMS, {"requestId": "1"}, {"name": "a", "labels": {"b": "c"}})
    tpu.check_request("POST", f"{NODES}/a:getGuestAttributes", {}, {})
    tpu.check_reply("GET", NODES, {"nodes": [{"id": "7", "state": "READY"}]})
    for said, verb, path, query, body in [
        ("no method", "POST", f"{VMS}/a/explode", {}, {}),
        ("no parameter", "GET", VMS, {"page": "2"}, {}),
        ("parameter instance", "GET", f"{VMS}/Upper", {}, {}),
        ("machine_type", "POST", VMS, {}, {"machine_type": "a"}),
        ("provisioningModel", "POST", VMS, {}, {"scheduling": {"provisioningModel": "CHEAP"}}),
        ("seconds", "POST", VMS, {}, {"scheduling": {"maxRunDuration": {"seconds": "1.5"}}}),
        ("needs the parameter size", "POST", VMS.replace("instances", "instanceGroupManagers/a/resize"), {}, {}),
    ]:
        with pytest.raises(MismatchError, match=said):
            compute.check_request(verb, path, query, body)
    with pytest.raises(MismatchError, match=r"nodes\[0\].id"):
        tpu.check_reply("GET", NODES, {"nodes": [{"id": 7}]})
