"""Accounts, from a store that is filled as workers and controllers fill it."""

import datetime
import json

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import goodput
from ansible_collections.podplay.tpu.plugins.module_utils.store import layout
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import usage, values
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.store import history
from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository

from tests.support.accounts import DAY, HOUR, MARCH, event, facts, stored_run
from tests.support.bucket import EVERYTHING, FakeBucket
from tests.support.user import User


@pytest.fixture
def bucket():
    fake = FakeBucket()
    fake.others = EVERYTHING
    yield fake
    fake.close()


def test_a_month_is_accounted_for_without_reading_the_other_runs(tmp_path, base_env, bucket):
    spot, fixed = facts(MARCH - DAY, "spot"), facts(MARCH - 40 * DAY, "on-demand", "v4-32")
    objects = dict(
        [
            *(stored_run(MARCH + days * DAY, 1, "eve", "other", None) for days in (*range(-200, -20), *range(40, 90))),
            stored_run(MARCH - 2 * HOUR, 5, "ada", "spot", spot),  # three of its hours are in March
            stored_run(MARCH + 6 * HOUR, 2, "=bob", "spot", spot, state="failed", queued=1),
            long := stored_run(MARCH - 30 * DAY, 31 * 24, "ada", "fixed", fixed),
            event(MARCH + 10 * HOUR, "deleted", "spot", facts=spot, state="READY"),
            event(MARCH + 50 * DAY, "deleted", "fixed", facts=fixed, state="READY"),
        ]
    )
    objects[layout.LONG_RUNS + long[1]["job"]["run"]] = {}
    for name, value in objects.items():
        bucket.objects[f"team/{name}"] = json.dumps(value).encode(), 1
    user = User(tmp_path / "olga", {**base_env, **bucket.vm_env, "TZ": "UTC"})
    user.write("inventory.tpu.yml", "{plugin: podplay.tpu.workers, source: local}")
    prices = {"v5e": {"spot": 0.5, "on_demand": 9}, "v4-32": {"on-demand": 2}}
    user.write("group_vars/tpu.yml", json.dumps({"podplay_store": bucket.address, "podplay_prices": prices}))
    march = ["--since", "2026-03", "--until", "2026-04-01"]

    rows = user.podplay("usage", *march, "--by", "pod", "--json").json()["rows"]
    assert [list(row.values()) for row in rows] == [
        ["fixed", 1, 24, 24 * 16, 30 * 24, 30 * 24 * 16, 31 * 24 * 16 * 2],
        ["spot", 2, 5, 5 * 16, 5, 5 * 16, 10 * 16 * 0.5],
    ]
    assert len([each for each in bucket.requests if "runs" in str(each)]) < 45  # one batch of the 233 runs

    assert user.podplay("usage", *march, "--by", "owner,outcome", "--csv").out.splitlines()[:3] == [
        "owner,outcome,runs,hours,chip_hours,idle_hours,idle_chip_hours,cost",
        "ada,succeeded,2,27.0,432.0,0.0,0.0,792.0",
        "'=bob,failed,1,2.0,32.0,0.0,0.0,16.0",
    ]
    listed = user.podplay("runs", "--all-projects", "--since", "2026-02-28", "--until", "2026-05", "-n", 30, "--json")
    assert [each["owner"] for each in listed.json()] == ["eve"] * 21 + ["=bob", "ada"]


@pytest.mark.parametrize("typed", ["2026-03", " 2026-03-01", "2026-03-01 00:00", datetime.date(2026, 3, 1)])
def test_a_date_may_be_typed_in_any_usual_way(typed):
    assert values.moment(typed) == datetime.datetime(2026, 3, 1).timestamp()


@pytest.mark.parametrize("typed", ["03/01/2026", "2026-13", "20260301", "last week", "7", "d"])
def test_what_is_no_date_is_refused(typed):
    with pytest.raises(ValueError, match="like 2026-12-01"):
        values.moment(typed)


def test_a_trial_is_not_charged_for_its_sweep_s_launch_and_a_recovered_run_counts_in_its_first_month(
    tmp_path, monkeypatch
):
    job = stored_run(MARCH, 1, "ada", "pod", None, queued=1)[1]["job"]
    times = {"created": MARCH + 180, "turn": MARCH + HOUR, "started": MARCH + HOUR, "ended": MARCH + 2 * HOUR}
    first = goodput.spent(job, [{"worker": 0, "stop": None, **times}])
    assert (
        first["chip_hours"] == 16
        and goodput.spent(job, [{"worker": 0, "stop": None, "created": MARCH + 180}])["chip_hours"] == 0
    )

    monkeypatch.setenv("PODPLAY_HOME", str(tmp_path))
    earlier = [{"attempt": 1, "created": MARCH, "restarted": False, "time": first, "kind": "preempted"}]
    store = RunRepository()
    store.save(job["run"], {"job": {**job, "attempt": 2, "created": MARCH + 40 * DAY, "earlier": earlier}})
    assert [each.job["run"] for each in history.launched(store, MARCH - DAY, MARCH + DAY)] == [job["run"]]


@pytest.mark.parametrize("groups", [[], ["owner", "owner"], ["pod-label:team"], ["label:"]])
def test_groups_that_make_no_table_are_refused(groups):
    with pytest.raises(PodplayError, match="--by"):
        usage.check_groups(groups)
