"""What each way of deleting a pod from the controller does. tests/module_utils/autostop has the pod's own ways."""

import json
from typing import NamedTuple

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.run import outline

from tests.playbooks.test_provisioning import on_localhost
from tests.support.cloud import log_in
from tests.support.emulator import PROJECT, ZONE
from tests.support.jobs import script
from tests.support.pods import eventually
from tests.support.webhook import Webhook

AWAITED = "20200101-000000-abcdef"


class Way(NamedTuple):
    name: str
    is_automatic: bool  # a login and a pending recovery keep the pod, and its deletion sends a notice


def await_a_run(store):
    """Puts in a store a run that lost an earlier pod of the name, and has a recovery left."""
    (store / "runs").mkdir(parents=True, exist_ok=True)
    earlier = {"project": PROJECT, "zone": ZONE, "nodes": {"p": "1"}, "options": {}}
    entry = {"job": {**outline(AWAITED, 1, "p", 1), "owner": "grace", "recover": 1, "cloud": earlier}}
    entry["job"]["limits"]["independent"] = False
    (store / f"runs/{AWAITED}.json").write_text(json.dumps(entry))
    return entry


def delete(customer, way, store):
    if way.name == "module":
        task = {"podplay.tpu.pod": {"name": "p", "state": "absent", "store": str(store)}}
        return on_localhost(customer, [task], "-i", "inventory.tpu.yml")
    if way.name == "--down-after":
        return customer.run("", "--down-after", "--store", store)
    idle = ["--idle", "0.1"] if way.name == "down --idle" else []
    return customer.podplay("down", "--pod", "p", "--yes", "--store", store, *idle)


WAYS = [Way("down", False), Way("module", False), Way("down --idle", True), Way("--down-after", True)]


@pytest.mark.parametrize("way", WAYS, ids=lambda way: way.name)
def test_every_way_saves_first_and_marks_the_pod_deleted_and_an_automatic_one_spares_what_is_wanted(
    customer, cloud, tmp_path, way
):
    store = tmp_path / "store"
    store.mkdir()
    cloud.add("p", "v4-8")
    (worker,) = cloud.workers("p")
    run = customer.start(script("open('model', 'w').write('weights')"), "--store", store)
    eventually(lambda: not worker.processes())
    entry = await_a_run(store)

    with Webhook() as hook:
        if way.is_automatic:
            assert f"{AWAITED} of grace" in delete(customer, way, store).err
            with log_in(customer, worker):
                (store / f"runs/{AWAITED}.json").write_text(json.dumps({**entry, "cancelled": True}))
                assert "is logged in" in delete(customer, way, store).err
                assert cloud.nodes
                customer.podplay("exec", "--", "rm -rf .podplay/down-after")  # or the pod would delete itself in time
        customer.env["PODPLAY_NOTIFY"] = hook.url
        delete(customer, way, store)
    assert not cloud.nodes
    assert [path.read_text() for path in customer.repo.glob(f"podplay-logs/{run}/*/worker-0/workdir/model")] == [
        "weights"
    ]
    assert ["deleted" in json.loads(path.read_text()) for path in store.glob("pods/*.json")] == [True]
    assert [body["pod"] for body in hook.bodies if body["event"] == "pod_deleted"] == (
        ["p"] if way.is_automatic else []
    )


def test_an_idle_pod_stays_for_a_run_in_the_store_that_only_its_metadata_names(customer, cloud, tmp_path):
    cloud.add("p", "v4-8", metadata={"podplay-watch": str(tmp_path / "theirs")})
    entry = await_a_run(tmp_path / "theirs")
    customer.podplay("exec", "--", "true")
    assert f"{AWAITED} of grace" in customer.podplay("down", "--idle", "0.1", "--yes").err
    (tmp_path / f"theirs/runs/{AWAITED}.json").write_text(json.dumps({**entry, "cancelled": True}))
    customer.podplay("down", "--idle", "0.1", "--yes")
    assert not cloud.nodes
