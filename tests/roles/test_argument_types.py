"""Flags and counts have types, and may still be empty."""

import json

from tests.support.plays import note, perform, play, role
from tests.support.user import User


def test_an_empty_flag_or_count_is_the_default_and_a_wrong_one_fails_its_host_at_once(tmp_path):
    user = User(tmp_path, {})
    hosts = {
        "empty": {"podplay_json": "", "podplay_all_projects": "{{ lookup('env', 'UNSET') }}", "podplay_runs_last": ""},
        "null": {"podplay_json": None, "podplay_runs_last": None, "podplay_detach": "{{ undefined }}"},
        "text": {
            "podplay_json": "no",
            "podplay_runs_last": "3",
            "podplay_all_projects": "{{ omitted | default(omit) }}",
        },
        "wrong": {"podplay_all_projects": "perhaps", "podplay_runs_last": "{{ 0 - 1 }}"},
        "listed": {"podplay_runs_owner": {"not": "text"}, "podplay_runs_state": {"not": "a list"}},
    }
    user.inventory = user.write("../hosts.json", json.dumps({"tpu": {"hosts": hosts}}))
    played = perform(user, play(role("job", "runs"), note("through", "1")), code=2, PODPLAY_HOME=str(tmp_path / "own"))
    assert set(played.notes("through")) == {"empty", "null", "text"}
    assert "podplay_all_projects must" in played.fatal("wrong")
    assert "podplay_runs_last must" in played.fatal("wrong")
    assert "Validation of arguments failed" in played.fatal("listed")
